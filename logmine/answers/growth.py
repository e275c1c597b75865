"""How many more agents of the commonest size would start the waiting apps."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import cycle, islice

from msgspec.structs import replace

from logmine.answers.fit import as_seen_by
from logmine.model import reasons as reason
from logmine.model.hosts import Host
from logmine.model.plans import Growth, Unhelped
from logmine.placement.matcher import Matcher
from logmine.placement.tallies import Limit
from logmine.schedulers.shared.tracker import Demand

MOST_NEW_AGENTS = 20_000
_MOST_KINDS = 32
UNKNOWN_NEEDS = "UnknownNeeds"


def _commonest(hosts: Sequence[Host]) -> tuple[dict[str, float], list[Host]]:
    """Its size, and one host of that size for each set of attributes and roles."""
    by_size: defaultdict[tuple[tuple[str, float], ...], list[Host]] = defaultdict(list)
    for host in hosts:
        if host.total:
            names = dict.fromkeys(name for amounts in host.total.amounts.values() for name in amounts)
            by_size[tuple((name, round(host.total.free(name, None), 3)) for name in names)].append(host)
    size = max(by_size, key=lambda size: (len(by_size[size]), size))
    kinds = {(str(host.attributes), str(host.total and host.total.amounts)): host for host in reversed(by_size[size])}
    return dict(size), list(reversed(kinds.values()))[:_MOST_KINDS]


def _copies(kinds: Sequence[Host], count: int) -> list[Host]:
    return [
        replace(host, name=f"new agent {number}", room=host.total or host.room, barred=frozenset())
        for number, host in enumerate(islice(cycle(kinds), count), 1)
    ]


def _left_waiting(demands: Sequence[Demand], hosts: list[Host], in_turns: bool) -> list[Demand]:
    """`in_turns`: each host goes round the apps, one instance at a time, as an offer is passed round."""
    demands = list(demands)
    for index in range(len(hosts)) if in_turns else ():
        host, asking = [hosts[index]], [number for number, demand in enumerate(demands) if demand.app.waiting]
        while asking:
            number = asking.pop(0)
            demand = demands[number]
            if demand.app.waiting and Matcher(host).open_hosts(demand.app) and Matcher(host).place(demand.app).total:
                app, host = Matcher(host).after(demand.app, {0: 1})
                demands[number] = replace(demand, app=app)
                asking.append(number)
        hosts = [*hosts[:index], *host, *hosts[index + 1 :]]
    for number, demand in enumerate(demands):
        if demand.app.waiting:
            counts = Matcher(as_seen_by(demand, hosts)).place(demand.app).counts
            app, hosts = Matcher(hosts).after(demand.app, counts)
            demands[number] = replace(demand, app=app)
    return [demand for demand in demands if demand.app.waiting]


def _fewest(demands: Sequence[Demand], hosts: list[Host], kinds: Sequence[Host], in_turns: bool) -> int:
    # GROUP_BY can let a new agent open the old ones, so only without it are those filled once and for all.
    if not any(type(tally) is not Limit for each in demands for tally in each.app.tallies(each.app.readings()[0])):
        demands, hosts = _left_waiting(demands, hosts, in_turns=False), []

    def is_enough(count: int) -> bool:
        return not _left_waiting(demands, [*hosts, *_copies(kinds, count)], in_turns and not hosts)

    enough = 0
    while enough < MOST_NEW_AGENTS and not is_enough(enough):
        enough = min(2 * enough or 1, MOST_NEW_AGENTS)
    return bisect_left(range(enough), True, enough // 2, key=is_enough)


def growth(hosts: list[Host], demands: Mapping[str, Demand]) -> Growth:
    """The order of the offers decides how tightly apps pack, so this is the most over several orders."""
    size, kinds = _commonest(hosts)
    useful = [
        kind
        for kind in kinds
        if any(Matcher(_copies([kind], 1)).place(replace(c.app, spread={})).total for c in demands.values())
    ]
    kinds = useful or kinds[:1]
    helped, unhelped = [], []
    for name, demand in demands.items():
        new = _copies(kinds, min(demand.app.waiting * len(kinds), MOST_NEW_AGENTS))
        matcher = Matcher([*as_seen_by(demand, hosts), *new])
        placement = matcher.place(demand.app)
        if demand.app.amounts and placement.total >= demand.app.waiting:
            helped.append(demand)
            continue
        app, left = matcher.after(demand.app, placement.counts)
        stop = min(Matcher(left[len(hosts) :]).stops(app), key=lambda stop: len(stop.reasons))
        unhelped.append(Unhelped(name, reason.in_order(stop.reasons) if demand.app.amounts else (UNKNOWN_NEEDS,)))
    helped.sort(key=lambda demand: max(need / (size.get(name) or 1) for name, need in demand.app.amounts.items()))
    orders = [(order, turns) for order in (helped, helped[::-1]) for turns in (False, True)][
        : 4 if len(helped) > 1 else 1
    ]
    count = max(_fewest(order, hosts, kinds, turns) for order, turns in orders)
    return Growth(count, size, [kind.name for kind in kinds[:count]], unhelped)
