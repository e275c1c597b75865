"""The cheap first pass, which lets a piece start before the one in front of it is done.

A survey keeps the few lines of a piece that leave lasting state (a wait, a launch, a restart, each process's last
words) and its final stretch whole. Playing those gives a prediction of the state after the piece.
"""

from collections import deque
from collections.abc import Hashable
from datetime import tzinfo
from typing import Literal, NamedTuple

import msgspec

from logmine.batch.pieces import Piece, read_piece
from logmine.decoding.decoder import DecoderState
from logmine.decoding.splitter import Splitter
from logmine.logs.blocks import FIRST_LINE, count_lines
from logmine.model.events import Event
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
        self._room = lead_in
        self._skimmed: list[ReplayStep] = []
        self._recent: deque[ReplayStep] = deque()
        # The last block of a run by one process. It replaces the blocks before it.
        self._held: ReplayStep | None = None
        self._process: Hashable = None

    def steps(self) -> list[ReplayStep]:
        self._skim_held()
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
        self._room -= len(text)
        while self._room + len(self._recent[0].text) < 0:
            step = self._recent.popleft()
            self._room += len(step.text)
            process = LOG_FORMAT.single_process_key(step.text) if self._skimmed else None
            if process is None or process != self._process:
                self._skim_held()
            self._held, self._process = step, process
        return []

    def _skim_held(self) -> None:
        if step := self._held:
            skimmed = step._replace(action="skim", text=LOG_FORMAT.stateful_lines(step.text)) if step.text else step
            self._skimmed.append(skimmed)
        self._held = None

    def next_input(self, lines_read: int) -> None:
        self._recent.append(ReplayStep("next_input", lines_read))

    def end_records(self, torn_line: int) -> list[Event]:
        self._recent.append(ReplayStep("end_records", torn_line))
        return []


def survey(piece: Piece, lead_in: int) -> Survey:
    """Survey a piece, on a worker. Line numbers count from the start of the piece."""
    surveyor = _Surveyor(lead_in)
    splitter = Splitter(surveyor, {}, RunReport(), fields=piece.fields)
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
