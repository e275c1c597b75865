"""Writing a file so that a crash leaves either the old one or the new one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from logmine.errors import OutputError, cause_of
from logmine.support.objects import ObjectPath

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


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[BinaryIO]:
    aside = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with writing(path):
            with aside.open("wb") as file:
                yield file
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            aside.replace(path)
    finally:
        aside.unlink(missing_ok=True)


def write_whole(path: AnyPath, data: bytes) -> None:
    if isinstance(path, ObjectPath):
        with writing(path):
            path.write_bytes(data)
    else:
        with replacing(path) as file:
            file.write(data)


def remove_leftovers(directory: Path, name_pattern: str) -> None:
    """Delete what killed writers left aside. The caller must hold the lock on these files."""
    for leftover in directory.glob(f".{name_pattern}.*.tmp"):
        leftover.unlink(missing_ok=True)


@contextmanager
def locked(path: Path, what: str) -> Iterator[None]:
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
