"""Small files: read with a clear error, and written so that a crash leaves either the old one or the new one."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from logmine.errors import OutputError, SettingError, cause_of
from logmine.storage.objects import ObjectPath

AnyPath = Path | ObjectPath


@contextmanager
def writing(what: object) -> Iterator[None]:
    """Name the file in any failure to write it."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OutputError(f"cannot write {what}: {cause_of(error)}") from error


def write_whole(path: AnyPath, data: bytes, mode: int = 0o666) -> None:
    """Replace a file with this data in one step, so that a crash leaves the old file or the new one."""
    with writing(path):
        if isinstance(path, ObjectPath):
            path.write_bytes(data)
            return
        aside = path.with_name(f".{path.name}.{os.getpid()}.tmp")
        try:
            with os.fdopen(os.open(aside, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, mode), "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            aside.replace(path)
        finally:
            aside.unlink(missing_ok=True)


def is_special(path: str) -> bool:
    """Return whether a path is a pipe or a device."""
    try:
        return stat.S_IFMT(Path(path).stat().st_mode) not in (stat.S_IFREG, stat.S_IFDIR)
    except (OSError, ValueError):
        return False


def remove_leftovers(directory: Path, name_pattern: str) -> None:
    """Delete what killed writers left aside. The caller must hold the lock on these files."""
    for leftover in directory.glob(f".{name_pattern}.*.tmp"):
        leftover.unlink(missing_ok=True)


@contextmanager
def locked(path: Path, what: str) -> Iterator[None]:
    """Hold a lock file, or raise OutputError if another run holds it. `what` names the thing that it guards."""
    from filelock import FileLock, Timeout

    lock = FileLock(path, blocking=False)
    with writing(path):
        try:
            lock.acquire()
        except Timeout:
            raise OutputError(f"{what} is in use by another logmine") from None
    try:
        yield
    finally:
        lock.release()


def sizes_in(directory: AnyPath) -> dict[str, int]:
    """Return the sizes of the files directly in a directory, by name."""
    if isinstance(directory, ObjectPath):
        return {
            each.name: listed.st_size for each, listed in directory.below().items() if each == directory / each.name
        }
    return {each.name: each.stat().st_size for each in directory.iterdir() if each.is_file()}


def read_setting_file(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise SettingError(f"cannot read {path}: {cause_of(error)}") from None
