"""Counts of the most recent keys, in a bounded memory."""

from array import array

_FIRST_SIZE, _GROWTH = 100, 8


class _Table:
    """Hashes and their counts, in a quarter of the memory that a dict takes. It always has free slots."""

    def __init__(self, size: int) -> None:
        self.size = self.room = size
        self._slots = size * 8 // 5 + 1
        self.hashes, self.counts = array("q", [0]) * self._slots, array("i", [0]) * self._slots

    def slot_of(self, hashed: int) -> int:
        """Where it is, or else the free slot where it would go."""
        hashes, slot = self.hashes, hashed % self._slots
        while hashes[slot] not in (0, hashed):
            slot = (slot + 1) % self._slots
        return slot

    def grown(self, size: int) -> "_Table":
        larger = _Table(size)
        larger.room -= self.size
        for hashed, count in zip(self.hashes, self.counts, strict=True):
            if hashed:
                slot = larger.slot_of(hashed)
                larger.hashes[slot], larger.counts[slot] = hashed, count
        return larger


class RecentKeys:
    """Remembers at least the last `size` keys, by their 64-bit hashes."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._new, self._old = _Table(min(size, _FIRST_SIZE)), _Table(0)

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
        if not new.room and new.size < self._size:
            self._new = new.grown(min(new.size * _GROWTH, self._size))
        elif not new.room:
            self._old, self._new = new, _Table(self._size)
        return before
