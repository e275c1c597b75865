"""The rule for every file that logmine is told to write: it replaces only its own, and only with a finished result."""

import errno
import fcntl
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Generator
from contextlib import ExitStack, closing, suppress
from functools import lru_cache
from itertools import chain
from pathlib import Path

import xxhash

from logmine.errors import InputError, OutputError, SettingError
from logmine.inputs.streams import decompressed, open_nameless, read_blocks, reading
from logmine.outputs.forms import Kind, head_of, kind_by_content, kind_by_start
from logmine.outputs.receipts import read_receipt, remove_receipt
from logmine.storage.files import is_special, write_whole, writing

# What an archive keeps in its directory.
_ARCHIVE_NAMES = re.compile(r"part-\d.*|manifest\.json|\.logmine")
_LONGEST_PATH = 4096
_FIRST_BLOCK = 4096


def _blocks(path: Path) -> Generator[bytes, None, None]:
    """Yield a file's content, decompressed. A compressed file that a kill cut off gives what it has."""
    has_begun = False
    try:
        with reading(str(path)), open_nameless(path) as raw:
            stream = decompressed(raw)
            # A read that meets the cut gives nothing, so the first is a small one.
            for block in chain([stream.read(_FIRST_BLOCK)], read_blocks(stream, str(path))):
                has_begun = True
                yield block
    except InputError as error:
        if not (has_begun and isinstance(error.__cause__, EOFError)):
            raise


def digest_of(path: Path) -> str | None:
    """Return a digest of a file's decompressed content, or None if that cannot be read."""
    digest = xxhash.xxh3_64()
    try:
        for block in _blocks(path):
            digest.update(block)
    except InputError:
        return None
    return digest.hexdigest()


def _kind_of(path: Path, appends: bool) -> str | None:
    """Return the kind of output that a file is, or None if anything in it may be someone's own."""
    if appends:
        with suppress(InputError), closing(_blocks(path)) as blocks:
            return kind_by_start(head_of(blocks))
        return None
    with writing(path):
        status = path.stat()
    return _kind_of_version(path, (status.st_ino, status.st_size, status.st_ctime_ns))


@lru_cache(maxsize=8)
def _kind_of_version(path: Path, version: object) -> str | None:
    """Return the kind of one version of a file. A run asks several times, and reads the file at most once."""
    if receipt := read_receipt(path):
        return receipt.kind if receipt.is_current(path) or receipt.digest == digest_of(path) else None
    with suppress(InputError), closing(_blocks(path)) as blocks:
        return kind_by_content(blocks)
    return None


def is_stream(name: str) -> bool:
    """Return whether this is standard output, a pipe or a device, which is written to and never replaced."""
    return bool(re.fullmatch(r"-|/dev/(?:stdout|stderr|fd/\d+)|/proc/self/fd/\d+", name)) or is_special(name)


def holds_data(path: Path) -> bool:
    with writing(path):
        return path.is_file() and path.stat().st_size > 0


def _state_note(path: Path) -> Path:
    """Return the path of the note that names the state file which appends to `path`."""
    return path.with_name(f".{path.name}.state")


def _noted_state(path: Path) -> Path | None:
    """Return the state file that the note names, or None if there is no note or something else has its name."""
    note = _state_note(path)
    with suppress(OSError):
        if note.is_file() and not note.is_symlink() and note.stat().st_size <= _LONGEST_PATH:
            text = note.read_bytes()
            return Path(os.fsdecode(text)) if re.fullmatch(rb"/[^\n\0]+", text) else None
    return None


def note_state(name: str, state: Path) -> None:
    """Mark the file as one that `state` appends to, so that a run without --state does not replace it."""
    path, state = Path(name).resolve(), state.resolve()
    note = _state_note(path)
    noted = _noted_state(path)
    # The state file itself can have that name.
    if state in (note, noted):
        return
    if noted is None and (note.is_symlink() or holds_data(note)):
        raise SettingError(f"logmine keeps a note in {note}, but that is someone else's file; move it first")
    if os.access(note.parent, os.W_OK):
        write_whole(note, os.fsencode(state))


def belongs_to_archive(path: Path, directory: Path) -> bool:
    """Return whether an archive in `directory` uses this path, or may come to."""
    path, directory = path.resolve(), directory.resolve()
    return directory in path.parents and bool(_ARCHIVE_NAMES.fullmatch(path.relative_to(directory).parts[0]))


def check_ours(name: str, kind: Kind, state: Path | None = None) -> None:
    """Raise SettingError unless this run may write the file. Events give way only to events."""
    if is_stream(name):
        return
    path = Path(name).resolve()
    with writing(name):
        if belongs_to_archive(path, path.parent) and path.with_name("manifest.json").exists():
            raise SettingError(f"{name} is a part of an archive, and is left as it is; choose another name")
    if not holds_data(path):
        return
    owner = _noted_state(path)
    if state is None and owner and os.path.exists(owner):  # noqa: PTH110
        raise SettingError(f"{name} is appended to by runs with --state {owner}; add that, or choose another name")
    found = _kind_of(path, appends=state is not None)
    advice = "and is left as it is; choose another name, or delete it first"
    if found is None:
        raise SettingError(f"{name} is not an output of logmine, or may have been edited, {advice}")
    if found != kind and (found == "events" or state):
        raise SettingError(f"{name} holds another kind of output, {advice}")


def open_locked(path: Path, name: object, flags: int) -> int:
    """Open a file and lock it, so that two runs never write it at once. The lock ends with the process."""
    descriptor = os.open(path, flags, 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise OutputError(f"{name} is being written by another logmine") from None
    return descriptor


class Draft:
    """The next content of a file. It is written aside, and the file stays as it is until `publish`."""

    def __init__(self, name: str) -> None:
        self._name, self._path = name, Path(name).resolve()
        self._aside = self._path.with_name(f".{self._path.name}.draft")
        self._closing = ExitStack()
        self.is_published = False
        with writing(name):
            if self._path.exists():
                self._closing.callback(os.close, open_locked(self._path, name, os.O_WRONLY))
            try:
                descriptor = open_locked(self._aside, name, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW)
            except PermissionError:
                # A file can be open to us in a directory that is not.
                self._path.stat()
                descriptor, aside = tempfile.mkstemp(prefix="logmine-")
                self._aside = Path(aside)
            self.file = os.fdopen(descriptor, "r+b")
            if not is_same_file(self._aside, descriptor):
                raise OutputError(f"{name} is being written by another logmine")
            self.file.truncate()
            remove_receipt(self._aside)
            with suppress(OSError):
                old = self._path.stat()
                os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
                os.fchown(descriptor, old.st_uid, old.st_gid)

    def publish(self) -> None:
        with writing(self._name):
            self.file.flush()
            if holds_data(self._path):
                os.fsync(self.file.fileno())
            try:
                self._aside.replace(self._path)
            except OSError as error:
                # A file that is mounted on its own cannot be renamed over.
                if error.errno not in (errno.EBUSY, errno.EXDEV, errno.EACCES, errno.EPERM):
                    raise
                remove_receipt(self._path)
                shutil.copyfile(self._aside, self._path)
        self.is_published = True

    def close(self) -> None:
        with suppress(OSError):
            if is_same_file(self._aside, self.file.fileno()):
                self._aside.unlink()
        with suppress(OSError):
            self.file.close()
        self._closing.close()


def is_same_file(path: Path, descriptor: int) -> bool:
    """Return whether the path still leads to the open file."""
    try:
        return os.path.samestat(path.stat(), os.fstat(descriptor))
    except FileNotFoundError:
        return False
