"""From the history of an input to its diagnosis."""

from collections.abc import Iterator

from msgspec.structs import replace

from logmine.support.filters import Filter
from logmine.support.report import CLI_TABLE, Report, Tally
from logmine.support.text import counted, listed
from logmine.support.times import format_span, format_time
from logmine.why.history import History, Moment
from logmine.why.model import AppDiagnosis, Diagnosis, QueueWaits
from logmine.why.stats import Lengths, span_between
from logmine.why.verdicts import LEADER_GONE

_ONLY_REJECTIONS = (
    "The input has only rejections, so it cannot show when a wait began, whether it has ended, or a back-off. "
    "Write events with --type all for that."
)
_LONGEST_UNHEARD = 300
_STATE_OF_TYPE = {"queued": "waiting", "backoff": "backoff", "placed": "placed", "dequeued": "gone"}


def moment_of(history: History, now: str | None) -> Moment:
    """`now` is the present, for a live input."""
    if history.at is None:
        latest = max(filter(None, (now, history.newest)), default=None)
        return Moment(latest, latest)
    at = format_time(history.at)
    return Moment(at, at if history.passed or now else history.newest)


def diagnose(history: History, now: str | None = None, report: Report | None = None) -> Diagnosis:
    """`report` tells what the input held beside its events."""
    moment, apps, queues = moment_of(history, now), [], []
    for (cluster, _), ledger in history.ledgers.items():
        own = [replace(app, cluster=cluster) for app in ledger.diagnose(moment)]
        apps += own
        for name in sorted({app.queue for app in own if app.queue}):
            waiting = sum(app.queue == name and app.is_stuck for app in own)
            queues.append(QueueWaits(name, waiting, ledger.queue_waits.get(name, Lengths()).stats(), cluster))
    apps.sort(key=lambda a: (not a.is_stuck, -(a.waited_seconds or 0), a.app_id is None, a.name, a.cluster or ""))
    # A log, and a queue, give the other types unless they were filtered out.
    filtered = (
        apps
        and history.only_rejections
        and not (report and (report.tally.marathon_records or report.tally.queues_seen))
    )
    notes = [*[_ONLY_REJECTIONS] * bool(filtered), *filter(None, [history.leaders.warning])]
    gaps = list(_gaps(history, moment, now, apps, report.tally if report else Tally()))
    return Diagnosis(as_of=moment.now, apps=apps, queues=queues, notes=notes, cannot_tell=gaps)


def _gaps(history: History, moment: Moment, now: str | None, apps: list[AppDiagnosis], tally: Tally) -> Iterator[str]:
    shows_queue = (
        apps
        or tally.queues_seen
        or tally.offer_records
        or any(ledger.shows_queue for ledger in history.ledgers.values())
    )
    if history.at is not None and history.passed and not history.newest:
        yield f"the input begins after {moment.now}"
    elif (span_between(moment.heard_until, moment.now) or 0) > _LONGEST_UNHEARD:
        yield f"the input ends at {moment.heard_until}, and does not show what happened after that"
    if tally.cli_tables and not shows_queue:
        yield CLI_TABLE
    elif not shows_queue and not history.passed:
        if tally.marathon_records:
            yield "Marathon's lines are here, but none about offers or apps; this may be a standby master's log"
        elif history.ledgers:
            yield "nothing in the input lists what waits; add Marathon's log or queue, or YuniKorn's applications"
        else:
            yield "nothing in the input is from Marathon or YuniKorn"
    if tally.unreadable:
        yield f"{counted(tally.unreadable, 'record')} could not be read; --unparsed FILE keeps them"
    if (ahead := span_between(now, history.newest) or 0) > _LONGEST_UNHEARD:
        yield f"the input's times run {format_span(ahead)} into the future; give the log's zone with --timezone"
    if orphans := [app.name for app in apps if app.cause == LEADER_GONE]:
        yield f"the leader changed while {listed(orphans)} waited; add the next leader's log, or ask its queue alone"


def overdue(diagnosis: Diagnosis, seconds: float) -> list[str]:
    return [diagnosis.name_of(a) for a in diagnosis.apps if a.is_stuck and (a.waited_seconds or 0) > seconds]


def unknown_waits(diagnosis: Diagnosis) -> list[str]:
    """The apps that may have waited for any time."""
    stuck = (app for app in diagnosis.apps if app.is_stuck)
    return [diagnosis.name_of(app) for app in stuck if app.waited_seconds is None or not app.waiting_since_known]


def narrowed(diagnosis: Diagnosis, wanted: Filter) -> Diagnosis:
    """Filters choose which apps are shown. A type stands for the apps that it leaves in its state."""

    def is_shown(app: AppDiagnosis) -> bool:
        of_type = any(_STATE_OF_TYPE.get(name) == app.state for name in wanted.types)
        return (
            (of_type or ("rejection" in wanted.types and app.rejections > 0))
            and wanted.has_app(app.app_id, app.app_candidates)
            and wanted.has_reason(blocker.reason for blocker in app.blockers)
            and wanted.overlaps(app.first_seen, app.last_seen)
        )

    apps = list(filter(is_shown, diagnosis.apps))
    queues = [
        each for each in diagnosis.queues if any((app.cluster, app.queue) == (each.cluster, each.queue) for app in apps)
    ]
    notes = diagnosis.notes
    if diagnosis.apps and not apps:
        hidden = [app.name for app in diagnosis.apps]
        notes = [f"No app passes the filters. The input has {counted(len(hidden), 'app')}: {listed(hidden)}."]
    return replace(diagnosis, apps=apps, queues=queues, notes=notes)
