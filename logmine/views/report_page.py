"""The report of a period as one self-contained page."""

from collections.abc import Collection, Sequence
from datetime import date, datetime, time, tzinfo
from functools import cache, partial
from typing import NamedTuple

from logmine.model.time import SECOND, clock, day_of, instant
from logmine.model.waits import Day, WaitReport
from logmine.schedulers.registry import SCHEDULERS
from logmine.views import phrases, report_phrases
from logmine.views.report_phrases import AppKey, Rows
from logmine.views.templates import anchor, filled
from logmine.views.time_axis import Axis, Mark

# Causes past so many share the last colour.
_COLOURS = 7
_MOST_EMPTY_DAYS = 62
_TICKS = 4
_DAY = 86_400 * SECOND


class Column(NamedTuple):
    """One day of the chart, or a run of days of which nothing is known."""

    name: str
    day: Day | None
    # The gaps of each cluster, which has a band of the column's height to itself.
    gaps: Sequence[Sequence[Mark]] = ()


def _clusters(report: WaitReport) -> list[tuple[str | None, str]]:
    named = {(each.cluster, each.scheduler) for each in report.waits} | {
        (each.cluster, each.scheduler) for each in report.gaps
    }
    return sorted(named, key=str)


def _calendar(report: WaitReport, zone: tzinfo) -> list[Column]:
    """Return the columns of the chart.

    A long run of unknown days is one column, so that a stray date or a far `--until` does not flatten the chart.
    """
    if not (report.since and report.until):
        return []
    first, last = day_of(instant(report.since), zone), day_of(instant(report.until).later(-0.001), zone)
    clusters = _clusters(report)
    bands = [[gap for gap in report.gaps if (gap.cluster, gap.scheduler) == each] for each in clusters]
    columns = []
    following = first.toordinal()
    for day in report.days:
        number = date.fromisoformat(day.date).toordinal()
        columns += [Column(name, None) for name in _names_of_days(following, number - 1)]
        midnight = int(datetime.combine(date.fromisoformat(day.date), time(), zone).timestamp()) * SECOND
        gaps = list(map(Axis(midnight, midnight + _DAY).gaps, bands)) if day.gap_seconds else []
        columns.append(Column(day.date, day, gaps))
        following = number + 1
    return columns + [Column(name, None) for name in _names_of_days(following, last.toordinal())]


def _names_of_days(first: int, last: int) -> list[str]:
    if last - first >= _MOST_EMPTY_DAYS:
        return [f"{date.fromordinal(first)} to {date.fromordinal(last)}"]
    return [str(date.fromordinal(number)) for number in range(first, last + 1)]


class Lane(NamedTuple):
    """One app's waits on the time axis, over the gaps of its own scheduler."""

    # That of its timeline, if it has one.
    anchor: str | None
    gaps: list[Mark]
    waits: list[Mark]


def _lanes(report: WaitReport, rows: Rows, axis: Axis, with_timeline: Collection[AppKey]) -> dict[AppKey, Lane]:
    gaps = cache(lambda *key: axis.gaps([each for each in report.gaps if (each.cluster, each.scheduler) == key]))
    lanes: dict[AppKey, Lane] = {}
    for wait in rows.waits:
        app = wait.cluster, wait.app_id
        if app not in lanes:
            link = anchor(wait.cluster, wait.app_id or "", wait.scheduler) if app in with_timeline else None
            lanes[app] = Lane(link, gaps(wait.cluster, wait.scheduler), [])
        if wait.start:
            # One that goes on ends where its own cluster's input does, which can be before the period's end.
            start = max(instant(wait.start), axis.start)
            end = instant(wait.end) or start + int((wait.seconds or 0) * SECOND)
            said = (
                f"{clock(wait.start)}: {phrases.length(wait.seconds, wait.start_known)}, {wait.cause}, {wait.outcome}"
            )
            lanes[app].waits.append(axis.mark(start, end, said, wait.cause))
    return {(app.cluster, app.app_id): lanes[app.cluster, app.app_id] for app in rows.apps}


def render_report_page(report: WaitReport, zone: tzinfo, with_hosts: bool = False) -> str:
    axis = Axis(instant(report.since), instant(report.until))
    rows, timelines = report_phrases.rows_of(report), report_phrases.timelines(report)
    return filled(
        "report.html",
        report=report,
        rows=rows,
        words=report_phrases,
        hosts=report.hosts if with_hosts else [],
        live=None,
        named=partial(phrases.name_in, report.has_clusters),
        colour={each.cause: min(rank, _COLOURS) for rank, each in enumerate(report.causes)},
        calendar=_calendar(report, zone),
        bands=[cluster or SCHEDULERS[scheduler].title for cluster, scheduler in _clusters(report)],
        worst=max((day.seconds for day in report.days), default=0),
        lanes=_lanes(report, rows, axis, timelines),
        timelines=timelines,
        ticks=axis.ticks(_TICKS) if axis.start and axis.end else [],
    )
