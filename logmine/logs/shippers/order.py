"""Finds out whether a log is newest first, and turns it round in bounded memory."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, groupby, islice, pairwise
from tempfile import SpooledTemporaryFile
from typing import Any

from logmine.logs.envelopes import SHIPPED, read_envelope
from logmine.logs.records import STAMP
from logmine.logs.shippers.entries import Entry
from logmine.logs.shippers.nesting import Nesting, is_finished, is_part_of_record, stands_alone
from logmine.logs.shippers.rotation import old_file_first

# Threads and hosts write slightly out of order, so one step proves nothing.
_STEPS_FORWARD, _STEPS_BACK = 4, 8
_LONGEST_PROBE = 4 << 20
_SAMPLE_LINES = 5_000
_LARGEST_TIE = 20_000
# A lost line can cause so many.
_FEW_FAULTS = 3
# Lines that follow dropped ones this closely, in nanoseconds, may be the rest of the same attempt.
_LONGEST_ATTEMPT = 100_000_000
_LINES_AT_ONCE = 2_000

_OWN_STAMP = re.compile(rf"\[{STAMP}\] ")
_FIRST_CLOCK = re.compile(rf"{SHIPPED}\D?(\d[\d.]+)|.{{0,40}}?(\d\d:\d\d:\d\d(?:[.,]\d+)?)")


class _Steps:
    """Counts how often a series of values rises and falls."""

    def __init__(self) -> None:
        self.up = self.down = 0
        self._last: Any = None

    def add(self, value: Any) -> None:
        if self._last is not None:
            self.up += value > self._last
            self.down += value < self._last
        self._last = value


class Probe:
    """Watches the first lines of an input. Where a read ends does not change its verdict."""

    def __init__(self) -> None:
        self._own, self._outer = _Steps(), _Steps()
        self._size = 0
        self._sample: list[str] = []

    def is_newest_first(self, text: str) -> bool | None:
        """Take more lines, and return the verdict once there is one."""
        for line in text.removesuffix("\n").split("\n"):
            if len(self._sample) < _SAMPLE_LINES:
                self._sample.append(line)
            if stamp := _OWN_STAMP.search(line, 0, 1100):
                self._own.add(stamp[1])
            if clock := _FIRST_CLOCK.match(line):
                self._outer.add(clock[1] or clock[2])
            for steps in (self._own, self._outer):
                if steps.up - steps.down >= _STEPS_FORWARD:
                    return False
                if steps.down - steps.up >= _STEPS_BACK and self._own.down >= self._own.up:
                    return True
            self._size += len(line) + 100
            if self._size > _LONGEST_PROBE:
                return self.best_guess()
        return None

    @property
    def may_be_newest_first(self) -> bool:
        """Say whether time has stepped back, lines are misplaced, or the first is the end of a record."""
        if self._own.down or self._outer.down or Nesting().faults(self._sample):
            return True
        first = next((line for line in self._sample if line.strip()), "")
        return not self.has_risen and is_part_of_record(first) and not _OWN_STAMP.search(first)

    @property
    def has_risen(self) -> bool:
        return bool(self._own.up or self._outer.up)

    def best_guess(self) -> bool:
        """Say whether it is newest first, when no more lines will be seen."""
        steps = self._own if self._own.up or self._own.down else self._outer
        if steps.down >= 2 and steps.down > 2 * steps.up:
            return True
        if steps.up > steps.down or not Nesting().faults(self._sample):
            return False
        return not Nesting().faults(reversed(self._sample)) and self._ends_with_header()

    def _ends_with_header(self) -> bool:
        """Tell a log that is upside down from a paste that begins in mid-record."""
        last = next((line for line in reversed(self._sample) if line.strip()), "")
        return bool(_OWN_STAMP.search(last))


class ReversedText:
    """Keeps text on disk, and gives its lines back last first."""

    def __init__(self) -> None:
        self._spool = SpooledTemporaryFile(4 << 20)  # noqa: SIM115
        self._ends = [0]
        self._sample: list[str] = []

    def add(self, text: str) -> None:
        text = text.removesuffix("\n")
        if len(self._sample) < _SAMPLE_LINES:
            self._sample += text.split("\n")[: _SAMPLE_LINES - len(self._sample)]
        self._ends.append(self._ends[-1] + self._spool.write(text.encode(errors="replace")))

    def blocks(self) -> Iterator[str]:
        # `tac` turns every line round, and `journalctl -r` keeps the lines of one entry in their order.
        keeps_records = _records_begun(self._sample) > _records_begun(self._sample[::-1])
        further: list[str] = []
        with self._spool:
            for end, start in pairwise(reversed(self._ends)):
                self._spool.seek(start)
                lines = self._spool.read(end - start).decode().split("\n")[::-1]
                if keeps_records:
                    lines = _turn_records_back(lines, further)
                if lines:
                    yield "\n".join(lines) + "\n"
        if further:
            yield "\n".join(reversed(further)) + "\n"


def _records_begun(lines: list[str]) -> int:
    """Count the unfinished headers that are followed by more of a record."""
    return sum(
        bool(_OWN_STAMP.search(first)) and not (is_finished(first) or is_finished(second) or _OWN_STAMP.search(second))
        for first, second in pairwise(lines)
    )


def _turn_records_back(lines: list[str], further: list[str]) -> list[str]:
    """Put each header before the further lines of its record. `further` keeps those whose header is yet to come."""
    turned: list[str] = []
    for line in lines:
        further.append(line)
        if _OWN_STAMP.search(line) or "] [akka" in line or len(further) > _LARGEST_TIE:
            turned += reversed(further)
            further.clear()
    return turned


def _message(line: str) -> str:
    return line[read_envelope(line).end :]


def _doubts(entries: list[Entry]) -> tuple[int, int]:
    """Return what speaks against this order of ties: misplaced lines, and steps back in Marathon's own stamps."""
    nesting, steps, faults = Nesting(), _Steps(), 0
    entries = sorted(entries, key=lambda entry: entry.time or 0)
    for entry in entries:
        faults += nesting.faults([entry.message], entry.origin)
        if stamp := _OWN_STAMP.search(entry.message, 0, 1100):
            steps.add(stamp[1])
    return faults, steps.down


