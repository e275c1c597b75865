"""What is remembered of YuniKorn's replies, for reading the next. All of it can be saved as JSON."""

from typing import TypeVar

from msgspec import Struct, field

V = TypeVar("V")
Amounts = dict[str, float]

_REMEMBERED = 50_000


class Ask(Struct, omit_defaults=True):
    """What is known of one pod's request for room."""

    app: str
    pending: bool = False
    pod: str | None = None
    amounts: Amounts | None = None
    placeholder: bool = False
    placeholder_used: bool = False
    node: str | None = None
    task_group: str | None = None
    # From event records only, in nanoseconds.
    asked_at: int | None = None
    placed_at: int | None = None
    # The allocation that was last written, and whether that was with its wait.
    written: tuple[str, bool] | None = None


class KnownApp(Struct, omit_defaults=True):
    partition: str | None = None
    queue: str | None = None
    user: str | None = None
    groups: tuple[str, ...] = ()
    # Its latest change of state, by which an earlier application of the same id is known.
    changed_at: int = 0
    timed_out: bool = False
    # What one placeholder of its gang asks for.
    gang: Amounts | None = None
    # The limits on running applications that hold it, by the detail of their event records.
    limits: list[int] = field(default_factory=list)
    # For a reason that both a record and a snapshot tell of: which did first, and the time that it gave.
    told: dict[str, tuple[str, int]] = field(default_factory=dict)


class NodeState(Struct):
    """A node whose whole life the event records show."""

    total: Amounts
    allocated: Amounts = field(default_factory=dict)
    occupied: Amounts = field(default_factory=dict)
    schedulable: bool = True


class YunikornReaderState(Struct):
    apps: dict[str, KnownApp] = field(default_factory=dict)
    asks: dict[str, Ask] = field(default_factory=dict)
    nodes: dict[str, NodeState] = field(default_factory=dict)
    # The process that wrote the last event records.
    instance: str | None = None
    # The input that last gave a list of nodes without a time, with their names.
    listed: dict[str, list[str]] = field(default_factory=dict)


def remember(known: dict[str, V], key: str, default: V) -> V:
    """Return the entry for a key, and add `default` if there is none. The oldest entries make room."""
    if key not in known and len(known) >= _REMEMBERED:
        for oldest in list(known)[: _REMEMBERED // 10]:
            del known[oldest]
    return known.setdefault(key, default)
