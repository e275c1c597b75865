"""Follows the objects of a Kubernetes cluster through its events: the pods, the nodes, the workloads and the quotas."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from logmine.cluster.recent_keys import RecentKeys
from logmine.cluster.state import Retention
from logmine.model import objects as facts
from logmine.model.events import (
    AppEvent,
    Capacity,
    ClusterObject,
    ComponentMessage,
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
from logmine.model.time import NEVER, Instant, instant
from logmine.schedulers.kubernetes.kinds import WORKLOADS
from logmine.schedulers.kubernetes.objects import ClusterObjects
from logmine.schedulers.kubernetes.why.component_messages import ComponentMessages, drop_oldest
from logmine.schedulers.kubernetes.why.lists import Lists, holds_namespace, would_list
from logmine.schedulers.kubernetes.why.rows import in_their_namespaces
from logmine.schedulers.kubernetes.why.tries import Tries
from logmine.schedulers.kubernetes.why.workloads import kind_of, namespace_of
from logmine.schedulers.shared.pods import PendingPods, size_of

# Stands for the pods that a controller could not create.
NOT_CREATED = "/not-created"
# Events that name only a pod wait for its object, which knows the owner, until there are this many.
_MOST_HELD = 20_000
_MOST_PODS = 400_000


class _Pod(Struct, frozen=True, gc=False):
    app: str
    # Its uid, or else its name and the time since which that has been this pod's.
    ask: str
    placed_at: Instant = NEVER
    is_object: bool = False


class Inventory:
    def __init__(self, retention: Retention, seen_ids: RecentKeys, on_refusal: Callable[[str, Rejection], None] | None):
        """`on_refusal` is told of each refusal in turn, with its app, as a report needs."""
        self.apps: defaultdict[str, PendingPods] = defaultdict(partial(PendingPods, retention.waits, True))
        self.definitions: dict[str, Definition] = {}
        # By partition, and the name of the node or the quota.
        self.capacities: dict[tuple[str | None, str | None], Capacity] = {}
        # By uid: the node and the pod.
        self.bound: dict[str, tuple[str, RunningPod]] = {}
        self.lists = Lists(retention.is_complete)
        self.objects = ClusterObjects(self.lists.knows)
        self.descriptions: dict[tuple[str, str], facts.Description] = {}
        self._messages = ComponentMessages(self.objects)
        # By namespace and name, for the pods that have not started: since when or for how long each has had its node.
        self.starting_since: dict[tuple[str, str | None], tuple[Instant, float | None]] = {}
        self._seen_ids, self._on_refusal = seen_ids, on_refusal
        # By namespace and name.
        self._pods: dict[tuple[str, str | None], _Pod] = {}
        self._held: list[AppEvent] = []
        self._sizes: dict[int, tuple[Needs, dict[str, float]]] = {}
        self._clock = NEVER
        self._tries = Tries(seen_ids)
        # The keys of the objects in the list that is being taken in.
        self._listed: set[object] = set()

    def add(self, event: Event) -> None:
        if isinstance(event, Placed | Queued) and event.manifest:
            self._of_pod_object(event, event.manifest)
        elif isinstance(event, Capacity):
            key = event.partition, event.hostname or event.queue
            self.capacities[key] = event
            if event.queue and event.total and not self.lists.knows("ResourceQuota"):
                self.objects.add_quota(event.queue, event)
            self._note_listed(event, key)
        elif isinstance(event, Definition) and event.app_id:
            self._of_definition(event.app_id, event)
        elif isinstance(event, ClusterObject):
            self._of_cluster_object(event)
        elif isinstance(event, ComponentMessage):
            self._clock = max(self._clock, event.at)
            self._messages.add(event)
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

    def _of_definition(self, name: str, event: Definition) -> None:
        if event.manifest is None and not event.instances:
            # The workload was deleted.
            self.definitions.pop(name, None)
            return
        self.definitions[name] = event
        self._note_listed(event, name)

    def _of_cluster_object(self, event: ClusterObject) -> None:
        if isinstance(event.facts, facts.Pod):
            self._of_change((event.namespace or "default", event.name), event.facts.manifest)
        elif isinstance(event.facts, facts.Description):
            self.descriptions[event.namespace or "default", event.name] = event.facts
            drop_oldest(self.descriptions)
        elif not isinstance(event.facts, facts.UnknownWorkload):
            self.objects.add(event)
            self._note_listed(event, self.objects.key_of(event))

    def _of_change(self, key: tuple[str, str | None], manifest: Manifest) -> None:
        if not (pod := self._pods.get(key)):
            return
        if pod.ask in self.bound:
            amounts = {name: need for name, need in manifest.spec.amounts().items() if need}
            host, before = self.bound[pod.ask]
            self.bound[pod.ask] = host, replace(before, manifest=manifest, amounts=amounts)
        elif isinstance(pending := self.apps[pod.app].pending.get(pod.ask), Queued):
            self.apps[pod.app].pending[pod.ask] = replace(pending, manifest=manifest)

    def messages_about(self, namespace: str, name: str | None) -> list[ComponentMessage]:
        pod = self._pods.get((namespace, name))
        return self._messages.about(namespace, name, pod.ask if pod and "/" not in pod.ask else None)

    def pending_pods(self) -> Iterator[RunningPod]:
        """Yield each pending pod of which the spec is known, as it would be on a node."""
        for app, pods in self.apps.items():
            for each in pods.pending.values():
                if isinstance(each, Queued) and each.manifest:
                    yield RunningPod(app, namespace_of(app), each.manifest, size_of(each), each.pod)

    def _of_pod_object(self, event: Placed | Queued, manifest: Manifest) -> None:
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
            self._note_listed(event, ("pod of", app))
        if isinstance(event, Placed) and event.hostname:
            is_known = ask in self.bound
            self.lists.has_running_pods = self.lists.has_running_pods or event.ask is not None
            pod = RunningPod(app, key[0], manifest, self._size(event), event.pod, event.requested_at)
            self.bound[ask] = event.hostname, pod
            if manifest.starting:
                self.starting_since[key] = instant(event.requested_at) or event.at, event.source.age or None
                drop_oldest(self.starting_since)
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
        if event.source.snapshot:
            self._listed.add((event.app_id, NOT_CREATED) if event.pod is None else event.ask)
        if count := self._tries.count_new(event):
            self._hold(event if count == (event.count or 1) else replace(event, count=count))

    def _of_removal(self, event: Dequeued) -> None:
        if event.time:
            self._hold(event)
            return
        self.settle()
        key = namespace_of(event.app_id), event.pod
        # A list also has the pods that finished long ago.
        if key in self._pods and event.ask in (None, self._pods[key].ask):
            self._give_to_pod(event)

    def _hold(self, event: AppEvent) -> None:
        known = self._pods.get((namespace_of(event.app_id), event.pod))
        if known and known.is_object and not self._held:
            self._give_to_pod(event)
            return
        self._held.append(event)
        if len(self._held) > _MOST_HELD:
            self.settle()

    def settle(self) -> None:
        """Give the events that were held to their pods."""
        held, self._held = self._held, []
        for event in sorted(in_their_namespaces(held, self._pods, self.definitions), key=attrgetter("at")):
            self._give_to_pod(event)
        for key in list(self._pods)[: _MOST_PODS // 10] if len(self._pods) > _MOST_PODS else ():
            del self._pods[key]

    def _give_to_pod(self, event: AppEvent) -> None:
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
        self._listed = set()
        self._tries.end_list()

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
        # A selector that picks one pod of a workload picks all, and one for a pod's phase is an error for workloads.
        has_its_workload = not set(extent.kinds).isdisjoint(WORKLOADS) and app in self._listed
        if has_its_workload and ("pod of", app) in self._listed and self._has_all_pods(app):
            return True
        return would_list(extent, namespace_of(app), first.manifest.labels or {})

    def _has_all_pods(self, app: str) -> bool:
        listed = sum(pod.app == app and ask in self._listed for ask, (_, pod) in self.bound.items())
        return listed >= self.definitions[app].instances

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
        for kind, namespace, name in self.objects.all_keys() - self._listed:
            if kind in extent.kinds and (namespace is None or holds_namespace(extent, namespace)):
                self.objects.remove(kind, namespace, name)
        kinds = {kind.lower() for kind in extent.kinds}
        for name in self.definitions.keys() - self._listed:
            if kind_of(name) in kinds and holds_namespace(extent, namespace_of(name)):
                del self.definitions[name]

    def has_pod_objects(self, name: str) -> bool:
        return any(pod.app == name and pod.is_object for pod in self._pods.values())

    def apps_of_pod(self, namespace: str | None, name: str) -> Iterator[str]:
        """Yield the app of each pod of this name, in one namespace or in any."""
        return (pod.app for (where, own), pod in self._pods.items() if own == name and namespace in (None, where))

    def described_pods(self) -> set[str]:
        return {pod.ask for pod in self._pods.values()}

    def forget(self, names: set[str]) -> None:
        for name in names:
            del self.apps[name]
        self.lists.apps -= names
        self._pods = {key: pod for key, pod in self._pods.items() if pod.app in self.apps}
        self.capacities = {key: each for key, each in self.capacities.items() if each.total}
