"""Says why each app waits, and whether the input proves that no other does."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from logmine.answers.clusters import AnyCluster, Clusters, Present
from logmine.answers.outages import as_last_confirmed
from logmine.cluster.classify import LONGEST_WITHOUT_OFFERS
from logmine.cluster.coverage import AsOf
from logmine.cluster.state import Detail
from logmine.cluster.stats import Lengths
from logmine.model.causes import WaitCause
from logmine.model.diagnosis import AppDiagnosis, Diagnosis, QueueWaits
from logmine.model.events import UNSUITABLE
from logmine.model.filters import Filter
from logmine.model.time import NEVER, Instant, clock, format_span, span_between
from logmine.model.words import counted, listed
from logmine.schedulers.registry import SCHEDULERS, titles

_ONLY_REJECTIONS = (
    "The input has only rejections, so it cannot show when a wait began, whether it has ended, or a back-off. "
    "Write events with --type all for that."
)
_EVERY_APP, _IN_FULL, _NO_PRESENT = Filter(), Detail(), Present()


class Diagnosed(NamedTuple):
    """Every app of one cluster."""

    cluster: AnyCluster
    as_of: AsOf
    apps: list[AppDiagnosis]


def diagnose(
    clusters: Clusters, present: Present = _NO_PRESENT, detail: Detail = _IN_FULL, wanted: Filter = _EVERY_APP
) -> Diagnosis:
    """Return the diagnosis. `wanted` chooses the apps that are shown, and changes nothing about them."""
    return summarise(diagnose_each(clusters, present, detail), clusters, present, wanted)


def diagnose_each(clusters: Clusters, present: Present, detail: Detail) -> list[Diagnosed]:
    found = []
    for cluster in clusters.all(not present.is_followed):
        as_of = clusters.as_of(cluster, present)
        apps = as_last_confirmed(list(cluster.diagnose(as_of, detail)), cluster, as_of, present, detail)
        found.append(Diagnosed(cluster, as_of, apps))
    return found


def summarise(diagnosed: Sequence[Diagnosed], clusters: Clusters, present: Present, wanted: Filter) -> Diagnosis:
    """Return the apps that are `wanted` as one answer, with the reasons why more may wait."""
    every, shown, queues, doubts = list[AppDiagnosis](), list[AppDiagnosis](), list[QueueWaits](), list[str]()
    notes, wanted = list(clusters.notes()), clusters.resolved(wanted)
    for cluster, as_of, own in diagnosed:
        chosen = [app for app in own if is_shown(app, wanted)]
        every += own
        shown += chosen
        for name in sorted({app.queue for app in chosen if app.queue}):
            waiting = sum(app.queue == name and app.is_stuck for app in own)
            stats = cluster.state.queue_waits.get(name, Lengths()).stats()
            queues.append(QueueWaits(name, waiting, stats, cluster.name))
        if own and cluster.only_rejections and _ONLY_REJECTIONS not in notes:
            notes.append(_ONLY_REJECTIONS)
        found = [
            *_of_coverage(cluster, as_of, clusters.asked_for, present),
            *cluster.state.doubts(chosen, as_of, wanted),
        ]
        if wanted.since and NEVER < as_of.now < wanted.since:
            found.append(f"the input ends at {as_of.now.text}, before the time of --since")
        if not any(app.is_stuck for app in chosen):
            found += _of_extent(cluster, as_of, own, clusters)
        prefix = f"in {cluster.name}, " if cluster.name and len(diagnosed) > 1 else ""
        doubts += [prefix + doubt for doubt in found]
    shown.sort(key=longest_wait_first)
    if outliers := [each.where for each in clusters.outliers.left_out]:
        notes.append(f"Left out, for a date that is far from those around it: {listed(outliers)}.")
    if every and not shown:
        hidden = sorted(app.name for app in every)
        notes.append(f"No app passes the filters. The input has {counted(len(hidden), 'app')}: {listed(hidden)}.")
    signs = clusters.signs_of_life(present)
    cannot_tell = [
        *([] if diagnosed else [_unsuitable(clusters) or f"nothing in the input is from {titles()}"]),
        *clusters.unreadable_warnings(),
        *_of_apps(shown),
        *doubts,
        *_of_names(wanted, every, diagnosed),
        *(
            f"{each.name} has shown no sign of life since {clock(each.time)}; it is down, or its events do not get here"
            for each in signs
            if each.is_overdue
        ),
        *clusters.incomplete_input_warnings(),
    ]
    return Diagnosis(
        as_of=clusters.latest_time(present).text,
        apps=shown,
        queues=queues,
        notes=notes,
        cannot_tell=list(dict.fromkeys(cannot_tell)),
        signs_of_life=signs,
    )


def longest_wait_first(app: AppDiagnosis) -> tuple[bool, bool, float, bool, str, str]:
    is_fine = not app.is_in_trouble
    return not app.is_stuck, is_fine, -(app.waited_seconds or 0), app.app_id is None, app.name, app.cluster or ""


def is_shown(app: AppDiagnosis, wanted: Filter) -> bool:
    return (
        wanted.has_app(app.app_id, app.app_candidates)
        and wanted.has_reason(blocker.reason for blocker in app.blockers)
        and wanted.overlaps(app.first_seen, app.last_seen if app.is_confirmed else None)
    )


def _unsuitable(clusters: Clusters) -> str | None:
    return next((said for what, said in clusters.notices if what == UNSUITABLE), None)


def _of_coverage(cluster: AnyCluster, as_of: AsOf, asked_for: Instant, present: Present) -> Iterator[str]:
    """Yield why the input does not cover the time that is asked about."""
    coverage = cluster.coverage
    if asked_for and asked_for < coverage.first_seen:
        yield f"the input begins after {asked_for.text}"
    elif asked_for and (gaps := coverage.gaps(asked_for, asked_for)):
        yield f"the input has a gap from {gaps[0][0].text} to {gaps[0][1].text}, and does not show what happened in it"
    elif (span_between(as_of.now, asked_for) or 0) > LONGEST_WITHOUT_OFFERS:
        yield f"the input ends at {as_of.now.text}, and does not show what happened after that"
    if (ahead := span_between(present.time, coverage.last_seen) or 0) > LONGEST_WITHOUT_OFFERS:
        yield f"the input's times run {format_span(ahead)} into the future; give the log's zone with --timezone"


def _of_extent(cluster: AnyCluster, as_of: AsOf, apps: Sequence[AppDiagnosis], clusters: Clusters) -> Iterator[str]:
    """Yield why an app could wait, and not show in this input."""
    if apps and cluster.only_rejections:
        yield "the input has only rejections, and none is recent; write events with --type all"
    elif (why := cluster.state.why_nothing_is_listed(as_of)) is not None:
        lists = SCHEDULERS[cluster.scheduler].shows_waits
        yield why or _unsuitable(clusters) or f"nothing in the input lists what waits; add {lists}"


def _of_apps(apps: Sequence[AppDiagnosis]) -> Iterator[str]:
    if unseen := [app.name for app in apps if not app.is_confirmed]:
        yield f"the input loses sight of {listed(unseen)}, and does not show whether the wait has ended"
    troubled = [app for app in apps if WaitCause(app.cause).leaves_doubt]
    if names := [app.name for app in troubled if app.cause == WaitCause.CRASH_LOOP.key]:
        yield f"{listed(names)} got room, and {'keeps' if len(names) == 1 else 'keep'} crashing"
    not_running = (app for app in troubled if app.cause not in (WaitCause.LEADER_GONE.key, WaitCause.CRASH_LOOP.key))
    if names := [app.name for app in not_running if not app.is_stuck]:
        yield f"{listed(names)} got room, and {'is' if len(names) == 1 else 'are'} not shown to run"
    if names := [app.name for app in troubled if app.cause == WaitCause.LEADER_GONE.key]:
        yield f"the leader changed while {listed(names)} waited; add the next leader's log, or ask its queue alone"


def _of_names(wanted: Filter, apps: Sequence[AppDiagnosis], diagnosed: Sequence[Diagnosed]) -> Iterator[str]:
    """Yield a doubt for each --app that matches nothing, since a slip must not pass for an app that is fine."""
    for glob in wanted.apps:
        one = Filter(apps=(glob,))
        is_known = any(one.has_app(app.app_id, app.app_candidates) for app in apps)
        is_fine = (cluster.state.is_shown_not_to_wait(one, as_of) for cluster, as_of, _ in diagnosed)
        if diagnosed and not (is_known or any(is_fine)):
            yield f"nothing in the input is about an app that matches {glob}; check its spelling"
    unnamed = (app for app in apps if app.is_stuck and app.app_id is None and not app.app_candidates_complete)
    if wanted.apps and any(not wanted.has_app(None, app.app_candidates) for app in unnamed):
        yield "some rejections name no app, and may be this one's; leave --app out to see them"


def overdue(diagnosis: Diagnosis, seconds: float) -> list[str]:
    """Return the apps that have waited for longer than this."""
    return [diagnosis.name_of(a) for a in diagnosis.apps if a.is_stuck and (a.waited_seconds or 0) > seconds]


def open_lengths(diagnosis: Diagnosis, seconds: float) -> Iterator[str]:
    """Yield a doubt about the apps that are not shown to have waited for longer than this, and may have."""
    waiting = [app for app in diagnosis.apps if app.is_stuck and (app.waited_seconds or 0) <= seconds]
    if names := [diagnosis.name_of(app) for app in waiting if not app.has_known_length]:
        yield f"the input does not show how long {listed(names)} waited"
    close = [
        app
        for app in waiting
        if app.has_known_length and (app.waited_seconds or 0) + app.waited_slack_seconds > seconds
    ]
    if close:
        names, slack = list(map(diagnosis.name_of, close)), format_span(close[0].waited_slack_seconds)
        yield f"the dump is dated only to within {slack}, so {listed(names)} may have waited for longer; use kube://"
