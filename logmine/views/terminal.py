"""The diagnosis in a terminal. Every string goes through `_text`, so that nothing from a log is markup."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from logmine.support.text import counted, listed, visible
from logmine.views import phrases
from logmine.why.model import Agent, AppDiagnosis, Diagnosis

_STATE_STYLES = {"waiting": "bold red", "backoff": "bold yellow", "placed": "green", "gone": "dim"}
_MOST_HOST_ROWS = 12
_MOST_SETTLED_APPS = 15
_SHOWN_WAITS = 5


def _text(text: object, style: str = "") -> Text:
    return Text(visible(str(text)), style, overflow="fold")


def _table(headers: Iterable[str], rows: Iterable[Iterable[object]], numbers: Iterable[str] = ()) -> RenderableType:
    columns = [Column(name, justify="right" if name in numbers else "left", overflow="fold") for name in headers]
    table = Table(*columns, box=None, pad_edge=False, header_style="dim")
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else _text(cell) for cell in row))
    return _indented(table)


def _indented(content: RenderableType, by: int = 2) -> RenderableType:
    return Padding(content, (0, 0, 0, by), expand=False)


def _section(title: str, *content: RenderableType) -> Iterator[RenderableType]:
    yield Text()
    yield _text(title, "bold")
    yield from content


def render(diagnosis: Diagnosis, in_detail: bool) -> RenderableType:
    apps = diagnosis.apps
    parts: list[RenderableType] = []
    if not apps:
        parts += map(_text, diagnosis.notes or [phrases.NO_APPS])
    elif in_detail or len(apps) == 1:
        for app in apps:
            parts += [*([Text(), Text()] if parts else []), *_detail(app, diagnosis.as_of)]
    else:
        parts += _overview(apps)
    if diagnosis.queues:
        rows = [
            (q.queue, q.waiting_apps, phrases.wait_stats(q.wait_stats) if q.wait_stats.count else "-")
            for q in diagnosis.queues
        ]
        parts += _section("Queues", _table(("queue", "apps waiting", "waits"), rows, ("apps waiting",)))
    hint = " Add --app ID for one app's fixes and evidence." if len(apps) > 1 and not in_detail else ""
    footer = [*diagnosis.notes, f"As of {phrases.clock(diagnosis.as_of)}.{hint}"] if apps else []
    return Group(*parts, *([Text()] if footer else []), *(_text(line, "dim") for line in footer))


def _overview(apps: list[AppDiagnosis]) -> Iterator[RenderableType]:
    shown = apps[: sum(app.is_stuck for app in apps) + _MOST_SETTLED_APPS]
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column("app", overflow="fold", max_width=28)
    table.add_column("state", no_wrap=True)
    table.add_column("why", overflow="fold")
    for app in shown:
        if table.rows:
            table.add_row()
        why = [_text(app.verdict), *(_text(f"Fix: {fix.how}", "green") for fix in app.fixes[:1])]
        if app.wait_stats.count:
            why.append(_text(f"Waits: {phrases.wait_stats(app.wait_stats)}", "dim"))
        state = [
            _text(app.state, _STATE_STYLES[app.state]),
            *([_text(phrases.waited(app))] if app.waited_seconds is not None else []),
        ]
        table.add_row(_text(app.name, "bold"), Text("\n").join(state), Text("\n").join(why))
    yield table
    if len(shown) < len(apps):
        yield _text(f"and {counted(len(apps) - len(shown), 'more app')} that no longer wait", "dim")


def _detail(app: AppDiagnosis, as_of: str | None) -> Iterator[RenderableType]:
    yield Text.assemble(
        _text(app.name, "bold"), "  ", _text(phrases.headline(app), _STATE_STYLES[app.state].removeprefix("bold "))
    )
    if needs := phrases.needs(app):
        yield _text(f"needs {needs}", "dim")
    yield Text()
    yield _text(app.verdict, "bold")
    if app.fixes:
        yield from _section("Fixes, best first")
        for number, fix in enumerate(app.fixes, 1):
            yield _indented(_text(f"{number}. {fix.how}", "green"))
            yield from (_indented(_text(line), 5) for line in phrases.fix_details(fix, as_of))
    if app.causes:
        rows = [
            (
                phrases.clock(c.time)[11:19] if c.time else "-",
                c.pod or "-",
                c.count or "",
                " ".join((c.message or ", ".join(c.reasons)).split()),
            )
            for c in app.causes
        ]
        yield from _section(
            f"What {app.traits.title} said, latest first",
            _table(("at (UTC)", "pod", "times", "message"), rows, ("times",)),
        )
    if app.agents:
        yield from _section(
            "Hosts, as last refused" if app.traits.has_offers else "Nodes, inferred", *_hosts(app.agents)
        )
    if app.traits.has_offers and app.rejections:
        yield from _section("Reasons", _reasons(app))
    if counters := app.marathon_counters:
        yield Text()
        processed = counted(counters.processed_offers, "offer")
        yield _text(f"Marathon's own count: {counters.unused_offers:,} of {processed} declined.")
    if app.wait_stats.count or len(app.waits) > 1:
        waits = [
            (phrases.clock(w.start), "≥ " * (not w.start_known) + phrases.span(w.seconds), w.outcome.replace("_", " "))
            for w in app.waits[-_SHOWN_WAITS:]
        ]
        title = f"Waits: {phrases.wait_stats(app.wait_stats)}" if app.wait_stats.count else "Waits"
        yield from _section(title, _table(("from", "length", "outcome"), waits, ("length",)))
    if app.notes:
        yield Text()
        yield from map(_text, app.notes)


def _hosts(agents: list[Agent]) -> Iterator[RenderableType]:
    alike: defaultdict[object, list[Agent]] = defaultdict(list)
    for agent in agents:
        alike[agent.reasons, agent.constraints, agent.missing_ports].append(agent)
    groups = sorted(alike.values(), key=lambda group: (len(group[0].reasons), -len(group)))
    rows = []
    for group in groups[:_MOST_HOST_ROWS]:
        newest = max(group, key=lambda agent: agent.time or "")
        names = listed([agent.hostname or agent.agent_id or "(not logged)" for agent in group], 3)
        failures = [(phrases.check_name(name), phrases.failure(newest, name, group)) for name in newest.reasons]
        blockers = [_text(": ".join(filter(None, failure))) for failure in failures] or [_text("none known")]
        rows.append((len(group), names, Text("\n").join([*blockers, _text(phrases.where(newest.source), "dim")])))
    yield _table(("n", "hosts", "blocked by, and where the input says so"), rows, ("n",))
    if rest := groups[_MOST_HOST_ROWS:]:
        yield _indented(
            _text(f"and {counted(sum(map(len, rest)), 'more host')}; --html and --json list them all", "dim")
        )


def _reasons(app: AppDiagnosis) -> RenderableType:
    funnels = [{step.reason: step for step in steps} for steps in (app.funnel_last_offers, app.funnel_all_offers)]
    rows = []
    for blocker in app.blockers:
        steps = [funnel.get(blocker.reason) for funnel in funnels]
        charged = [f"{step.declined:,} of {step.processed:,}" if step else "-" for step in steps]
        rows.append((blocker.reason, f"{blocker.hosts:,}", f"{blocker.offers:,}", *charged))
    headers = ("reason", "hosts", "offers", "funnel: last", "funnel: all")
    return _table(headers, rows, headers[1:])
