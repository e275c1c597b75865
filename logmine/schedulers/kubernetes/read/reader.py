"""Turns Kubernetes' objects into events. A saved list gives all of its events, and a watch only the changes."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from logmine.model import objects as facts
from logmine.model.events import (
    Capacity,
    ClusterObject,
    Definition,
    Dequeued,
    Event,
    Extent,
    Placed,
    Queued,
    Source,
)
from logmine.model.pods import Manifest
from logmine.model.time import instant, span_between
from logmine.run_report import RunReport
from logmine.schedulers.base import ReaderState
from logmine.schedulers.kubernetes.kinds import KIND_IN_LOWER_CASE, KINDS, LISTED, WORKLOADS, has_namespace
from logmine.schedulers.kubernetes.read.cluster_objects import OBJECT_KINDS, facts_of
from logmine.schedulers.kubernetes.read.event_reader import EventReader
from logmine.schedulers.kubernetes.read.extent import ByKind, confined, newest_time, saved_extent
from logmine.schedulers.kubernetes.read.objects import KubeObject, Metadata, Quantities, Spec, Status
from logmine.schedulers.kubernetes.read.pods import PodShape, PodSummarizer, PodSummary, is_manifest
from logmine.schedulers.kubernetes.read.reader_state import (
    NAME,
    KubernetesReaderState,
    event_keys,
    id_of_event,
    in_utc,
    trim,
)
from logmine.schedulers.kubernetes.read.specs import amounts_in, app_of_pod, controller_of, id_of
from logmine.schedulers.kubernetes.read.statuses import wrong_conditions
from logmine.schedulers.kubernetes.read.workloads import pinned, template_keys, workload_of_pod
from logmine.schedulers.shared.listings import as_snapshot, listing
from logmine.schedulers.shared.quantities import POD_NAMES, left_of

_QUOTA_NAMES = {"requests.cpu": "cpu", "requests.memory": "memory", "count/pods": "pods"}


def _by_kind(objects: Iterable[tuple[KubeObject, Any]]) -> ByKind:
    by_kind: ByKind = {kind: [] for kind in (*KINDS, "UnknownWorkload")}
    for pair in objects:
        by_kind.get(pair[0].kind or "", []).append(pair)
    return by_kind


class ObjectReader(EventReader):
    def __init__(self, reader_state: ReaderState, source: Source, report: RunReport) -> None:
        super().__init__(reader_state, source, report)
        self._summarizer = PodSummarizer()
        self._apps: dict[PodShape, str] = {}
        self._listed: set[str] = set()
        # The uids of the pods that have no node.
        self._pending: list[str] = []

    def read(self, objects: Iterable[tuple[KubeObject, Any]]) -> list[Event]:
        """Return the events of objects that have changed since they were last read. A workload comes with its JSON."""
        return self._read(_by_kind(objects))

    def read_saved_list(self, objects: Iterable[tuple[KubeObject, Any]], kinds: Collection[str] = ()) -> list[Event]:
        """Return all the events of a saved list, whatever was read before it. `kinds` were asked for by name."""
        by_kind, earlier = _by_kind(objects), self._reader_state
        self._reader_state, self._earlier_pods = KubernetesReaderState(owners=earlier.owners), earlier.pods
        self._source = replace(self._source)
        self._keys = partial(event_keys, self._source)
        events = self._read(by_kind)
        # A watch can go on from the list.
        if by_kind["Node"] and by_kind["Pod"]:
            earlier.pods, earlier.tries, earlier.last_ids = {}, {}, {}
        earlier.pods |= self._reader_state.pods
        earlier.tries |= self._reader_state.tries
        earlier.last_ids |= self._reader_state.last_ids
        trim(earlier)
        newest = newest_time(by_kind)
        extent = saved_extent(by_kind, kinds, self._pending, newest)
        if self._report.notices:
            extent = replace(extent, scope=())
        if not extent.kinds:
            return events
        return as_snapshot(events, NAME, self._source, in_utc(newest), extent)

    def read_live_lists(
        self,
        objects: Iterable[tuple[KubeObject, Any]],
        namespaces: Mapping[str, str | None],
        time: str | None,
        own: str,
    ) -> list[Event]:
        """Return what has changed in fresh lists from a server.

        `namespaces` has each kind that was listed, with its namespace, or None if it was listed in all. `own` is the
        namespace of the context.
        """
        by_kind = _by_kind(objects)
        events = self._read(by_kind)
        if self._report.notices:
            # What could not be read need not be gone.
            return events
        for kind, namespace in namespaces.items():
            events += self._missing(kind, namespace, [each for each, _ in by_kind[kind]])
        if "Pod" in namespaces:
            scope = None if namespaces["Pod"] is None else (namespaces["Pod"],)
            marks = [confined(kind, where) for kind, where in namespaces.items() if where and kind != "Pod"]
            kinds = tuple(sorted((*namespaces, *marks)))
            extent = Extent(kinds, tuple(self._pending), scope=scope, is_dated=True, namespace=own)
            events.append(listing(NAME, self._source, time, extent))
        return events

    def _read(self, by_kind: ByKind) -> list[Event]:
        readers: dict[str, Callable[[KubeObject, Any], list[Event]]] = {
            **dict.fromkeys(OBJECT_KINDS, self._object),
            **dict.fromkeys(WORKLOADS, self._workload),
            "Node": lambda node, _: self.node(node),
            "Pod": lambda pod, raw: self.pod(pod, raw=raw),
            "Event": lambda event, _: self._event(event),
            "ResourceQuota": self._quota,
            "UnknownWorkload": self._unknown_workload,
        }
        events: list[Event] = []
        for kind, members in by_kind.items():
            read = readers[kind]
            for each, raw in members:
                try:
                    events += read(each, raw)
                except ValueError as error:
                    self._report.odd_entry(self._source)(f"{kind} {each.metadata.name}: {error}")
        # An event object tells of the same try as a pod's condition, with a better time.
        for app, pod, uid, condition in self._conditions:
            events += self.refusal(app, pod, uid, condition.message or "", condition.last_transition_time)
        trim(self._reader_state)
        return events

    def _missing(self, kind: str, namespace: str | None, listed: list[KubeObject]) -> Iterator[Event]:
        """Yield the removal of each object of this kind that was known, and that a new list lacks."""
        prefix = "" if namespace is None or not LISTED[kind].has_namespace else f"{namespace}/"
        if kind == "Pod":
            for key in [key for key in self._reader_state.pods if key.startswith(prefix) and key not in self._listed]:
                yield from self._gone(key, "deleted")
            return
        names = set(map(self._name_of, listed))
        for name in [name for name in self._reader_state.last_ids if name.startswith(prefix) and name not in names]:
            if name.split("/")[1] == kind.lower():
                yield from self._removed(name)

    def deleted(self, gone: KubeObject) -> list[Event]:
        if gone.kind == "Pod":
            return self._gone(f"{gone.metadata.namespace or 'default'}/{gone.metadata.name}", "deleted")
        return self._removed(self._name_of(gone)) if self._name_of(gone) in self._reader_state.last_ids else []

    def _name_of(self, each: KubeObject) -> str:
        return f"{each.metadata.namespace or 'default'}/{(each.kind or '').lower()}/{each.metadata.name}"

    def _removed(self, name: str) -> list[Event]:
        (namespace, kind, own), identity = name.split("/", 2), ("removed", self._reader_state.last_ids.pop(name))
        if kind == "node":
            return [Capacity(hostname=own, total={}, free={}, schedulable=False, **self._keys(None, None, *identity))]
        if kind == "resourcequota":
            quota = Capacity(partition=namespace, queue=own, total={}, free={}, **self._keys(None, None, *identity))
            return [quota, self._removed_object("ResourceQuota", namespace, own, identity)]
        if KIND_IN_LOWER_CASE[kind] in OBJECT_KINDS or self._reader_state.owners.get(name, name) != name:
            return [self._removed_object(KIND_IN_LOWER_CASE[kind], namespace, own, identity)]
        return [Definition(instances=0, **self._keys(name, None, *identity))]

    def _removed_object(self, kind: str, namespace: str, name: str, identity: object) -> Event:
        where, keys = namespace if has_namespace(kind) else None, self._keys(None, None, kind, identity)
        return ClusterObject(namespace=where, name=name, facts=getattr(facts, kind)(), removed=True, **keys)

    def _object(self, each: KubeObject, raw: Any) -> list[Event]:
        kind, meta = each.kind or "", each.metadata
        keys: dict[str, Any] = {"namespace": meta.namespace, "name": meta.name or "", "facts": facts_of(kind, raw)}
        event = ClusterObject(**keys, **self._keys(None, None, msgspec.json.encode(keys, order="sorted")))
        return self._if_new(each, event)

    def _unknown_workload(self, each: KubeObject, raw: Any) -> list[Event]:
        meta, own = each.metadata, facts.UnknownWorkload(str(raw["kind"])[:100])
        keys = self._keys(None, None, own.own_kind, meta.namespace, meta.name)
        return [ClusterObject(namespace=meta.namespace, name=meta.name or "", facts=own, **keys)]

    def description(self, meta: Metadata, shown: facts.Description) -> list[Event]:
        keys = self._keys(None, None, meta.namespace, meta.name, msgspec.json.encode(shown))
        return [ClusterObject(namespace=meta.namespace, name=meta.name or "", facts=shown, **keys)]

    def _if_new(self, of: KubeObject, event: Event) -> list[Event]:
        name = self._name_of(of)
        is_new, self._reader_state.last_ids[name] = self._reader_state.last_ids.get(name) != event.id, event.id
        return [event] if is_new else []

    def node(self, node: KubeObject, used: Quantities = None) -> list[Event]:
        spec, total = node.spec or Spec(), amounts_in(node.status.allocatable if node.status else None)
        keys: dict[str, Any] = {
            "hostname": node.metadata.name,
            "total": total,
            "free": None if used is None else left_of(total, amounts_in(used)),
            "schedulable": not spec.unschedulable,
            "labels": node.metadata.labels or {},
            "taints": spec.taints or (),
        }
        if wrong := wrong_conditions(node):
            keys["unhealthy"] = {name: in_utc(since) for name, since in wrong.items()}
        return self._if_new(node, Capacity(**keys, **self._keys(None, None, msgspec.json.encode(keys, order="sorted"))))

    def _quota(self, quota: KubeObject, raw: Any) -> list[Event]:
        """Return its facts, and what it leaves of the requests as a capacity."""

        def requests(quantities: Quantities) -> dict[str, float]:
            pairs = (quantities or {}).items()
            named = {_QUOTA_NAMES.get(name, name.removeprefix("requests.")): each for name, each in pairs}
            return amounts_in({name: each for name, each in named.items() if name in ("pods", *POD_NAMES.values())})

        total, used = requests((status := quota.status or Status()).hard), requests(status.used)
        keys: dict[str, Any] = {"partition": quota.metadata.namespace or "default", "queue": quota.metadata.name}
        keys |= {"total": total, "free": left_of(total, used)}
        changed = self._object(quota, raw)
        return [Capacity(**keys, **self._keys(None, None, keys)), *changed] if changed else []

    def _workload(self, workload: KubeObject, raw: Any) -> list[Event]:
        meta = workload.metadata
        app, owner = (
            id_of(meta.namespace, workload.kind or "", meta.name or meta.generate_name or ""),
            controller_of(meta),
        )
        if workload.kind in ("ReplicaSet", "Job"):
            self._reader_state.owners[app] = id_of(meta.namespace, owner.kind, owner.name) if owner else app
            if owner:
                return self._owned(workload, raw, owner.kind, self._reader_state.owners[app])
        failure = workload.condition("ReplicaFailure")
        progress = workload.condition("Progressing")
        if failure and failure.status == "True":
            self._conditions.append((app, None, None, failure))
        elif progress and progress.reason == "ReplicaSetCreateError":
            self._conditions.append((app, None, None, progress))
        keys = template_keys(workload, raw)
        return self._if_new(workload, Definition(**keys, **self._keys(app, None, app, msgspec.json.encode(keys))))

    def _owned(self, workload: KubeObject, raw: Any, owner_kind: str, owner: str) -> list[Event]:
        """Return the facts of a job or a replica set whose owner does not show what they show."""
        meta = workload.metadata
        if not (workload.spec and workload.spec.template and (workload.kind == "Job" or owner_kind == "Rollout")):
            return []
        keys, kind = template_keys(workload, raw), facts.Job if workload.kind == "Job" else facts.ReplicaSet
        own = kind(owner, keys["instances"], keys["manifest"], meta.creation_timestamp)
        keys = self._keys(None, None, meta.namespace, meta.name, msgspec.json.encode(own))
        return self._if_new(workload, ClusterObject(namespace=meta.namespace, name=meta.name or "", facts=own, **keys))

    def pod(self, pod: KubeObject, unjudged: tuple[str, ...] = (), raw: Any = None) -> list[Event]:
        if isinstance(pod, PodSummary):
            return self._pod(pod)
        if not is_manifest(pod):
            return self._pod(self._summarizer.summary(pod, unjudged))
        app, given = app_of_pod(pod.metadata, self._reader_state.owners), pod.spec or Spec()
        node = given.node_name
        spec, needs = self._summarizer.spec(given)
        written = Manifest(pinned(spec, node), pod.metadata.labels, workload=workload_of_pod(pod, raw))
        keys = {"needs": needs["needs"], "manifest": written}
        return [Definition(**keys, **self._keys(app, None, app, msgspec.json.encode(keys)))]

    def _pod(self, pod: PodSummary) -> list[Event]:
        meta, shape, known = pod.metadata, pod.shape, self._reader_state.pods
        key = f"{meta.namespace or 'default'}/{meta.name}"
        self._listed.add(key)
        if shape is None:
            if self._earlier_pods is not None:
                # Another list may show it waiting.
                known[key] = app_of_pod(meta, self._reader_state.owners), meta.uid, ""
            return self._gone(key, "deleted" if meta.deletion_timestamp else "finished")
        app, before = self._app_of(meta, shape), known.get(key)
        events = self._gone(key, "deleted") if before and before[1] and meta.uid and before[1] != meta.uid else []
        event = self._pod_event(pod, shape, app, meta.uid or key)
        # A pod's size, labels and health can change while it stays where it is.
        version = event.id + shape.digest
        known[key] = app, meta.uid, version
        if not pod.node:
            self._pending.append(meta.uid or key)
        if pod.refusal:
            self._conditions.append((app, meta.name, meta.uid, pod.refusal))
        if before and before[2] in (version, event.id):
            return events
        if before and before[2].startswith(event.id):
            keys, changed = self._keys(app, None, version, meta.resource_version), facts.Pod(shape.manifest)
            return [ClusterObject(namespace=meta.namespace, name=meta.name or "", facts=changed, **keys)]
        return [*events, event]

    def _app_of(self, meta: Metadata, shape: PodShape) -> str:
        """Return a pod's app, from a cache unless the pod is an app by itself."""
        app = self._apps.get(shape)
        if app is None:
            app = app_of_pod(meta, self._reader_state.owners)
            if controller_of(meta):
                self._apps[shape] = app
        return app

    def _pod_event(self, pod: PodSummary, shape: PodShape, app: str, who: str) -> Queued | Placed:
        meta, created = pod.metadata, in_utc(pod.metadata.creation_timestamp)
        if not pod.node:
            keys = self._keys(app, created, "queued", who, *shape.marks) | shape.needs
            return Queued(
                pod=meta.name, ask=meta.uid, manifest=shape.manifest, count=1, start_known=bool(created), **keys
            )
        bound = in_utc(pod.scheduled_at)
        # The keys are spelt out, since merging them would take half of this method's time.
        return Placed(
            id=id_of_event("placed", who, *shape.marks),
            time=bound,
            scheduler=NAME,
            app_id=app,
            source=self._source,
            pod=meta.name,
            ask=meta.uid,
            hostname=pod.node,
            needs=shape.needs["needs"],
            other_needs=shape.needs["other_needs"],
            requested_at=created,
            wait_seconds=span_between(instant(created), instant(bound)),
            manifest=shape.manifest,
        )

    def _gone(self, key: str, cause: str) -> list[Event]:
        if not (known := self._reader_state.pods.pop(key, None)):
            return []
        app, uid, _ = known
        return [Dequeued(pod=key.partition("/")[2], ask=uid, cause=cause, **self._keys(app, None, "gone", uid or key))]
