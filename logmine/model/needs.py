"""What an app asks for, and what it lacks."""

from msgspec import Struct

OPERATORS = ("UNIQUE", "CLUSTER", "GROUP_BY", "LIKE", "UNLIKE", "MAX_PER", "IS")


class Value(Struct, frozen=True, gc=False):
    """Immutable, so that cached parts can be shared between events."""


class Needs(Value, frozen=True, cache_hash=True):
    """What one instance asks for: cpus in cores, mem and disk in MiB."""

    cpus: float | None = None
    mem: float | None = None
    disk: float | None = None
    gpus: float | None = None
    ports: tuple[int, ...] = ()
    dynamic_ports: int | None = None
    roles: tuple[str, ...] | None = None

    def amounts(self) -> dict[str, float]:
        """Return the scalar needs that are known."""
        named = {"cpus": self.cpus, "mem": self.mem, "disk": self.disk, "gpus": self.gpus}
        return {name: amount for name, amount in named.items() if amount is not None}


class Shortfall(Value, frozen=True, omit_defaults=True, repr_omit_defaults=True):
    resource: str
    needed: float | None
    offered: float | None
    # The type of disk that a persistent volume asks for.
    volume: str | None = None


class Constraint(Value, frozen=True, cache_hash=True):
    field: str
    operator: str
    value: str | None = None

    def __str__(self) -> str:
        return " ".join(filter(None, (self.field, self.operator, self.value)))

    @property
    def is_limit(self) -> bool:
        """Whether a value that it refuses stays refused as more instances are placed."""
        return self.operator in ("UNIQUE", "MAX_PER")

    @property
    def counts_instances(self) -> bool:
        return self.is_limit or self.operator == "GROUP_BY" or (self.operator == "CLUSTER" and not self.value)

    @property
    def number(self) -> int:
        text = "1" if self.operator == "UNIQUE" else (self.value or "").strip().lower()
        return 2**31 - 1 if text == "inf" else int(text) if text.isdecimal() and len(text) < 11 else 0


class Volume(Value, frozen=True):
    """A persistent one. Its type is `root`, `path` or `mount`."""

    type: str
    size: float
    max_size: float | None = None
    constraints: tuple[Constraint, ...] = ()
