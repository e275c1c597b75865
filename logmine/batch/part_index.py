"""Finds an archive's parts by their times and by their inputs, without a look at each."""

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Iterator

from logmine.model.time import SECOND, instant
from logmine.storage.manifest import Part

_WIDEST_ZONE_GAP = 26 * 3600 * SECOND


class PartIndex:
    """Gives the names of the parts that may match. A part that has changed is added again, and so found both ways."""

    def __init__(self) -> None:
        # By the zone, and by the number of bits in a part's length: the first time and the name, in order.
        self._by_time: defaultdict[tuple[str, int], list[tuple[int, str]]] = defaultdict(list)
        self._undated: dict[str, None] = {}
        self._by_input: defaultdict[tuple[str, int, str | None], dict[str, None]] = defaultdict(dict)

    def add(self, part: Part) -> None:
        first, last = instant(part.first), instant(part.last)
        if part.zone is not None and first and last:
            insort(self._by_time[part.zone, (last - first).bit_length()], (first, part.part))
            self._undated.pop(part.part, None)
        elif part.zone is None or part.events:
            self._undated[part.part] = None
        if part.head:
            self._by_input[part.head, part.start, part.zone][part.part] = None

    def near(self, first: str | None, last: str | None, zone: str) -> Iterator[str]:
        """Yield the parts that may hold events of these times, which were read in this zone."""
        yield from self._undated
        for (own_zone, bits), parts in self._by_time.items() if first and last else ():
            margin = zone_margin(own_zone, zone)
            start = bisect_left(parts, instant(first) - margin - (1 << bits), key=lambda each: each[0])
            end = bisect_right(parts, instant(last) + margin, key=lambda each: each[0])
            yield from (name for _, name in parts[start:end])

    def of_input(self, head: str, start: int, zone: str) -> list[str]:
        """Return the parts that were begun for this offset of a file with this head."""
        return list(self._by_input.get((head, start, zone), ()))


def zone_margin(zone: str, other: str) -> int:
    """Return how far apart the times of one line can be, when it is read in these two zones."""
    return 0 if zone == other else _WIDEST_ZONE_GAP
