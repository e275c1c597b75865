"""Ranks the counts of nodes in the scheduler's message, for an input that does not show the nodes themselves."""

import re

from logmine.model import reasons as reason
from logmine.model.causes import WaitCause
from logmine.model.events import NodeCount, Rejection
from logmine.schedulers.kubernetes.health import AILMENTS

# The stage at which the scheduler finds each failure. The last that a node reaches is the cause.
_STAGES = {
    reason.NO_NODES: (0, WaitCause.NO_NODES),
    reason.GATED: (0, WaitCause.GATED),
    reason.QUEUE_QUOTA: (0, WaitCause.QUEUE_QUOTA),
    reason.USER_QUOTA: (0, WaitCause.USER_QUOTA),
    reason.MAINTENANCE: (1, WaitCause.CORDONED),
    reason.PORTS: (4, WaitCause.FIXED_PORT),
    **dict.fromkeys((*reason.SHORT_OF.values(), reason.OTHER_RESOURCES), (5, WaitCause.RESOURCES)),
    reason.VOLUME: (6, WaitCause.VOLUME),
}
_TAINT, _SELECTOR, _OTHER_PODS = (2, WaitCause.TAINT), (3, WaitCause.CONSTRAINT), (7, WaitCause.CONSTRAINT)
_UNWELL = 2, WaitCause.NODE_UNHEALTHY
_UNKNOWN_WORDING = -1, WaitCause.OTHER


def _stage(count: NodeCount) -> tuple[int, WaitCause]:
    if count.reason != reason.CONSTRAINT:
        return _STAGES.get(count.reason, _UNKNOWN_WORDING)
    if any(key in count.detail for key in AILMENTS) or re.search("not ready|pressure|out of disk", count.detail):
        return _UNWELL
    if "taint" in count.detail:
        return _TAINT
    return _OTHER_PODS if re.search("pods? (?:a|top)", count.detail) else _SELECTOR


def ranked_counts(said: Rejection) -> list[tuple[WaitCause, NodeCount]]:
    """Return each count of a message with its cause, those of the nodes that came furthest first."""
    nodes = int(total[1]) if (total := re.match(r"\d+/(\d{1,9}) ", said.message or "")) else None
    # Old releases count a node under every check that it fails. One that all fail leaves the others no say.
    counts = sorted(
        said.node_counts,
        key=lambda count: (count.nodes != nodes or _stage(count)[1] is WaitCause.RESOURCES, -_stage(count)[0]),
    )
    return [(_stage(count)[1], count) for count in counts]
