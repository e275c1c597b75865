"""Counts each of the scheduler's tries once, though every saved list counts all the tries so far."""

from collections import Counter

from logmine.cluster.recent_keys import RecentKeys
from logmine.model.events import Rejection

_MOST_KEPT = 400_000


class Tries:
    def __init__(self, seen_ids: RecentKeys) -> None:
        self._seen_ids = seen_ids
        # For each pod and message: the tries that were counted, and those that the present list tells of.
        self._counted: dict[object, int] = {}
        self._listed: Counter[object] = Counter()

    def count_new(self, event: Rejection) -> int:
        """Return how many of a refusal's tries no earlier event has told of."""
        key, count = (event.ask or (event.app_id, event.pod), event.message), event.count or 1
        if event.source.snapshot:
            self._listed[key] += count
            count = self._listed[key] - self._counted.get(key, 0)
        if count <= 0 or self._seen_ids.shift(event.id, 1):
            return 0
        if event.in_snapshot:
            if len(self._counted) >= _MOST_KEPT:
                self._counted.clear()
            self._counted[key] = self._counted.get(key, 0) + count
        return count

    def end_list(self) -> None:
        self._listed = Counter()
