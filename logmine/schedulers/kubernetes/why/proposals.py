"""What `fit` is asked about: a manifest or a workload of the cluster, with the changes of `--set`."""

from collections.abc import Iterator

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.events import ClusterObject, Definition, Queued
from logmine.model.objects import PersistentVolumeClaim, ResourceQuota
from logmine.model.pods import HostPort, Manifest, PodContainer, PodSpec, Workload
from logmine.model.words import listed
from logmine.schedulers.kubernetes.admission import injects_sidecars, unread_kinds
from logmine.schedulers.kubernetes.app import PodApp
from logmine.schedulers.kubernetes.edits import resized
from logmine.schedulers.kubernetes.kinds import KIND_IN_LOWER_CASE, LISTED
from logmine.schedulers.kubernetes.quotas import exhausted_counts
from logmine.schedulers.kubernetes.selectors import widest
from logmine.schedulers.kubernetes.why.inventory import Inventory
from logmine.schedulers.kubernetes.why.nodes import Nodes
from logmine.schedulers.kubernetes.why.workloads import as_admitted, kind_of, own_pods, proposed_app, with_quotas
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


class Proposals:
    """The apps that `fit` has been asked about together."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._earlier: list[PodApp] = []
        # Those that are in the cluster as they were proposed, so that a command can patch them.
        self.applied: set[str | None] = set()
        # By what is unchecked, the input or the step that would settle it.
        self.advice: dict[str, str] = {}

    def add_object(self, event: ClusterObject) -> None:
        """Take in an object of the manifest, as `kubectl apply` would."""
        objects = self._inventory.objects
        _, namespace, name = objects.key_of(event)
        if isinstance(event.facts, PersistentVolumeClaim):
            if name in objects.named(PersistentVolumeClaim, namespace):
                return
            objects.proposed_claims.add((namespace or "", name))
        if isinstance(event.facts, ResourceQuota) and (stored := objects.named(ResourceQuota, namespace).get(name)):
            event = replace(event, facts=replace(event.facts, used=stored.used))
        objects.add(event)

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
        if settings.instances is not None:
            replicas = settings.instances
        made = replace(manifest, spec=written)
        has_namespace = manifest is not plain
        if has_namespace:
            made = as_admitted(name, made, template, own, nodes)
        app = proposed_app(name, made, written, replicas, is_unchanged, len(pending), nodes)
        imposed = (*app.imposed, *filter(None, settings.constraints), *(definition.constraints if definition else ()))
        app = self._among_the_others(replace(app, imposed=imposed, is_to_be_made=has_namespace))
        request = PlacementRequest(app, running=app.running, tasks=tuple(host for host, _ in own))
        if has_namespace:
            keys = list(_counted_keys(name, not (stored or own or pending), is_unchanged))
            app = replace(app, refusals=tuple(exhausted_counts(keys, app.namespace, app.objects)))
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
        self._earlier.append(app)
        every = tuple(sorted(keys.union(app.surroundings.existing_anti_affinity)))
        return replace(app, surroundings=app.surroundings._replace(existing_anti_affinity=every))

    def _with_doubts(self, app: PodApp, knows_injected: bool) -> PodApp:
        unchecked = set(app.unchecked)
        if unread_kinds(app.spec, app.workload, app.namespace, app.objects):
            unchecked.add(reason.ADMISSION)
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
    if app.kind == "job" and is_stored and not is_unchanged:
        yield "A job's template cannot change, so the job must be deleted first."
    if app.template and app.template.amounts() != app.spec.amounts():
        yield "Its needs include what the cluster adds to a pod, such as defaults, overhead or a sidecar."
