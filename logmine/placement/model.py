"""An app and the hosts, as far as an input shows them."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct, field

from logmine import reasons as reason
from logmine.placement.room import Room

Release = tuple[int, ...]
# Stand in `reasons` and `unchecked` beside the names of the schedulers' checks.
NO_REASON = "NoReasonGiven"
REMOTE_REGION = "RemoteRegion"


class Rule(NamedTuple):
    """A placement constraint."""

    field: str
    operator: str
    value: str | None = None

    def __str__(self) -> str:
        return " ".join(filter(None, self))


# Marathon 0.7.0 says only that some constraint failed.
UNNAMED_RULE = Rule("", "")


class Host(Struct, frozen=True, gc=False):
    # None: one or more hosts that the input does not name. Empty: exactly one.
    name: str | None
    room: Room
    time: str | None = None
    # As Marathon compares them, with `@region` and `@zone`. None if unknown.
    attributes: Mapping[str, str] | None = None
    # Failures that no change of the definition lifts.
    barred: frozenset[str] = frozenset()
    unchecked: frozenset[str] = frozenset()
    # What the scheduler itself found here, which outranks the matcher.
    verdicts: Mapping[Rule, bool] = field(default_factory=dict)
    # Amounts that `room` does not measure, and that were seen to be enough for one instance.
    proven: Mapping[str, float] = field(default_factory=dict)
    # The attributes that are no text.
    numeric: frozenset[str] = frozenset()
    # It is from the master's list, which shows fault domains, and roles that the scheduler may not be offered.
    listed: bool = False
    remote: bool | None = False
    # It stands for every host of an input that shows none. Any other whose amounts are unmeasured takes one instance.
    is_all_hosts: bool = False
    # What it would have with nothing on it. Only a list of agents or nodes shows that.
    total: Room | None = None


class Quota(Struct, frozen=True):
    name: str
    reason: str
    # None: it is used up, and the input does not say by how much.
    free: Mapping[str, float] | None
    limit: Mapping[str, float] | None = None
    raisable: bool = True


class Restart(Struct, frozen=True):
    """Tasks of an earlier configuration, which hold their room until they are killed."""

    hosts: tuple[str | None, ...]
    # Of the app, or fewer if that is not known.
    instances: int
    amounts: Mapping[str, float]
    ports: tuple[int, ...]
    min_health: float | None = None
    # Before 1.1 they also count for constraints.
    block_rules: bool = False
    unchecked: frozenset[str] = frozenset()


class App(Struct, frozen=True, kw_only=True):
    amounts: Mapping[str, float]
    waiting: int = 1
    ports: tuple[int, ...] = ()
    dynamic_ports: int = 0
    # None accepts any.
    roles: tuple[str, ...] | None = None
    rules: tuple[Rule, ...] = ()
    # A log names a constraint only once it has failed.
    knows_all_rules: bool = True
    running: int = 0
    # By field, the running instances with each value; and the fields for which that is an estimate.
    spread: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    estimated: frozenset[str] = frozenset()
    # Whether agents with GPUs are kept from it while it needs none. None if unknown.
    gpu_restricted: bool | None = False
    release: Release | None = None
    quotas: tuple[Quota, ...] = ()
    restart: Restart | None = None
    # Its amounts are sums over several containers.
    is_pod: bool = False
    unchecked: frozenset[str] = frozenset()

    def is_from(self, *release: int) -> bool:
        """An unknown release is taken for a recent one."""
        return self.release is None or self.release >= release


class Lack(NamedTuple):
    resource: str
    needed: float | None
    offered: float | None


class Stop(Struct, frozen=True, gc=False):
    """All that stands between one more instance and one host. With no reasons, it fits."""

    host: str | None
    reasons: frozenset[str]
    short: tuple[Lack, ...] = ()
    missing_ports: tuple[int, ...] = ()
    rules: tuple[Rule, ...] = ()

    @property
    def is_short(self) -> bool:
        return bool(self.short) or not self.reasons.isdisjoint(reason.SHORT_OF.values())
