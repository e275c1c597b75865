"""Offers and constraints, as the matcher takes them."""

from collections.abc import Iterable

from logmine.model.hosts import Host, Room, Spans
from logmine.model.needs import Constraint
from logmine.model.offers import Attribute, Offer
from logmine.model.words import amount
from logmine.schedulers.marathon.rules import operators


def room_of(offer: Offer) -> Room:
    """Less what is reserved for one task or holds a volume."""
    amounts: dict[str, dict[str, float]] = {}
    ports: dict[str, Spans] | None = {}
    largest: dict[str, float] = {}
    for entry in offer.resources:
        if (entry.reservation and entry.reservation.labels) or (entry.disk and entry.disk.persistence_id):
            continue
        name, role = entry.name, entry.role or "*"
        held = amounts.setdefault(role, {})
        if entry.scalar is not None:
            held[name], largest[name] = held.get(name, 0.0) + entry.scalar, max(largest.get(name, 0.0), entry.scalar)
        elif name == "ports" and ports is not None:
            spans = ports.get(role, ()) + tuple([(span.begin, span.end) for span in entry.ranges or ()])
            ports = None if entry.omitted_ranges else {**ports, role: spans}
    return Room(amounts, ports, largest=largest)


def _text_of(attribute: Attribute) -> str:
    if attribute.text is not None:
        return attribute.text
    if attribute.scalar is not None:
        return amount(attribute.scalar)
    if attribute.ranges:
        return "[" + ",".join(f"{r.begin}-{r.end}" for r in sorted(attribute.ranges, key=lambda r: r.begin)) + "]"
    return "{" + ",".join(sorted(attribute.set)) + "}" if attribute.set else ""


def attributes_of(offer: Offer) -> dict[str, str]:
    """Marathon reads the first of a name."""
    domain = {name: value for name, value in (("@region", offer.region), ("@zone", offer.zone)) if value}
    return {attribute.name: _text_of(attribute) for attribute in reversed(offer.attributes)} | domain


def host_of(offer: Offer) -> Host:
    numeric = frozenset([each.name for each in offer.attributes if each.text is None])
    return Host(None, room_of(offer), attributes=attributes_of(offer), numeric=numeric)


def failed_constraints(
    constraints: Iterable[Constraint], hostname: str | None, offer: Offer, running: int | None
) -> tuple[Constraint, ...]:
    """The queue says that a constraint failed, not which. These must have, given that at least one did."""
    host = Host(hostname, Room({}), attributes=attributes_of(offer))
    outcomes = {constraint: operators.holds(constraint, host) for constraint in constraints}
    failed = tuple(constraint for constraint, holds in outcomes.items() if holds is False)
    undecided = tuple(c for c, holds in outcomes.items() if holds is None or operators.counts_instances(c))
    if running == 0:
        undecided = tuple(constraint for constraint in undecided if outcomes[constraint] is None) or undecided
    return failed or (undecided if len(undecided) == 1 else ())
