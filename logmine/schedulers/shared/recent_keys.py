"""Counts of the most recent keys, in a bounded memory."""

import struct
from collections import defaultdict
from functools import partial

# A key's hash and its count. In a dict they would take eight times as much.
_ENTRY = struct.Struct("=qh")
_MOST = 2**15 - 1
# A bucket has room for so much more than its share of the keys that it all but never drops one early.
_SHARE, _ROOM = 32, 80 * _ENTRY.size


class RecentKeys:
    """Remembers the last `size` keys or more, by their 64-bit hashes. A key is text, or a tuple."""

    def __init__(self, size: int) -> None:
        self._buckets: defaultdict[int, bytearray] = defaultdict(partial(bytearray, _ROOM))
        self._count = -(-size // _SHARE)

    def shift(self, key: object, by: int) -> int:
        """Add to a key's count, and say what it was."""
        hashed, before = hash(key), 0
        bucket, entry = self._buckets[hashed % self._count], _ENTRY.pack(hashed, by)
        # The key's earlier entry makes way, or else the oldest.
        if (at := bucket.find(entry[:8])) >= 0:
            before = _ENTRY.unpack_from(bucket, at)[1]
            entry = _ENTRY.pack(hashed, max(min(before + by, _MOST), -_MOST))
            bucket[at:] = bucket[at + _ENTRY.size :] + entry
        else:
            bucket[:] = bucket[_ENTRY.size :] + entry
        return before
