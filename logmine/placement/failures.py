"""What keeps an instance off a node, and phrases that sum that up over several nodes."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from logmine.model import reasons as reason
from logmine.model.needs import Constraint, Shortfall
from logmine.model.words import amount, counted, listed
from logmine.placement.rules import Rule

_NAMED_NODES = 3


class NodeFailure(Struct, frozen=True, gc=False):
    """Every check that one more instance fails on one node. With no reasons, it fits."""

    # None: one or more nodes that the input does not name. Empty: exactly one.
    host: str | None
    reasons: frozenset[str]
    short: tuple[Shortfall, ...] = ()
    missing_ports: tuple[int, ...] = ()
    constraints: tuple[Constraint, ...] = ()
    # Empty if the failure comes from the scheduler's own words, and not from the matcher.
    rules: tuple[Rule, ...] = ()

    @property
    def is_short(self) -> bool:
        return bool(self.short) or not self.reasons.isdisjoint(reason.SHORT_OF.values())

    def rules_in_words(self) -> tuple[str, ...]:
        """Return the rules that it fails, apart from those about ports, which `missing_ports` has."""
        named = (reason.CONSTRAINT, reason.VOLUME, reason.ADMISSION)
        return tuple(dict.fromkeys([rule.describe() for rule in self.rules if rule.reason in named]))


def name_nodes(failures: Sequence[NodeFailure], noun: str = "node", unknown: str = "some nodes") -> str:
    """Name up to three nodes and count the rest. Return `unknown` if not even their number is known."""
    names = [each.host for each in failures[:_NAMED_NODES] if each.host]
    if any(each.host is None for each in failures):
        return unknown
    if len(names) < min(len(failures), _NAMED_NODES):
        return counted(len(failures), noun)
    if len(failures) > _NAMED_NODES:
        names.append(f"{len(failures) - _NAMED_NODES:,} more")
    return listed(names)


def is_one_node(failures: Sequence[NodeFailure]) -> bool:
    return len(failures) == 1 and failures[0].host is not None


def missing_ports(failures: Sequence[NodeFailure], asked: Sequence[int] = ()) -> str:
    """List the ports that some node lacks. If no failure names one, list those that were `asked` for."""
    ports = {port for each in failures for port in each.missing_ports} or set(asked)
    return listed([str(port) for port in sorted(ports)])


def nearest_misses(failures: Sequence[NodeFailure]) -> dict[str, tuple[Shortfall, str | None]]:
    """For each resource that some node lacks, return the smallest shortfall and the node that has it."""
    best: dict[str, tuple[Shortfall, str | None]] = {}
    for failure in failures:
        for each in failure.short:
            if each.resource not in best or (each.offered or 0) > (best[each.resource][0].offered or 0):
                best[each.resource] = each, failure.host
    return best


def unmeasured_shortages(failures: Sequence[NodeFailure]) -> list[str]:
    """Return the resources that some node is said to lack, with no amount given for any node."""
    measured = {each.resource for failure in failures for each in failure.short}
    reasons = set[str]().union(*(failure.reasons for failure in failures))
    return [name for name, failed in reason.SHORT_OF.items() if failed in reasons and name not in measured]


def shortage(failures: Sequence[NodeFailure]) -> str:
    """Describe each resource that some node lacks, as in `cpus (needs 4, at most 2 free on b1)`."""
    best = nearest_misses(failures)
    lacking = Counter(each.resource for failure in failures for each in failure.short)
    parts = []
    for name, count in lacking.most_common():
        short, node = best[name]
        need = "" if short.needed is None else f"needs {amount(short.needed)}, "
        most = f"at most {amount(short.offered)} free" if short.offered else "none free"
        if count < len(failures):
            most += f" on {count} of them"
        elif node and short.offered:
            most += f" on {node}"
        parts.append(f"{name} ({need}{most})")
    return listed([*parts, *unmeasured_shortages(failures)]) or "resources"
