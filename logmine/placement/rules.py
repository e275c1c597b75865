"""A rule: one thing that an app asks of a node."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import ClassVar, Final, NamedTuple, Protocol, TypeVar

from msgspec import Struct

from logmine.model import reasons
from logmine.model.hosts import UNMEASURED, Host
from logmine.model.needs import Constraint
from logmine.placement.pod_index import PodIndex, TagsOf

T = TypeVar("T")
# The result of a check. An unknown one lets the instance in, and the answer names it as unchecked.
Outcome = bool | None
PASS: Final = True
FAIL: Final = False
UNKNOWN: Final = None


class Columns(Protocol):
    """A list of nodes, with cached columns that have one value for each."""

    @property
    def hosts(self) -> Sequence[Host]: ...

    def column(self, key: Hashable, of_host: Callable[[Host], T]) -> list[T]: ...

    def usage_column(self, key: Hashable, of_host: Callable[[Host], T]) -> list[T]: ...

    def pod_index(self, key: Hashable, tags_of: TagsOf) -> PodIndex: ...


class Rule(Struct, frozen=True, cache_hash=True):
    """A rule holds all that its results depend on, since it is the key under which the matcher caches them.

    It can judge a node in three ways: by `check`, for what stays the same as instances are placed; by `capacity`, for
    what they use up there; and by a counter that its filter makes, for what depends on the other nodes.
    """

    # How JSON names its failure, and its being unchecked.
    reason: ClassVar[str] = reasons.CONSTRAINT
    # False if `check` only passes or is unknown.
    can_fail: ClassVar[bool] = True
    has_capacity: ClassVar[bool] = False
    # Its counter also counts the instances of other apps, on every node.
    sees_all_hosts: ClassVar[bool] = False

    def check(self, host: Host) -> Outcome:
        return PASS

    def capacity(self, host: Host) -> float:
        """Return how many more instances the node can take. Called only if `has_capacity` is set."""
        return UNMEASURED

    def outcomes(self, nodes: Columns) -> list[Outcome]:
        """Return `check` for each node. Rules that differ from app to app, but check alike, can share the column."""
        return nodes.column(self, self.check)

    def capacities(self, nodes: Columns) -> list[float]:
        """Return `capacity` for each node."""
        return nodes.usage_column(self, self.capacity)

    def missing_ports(self, host: Host) -> tuple[int, ...]:
        """Return the fixed ports for lack of which the node has no capacity."""
        return ()

    @property
    def is_counted(self) -> bool:
        """Whether its filter makes a counter for it."""
        return self.sees_all_hosts

    @property
    def is_limit(self) -> bool:
        """Whether a node that its counter has refused stays refused, however many more instances are placed."""
        return False

    @property
    def spread_field(self) -> str | None:
        """The key of `Request.spread` that its counter starts from, if any."""
        return None

    def as_constraint(self) -> Constraint | None:
        """Return the rule as JSON shows it in `constraints` and `changes`."""
        return None

    def describe(self) -> str:
        """Name the rule in a sentence, as in "the taint gpu:NoSchedule"."""
        return f"the constraint {self}"

    def __str__(self) -> str:
        return str(self.as_constraint() or self.reason)


class Unverifiable(Rule, frozen=True):
    """A check that is unknown on every node, because the input lacks what it needs."""

    name: str


class RuleSet(NamedTuple):
    """All the rules of one app, grouped as the matcher needs them."""

    all: tuple[Rule, ...]
    # Those whose `check` can fail.
    checked: tuple[Rule, ...]
    with_capacity: tuple[Rule, ...]
    counted: tuple[Rule, ...]
    # The names of the `Unverifiable` rules, which are in none of the groups.
    unverifiable: frozenset[str]
    # The reasons among `Host.hard_failures` that do not apply to this app.
    exemptions: frozenset[str]

    @classmethod
    def of(cls, rules: Iterable[Rule], exemptions: Iterable[str]) -> "RuleSet":
        every, checked, with_capacity, counted, unverifiable = [], [], [], [], []
        for rule in dict.fromkeys(rules):
            if isinstance(rule, Unverifiable):
                unverifiable.append(rule.name)
                continue
            every.append(rule)
            if rule.can_fail:
                checked.append(rule)
            if rule.has_capacity:
                with_capacity.append(rule)
            if rule.is_counted:
                counted.append(rule)
        groups = tuple(every), tuple(checked), tuple(with_capacity), tuple(counted)
        return cls(*groups, frozenset(unverifiable), frozenset(exemptions))
