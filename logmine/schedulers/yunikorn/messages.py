"""What YuniKorn's messages mean, and its resources in logmine's units."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from logmine.cache import BoundedCache
from logmine.logs.layouts import as_typed
from logmine.model import reasons as reason
from logmine.model.needs import Constraint
from logmine.schedulers.shared.filters import findings_in
from logmine.schedulers.shared.grammar import Grammar, Reader, Unreadable, grammar_text
from logmine.schedulers.shared.quantities import from_steps
from logmine.schedulers.yunikorn.replies import Resources
from logmine.schedulers.yunikorn.state import Amounts

_LARGEST = 10**20
_REASON_OF_RULE = {
    "queue_quota": reason.QUEUE_QUOTA,
    "user_quota": reason.USER_QUOTA,
    "preemption_failed": reason.PREEMPTION_FAILED,
    "no_room_on_node": reason.OTHER_RESOURCES,
    "placeholder_mismatch": reason.PLACEHOLDER_MISMATCH,
    "preempted": reason.PREEMPTED,
}
_CATEGORY_OF_REJECTION = {"no_queue": "role", "gang_too_large": "quota", "partition_stopped": "maintenance"}


class Meaning(NamedTuple):
    """What one message says: its reasons, and the details that it names."""

    reasons: tuple[str, ...]
    categories: tuple[str, ...]
    constraints: tuple[Constraint, ...] = ()
    # The message ends the failure that `reasons` names.
    cleared: bool = False
    queue: str | None = None
    node: str | None = None
    requested: Amounts | None = None
    available: Amounts | None = None


def meaning_of(*reasons: str, **details: Any) -> Meaning:
    ordered = reason.in_order(reasons)
    return Meaning(ordered, reason.categories_of(ordered), **details)


def in_our_units(raw: Mapping[str, int]) -> Amounts:
    return dict([from_steps(name, steps) for name, steps in raw.items() if abs(steps) < _LARGEST])


_GRAMMAR = Reader(
    Grammar(grammar_text("yunikorn.lark"), ["request", "rejected", "resources"]),
    {
        "resources": dict,
        "amount": lambda children: (str(children[0]), int(children[1])),
        "amounts": lambda children: [in_our_units(raw) for raw in children],
    },
)


def read_old_resources(text: str) -> Amounts:
    """Parse resources as releases up to 0.12 write them: a string, with memory in millions of bytes."""
    raw = _GRAMMAR.parse("resources", text)
    return in_our_units({name: amount * 10**6 if name == "memory" else amount for name, amount in raw.items()})


def _read_request(message: str) -> Meaning:
    message = as_typed(message)
    try:
        meaning, children = _GRAMMAR.parse("request", message.strip())
    except Unreadable:
        failures = findings_in(message)
        constraints = sorted({constraint for _, constraint in failures if constraint}, key=str)
        return meaning_of(*([name for name, _ in failures] or [reason.OTHER]), constraints=tuple(constraints))
    details: dict[str, Any] = {}
    for child in children:
        if isinstance(child, list):
            details["requested"], details["available"] = child
        else:
            details[child.type.lower()] = str(child)
    rule = meaning.removesuffix("_cleared")
    return meaning_of(_REASON_OF_RULE[rule], cleared=rule != meaning, **details)


REQUEST_MEANINGS = BoundedCache(_read_request)


def read_rejected(message: str) -> Meaning:
    try:
        category = _CATEGORY_OF_REJECTION[_GRAMMAR.parse("rejected", as_typed(message))[0]]
    except Unreadable:
        category = "other"
    return Meaning((reason.APPLICATION_REJECTED,), (category,))


def amounts_of(resources: Resources) -> Amounts:
    if isinstance(resources, str):
        return read_old_resources(resources) if resources else {}
    return in_our_units(resources or {})


def lineage(queue: str) -> list[str]:
    """Return a queue and its ancestors, leaf first."""
    parts = queue.split(".")
    return [".".join(parts[:length]) for length in range(len(parts), 0, -1)]
