"""Counts of the most recent keys, in a memory that does not grow."""

from mmap import MAP_PRIVATE, mmap


class _Table:
    """Hashes and their counts, in a quarter of the memory that a dict takes. It always has free slots."""

    def __init__(self, size: int) -> None:
        self.room, self._slots = size, size * 8 // 5 + 1
        self.hashes = memoryview(mmap(-1, 8 * self._slots, MAP_PRIVATE)).cast("q")
        self.counts = memoryview(mmap(-1, 4 * self._slots, MAP_PRIVATE)).cast("i")

    def slot_of(self, hashed: int) -> int:
        """Where it is, or else the free slot where it would go."""
        hashes, slot = self.hashes, hashed % self._slots
        while hashes[slot] not in (0, hashed):
            slot = (slot + 1) % self._slots
        return slot


class RecentKeys:
    """Remembers at least the last `size` keys, by their 64-bit hashes."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._new, self._old = _Table(size), _Table(0)

    def shift(self, key: object, by: int) -> int:
        """Add to a key's count, and say what it was."""
        new, hashed = self._new, hash(key) or 1
        if new.hashes[slot := new.slot_of(hashed)]:
            before = new.counts[slot]
        else:
            before = self._old.counts[self._old.slot_of(hashed)]
            new.hashes[slot] = hashed
            new.room -= 1
        new.counts[slot] = before + by
        if not new.room:
            self._old, self._new = new, _Table(self._size)
        return before
