"""The wording that the terminal view and the page share."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeVar

from logmine.model import reasons as reason
from logmine.model.diagnosis import Agent, AppDiagnosis, Diagnosis, Fix, Gap, WaitStats
from logmine.model.needs import Needs, Shortfall
from logmine.model.plans import Fit, Headroom, Obstacle
from logmine.model.reasons import in_words
from logmine.model.terms import Terms
from logmine.model.time import clock, format_span, instant, span_between
from logmine.model.waits import WaitReport
from logmine.model.words import amount, counted, listed, with_unit
from logmine.schedulers.registry import SCHEDULERS

Refused = TypeVar("Refused", Agent, Obstacle)

NO_APPS = "No app waits, and none was rejected, in this input."
_DISK_TYPES = {
    "root": "A ROOT disk is the one with the agent's work directory, which all tasks share.",
    "path": "A PATH disk is a separate disk that volumes can share. Free room on other disks does not count.",
    "mount": "A MOUNT disk is a separate disk that one volume takes whole. Free room on other disks does not count.",
}


def terms_of(scheduler: str) -> Terms:
    return SCHEDULERS[scheduler].terms


def span(seconds: float | None) -> str:
    return "-" if seconds is None else format_span(seconds)


def waited(app: AppDiagnosis) -> str:
    return length(app.waited_seconds, app.waiting_since_known) if app.is_stuck else "-"


def length(seconds: float | None, start_known: bool) -> str:
    if seconds is None or not (seconds or start_known):
        return "unknown"
    return span(seconds) if start_known else f"≥ {span(seconds)}"


def unconfirmed(app: AppDiagnosis) -> str:
    return f"not confirmed since {clock(app.confirmed_until)}"


def headline(app: AppDiagnosis) -> str:
    parts = [f"{app.state} {waited(app)}" if waited(app) not in ("-", "unknown") else app.state]
    if app.confirmed_until:
        parts.append(unconfirmed(app))
    if (app.instances_waiting or 0) > 1:
        parts.append(counted(app.instances_waiting or 0, terms_of(app.scheduler).instance))
    if app.queue:
        parts.append(f"queue {app.queue}")
    if app.seconds_since_last_offer is not None:
        parts.append(f"last offer {span(app.seconds_since_last_offer)} ago")
    hosts = sum([agent.hostname is not None for agent in app.agents]) if "agents" not in app.inferred else 0
    on = f" on {counted(hosts, 'host')}" if hosts else ""
    if app.marathon_counters and app.marathon_counters.unused_offers > app.rejections:
        parts.append(f"{counted(app.marathon_counters.unused_offers, 'offer')} declined{on}")
    elif app.times_refused:
        parts.append(f"refused {counted(app.times_refused, 'time')}")
    elif app.rejections:
        parts.append(counted(app.rejections, "rejection") + on)
    return ", ".join(parts)


def amounts(named: dict[str, float]) -> str:
    return ", ".join(f"{with_unit(name, value)} {name}" for name, value in named.items() if value)


def needs(wanted: Needs, scheduler: str) -> str:
    quantity = terms_of(scheduler).quantity
    parts = [quantity(name, value) for name, value in wanted.amounts().items() if value]
    parts += [f"port {port}" for port in wanted.ports]
    return ", ".join(filter(None, [*parts, f"roles {' '.join(wanted.roles)}" if wanted.roles else ""]))


def unchecked(names: Iterable[str]) -> str:
    return ", ".join(map(in_words, names))


def outcome(fix: Fix) -> str:
    """Say how many instances a fix starts, and what is unchecked. No view shows a fix without this."""
    said = f"starts {fix.places:,} of {fix.instances:,}"
    if fix.deep_cut:
        said += ", a deep cut"
    if fix.unchecked:
        said += f"; unchecked: {unchecked(fix.unchecked)}"
    return said


def cautions(fix: Fix) -> list[str]:
    """Say what a fix costs, and what would undo it."""
    said = [f"Caution: {fix.caution}"] if fix.caution else []
    if fix.managed_by:
        said.append(f"Change it in {fix.managed_by} too, which would undo the patch.")
    return said


def fix_details(fix: Fix, as_of: str | None, terms: Terms, most_hosts: int = 5) -> list[str]:
    lines = [outcome(fix)]
    if any(change.what in ("hosts", "larger_hosts") for change in fix.changes):
        return lines
    age, hosts = span_between(instant(fix.offer_time), instant(as_of)), listed(fix.hosts, most_hosts)
    opens = f"opens {counted(len(fix.hosts), terms.host)}: {hosts}" if fix.hosts else f"the input names no {terms.host}"
    if age:
        opens += f" (as {'offered' if terms.has_offers else 'seen'} {span(age)} ago)"
    lines.append(f"{opens}, inferred" if fix.inferred else opens)
    for step in fix.more:
        lower = " and ".join(
            f"{terms.resource(change.what)} {terms.amount(change.what, change.to)}" for change in step.changes
        )
        lines.append(f"{lower} would open {counted(len(step.hosts), terms.host)}")
    return lines


def doubts(answer: Diagnosis | Fit | Headroom | WaitReport) -> list[str]:
    return [f"Cannot tell: {why}." for why in answer.cannot_tell]


def alike(hosts: Sequence[Refused]) -> list[list[Refused]]:
    """Group the hosts that fail in the same way, with those closest to fitting first."""
    groups: defaultdict[object, list[Refused]] = defaultdict(list)
    for host in hosts:
        more = (host.stale, host.has_room, host.other_roles) if type(host) is Agent else ()
        needed = tuple([each.needed for each in host.shortfalls])
        groups[host.reasons, host.constraints, host.rules, host.missing_ports, needed, more].append(host)
    return sorted(
        groups.values(), key=lambda group: (getattr(group[0], "stale", False), len(group[0].reasons), -len(group))
    )


def failures(group: Sequence[Refused], terms: Terms) -> list[str]:
    """Say what is known of each failed check. Amounts are a range over the group."""
    said = list(dict.fromkeys(_failed_check(group, name, terms) for name in group[0].reasons))
    roles = getattr(group[0], "other_roles", ())
    if roles and reason.ROLE not in group[0].reasons:
        said.append(f"more is in the role {listed(roles)}")
    if not said:
        said.append("has room" if getattr(group[0], "has_room", True) else "no reason given")
    if getattr(group[0], "stale", False):
        said.append("not offered lately")
    return said


def _failed_check(group: Sequence[Refused], name: str, terms: Terms) -> str:
    if not terms.has_offers:
        first = group[0]
        if name == reason.MAINTENANCE:
            return "cordoned"
        if name == reason.PORTS and first.missing_ports:
            return f"host ports: {listed([str(port) for port in first.missing_ports])} taken"
        if name in (reason.CONSTRAINT, reason.VOLUME, reason.ADMISSION) and first.rules:
            return "; ".join(first.rules)
        if name == reason.QUEUE_QUOTA:
            return terms.quota
        if name in reason.SHORT_OF.values() or name == reason.OTHER_RESOURCES:
            return _shortage(group, name, terms) or in_words(name)
    return ": ".join(filter(None, (in_words(name), _failure(group, name))))


def _shortage(group: Sequence[Refused], name: str, terms: Terms) -> str:
    parts = []
    for short in group[0].shortfalls:
        if reason.short_of(short.resource) == name and short.needed is not None:
            free = [s.offered or 0.0 for each in group for s in each.shortfalls if s.resource == short.resource]
            most = "at most " if min(free) < max(free) else ""
            left = f"{most}{terms.free_quantity(short.resource, max(free))}" if max(free) > 0 else "none"
            parts.append(f"needs {terms.quantity(short.resource, short.needed)}, {left} free")
    return "; ".join(parts)


def _failure(group: Sequence[Refused], name: str) -> str:
    first, parts = group[0], []
    if name == reason.CONSTRAINT:
        return ", ".join(map(str, first.constraints))
    if name == reason.ROLE and (roles := getattr(first, "other_roles", ())):
        return f"its resources are in {listed(roles)}"
    if name == reason.SCARCE and (gpus := {getattr(each, "offered", {}).get("gpus", 0) for each in group} - {0}):
        return f"has {' to '.join(map(amount, sorted({min(gpus), max(gpus)})))} gpus"
    if name == reason.DISK and not any(short.resource == "disk" for short in first.shortfalls):
        return "too little, or of another type"
    if name == reason.PORTS and first.missing_ports:
        return f"{', '.join(map(str, first.missing_ports))} not offered"
    for short in (short for short in first.shortfalls if reason.short_of(short.resource) == name):
        seen = [s.offered or 0.0 for each in group for s in each.shortfalls if s.resource == short.resource]
        offered = " to ".join(map(amount, sorted({min(seen), max(seen)})))
        which = f"{short.resource} " if name == reason.OTHER_RESOURCES else ""
        parts.append(f"{which}needs {amount(short.needed)}{on_disk(short)}, has {offered}")
    return "; ".join(parts)


def on_disk(short: Shortfall) -> str:
    """Say on which type of disk a persistent volume needs its room."""
    return f" on a {short.volume.upper()} disk" if short.volume else ""


def disk_types(app: AppDiagnosis) -> list[str]:
    """Explain each type of disk that an app's volumes need."""
    logged = [each.volume for agent in app.agents for each in agent.shortfalls if each.volume]
    kinds = dict.fromkeys([*(each.type for each in app.volumes), *logged])
    return [_DISK_TYPES[kind] for kind in kinds if kind in _DISK_TYPES]


def needs_of(app: AppDiagnosis) -> str:
    volumes = [f"a volume of {amount(each.size)} MiB on a {each.type.upper()} disk" for each in app.volumes]
    return ", ".join(filter(None, (needs(app.needs, app.scheduler), *volumes)))


def signs_of_life(diagnosis: Diagnosis) -> list[str]:
    recent = (each for each in diagnosis.signs_of_life if not each.is_overdue)
    return [f"Last sign of life of {each.name}: {clock(each.time)}." for each in recent]


def wait_stats(stats: WaitStats) -> str:
    return f"{stats.count:,} placed; median {span(stats.median)}, p95 {span(stats.p95)}, longest {span(stats.longest)}"


def name_in(has_clusters: bool, cluster: str | None, name: str | None) -> str:
    name = name or "unnamed"
    return f"{cluster}: {name}" if cluster and has_clusters else name


def gap_length(gap: Gap) -> str:
    return span(span_between(instant(gap.start), instant(gap.end)))
