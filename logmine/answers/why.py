"""From the picture of an input to its diagnosis."""

from collections.abc import Iterator

from msgspec.structs import replace

from logmine.answers.picture import Picture
from logmine.model.diagnosis import AppDiagnosis, Diagnosis, QueueWaits
from logmine.model.events import EMPTY_QUEUE, UNSUITABLE
from logmine.model.filters import Filter
from logmine.model.time import NEVER, Instant, clock, format_span, span_between
from logmine.model.words import counted, listed
from logmine.schedulers.registry import SCHEDULERS, titles
from logmine.schedulers.shared.stats import Lengths
from logmine.schedulers.shared.tracker import Moment
from logmine.schedulers.shared.verdicts import LEADER_GONE

_ONLY_REJECTIONS = (
    "The input has only rejections, so it cannot show when a wait began, whether it has ended, or a back-off. "
    "Write events with --type all for that."
)
_LONGEST_UNHEARD = 300


def diagnose(picture: Picture, now: Instant = NEVER, with_fixes: bool = True, in_full: bool = True) -> Diagnosis:
    """`now` is the present, for a live input."""
    moment, apps, queues, doubts = picture.moment(now), [], [], list[str]()
    for (cluster, scheduler), tracker in picture.trackers.items():
        heard = picture.as_heard((cluster, scheduler), moment, now)._replace(with_fixes=with_fixes, in_full=in_full)
        own = [replace(app, cluster=cluster) for app in tracker.diagnose(heard)]
        apps += own
        doubts += tracker.doubts(own, moment)
        for name in sorted({app.queue for app in own if app.queue}):
            waiting = sum(app.queue == name and app.is_stuck for app in own)
            queues.append(QueueWaits(name, waiting, tracker.queue_waits.get(name, Lengths()).stats(), cluster))
    apps.sort(key=lambda a: (not a.is_stuck, -(a.waited_seconds or 0), a.app_id is None, a.name, a.cluster or ""))
    notes = [*[_ONLY_REJECTIONS] * bool(apps and picture.only_rejections), *filter(None, [picture.leaders.warning])]
    if strays := [each.where for each in picture.strays.left_out]:
        notes.append(f"Left out, for a date that is far from those around it: {listed(strays)}.")
    signs = picture.signs_of_life(now)
    doubts += [
        f"{each.name} has shown no sign of life since {clock(each.time)}; it is down, or its events do not get here"
        for each in signs
        if each.is_overdue
    ]
    gaps = [*_gaps(picture, moment, now, apps), *doubts, *picture.gaps()]
    as_of = moment.now.text
    return Diagnosis(as_of=as_of, apps=apps, queues=queues, notes=notes, cannot_tell=gaps, signs_of_life=signs)


def _gaps(picture: Picture, moment: Moment, now: Instant, apps: list[AppDiagnosis]) -> Iterator[str]:
    if picture.passed and not picture.newest:
        yield f"the input begins after {moment.now.text}"
    elif (span_between(moment.heard_until, moment.now) or 0) > _LONGEST_UNHEARD:
        yield f"the input ends at {moment.heard_until.text}, and does not show what happened after that"
    if not (apps or picture.notices[EMPTY_QUEUE, None] or picture.passed):
        spots: list[str | None] = [said for what, said in picture.notices if what == UNSUITABLE]
        spots = spots or [each.blind_spot() for each in picture.trackers.values()]
        if not spots:
            yield f"nothing in the input is from {titles()}"
        elif None not in spots:
            lists = ", or ".join(each.shows_waits for each in SCHEDULERS.values())
            yield next(filter(None, spots), f"nothing in the input lists what waits; add {lists}")
    yield from picture.unread()
    if (ahead := span_between(now, picture.newest) or 0) > _LONGEST_UNHEARD:
        yield f"the input's times run {format_span(ahead)} into the future; give the log's zone with --timezone"
    if apps and picture.only_rejections and not any(app.is_stuck for app in apps):
        yield "the input has only rejections, and none is recent; write events with --type all"
    if troubled := [app.name for app in apps if app.cause in ("crash_loop", "preempted", "image_pull", "not_starting")]:
        yield f"{listed(troubled)} got room, and is not shown to run"
    if orphans := [app.name for app in apps if app.cause == LEADER_GONE]:
        yield f"the leader changed while {listed(orphans)} waited; add the next leader's log, or ask its queue alone"


def overdue(diagnosis: Diagnosis, seconds: float) -> list[str]:
    return [diagnosis.name_of(a) for a in diagnosis.apps if a.is_stuck and (a.waited_seconds or 0) > seconds]


def unknown_waits(diagnosis: Diagnosis) -> list[str]:
    """The apps that may have waited for any time."""
    stuck = (app for app in diagnosis.apps if app.is_stuck)
    return [diagnosis.name_of(app) for app in stuck if app.waited_seconds is None or not app.waiting_since_known]


def narrowed(diagnosis: Diagnosis, wanted: Filter) -> Diagnosis:
    """Filters choose which apps are shown."""

    def is_shown(app: AppDiagnosis) -> bool:
        return (
            wanted.has_app(app.app_id, app.app_candidates)
            and wanted.has_reason(blocker.reason for blocker in app.blockers)
            and wanted.overlaps(app.first_seen, app.last_seen)
        )

    apps = list(filter(is_shown, diagnosis.apps))
    in_queues = {(app.cluster, app.queue) for app in apps}
    queues = [each for each in diagnosis.queues if (each.cluster, each.queue) in in_queues]
    notes = diagnosis.notes
    if diagnosis.apps and not apps:
        hidden = [app.name for app in diagnosis.apps]
        notes = [f"No app passes the filters. The input has {counted(len(hidden), 'app')}: {listed(hidden)}."]
    return replace(diagnosis, apps=apps, queues=queues, notes=notes)
