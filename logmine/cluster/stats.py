"""Summaries that stay small however long the input is."""

import math
from collections import Counter, defaultdict
from itertools import accumulate

from logmine.model.diagnosis import Bucket, WaitStats
from logmine.model.time import SECOND, format_time

_EXACT_VALUES = 1_000
_BUCKET_SECONDS = (1, 5, 15, 60, 300, 900, 3600, 6 * 3600, 86400, 7 * 86400)
_MOST_BUCKETS = 96


class Lengths:
    """Exact up to 1,000 different lengths, and to three significant digits after that."""

    def __init__(self) -> None:
        self._counts: Counter[float] = Counter()
        self._rounding = False
        self._longest = 0.0

    def add(self, seconds: float) -> None:
        self._longest = max(self._longest, seconds)
        self._counts[float(f"{seconds:.3g}") if self._rounding else seconds] += 1
        if len(self._counts) > _EXACT_VALUES and not self._rounding:
            exact, self._counts, self._rounding = self._counts, Counter(), True
            for length, count in exact.items():
                self._counts[float(f"{length:.3g}")] += count

    def stats(self) -> WaitStats:
        count, lengths = self._counts.total(), sorted(self._counts)
        if not count:
            return WaitStats()
        ranks = list(accumulate(self._counts[length] for length in lengths))

        def at(rank: int) -> float:
            return min(next(length for length, top in zip(lengths, ranks, strict=True) if top >= rank), self._longest)

        median = (at((count + 1) // 2) + at(count // 2 + 1)) / 2
        return WaitStats(count, median, at(math.ceil(count * 0.95)), self._longest)


class Timeline:
    """Rejections by reason, in buckets that widen as the input grows."""

    def __init__(self) -> None:
        self._width = 1
        self._buckets: defaultdict[int, Counter[str]] = defaultdict(Counter)

    def add(self, seconds: int, reason: str, count: int = 1) -> None:
        bucket = self._buckets[seconds // self._width]
        is_new = not bucket
        bucket[reason] += count
        while is_new and max(self._buckets) - min(self._buckets) >= _MOST_BUCKETS:
            self._widen(next((width for width in _BUCKET_SECONDS if width > self._width), self._width * 4))

    def _widen(self, width: int) -> None:
        narrow, self._buckets = self._buckets, defaultdict(Counter)
        for index, counts in narrow.items():
            self._buckets[index * self._width // width].update(counts)
        self._width = width

    def absorb(self, other: "Timeline") -> None:
        self._widen(max(self._width, other._width))
        for index, counts in other._buckets.items():
            for reason, count in counts.items():
                self.add(index * other._width, reason, count)

    def buckets(self) -> list[Bucket]:
        return [
            Bucket(format_time(index * self._width * SECOND) or "", self._width, dict(sorted(counts.items())))
            for index, counts in sorted(self._buckets.items())
        ]
