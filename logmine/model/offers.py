"""What a host has on offer, as an event carries it."""

from collections.abc import Container, Iterable

from logmine.model.needs import Value
from logmine.model.time import Time


class Range(Value, frozen=True):
    begin: int
    end: int


class Reservation(Value, frozen=True, omit_defaults=True):
    principal: str | None = None
    labels: dict[str, str] | None = None


class Disk(Value, frozen=True, omit_defaults=True):
    type: str | None = None
    root: str | None = None
    persistence_id: str | None = None


class Resource(Value, frozen=True, omit_defaults=True):
    name: str
    role: str | None = None
    scalar: float | None = None
    ranges: tuple[Range, ...] | None = None
    set: tuple[str, ...] | None = None
    omitted_ranges: int = 0
    reservation: Reservation | None = None
    disk: Disk | None = None


class Attribute(Value, frozen=True, omit_defaults=True):
    name: str
    text: str | None = None
    scalar: float | None = None
    ranges: tuple[Range, ...] | None = None
    set: tuple[str, ...] | None = None


class Maintenance(Value, frozen=True):
    start: Time | None
    duration_seconds: float | None


class Offer(Value, frozen=True, omit_defaults=True):
    """What an agent had on offer. A `partial` one was cut off, and proves nothing about what it lacks."""

    resources: tuple[Resource, ...]
    attributes: tuple[Attribute, ...]
    region: str | None = None
    zone: str | None = None
    maintenance: Maintenance | None = None
    partial: bool = False

    def entries(self, name: str, roles: Container[str | None] | None = None) -> list[Resource]:
        """Return the entries of one resource in the given roles, or in any."""
        return [entry for entry in self.resources if entry.name == name and (roles is None or entry.role in roles)]

    def total(self, name: str, roles: Container[str | None] | None = None) -> float:
        # Mesos itself counts in thousandths.
        return round(sum([entry.scalar or 0.0 for entry in self.entries(name, roles)], 0.0), 3)

    def lacking_ports(self, ports: Iterable[int], roles: Container[str | None] | None = None) -> list[int]:
        """Return those of `ports` that are known not to be on offer."""
        entries = self.entries("ports", roles)
        if self.partial or any(entry.omitted_ranges for entry in entries):
            return []
        ranges = [span for entry in entries for span in entry.ranges or ()]
        return [port for port in ports if not any(span.begin <= port <= span.end for span in ranges)]
