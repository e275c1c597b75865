"""Where a stretch of time lies in a chart."""

from collections.abc import Iterable
from typing import NamedTuple

from logmine.model.diagnosis import Gap
from logmine.model.time import clock, format_time, instant
from logmine.views.phrases import gap_length


class Mark(NamedTuple):
    """In percent of the axis."""

    left: float
    width: float
    title: str
    cause: str = ""


class Axis(NamedTuple):
    start: int
    end: int

    def mark(self, start: int, end: int, title: str, cause: str = "") -> Mark:
        first, last, length = max(start, self.start), min(end, self.end), max(self.end - self.start, 1)
        return Mark(
            round(100 * (first - self.start) / length, 3), round(100 * (last - first) / length, 3), title, cause
        )

    def gaps(self, gaps: Iterable[Gap]) -> list[Mark]:
        """Return the parts of the gaps that lie on the axis."""
        marks = []
        for gap in gaps:
            start, end = instant(gap.start), instant(gap.end)
            if start < self.end and end > self.start:
                where = f" of {gap.cluster}" if gap.cluster else ""
                marks.append(self.mark(start, end, f"No input{where} for {gap_length(gap)}, from {clock(gap.start)}"))
        return marks

    def ticks(self, count: int) -> list[str]:
        times = (self.start + (self.end - self.start) * number // (count - 1) for number in range(count))
        return [clock(format_time(each))[5:16] for each in times]
