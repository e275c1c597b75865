"""The clusters over a whole period. Its memory grows with the waits, and not with the log."""

from collections import Counter, defaultdict
from typing import cast

from msgspec.structs import replace

from logmine.answers.clusters import Clusters
from logmine.cluster.recent_keys import RecentKeys
from logmine.cluster.state import Retention
from logmine.model.events import EMPTY_QUEUE, Event, Notice, Rejection
from logmine.model.filters import Filter


class History(Clusters):
    """Also counts each host's rejections, and keeps the events for a timeline."""

    def __init__(self, wanted: Filter) -> None:
        """`wanted` has the period, and the apps that get a timeline."""
        super().__init__(retention=Retention(waits=None, running=False))
        self.wanted = replace(wanted, types=(Rejection.type,))
        # By cluster, host and reasons.
        self.refusals: Counter[tuple[str | None, str | None, tuple[str, ...]]] = Counter()
        # For the timeline, by cluster and id.
        self.happenings: dict[tuple[str | None, str], Event] = {}
        self._counted: defaultdict[str | None, RecentKeys] = defaultdict(lambda: RecentKeys(self._retention.window))
        self._sizes: dict[tuple[str | None, str], tuple[float | None, float | None]] = {}

    def _add(self, events: list[Event]) -> None:
        super()._add(events)
        refused, counted = cast("list[Rejection]", self.wanted.apply(events)), self._counted
        self.refusals.update(
            [(e.cluster, e.hostname, e.reasons) for e in refused if not counted[e.cluster].shift(e.id, 1)]
        )
        if self.wanted.apps:
            self.happenings |= {(each.cluster, each.id): each for each in events if self._is_news(each)}

    def _is_news(self, event: Event) -> bool:
        """Return whether an event belongs in the timeline. A rejection does only if it shows a new size."""
        if isinstance(event, Notice):
            return event.what == EMPTY_QUEUE and not event.in_snapshot
        if not (event.app_id and self.wanted.has_app(event.app_id)):
            return False
        if not isinstance(event, Rejection):
            return True
        key, size = (event.cluster, event.app_id), (event.needs.cpus, event.needs.mem)
        is_new = size[0] is not None and self._sizes.get(key) != size
        if is_new:
            self._sizes[key] = size
        return is_new
