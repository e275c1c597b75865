"""The report of a period in a terminal."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

from rich.console import Group, RenderableType
from rich.text import Text

from logmine.model.time import clock, format_span
from logmine.model.waits import Day, Happening, WaitReport
from logmine.views import phrases
from logmine.views.widgets import and_more, closing_lines, section, table, text

_MOST_ROWS = 10
_MOST_DAYS = 35
_BAR = 16


def _first(
    title: str, headers: Sequence[str], rows: Sequence[Sequence[object]], numbers: Sequence[str], most: int = _MOST_ROWS
) -> Iterator[RenderableType]:
    if rows:
        yield from section(title, table(headers, rows[:most], numbers))
    if len(rows) > most:
        yield and_more(f"{len(rows) - most:,} more")


def _day(day: Day, most: float) -> tuple[object, ...]:
    bar = Text("█" * math.ceil(_BAR * day.seconds / most), "cyan")
    cause = next(iter(day.by_cause), "") if day.seconds else ""
    mostly = ", ".join(filter(None, (cause, phrases.unseen(day))))
    return day.date, f"{day.waits:,}", format_span(day.seconds), bar, mostly


def _detail(each: Happening) -> Text:
    lines = [text(each.detail)] if each.detail else []
    if each.source:
        lines.append(text(each.source.where, "dim"))
    return Text("\n").join(lines)


def render_report(report: WaitReport) -> RenderableType:
    named = partial(phrases.name_in, report.has_clusters)
    parts: list[RenderableType] = [text(phrases.period(report), "bold")]
    gaps = [(clock(each.start), clock(each.end), phrases.gap_length(each), each.cluster or "") for each in report.gaps]
    parts += _first("Gaps: the input does not show what happened here", ("from", "to", "length", ""), gaps, ("length",))
    apps = [
        (named(app.cluster, app.app_id), f"{app.waits:,}", *map(format_span, (app.seconds, app.longest)), app.cause)
        for app in report.apps
    ]
    numbers = ("waits", "in all", "longest", "length", "rejections")
    parts += _first("Apps", ("app", "waits", "in all", "longest", "mostly"), apps, numbers)
    causes = [(each.cause, f"{each.waits:,}", format_span(each.seconds)) for each in report.causes]
    parts += _first("Causes", ("cause", "waits", "in all"), causes, numbers)
    longest = []
    for wait in sorted(report.waits, key=lambda each: -(each.seconds or 0)):
        length = phrases.length(wait.seconds, wait.start_known)
        longest.append((named(wait.cluster, wait.app_id), clock(wait.start)[:16], length, wait.cause, wait.outcome))
    parts += _first("Longest waits", ("app", "from (UTC)", "length", "cause", "outcome"), longest, numbers)
    hosts = [
        (named(each.cluster, each.hostname), f"{each.rejections:,}", phrases.charges(each)) for each in report.hosts
    ]
    parts += _first(
        "Hosts that refused most", ("host", "rejections", "by first reason"), hosts, numbers, _MOST_ROWS // 2
    )
    if len(report.days) > 1:
        days, most = report.days, max(each.seconds for each in report.days) or 1
        title = f"{'Days' if len(days) <= _MOST_DAYS else 'The worst days'}, in {report.timezone}"
        days = days if len(days) <= _MOST_DAYS else sorted(days, key=lambda each: -each.seconds)
        parts += _first(
            title, ("date", "waits", "in all", "", "mostly"), [_day(each, most) for each in days], numbers, _MOST_DAYS
        )
    for (cluster, app), own in phrases.timelines(report).items():
        rows = [(clock(each.time)[:19], each.what, _detail(each)) for each in own]
        parts += section(
            f"Timeline of {named(cluster, app)}", table(("at (UTC)", "what", "detail, and its input line"), rows)
        )
    if closing := closing_lines(report):
        parts += [Text(), *closing]
    return Group(*parts)
