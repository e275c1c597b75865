"""The one sentence that says why a workload's pods wait."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from operator import itemgetter

from logmine.model import reasons as reason
from logmine.model.events import NodeCount, Rejection
from logmine.model.hosts import Host
from logmine.model.needs import Constraint
from logmine.model.pods import RunningPod
from logmine.model.reasons import charge_of
from logmine.model.words import counted, listed
from logmine.placement.app import NodeFailure
from logmine.schedulers.kubernetes.app import PodApp
from logmine.schedulers.shared.pods import words_of
from logmine.schedulers.shared.quantities import POD_NAMES, quantity
from logmine.schedulers.shared.verdicts import Verdict, lack_of_space, nearest_misses

# The scheduler's filters, in the order in which it runs them.
_CORDONED, _TAINTED, _UNSELECTED, _PORTS, _SHORT, _VOLUMES, _RELATED, _OTHER, _FITS = range(9)
_STAGE_OF_REASON = {
    reason.MAINTENANCE: _CORDONED,
    reason.PORTS: _PORTS,
    reason.VOLUME: _VOLUMES,
    **dict.fromkeys((*reason.SHORT_OF.values(), reason.OTHER_RESOURCES), _SHORT),
}
_STAGE_OF_OPERATOR = {
    "TAINT": _TAINTED,
    **dict.fromkeys(("SPREAD", "NEAR", "APART", "SHUNNED", "UNIQUE", "MAX_PER"), _RELATED),
}
_CAUSE_OF_STAGE = (
    *("cordoned", "taint", "constraint", "fixed_port", "resources"),
    *("volume", "constraint", "other", "fits_now"),
)


@lru_cache(maxsize=4096)
def _first_failure(reasons: frozenset[str], constraints: tuple[Constraint, ...]) -> tuple[int, Constraint | None]:
    names = reasons - {reason.CONSTRAINT} if constraints else reasons
    failures: list[tuple[int, Constraint | None]] = [(_STAGE_OF_REASON.get(name, _OTHER), None) for name in names]
    failures += [(_STAGE_OF_OPERATOR.get(each.operator, _UNSELECTED), each) for each in constraints]
    return min(failures, key=itemgetter(0), default=(_FITS, None))


def _lacking(stops: Sequence[NodeFailure]) -> str:
    parts = []
    for name, (short, host) in nearest_misses(stops).items():
        offered = short.offered or 0
        most = f"at most {quantity(name, offered)} free on {host}" if offered > 0 else "none free"
        parts.append(f"{POD_NAMES.get(name, name)} (needs {quantity(name, short.needed or 0)}, {most})")
    return listed(parts)


def _clause(stage: int, constraint: Constraint | None, stops: Sequence[NodeFailure]) -> str:
    names, one = listed([stop.host or "" for stop in stops[:4]] + [""] * (len(stops) - 4), 3), len(stops) == 1
    words = next((rule.describe() for rule in stops[0].rules if rule.as_constraint() == constraint), "")
    if constraint and stage == _TAINTED:
        return f"{names} {'has' if one else 'have'} {words}"
    if constraint:
        return f"{words} rules out {names}"
    ports = listed([str(port) for port in dict.fromkeys(port for stop in stops for port in stop.missing_ports)])
    return {
        _CORDONED: lambda: f"{names} {'is' if one else 'are'} cordoned",
        _PORTS: lambda: f"the host port {ports} is taken on {names}",
        _SHORT: lambda: f"{names} {'has' if one else 'have'} too little {_lacking(stops)}",
    }.get(stage, lambda: f"{names} {'has' if one else 'have'} room")()


def judge_nodes(app: PodApp, hosts: Sequence[Host], stops: Sequence[NodeFailure]) -> Verdict:
    """Each node counts under the first filter that refuses it, as in the scheduler's message. The furthest decides."""
    groups: defaultdict[tuple[int, Constraint | None], list[NodeFailure]] = defaultdict(list)
    for stop in stops:
        groups[_first_failure(stop.reasons, stop.constraints)].append(stop)
    ordered = sorted(groups, key=lambda key: (-key[0], -len(groups[key])))
    clauses = "; ".join(_clause(*key, groups[key]) for key in ordered[:6])
    stage, cause = ordered[0][0], _CAUSE_OF_STAGE[ordered[0][0]]
    # A selector that picks only tainted or cordoned nodes is not what is wrong.
    picked = (stop for stop in stops if all(_STAGE_OF_OPERATOR.get(each.operator) for each in stop.constraints))
    if stage == _UNSELECTED and (stages := [_first_failure(stop.reasons, stop.constraints)[0] for stop in picked]):
        cause = _CAUSE_OF_STAGE[max(stages)]
    if stage == _SHORT and all(stop.short for stop in stops):
        cause = lack_of_space(app, hosts, groups[ordered[0]][:1]).cause
    elif stage == _RELATED and any(key[0] == _SHORT for key in groups):
        cause = "resources_and_constraint"
    opening = {
        "too_big": "It is too big for any node",
        "cluster_full": "The cluster is full",
        "fragmented": "The free room is in pieces",
    }
    return Verdict(cause, f"{opening.get(cause, 'No node takes it')}: {clauses}.")


def judge_message(cause: Rejection) -> Verdict:
    """With no nodes to look at."""

    def stage(count: NodeCount) -> int:
        if count.reason != reason.CONSTRAINT:
            return _STAGE_OF_REASON.get(count.reason, -1)
        if "taint" in count.detail:
            return _TAINTED
        return _RELATED if re.search("pods? (?:a|top)", count.detail) else _UNSELECTED

    counts = sorted(cause.node_counts, key=stage, reverse=True)
    kinds = {reason.NO_NODES: "no_nodes", reason.QUEUE_QUOTA: "queue_quota", reason.GATED: "gated"}
    furthest = stage(counts[0]) if counts else -1
    kind = _CAUSE_OF_STAGE[furthest] if furthest >= 0 else kinds.get(charge_of(cause.reasons), "other")
    if not any(each.nodes for each in counts):
        return Verdict(kind, f"The scheduler says: {'; '.join(each.detail for each in counts) or words_of(cause)}.")
    said = [f"{counted(each.nodes or 0, 'node')} {_as_said(each.detail, each.nodes == 1)}" for each in counts]
    return Verdict(kind, f"No node takes it, the scheduler says: {'; '.join(said)}.")


def _as_said(detail: str, one: bool) -> str:
    words = detail.removeprefix("node(s) ") if detail.startswith("node(s)") else f"had {detail[:1].lower()}{detail[1:]}"
    return re.sub("^were", "was", words) if one else words


def judge_failure_to_make(cause: Rejection) -> Verdict:
    said = words_of(cause).partition("is forbidden: ")[2] or words_of(cause)
    kind = "queue_quota" if reason.QUEUE_QUOTA in cause.reasons or "quota" in said else "rejected"
    return Verdict(kind, f"Its pods were never made, so the scheduler has not seen them: {said}.")


def judge_trouble(pods: Sequence[RunningPod]) -> Verdict | None:
    """Of pods that have a node."""
    if not (troubles := Counter(pod.manifest.trouble for pod in pods if pod.manifest.trouble)):
        return None
    [(trouble, count)] = troubles.most_common(1)
    cause = "crash_loop" if "Crash" in trouble else "image_pull" if "Image" in trouble else "not_starting"
    return Verdict(cause, f"It does not wait for room: it has {counted(count, 'pod')} on a node and in {trouble}.")
