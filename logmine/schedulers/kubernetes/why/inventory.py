"""Follows the objects of a Kubernetes cluster through its events: the pods, the nodes, the workloads and the quotas."""

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from logmine.cluster.coverage import AsOf
from logmine.cluster.evidence import Ending
from logmine.cluster.recent_keys import RecentKeys
from logmine.model.events import (
    AppEvent,
    Capacity,
    Definition,
    Dequeued,
    Event,
    Extent,
    Notice,
    Placed,
    Queued,
    Rejection,
)
from logmine.model.needs import Needs
from logmine.model.pods import Manifest, RunningPod
from logmine.model.time import NEVER, Instant
from logmine.schedulers.kubernetes.why.lists import Lists, holds_namespace, would_list
from logmine.schedulers.kubernetes.why.workloads import kind_of, namespace_of
from logmine.schedulers.shared.pods import PendingPods, size_of

# Stands for the pods that a controller could not create.
NOT_CREATED = "/not-created"
# Events that name only a pod wait for its object, which knows the owner, until there are this many.
_MOST_HELD = 20_000
_MOST_PODS = 400_000
# A pending pod is tried at least every five minutes. Its event object is brought up to date twice an hour.
_LAPSE_SECONDS, _EVENT_LAPSE_SECONDS = 900, 3_900


class _Pod(NamedTuple):
    app: str
    # Its uid, or else its name and the time since which that has been this pod's.
    ask: str
    placed_at: Instant = NEVER
    is_object: bool = False


