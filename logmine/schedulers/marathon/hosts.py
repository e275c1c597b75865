"""Converts Mesos offers to the hosts that the matcher takes."""

from collections.abc import Iterable

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.hosts import DiskRoom, Host, NodeResources, Spans
from logmine.model.needs import Constraint
from logmine.model.offers import Attribute, Offer, Resource
from logmine.model.words import amount
from logmine.schedulers.marathon import operators


def is_open(entry: Resource) -> bool:
    """Return whether any task may use a resource, because it is not kept for one task of some Marathon."""
    labels = (entry.reservation and entry.reservation.labels) or {}
    return not (
        "marathon_framework_id" in labels or "marathon_task_id" in labels or (entry.disk and entry.disk.persistence_id)
    )


def room_of(resources: Iterable[Resource]) -> tuple[NodeResources, bool]:
    """Return the free resources, and whether it is unclear which disk is the root disk."""
    amounts: dict[str, dict[str, float]] = {}
    ports: dict[str, Spans] | None = {}
    largest: dict[str, float] = {}
    disks = []
    mixed = False
    reservations = set()
    for entry in filter(is_open, resources):
        name, role = entry.name, entry.role or "*"
        held = amounts.setdefault(role, {})
        if entry.disk and entry.disk.type:
            disks.append(DiskRoom(role, entry.disk.type.lower(), entry.disk.root or "", entry.scalar or 0.0))
            held.setdefault(name, 0.0)
        elif name == "disk" and (key := (role, str(entry.reservation))) in reservations:
            # Of two disks in one role at most one is the root disk, so the smaller counts.
            held[name] = min(held[name], entry.scalar or 0.0)
            mixed = True
        elif entry.scalar is not None:
            held[name] = held.get(name, 0.0) + entry.scalar
            largest[name] = max(largest.get(name, 0.0), entry.scalar)
            if name == "disk":
                reservations.add(key)
        elif name == "ports" and ports is not None:
            spans = ports.get(role, ()) + tuple([(span.begin, span.end) for span in entry.ranges or ()])
            ports = None if entry.omitted_ranges else {**ports, role: spans}
    return NodeResources(amounts, ports, largest=largest, disks=tuple(disks) or None), mixed


def _text_of(attribute: Attribute) -> str:
    if attribute.text is not None:
        return attribute.text
    if attribute.scalar is not None:
        return amount(attribute.scalar)
    if attribute.ranges:
        return "[" + ",".join(f"{r.begin}-{r.end}" for r in sorted(attribute.ranges, key=lambda r: r.begin)) + "]"
    return "{" + ",".join(sorted(attribute.set)) + "}" if attribute.set else ""


def attributes_of(offer: Offer) -> dict[str, str]:
    """Return an offer's attributes as text. Of two with one name, Marathon reads the first."""
    domain = {name: value for name, value in (("@region", offer.region), ("@zone", offer.zone)) if value}
    return {attribute.name: _text_of(attribute) for attribute in reversed(offer.attributes)} | domain


def host_of(offer: Offer) -> Host:
    numeric = frozenset([each.name for each in offer.attributes if each.text is None])
    room, mixed = room_of(offer.resources)
    unchecked = frozenset({reason.DISK} if mixed else ())
    return Host(None, room, attributes=attributes_of(offer), numeric=numeric, unchecked=unchecked)


def failed_constraints(
    constraints: Iterable[Constraint], hostname: str | None, offer: Offer, running: int | None
) -> tuple[Constraint, ...]:
    """Return the constraints that must have failed, given that at least one did. The queue does not say which."""
    host = Host(hostname, NodeResources({}), attributes=attributes_of(offer))
    outcomes = {constraint: operators.holds(constraint, host) for constraint in constraints}
    failed = tuple(constraint for constraint, holds in outcomes.items() if holds is False)
    undecided = tuple(c for c, holds in outcomes.items() if holds is None or c.counts_instances)
    if running == 0:
        undecided = tuple(constraint for constraint in undecided if outcomes[constraint] is None) or undecided
    return failed or (undecided if len(undecided) == 1 else ())


def with_listed_disks(room: NodeResources, listed: Host | None) -> NodeResources:
    """Return an offer's resources with the disks of the master's list, which alone tells them apart."""
    if listed is None or listed.room.disks is None or room.disks:
        return room
    if not (listed.total and listed.total.disks):
        return replace(room, disks=())
    amounts = {role: {**each, "disk": listed.room.free("disk", (role,))} for role, each in room.amounts.items()}
    return replace(room, amounts=amounts, disks=listed.room.disks)
