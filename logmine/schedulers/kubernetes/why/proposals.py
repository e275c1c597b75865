"""What `fit` is asked about: a manifest or a workload of the cluster, with the changes of `--set`."""

from collections.abc import Iterator

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.events import ClusterObject, Definition, Queued
from logmine.model.objects import HorizontalPodAutoscaler, Namespace, PersistentVolumeClaim, ResourceQuota
from logmine.model.pods import HostPort, Manifest, PodContainer, PodSpec, Workload
from logmine.model.words import listed
from logmine.schedulers.kubernetes.admission import claim_refusals, injects_sidecars, unread_kinds
from logmine.schedulers.kubernetes.app import PodApp
from logmine.schedulers.kubernetes.claims import Claims
from logmine.schedulers.kubernetes.edits import resized
from logmine.schedulers.kubernetes.filters.base import parts_of
from logmine.schedulers.kubernetes.filters.volumes import free_volumes_wanted
from logmine.schedulers.kubernetes.kinds import KIND_IN_LOWER_CASE, LISTED
from logmine.schedulers.kubernetes.quotas import exhausted_counts, usage
from logmine.schedulers.kubernetes.selectors import widest
from logmine.schedulers.kubernetes.why.inventory import Inventory
from logmine.schedulers.kubernetes.why.nodes import Nodes
from logmine.schedulers.kubernetes.why.workloads import (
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


def _other_users(app: PodApp, nodes: Nodes) -> list[str]:
    """Return the other workloads that hold a claim of the app which cannot be on two nodes."""
    claims = Claims(app.objects, app.namespace)
    exclusive = {name for name in app.spec.claims if claims.is_for_one_node(name)}
    pods = (
        (pod for on in nodes.pods_of.values() for _, pod in on if pod.namespace == app.namespace) if exclusive else ()
    )
    return sorted({pod.app for pod in pods if pod.app != app.name and exclusive.intersection(pod.manifest.spec.claims)})


class Proposals:
    """The apps that `fit` has been asked about together."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._earlier: list[PodApp] = []
        # Those that are in the cluster as they were proposed, so that a command can patch them.
        self.applied: set[str | None] = set()
        # By what is unchecked, the input or the step that would settle it.
        self.advice: dict[str, str] = {}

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

    def request(
        self, definition: Definition | None, live: PlacementRequest | None, settings: Settings, nodes: Nodes
    ) -> PlacementRequest:
        name = definition.app_id if definition else live.app.name if live else None
        stored, own = self._inventory.definitions.get(name or ""), own_pods(name, nodes)
        asks = self._inventory.apps[name].pending.values() if name in self._inventory.apps and name else ()
        pending = [each.manifest for each in asks if isinstance(each, Queued) and each.manifest]
        source, template = definition or stored, stored.manifest if stored else None
        plain = Manifest(PodSpec((PodContainer("main", requests=definition.needs.amounts() if definition else {}),)))
        manifest = (source and source.manifest) or next(iter(pending), own[-1][1].manifest if own else plain)
        written = _with_settings(manifest.spec, settings, definition)
        is_same = not definition or (
            stored and template and (stored.revision, template.spec) == (definition.revision, manifest.spec)
        )
        is_unchanged = bool(is_same) and written == manifest.spec
        workload = manifest.workload or Workload()
        replicas = source.instances if source else len(own) + len(pending) or 1
        if workload.lacks_replicas:
            # kubectl keeps the count that an autoscaler has set.
            replicas = stored.instances if stored else len(own) + len(pending) or 1
        replicas = max(replicas, self._least_replicas(name))
        if settings.instances is not None:
            replicas = settings.instances
        made = replace(manifest, spec=written)
        has_namespace = manifest is not plain
        if has_namespace:
            made = as_admitted(name, made, template, own, nodes)
        current = up_to_date(stored, made.spec, own, pending) if is_unchanged else []
        app = proposed_app(name, made, written, replicas, current, pending, nodes)
        imposed = (*app.imposed, *filter(None, settings.constraints), *(definition.constraints if definition else ()))
        app = self._among_the_others(replace(app, imposed=imposed, is_to_be_made=has_namespace))
        request = PlacementRequest(app, running=app.running, tasks=tuple(host for host, _ in own))
        if has_namespace:
            keys = list(_counted_keys(name, not (stored or own or pending), is_unchanged))
            refusals = (
                *exhausted_counts(keys, app.namespace, app.objects),
                *claim_refusals(app.spec, app.namespace, app.objects),
            )
            app = replace(app, refusals=(*_selector_refusals(app, template), *refusals))
            if holders := _other_users(app, nodes):
                app = replace(app, unchecked=app.unchecked | {reason.VOLUME})
                self.advice[reason.VOLUME] = (
                    f"{listed(holders)} has its ReadWriteOnce claim, which only one node can attach"
                )
            if app.kind == "statefulset" and any(each not in current for each in pending):
                app = replace(app, unchecked=app.unchecked | {reason.UPGRADE})
                self.advice[reason.UPGRADE] = "delete its pending pod afterwards, which a stateful set may not replace"
            app = self._with_doubts(with_quotas(app, pending, own), knows_injected=bool(own and template))
            request.notes += _notes(app, replicas, bool(stored), is_unchanged)
        request.app = app.compiled()
        if name and is_unchanged:
            self.applied.add(name)
        return request

    def _among_the_others(self, app: PodApp) -> PodApp:
        """Return the app with the anti-affinities of those that are asked about with it."""
        terms = ((term, each.namespace) for each in self._earlier for term in each.spec.anti_affinity)
        keys = {
            term.topology_key
            for term, where in terms
            if widest(term, where).include(app.namespace, app.manifest.labels)
        }
        self._earlier.append(app.compiled())
        every = tuple(sorted(keys.union(app.surroundings.existing_anti_affinity)))
        return replace(app, surroundings=app.surroundings._replace(existing_anti_affinity=every))

    def _with_doubts(self, app: PodApp, knows_injected: bool) -> PodApp:
        unchecked = set(app.unchecked)
        namespaces = app.objects.named(Namespace)
        if sum(map(bool, map(free_volumes_wanted, self._earlier))) > 1 and free_volumes_wanted(app):
            unchecked.add(reason.VOLUME)
            self.advice[reason.VOLUME] = "several workloads draw on the free volumes, so check that there are enough"
        if unread_kinds(app.spec, app.workload, app.namespace, app.objects):
            unchecked.add(reason.ADMISSION)
        elif "default" in namespaces and app.namespace not in namespaces:
            unchecked.add(reason.ADMISSION)
            self.advice[reason.ADMISSION] = (
                f"the cluster has no namespace {app.namespace}; check the name, or create it"
            )
        elif not knows_injected and injects_sidecars(app.namespace, app.manifest.labels, app.objects):
            unchecked.add(reason.ADMISSION)
            self.advice[reason.ADMISSION] = "a mesh adds a sidecar of unknown size; give the manifest with that put in"
        if app.workload.is_suspended:
            unchecked.add(reason.SUSPENDED)
            self.advice[reason.SUSPENDED] = "it is paused or suspended, and starts no new pod until it is resumed"
        if fields := app.workload.unchecked_fields:
            unchecked.add(reason.UNKNOWN_FIELD)
            self.advice[reason.UNKNOWN_FIELD] = (
                f"check {listed(fields)} for a slip, with kubectl apply --dry-run=server"
            )
        return replace(app, unchecked=frozenset(unchecked))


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
