"""Why a Kubernetes cluster in which no pod is seen to wait may still not be well."""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set

from logmine.model.diagnosis import AppDiagnosis
from logmine.model.filters import Filter
from logmine.model.time import Instant, instant, span_between
from logmine.model.words import listed
from logmine.schedulers.kubernetes.health import DOWN
from logmine.schedulers.kubernetes.kinds import BOUND_TO_A_NODE, WORKLOADS
from logmine.schedulers.kubernetes.read.specs import app_named
from logmine.schedulers.kubernetes.why.controllers import controlled_apps, controller_of
from logmine.schedulers.kubernetes.why.inventory import Inventory
from logmine.schedulers.kubernetes.why.nodes import Nodes
from logmine.schedulers.kubernetes.why.unstarted import job_failure
from logmine.schedulers.kubernetes.why.workloads import kind_of, namespace_of, own_pods

_COUNTED_KINDS = ("deployment", "statefulset", "replicaset", "replicationcontroller")
# For each kind of app, the kind whose status shows that pods could not be made. Events show that for all of them.
_SHOWS_UNMADE_PODS = {
    **{kind.lower(): kind for kind in WORKLOADS},
    "cronjob": "Job",
    "rollout": "Event",
}
# A failed job stays in the cluster until someone deletes it, and is news for this long.
_RECENT_SECONDS = 3600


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
        controller = controller_of(name, inventory)
        if controller is None:
            continue
        workload, running = controller.workload, len(own_pods(name, nodes))
        if workload.missing:
            unmade.append(name)
        elif (kind_of(name) in _COUNTED_KINDS and running < controller.instances) or (
            kind_of(name) == "daemonset" and running < (workload.wanted or 0)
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


def _of_failed_jobs(inventory: Inventory, names: Sequence[str], wanted: Filter, now: Instant) -> Iterator[str]:
    for name in names:
        controller = controller_of(name, inventory)
        if controller and (failure := job_failure(controller)):
            age = span_between(instant(controller.workload.failed_at), now)
            if name in wanted.apps or (age is not None and age <= _RECENT_SECONDS):
                yield f"{name} does not wait, but {failure}"


def _of_unread_workloads(inventory: Inventory, names: Sequence[str], advice: str) -> Iterator[str]:
    """Yield a doubt if the apps' pods show a workload whose status was not read, and that may lack more pods."""
    lists = inventory.lists
    # Nodes without kubelets run nothing, so a list of only those and their pods is taken for all that there is.
    is_bare = lists.knows("Node") and not lists.has_kubelets and not any(map(lists.knows, WORKLOADS))
    unread: defaultdict[str, list[str]] = defaultdict(list)
    for name in names if lists.kinds else ():
        kind, namespace = _SHOWS_UNMADE_PODS.get(kind_of(name)), namespace_of(name)
        is_read = not kind or lists.knows(kind, namespace) or lists.knows("Event", namespace)
        if kind and not is_read and (kind == "Deployment" or not is_bare):
            unread[f"{kind.lower()}s"].append(name)
    if unread:
        kinds, apps = listed(sorted(unread)), listed([name for kind in sorted(unread) for name in unread[kind]])
        yield f"without the {kinds}, it does not show whether all pods of {apps} were made; {advice}"


def _of_descriptions(inventory: Inventory, stuck: Set[str | None], wanted: Filter) -> Iterator[str]:
    """Yield what the description of a workload or a claim shows, where the input has nothing better."""
    for (namespace, name), shown in inventory.descriptions.items():
        app = app_named(namespace, shown.own_kind, name)
        if shown.own_kind == "PersistentVolumeClaim":
            if not (stuck or inventory.lists.has_pods):
                said = inventory.objects.claim_messages.get((namespace, name))
                quoted = f" (“{said.message.rstrip('.')}”)" if said else ""
                yield f"the claim {namespace}/{name} is {shown.state}{quoted}, and the input has no pod that uses it"
        elif wanted.has_app(app) and app not in stuck and app not in inventory.definitions:
            if shown.failing:
                step = f"kubectl describe rs {shown.failing} -n {namespace} says why"
                yield f"{app} cannot create its pods (it has {shown.state}); {step}"
            elif not inventory.lists.has_pods:
                yield f"{app} lacks pods (it has {shown.state}), and its description does not say why"


def doubts(
    inventory: Inventory, nodes: Nodes, apps: Sequence[AppDiagnosis], wanted: Filter, advice: str, now: Instant
) -> Iterator[str]:
    """Yield the doubts about the apps that `wanted` lets through. `advice` says how to get all that is needed."""
    stuck = {app.app_id for app in apps if app.is_stuck}
    others = [name for name in controlled_apps(inventory) if wanted.has_app(name) and name not in stuck]
    yield from _of_the_list(inventory, apps, wanted, advice)
    yield from _of_descriptions(inventory, stuck, wanted)
    yield from _of_failed_jobs(inventory, others, wanted, now)
    if not inventory.lists.has_pods:
        return
    yield from _of_workloads(inventory, nodes, others, advice)
    placed = [app.app_id or "" for app in apps if app.state == "placed"]
    # A cron job has no pod between its runs, and its own object does not show whether the last could make one.
    crons = [name for name in others if kind_of(name) == "cronjob" and name not in placed]
    yield from _of_unread_workloads(inventory, [*placed, *crons], advice)
    down = {each.hostname for each in nodes.events if each.unhealthy and not each.unhealthy.keys().isdisjoint(DOWN)}
    stranded = [
        name
        for name in placed
        if kind_of(name) not in BOUND_TO_A_NODE and any(host in down for host, _ in own_pods(name, nodes))
    ]
    if stranded:
        yield f"{_has(stranded)} pods on a node that is down ({listed(sorted(filter(None, down)), 3)})"
