"""What the filters of Kubernetes say, in logmine's reasons."""

from typing import Any

from logmine.cache import BoundedCache
from logmine.model import reasons as reason
from logmine.model.events import NodeCount
from logmine.model.needs import Constraint
from logmine.schedulers.shared.grammar import Grammar, Reader, Unreadable, grammar_text
from logmine.schedulers.shared.quantities import read_quantity

CORDON = "node.kubernetes.io/unschedulable"
# Newer Kubernetes does not say which taint.
UNNAMED_TAINT = "*"
# Kubernetes cuts an event's message at 1 KiB, and not a pod's condition.
_LONGEST_READ = 16_384
_REASON_OF = {
    "UNSCHEDULABLE": reason.MAINTENANCE,
    "PORTS": reason.PORTS,
    "TOO_MANY_PODS": reason.OTHER_RESOURCES,
    "VOLUME": reason.VOLUME,
    "CLAIMS": reason.DEVICE_CLAIM,
    "NO_NODES": reason.NO_NODES,
    "GATED": reason.GATED,
    "QUOTA": reason.QUEUE_QUOTA,
    "USER_QUOTA": reason.USER_QUOTA,
}
Finding = tuple[str, Constraint | None]


def _finding(token: Any) -> Finding:
    if token.type == "TAINT":
        key, _, value = token.partition("{")[2].removesuffix("}").partition(":")
        taint = Constraint(key or UNNAMED_TAINT, "TAINT", value.strip() or None)
        return (reason.MAINTENANCE, None) if key == CORDON else (reason.CONSTRAINT, taint)
    if token.type == "INSUFFICIENT":
        return reason.short_of(read_quantity(token.removeprefix("Insufficient "), 0)[0]), None
    if token.type in _REASON_OF:
        return _REASON_OF[token.type], None
    subject, _, operator = token.type.partition("_")
    return reason.CONSTRAINT, Constraint(subject.lower(), operator)


def _item(children: list[Any]) -> tuple[NodeCount, Constraint | None]:
    count, *tokens = children
    name, constraint = next((_finding(each) for each in tokens if each.type != "OTHER"), (reason.OTHER, None))
    return NodeCount(name, count and int(count), "".join(tokens).strip()), constraint


# Each start has tables of its own, since in shared ones a token of the one can be taken for the other's.
_MESSAGES = Reader(
    Grammar(grammar_text("kubernetes.lark"), ["message"]), {"message": lambda children: children[1:], "item": _item}
)
_PREDICATES = Reader(
    Grammar(grammar_text("kubernetes.lark"), ["predicates"]), {"predicates": lambda tokens: list(map(_finding, tokens))}
)


def findings_in(text: str) -> list[Finding]:
    found: list[Finding] = _PREDICATES.parse("predicates", text[:_LONGEST_READ])
    return found


def _read_message(message: str) -> dict[str, Any]:
    """The keys that it gives a rejection. A wording that the grammar does not know is kept, as Other."""
    text = " ".join(message[:_LONGEST_READ].split())
    try:
        items = _MESSAGES.parse("message", text)
    except Unreadable:
        items = [(NodeCount(reason.OTHER, None, text), None)]
    reasons = reason.in_order(count.reason for count, _ in items)
    return {
        "message": message,
        "node_counts": tuple(count for count, _ in items),
        "reasons": reasons,
        "categories": reason.categories_of(reasons),
        "constraints": tuple(dict.fromkeys(constraint for _, constraint in items if constraint)),
    }


REFUSALS = BoundedCache(_read_message, 4_000_000)
