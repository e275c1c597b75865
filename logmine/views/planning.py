"""`fit` and `capacity` in a terminal."""

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from logmine.model.plans import AppFit, ClusterRoom, Fit, Headroom, Stock
from logmine.model.time import clock, instant, span_between
from logmine.model.words import amount, counted, listed
from logmine.views import phrases
from logmine.views.widgets import and_more, closing_lines, fix_lines, host_groups, indented, section, table, text

_BAR = 20
_SHOWN_FIXES = 4
_MOST_GROUPS = 40


def render_fit(fit: Fit) -> RenderableType:
    several = len({app.cluster for app in fit.apps}) > 1
    parts: list[RenderableType] = []
    if fit.without and fit.apps:
        parts += [text(f"Without {listed(fit.without, 6)}:", "bold"), Text()]
    # Of the many apps of a drain, those that can move take a line each.
    brief = [app for app in fit.apps if fit.without and len(fit.apps) > 1 and app.places >= app.instances]
    if brief:
        rows = [(app.app_id, app.instances, _where(app), phrases.unchecked(app.unchecked)) for app in brief]
        headers = ("app", "instances", "where", "unchecked")[: 3 + any(app.unchecked for app in brief)]
        parts += [table(headers, [row[: len(headers)] for row in rows], ("instances",)), Text()]
    for app in (app for app in fit.apps if not brief or app.places < app.instances):
        parts += [*_of_app(app, fit.as_of, several), Text()]
    if fit.without and not (fit.apps or fit.cannot_tell):
        parts.append(text(f"Nothing has to move from {listed(fit.without)}.", "bold green"))
    closing = closing_lines(fit)
    return Group(*(parts[:-1] if fit.apps and not closing else parts), *closing)


def _where(app: AppFit) -> str:
    return listed([f"{each.instances:,} on {each.hostname}" for each in app.hosts], 8)


def _of_app(app: AppFit, as_of: str | None, names_cluster: bool) -> Iterator[RenderableType]:
    name = ": ".join(filter(None, (app.cluster if names_cluster else None, app.app_id)))
    said = f"{app.places:,} of {counted(app.instances, 'instance')} fit{'s' * (app.instances == 1)}"
    said += f", beside the {app.running:,} running" if app.running else ""
    style = "bold green" if app.places >= app.instances else "bold red"
    yield Text.assemble(text(f"{name}  " if name else "", "bold"), text(said, style))
    yield text(f"each needs {phrases.needs(app.needs)}", "dim")
    if app.immovable:
        yield text(f"It cannot move: {app.immovable}.")
        return
    if app.unchecked:
        yield text(f"unchecked: {phrases.unchecked(app.unchecked)}", "yellow")
    if app.hosts:
        yield from section("Where", indented(text(_where(app))))
    if app.blockers:
        yield from section(f"What stops instance {app.places + 1:,}", *host_groups(app.blockers, "blocked by"))
    if app.fixes:
        yield from section("Fixes, best first", *fix_lines(app.fixes[:_SHOWN_FIXES], as_of, brief=True))
    yield Text()
    yield from map(text, app.notes)
    if (age := span_between(instant(app.oldest_evidence_at), instant(as_of))) is not None:
        yield text(f"As of {clock(as_of)}; the oldest evidence was then {phrases.span(age)} old.", "dim")
    else:
        timeless = "The list has no time, so its age is unknown."
        yield text(f"As of {clock(as_of)}." if app.evidence_is_live else timeless, "dim")


def render_capacity(headroom: Headroom) -> RenderableType:
    parts: list[RenderableType] = []
    for room in headroom.clusters:
        parts += [*([Text()] if parts else []), *_of_cluster(room, len(headroom.clusters) > 1)]
    return Group(*parts, *closing_lines(headroom))


def _of_cluster(room: ClusterRoom, is_named: bool) -> Iterator[RenderableType]:
    name = f"{room.cluster or room.scheduler}: " * is_named
    without = f", without {listed(room.without)}" * bool(room.without)
    yield text(f"{name}{counted(room.overall.hosts, 'host')}{without}", "bold")
    yield _bars("", [room.overall])
    if [role.name for role in room.roles] not in ([], ["*"]):
        yield from section("By role", _bars("role", room.roles))
    if room.groups:
        yield from section(f"By {room.by}", _bars(room.by or "", room.groups[:_MOST_GROUPS]))
        if (rest := len(room.groups) - _MOST_GROUPS) > 0:
            yield and_more(f"{rest:,} more")
    if limited := [queue for queue in room.queues if queue.total]:
        yield from section("Queues that have a maximum", _bars("queue", limited))
    yield Text()
    yield from map(text, phrases.findings(room))
    if room.losses:
        rows = list(map(phrases.loss, room.losses[:_MOST_GROUPS]))
        yield from section("Losses that would leave something without room", table(("loss of", "leaves"), rows))
        if (rest := len(room.losses) - _MOST_GROUPS) > 0:
            yield and_more(f"{rest:,} more")
    elif room.losses is not None:
        yield text(phrases.NO_LOSSES)
    yield from (text(note, "dim") for note in room.notes)


def _bars(header: str, stocks: Sequence[Stock]) -> RenderableType:
    rows = []
    for stock in stocks:
        names = [name for name in stock.free if (stock.total or {}).get(name, 1)]
        for name in names:
            free, total = max(stock.free[name], 0.0), (stock.total or {}).get(name)
            label = [(stock.name or "(none)") * (name == names[0])] * bool(header)
            of_total = [amount(total), _bar(1 - free / total) if total else ""] if stock.total else []
            rows.append((*label, name + " (MiB)" * (name in ("mem", "disk")), amount(free), *of_total))
    columns = ("free", "total", "in use") if stocks[0].total else ("offered",)
    return table((*[header] * bool(header), "resource", *columns), rows, ("free", "total", "offered"))


def _bar(share: float) -> Text:
    used = round(_BAR * min(max(share, 0), 1))
    return Text.assemble(("█" * used, "cyan"), ("░" * (_BAR - used), "dim"), f" {share:4.0%}")
