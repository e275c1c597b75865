"""The clusters over a whole period. Its memory grows with the waits, and not with the log."""

from collections import Counter, defaultdict
from typing import cast

from msgspec.structs import replace

from logmine.answers.clusters import Clusters
from logmine.answers.timeline import TimelineEvents
from logmine.cluster.recent_keys import RecentKeys
from logmine.cluster.state import Retention
from logmine.model.events import Event, Rejection
from logmine.model.filters import Filter


class History(Clusters):
    """Also counts each host's rejections, and keeps the events for a timeline."""

    def __init__(self, wanted: Filter, every_timeline: bool = False) -> None:
        """`wanted` has the period, and the apps that get a timeline unless there is to be `every_timeline`."""
        super().__init__(retention=Retention(waits=None, running=False))
        self.wanted = replace(wanted, types=(Rejection.type,))
        # By cluster, host and reasons.
        self.refusals: Counter[tuple[str | None, str | None, tuple[str, ...]]] = Counter()
        self.steps = TimelineEvents(wanted) if wanted.apps or every_timeline else None
        self._counted: defaultdict[str | None, RecentKeys] = defaultdict(lambda: RecentKeys(self._retention.window))

    def _add(self, events: list[Event]) -> None:
        super()._add(events)
        refused, counted = cast("list[Rejection]", self.wanted.apply(events)), self._counted
        self.refusals.update(
            [(e.cluster, e.hostname, e.reasons) for e in refused if not counted[e.cluster].shift(e.id, 1)]
        )
        if self.steps:
            self.steps.add(events)
