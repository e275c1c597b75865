"""The report of a period in a terminal."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

from rich.console import Group, RenderableType
from rich.text import Text

from logmine.model.time import clock, format_span
from logmine.model.waits import Day, Happening, WaitReport
from logmine.views import phrases, report_phrases
from logmine.views.report_phrases import Rows
from logmine.views.widgets import closing_lines, indented, section, table, text

_MOST_ROWS = 10
_NUMBERS = ("apps", "waits", "in all", "longest", "length", "rejections")
_BAR = 16


def _section(
    title: str, headers: Sequence[str], rows: Sequence[Sequence[object]], most: int | None
) -> Iterator[RenderableType]:
    if rows:
        yield from section(title, table(headers, rows[:most], _NUMBERS))
    if most and len(rows) > most:
        yield indented(text(f"and {len(rows) - most:,} more; --verbose lists them all", "dim"))


def _gaps(report: WaitReport, most: int | None) -> Iterator[RenderableType]:
    rows = [(clock(each.start), clock(each.end), phrases.gap_length(each), each.cluster or "") for each in report.gaps]
    return _section("Gaps: the input does not show what happened here", ("from", "to", "length", ""), rows, most)


def _totals(report: WaitReport, rows: Rows, most: int | None) -> Iterator[RenderableType]:
    named = partial(phrases.name_in, report.has_clusters)
    apps = [
        (named(app.cluster, app.app_id), f"{app.waits:,}", *map(format_span, (app.seconds, app.longest)), app.cause)
        for app in rows.apps
    ]
    yield from _section("Apps", ("app", "waits", "in all", "longest", "mostly"), apps, most)
    groups = [
        (named(each.cluster, each.group), f"{each.apps:,}", f"{each.waits:,}", format_span(each.seconds), each.cause)
        for each in rows.groups
    ]
    word = report_phrases.group_word(report)
    yield from _section(f"By {word}", (word, "apps", "waits", "in all", "mostly"), groups, most)
    causes = [(each.cause, f"{each.waits:,}", format_span(each.seconds)) for each in rows.causes]
    yield from _section("Causes", ("cause", "waits", "in all"), causes, most)
    longest = []
    for wait in rows.waits:
        length = phrases.length(wait.seconds, wait.start_known)
        longest.append((named(wait.cluster, wait.app_id), clock(wait.start)[:16], length, wait.cause, wait.outcome))
    yield from _section("Longest waits", ("app", "from (UTC)", "length", "cause", "outcome"), longest, most)


def _hosts(report: WaitReport) -> Iterator[RenderableType]:
    rows = [
        (
            phrases.name_in(report.has_clusters, each.cluster, each.hostname),
            f"{each.rejections:,}",
            report_phrases.charges(each),
        )
        for each in report.hosts
    ]
    return _section("Hosts that refused most", ("host", "rejections", "by first reason"), rows, None)


def _days(report: WaitReport, days: list[Day], most: int | None) -> Iterator[RenderableType]:
    title, worst = "Days", max((each.seconds for each in days), default=0)
    if most and len(days) > most:
        title, days = "The worst days", sorted(days, key=lambda each: -each.seconds)
    rows, has_clusters = [], report.has_clusters
    for day in days:
        bar = Text("█" * math.ceil(_BAR * day.seconds / worst), "cyan")
        mostly = ", ".join(filter(None, (next(iter(day.by_cause)), report_phrases.unseen(day, has_clusters))))
        rows.append((day.date, f"{day.waits:,}", format_span(day.seconds), bar, mostly))
    return _section(f"{title}, in {report.timezone}", ("date", "waits", "in all", "", "mostly"), rows, most)


def _detail(each: Happening) -> Text:
    lines = [text(each.detail)] if each.detail else []
    if each.source:
        lines.append(text(each.source.where, "dim"))
    return Text("\n").join(lines)


def render_report(report: WaitReport, verbose: bool = False) -> RenderableType:
    rows, most = report_phrases.rows_of(report), None if verbose else _MOST_ROWS
    opening, *rest = filter(None, (report_phrases.headline(report, rows), report_phrases.period(report)))
    parts: list[RenderableType] = [text(opening, "bold"), *map(text, rest)]
    parts += _gaps(report, most)
    parts += _totals(report, rows, most)
    if len(report.days) > 1:
        parts += _days(report, rows.days, most)
    if verbose:
        parts += _hosts(report)
    for (cluster, app), own in report_phrases.timelines(report).items():
        steps = [(clock(each.time)[:19], each.what, _detail(each)) for each in own]
        title = f"Timeline of {phrases.name_in(report.has_clusters, cluster, app)}"
        parts += section(title, table(("at (UTC)", "what", "detail, and its input line"), steps))
    if closing := closing_lines(report):
        parts += [Text(), *closing]
    return Group(*parts)
