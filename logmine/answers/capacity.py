"""What a cluster has free, what is stranded, and what the waiting apps lack."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product

from msgspec.structs import replace

from logmine.answers.clusters import Clusters, Present
from logmine.answers.drain import Drain, chosen_hosts, needs_of
from logmine.answers.more_hosts import more_hosts
from logmine.answers.why import longest_wait_first
from logmine.cluster.coverage import AsOf
from logmine.cluster.state import Detail
from logmine.errors import SettingError
from logmine.model import reasons as reason
from logmine.model.diagnosis import AppDiagnosis
from logmine.model.hosts import Host, NodeResources
from logmine.model.plans import Amounts, ClusterRoom, Headroom, Largest, Loss, Stock, Stranded, Wanted
from logmine.model.terms import Terms
from logmine.model.words import counted, listed, natural, with_unit
from logmine.schedulers.registry import SCHEDULERS
from logmine.schedulers.shared.state import SchedulerState

# With less than this of one, a host's other resource is of no use.
_LEAST = {"cpus": 0.1, "mem": 32.0}
_LOCATIONS = ("zone", "rack", "rack_id")


def headroom(
    known: Clusters, present: Present, by: str | None = None, without: Sequence[str] | None = None
) -> Headroom:
    """Return the room of each cluster. `without` is None where there is no time to try the loss of each host."""
    every = known.all(not present.is_followed)
    clusters, lost = [], chosen_hosts([each.state for each in every], without or ())
    for cluster in every:
        state, as_of = cluster.state, known.as_of(cluster, present)
        if not state.has_better_source() and state.hosts():
            apps = cluster.diagnose(as_of, Detail(with_fixes=False, in_full=False))
            stuck = sorted((app for app in apps if app.is_stuck), key=longest_wait_first)
            drain = None if without is None else Drain(state, lost)
            clusters.append(_of_cluster(cluster.name, cluster.scheduler, state, drain, stuck, as_of, by))
    if by and clusters and not any(group.name is not None for each in clusters for group in each.groups):
        hosts = (host for cluster in every for host in cluster.state.hosts())
        names = sorted({name for host in hosts for name in host.attributes or ()})
        there = listed(["hostname", *names], 20)
        raise SettingError(f"--by {by}: the input shows no such attribute or label; there are {there}")
    notes, doubts = list(known.notes()), list(known.incomplete_input_warnings())
    return Headroom(as_of=known.latest_time(present).text, clusters=clusters, notes=notes, cannot_tell=doubts)


def _added(parts: Iterable[Mapping[str, float]]) -> Amounts:
    total: defaultdict[str, float] = defaultdict(float)
    for amounts in parts:
        for name, amount in amounts.items():
            total[name] += amount
    return {name: round(total[name], 3) for name in (*reason.SHORT_OF, *sorted(total)) if name in total}


def _stock(name: str | None, hosts: Sequence[Host], role: str | None = None) -> Stock:
    def parts(rooms: Iterable[NodeResources | None]) -> Iterator[Mapping[str, float]]:
        for room in filter(None, rooms):
            yield from (amounts for each, amounts in room.amounts.items() if role in (None, each))
            yield from ({"disk": disk.size} for disk in room.disks or () if role in (None, disk.role))

    total = _added(parts(host.total for host in hosts)) if hosts and hosts[0].total else None
    free = _added([dict.fromkeys(total or _LEAST, 0.0), *parts(host.room for host in hosts)])
    return Stock(name, len(hosts), free, total)


def _location(host: Host, by: str | None) -> dict[str, str]:
    values = {name: host.attribute(name) for name in filter(None, (*_LOCATIONS, by)) if name != "hostname"}
    return {name: value for name, value in values.items() if value}


def _set_aside(tainted: Sequence[Host], terms: Terms) -> Iterator[str]:
    """Yield a note on the room behind each set of taints, which only pods that tolerate them can use."""
    by_taints: defaultdict[str, list[Host]] = defaultdict(list)
    for host in tainted:
        by_taints[listed(sorted(map(str, host.taints)))].append(host)
    for taints, own in sorted(by_taints.items()):
        free = _stock(None, own).free
        amounts = listed(
            [f"{with_unit(name, free[name])} {name}" for name in ("cpus", "mem", "gpus") if free.get(name)]
        )
        names = listed([host.name or "" for host in own])
        yield f"Set aside by {taints}: {counted(len(own), terms.host)} ({names}), with {amounts or 'nothing'} free."


def _of_cluster(
    cluster: str | None,
    scheduler: str,
    state: SchedulerState,
    drain: Drain | None,
    stuck: list[AppDiagnosis],
    as_of: AsOf,
    by: str | None,
) -> ClusterRoom:
    has_totals, terms = bool(state.hosts()[0].total), SCHEDULERS[scheduler].terms
    every = drain.left_of(state.hosts()) if drain else state.hosts()
    hosts = [host for host in every if not (host.hard_failures or host.taints)]
    notes = [] if has_totals else [f"Totals are unknown: {state.totals_advice}."]
    if closed := [host.name or "" for host in every if host.hard_failures]:
        closed_as = "inactive or in maintenance" if terms.has_offers else "cordoned"
        notes.append(f"Left out, as {closed_as}: {counted(len(closed), terms.host)} ({listed(closed)}).")
    notes += _set_aside([host for host in every if host.taints and not host.hard_failures], terms)
    of_role: defaultdict[str, list[Host]] = defaultdict(list)
    of_value: defaultdict[str | None, list[Host]] = defaultdict(list)
    for host in hosts:
        for role in (host.total or host.room).amounts:
            of_role[role].append(host)
        if by:
            of_value[host.attribute(by)].append(host)
    each_host = [replace(_stock(host.name, [host]), location=_location(host, by)) for host in hosts]
    overall = _stock(None, hosts)
    waiting = [Wanted(app.app_id, app.instances_waiting or 1, app.needs) for app in stuck]
    displaced = drain.placement_requests() if drain else {}
    waiting += [Wanted(name, each.app.waiting, needs_of(each.app)) for name, each in displaced.items()]
    wanted = _added(
        {name: need * app.instances for name, need in app.needs.amounts().items() if need} for app in waiting
    )
    accepted = [app.needs.roles for app in waiting]
    if None in accepted:
        usable = overall.free
    else:
        usable = _added(_stock(None, hosts, role).free for role in set().union(*filter(None, accepted)))
    pressure = Counter({name: need / max(usable.get(name, 0.0), 1e-9) for name, need in wanted.items()})
    if unsized := [app.app_id for app in waiting if app.app_id and not app.needs.amounts()]:
        notes.append(f"The input does not show the needs of {listed(unsized)}.")
    named = {app.app_id for app in stuck if has_totals}
    requests = (
        {app: request for app, request in state.placement_requests(as_of).items() if app in named} if named else {}
    )
    for name, each in displaced.items():
        more = requests[name].app.waiting if name in requests else 0
        requests[name] = replace(each, app=replace(each.app, waiting=each.app.waiting + more))
    values = sorted(of_value, key=lambda value: (value is None, natural(value)))
    losses = _losses(drain, every, by, terms, notes) if drain and has_totals else None
    return ClusterRoom(
        cluster=cluster,
        scheduler=scheduler,
        overall=overall,
        roles=[_stock(role, members, role) for role, members in sorted(of_role.items())],
        by=by,
        groups=[_stock(value, of_value[value]) for value in values],
        queues=[Stock(queue.queue, 0, queue.free or {}, queue.total or {}) for queue in state.queues()],
        largest=list(_largest(hosts)),
        stranded=list(_stranded(each_host)),
        waiting=waiting,
        wanted=wanted,
        runs_out_first=next((name for name, _ in pressure.most_common(1)), None),
        more_agents=more_hosts(every, requests) if requests and every else None,
        hosts=each_host,
        without=drain.lost if drain else [],
        losses=losses,
        notes=notes,
    )


def _losses(drain: Drain, hosts: list[Host], by: str | None, terms: Terms, notes: list[str]) -> list[Loss] | None:
    """Try the loss of each host and group, and add to `notes`. Return None if the input cannot show the result."""
    notes += [f"More may have to move than is counted here, since {doubt}." for doubt in drain.doubts()]
    notes += [f"{each.name} cannot move: {each.fixed}." for each in drain.moves if each.fixed]
    if drain.homeless():
        return None
    groups: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for field, host in product(filter(None, dict.fromkeys((by, "hostname"))), hosts):
        if host.name and (value := host.attribute(field)) is not None:
            groups[field, value].append(host.name)
    losses, untried = drain.losses(groups)
    if untried:
        notes.append(
            f"There was no time to try the loss of {counted(untried, terms.host)}; use fit --without for those."
        )
    unknown = [host.name for host in hosts if host.name and drain.mover.unexplained(host.name) != {}]
    if unknown:
        lacks = f"the input does not list all that runs on {listed(unknown, 3)}"
        notes.append(f"If a {terms.host} fails, more apps may lack room than are named here: {lacks}.")
    return losses if losses or not (unknown or untried) else None


def _largest(hosts: Sequence[Host]) -> Iterator[Largest]:
    """Yield the hosts with the most cpus and the most memory that any app can use: unreserved, and with no taint."""
    rooms = [(host.name, host.room.amounts.get("*", {})) for host in hosts if not host.taints]
    usable = [
        (name, free) for name, free in rooms if all(free.get(each, 0.0) >= least for each, least in _LEAST.items())
    ]
    for most, other in (("cpus", "mem"), ("mem", "cpus")) if usable else ():
        name, free = max(usable, key=lambda room: (room[1][most], room[1][other]))
        yield Largest(most, name, _added([free]))


def _stranded(hosts: Sequence[Stock]) -> Iterator[Stranded]:
    for resource, other in (("mem", "cpus"), ("cpus", "mem")):
        left = {host.name: host.free.get(resource, 0.0) for host in hosts if host.free.get(other, 0.0) < _LEAST[other]}
        if names := [name for name in sorted(left, key=lambda name: -left[name]) if left[name] > 0]:
            yield Stranded(resource, round(sum(left[name] for name in names), 3), len(names), other, names)
