"""Runs pieces side by side, and yields their outputs in order.

Each piece starts from a predicted state. When the piece before it finishes, the prediction is compared with the
true state, and a piece that started wrong is run again. So a bad prediction costs time, never correctness.
"""

from collections import deque
from collections.abc import Generator
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import NamedTuple
from uuid import uuid4

import msgspec

from logmine.batch.archive import Archive
from logmine.batch.executors import Workers
from logmine.batch.pieces import Piece
from logmine.batch.survey import Survey, predict, survey
from logmine.batch.worker import Job, Outcome, Purpose, abandoned_beside, run_job, unparsed_beside
from logmine.decoding.decoder import DecoderState
from logmine.errors import OutputError
from logmine.model.filters import Filter
from logmine.storage.files import AnyPath, writing

LEAD_IN = 1 << 17
_LONGEST_LEAD_IN = 8 << 20


class Done(NamedTuple):
    """A finished piece and its files. They exist until the next piece is asked for.

    `unparsed` exists only if a record was unreadable. In an archive, the events have gone to its parts.
    """

    piece: Piece
    outcome: Outcome
    events: AnyPath
    unparsed: AnyPath


class _Started(NamedTuple):
    number: int
    job: Job
    outcome: Future[Outcome] | Outcome
    spooled: AnyPath | None
    receipt: str = ""


def _remove_files(spooled: AnyPath, _: Future[Outcome]) -> None:
    spooled.unlink(missing_ok=True)
    if abandoned := abandoned_beside(spooled):
        abandoned.unlink(missing_ok=True)


class Runner:
    """Runs pieces on the workers. `lead_in` is how much of a piece's end is replayed whole to predict its state."""

    def __init__(
        self,
        pieces: list[Piece],
        zone: str | None,
        wanted: Filter,
        workers: Workers,
        spool: AnyPath,
        archive: Archive | None = None,
        lead_in: int = LEAD_IN,
        cluster: str | None = None,
        as_objects: bool = False,
    ) -> None:
        self._pieces = pieces
        self._zone = zone
        self._cluster = cluster
        self._filter = wanted
        self._workers = workers
        self._spool = spool
        self._archive = archive
        self._purpose: Purpose = "archive" if archive else "objects" if as_objects else "lines"
        # The files of the pieces that are done with.
        self._spare_files: list[AnyPath] = []
        self._lead_in = self._shortest_lead_in = lead_in
        self._surveys: dict[int, Future[Survey]] = {}
        self._read_anew: set[int] = set()
        self.mispredictions = self._mispredictions_in_a_row = 0
        # The first piece whose end is predicted again.
        self._predicts_from = 0

    def run(self) -> Generator[Done, None, None]:
        running: deque[_Started] = deque()
        known = self._archive.state_before(self._pieces[0]) if self._archive and self._pieces else None
        state = known or msgspec.json.encode(DecoderState())
        try:
            for number in range(len(self._pieces)):
                if running and running[0].job.start_state != state:
                    self._abandon(running)
                elif running:
                    self._mispredictions_in_a_row = 0
                # A long lead-in is work for the parent alone, and the cause of a misprediction may have passed.
                self._lead_in = max(self._lead_in * 127 // 128, self._shortest_lead_in)
                if not running:
                    running.append(self._start(number, state))
                while len(running) < self._at_once(number) and running[-1].number + 1 < len(self._pieces):
                    running.append(self._start(running[-1].number + 1, self._state_after(running[-1])))
                done = self._finish(running.popleft())
                state = done.outcome.end_state
                yield done
                if not self._archive:
                    self._spare_files.append(done.events)
                    done.unparsed.unlink(missing_ok=True)
        finally:
            self._cancel(running)

    def _at_once(self, number: int) -> int:
        """Return how many pieces may be in work, from this one on."""
        if self._workers.slots == 1 or number < self._predicts_from:
            return 1
        # One more than there are workers, so that none idles while the parent writes.
        return self._workers.slots + 1

    def _abandon(self, running: deque[_Started]) -> None:
        """Cancel the pieces that started from a wrong state, and lengthen the lead-in.

        Most often it was shorter than the lives of the offers in flight. If mispredictions follow each other, pieces
        are run one at a time, for twice as long after each. Otherwise the wasted work would cost more than it gains.
        """
        self.mispredictions += 1
        self._mispredictions_in_a_row += 1
        serial_pieces = 2 ** (self._mispredictions_in_a_row - 1) - 1
        self._predicts_from = running[0].number + serial_pieces
        self._lead_in = min(self._lead_in * 4, _LONGEST_LEAD_IN)
        self._cancel(running)

    def _cancel(self, running: deque[_Started]) -> None:
        """Cancel all work. A piece that a worker has begun is told to stop, so that it frees its core."""
        while self._surveys:
            self._surveys.popitem()[1].cancel()
        while running:
            _, _, outcome, spooled, _ = running.pop()
            if isinstance(outcome, Future) and spooled and not outcome.cancel():
                if abandoned := abandoned_beside(spooled):
                    with suppress(OSError):
                        abandoned.touch()
                outcome.add_done_callback(partial(_remove_files, spooled))

    def _start(self, number: int, state: bytes) -> _Started:
        """Start a piece from this state, or take the archive's earlier reading of it."""
        job = Job(self._pieces[number], state, number == len(self._pieces) - 1, self._zone, self._filter, self._cluster)
        earlier = self._archive.find(job, number - 1 in self._read_anew) if self._archive else None
        if earlier:
            receipt, outcome = earlier
            self._read_anew.discard(number)
            return _Started(number, job, outcome, None, receipt)
        self._read_anew.add(number)
        if (at_once := self._at_once(number)) > 1:
            for ahead in range(number, min(number + at_once, len(self._pieces) - 1)):
                if ahead not in self._surveys:
                    self._surveys[ahead] = self._workers.executor.submit(survey, self._pieces[ahead], self._lead_in)
        spooled = self._spare_files.pop() if self._spare_files else self._spool / f"{uuid4().hex}.events"
        return _Started(number, job, self._workers.executor.submit(run_job, job, spooled, self._purpose), spooled)

    def _state_after(self, started: _Started) -> bytes:
        if isinstance(started.outcome, Outcome):
            return started.outcome.end_state
        return predict(started.job.start_state, self._surveys.pop(started.number).result(), self._zone)

    def _finish(self, started: _Started) -> Done:
        number, job, pending, spooled, receipt = started
        outcome = pending if isinstance(pending, Outcome) else pending.result()
        self._surveys.pop(number, None)
        with writing(self._spool):
            if spooled and not spooled.exists():
                raise OutputError(f"the workers do not share {self._spool}; give an --output-dir that they do share")
        if self._archive:
            if outcome.failures:
                # What a damaged file leaves open is no better a start than the one that the next file had.
                self._read_anew.discard(number)
            if spooled:
                receipt = self._archive.store(job, outcome, spooled)
            else:
                self._archive.reuse(receipt, job)
            return Done(job.piece, outcome, self._spool, self._archive.unparsed(receipt))
        assert spooled
        return Done(job.piece, outcome, spooled, unparsed_beside(spooled))
