"""What a worker does with one piece, in a local process or on a Dask cluster."""

from collections import Counter
from contextlib import ExitStack
from functools import cache

import msgspec
from msgspec import Struct

from logmine.batch.pieces import Piece, checksum, read_piece
from logmine.decoding.decoder import Decoder, DecoderState
from logmine.errors import InputError
from logmine.events import Event, in_cluster, to_json_lines
from logmine.support.files import AnyPath, writing
from logmine.support.filters import Filter
from logmine.support.report import WARNINGS_OF_A_KIND, Report, Tally


class Job(Struct, frozen=True):
    """Everything that decides a piece's output."""

    piece: Piece
    start_state: bytes
    last: bool
    zone: str | None
    filter: Filter
    cluster: str | None = None


class Outcome(Struct):
    end_state: bytes
    tally: Tally
    # Kind, text, and how many of that kind to show.
    warnings: list[tuple[str, str, int]]
    failures: list[str]
    checksum: int | None


class _Notes(Report):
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


def run_job(job: Job, output: AnyPath, with_checksum: bool) -> Outcome:
    notes = _Notes()
    decoder = Decoder(job.zone, notes, msgspec.json.decode(job.start_state, type=DecoderState))
    with writing(output), output.open("wb") as lines, ExitStack() as stack:
        # Most pieces have nothing unreadable, and in a store each file costs several requests.
        unparsed = cache(lambda: stack.enter_context(unparsed_beside(output).open("wb")))
        notes.on_unreadable = lambda text: unparsed().write(text.encode())

        def write(found: list[Event]) -> None:
            kept = in_cluster(job.filter.apply(found), job.cluster)
            notes.tally.count(found, kept)
            lines.write(to_json_lines(kept))

        for batch in read_piece(decoder, job.piece):
            write(batch)
        if job.last:
            write(decoder.flush())
    end_state = msgspec.json.encode(decoder.state())
    return Outcome(
        end_state, notes.tally, notes.warnings, notes.failures, checksum(job.piece) if with_checksum else None
    )


def replay(outcome: Outcome, report: Report) -> None:
    report.tally.add(outcome.tally)
    for kind, text, most in outcome.warnings:
        report.warn(kind, text, most)
    for failure in outcome.failures:
        report.fail(InputError(failure))
