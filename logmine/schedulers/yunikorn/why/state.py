"""What is kept of YuniKorn's events."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import partial

from msgspec.structs import replace

from logmine.cluster.coverage import AsOf
from logmine.cluster.state import Detail, Retention, verdict_on
from logmine.cluster.waits import AppHistory, Wait
from logmine.errors import SettingError
from logmine.model import reasons as reason
from logmine.model.causes import WaitCause
from logmine.model.diagnosis import AppDiagnosis, Fix
from logmine.model.events import Capacity, Definition, Dequeued, Event, Notice, Placed, Queued, Rejection
from logmine.model.hosts import Host
from logmine.model.time import NEVER, Instant
from logmine.model.words import listed
from logmine.placement.app import App
from logmine.placement.moves import RunningWorkload
from logmine.placement.search import FixCandidate
from logmine.schedulers.shared.fixes import fix_of
from logmine.schedulers.shared.pods import IN_ALL, PendingPods, size_of
from logmine.schedulers.shared.state import PlacementRequest, QueueLimits, SchedulerState, Settings
from logmine.schedulers.yunikorn.context import SUM_SUFFIX
from logmine.schedulers.yunikorn.why.diagnosis import TERMS, DiagnosisBuilder
from logmine.schedulers.yunikorn.why.fixes import describe
from logmine.schedulers.yunikorn.why.nodes import KnownNodes, Partition, host_of, is_queue
from logmine.schedulers.yunikorn.why.request import WaitingApp

_JUDGED_EVERY_SECONDS = 60


def _can_recur(event: Event) -> bool:
    """Return whether an event counts again with the same id, as those of a pod that comes back do."""
    is_change = isinstance(event, Dequeued) or (isinstance(event, Queued) and not event.cleared)
    return is_change and bool(getattr(event, "ask", None) or event.source.snapshot)


class YunikornState(SchedulerState):
    has_snapshots = has_exact_dump_times = has_cordons = True

    def __init__(self, retention: Retention) -> None:
        super().__init__(retention)
        self.pods: defaultdict[str, PendingPods] = defaultdict(partial(PendingPods, retention.waits))
        self.nodes = KnownNodes()
        self._allocations: dict[str, Placed] = {}
        self._lists_applications = False
        self._latest_time = NEVER
        self._after_nodes = False
        # For a report: the apps that wait, and when each was last judged.
        self._judged_at: dict[str, Instant] = {}

    def add(self, events: list[Event]) -> None:
        for event in events:
            if isinstance(event, Notice):
                self._add_notice(event)
                continue
            if self.retention.waits is None:
                self._judge_if_due(event)
            self._latest_time = max(self._latest_time, event.at)
            if isinstance(event, Capacity):
                self.nodes.add(event)
            else:
                self._add_app_event(event)

    def _add_notice(self, notice: Notice) -> None:
        extent = notice.extent
        self._lists_applications = self._lists_applications or not extent or "applications" in extent.kinds
        self._latest_time = max(self._latest_time, notice.at)
        if not extent:
            return
        is_saved = bool(notice.source.snapshot)
        members = set(extent.members)
        scope = None if extent.scope is None else set(extent.scope)
        sums = {key.partition(" ")[0] for key in members if key.endswith(SUM_SUFFIX)}
        for name, pods in self.pods.items():
            # A poll has told of each removal by itself.
            is_whole = is_saved and (scope is None or name in scope)
            keys = members | {IN_ALL} if name in sums else members
            pods.take_listing(notice, keys.__contains__, lambda _, is_whole=is_whole: is_whole)  # type: ignore[misc]
        if is_saved:
            self.nodes.take_listing(notice, extent)
        if self.retention.waits is None:
            self._judge(list(self._judged_at))

    def _judge_if_due(self, event: Event) -> None:
        """Judge the waits as the state goes by, since YuniKorn leaves most unsaid. A poll ends with the nodes."""
        name = event.app_id or ""
        is_capacity = isinstance(event, Capacity)
        if self._after_nodes and not (is_capacity or event.source.snapshot):
            self._judge(
                [app for app, at in self._judged_at.items() if at.later(_JUDGED_EVERY_SECONDS) <= self._latest_time]
            )
        elif isinstance(event, Placed | Dequeued) and self._judged_at.get(name) == NEVER and not event.source.snapshot:
            self._judge([name])
        if isinstance(event, Queued | Rejection):
            self._judged_at[name] = NEVER
        self._after_nodes = is_capacity

    def _judge(self, apps: list[str]) -> None:
        """Note the present verdict of each of these apps that waits."""
        for _, waiting_app in self._waiting_apps([app for app in apps if app in self.pods and self.pods[app].pending]):
            pods = waiting_app.pods
            evidence = DiagnosisBuilder(waiting_app, has_rivals=False).evidence(self._latest_time)
            verdict = verdict_on(evidence, TERMS)
            if verdict.cause != WaitCause.UNKNOWN.key:
                event = waiting_app.cause or next(iter(pods.pending.values()))
                pods.note_verdict(verdict, self._latest_time, self._latest_time, event)
        for app in apps:
            if app in self.pods and self.pods[app].pending:
                self._judged_at[app] = self._latest_time
            else:
                del self._judged_at[app]

    def wait_history(self, as_of: AsOf) -> Iterator[AppHistory]:
        for app, waiting_app in self._waiting_apps(self._own_apps()):
            waits = waiting_app.pods.history(as_of)
            # An application can be held as a whole, with no pod.
            if (
                not waiting_app.pods.pending
                and DiagnosisBuilder(waiting_app, False).evidence(as_of.now).state == "waiting"
            ):
                waits.append(Wait(waiting_app.pods.last, False))
            yield AppHistory(app, waits)

    def _waiting_apps(self, apps: Iterable[str]) -> Iterator[tuple[str, WaitingApp]]:
        own = {app: self.pods[app] for app in apps}
        views = {name: Partition(self.nodes.of_partition(name)) for name in {pods.partition for pods in own.values()}}
        return ((app, WaitingApp(pods, views[pods.partition])) for app, pods in own.items())

    def _own_apps(self) -> list[str]:
        """Return the apps whose pods no other scheduler's input describes."""
        described = {uid for peer in self.peers for uid in peer.described_pods()}
        return [app for app, pods in self.pods.items() if not (described and pods.known_asks() & described)]

    def diagnose(self, as_of: AsOf, detail: Detail) -> Iterator[AppDiagnosis]:
        has_rivals = len([pods for pods in self.pods.values() if pods.pending]) > 1
        return (
            DiagnosisBuilder(waiting_app, has_rivals).diagnosis(app, as_of, detail.with_fixes)
            for app, waiting_app in self._waiting_apps(self._own_apps())
        )

    def why_nothing_is_listed(self, as_of: AsOf) -> str | None:
        if self._lists_applications or self.has_better_source():
            return None
        return "the input has no list of YuniKorn's applications; add its full state dump, or give its URL"

    def placement_requests(self, as_of: AsOf) -> Mapping[str, PlacementRequest]:
        return {app: each.request for app, each in self._waiting_apps(self._own_apps()) if each.request.is_waiting}

    def hosts(self) -> list[Host]:
        return [host_of(each) for each in self.nodes.of_partition() if each.hostname and each.total]

    def running_workloads(self) -> Iterator[RunningWorkload]:
        by_app: defaultdict[str, list[Placed]] = defaultdict(list)
        for each in self._allocations.values():
            by_app[each.app_id or ""].append(each)
        for name, own in by_app.items():
            # Its largest pod stands for all.
            sizes = list(map(size_of, own))
            amounts = {key: max(size.get(key, 0.0) for size in sizes) for key in set().union(*sizes)}
            app = partial(App, name=name, amounts=amounts, roles=("*",), running=len(own))
            yield RunningWorkload(name, app, amounts, Counter(each.hostname or "" for each in own))

    def queues(self) -> list[Capacity]:
        return [each for each in self.nodes.of_partition() if is_queue(each)]

    def queue_limits_for(self, pods: Collection[str]) -> QueueLimits | None:
        for own in (each for each in self.pods.values() if not each.pending.keys().isdisjoint(pods)):
            partition = Partition(self.nodes.of_partition(own.partition))
            return QueueLimits(own.queue, WaitingApp(own, partition).request.app.quotas)
        return None

    def has_better_source(self) -> bool:
        return any(peer.described_pods() for peer in self.peers)

    def proposal(
        self, definition: Definition | None, live: PlacementRequest | None, settings: Settings
    ) -> PlacementRequest:
        request = super().proposal(definition, live, settings)
        queue = settings.last("queue")
        app = replace(request.app, roles=("*",), dynamic_ports=0)
        if not live and any("pods" in host.room.amounts["*"] for host in self.hosts()):
            app = replace(app, amounts={**app.amounts, "pods": 1.0})
        unchecked = set() if live else {reason.QUEUE_QUOTA, reason.USER_QUOTA}
        if queue:
            known = [each.queue or "" for each in self.queues()]
            if known and queue not in known:
                raise SettingError(f"--set queue={queue}: there is no such queue; there are {listed(known, 20)}")
            app = replace(app, quotas=tuple(Partition(self.queues()).quotas(queue, None, (), is_new=True)))
            unchecked = {reason.USER_QUOTA} if known else {reason.USER_QUOTA, reason.QUEUE_QUOTA}
        return replace(request, app=replace(app, unchecked=app.unchecked | unchecked), running=0)

    def fix(self, candidate: FixCandidate, app: App) -> Fix:
        return fix_of(candidate, app, describe, inferred=True)

    def advice(self, unchecked: str) -> str | None:
        if unchecked in (reason.CONSTRAINT, reason.PORTS):
            return "YuniKorn shows no taints, labels or ports, so give the output of kubectl get nodes,pods -A -o json"
        return "give the queue with --set queue=" if unchecked == reason.QUEUE_QUOTA else None

    def forget(self, apps_before: Instant, hosts_before: Instant) -> None:
        for app in [app for app, pods in self.pods.items() if not pods.pending and pods.last < apps_before]:
            del self.pods[app]
        self.nodes.forget(hosts_before)

    def _add_app_event(self, event: Event) -> None:
        # A reply and an event record can tell of one allocation, and only one of them of its wait.
        key = (event.ask or event.id, event.wait_seconds is None) if isinstance(event, Placed) else event.id
        if event.app_id is None or (not _can_recur(event) and self._ids.shift(key, 1)):
            return
        pods = self.pods[event.app_id]
        pods.add(event, self._latest_time)
        if isinstance(event, Placed) and event.hostname and self.retention.running:
            self._allocations[event.ask or event.id] = event
        if isinstance(event, Placed) and event.wait_seconds is not None and pods.queue:
            self.queue_waits[pods.queue].add(event.wait_seconds)
