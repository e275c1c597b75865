"""Changes what a pod requests of a resource in all, by changing its containers' requests."""

import math

from msgspec.structs import replace

from logmine.model.pods import PodContainer, PodSpec

_SMALLEST = {"cpus": 0.001}


def _with(container: PodContainer, name: str, need: float) -> PodContainer:
    """Return the container with this request, rounded down to what a manifest can spell."""
    step = _SMALLEST.get(name, 1.0)
    least = step if name in ("cpus", "mem") else 0.0
    rounded = max(round(math.floor(need / step + 1e-6) * step, 3), least)
    limits = container.limits
    # A device's limit must equal its request, and a larger request takes its limit with it.
    if (
        limits
        and name in limits
        and (name == "gpus" or rounded > max(limits[name], (container.requests or {}).get(name, 0)))
    ):
        limits = {**limits, name: rounded}
    return replace(container, requests={**(container.requests or {}), name: rounded}, limits=limits)


def resized(spec: PodSpec, name: str, total: float) -> PodSpec:
    """Return the spec with `total` as its request for a resource.

    The largest container takes a cut alone, unless that would leave it less than half its share.
    """
    total -= (spec.overhead or {}).get(name, 0.0)
    needs = [(each.requests or {}).get(name, 0.0) for each in spec.containers]
    lasting = [at for at, each in enumerate(spec.containers) if each.role != "init"]
    if total < 0 or not lasting:
        return spec
    containers, running = list(spec.containers), sum(needs[at] for at in lasting)
    largest, excess = max(lasting, key=lambda at: (containers[at].role is None, needs[at])), running - total
    is_pods_own = name in (spec.requests or {})
    if excess > 0 and needs[largest] - excess < needs[largest] * total / running / 2:
        for at in (at for at in lasting if needs[at]):
            containers[at] = _with(containers[at], name, needs[at] * total / running)
    elif excess > 0 or (total > spec.amounts().get(name, 0.0) and not is_pods_own):
        containers[largest] = _with(containers[largest], name, needs[largest] - excess)
    sidecars = 0.0
    for at, each in enumerate(containers):
        if each.role == "init" and needs[at] + sidecars > total:
            containers[at] = _with(each, name, total - sidecars)
        if each.role == "sidecar":
            sidecars += (each.requests or {}).get(name, 0.0)
    requests = {**(spec.requests or {}), name: round(total, 3)} if is_pods_own else spec.requests
    return replace(spec, containers=tuple(containers), requests=requests)
