"""Blanks most lines of a log before the first pass decodes them. The end, which is the lead-in, stays whole."""

from collections import deque
from typing import NamedTuple

from stringzilla import count

from logmine.schedulers.registry import LOG_FORMAT

# A record counts as this many bytes of the lead-in, so that other daemons' lines do not fill it.
_RECORD_BYTES = 1 << 10
# Where records are rare, a short lead-in is stretched no further than this.
_LONGEST_STRETCH = 4 << 20


class _Block(NamedTuple):
    whole: bytes
    # It has as many lines, and most of them are empty.
    thin: bytes
    # How much of the lead-in it fills.
    weight: int


def _block_of(data: bytes) -> _Block:
    # The parts of lines at both ends stay as they are.
    start, end = data.find(b"\n") + 1, data.rfind(b"\n") + 1
    lines = data[start:end]
    if b"\r" in lines:
        lines = lines.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    kept, records = LOG_FORMAT.thinned(lines)
    blanks = b"\n" * (count(lines, b"\n") - count(kept, b"\n"))
    return _Block(data, data[:start] + kept + blanks + data[end:], min(records * _RECORD_BYTES, len(data)))


class Thinner:
    """Takes a log's blocks in order, and holds back those that may be its lead-in."""

    def __init__(self, lead_in: int) -> None:
        self._lead_in = lead_in
        self._most_bytes = max(lead_in, _LONGEST_STRETCH)
        self._held: deque[_Block] = deque()
        self._weight = self._bytes = 0

    def add(self, data: bytes) -> bytes:
        """Add a block, and return the thinned ones that it has pushed out of the lead-in."""
        block = _block_of(data)
        self._held.append(block)
        self._weight += block.weight
        self._bytes += len(block.whole)
        thin = b""
        while self._is_enough_without(self._held[0]):
            oldest = self._held.popleft()
            self._weight -= oldest.weight
            self._bytes -= len(oldest.whole)
            thin += oldest.thin
        return thin

    def _is_enough_without(self, block: _Block) -> bool:
        return self._weight - block.weight > self._lead_in or self._bytes - len(block.whole) > self._most_bytes

    def take_lead_in(self) -> bytes:
        """Return all that is held, whole."""
        lead_in = b"".join(block.whole for block in self._held)
        self._held.clear()
        self._weight = self._bytes = 0
        return lead_in
