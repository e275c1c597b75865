"""What `fit` is asked about: a manifest or a workload of the cluster, with the changes of `--set`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.events import ClusterObject, Definition, Queued
from logmine.model.objects import HorizontalPodAutoscaler, Namespace, PersistentVolumeClaim, ResourceQuota
from logmine.model.pods import HostPort, Manifest, PodContainer, PodSpec
from logmine.model.words import listed
from logmine.schedulers.kubernetes.admission import claim_refusals, injects_sidecars, unread_kinds
from logmine.schedulers.kubernetes.app import PodApp
from logmine.schedulers.kubernetes.edits import resized
from logmine.schedulers.kubernetes.filters.base import parts_of
from logmine.schedulers.kubernetes.filters.volumes import free_volumes_wanted, other_holders
from logmine.schedulers.kubernetes.kinds import KIND_IN_LOWER_CASE, LISTED
from logmine.schedulers.kubernetes.quotas import exhausted_counts, usage
from logmine.schedulers.kubernetes.selectors import Pods, widest
from logmine.schedulers.kubernetes.why.inventory import Inventory
from logmine.schedulers.kubernetes.why.nodes import Nodes
from logmine.schedulers.kubernetes.why.workloads import (
    OwnPods,
    as_admitted,
    kind_of,
    own_pods,
    proposed_app,
    up_to_date,
    with_quotas,
)
from logmine.schedulers.shared.state import PlacementRequest, Settings


def _with_settings(spec: PodSpec, settings: Settings, definition: Definition | None) -> PodSpec:
    for resource, need in settings.amounts.items():
        spec = resized(spec, resource, need)
    of_another_scheduler = definition.needs.ports if definition and not definition.manifest else ()
    if settings.ports is None and not of_another_scheduler:
        return spec
    numbers = of_another_scheduler if settings.ports is None else settings.ports
    ports = tuple(HostPort(port, container_port=port) for port in numbers if port)
    return replace(
        spec, containers=tuple(replace(each, ports=() if at else ports) for at, each in enumerate(spec.containers))
    )


def _counted_keys(name: str | None, is_new: bool, is_unchanged: bool) -> Iterator[str]:
    """Yield the keys of a quota under which applying it makes one more object."""
    kind = LISTED.get(KIND_IN_LOWER_CASE.get(kind_of(name), ""))
    if kind and is_new and kind.api.startswith("/apis/"):
        yield f"count/{kind.resource}.{kind.api.split('/')[2]}"
    if kind_of(name) == "deployment" and not is_unchanged:
        yield "count/replicasets.apps"
    if kind_of(name) == "cronjob":
        yield "count/jobs.batch"


def _selector_refusals(app: PodApp, stored: Manifest | None) -> Iterator[str]:
    selector, before = app.workload.selector, stored.workload.selector if stored and stored.workload else None
    if selector and not selector.items() <= (app.manifest.labels or {}).items():
        yield "its selector does not match the labels of its template"
    if selector and before and selector != before and app.kind != "job":
        yield "its selector differs from that in the cluster, and a selector cannot change"


class _Present(NamedTuple):
    """What the cluster has of a workload."""

    stored: Definition | None
    own: OwnPods
    pending: list[Manifest]

    @property
    def template(self) -> Manifest | None:
        return self.stored.manifest if self.stored else None

    @property
    def replicas(self) -> int:
        return self.stored.instances if self.stored else len(self.own) + len(self.pending) or 1

    def manifest(self, definition: Definition | None) -> Manifest | None:
        """Return the manifest of the definition, or else of the stored workload, or else of its newest pod."""
        source = definition or self.stored
        if source and source.manifest:
            return source.manifest
        if self.pending:
            return self.pending[0]
        return self.own[-1][1].manifest if self.own else None

    def has_template_of(self, definition: Definition, spec: PodSpec) -> bool:
        if not (self.stored and self.template):
            return False
        return (self.stored.revision, self.template.spec) == (definition.revision, spec)


def _with_refusals(app: PodApp, present: _Present, is_unchanged: bool) -> PodApp:
    """Return the app with the reasons why the API server would refuse the workload or its claims."""
    keys = list(_counted_keys(app.name, not any(present), is_unchanged))
    refusals = (
        *_selector_refusals(app, present.template),
        *exhausted_counts(keys, app.namespace, app.objects),
        *claim_refusals(app.spec, app.namespace, app.objects),
    )
    return replace(app, refusals=refusals)


def _doubts(app: PodApp, present: _Present, current: Sequence[Manifest]) -> Iterator[tuple[str, str]]:
    """Yield what is unchecked of a workload itself, and the step that would settle it, if more input would not."""
    namespaces, knows_injected = app.objects.named(Namespace), present.own and present.template
    if app.kind == "statefulset" and any(each not in current for each in present.pending):
        yield reason.UPGRADE, "delete its pending pod afterwards, which a stateful set may not replace"
    if unread_kinds(app.spec, app.workload, app.namespace, app.objects):
        yield reason.ADMISSION, ""
    elif "default" in namespaces and app.namespace not in namespaces:
        yield reason.ADMISSION, f"the cluster has no namespace {app.namespace}; check the name, or create it"
    elif not knows_injected and injects_sidecars(app.namespace, app.manifest.labels, app.objects):
        yield reason.ADMISSION, "a mesh adds a sidecar of unknown size; give the manifest with that put in"
    if app.workload.is_suspended:
        yield reason.SUSPENDED, "it is paused or suspended, and starts no new pod until it is resumed"
    if fields := app.workload.unchecked_fields:
        yield reason.UNKNOWN_FIELD, f"check {listed(fields)} for a slip, with kubectl apply --dry-run=server"


class Proposals:
    """The apps that `fit` has been asked about together."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        # Of the apps so far: their anti-affinities, the claims that they use, and whether one needs a free volume.
        self._anti_affinity: list[tuple[str, Pods]] = []
        self._claim_users: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        self._has_drawn_free_volume = False
        # Those that are in the cluster as they were proposed, so that a command can patch them.
        self.applied: set[str | None] = set()

    def add_object(self, event: ClusterObject, nodes: Nodes) -> None:
        """Take in an object of the manifest, as `kubectl apply` would."""
        objects = self._inventory.objects
        _, namespace, name = objects.key_of(event)
        if isinstance(event.facts, PersistentVolumeClaim):
            if name in objects.named(PersistentVolumeClaim, namespace):
                return
            objects.proposed_claims.add((namespace or "", name))
        if isinstance(event.facts, ResourceQuota):
            pods = [*(pod for on in nodes.pods_of.values() for _, pod in on), *self._inventory.pending_pods()]
            specs = [pod.manifest.spec for pod in pods if pod.namespace == namespace]
            stored = objects.named(ResourceQuota, namespace).get(name, ResourceQuota())
            used = usage(event.facts, specs, namespace or "", objects) | (stored.used or {})
            event = replace(event, facts=replace(event.facts, used=used))
        objects.add(event)

    def _least_replicas(self, name: str | None) -> int:
        """Return the number of pods to which an autoscaler raises a workload at once."""
        namespace, kind, own = parts_of(name)
        scalers = self._inventory.objects.named(HorizontalPodAutoscaler, namespace).values()
        return max((each.min_replicas for each in scalers if each.target.lower() == f"{kind}/{own}"), default=0)

    def _present(self, name: str | None, nodes: Nodes) -> _Present:
        pods = self._inventory.apps.get(name) if name else None
        asks = pods.pending.values() if pods else ()
        pending = [each.manifest for each in asks if isinstance(each, Queued) and each.manifest]
        return _Present(self._inventory.definitions.get(name or ""), own_pods(name, nodes), pending)

    def _replicas(self, name: str | None, definition: Definition | None, present: _Present) -> int:
        workload = definition.manifest.workload if definition and definition.manifest else None
        # kubectl keeps the count that an autoscaler has set.
        is_kept = workload is not None and workload.lacks_replicas
        return max(definition.instances if definition and not is_kept else present.replicas, self._least_replicas(name))

    def request(
        self, definition: Definition | None, live: PlacementRequest | None, settings: Settings, nodes: Nodes
    ) -> PlacementRequest:
        name = definition.app_id if definition else live.app.name if live else None
        present = self._present(name, nodes)
        known = present.manifest(definition)
        manifest = known or _plain_manifest(definition)
        written = _with_settings(manifest.spec, settings, definition)
        is_unchanged = written == manifest.spec and (not definition or present.has_template_of(definition, written))
        if name and is_unchanged:
            self.applied.add(name)
        made = replace(manifest, spec=written)
        if known:
            made = as_admitted(name, made, present.template, present.own, nodes)
        current = up_to_date(present.stored, made.spec, present.own, present.pending) if is_unchanged else []
        replicas = self._replicas(name, definition, present) if settings.instances is None else settings.instances
        app = proposed_app(name, made, written, replicas, current, present.pending, nodes)
        imposed = (*app.imposed, *filter(None, settings.constraints), *(definition.constraints if definition else ()))
        app = self._among_the_others(replace(app, imposed=imposed, is_to_be_made=bool(known)))
        request = PlacementRequest(app, running=app.running, tasks=tuple(host for host, _ in present.own))
        if known:
            app = with_quotas(_with_refusals(app, present, is_unchanged), present.pending, present.own)
            doubts = dict((*_doubts(app, present, current), *self._doubts_of_volumes(app)))
            app = replace(app, unchecked=app.unchecked.union(doubts))
            request.advice = doubts
            request.notes += _notes(app, replicas, bool(present.stored), is_unchanged)
            if holders := other_holders(app):
                request.advice[reason.VOLUME] = f"it shares a claim with {listed(holders)}, which only one node can use"
        request.app = app.compiled()
        return request

    def _among_the_others(self, app: PodApp) -> PodApp:
        """Return the app with the anti-affinities and the claims of those that were asked about before it."""
        around, spec = app.surroundings, app.spec
        keys = {key for key, pods in self._anti_affinity if pods.include(app.namespace, app.manifest.labels)}
        self._anti_affinity += [(term.topology_key, widest(term, app.namespace)) for term in spec.anti_affinity]
        users = {}
        for claim in spec.claims:
            self._claim_users[app.namespace, claim].add(app.name or "")
            users[claim] = around.claim_users.get(claim, frozenset()) | self._claim_users[app.namespace, claim]
        every = tuple(sorted(keys.union(around.existing_anti_affinity)))
        return replace(app, surroundings=around._replace(existing_anti_affinity=every, claim_users=users))

    def _doubts_of_volumes(self, app: PodApp) -> Iterator[tuple[str, str]]:
        if not free_volumes_wanted(app):
            return
        if self._has_drawn_free_volume:
            yield reason.VOLUME, "several workloads draw on the free volumes, so check that there are enough"
        self._has_drawn_free_volume = True


def _plain_manifest(definition: Definition | None) -> Manifest:
    """Return the manifest for an app that is of another scheduler, or that only `--set` describes."""
    return Manifest(PodSpec((PodContainer("main", requests=definition.needs.amounts() if definition else {}),)))


def _notes(app: PodApp, replicas: int, is_stored: bool, is_unchanged: bool) -> Iterator[str]:
    workload = app.workload
    if workload.lacks_replicas and is_stored:
        yield f"It names no replicas, so the cluster's {replicas:,} stay."
    if app.running and not is_unchanged and (workload.updates_on_delete or workload.partition):
        yield f"Its update leaves {app.running:,} of its pods as they are."
    if app.is_per_host and not (app.waiting or app.running):
        yield "It selects and tolerates no node, so it would have no pod."
    if app.kind == "job" and is_stored and not is_unchanged:
        yield "A job's template cannot change, so the job must be deleted first."
    if app.template and app.template.amounts() != app.spec.amounts():
        yield "Its needs include what the cluster adds to a pod, such as defaults, overhead or a sidecar."
