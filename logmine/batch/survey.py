"""The cheap first pass, which lets a piece start before the one in front of it is done.

A survey keeps the few lines of a piece that leave lasting state (a wait, a launch, a restart, each process's last
words) and its final stretch whole. Playing those gives a prediction of the state after the piece.
"""

from collections import deque
from collections.abc import Iterator
from datetime import tzinfo
from typing import Literal, NamedTuple

import msgspec

from logmine.batch.pieces import Piece, read_piece
from logmine.batch.thinning import Thinner
from logmine.decoding.decoder import DecoderState
from logmine.decoding.splitter import Splitter
from logmine.inputs.items import BLOCK
from logmine.logs.blocks import FIRST_LINE, count_lines
from logmine.logs.shippers.table import Fields
from logmine.model.events import Event, Source
from logmine.run_report import RunReport
from logmine.schedulers.registry import LOG_FORMAT


class ReplayStep(NamedTuple):
    """One call to make on the log reader, with its arguments."""

    action: Literal["skim", "feed", "next_input", "end_records"]
    line: int
    text: str = ""
    name: str = ""


class Survey(NamedTuple):
    """The calls that replay a piece in brief, and its number of lines."""

    steps: list[ReplayStep]
    lines: int


class _Surveyor:
    """Notes the log text of a piece, for `predict` to play to the core."""

    def __init__(self, lead_in: int) -> None:
        self.last_line = 0
        self.lead_in = lead_in
        self._recent_size = 0
        self._skimmed: list[ReplayStep] = []
        self._recent: deque[ReplayStep] = deque()

    def steps(self) -> list[ReplayStep]:
        recent = list(self._recent)
        # The rest of a record that began before the lead-in would pass for one that has lost its first line.
        while self._skimmed and recent and recent[0].action == "feed":
            first = recent[0]
            header = FIRST_LINE.search(first.text)
            if header:
                rest = first.text[: first.text.rfind("\n", 0, header.start()) + 1]
                recent[0] = first._replace(line=first.line + count_lines(rest), text=first.text[len(rest) :])
            if header or not recent[1:]:
                break
            del recent[0]
        return self._skimmed + recent

    def feed(self, text: str, name: str, line: int) -> list[Event]:
        self._recent.append(ReplayStep("feed", line, text, name))
        self.last_line = line + count_lines(text)
        if not text.endswith("\n"):
            self.last_line += 1
        self._recent_size += len(text)
        while self._recent_size - len(self._recent[0].text) > self.lead_in:
            self._skim_oldest()
        return []

    def skim_all(self) -> None:
        """Keep none of the text so far for the lead-in."""
        while self._recent:
            self._skim_oldest()

    def _skim_oldest(self) -> None:
        step = self._recent.popleft()
        self._recent_size -= len(step.text)
        if step.text:
            step = step._replace(action="skim", text=LOG_FORMAT.stateful_lines(step.text))
        self._skimmed.append(step)

    def next_input(self, lines_read: int) -> None:
        self._recent.append(ReplayStep("next_input", lines_read))

    def end_records(self, torn_line: int) -> list[Event]:
        self._recent.append(ReplayStep("end_records", torn_line))
        return []


class _ThinningSplitter(Splitter):
    """Passes an input through a thinner, once it has shown itself to be a log."""

    def __init__(self, surveyor: _Surveyor, fields: Fields) -> None:
        super().__init__(surveyor, {}, RunReport(), fields=fields)
        self._surveyor = surveyor
        self._lead_in = surveyor.lead_in
        self._thinner = Thinner(surveyor.lead_in)
        # Thinned blocks are decoded many at a time.
        self._thin = b""

    def feed(self, data: bytes) -> list[Event]:
        if self.position().mode not in ("log", "shipped"):
            return super().feed(data)
        self._thin += self._thinner.add(data)
        if len(self._thin) > BLOCK:
            self._feed_thin()
        return []

    def release(self) -> Iterator[list[Event]]:
        if self._thin:
            self._feed_thin()
        lead_in = self._thinner.take_lead_in()
        # So that the surveyor skims none of it.
        self._surveyor.lead_in = max(len(lead_in), self._lead_in)
        super().feed(lead_in)
        return super().release()

    def _feed_thin(self) -> None:
        super().feed(self._thin)
        self._surveyor.skim_all()
        self._thin = b""

    def _read_other_logs(self, text: str, before: Source) -> list[Event]:
        """Pass them over, since their state is not predicted."""
        return []


def survey(piece: Piece, lead_in: int) -> Survey:
    """Survey a piece, on a worker. Line numbers count from the start of the piece."""
    surveyor = _Surveyor(lead_in)
    splitter = _ThinningSplitter(surveyor, piece.fields)
    for _ in read_piece(splitter, piece):
        pass
    return Survey(surveyor.steps(), splitter.position().line)


def predict(start_state: bytes, found: Survey, zone: str | tzinfo | None) -> bytes:
    """Return the likely state after a piece, from the state before it and its survey."""
    state = msgspec.json.decode(start_state, type=DecoderState)
    log = LOG_FORMAT.reader(zone, RunReport(), state.log)
    base = state.line
    for action, line, text, name in found.steps:
        if action == "next_input":
            log.next_input(base + line)
            base = 0
        elif action == "end_records":
            log.end_records(base + line)
        elif text and action == "skim":
            log.skim(text, name, base + line)
        elif text:
            log.feed(text, name, base + line)
    line = base + found.lines
    return msgspec.json.encode(DecoderState(log.state(line), state.documents, line))
