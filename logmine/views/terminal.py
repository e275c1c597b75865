"""The diagnosis in a terminal."""

import re
import shutil
from collections.abc import Iterable, Iterator

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from logmine.model import reasons as reason
from logmine.model.diagnosis import AppDiagnosis, Diagnosis
from logmine.model.time import clock
from logmine.model.words import counted
from logmine.schedulers.registry import SCHEDULERS
from logmine.views import phrases
from logmine.views.widgets import (
    Unfolded,
    caution_line,
    command_lines,
    doubt_lines,
    fix_lines,
    height_of,
    host_groups,
    section,
    sentence,
    table,
    text,
)

_STATE_STYLES = {"waiting": "bold red", "backoff": "bold yellow", "placed": "green", "gone": "dim"}
_MOST_SETTLED_APPS = 15
_MOST_COMMANDS = 10
_SHOWN_WAITS = 5
_NAME_WIDTH = 28
_BRIEF_FIXES = 3
# Of a screen of 24, less the command, the summary on stderr and the next prompt.
_BRIEF_LINES = 20


def render(diagnosis: Diagnosis, in_detail: bool, verbose: bool = False) -> RenderableType:
    apps = diagnosis.apps
    doubts = doubt_lines(diagnosis)
    if not apps:
        return Group(*doubts, *map(text, diagnosis.notes)) if doubts or diagnosis.notes else text(phrases.NO_APPS)
    healthy = [app for app in apps if SCHEDULERS[app.scheduler].lists_healthy_apps and not app.is_in_trouble]
    hidden = []
    if healthy and not (in_detail or verbose) and len(apps) > 1:
        left_out = set(map(id, healthy))
        apps = [app for app in apps if id(app) not in left_out]
        some = counted(len(healthy), "other workload" if apps else "workload")
        hidden = [f"No pod waits in {some}."]
    if not apps:
        return Group(*doubts, *map(text, [*hidden, *diagnosis.notes]), text(f"As of {clock(diagnosis.as_of)}.", "dim"))
    one_by_one = in_detail or verbose or len(apps) == 1
    hint = " --verbose has the rest." if one_by_one else " Add --app ID for one app's fixes and evidence."
    last_line = f"As of {clock(diagnosis.as_of)}.{'' if verbose else hint}"
    notes = [*hidden, *diagnosis.notes, *phrases.signs_of_life(diagnosis), last_line]
    footer = [Text(), *doubts, *(text(line, "dim") for line in notes)]
    parts: list[RenderableType] = [] if one_by_one else list(_overview(diagnosis, apps))
    for app in apps if one_by_one else ():
        shown = _in_full(app, diagnosis) if verbose else _in_brief(app, diagnosis, _BRIEF_LINES - height_of(footer))
        parts += [*([Text(), Text()] if parts else []), *shown]
    if diagnosis.queues and (verbose or not one_by_one):
        rows, has_clusters = [], diagnosis.has_clusters
        for each in diagnosis.queues:
            waits = phrases.wait_stats(each.wait_stats) if each.wait_stats.count else "-"
            rows.append((phrases.name_in(has_clusters, each.cluster, each.queue), each.waiting_apps, waits))
        parts += section("Queues", table(("queue", "apps waiting", "waits"), rows, ("apps waiting",)))
    return Group(*parts, *footer)


