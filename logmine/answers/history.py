"""The picture of a whole period. Its memory grows with the waits, and not with the log."""

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import cast

from msgspec.structs import replace

from logmine.answers.coverage import Coverage
from logmine.answers.picture import Picture
from logmine.model.events import EMPTY_QUEUE, Event, Notice, Rejection
from logmine.model.filters import Filter
from logmine.schedulers.shared.recent_keys import RecentKeys
from logmine.schedulers.shared.tracker import Keeping, Tracker


class History(Picture):
    """`wanted` has the period, and the apps that get a timeline."""

    def __init__(self, wanted: Filter) -> None:
        super().__init__(keeping=Keeping(waits=None, tenants=False))
        self.wanted = replace(wanted, types=(Rejection.type,))
        self.coverage: defaultdict[str | None, Coverage] = defaultdict(Coverage)
        # By cluster, host and reasons.
        self.refusals: Counter[tuple[str | None, str | None, tuple[str, ...]]] = Counter()
        # For the timeline, by cluster and id.
        self.happenings: dict[tuple[str | None, str], Event] = {}
        self._counted: defaultdict[str | None, RecentKeys] = defaultdict(lambda: RecentKeys(self._keeping.window))
        self._sizes: dict[tuple[str | None, str], tuple[float | None, float | None]] = {}

    def _track(self, tracker: Tracker, events: list[Event], times: Collection[str | None]) -> None:
        super()._track(tracker, events, times)
        cluster = events[0].cluster
        self.coverage[cluster].add(times)
        refused = cast("list[Rejection]", self.wanted.apply(events))
        is_repeat = self._counted[cluster].shift
        self.refusals.update([(cluster, each.hostname, each.reasons) for each in refused if not is_repeat(each.id, 1)])

    def _add(self, events: list[Event]) -> None:
        super()._add(events)
        if self.wanted.apps:
            self.happenings |= {(each.cluster, each.id): each for each in events if self._is_news(each)}

    def _is_news(self, event: Event) -> bool:
        if isinstance(event, Notice):
            return event.what == EMPTY_QUEUE and not event.in_snapshot
        if not (event.app_id and self.wanted.has_app(event.app_id)):
            return False
        if not isinstance(event, Rejection):
            return True
        key, size = (event.cluster, event.app_id), (event.needs.cpus, event.needs.mem)
        is_new = size[0] is not None and self._sizes.get(key) != size
        self._sizes |= {key: size} if is_new else {}
        return is_new
