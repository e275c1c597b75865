"""`fit` and `capacity` in a terminal."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace
from rich.console import Group, RenderableType
from rich.text import Text

from logmine.model.plans import AppFit, ClusterRoom, Fit, Headroom, Stock
from logmine.model.terms import Terms
from logmine.model.time import clock, instant, span_between
from logmine.model.words import amount, counted, listed
from logmine.views import capacity_phrases, phrases
from logmine.views.drain import render_drain, verdict_on_drain
from logmine.views.widgets import (
    and_more,
    closing_lines,
    fix_lines,
    host_groups,
    indented,
    section,
    sentence,
    table,
    text,
)

_BAR = 20
_SHOWN_FIXES = 4
_MOST_GROUPS = 40


def render_fit(fit: Fit, verbose: bool = False) -> RenderableType:
    if fit.is_drain and not verbose:
        return render_drain(fit)
    several = len({app.cluster for app in fit.apps}) > 1
    parts: list[RenderableType] = []
    if fit.is_drain:
        parts += [verdict_on_drain(fit), Text()]
    elif fit.without and fit.apps:
        parts += [text(f"Without {listed(fit.without, 6)}:", "bold"), Text()]
    # Of the many apps of a drain, those that can move take a line each.
    brief = [app for app in fit.apps if fit.is_drain and app.places >= app.instances]
    if brief:
        parts += [_moves(brief), Text()]
    for app in (app for app in fit.apps if not brief or app.places < app.instances):
        parts += [*_of_app(app, fit.as_of, several), Text()]
    closing = closing_lines(fit)
    return Group(*(parts if closing else parts[:-1]), *closing)


def _moves(apps: Sequence[AppFit]) -> RenderableType:
    instances = f"{phrases.terms_of(apps[0].scheduler).instance}s"
    headers = ["app", instances, "where"]
    if any(app.unchecked for app in apps):
        headers.append("unchecked")
    rows = [(app.app_id, app.instances, _where(app), phrases.unchecked(app.unchecked)) for app in apps]
    return table(headers, [row[: len(headers)] for row in rows], (instances,))


def _where(app: AppFit) -> str:
    return listed([f"{each.instances:,} on {each.hostname}" for each in app.hosts], 8)


def _of_app(app: AppFit, as_of: str | None, names_cluster: bool) -> Iterator[RenderableType]:
    name = ": ".join(filter(None, (app.cluster if names_cluster else None, app.app_id)))
    terms = phrases.terms_of(app.scheduler)
    said = f"{app.places:,} of {counted(app.instances, terms.instance)} {'fits' if app.instances == 1 else 'fit'}"
    said += f", beside the {app.running:,} running" if app.running else ""
    style = "bold green" if app.places >= app.instances else "bold red"
    yield Text.assemble(text(f"{name}  " if name else "", "bold"), text(said, style))
    needs = app.needs if terms.has_offers else replace(app.needs, roles=None)
    yield text(f"each needs {phrases.needs(needs, app.scheduler) or 'nothing'}", "dim")
    if app.immovable:
        yield text(f"It cannot move: {app.immovable}. To move it, {app.remedy}.")
        return
    if app.unchecked:
        yield text(f"unchecked: {phrases.unchecked(app.unchecked)}", "yellow")
    if app.hosts:
        yield from section("Where", indented(text(_where(app))))
    if app.blockers:
        groups = host_groups(app.blockers, "blocked by", terms)
        yield from section(f"What stops {terms.instance} {app.places + 1:,}", *groups)
    if app.fixes:
        yield from section("Fixes, best first", *fix_lines(app.fixes[:_SHOWN_FIXES], as_of, terms, brief=True))
    if len(app.fixes) > _SHOWN_FIXES:
        yield indented(text(f"and {len(app.fixes) - _SHOWN_FIXES:,} more; --json has them all", "dim"))
    yield Text()
    yield from map(sentence, app.notes)
    yield text(_age_of_input(app, as_of, terms), "dim")


def _age_of_input(app: AppFit, as_of: str | None, terms: Terms) -> str:
    age = span_between(instant(app.oldest_evidence_at), instant(as_of))
    if age is not None:
        return f"As of {clock(as_of)}; the oldest figures for a {terms.host} were then {phrases.span(age)} old."
    if app.evidence_is_live:
        return f"As of {clock(as_of)}."
    return f"The input does not say when its {terms.host}s were listed, so they may have changed since."


def render_capacity(headroom: Headroom) -> RenderableType:
    parts: list[RenderableType] = []
    for room in headroom.clusters:
        parts += [*([Text()] if parts else []), *_of_cluster(room, len(headroom.clusters) > 1)]
    return Group(*parts, *closing_lines(headroom))


def _of_cluster(room: ClusterRoom, is_named: bool) -> Iterator[RenderableType]:
    name = f"{room.cluster or room.scheduler}: " if is_named else ""
    without = f", without {listed(room.without)}" if room.without else ""
    yield text(f"{name}{counted(room.overall.hosts, phrases.terms_of(room.scheduler).host)}{without}", "bold")
    yield _bars("", [room.overall])
    if [role.name for role in room.roles] not in ([], ["*"]):
        yield from section("By role", _bars("role", room.roles))
    if room.groups:
        yield from section(f"By {room.by}", _bars(room.by or "", room.groups[:_MOST_GROUPS]))
        if len(room.groups) > _MOST_GROUPS:
            yield and_more(f"{len(room.groups) - _MOST_GROUPS:,} more")
    if limited := [queue for queue in room.queues if queue.total]:
        yield from section("Queues that have a maximum", _bars("queue", limited))
    yield Text()
    yield from map(text, capacity_phrases.findings(room))
    if room.losses:
        rows = list(map(capacity_phrases.loss, room.losses[:_MOST_GROUPS]))
        yield from section("Losses that would leave something without room", table(("loss of", "leaves"), rows))
        if len(room.losses) > _MOST_GROUPS:
            yield and_more(f"{len(room.losses) - _MOST_GROUPS:,} more")
    elif room.losses is not None:
        yield text(capacity_phrases.no_losses(room))
    yield from (text(note, "dim") for note in room.notes)


def _bars(header: str, stocks: Sequence[Stock]) -> RenderableType:
    """Return a table with a row for each resource of each stock. With a `header`, the first column names the stock."""
    rows = []
    for stock in stocks:
        names = [name for name in stock.free if (stock.total or {}).get(name, 1)]
        for name in names:
            free, total = max(stock.free[name], 0.0), (stock.total or {}).get(name)
            row: list[str | Text] = [f"{name} (MiB)" if name in ("mem", "disk") else name, amount(free)]
            if header:
                row.insert(0, (stock.name or "(none)") if name == names[0] else "")
            if stock.total:
                row += [amount(total), _bar(1 - free / total) if total else ""]
            rows.append(row)
    columns = ["resource", "free", "total", "in use"] if stocks[0].total else ["resource", "offered"]
    return table([header, *columns] if header else columns, rows, ("free", "total", "offered"))


def _bar(share: float) -> Text:
    used = round(_BAR * min(max(share, 0), 1))
    return Text.assemble(("█" * used, "cyan"), ("░" * (_BAR - used), "dim"), f" {share:4.0%}")
