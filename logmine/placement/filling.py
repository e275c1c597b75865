"""The orders in which the matcher hands out instances to hosts that have room."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import cycle

from logmine.placement.app import App
from logmine.placement.counters import InstanceLimit, RuleCounter
from logmine.placement.placements import Counts

# A host's index, and the number of instances that it still has room for.
Slot = list[int]


def fill(
    app: App, indices: list[int], slot_of: Callable[[int], Slot], most: int, counters: list[RuleCounter]
) -> Counts:
    """Place up to `most` instances, trying first the groups of hosts that have the least room."""
    counts: Counts = {}
    if not counters:
        for index, room in map(slot_of, indices):
            counts[index] = min(room, most)
            most -= counts[index]
            if not most:
                break
        return counts
    balances = [(each, domains) for _, each, domains in counters if not isinstance(each, InstanceLimit)]
    limits = [(each, domains) for _, each, domains in counters if isinstance(each, InstanceLimit)]
    per_host = min([app.waiting, *(each.most for each, _ in limits if each.per_host)])
    by_room = _groups(app, indices, slot_of, [domains for _, domains in balances], per_host)
    slots = (map(slot_of, group) for group in by_room)
    groups: Iterable[tuple[Slot, Iterator[Slot]]] = ((next(rest), rest) for rest in slots)
    # Each group gets one instance in a round, until a whole round places none.
    while groups:
        before, remaining = most, []
        for slot, rest in groups:
            if all([each.allows(domains[slot[0]]) for each, domains in balances]):
                while slot and not (slot[1] and all([each.allows(domains[slot[0]]) for each, domains in limits])):
                    slot = next(rest, [])
                if not slot:
                    continue
                slot[1] -= 1
                most -= 1
                _add(slot[0], counts, counters)
                if not most:
                    return counts
            remaining.append((slot, rest))
        groups = remaining if most < before else []
    return counts


def round_robin(slots: Iterable[Slot], hosts: int, most: int, counters: list[RuleCounter]) -> Counts:
    """Give each instance to the next of so many hosts that allows it, going round until none does."""
    counts: Counts = {}
    skipped = 0
    for index, room in cycle(slots):
        skipped += 1
        if counts.get(index, 0) < room and all([each.allows(domains[index]) for _, each, domains in counters]):
            most, skipped = most - 1, 0
            _add(index, counts, counters)
        if not most or skipped == hosts:
            break
    return counts


def _add(index: int, counts: Counts, counters: list[RuleCounter]) -> None:
    counts[index] = counts.get(index, 0) + 1
    for _, counter, domains in counters:
        counter.add(domains[index])


def _groups(
    app: App, indices: list[int], slot_of: Callable[[int], Slot], columns: list[Sequence[str]], per_host: int
) -> list[list[int]]:
    """Group the hosts that have the same domain in each column. The groups with the least room come first."""

    def room(group: list[int]) -> int:
        total = 0
        for index in group:
            total += min(slot_of(index)[1], per_host)
            if total >= app.waiting:
                return app.waiting
        return total

    if not columns:
        return [indices]
    keys: Sequence[object] = columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))
    by_domain: defaultdict[object, list[int]] = defaultdict(list)
    for index in indices:
        by_domain[keys[index]].append(index)
    # With one instance to place, all have the same room.
    return sorted(by_domain.values(), key=room) if app.waiting > 1 else list(by_domain.values())
