"""The parts of a verdict that every scheduler shares."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from logmine.model import reasons as reason
from logmine.model.diagnosis import Agent
from logmine.model.events import Source
from logmine.model.hosts import Host
from logmine.model.needs import Shortfall
from logmine.model.words import amount, listed, with_unit
from logmine.placement.app import App, NodeFailure, Quota
from logmine.placement.matcher import quota_room

# A shorter wait for an offer is ordinary.
LONG_WAIT_SECONDS = 60
LEADER_GONE = "leader_gone"

_CAUSE_OF_QUOTA = {
    reason.APPLICATION_LIMIT: "application_limit",
    reason.QUEUE_QUOTA: "queue_quota",
    reason.USER_QUOTA: "user_quota",
    reason.GROUP_QUOTA: "group_quota",
}


class Verdict(NamedTuple):
    cause: str
    sentence: str

    def adding(self, remarks: Iterable[str | None]) -> "Verdict":
        return Verdict(self.cause, "; ".join([self.sentence.removesuffix("."), *filter(None, remarks)]) + ".")

    def as_aside(self) -> str:
        return f"also, {self.sentence[0].lower()}{self.sentence[1:-1]}"


def failing(hosts: Sequence[NodeFailure], name: str) -> list[NodeFailure]:
    return [host for host in hosts if name in host.reasons]


def judged_host(
    stop: NodeFailure, time: str | None, unchecked: tuple[str, ...], offered: dict[str, float], source: Source
) -> Agent:
    """The row of a host on which the matcher, and not the scheduler, has found what stops an app."""
    failed = reason.in_order(stop.reasons)
    findings = failed, stop.short, stop.constraints, stop.missing_ports
    return Agent(stop.host, None, time, *findings, unchecked, failed, offered, source, has_room=not failed)


def nearest_misses(hosts: Sequence[NodeFailure]) -> dict[str, tuple[Shortfall, str | None]]:
    """For each resource that some host lacks, the most that one of those has, and which host that is."""
    best: dict[str, tuple[Shortfall, str | None]] = {}
    for host in hosts:
        for each in host.short:
            if each.resource not in best or (each.offered or 0) > (best[each.resource][0].offered or 0):
                best[each.resource] = each, host.host
    return best


def shortage(hosts: Sequence[NodeFailure]) -> str:
    """`cpus (needs 4, the best offer is 2 on b1)`, for each resource that some host lacks."""
    best, lacking = nearest_misses(hosts), Counter(each.resource for host in hosts for each in host.short)
    parts = []
    for name, count in lacking.most_common():
        each, host_name = best[name]
        need = "" if each.needed is None else f"needs {amount(each.needed)}, "
        where = f" on {host_name}" if host_name and count == len(hosts) else ""
        most = f"at most {amount(each.offered)} free{where}" if each.offered else "none free"
        share = "" if count == len(hosts) else f" on {count} of them"
        parts.append(f"{name} ({need}{most}{share})")
    unmeasured = [name for name, failed in reason.SHORT_OF.items() if name not in best and failing(hosts, failed)]
    return listed([*parts, *unmeasured]) or "resources"


def lack_of_space(app: App, hosts: Sequence[Host], stops: Sequence[NodeFailure]) -> Verdict:
    """Why no host has room for one instance. `hosts` have their totals."""
    lacking = shortage([stop for stop in stops if stop.is_short])
    if too_big := too_big_for(app, hosts):
        return too_big
    usable = [host for host in hosts if reason.MAINTENANCE not in host.hard_failures]
    if all(sum(app.free(host, name) for host in usable) >= need for name, need in app.amounts.items()):
        pieces = f"the nodes have enough together, but each too little {lacking}"
        return Verdict("fragmented", f"The free room is in pieces: {pieces}.")
    return Verdict("cluster_full", f"The cluster is full: no node has room, with too little {lacking}.")


def too_big_for(app: App, hosts: Sequence[Host]) -> Verdict | None:
    wanted = {name: need for name, need in app.amounts.items() if need}
    sizes = []
    for host in hosts:
        sizes.append(size := host.total.summed() if host.total else wanted)
        if all(size.get(name, 0) >= need for name, need in wanted.items()):
            return None
    most = {name: max((size.get(name, 0.0) for size in sizes), default=0.0) for name in wanted}
    over = [
        f"{with_unit(n, need)} {n} (the largest has {amount(most[n])})" for n, need in wanted.items() if need > most[n]
    ]
    needs = listed(over) or listed([f"{with_unit(name, need)} {name}" for name, need in wanted.items()]) + " together"
    return Verdict("too_big", f"It is too big for any host, even an empty one: it needs {needs}.") if hosts else None


def held_by_quotas(app: App) -> Iterator[Verdict]:
    binding = [quota for quota in app.quotas if not quota_room(quota, app.amounts)]
    for quota in sorted(binding, key=lambda each: list(_CAUSE_OF_QUOTA).index(each.reason)):
        said = f"It is held by {quota.name}"
        if quota.free is None:
            said += f", which is {quota.limit['applications']:g}" if quota.limit else ""
        else:
            short = [name for name, need in app.amounts.items() if quota.free.get(name, need) < need]
            said += f": too little {listed([_usage(quota, name, app.amounts[name]) for name in short])}"
        yield Verdict(_CAUSE_OF_QUOTA[quota.reason], f"{said}.")


def _usage(quota: Quota, name: str, need: float) -> str:
    free, limit = (quota.free or {})[name], (quota.limit or {}).get(name)
    left = f"{amount(max(free, 0))} left" if limit is None else f"{amount(limit - free)} of {amount(limit)} in use"
    return f"{name} (needs {amount(need)}, {left})"
