"""What a worker does with one piece, in a local process or on a Dask cluster."""

from collections import Counter
from contextlib import ExitStack
from functools import cache

import msgspec
from msgspec import Struct

from logmine.batch.merging import keys_of
from logmine.batch.pieces import Piece, checksum, head_of, read_piece
from logmine.decoding.decoder import Decoder, DecoderState
from logmine.errors import InputError
from logmine.model.events import Event, in_cluster
from logmine.model.filters import Filter
from logmine.model.spliced import as_json_lines
from logmine.model.time import ends_of
from logmine.run_report import WARNINGS_OF_A_KIND, Report, Totals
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


class Outcome(Struct):
    end_state: bytes
    totals: Totals
    # Kind, text, and how many of that kind to show.
    warnings: list[tuple[str, str, int]]
    failures: list[str]
    # The rest is for an archive. `keys` has a line for each event.
    checksum: str | None = None
    head: str = ""
    keys: str = ""
    first: str | None = None
    last: str | None = None
    has_timeless: bool = False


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


def run_job(job: Job, output: AnyPath, archives: bool) -> Outcome:
    notes, head = _Notes(), head_of(job.piece.file) if archives else ""
    keys: list[str] = []
    times: list[str | None] = []
    splicer = Splicer(job.cluster) if job.filter.takes_every_rejection and not archives else None
    decoder = Decoder(job.zone, notes, msgspec.json.decode(job.start_state, type=DecoderState), splicer)
    with writing(output), output.open("wb") as lines, ExitStack() as stack:
        # Most pieces have nothing unreadable, and in a store each file costs several requests.
        unparsed = cache(lambda: stack.enter_context(unparsed_beside(output).open("wb")))
        notes.on_unreadable = lambda text: unparsed().write(text.encode())

        def write(found: list[Event]) -> None:
            kept = in_cluster(job.filter.apply(found), job.cluster)
            notes.totals.count(found, kept)
            lines.write(as_json_lines(kept))
            if archives:
                keys.extend(keys_of(kept, head))
                times.extend(each.text for each in ends_of({event.time for event in kept}))

        for batch in read_piece(decoder, job.piece):
            write(batch)
        # A later run can go on from here, and then finishes what the flush writes half done.
        end_state = msgspec.json.encode(decoder.state())
        if job.last:
            write(decoder.flush())
    outcome = Outcome(end_state, notes.totals, notes.warnings, notes.failures)
    if archives:
        outcome.checksum, outcome.head, outcome.keys = checksum(job.piece), head, "\n".join([*keys, ""])
        outcome.first, outcome.last = (each.text for each in ends_of(times))
        outcome.has_timeless = " " in outcome.keys
    return outcome


def replay(outcome: Outcome, report: Report) -> None:
    report.totals.add(outcome.totals)
    for kind, text, most in outcome.warnings:
        report.warn(kind, text, most)
    for failure in outcome.failures:
        report.fail(InputError(failure))
