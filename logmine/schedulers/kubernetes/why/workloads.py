"""From a workload's template, or one of its pods, to the app that the matcher takes."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from logmine.model.events import Definition
from logmine.model.pods import Manifest, RunningPod, Toleration
from logmine.placement.app import Rollout
from logmine.placement.rules import FAIL
from logmine.schedulers.kubernetes.app import PodApp
from logmine.schedulers.kubernetes.filters.base import NEW_HASH, TEMPLATE_HASH, parts_of
from logmine.schedulers.kubernetes.filters.daemons import BY_NODE
from logmine.schedulers.kubernetes.read.workloads import pinned
from logmine.schedulers.kubernetes.why.nodes import Nodes

_REVISION_LABELS = (TEMPLATE_HASH, "controller-revision-hash")
_DEFAULT_PACE = "25%"
# The daemon set controller gives these to each of its pods.
_OF_DAEMONS = tuple(
    Toleration(f"node.kubernetes.io/{name}", "Exists")
    for name in ("not-ready", "unreachable", "disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")
)


def kind_of(app: str | None) -> str:
    return parts_of(app)[1]


def namespace_of(app: str | None) -> str:
    return parts_of(app)[0]


def _revision(manifest: Manifest) -> list[str | None]:
    return [(manifest.labels or {}).get(label) for label in _REVISION_LABELS]


def _pods(pace: int | str | None, replicas: int, rounded: Callable[[float], int]) -> int:
    pace = _DEFAULT_PACE if pace is None else pace
    return rounded(int(pace[:-1]) * replicas / 100) if isinstance(pace, str) and pace.endswith("%") else int(pace)


def _rollout(
    name: str, paced: Manifest | None, replicas: int, old: Sequence[tuple[str, RunningPod]], pending: int, kept: int
) -> Rollout | None:
    if kind_of(name) == "statefulset":
        return Rollout(tuple(old), pending, 0, 1, kept) if old else None
    if kind_of(name) != "deployment" or not old:
        return None
    surge = _pods(paced.surge if paced else None, replicas, math.ceil)
    unavailable = _pods(paced.unavailable if paced else None, replicas, math.floor)
    return Rollout(tuple(old), pending, surge, unavailable if unavailable or surge else 1, kept)


def _app(name: str | None, manifest: Manifest, nodes: Nodes, waiting: int, **keys: Any) -> PodApp:
    namespace = namespace_of(name)
    keys |= {"namespace": namespace, "surroundings": nodes.around(namespace, manifest.labels)}
    return PodApp(name=name, manifest=manifest, amounts={}, waiting=waiting, roles=("*",), **keys).compiled()


def pending_app(name: str, pending: Sequence[Manifest], definition: Definition | None, nodes: Nodes) -> PodApp:
    """Return the app of a workload that has these pending pods, the newest first."""
    # The newest pod stands for the workload, since the template lacks what is put in when a pod is made.
    manifest, template = pending[0], definition.manifest if definition else None
    written = template.spec if template else None
    alike = [each for each in pending if _revision(each) == _revision(manifest)]
    own = [pair for pair in nodes.pods_of.get(name, ()) if not pair[1].manifest.terminating]
    if kind_of(name) == "daemonset":
        fields = (field for each in alike for term in each.spec.node_terms for field in term.match_fields or ())
        manifest = replace(manifest, spec=pinned(manifest.spec, *(node for e in fields for node in e.values or ())))
        return _app(name, manifest, nodes, len(alike), is_per_host=True, template=written)
    old = [pair for pair in own if _revision(pair[1].manifest) != _revision(manifest)]
    running = len(own) - len(old)
    is_scaled = definition and kind_of(name) in ("deployment", "statefulset")
    replicas = max(definition.instances if definition and is_scaled else len(old), running + len(alike))
    app = _app(
        name,
        replace(manifest, unavailable=template.unavailable if template else _DEFAULT_PACE),
        nodes,
        replicas - running,
        running=running,
        rollout=_rollout(name, template, replicas, old, len(pending) - len(alike), 0),
        on_change=_rollout(name, template, replicas, own, len(pending), running),
        template=written,
    )
    if app.on_change and (app.spec.affinity or app.spec.spread):
        return replace(app, on_change=replace(app.on_change, former=replace(app, rollout=None, on_change=None)))
    return app


def running_app(name: str, pod: RunningPod, nodes: Nodes, running: int) -> PodApp:
    """Return the app for more pods like this one."""
    return _app(name, replace(pod.manifest, terminating=False), nodes, 0, running=running)


def proposed_app(
    name: str | None, manifest: Manifest, replicas: int, is_unchanged: bool, pending: int, nodes: Nodes
) -> PodApp:
    """Return the app as `kubectl apply` would leave it."""
    own = [pair for pair in nodes.pods_of.get(name or "", ()) if not pair[1].manifest.terminating]
    if is_unchanged and own:
        manifest = replace(manifest, labels=own[-1][1].manifest.labels)
    elif kind_of(name) == "deployment":
        manifest = replace(manifest, labels={**(manifest.labels or {}), TEMPLATE_HASH: NEW_HASH})
    if kind_of(name) == "daemonset":
        return _daemons(name, manifest, own, is_unchanged, nodes)
    if is_unchanged or kind_of(name) == "pod":
        return _app(name, manifest, nodes, max(replicas - len(own), 0), running=len(own), template=manifest.spec)
    rollout = _rollout(name or "", manifest, replicas, own, pending, 0)
    return _app(name, manifest, nodes, replicas, rollout=rollout, template=manifest.spec)


def _daemons(
    name: str | None, manifest: Manifest, own: list[tuple[str, RunningPod]], is_unchanged: bool, nodes: Nodes
) -> PodApp:
    """Return the app of a daemon set, which wants one pod on each node that it selects and tolerates."""
    spec = replace(manifest.spec, tolerations=(*manifest.spec.tolerations, *_OF_DAEMONS))
    app = _app(name, replace(manifest, spec=spec), nodes, 0, is_per_host=True, template=manifest.spec)
    wanted = {host.name for host in nodes.hosts if all(rule.check(host) is not FAIL for rule in app.rules.checked)}
    if is_unchanged:
        has = Counter(host for host, _ in own)
        return replace(app, waiting=len(wanted - has.keys()), running=len(own), spread={BY_NODE: has})
    # An update stops a node's old pod before it makes the new one.
    return replace(app, waiting=len(wanted), rollout=Rollout(tuple(own), 0, 0, len(wanted) + len(own)) if own else None)
