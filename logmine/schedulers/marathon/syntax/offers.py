"""Mesos offers, from protobuf dumps and from Marathon's JSON."""

import math
from itertools import starmap
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from logmine.cache import BoundedCache
from logmine.model.offers import Attribute, Disk, Maintenance, Offer, Range, Reservation, Resource
from logmine.model.time import SECOND, format_time
from logmine.schedulers.marathon.syntax.protobuf import Message, parse_fields, split_fields
from logmine.schedulers.shared.grammar import Unreadable


class Dump(Struct, frozen=True):
    agent: str | None
    host: str | None
    offer: Offer


class OfferJson(Struct, rename="camel"):
    """An offer in /v2/queue, and in the log of 1.6."""

    id: str | None = None
    agent_id: str | None = None
    hostname: str | None = None
    resources: tuple[Resource, ...] = ()
    attributes: tuple[Attribute, ...] = ()

    def __post_init__(self) -> None:
        entries: tuple[Resource | Attribute, ...] = (*self.resources, *self.attributes)
        if not all(math.isfinite(entry.scalar or 0) for entry in entries):
            raise ValueError("Expected a finite `scalar`")

    def offer(self) -> Offer:
        return Offer(tuple(map(_normalized, self.resources)), tuple(map(_normalized, self.attributes)))


def _normalized(entry: Any) -> Any:
    """Return an entry without the empty lists that Marathon can write for the kinds of value that it is not."""
    changes = {"role": entry.role or "*"} if isinstance(entry, Resource) else {}
    return replace(entry, ranges=entry.ranges or None, set=entry.set or None, **changes)


def _values(message: Message) -> dict[str, Any]:
    """Return the name and the value of a resource or an attribute."""
    ranges, items = message.get("ranges", Message), message.get("set", Message)
    bounds = [(span.get("begin", int), span.get("end", int)) for span in ranges.all("range", Message)] if ranges else []
    name = message.get("name", str)
    # A line of the dump was lost, and what it held must not pass for absent.
    if name is None or message.get("scalar", Message) == [] or any(None in pair for pair in bounds):
        raise Unreadable
    return {
        "name": name,
        "scalar": message.number("scalar.value"),
        "ranges": None if ranges is None else tuple(starmap(Range, bounds)),
        "set": None if items is None else tuple(items.all("item", str)),
    }


def _reservation(message: Message) -> Reservation:
    labels = (message.get("labels", Message) or Message()).all("labels", Message)
    named = {label.get("key", str) or "": label.get("value", str) or "" for label in labels}
    return Reservation(message.get("principal", str), named or None)


def read_resource(message: Message) -> Resource:
    # From Mesos 1.4 a stack of reservations can stand in for `role` and `reservation`.
    refined = (message.all("reservations", Message) or [Message()])[-1]
    reservation = message.get("reservation", Message)
    if reservation is None and refined.get("type", str) == "DYNAMIC":
        reservation = refined
    disk = message.get("disk", Message)
    return Resource(
        role=message.get("role", str) or refined.get("role", str) or "*",
        reservation=None if reservation is None else _reservation(reservation),
        disk=_disk(disk) if disk else None,
        **_values(message),
    )


def _disk(message: Message) -> Disk:
    root = message.get("source.mount.root", str) or message.get("source.path.root", str)
    return Disk(message.get("source.type", str), root, message.get("persistence.id", str))


def _maintenance(message: Message) -> Maintenance:
    start, duration = message.get("start.nanoseconds", int), message.get("duration.nanoseconds", int)
    return Maintenance(None if start is None else format_time(start), None if duration is None else duration / SECOND)


def _attribute(message: Message) -> Attribute:
    return Attribute(text=message.get("text.value", str), **_values(message))


_READERS = {"resources": read_resource, "attributes": _attribute, "unavailability": _maintenance}


def _read_piece(text: str) -> list[tuple[str, Any]] | None:
    """Return the top-level fields of a piece of a dump, with resources and attributes converted, or None."""
    try:
        return [
            (name, _READERS[name](value) if name in _READERS and isinstance(value, Message) else value)
            for name, value in parse_fields(text)
        ]
    except Unreadable:
        return None


_PIECES = BoundedCache(_read_piece, 6_000_000)


def read_dump(text: str, cut: bool) -> Dump:
    """Parse an offer's dump. One that is cut off or broken keeps the fields before the damage."""
    pieces, rest = split_fields(text)
    fields = Message()
    for piece in pieces if cut else (*pieces, rest):
        read = _PIECES[piece]
        if read is None:
            cut = True
            break
        fields += read
    offer = Offer(
        tuple(fields.all("resources", Resource)),
        tuple(fields.all("attributes", Attribute)),
        fields.get("domain.fault_domain.region.name", str),
        fields.get("domain.fault_domain.zone.name", str),
        fields.get("unavailability", Maintenance),
        partial=cut or not pieces,
    )
    agent = fields.get("slave_id.value", str) or fields.get("agent_id.value", str)
    return Dump(agent, fields.get("hostname", str), offer)
