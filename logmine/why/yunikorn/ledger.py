"""What is kept of YuniKorn's events."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from logmine.events import Capacity, Dequeued, Event, Placed, Queued
from logmine.placement.model import App, Host, Quota
from logmine.placement.search import Remedy
from logmine.why.fixes import fix_of
from logmine.why.history import Case, Ledger, Moment
from logmine.why.model import AppDiagnosis, Fix
from logmine.why.yunikorn.case import Situation
from logmine.why.yunikorn.cluster import Cluster, chain_of, host_of, is_at_its_limit, limit_of, quota_of
from logmine.why.yunikorn.diagnose import Entry
from logmine.why.yunikorn.fixes import describe
from logmine.why.yunikorn.pods import Pods


def _can_recur(event: Event) -> bool:
    """A pod that comes back has the ids that it had before."""
    return (isinstance(event, Dequeued) or (isinstance(event, Queued) and not event.cleared)) and bool(event.ask)


class YunikornLedger(Ledger):
    def __init__(self, window: int) -> None:
        super().__init__(window)
        self.pods: defaultdict[str, Pods] = defaultdict(Pods)
        self.cluster = Cluster()

    def add(self, events: list[Event]) -> None:
        for event in events:
            if isinstance(event, Capacity):
                self.cluster.add(event)
            else:
                self._of_app(event)

    def _situations(self) -> Iterator[tuple[str, Situation]]:
        views = {key: self.cluster.seen_from(*key) for key in {(p.input, p.partition) for p in self.pods.values()}}
        return ((app, Situation(pods, views[pods.input, pods.partition])) for app, pods in self.pods.items())

    def diagnose(self, moment: Moment) -> Iterator[AppDiagnosis]:
        return (Entry(situation, moment.now).diagnosis(app) for app, situation in self._situations())

    def cases(self, moment: Moment) -> Mapping[str, Case]:
        return {app: situation.case for app, situation in self._situations() if situation.case.is_waiting}

    def hosts(self) -> list[Host]:
        return [host_of(each) for each in self.cluster.seen_from() if each.hostname and each.total]

    def queues(self) -> list[Capacity]:
        return [each for each in self.cluster.seen_from() if each.queue]

    def quotas(self, queue: str) -> tuple[Quota, ...] | None:
        chain = chain_of(queue, self.queues())
        limits = (*map(quota_of, chain), *map(limit_of, filter(is_at_its_limit, chain)))
        return limits if chain and chain[0].queue == queue else None

    def fix(self, remedy: Remedy, app: App) -> Fix:
        return fix_of(remedy, app, describe, inferred=True)

    def forget(self, apps_before: str, hosts_before: str) -> None:
        for app in [app for app, pods in self.pods.items() if not pods.pending and (pods.last or "") < apps_before]:
            del self.pods[app]
        self.cluster.forget(hosts_before)

    def _of_app(self, event: Event) -> None:
        # A reply and an event record can tell of one allocation, and only one of them of its wait.
        key = (event.ask or event.id, event.wait_seconds is None) if isinstance(event, Placed) else event.id
        if event.app_id is None or (not _can_recur(event) and self._ids.shift(key, 1)):
            return
        pods = self.pods[event.app_id]
        pods.add(event)
        if isinstance(event, Placed) and event.wait_seconds is not None and pods.queue:
            self.queue_waits[pods.queue].add(event.wait_seconds)