class SortedEntries:
    """Sorts entries by time and offset, in a temporary database, which SQLite moves to disk as it grows.

    Plain lines have no shipper's time. Those above the first entry come before all entries, and the others after them.
    """

    def __init__(self) -> None:
        import sqlite3  # noqa: PLC0415

        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.execute("create table entries (time, origin, position, line)")
        self._database.execute("create table plain (is_below, line)")
        self._sample: list[Entry] = []
        self._time = 0
        # Lines that were left out, because their order is unknown.
        self.unordered = 0

    def add(self, lines: Sequence[Entry | str]) -> None:
        rows, plain = [], []
        for entry in lines:
            if isinstance(entry, str):
                if entry:
                    plain.append((bool(self._sample), entry))
                continue
            if len(self._sample) < _SAMPLE_LINES:
                self._sample.append(entry)
            # An entry without a time stays with its neighbour.
            self._time = entry.time or self._time
            rows.append((self._time, entry.origin, entry.order, entry.as_line()))
        self._database.executemany("insert into entries values (?, ?, ?, ?)", rows)
        self._database.executemany("insert into plain values (?, ?)", plain)

    def blocks(self) -> Iterator[str]:
        lines = chain(self._plain_lines(is_below=False), self._lines(), self._plain_lines(is_below=True))
        try:
            while block := list(islice(lines, _LINES_AT_ONCE)):
                yield "\n".join(block) + "\n"
        finally:
            self._database.close()

    def _plain_lines(self, is_below: bool) -> Iterator[str]:
        query = "select line from plain where is_below = ? order by rowid"
        sample = self._database.execute(f"{query} limit {_SAMPLE_LINES}", [is_below])
        probe = Probe()
        verdict = probe.is_newest_first("\n".join(line for (line,) in sample))
        if verdict or (verdict is None and probe.best_guess()):
            query += " desc"
        yield from (line for (line,) in self._database.execute(query, [is_below]))

    def _is_sample_newest_first(self) -> bool:
        steps = _Steps()
        for entry in self._sample:
            steps.add(entry.time or 0)
        return steps.down > steps.up

    def _lines(self) -> Iterator[str]:
        as_given, turned = _doubts(self._sample), _doubts(self._sample[::-1])
        are_reversed = self._is_sample_newest_first() if as_given == turned else turned < as_given
        fewest, most = sorted((as_given[0], turned[0]))
        # If the store has mixed up some ties, those that look right may be mixed up too. A search engine promises no
        # order, so there the lines must show theirs.
        is_shuffled = fewest > _FEW_FAULTS and 10 * fewest > most
        if any(entry.is_search_hit for entry in self._sample) and most <= 10 * fewest + _FEW_FAULTS:
            is_shuffled = True
        ties = "desc" if are_reversed else "asc"
        rows = self._database.execute(f"select * from entries order by time, origin, position, rowid {ties}")
        nesting, dropped_at = Nesting(), dict[str, int]()
        last_offsets: dict[str, int] = {}
        for (time, origin), group in groupby(rows, lambda row: row[:2]):
            while tied := list(islice(group, _LARGEST_TIE)):
                if tied[0][2] is not None:
                    # A shipper sends a line again if it is not sure that it arrived.
                    placed = old_file_first([row[2:] for row, _ in groupby(tied)], last_offsets.pop(origin, None))
                    if placed:
                        last_offsets[origin] = placed[-1][0]
                        yield from (line for _, line in placed)
                        continue
                    dropped_at[origin] = time
                lines = [row[3] for row in tied]
                has_faults = nesting.faults(lines, origin)
                is_tie = len(lines) > 1
                if (has_faults and is_tie) or (is_shuffled and (is_tie or is_part_of_record(_message(lines[0])))):
                    dropped_at[origin] = time
                if origin in dropped_at and time - dropped_at[origin] <= _LONGEST_ATTEMPT:
                    nesting.forget(origin)
                    lines = [line for line in lines if stands_alone(_message(line))]
                    self.unordered += len(tied) - len(lines)
                yield from lines
