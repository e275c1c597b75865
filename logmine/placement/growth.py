"""How many more hosts of the commonest size would start some apps."""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import product

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.hosts import Host
from logmine.placement.app import App
from logmine.placement.matcher import Matcher
from logmine.placement.placements import Placement
from logmine.placement.request import EPSILON

MOST_NEW_HOSTS = 20_000
_MOST_KINDS = 32
# A new host is taken for full once so many apps in a row find no room on it.
_MOST_MISSES = 100
# Failures that a new copy of a host would not have.
_TEMPORARY = frozenset((reason.MAINTENANCE, reason.INACTIVE, reason.NODE_RESERVED, reason.NO_REASON))


def commonest(hosts: Sequence[Host]) -> tuple[dict[str, float], list[int]]:
    """Return the commonest size of host, and the index of one such host for each set of attributes and roles."""
    by_size: defaultdict[tuple[tuple[str, float], ...], list[int]] = defaultdict(list)
    for index, host in enumerate(hosts):
        if host.total and host.total.amounts:
            by_size[tuple(host.total.summed().items())].append(index)
    size = max(by_size, key=lambda size: (len(by_size[size]), size), default=())
    kinds: dict[object, int] = {}
    for index in sorted(by_size[size], key=lambda index: bool(hosts[index].hard_failures)):
        kinds.setdefault(hosts[index].kind(), index)
    return dict(size), list(kinds.values())[:_MOST_KINDS]


def common_hosts(hosts: Sequence[Host]) -> list[Host]:
    return [hosts[index] for index in commonest(hosts)[1]]


def copy_of(host: Host, number: int) -> Host:
    """Return a new host that is set up like this one, and runs only its daemons."""
    # What the scheduler said of the host still holds, unless its name or its instances were the reason.
    lasting = {c: holds for c, holds in host.verdicts.items() if not c.counts_instances and "hostname" not in c.field}
    room = host.total or host.room
    return replace(
        host.renamed(f"new host {number}"),
        room=room.with_pods(host.daemons) if host.daemons else room,
        hard_failures=host.hard_failures - _TEMPORARY.union(reason.SHORT_OF.values()),
        unchecked=host.unchecked - {reason.IN_USE},
        verdicts=lasting,
        guessed=False,
    )


def copies(kinds: Sequence[Host], count: int) -> list[Host]:
    return [copy_of(kinds[number % len(kinds)], number + 1) for number in range(min(count, MOST_NEW_HOSTS))]


def useful_kinds(app: App, kinds: Sequence[Host]) -> list[int]:
    """Return the indices of the kinds of host of which an empty one could take an instance."""
    matcher = Matcher(copies(kinds, len(kinds)))
    return matcher.with_room(app) if app.sees_all_hosts else matcher.open_hosts(replace(app, spread={}))


def fewest_more(app: App, known: Matcher, kinds: Sequence[Host]) -> tuple[int, set[str]] | None:
    """Return how many copies of `kinds`, added in turn, start every instance, and what is unchecked on them."""
    if not kinds or not app.amounts:
        return None

    @cache
    def trial(count: int) -> tuple[Matcher, Placement]:
        matcher = known.with_more(copies(kinds, count))
        return matcher, matcher.place(app)

    most = min(app.waiting * len(kinds), MOST_NEW_HOSTS)
    if trial(most)[1].total < app.waiting:
        return None
    count = bisect_left(range(most), True, key=lambda count: trial(count)[1].total >= app.waiting)
    matcher, placement = trial(count)
    return count, matcher.unchecked(app, placement, ())


class PendingWorkload:
    """One app in a packing. `view` gives a host with what the scheduler said of this app there, if it said any."""

    def __init__(self, app: App, view: Callable[[Host], Host] | None, kinds: Sequence[Host]) -> None:
        self.app, self.view = app, view
        self.kinds = copies([view(kind) for kind in kinds], len(kinds)) if view else []
        # Placing one instance can open a host that was closed.
        self.balances = not all(each.is_limit for each in app.rules.counted)


