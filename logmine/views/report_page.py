"""The report of a period as one self-contained page."""

from datetime import date, tzinfo
from functools import partial
from typing import NamedTuple

from logmine.model.time import clock, day_of, instant, instant_at
from logmine.model.waits import Day, WaitReport
from logmine.views import phrases
from logmine.views.templates import filled

# Causes past so many share the last colour.
_COLOURS = 7
_MOST_EMPTY_DAYS = 62
_MOST_LANES = 40
_MOST_ROWS = 200
_MOST_TICKS = 4


class Mark(NamedTuple):
    """On the time axis, in percent of the period."""

    left: float
    width: float
    cause: str
    title: str


def _calendar(report: WaitReport, zone: tzinfo) -> list[tuple[str, Day | None]]:
    """Return the columns of the chart: each day of the period, with None where nothing is known.

    A long run of such days is one column, so that a stray date or a far `--until` does not flatten the chart.
    """
    if not (report.since and report.until):
        return []
    first, last = day_of(instant(report.since), zone), day_of(instant(report.until).later(-0.001), zone)
    columns: list[tuple[str, Day | None]] = []
    following = first.toordinal()
    for day in report.days:
        number = date.fromisoformat(day.date).toordinal()
        columns += [(name, None) for name in _names_of_days(following, number - 1)]
        columns.append((day.date, day))
        following = number + 1
    return columns + [(name, None) for name in _names_of_days(following, last.toordinal())]


def _names_of_days(first: int, last: int) -> list[str]:
    if last - first >= _MOST_EMPTY_DAYS:
        return [f"{date.fromordinal(first)} to {date.fromordinal(last)}"]
    return [str(date.fromordinal(number)) for number in range(first, last + 1)]


def render_report_page(report: WaitReport, zone: tzinfo) -> str:
    since, until = instant(report.since), instant(report.until)
    length = max(until - since, 1)

    def mark(start: str | None, end: str | None, cause: str, title: str) -> Mark:
        first, last = max(instant(start), since), min(instant(end) or until, until)
        return Mark(round(100 * (first - since) / length, 3), round(100 * (last - first) / length, 3), cause, title)

    lanes: dict[tuple[str | None, str | None], list[Mark]] = {
        (app.cluster, app.app_id): [] for app in report.apps[:_MOST_LANES]
    }
    for wait in (each for each in report.waits if each.start and (each.cluster, each.app_id) in lanes):
        said = f"{clock(wait.start)}: {phrases.length(wait.seconds, wait.start_known)}, {wait.cause}, {wait.outcome}"
        lanes[wait.cluster, wait.app_id].append(mark(wait.start, wait.end, wait.cause, said))
    return filled(
        "report.html",
        report=report,
        live=False,
        named=partial(phrases.name_in, report.has_clusters),
        colour={each.cause: min(rank, _COLOURS) for rank, each in enumerate(report.causes)},
        calendar=_calendar(report, zone),
        worst=max((day.seconds for day in report.days), default=0),
        lanes=lanes if since and until else {},
        gaps=[
            (gap.cluster, mark(gap.start, gap.end, "", f"No input for {phrases.gap_length(gap)}"))
            for gap in report.gaps
        ],
        ticks=[clock(instant_at(since + length * n // (_MOST_TICKS - 1)).text)[5:16] for n in range(_MOST_TICKS)],
        longest=sorted(report.waits, key=lambda each: -(each.seconds or 0)),
        most=_MOST_ROWS,
    )
