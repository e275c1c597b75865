"""The wording that the terminal view and the page share."""

from logmine import reasons as reason
from logmine.events import Source
from logmine.support.text import amount, counted, listed
from logmine.support.times import format_span
from logmine.why.model import Agent, AppDiagnosis, Fix, WaitStats
from logmine.why.stats import span_between

NO_APPS = "No app waits, and none was rejected, in this input."
CHECKS = {
    reason.ROLE: "role",
    reason.CONSTRAINT: "constraint",
    reason.RESERVATION: "reservation",
    reason.MAINTENANCE: "maintenance",
    **{name: resource for resource, name in reason.SHORT_OF.items()},
    reason.PORTS: "ports",
    reason.SCARCE: "GPU policy",
    reason.OTHER_RESOURCES: "other resources",
}


def check_name(name: str) -> str:
    return CHECKS.get(name, name)


def span(seconds: float | None) -> str:
    return "-" if seconds is None else format_span(seconds)


def clock(time: str | None) -> str:
    return f"{time[:10]} {time[11:19]} UTC" if time else "an unknown time"


def waited(app: AppDiagnosis) -> str:
    return ("" if app.waiting_since_known or app.waited_seconds is None else "≥ ") + span(app.waited_seconds)


def headline(app: AppDiagnosis) -> str:
    parts = [f"{app.state} {waited(app)}" if app.waited_seconds is not None else app.state]
    if app.queue:
        parts.append(f"queue {app.queue}")
    if app.seconds_since_last_offer is not None:
        parts.append(f"last offer {span(app.seconds_since_last_offer)} ago")
    hosts = sum(agent.hostname is not None for agent in app.agents)
    on = f" on {counted(hosts, 'host')}" if hosts and app.traits.has_offers else ""
    return ", ".join([*parts, counted(app.rejections, "rejection") + on])


def needs(app: AppDiagnosis) -> str:
    wanted = app.needs
    parts = [
        f"{amount(need)} {'MiB ' * (name in ('mem', 'disk'))}{name}" for name, need in wanted.amounts().items() if need
    ]
    parts += [f"port {port}" for port in wanted.ports]
    return ", ".join(parts + ([f"roles {' '.join(wanted.roles)}"] if wanted.roles else []))


def fix_details(fix: Fix, as_of: str | None) -> list[str]:
    age = span_between(fix.offer_time, as_of)
    opens = (
        f"opens {counted(len(fix.hosts), 'host')}: {listed(fix.hosts, 5)}" if fix.hosts else "the input names no host"
    )
    lines = [opens + ("" if age is None else f" (as offered {span(age)} ago)") + (", inferred" if fix.inferred else "")]
    for step in fix.more:
        lower = " and ".join(f"{change.what} {amount(change.to)}" for change in step.changes)
        lines.append(f"{lower} would open {counted(len(step.hosts), 'host')}")
    if fix.unchecked:
        lines.append(f"still unchecked: {', '.join(map(check_name, fix.unchecked))}")
    return lines


def failure(agent: Agent, name: str, others: list[Agent] | None = None) -> str:
    """What is known of one failed check. Amounts are a range over `others`, which fail alike."""
    if name == reason.CONSTRAINT:
        return ", ".join(map(str, agent.constraints))
    if name == reason.PORTS:
        return ", ".join(map(str, agent.missing_ports)) + " not offered" * bool(agent.missing_ports)
    parts = []
    for short in agent.shortfalls:
        if reason.short_of(short.resource) == name:
            seen = [
                s.offered or 0.0 for each in others or [agent] for s in each.shortfalls if s.resource == short.resource
            ]
            offered = " to ".join(map(amount, sorted({min(seen), max(seen)})))
            which = f"{short.resource} " if name == reason.OTHER_RESOURCES else ""
            parts.append(f"{which}needs {amount(short.needed)}, has {offered}")
    return "; ".join(parts)


def where(source: Source) -> str:
    return source.input + ("" if source.line is None else f":{source.line}")


def wait_stats(stats: WaitStats) -> str:
    return f"{stats.count:,} placed; median {span(stats.median)}, p95 {span(stats.p95)}, longest {span(stats.longest)}"