class _Packing:
    def __init__(self, known: Matcher, workloads: Sequence[PendingWorkload], kinds: Sequence[Host]) -> None:
        self._known, self._kinds, self._old = known, kinds, len(known.hosts)
        self._apps = {workload: workload.app for workload in workloads}
        self._shared = known.with_more([])
        self._hosts = self._shared.hosts
        # The matchers of the waiting apps that count pods on all hosts, and have a view of their own.
        self._own: dict[PendingWorkload, Matcher] = {}

    def _seen(self, workload: PendingWorkload, index: int) -> Host:
        host = self._hosts[index]
        if workload.view is None:
            return host
        if index < self._old:
            return workload.view(host)
        kind = workload.kinds[(index - self._old) % len(self._kinds)]
        return replace(host, verdicts=kind.verdicts, hard_failures=kind.hard_failures)

    def _all_hosts(self, workload: PendingWorkload) -> Matcher:
        """Return a matcher that has all hosts as they are now, as the app sees them."""
        if workload.view is None:
            return self._shared
        if workload not in self._own:
            self._own[workload] = self._known.with_hosts({at: self._seen(workload, at) for at in range(self._old)})
        matcher = self._own[workload]
        for index, host in enumerate(self._hosts):
            if index == len(matcher.hosts):
                matcher.append(self._seen(workload, index))
            elif host.room is not matcher.hosts[index].room:
                matcher.take(index, host.room)
        return matcher

    def _offer(self, workload: PendingWorkload, indices: Sequence[int], most: int | None = None) -> bool:
        """Place what fits of one app on these hosts. Return whether anything did."""
        app = self._apps[workload]
        if len(indices) == len(self._hosts) and (workload.view is None or app.sees_all_hosts):
            matcher = self._all_hosts(workload)
        else:
            matcher = Matcher([self._seen(workload, index) for index in indices])
        if counts := matcher.place(app, most).counts:
            self._apps[workload] = matcher.after(app, counts)[0] if app.rollout else matcher.rest_of(app, counts)
        if not self._apps[workload].waiting:
            self._own.pop(workload, None)
        for at, count in counts.items():
            self._shared.take(indices[at], app.reserve(self._hosts[indices[at]].room, count))
        return bool(counts)

    def _fill(self, waiting: deque[PendingWorkload], in_turns: bool) -> bool:
        """Fill the newest host. With `in_turns`, the apps get one instance each in turn, as they can from an offer."""
        last, misses, placed = len(self._hosts) - 1, list[PendingWorkload](), False
        while waiting and (len(misses) < _MOST_MISSES or not placed):
            workload, host = waiting.popleft(), self._hosts[last]
            app = self._apps[workload]
            has_room = all(app.free(host, name) >= need - EPSILON for name, need in app.amounts.items())
            indices = range(last + 1) if app.sees_all_hosts else [last]
            if not (has_room and self._offer(workload, indices, 1 if in_turns else None)):
                misses.append(workload)
                continue
            placed = True
            # An instance on the new host can open the old ones.
            if workload.balances and self._apps[workload].waiting:
                self._offer(workload, range(last + 1 if app.sees_all_hosts else last))
            if self._apps[workload].waiting and in_turns:
                waiting.append(workload)
            elif self._apps[workload].waiting:
                waiting.appendleft(workload)
        waiting.extendleft(reversed(misses))
        return placed

    def needed(self, in_turns: bool) -> int:
        # In a full cluster, the sums alone rule out most hosts.
        sums = [host.room.summed() for host in self._hosts]
        for workload, app in self._apps.items():
            indices: Sequence[int] = range(self._old)
            if workload.view and not (workload.balances or app.sees_all_hosts):
                for name, need in app.amounts.items():
                    indices = [index for index in indices if sums[index].get(name, need) >= need - EPSILON]
            self._offer(workload, indices)
        waiting, idle = deque(workload for workload, app in self._apps.items() if app.waiting), 0
        while waiting and idle < len(self._kinds) and (count := len(self._hosts) - self._old) < MOST_NEW_HOSTS:
            self._shared.append(copy_of(self._kinds[count % len(self._kinds)], count + 1))
            idle = 0 if self._fill(waiting, in_turns) else idle + 1
        return len(self._hosts) - self._old - idle


def hosts_needed(
    known: Matcher, workloads: Sequence[PendingWorkload], kinds: Sequence[Host], size: Mapping[str, float]
) -> int:
    """Return how many more hosts start all the apps. It is the most over several orders of the apps."""
    small_first = sorted(
        workloads, key=lambda a: max(need / (size.get(name) or 1) for name, need in a.app.amounts.items())
    )
    orders = list(product((small_first, small_first[::-1]), (False, True)))[: 4 if len(workloads) > 1 else 1]
    return max(_Packing(known, order, kinds).needed(in_turns) for order, in_turns in orders)
