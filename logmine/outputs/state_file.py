"""The state file: a snapshot of the reading, saved only when the outputs have confirmed all that came before it."""

import glob
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import orjson
from msgspec import Raw, Struct

from logmine.decoding.reading import Progress
from logmine.errors import OutputError, SettingError, cause_of
from logmine.model.filters import Typed, check_same_filters
from logmine.outputs.own_files import is_stream
from logmine.run_report import RunReport
from logmine.schedulers.registry import LOG_FORMAT
from logmine.storage.files import locked, remove_leftovers, write_whole

FORMAT = "logmine-state"
VERSION = 2


class _Stored(Struct):
    format: str
    version: int
    checksum: int = 0
    progress: Raw = Raw(b"null")


def _from_version_1(progress: dict[str, Any]) -> None:
    for checkpoint in progress["journals"].values():
        checkpoint["place"] = {"line": checkpoint["line"], "mode": "log"}


def decode_state(data: bytes, name: object) -> Progress:
    try:
        stored = msgspec.json.decode(data, type=_Stored)
        if stored.format == FORMAT and stored.version > VERSION:
            raise OutputError(f"the state file {name} is of a newer version ({stored.version}); upgrade logmine")
        if (stored.format, stored.checksum) == (FORMAT, zlib.crc32(stored.progress)) and stored.version > 0:
            progress = orjson.loads(bytes(stored.progress))
            if stored.version == 1:
                _from_version_1(progress)
            for decoder in progress["decoders"].values():
                LOG_FORMAT.from_stored(decoder, stored.version)
            return msgspec.convert(progress, Progress, str_keys=True)
    except (msgspec.MsgspecError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        pass
    raise OutputError(f"the state file {name} is damaged, or is not one; restore it, or delete it to read all again")


def encode_state(progress: Progress) -> bytes:
    plain = msgspec.to_builtins(progress, str_keys=True)
    for decoder in plain["decoders"].values():
        LOG_FORMAT.to_stored(decoder)
    body = orjson.dumps(plain)
    return msgspec.json.encode(_Stored(FORMAT, VERSION, zlib.crc32(body), Raw(body))) + b"\n"


def _spelt(path: Path) -> str:
    return ascii(str(path.resolve()))[1:-1]


class StateFile:
    def __init__(self, path: Path, output: Path | None = None) -> None:
        self._path = path
        self._output = output
        self._saved = b""

    def load(self) -> Progress:
        try:
            self._saved = self._path.read_bytes()
        except FileNotFoundError:
            return Progress()
        except OSError as error:
            raise OutputError(f"cannot read the state file {self._path}: {cause_of(error)}") from error
        return decode_state(self._saved, self._path)

    def resume(self, filters: Typed, topic: str | None, report: RunReport) -> Progress:
        """The state moves past whatever is read, so a slip in the flags would leave a hole for good."""
        progress, what = self.load(), f"the state file {self._path}"
        check_same_filters(progress.filters, filters, what, "delete it to read all again")
        output = _spelt(self._output) if self._output and not is_stream(str(self._output)) else None
        if progress.topic not in (None, topic) or (progress.output and not output):
            then = " and ".join(filter(None, (progress.output, progress.topic and f"the topic {progress.topic}")))
            raise SettingError(f"{what} delivers to {then}; give the same output, or another state file")
        if progress.output not in (None, output):
            report.warn("output", f"the events so far are in {progress.output}, and the next go to {self._output}")
        progress.filters, progress.output, progress.topic = filters, output, topic
        return progress

    def save(self, progress: Progress) -> None:
        data = encode_state(progress)
        if data != self._saved:
            write_whole(self._path, data, mode=0o600)
            self._saved = data


@contextmanager
def open_state_file(path: Path, output: Path | None = None) -> Iterator[StateFile]:
    # Through a symlink, one file would have two locks.
    path = path.resolve()
    with locked(path.with_name(f".{path.name}.lock"), f"the state file {path}"):
        remove_leftovers(path.parent, glob.escape(path.name))
        yield StateFile(path, output)
