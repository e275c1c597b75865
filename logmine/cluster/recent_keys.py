"""Counts of the most recent keys, in a bounded memory."""

import struct

from stringzilla import find

# A key's hash and its count. In a dict they would take eight times as much.
_ENTRY = struct.Struct("=qh")
_SIZE, _MOST = _ENTRY.size, 2**15 - 1
# A bucket has room for so much more than its share of the keys that it all but never drops one early.
_SHARE, _ROOM = 16, 44 * _SIZE


class RecentKeys:
    """Remembers the last `size` keys or more, by their 64-bit hashes. A key is text, a tuple, or the hash of one."""

    def __init__(self, size: int) -> None:
        self._count = -(-size // _SHARE)
        self._buckets = [bytes(_ROOM)] * self._count

    def shift(self, key: object, by: int) -> int:
        """Add to a key's count, and say what it was."""
        hashed, before = hash(key), 0
        bucket, entry = self._buckets[index := hashed % self._count], _ENTRY.pack(hashed, by)
        # The key's earlier entry makes way, or else the oldest.
        if (at := find(bucket, entry[:8])) < 0:
            self._buckets[index] = bucket[_SIZE:] + entry
        else:
            before = _ENTRY.unpack_from(bucket, at)[1]
            entry = _ENTRY.pack(hashed, max(min(before + by, _MOST), -_MOST))
            self._buckets[index] = bucket[:at] + bucket[at + _SIZE :] + entry
        return before