class Inventory:
    def __init__(self, kept: int | None, seen_ids: RecentKeys, on_refusal: Callable[[str, Rejection], None] | None):
        """`on_refusal` is told of each refusal in turn, with its app, as a report needs."""
        self.apps: defaultdict[str, PendingPods] = defaultdict(partial(PendingPods, kept, True))
        self.definitions: dict[str, Definition] = {}
        # By partition, and the name of the node or the quota.
        self.capacities: dict[tuple[str | None, str | None], Capacity] = {}
        # By uid: the node and the pod.
        self.bound: dict[str, tuple[str, RunningPod]] = {}
        self.lists = Lists()
        self._seen_ids, self._on_refusal = seen_ids, on_refusal
        # By namespace and name.
        self._pods: dict[tuple[str, str | None], _Pod] = {}
        self._held: list[AppEvent] = []
        self._sizes: dict[int, tuple[Needs, dict[str, float]]] = {}
        self._clock = NEVER
        # The tries of each pod and message: those that were counted, and those that the present list tells of.
        self._tries: dict[object, int] = {}
        self._listed_tries: Counter[object] = Counter()
        # The keys of the objects in the list that is being taken in.
        self._listed: set[object] = set()

    def add(self, event: Event) -> None:
        if isinstance(event, Placed | Queued) and event.manifest:
            self._of_object(event, event.manifest)
        elif isinstance(event, Capacity):
            key = event.partition, event.hostname or event.queue
            self.capacities[key] = event
            self._note_listed(event, key)
        elif isinstance(event, Definition) and event.app_id:
            self.definitions[event.app_id] = event
            self._note_listed(event, event.app_id)
        elif isinstance(event, Notice) and event.extent:
            self._of_listing(event, event.extent)
        elif isinstance(event, Notice):
            self.lists.note_no_pods()
        elif isinstance(event, Dequeued):
            self._of_removal(event)
        elif isinstance(event, Rejection):
            self._of_refusal(event)
        elif isinstance(event, AppEvent) and not self._seen_ids.shift(event.id, 1):
            self._hold(event)
        else:
            self._clock = max(self._clock, event.at)

    def _note_listed(self, event: Event, key: object) -> None:
        if event.source.snapshot:
            self._listed.add(key)

    def _of_object(self, event: Placed | Queued, manifest: Manifest) -> None:
        app, key = event.app_id or "", (namespace_of(event.app_id), event.pod)
        known = self._pods.get(key)
        ask = event.ask or (known.ask if known else f"{key[0]}/{event.pod}")
        if known and known.is_object and event.ask and known.ask != ask:
            # The name has gone to a new pod, so the old one is gone.
            self._remove(key, known, event.at)
        self._pods[key] = _Pod(app, ask, is_object=event.ask is not None)
        self._note_listed(event, ask)
        if event.ask:
            self.lists.namespaces.add(key[0])
            self.lists.apps.add(app)
        if isinstance(event, Placed) and event.hostname:
            is_known = ask in self.bound
            self.lists.has_running_pods = self.lists.has_running_pods or event.ask is not None
            self.bound[ask] = event.hostname, RunningPod(app, key[0], manifest, self._size(event))
            if is_known:
                return
        if not event.source.snapshot:
            self._clock = max(self._clock, event.at)
        self.apps[app].add(event if event.ask else replace(event, ask=ask))

    def _size(self, event: Placed) -> dict[str, float]:
        """Return a pod's amounts, which the pods of one workload share."""
        if not (size := self._sizes.get(id(event.needs))):
            if len(self._sizes) >= _MOST_HELD:
                self._sizes = {}
            size = self._sizes[id(event.needs)] = event.needs, size_of(event)
        return size[1]

    def _remove(self, key: tuple[str, str | None], pod: _Pod, at: Instant) -> None:
        self.bound.pop(pod.ask, None)
        self._pods.pop(key, None)
        if pod.app in self.apps and pod.ask in self.apps[pod.app].pending:
            self.apps[pod.app].withdraw(pod.ask, at)

    def _of_refusal(self, event: Rejection) -> None:
        key, count = (event.ask or (event.app_id, event.pod), event.message), event.count or 1
        if event.source.snapshot:
            # A saved list counts every try so far, and an earlier list may have had some of them.
            self._listed.add((event.app_id, NOT_CREATED) if event.pod is None else event.ask)
            self._listed_tries[key] += count
            count = self._listed_tries[key] - self._tries.get(key, 0)
        if count <= 0 or self._seen_ids.shift(event.id, 1):
            return
        if event.in_snapshot:
            if len(self._tries) >= _MOST_PODS:
                self._tries.clear()
            self._tries[key] = self._tries.get(key, 0) + count
        self._hold(event if count == (event.count or 1) else replace(event, count=count))

    def _of_removal(self, event: Dequeued) -> None:
        if event.time:
            self._hold(event)
            return
        self.settle()
        key = namespace_of(event.app_id), event.pod
        # A list also has the pods that finished long ago.
        if key in self._pods and event.ask in (None, self._pods[key].ask):
            self._of_pod(event)

    def _hold(self, event: AppEvent) -> None:
        known = self._pods.get((namespace_of(event.app_id), event.pod))
        if known and known.is_object and not self._held:
            self._of_pod(event)
            return
        self._held.append(event)
        if len(self._held) > _MOST_HELD:
            self.settle()

    def settle(self) -> None:
        """Give the events that were held to their pods."""
        held, self._held = self._held, []
        for event in sorted(held, key=attrgetter("at")):
            self._of_pod(event)
        for key in list(self._pods)[: _MOST_PODS // 10] if len(self._pods) > _MOST_PODS else ():
            del self._pods[key]

    def _of_pod(self, event: AppEvent) -> None:
        key = namespace_of(event.app_id), event.pod
        self._clock = max(self._clock, event.at)
        if event.pod is None and event.app_id:
            self._apply(event.app_id, replace(event, ask=NOT_CREATED))
            return
        known = self._pods.get(key)
        pod = known or _Pod(event.app_id or "", event.ask or f"{key[0]}/{event.pod}")
        if isinstance(event, Rejection) and NEVER < pod.placed_at < event.at:
            # A stateful set makes its pod anew under the same name.
            pod = _Pod(pod.app, event.ask or f"{key[0]}/{event.pod} {event.time}")
        is_former = event.ask is not None and "/" not in pod.ask and event.ask != pod.ask
        if is_former and not pod.is_object:
            self._remove(key, pod, event.at)
            pod, is_former = _Pod(pod.app, event.ask or ""), False
        ask = event.ask if is_former and event.ask else pod.ask
        if isinstance(event, Placed) and ask in self.bound:
            return
        if isinstance(event, Dequeued) and not known:
            return
        self._apply(pod.app, replace(event, ask=ask))
        if is_former:
            self.apps[pod.app].withdraw(ask, event.at)
        elif isinstance(event, Dequeued):
            self.bound.pop(ask, None)
            self._pods.pop(key, None)
        elif not pod.is_object:
            self._pods[key] = _Pod(pod.app, ask, event.at if isinstance(event, Placed) else pod.placed_at)

    def _apply(self, app: str, event: AppEvent) -> None:
        self.apps[app].add(event, self._clock)
        if self._on_refusal and isinstance(event, Rejection):
            self._on_refusal(app, event)

    def _of_listing(self, listing: Notice, extent: Extent) -> None:
        self.settle()
        self._clock = max(self._clock, listing.at)
        members = set(extent.members)
        for name, pods in self.apps.items():
            if pods.pending and ("Pod" in extent.kinds or members or (name, NOT_CREATED) in self._listed):
                is_listed = partial(self._is_listed, name, members)
                pods.take_listing(listing, is_listed, partial(self._would_list, extent, name))
        if listing.source.snapshot and extent.kinds and extent.scope != ():
            self._drop_unlisted(extent)
        self.lists.add(listing, extent)
        self._listed, self._listed_tries = set(), Counter()

    def _is_listed(self, app: str, members: set[str], ask: str) -> bool:
        return (app, ask) in self._listed if ask == NOT_CREATED else ask in members

    def _would_list(self, extent: Extent, app: str, ask: str) -> bool:
        first = self.apps[app].pending[ask]
        if ask == NOT_CREATED:
            has_its_condition = extent.events and kind_of(app) == "deployment" and "Deployment" in extent.kinds
            return bool(has_its_condition and holds_namespace(extent, namespace_of(app)) and self._clock_is_past(first))
        # A pod of which only events or a description tell has no uid to look for.
        if not (isinstance(first, Queued) and first.manifest and "/" not in ask):
            return False
        return would_list(extent, namespace_of(app), first.manifest.labels or {})

    def _clock_is_past(self, event: Event) -> bool:
        return event.in_snapshot and event.at < self._clock

    def _drop_unlisted(self, extent: Extent) -> None:
        """Forget the running pods, nodes, quotas and workloads that a whole dump would have had, and lacks."""
        gone = self.bound.keys() - self._listed
        for ask in gone:
            pod = self.bound[ask][1]
            if would_list(extent, pod.namespace, pod.manifest.labels or {}):
                del self.bound[ask]
        if gone:
            self._pods = {key: pod for key, pod in self._pods.items() if pod.ask in self.bound or pod.ask not in gone}
        for key in self.capacities.keys() - self._listed:
            is_node = self.capacities[key].hostname is not None
            if is_node or ("ResourceQuota" in extent.kinds and holds_namespace(extent, key[0] or "")):
                del self.capacities[key]
        kinds = {kind.lower() for kind in extent.kinds}
        for name in self.definitions.keys() - self._listed:
            if kind_of(name) in kinds and holds_namespace(extent, namespace_of(name)):
                del self.definitions[name]

    def end_lapsed(self, as_of: AsOf, running: Callable[[str], int]) -> None:
        """End the waits of the pods that only refusals tell of, where the input shows that they are over."""
        for name, pods in self.apps.items():
            for ask in [ask for ask, first in pods.pending.items() if isinstance(first, Rejection)]:
                last = max(
                    (each for each in pods.causes.values() if each.ask == ask), key=attrgetter("at"), default=None
                )
                at = last.at if last else NEVER
                patience = _EVENT_LAPSE_SECONDS if last and last.in_snapshot else _LAPSE_SECONDS
                has_lapsed = as_of.coverage.observed_seconds(at, as_of.now) > patience
                if ask == NOT_CREATED:
                    if self._is_created(name, running(name), at) or (has_lapsed and name not in self.definitions):
                        pods.withdraw(ask, at)
                elif last and last.in_snapshot and self.lists.shows_pod_is_gone(name, namespace_of(name), at):
                    pods.withdraw(ask, at)
                elif has_lapsed:
                    pods.withdraw(ask, at, Ending.NOT_REFUSED_SINCE)

    def _is_created(self, name: str, running: int, failed_at: Instant) -> bool:
        pods, definition = self.apps[name], self.definitions.get(name)
        if definition and self.lists.has_pods:
            return running + len(pods.pending) - 1 >= definition.instances
        return NEVER < failed_at < pods.last_placed_at

    def described_pods(self) -> set[str]:
        return {pod.ask for pod in self._pods.values()}

    def forget(self, names: set[str]) -> None:
        for name in names:
            del self.apps[name]
        self.lists.apps -= names
        self._pods = {key: pod for key, pod in self._pods.items() if pod.app in self.apps}
        self.capacities = {key: each for key, each in self.capacities.items() if each.total}
