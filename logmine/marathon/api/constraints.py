"""The queue says that a constraint failed, not which. Some can be decided from the offer alone."""

import re
from collections.abc import Sequence

from logmine.events import Attribute, Constraint, Offer

# Python would need exponential time for some patterns, and reads Java's class syntax differently.
_RISKY_PATTERN = re.compile(r"\)[*+{]|(?:[*+?{][^*+?{]*){4}|\[[^\]]*(?:\[|&&|--|\|\||~~)")
_LONGEST = 256


def _text_of(attribute: Attribute) -> str | None:
    if attribute.text is None and attribute.scalar is not None:
        return f"{attribute.scalar:.3f}".rstrip("0").rstrip(".")
    return attribute.text


def _passes(constraint: Constraint, hostname: str | None, offer: Offer) -> bool | None:
    """None where it depends on the app's other tasks, or on what the queue leaves out."""
    if constraint.field in ("hostname", "@hostname"):
        value = hostname
    elif constraint.field.startswith("@"):
        value = None
    elif attribute := next((each for each in offer.attributes if each.name == constraint.field), None):
        value = _text_of(attribute)
    else:
        return constraint.operator == "UNLIKE"
    wanted = constraint.value
    if value is None or not wanted:
        return None
    if constraint.operator in ("IS", "CLUSTER"):
        # Equal is not enough for CLUSTER, and IS compares numbers loosely.
        if value == wanted:
            return True if constraint.operator == "IS" else None
        return None if re.fullmatch(r"[\d.]+", wanted) and constraint.operator == "IS" else False
    if constraint.operator not in ("LIKE", "UNLIKE") or len(value + wanted) > _LONGEST or _RISKY_PATTERN.search(wanted):
        return None
    try:
        return bool(re.fullmatch(wanted, value)) == (constraint.operator == "LIKE")
    except (re.error, OverflowError):
        return None


def failed_constraints(constraints: Sequence[Constraint], hostname: str | None, offer: Offer) -> tuple[Constraint, ...]:
    """Those that must have failed, given that at least one did."""
    outcomes = {constraint: _passes(constraint, hostname, offer) for constraint in constraints}
    failed = tuple(constraint for constraint, passes in outcomes.items() if passes is False)
    undecided = tuple(constraint for constraint, passes in outcomes.items() if passes is None)
    return failed or (undecided if len(undecided) == 1 else ())
