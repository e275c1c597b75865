"""An output directory: one part per piece, a manifest, and the receipts by which a rerun skips what is done."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from logmine.batch.pieces import checksum
from logmine.batch.worker import Job, Outcome, unparsed_beside
from logmine.errors import OutputError
from logmine.events import event_id
from logmine.support.files import locked, remove_leftovers, replacing, writing

FORMAT = "logmine-batch"
VERSION = 1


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
    with suppress(OSError):
        return Path(job.piece.file.path).stat().st_mtime_ns
    return 0


class Parts:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._receipts = directory / ".logmine"
        self.spool = self._receipts / "spool"
        self._manifest = _Manifest(FORMAT, VERSION)
        self._manifest_written_at = 0.0
        self._modified: dict[str, int] = {}
        self.reused = 0

    def path(self, index: int) -> Path:
        return self._directory / f"part-{index:06}.jsonl"

    def unparsed(self, index: int) -> Path:
        return self._receipts / f"{index:06}.unparsed"

    def _receipt(self, index: int) -> Path:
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

    def keep(self, index: int, job: Job, outcome: Outcome, spooled: Path | None) -> None:
        """Make a worker's file the part; with none, the part is there from an earlier run."""
        part = self.path(index)
        with writing(part):
            if spooled:
                with spooled.open("rb") as file:
                    os.fsync(file.fileno())
                self._receipt(index).unlink(missing_ok=True)
                unparsed_beside(spooled).replace(self.unparsed(index))
                spooled.replace(part)
            size = part.stat().st_size
        if spooled:
            with replacing(self._receipt(index)) as file:
                file.write(msgspec.json.encode(_Receipt(_key(job), self._modified[job.piece.file.path], size, outcome)))
        self.reused += not spooled
        piece, events = job.piece, sum(outcome.tally.written.values())
        self._manifest.parts.append(_Entry(part.name, piece.file.name, piece.start, piece.end, events, size))
        if spooled and time.monotonic() - self._manifest_written_at > 1:
            self._write_manifest()

    def finish(self, complete: bool) -> None:
        """Parts past the last are from a run over other inputs."""
        count = len(self._manifest.parts)
        with writing(self._directory):
            for stale in self._directory.glob("part-" + "[0-9]" * 6 + ".jsonl"):
                if (index := int(stale.stem.removeprefix("part-"))) >= count:
                    for path in (self._receipt(index), self.unparsed(index), stale):
                        path.unlink(missing_ok=True)
        self._manifest.complete = complete
        self._write_manifest()

    def _write_manifest(self) -> None:
        with replacing(self._directory / "manifest.json") as file:
            file.write(msgspec.json.format(msgspec.json.encode(self._manifest)) + b"\n")
        self._manifest_written_at = time.monotonic()


def _check_manifest(path: Path) -> None:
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
def open_parts(directory: Path) -> Iterator[Parts]:
    parts = Parts(directory.absolute())
    with writing(directory):
        _check_manifest(directory / "manifest.json")
        parts.spool.mkdir(parents=True, exist_ok=True)
    with locked(parts.spool.with_name("lock"), f"the directory {directory}"):
        remove_leftovers(directory, "manifest.json")
        try:
            yield parts
        finally:
            shutil.rmtree(parts.spool, ignore_errors=True)
