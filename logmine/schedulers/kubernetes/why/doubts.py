"""Why a Kubernetes cluster in which no pod is seen to wait may still not be well."""

from collections.abc import Iterator, Sequence

from logmine.model.diagnosis import AppDiagnosis
from logmine.model.filters import Filter
from logmine.model.pods import Workload
from logmine.model.words import listed
from logmine.schedulers.kubernetes.health import DOWN
from logmine.schedulers.kubernetes.why.inventory import Inventory
from logmine.schedulers.kubernetes.why.nodes import Nodes
from logmine.schedulers.kubernetes.why.workloads import kind_of, own_pods

_COUNTED_KINDS = ("deployment", "statefulset", "replicaset", "replicationcontroller")


def _has(names: Sequence[str]) -> str:
    return f"{listed(names)} {'has' if len(names) == 1 else 'have'}"


def _of_the_list(inventory: Inventory, apps: Sequence[AppDiagnosis], wanted: Filter, advice: str) -> Iterator[str]:
    lists = inventory.lists
    namespace = lists.only_namespace()
    if namespace and not (wanted.apps and all(glob.startswith(f"{namespace}/") for glob in wanted.apps)):
        yield f"the input has only the pods in {namespace}; add -A, or ask with -n {namespace}"
    is_about_listed_apps = wanted.apps and all(glob in lists.apps for glob in wanted.apps)
    if (label := lists.picking_label()) and not (is_about_listed_apps or any(app.is_stuck for app in apps)):
        yield f"every pod of the input has the label {label}, so others may have been left out; {advice}"


def _of_workloads(inventory: Inventory, nodes: Nodes, names: Sequence[str], advice: str) -> Iterator[str]:
    unseen, unmade, rolling = [], [], []
    for name in names:
        definition = inventory.definitions[name]
        workload = (definition.manifest and definition.manifest.workload) or Workload()
        if workload.missing:
            unmade.append(name)
        elif (kind_of(name) in _COUNTED_KINDS and len(own_pods(name, nodes)) < definition.instances) or (
            kind_of(name) == "daemonset" and len(own_pods(name, nodes)) < (workload.wanted or 0)
        ):
            unseen.append(name)
        elif workload.is_rolling:
            rolling.append(name)
    if unseen:
        more = "" if inventory.lists.shows_all_pods() and inventory.lists.knows("Event") else f"; {advice}"
        yield f"{listed(unseen)} should have more pods than the input shows{more}"
    if unmade:
        yield f"{_has(unmade)} pods that are not made yet, and the input does not say why; kubectl describe may"
    if rolling:
        yield f"{_has(rolling)} a rollout that has not finished"


def doubts(
    inventory: Inventory, nodes: Nodes, apps: Sequence[AppDiagnosis], wanted: Filter, advice: str
) -> Iterator[str]:
    """Yield the doubts about the apps that `wanted` lets through. `advice` says how to get all that is needed."""
    lists = inventory.lists
    yield from _of_the_list(inventory, apps, wanted, advice)
    if not lists.has_pods:
        return
    stuck = {app.app_id for app in apps if app.is_stuck}
    yield from _of_workloads(
        inventory, nodes, [name for name in inventory.definitions if wanted.has_app(name) and name not in stuck], advice
    )
    placed = [app.app_id or "" for app in apps if app.state == "placed"]
    # The events would tell of pods that could not be made.
    deployments = [name for name in placed if kind_of(name) == "deployment"]
    if deployments and lists.kinds and not (lists.knows("Deployment") or lists.knows("Event")):
        yield f"without the deployments, it does not show whether all pods of {listed(deployments)} were made; {advice}"
    down = {each.hostname for each in nodes.events if each.unhealthy and not each.unhealthy.keys().isdisjoint(DOWN)}
    stranded = [
        name
        for name in placed
        if kind_of(name) not in ("daemonset", "node") and any(host in down for host, _ in own_pods(name, nodes))
    ]
    if stranded:
        yield f"{_has(stranded)} pods on a node that is down ({listed(sorted(filter(None, down)), 3)})"
