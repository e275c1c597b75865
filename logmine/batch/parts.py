"""An output directory: one part per piece, a manifest, and the receipts by which a rerun skips what is done."""

import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from logmine.batch.pieces import checksum
from logmine.batch.worker import Job, Outcome, unparsed_beside
from logmine.errors import OutputError
from logmine.events import event_id
from logmine.support.files import AnyPath, locked, remove_leftovers, write_whole, writing
from logmine.support.objects import ObjectPath

FORMAT = "logmine-batch"
VERSION = 1
_SPOOL = ".logmine/spool"
_PART = re.compile(r"part-(\d{6})\.jsonl")


class _Entry(Struct):
    part: str
    input: str
    start: int
    end: int
    events: int
    bytes: int


class _Manifest(Struct):
    format: str
    version: int
    complete: bool = False
    parts: list[_Entry] = []


class _Receipt(Struct):
    job: str
    modified_ns: int
    part_bytes: int
    outcome: Outcome


def _key(job: Job) -> str:
    from logmine import __version__

    job = replace(job, piece=replace(job.piece, file=replace(job.piece.file, path=job.piece.file.key)))
    # Without a zone of its own, a job takes this machine's.
    return event_id(f"{__version__} {job.zone or time.tzname} {msgspec.json.encode(job, enc_hook=str).decode()}")


def _modified_ns(job: Job) -> int:
    """0 for an object, whose version is part of the job."""
    with suppress(OSError):
        return 0 if job.piece.file.listed else Path(job.piece.file.path).stat().st_mtime_ns
    return 0


class Parts:
    def __init__(self, directory: AnyPath) -> None:
        self._directory = directory
        self._receipts = directory / ".logmine"
        self.spool = directory / _SPOOL
        self._manifest = _Manifest(FORMAT, VERSION)
        self._manifest_written_at: float | None = None
        self._modified: dict[str, int] = {}
        self.reused = 0

    def path(self, index: int) -> AnyPath:
        return self._directory / f"part-{index:06}.jsonl"

    def unparsed(self, index: int) -> AnyPath:
        return self._receipts / f"{index:06}.unparsed"

    def _receipt(self, index: int) -> AnyPath:
        return self._receipts / f"{index:06}.receipt"

    def find(self, index: int, job: Job) -> Outcome | None:
        """The outcome of an earlier run of this very job, if its part is still there."""
        # Noted before the piece is read, so that a change meanwhile shows in the next run.
        modified_ns = self._modified.setdefault(job.piece.file.path, _modified_ns(job))
        try:
            receipt = msgspec.json.decode(self._receipt(index).read_bytes(), type=_Receipt)
            intact = receipt.job == _key(job) and receipt.part_bytes == self.path(index).stat().st_size
        except (OSError, msgspec.DecodeError, UnicodeDecodeError):
            return None
        if not intact or receipt.outcome.failures:
            return None
        unchanged = receipt.modified_ns == modified_ns or receipt.outcome.checksum == checksum(job.piece)
        return receipt.outcome if unchanged else None

    def keep(self, index: int, job: Job, outcome: Outcome, spooled: AnyPath | None) -> None:
        """Make a worker's file the part; with none, the part is there from an earlier run."""
        part = self.path(index)
        # Before the first part changes, the manifest stops saying that the batch is complete.
        if spooled and (self._manifest_written_at is None or time.monotonic() - self._manifest_written_at > 1):
            self._write_manifest()
        with writing(part):
            if isinstance(spooled, Path):
                with spooled.open("rb") as file:
                    os.fsync(file.fileno())
            if spooled:
                self._receipt(index).unlink(missing_ok=True)
                if outcome.tally.unreadable:
                    _move(unparsed_beside(spooled), self.unparsed(index))
                _move(spooled, part)
            size = part.stat().st_size
        if spooled:
            receipt = _Receipt(_key(job), self._modified[job.piece.file.path], size, outcome)
            write_whole(self._receipt(index), msgspec.json.encode(receipt))
        self.reused += not spooled
        piece, events = job.piece, sum(outcome.tally.written.values())
        self._manifest.parts.append(_Entry(part.name, piece.file.name, piece.start, piece.end, events, size))

    def finish(self, complete: bool) -> None:
        """Parts past the last are from a run over other inputs."""
        with writing(self._directory):
            for name in [each.name for each in self._directory.iterdir()]:
                if (part := _PART.fullmatch(name)) and (index := int(part[1])) >= len(self._manifest.parts):
                    for path in (self._receipt(index), self.unparsed(index), self.path(index)):
                        path.unlink(missing_ok=True)
        self._manifest.complete = complete
        self._write_manifest()

    def _write_manifest(self) -> None:
        write_whole(self._directory / "manifest.json", msgspec.json.format(msgspec.json.encode(self._manifest)) + b"\n")
        self._manifest_written_at = time.monotonic()


def _move(source: AnyPath, target: Any) -> None:
    """Both are on disk, or both in a store."""
    source.replace(target)


def _check_manifest(path: AnyPath) -> None:
    if not path.exists():
        return
    try:
        manifest = msgspec.json.decode(path.read_bytes(), type=_Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError):
        manifest = None
    if manifest is None or manifest.format != FORMAT:
        raise OutputError(f"{path} is damaged, or is not logmine's; delete it, or choose another directory")
    if manifest.version > VERSION:
        raise OutputError(f"{path} is of a newer version ({manifest.version}); upgrade logmine")


@contextmanager
def _claimed_on_disk(directory: Path) -> Iterator[None]:
    spool = directory / _SPOOL
    with writing(directory):
        _check_manifest(directory / "manifest.json")
        spool.mkdir(parents=True, exist_ok=True)
    with locked(spool.with_name("lock"), f"the directory {directory}"):
        remove_leftovers(directory, "manifest.json")
        try:
            yield
        finally:
            shutil.rmtree(spool, ignore_errors=True)


@contextmanager
def _claimed_in_store(directory: ObjectPath) -> Iterator[None]:
    """A store has no lock that a killed run would let go of."""

    def clear_spool() -> None:
        for leftover in (directory / _SPOOL).below():
            leftover.unlink()

    with writing(directory):
        clear_spool()
        _check_manifest(directory / "manifest.json")
    try:
        yield
    finally:
        with suppress(OSError):
            clear_spool()


@contextmanager
def open_parts(directory: AnyPath) -> Iterator[Parts]:
    with _claimed_on_disk(directory) if isinstance(directory, Path) else _claimed_in_store(directory):
        yield Parts(directory.resolve())
