"""What a worker does with one piece, in a local process or on a Dask cluster."""

from collections import Counter
from concurrent.futures import CancelledError
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from logmine.batch.pieces import Piece, checksum, digest_of_start, head_of, read_piece
from logmine.batch.spool import ObjectWriter
from logmine.decoding.decoder import Decoder, DecoderState
from logmine.errors import InputError
from logmine.model.bundles import as_json_lines
from logmine.model.events import Event, Notice, in_cluster
from logmine.model.filters import Filter
from logmine.model.time import ends_of
from logmine.run_report import WARNINGS_OF_A_KIND, RunReport, Totals
from logmine.schedulers.shared.bundling import Bundler, Packer
from logmine.schedulers.shared.splicing import Splicer
from logmine.storage.files import AnyPath, writing


class Job(Struct, frozen=True):
    """Everything that decides a piece's output."""

    piece: Piece
    start_state: bytes
    last: bool
    zone: str | None
    filter: Filter
    cluster: str | None = None


# What a piece's events are for: a file of JSON lines, an archive, or a parent that looks inside them.
Purpose = Literal["lines", "archive", "objects"]


class Outcome(Struct):
    """What a worker reports of one piece, beside its events."""

    end_state: bytes
    totals: Totals
    # Kind, text, and how many of that kind to show.
    warnings: list[tuple[str, str, int]]
    failures: list[str]
    # The bytes of its events. A file that is used again can be longer.
    size: int = 0
    # The rest is for an archive.
    checksum: str | None = None
    head: str = ""
    # A line with the id of each event. It is empty for an event that tells a state, and is merged with no other.
    ids: str = ""
    first: str | None = None
    last: str | None = None
    # How many events came before the end of the file, and how many before what was still open was written.
    settled: int = 0
    unflushed: int = 0
    # How far the decompressed file was read, and for a dump the digest of that.
    reached: int = 0
    content: str = ""
    is_dump: bool = False


class _WorkerReport(RunReport):
    """Keeps warnings for the parent, which says them in order."""

    def __init__(self) -> None:
        super().__init__()
        self.warnings: list[tuple[str, str, int]] = []
        self.failures: list[str] = []
        self._kept: Counter[str] = Counter()

    def warn(self, kind: str, text: str, most: int = WARNINGS_OF_A_KIND) -> None:
        self._kept[kind] += 1
        if self._kept[kind] <= most:
            self.warnings.append((kind, text, most))

    def fail(self, error: Exception) -> None:
        self.failures.append(str(error))


def unparsed_beside(events: AnyPath) -> AnyPath:
    return events.with_suffix(".unparsed")


def abandoned_beside(events: AnyPath) -> Path | None:
    """Return the file by which the parent tells a worker that it no longer wants these events.

    A store has none, since each look for it would cost a request.
    """
    return events.with_suffix(".abandoned") if isinstance(events, Path) else None


class _Inventory:
    """Notes what an archive needs to know of a piece's events."""

    def __init__(self) -> None:
        self.ids: list[str] = []
        self.times: list[str | None] = []
        # The indices of the events that are no dated line of a log.
        self.states: list[int] = []
        self.has_list = self.has_paste = False

    def add(self, events: list[Event]) -> None:
        for index, event in enumerate(events, len(self.ids)):
            if not (event.time and event.source.line):
                self.states.append(index)
                if event.in_snapshot:
                    self.has_list = self.has_list or not event.time or type(event) is Notice
                else:
                    self.has_paste = self.has_paste or type(event) is not Notice
        self.ids += [event.id for event in events]
        self.times += [each.text for each in ends_of({event.time for event in events})]

    def describe(self, outcome: Outcome, piece: Piece) -> None:
        outcome.checksum = checksum(piece)
        outcome.head = head_of(piece.file)
        outcome.first, outcome.last = (each.text for each in ends_of(self.times))
        outcome.is_dump = piece.whole and (self.has_list or (self.has_paste and not outcome.totals.log_records))
        if outcome.is_dump:
            outcome.reached, outcome.content = digest_of_start(piece.file)
            for index in self.states:
                self.ids[index] = ""
        outcome.ids = "\n".join([*self.ids, ""])


def _bundler(job: Job, purpose: Purpose) -> Bundler | None:
    if purpose == "archive" or not job.filter.takes_every_rejection:
        return None
    return Splicer(job.cluster) if purpose == "lines" else Packer(job.cluster)


def run_job(job: Job, output: AnyPath, purpose: Purpose) -> Outcome:
    """Read a piece, and write its events to `output`."""
    archives = purpose == "archive"
    report = _WorkerReport()
    inventory = _Inventory()
    state = msgspec.json.decode(job.start_state, type=DecoderState)
    decoder = Decoder(job.zone, report, state, _bundler(job, purpose), job.piece.fields)
    # To write over an earlier piece's file is far cheaper than to fill a new one.
    mode = "r+b" if not archives and output.exists() else "wb"
    with writing(output), output.open(mode) as file, ExitStack() as stack:
        objects = ObjectWriter(file) if purpose == "objects" else None
        # Most pieces have nothing unreadable, and in a store each file costs several requests.
        unparsed = cache(lambda: stack.enter_context(unparsed_beside(output).open("wb")))
        report.on_unreadable = lambda text: unparsed().write(text.encode())

        def write(found: list[Event]) -> None:
            kept = in_cluster(job.filter.apply(found), job.cluster)
            report.totals.count(found, kept)
            if objects:
                objects.write(kept)
            else:
                file.write(as_json_lines(kept))
            if archives:
                inventory.add(kept)

        settled = 0
        abandoned = abandoned_beside(output)
        for batch in read_piece(decoder, job.piece):
            if abandoned and abandoned.exists():
                raise CancelledError
            # The last batch of a file has what its last line gives, if that has no newline.
            settled = len(inventory.ids)
            write(batch)
        unflushed = len(inventory.ids)
        # A later run can go on from here, and then finishes what the flush writes half done.
        end_state = msgspec.json.encode(decoder.state())
        if job.last:
            write(decoder.flush())
        size = 0 if archives else file.tell()
    outcome = Outcome(end_state, report.totals, report.warnings, report.failures, size)
    if archives:
        outcome.settled = settled if job.piece.ends_file else unflushed
        outcome.unflushed = unflushed
        outcome.reached = decoder.position().offset
        inventory.describe(outcome, job.piece)
    return outcome


def replay(outcome: Outcome, report: RunReport) -> None:
    """Add a worker's totals, warnings and failures to the run's report."""
    report.totals.add(outcome.totals)
    for kind, text, most in outcome.warnings:
        report.warn(kind, text, most)
    for failure in outcome.failures:
        report.fail(InputError(failure))
