"""From an edit to the spec that has it."""

import math
from typing import Any

from msgspec.structs import replace

from logmine.model.needs import Constraint
from logmine.model.pods import Expression, NodeTerm, PodContainer, PodSpec, Toleration
from logmine.placement.app import Edit, Severity, swapped
from logmine.schedulers.kubernetes.selectors import NODE_NAME, expressions_of

_SMALLEST = {"cpus": 0.001}


def _with(container: PodContainer, name: str, need: float) -> PodContainer:
    step = _SMALLEST.get(name, 1.0)
    rounded = max(round(math.floor(need / step + 1e-6) * step, 3), step * (name in ("cpus", "mem")))
    return replace(container, requests={**(container.requests or {}), name: rounded})


def resized(spec: PodSpec, name: str, total: float) -> PodSpec:
    """The largest container takes the cut alone, unless that would leave it less than half its share."""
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
        sidecars += (each.requests or {}).get(name, 0.0) * (each.role == "sidecar")
    requests = {**(spec.requests or {}), name: round(total, 3)} if is_pods_own else spec.requests
    return replace(spec, containers=tuple(containers), requests=requests)


def skew_of(constraint: Constraint) -> int:
    return int((constraint.value or "").rpartition(" ")[2])


def respelt(spec: PodSpec, edit: Edit, meaning: Any) -> PodSpec:
    """`meaning` is what the edit's old constraint stands for."""
    what, old, new, severity = edit
    if severity == Severity.AMOUNT:
        return resized(spec, what, new)
    if what == "ports":
        return replace(spec, containers=tuple(replace(each, ports=()) for each in spec.containers))
    if what == "toleration":
        toleration = Toleration(meaning.key, "Equal" if meaning.value else "Exists", meaning.value, meaning.effect)
        return replace(spec, tolerations=(*spec.tolerations, toleration))
    if old.operator == "IS":
        kept = {key: value for key, value in (spec.node_selector or {}).items() if key != old.field}
        return replace(spec, node_selector=kept | ({new.field: new.value} if new else {}))
    if old.operator == "ANY":
        return replace(spec, node_terms=())
    if isinstance(meaning, Expression):
        [term], mended = spec.node_terms, new and Expression(new.field, new.operator, (new.value,))
        expressions = swapped(term.match_expressions or (), meaning, mended)
        term = NodeTerm(expressions or None, None if meaning.key == NODE_NAME else term.match_fields)
        return replace(spec, node_terms=(term,) if expressions_of(term) else ())
    key = {"SPREAD": "spread", "NEAR": "affinity", "APART": "anti_affinity"}[old.operator]
    looser = new and replace(meaning, max_skew=skew_of(new))
    return replace(spec, **{key: swapped(getattr(spec, key), meaning, looser)})
