"""The rule for every file that logmine is told to write: it replaces only its own, and only with a finished result."""

import errno
import fcntl
import os
import re
import shutil
import stat
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Literal

from logmine.errors import InputError, OutputError, SettingError
from logmine.inputs.arrivals import BLOCK
from logmine.inputs.streams import decompressed, open_nameless, reading
from logmine.storage.files import is_special, writing

Kind = Literal["events", "answer", "page", "unparsed"]

# An answer in words has no fixed form, so in a file it ends with this.
SIGNATURE = b"Written by logmine.\n"
_SAMPLE = 1 << 12
_BEGINNINGS: dict[Kind, re.Pattern[bytes]] = {
    "events": re.compile(rb'\0*(?:\{"type":"\w+","schema":\d|type,id,time,scheduler,cluster,app_id,)'),
    "answer": re.compile(
        rb'\{\s*"schema": ?1,\s*"(?:as_of|since)"|cluster,app_id,start,end,seconds,|\{"cluster":.*,"start_known":'
    ),
    "page": re.compile(rb"<!doctype html>.*<title>logmine", re.DOTALL),
    "unparsed": re.compile(
        rb"# .*: (?:what may be a rejection|a rejection is cut off|a damaged line|left out an entry|the JSON "
        rb"|this is not a logmine event|the event has a newer)"
    ),
}
_FIRST_EVENT = b'{"type":"'


def _kind_of(path: Path) -> Kind | None:
    with suppress(InputError), reading(str(path)), open_nameless(path) as raw:
        stream = decompressed(raw)
        head = tail = stream.read(_SAMPLE)
        if kind := next((kind for kind, start in _BEGINNINGS.items() if start.match(head)), None):
            return kind
        # A crash can tear the very first event.
        if re.fullmatch(rb'\{"type":"\w*(?:",?(?:"[schema]*"?:?)?)?', head) or _FIRST_EVENT.startswith(head):
            return "events"
        if stream is raw:
            raw.seek(max(path.stat().st_size - _SAMPLE, 0))
        while block := stream.read(BLOCK):
            tail = tail[-_SAMPLE:] + block
        return "answer" if tail.endswith(b"\n" + SIGNATURE) else None
    return None


def is_stream(name: str) -> bool:
    """Standard output, a pipe or a device: it is written to, and never replaced."""
    return bool(re.fullmatch(r"-|/dev/(?:stdout|stderr|fd/\d+)|/proc/self/fd/\d+", name)) or is_special(name)


def holds_data(path: Path) -> bool:
    with writing(path):
        return path.is_file() and path.stat().st_size > 0


def state_note(path: Path) -> Path:
    """Names the state file that appends to `path`."""
    return path.with_name(f".{path.name}.state")


def check_ours(name: str, kind: Kind, state: Path | None = None) -> None:
    """Raises SettingError unless this run may write the file. Events give way only to events."""
    path = Path(name).resolve()
    if is_stream(name) or not holds_data(path):
        return
    found = _kind_of(path)
    if found is None or (found != kind and (found == "events" or state)):
        what = "is not an output of logmine" if found is None else "holds another kind of output"
        raise SettingError(f"{name} {what}, and is left as it is; choose another name, or delete it first")
    if path.name.startswith("part-") and path.with_name("manifest.json").exists():
        raise SettingError(f"{name} is a part of an archive, and is left as it is; choose another name")
    with suppress(OSError):
        owner = Path(os.fsdecode(state_note(path).read_bytes()))
        if state is None and owner.exists():
            raise SettingError(f"{name} is appended to by runs with --state {owner}; add that, or choose another name")


def open_locked(path: Path, name: object, flags: int) -> int:
    """Two runs never write one file. The lock goes with the process."""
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
            if not names(self._aside, descriptor):
                raise OutputError(f"{name} is being written by another logmine")
            self.file.truncate()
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
                shutil.copyfile(self._aside, self._path)
        self.is_published = True

    def close(self) -> None:
        with suppress(OSError):
            if names(self._aside, self.file.fileno()):
                self._aside.unlink()
        with suppress(OSError):
            self.file.close()
        self._closing.close()


def names(path: Path, descriptor: int) -> bool:
    """Whether the path still leads to the open file."""
    try:
        return os.path.samestat(path.stat(), os.fstat(descriptor))
    except FileNotFoundError:
        return False
