"""From the history of an input to its diagnosis."""

from msgspec.structs import replace

from logmine.support.filters import Filter
from logmine.support.text import counted, listed
from logmine.why.history import History
from logmine.why.model import AppDiagnosis, Diagnosis, QueueWaits
from logmine.why.stats import Lengths

_ONLY_REJECTIONS = (
    "The input has only rejections, so it cannot show when a wait began, whether it has ended, or a back-off. "
    "Write events with --type all for that."
)
_STATE_OF_TYPE = {"queued": "waiting", "backoff": "backoff", "placed": "placed", "dequeued": "gone"}


def diagnose(history: History, now: str | None = None) -> Diagnosis:
    """`now` is the present, for a live input."""
    ledgers = history.ledgers.values()
    waits = {queue: lengths for ledger in ledgers for queue, lengths in ledger.queue_waits.items()}
    as_of = max(filter(None, (now, *(ledger.newest for ledger in ledgers))), default=None)
    apps = [app for ledger in ledgers for app in ledger.diagnose(as_of)]
    apps.sort(key=lambda app: (not app.is_stuck, -(app.waited_seconds or 0), app.app_id is None, app.name))
    queues = [
        QueueWaits(name, sum(app.queue == name and app.is_stuck for app in apps), waits.get(name, Lengths()).stats())
        for name in sorted({app.queue for app in apps if app.queue})
    ]
    return Diagnosis(
        as_of=as_of, apps=apps, queues=queues, notes=[_ONLY_REJECTIONS] if apps and history.only_rejections else []
    )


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
    queues = [each for each in diagnosis.queues if any(app.queue == each.queue for app in apps)]
    notes = diagnosis.notes
    if diagnosis.apps and not apps:
        hidden = [app.name for app in diagnosis.apps]
        notes = [f"No app passes the filters. The input has {counted(len(hidden), 'app')}: {listed(hidden)}."]
    return replace(diagnosis, apps=apps, queues=queues, notes=notes)
