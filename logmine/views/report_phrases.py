"""What `report` says in words and lists, in the terminal and on the page."""

from collections import Counter, defaultdict
from typing import NamedTuple

from logmine.model.reasons import in_words
from logmine.model.time import clock, format_span
from logmine.model.waits import AppTotal, CauseTotal, Day, GroupTotal, Happening, HostTotal, PastWait, WaitReport
from logmine.model.words import counted, listed
from logmine.schedulers.registry import SCHEDULERS
from logmine.views.phrases import name_in

AppKey = tuple[str | None, str | None]


class Rows(NamedTuple):
    """The rows of a report that are more than zeros."""

    # The longest first.
    waits: list[PastWait]
    apps: list[AppTotal]
    groups: list[GroupTotal]
    causes: list[CauseTotal]
    days: list[Day]


def rows_of(report: WaitReport) -> Rows:
    waits = sorted((each for each in report.waits if not each.is_instant), key=lambda each: -(each.seconds or 0))
    apps, causes = {(each.cluster, each.app_id) for each in waits}, {each.cause for each in waits}
    groups = {(each.cluster, SCHEDULERS[each.scheduler].group_of(each.app_id)) for each in waits if each.app_id}
    return Rows(
        waits,
        [each for each in report.apps if (each.cluster, each.app_id) in apps],
        [each for each in report.groups if (each.cluster, each.group) in groups],
        [each for each in report.causes if each.cause in causes or each.seconds >= 1],
        [each for each in report.days if each.seconds >= 1],
    )


def headline(report: WaitReport, rows: Rows) -> str | None:
    """Name the worst app, the main cause and the worst day in one sentence, if any wait has a length."""
    if not (rows.apps and rows.apps[0].seconds and rows.causes):
        return None
    app, cause = rows.apps[0], rows.causes[0]
    share = cause.seconds / sum(each.seconds for each in report.causes)
    name = name_in(report.has_clusters, app.cluster, app.app_id)
    parts = [
        f"{name} waited longest ({format_span(app.seconds)})",
        f"the main cause was {cause.cause} ({share:.0%} of the waiting time)",
    ]
    if day := max(rows.days, key=lambda each: each.seconds, default=None):
        parts.append(f"the worst day was {day.date} ({format_span(day.seconds)})")
    return f"{', '.join(parts[:-1])}, and {parts[-1]}."


def period(report: WaitReport) -> str:
    total = format_span(sum(each.seconds for each in report.apps))
    waits = f"{counted(len(report.waits), 'wait')} of {counted(len(report.apps), 'app')}, {total} in all"
    during = f", {clock(report.since)[:16]} to {clock(report.until)[:16]} UTC" if report.since and report.until else ""
    nothing = "Cannot tell whether any app waited" if report.cannot_tell else "The input shows no wait"
    said = f"{waits if report.waits else nothing}{during}."
    if instant_waits := sum(each.is_instant for each in report.waits):
        said += f" Not listed: {counted(instant_waits, 'wait')} of under a second."
    return said


def group_word(report: WaitReport) -> str:
    """Return what the schedulers of a report call a team's part of a cluster."""
    schedulers = {each.scheduler for each in report.waits}
    return listed(sorted({SCHEDULERS[name].group_word for name in schedulers}), word="or")


def unseen(day: Day, has_clusters: bool) -> str:
    whose = " of a cluster" if has_clusters else ""
    return f"{format_span(day.gap_seconds)}{whose} unseen" if day.gap_seconds else ""


def charges(host: HostTotal) -> str:
    return ", ".join(f"{in_words(name)} {count:,}" for name, count in Counter(host.by_reason).most_common())


def timelines(report: WaitReport) -> dict[AppKey, list[Happening]]:
    """Return each app's timeline. An election or a gap is in that of every app of its scheduler."""
    own: defaultdict[AppKey, list[Happening]] = defaultdict(list)
    shared: defaultdict[tuple[str | None, str], list[Happening]] = defaultdict(list)
    for step in report.timeline:
        if step.app_id:
            own[step.cluster, step.app_id].append(step)
        else:
            shared[step.cluster, step.scheduler].append(step)
    places = {id(step): place for place, step in enumerate(report.timeline)}
    return {
        app: sorted([*steps, *shared[app[0], steps[0].scheduler]], key=lambda step: places[id(step)])
        for app, steps in own.items()
    }