def render_live(diagnosis: Diagnosis, in_detail: bool, verbose: bool) -> RenderableType:
    """Fit the diagnosis to a screen that is drawn again and again, and cannot scroll. The doubts come first."""
    lines = shutil.get_terminal_size().lines - 1
    if len(diagnosis.apps) < lines and height_of([whole := render(diagnosis, in_detail, verbose)]) <= lines:
        return whole
    head, signs = doubt_lines(diagnosis)[:_BRIEF_FIXES], phrases.signs_of_life(diagnosis)[:_BRIEF_FIXES]
    foot = [text(line, "dim") for line in (*signs, f"As of {clock(diagnosis.as_of)}.")]
    lines -= height_of([*head, *foot]) + 1
    if len(diagnosis.apps) == 1 and height_of(brief := _in_brief(diagnosis.apps[0], diagnosis, lines)) <= lines:
        return Group(*head, *brief, Text(), *foot)
    rows = []
    for app in diagnosis.apps[: max(lines // 2, 1)]:
        rows += [_title(app, diagnosis, _STATE_STYLES[app.state]), text(f"  {app.verdict}")]
    for row in rows:
        row.truncate(shutil.get_terminal_size().columns, overflow="ellipsis")
    rest = diagnosis.apps[len(rows) // 2 :]
    more = f"and {counted(len(rest), 'more app')}, of which {sum(app.is_stuck for app in rest):,} wait" if rest else ""
    return Group(*head, *rows, text(more, "dim"), *foot)


def _overview(diagnosis: Diagnosis, apps: list[AppDiagnosis]) -> Iterator[RenderableType]:
    shown = apps[: sum(app.is_stuck for app in apps) + _MOST_SETTLED_APPS]
    grid = Table(box=None, pad_edge=False, header_style="dim")
    grid.add_column("app", overflow="fold", max_width=_NAME_WIDTH)
    grid.add_column("state", no_wrap=True)
    grid.add_column("why", overflow="fold")
    for app in shown:
        if grid.rows:
            grid.add_row()
        why = [text(app.verdict), *(text(f"Fix: {fix.how} ({phrases.outcome(fix)})", "green") for fix in app.fixes[:1])]
        why += [caution_line(fix) for fix in app.fixes[:1] if fix.caution]
        if app.wait_stats.count:
            why.append(text(f"Waits: {phrases.wait_stats(app.wait_stats)}", "dim"))
        state = [text(app.state, _STATE_STYLES[app.state])]
        if app.waited_seconds is not None:
            state.append(text(phrases.waited(app)))
        grid.add_row(_folded(diagnosis.name_of(app)), Text("\n").join(state), Text("\n").join(why))
    yield grid
    commands = [
        app for app in shown if SCHEDULERS[app.scheduler].lists_healthy_apps and app.fixes and app.fixes[0].command
    ]
    for app in commands[:_MOST_COMMANDS]:
        lines = map(Unfolded, command_lines(app.fixes[0].command or ""))
        yield from section(f"The fix for {diagnosis.name_of(app)}", *lines)
    if len(shown) < len(apps):
        yield text(f"and {counted(len(apps) - len(shown), 'more app')} that no longer wait", "dim")


def _folded(name: str) -> Text:
    """Return a name on as many lines as its column needs, broken after a slash where it has one."""
    lines = [""]
    for part in re.split("(?<=/)", name):
        if lines[-1] and len(lines[-1] + part) > _NAME_WIDTH:
            lines.append("")
        lines[-1] += part
    return Text("\n").join(text(line, "bold") for line in lines)


def _title(app: AppDiagnosis, diagnosis: Diagnosis, style: str) -> Text:
    return Text.assemble(text(diagnosis.name_of(app), "bold"), "  ", text(phrases.headline(app), style))


def _heading(app: AppDiagnosis, diagnosis: Diagnosis) -> Iterator[RenderableType]:
    yield _title(app, diagnosis, _STATE_STYLES[app.state].removeprefix("bold "))
    if needs := phrases.needs_of(app):
        yield text(f"needs {needs}", "dim")
    yield Text()
    yield text(app.verdict, "bold")


def _in_brief(app: AppDiagnosis, diagnosis: Diagnosis, lines: int) -> list[RenderableType]:
    """Return the verdict and the best fix, then as much of the rest as the screen takes."""
    parts, as_of, terms = list(_heading(app, diagnosis)), diagnosis.as_of, phrases.terms_of(app.scheduler)
    if app.fixes:
        parts += section("Fixes, best first", *fix_lines(app.fixes[:1], as_of, terms, brief=True))
    notes: list[RenderableType] = []
    lines -= height_of(parts) + bool(app.notes)
    for note in map(sentence, app.notes):
        if (height := height_of([note])) <= lines:
            notes, lines = [*(notes or [Text()]), note], lines - height
    more_fixes = [
        list(fix_lines([fix], as_of, terms, n, brief=True)) for n, fix in enumerate(app.fixes[1:_BRIEF_FIXES], 2)
    ]
    for block in (*more_fixes, *map(list, _evidence(app))):
        if (height := height_of(block)) > lines:
            break
        parts, lines = parts + block, lines - height
    return parts + notes


def _in_full(app: AppDiagnosis, diagnosis: Diagnosis) -> Iterator[RenderableType]:
    yield from _heading(app, diagnosis)
    if app.fixes:
        yield from section("Fixes, best first", *fix_lines(app.fixes, diagnosis.as_of, phrases.terms_of(app.scheduler)))
    for block in _evidence(app):
        yield from block
    if app.notes:
        yield Text()
        yield from map(sentence, app.notes)


def _evidence(app: AppDiagnosis) -> Iterator[Iterable[RenderableType]]:
    scheduler = SCHEDULERS[app.scheduler]
    if app.causes:
        rows = []
        for cause in app.causes:
            at, times = clock(cause.time)[11:19] if cause.time else "-", f"{cause.count:,}" if cause.count else ""
            rows.append((at, cause.pod or "-", times, " ".join((cause.message or ", ".join(cause.reasons)).split())))
        said = table(("at (UTC)", "pod", "times", "message"), rows, ("times",))
        yield section(f"What {scheduler.title} said, latest first", said)
    if app.hosts:
        groups = host_groups(app.hosts, "blocked by, and where the input says so", scheduler.terms)
        yield section(scheduler.hosts_heading, *groups)
    if any(step.declined for step in (*app.funnel_last_offers, *app.funnel_all_offers)):
        yield section(f"{scheduler.title}'s own funnels" if app.marathon_counters else "Funnels", _funnels(app))
    if app.wait_stats.count or len(app.waits) > 1:
        waits = [
            (clock(w.start), phrases.length(w.seconds, w.start_known), w.outcome.replace("_", " "))
            for w in app.waits[-_SHOWN_WAITS:]
        ]
        title = f"Waits: {phrases.wait_stats(app.wait_stats)}" if app.wait_stats.count else "Waits"
        yield section(title, table(("from", "length", "outcome"), waits, ("length",)))


def _funnels(app: AppDiagnosis) -> RenderableType:
    funnels = [{step.reason: step for step in steps} for steps in (app.funnel_last_offers, app.funnel_all_offers)]
    hosts = {blocker.reason: blocker.hosts for blocker in app.blockers}
    rows = []
    for name in reason.in_order([*hosts, *(s.reason for funnel in funnels for s in funnel.values() if s.declined)]):
        steps = [funnel.get(name) for funnel in funnels]
        charged = [f"{step.declined:,} of {step.processed:,}" if step else "-" for step in steps]
        rows.append((name, f"{hosts[name]:,}" if name in hosts else "-", *charged))
    headers = ("reason", "hosts", "last offers", "all offers")
    return table(headers, rows, headers[1:])
