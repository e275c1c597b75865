"""A node must have enough of each resource left for the pod's requests."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import inf
from operator import attrgetter
from typing import Any

from logmine.model import reasons as reason
from logmine.model.hosts import Host
from logmine.model.objects import LimitRange
from logmine.model.pods import PodContainer, PodSpec
from logmine.model.words import listed
from logmine.placement.edits import Edit
from logmine.placement.failures import NodeFailure, nearest_misses, unmeasured_shortages
from logmine.placement.request import Nodes
from logmine.placement.resources import ResourceFilter, devices_of
from logmine.schedulers.kubernetes.admission import least_request
from logmine.schedulers.kubernetes.edits import resized
from logmine.schedulers.kubernetes.filters.base import PodFilter, PodRequest, containers_patch
from logmine.schedulers.shared.quantities import POD_NAMES, free_quantity, quantity

_RESOURCE = attrgetter("resource")


class NodeResourcesFit(PodFilter, ResourceFilter[PodRequest]):
    cause = "resources"

    def unknowns_that_may_help(self, app: PodRequest, nodes: Nodes) -> Iterator[str]:
        priority = app.spec.priority
        if priority == 0 or not app.spec.preempts:
            return
        lowest = min(nodes.usage_column("lowest priority", _lowest_priority), default=inf)
        if lowest < (inf if priority is None else priority):
            yield reason.PREEMPTION

    def describe(self, app: PodRequest, failures: Sequence[NodeFailure]) -> str:
        """Name the nodes by what they lack. Those that have none of a device come last, with that alone."""
        by_lack: defaultdict[tuple[str, ...], list[NodeFailure]] = defaultdict(list)
        by_absence: defaultdict[tuple[str, ...], list[NodeFailure]] = defaultdict(list)
        devices, nodes_with = devices_of(app.amounts), app.surroundings.nodes_with
        for failure in failures:
            lacking = tuple(map(_RESOURCE, failure.short))
            if not devices:
                by_lack[lacking].append(failure)
                continue
            absent = tuple(name for name in devices if name in lacking and failure.host not in nodes_with.get(name, ()))
            (by_absence[absent] if absent else by_lack[lacking]).append(failure)
        clauses = [self._shortage(by_lack[lacking]) for lacking in sorted(by_lack, key=len)]
        for absent, own in by_absence.items():
            clauses.append(
                f"{self.nodes_have(own)} no {listed([POD_NAMES.get(name, name) for name in absent], word='or')}"
            )
        return "; ".join(clauses)

    def _shortage(self, failures: Sequence[NodeFailure]) -> str:
        """Say what these nodes lack, which is the same for all of them."""
        misses, parts = nearest_misses(failures), []
        is_at_limit = misses.pop("pods", None) is not None
        for name, (short, node) in misses.items():
            need = "" if short.needed is None else f"needs {quantity(name, short.needed)}, "
            most = "none free"
            if short.offered and short.offered > 0:
                where = f" on {node}" if node else ""
                most = f"at most {free_quantity(name, short.offered)} free{where}"
            parts.append(f"{POD_NAMES.get(name, name)} ({need}{most})")
        parts += [POD_NAMES[name] for name in unmeasured_shortages(failures)]
        if not is_at_limit:
            return f"{self.nodes_have(failures)} too little {listed(parts) or 'room'}"
        more = f", and too little {listed(parts)}" if parts else ""
        return f"{self.nodes_have(failures)} the most pods that the kubelet allows{more}"

    def cuts(self, app: PodRequest, deep: bool) -> Iterator[Edit]:
        """Yield each amount cut as far as the LimitRanges allow."""
        for cut in super().cuts(app, deep):
            if not app.objects.named(LimitRange, app.namespace):
                yield cut
            elif allowed := next((each for each in self.milder(app, cut) if _is_allowed(app, each)), None):
                yield allowed

    def edit_spec(self, spec: PodSpec, edit: Edit) -> PodSpec:
        """Return the spec with a smaller request, unless that leaves a container with none of the resource."""
        smaller = resized(spec, edit.what, edit.new)
        return smaller if all(now for _, _, now in _resizes(spec, smaller, edit.what)) else spec

    def describe_edit(self, edit: Edit, before: PodRequest, after: PodRequest) -> str:
        name = edit.what
        steps = [(f" of container {each.name}", was, now) for each, was, now in _resizes(before.spec, after.spec, name)]
        if not steps or name in (before.spec.requests or {}):
            steps.insert(0, ("", edit.old, edit.new))
        return ", ".join(
            f"{POD_NAMES[name]} request{whose} {quantity(name, was)} → {quantity(name, now)}"
            for whose, was, now in steps
        )

    def patch(self, edit: Edit, before: PodRequest, after: PodRequest) -> dict[str, Any] | None:
        name = edit.what
        resizes = _resizes(before.spec, after.spec, name)
        patch = containers_patch(before, [(each, _resources(name, now)) for each, _, now in resizes])
        of_pod = (after.spec.requests or {}).get(name)
        if patch is not None and of_pod and of_pod != (before.spec.requests or {}).get(name):
            patch |= _resources(name, of_pod)
        return patch


def _lowest_priority(host: Host) -> float:
    return min([pod.manifest.spec.priority or 0 for pods in host.room.pods.values() for pod in pods], default=inf)


def _is_allowed(app: PodRequest, cut: Edit) -> bool:
    smaller = resized(app.spec, cut.what, cut.new)
    for container, _, now in _resizes(app.spec, smaller, cut.what):
        if now < least_request(container, cut.what, app.namespace, app.objects):
            return False
    return True


def _resizes(before: PodSpec, after: PodSpec, name: str) -> Iterator[tuple[PodContainer, float, float]]:
    """Yield each container whose request for a resource differs, with the old and the new amount."""
    for old, new in zip(before.containers, after.containers, strict=True):
        was, now = (old.requests or {}).get(name, 0.0), (new.requests or {}).get(name, 0.0)
        if was != now:
            yield new, was, now


def _resources(name: str, need: float) -> dict[str, Any]:
    amounts = {POD_NAMES[name]: quantity(name, need)}
    # A device's limit must equal its request.
    return {"resources": {"requests": amounts, "limits": amounts} if name == "gpus" else {"requests": amounts}}
