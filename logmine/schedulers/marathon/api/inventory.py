"""What one agent has free, from what it has and what is in use."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.hosts import without
from logmine.model.offers import Attribute, Maintenance, Offer, Range, Resource
from logmine.schedulers.marathon.hosts import is_open

_NAMES = tuple(reason.SHORT_OF)


def subtract(entries: Iterable[Resource], taken: Iterable[Resource], by_role: bool = True) -> list[Resource]:
    """Return the entries less what is taken.

    Without `by_role`, amounts come off the entries in their order, whatever their role and disk.
    """
    amounts: defaultdict[object, float] = defaultdict(float)
    spans = []

    def key(entry: Resource) -> object:
        return (entry.name, entry.role, entry.disk) if by_role else entry.name

    for entry in taken:
        amounts[key(entry)] += entry.scalar or 0.0
        spans += [(each.begin, each.end) for each in entry.ranges or () if entry.name == "ports"]
    left = []
    for entry in entries:
        if entry.ranges and (rest := without([(each.begin, each.end) for each in entry.ranges], spans)):
            left.append(replace(entry, ranges=tuple([Range(*span) for span in rest])))
        elif entry.scalar:
            step = min(entry.scalar, amounts[key(entry)])
            amounts[key(entry)] -= step
            if entry.scalar - step > 1e-6:
                left.append(replace(entry, scalar=round(entry.scalar - step, 3)))
    return left


def _summed(entries: Iterable[Resource], names: Sequence[str]) -> dict[str, float]:
    return {name: round(sum([each.scalar or 0.0 for each in entries if each.name == name], 0.0), 3) for name in names}


class AgentInventory(NamedTuple):
    """One agent's resources: what it has, what is in use, and what is on offer."""

    id: str
    hostname: str
    active: bool
    attributes: list[Attribute]
    domain: Mapping[str, str | None]
    # Over all roles, and by role and disk as far as the caller may see.
    whole: list[Resource]
    total: list[Resource]
    # Likewise. None if the list does not say.
    used: list[Resource] | None
    used_by_role: list[Resource] | None
    offered: list[Resource]
    shows_disks: bool

    def event_keys(self, maintenance: Maintenance | None) -> dict[str, Any]:
        """Return the keys of the agent's `capacity` event."""
        whole, used = _summed(self.whole, _NAMES), _summed(self.used or (), _NAMES)
        names = _NAMES if whole["gpus"] else _NAMES[:3]
        usable = [
            replace(each, reservation=None) for each in self.total if is_open(each) and each.name in (*names, "ports")
        ]
        unreserved = _summed([each for each in usable if each.role == "*"], _NAMES)
        is_simple = unreserved == whole and not any(each.disk for each in usable)
        if self.used_by_role is not None and not is_simple:
            free = subtract(usable, filter(is_open, self.used_by_role))
            free = subtract(free, [each for each in self.used or () if each.ranges])
        else:
            # Use is laid on the unreserved resources first, which most apps depend on.
            free = subtract(sorted(usable, key=lambda each: each.role != "*"), self.used or (), by_role=False)
        guessed = self.used_by_role is None and not is_simple and any(used.values())
        roles = dict.fromkeys(["*", *(each.role or "*" for each in self.total)])
        of_role = {role: [each for each in self.total if each.role == role] for role in roles}
        return {
            "agent_id": self.id or None,
            "hostname": self.hostname,
            "total": {name: whole[name] for name in names},
            "free": None if self.used is None else {n: max(round(whole[n] - used[n], 3), 0.0) for n in names},
            "schedulable": self.active,
            "total_by_role": {role: _summed(entries, names) for role, entries in of_role.items()},
            "total_ports": {
                role: tuple([(r.begin, r.end) for each in entries if each.name == "ports" for r in each.ranges or ()])
                for role, entries in of_role.items()
            },
            "total_disks": tuple(each for each in usable if each.disk) if self.shows_disks else None,
            "on_offer": _summed(self.offered, names),
            "offer": Offer(
                tuple(free), tuple(self.attributes), self.domain.get("region"), self.domain.get("zone"), maintenance
            ),
            "inferred": ("offer",) if guessed else (),
        }
