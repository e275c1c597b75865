"""What happened to an app, in order, for a post-mortem."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from logmine.answers.clusters import AnyCluster
from logmine.cluster.waits import WAITING, AppHistory, Wait
from logmine.model.causes import WaitCause
from logmine.model.diagnosis import Gap
from logmine.model.events import EMPTY_QUEUE, Backoff, Definition, Dequeued, Event, Notice, Placed, Queued, Rejection
from logmine.model.filters import Filter
from logmine.model.needs import Needs
from logmine.model.time import NEVER, Instant, clock, format_span, instant, instant_at, span_between
from logmine.model.waits import Happening
from logmine.model.words import amount, counted
from logmine.schedulers.registry import SCHEDULERS

_ENDINGS = {
    "restart": ("leader", "{} restarted, and its queue with it"),
    "leadership_lost": ("leader", "{} lost its leadership"),
    "launched": ("dequeued", "every instance has room"),
    "stopped": ("dequeued", "it was stopped"),
}


# Without --app, the events of an app that are kept: those in the period, and as many from before it.
_KEPT_EVENTS = 300

_App = tuple[str | None, str | None]


def _in_order(event: Event) -> tuple[int, int, str]:
    return event.at, event.source.line or 0, event.id


class TimelineEvents:
    """Keeps the events that are steps of a timeline. Unless apps were asked for by name, it keeps only the latest."""

    def __init__(self, wanted: Filter) -> None:
        self._wanted = wanted
        # By the app, and whether they are in the period; and then by id.
        self._events: defaultdict[tuple[_App, bool], dict[str, Event]] = defaultdict(dict)
        self._sizes: dict[_App, tuple[float | None, float | None]] = {}
        # For each app that has lost steps in the period, the time of the first that is kept.
        self.kept_from: dict[_App, Instant] = {}

    def add(self, events: list[Event]) -> None:
        for event in filter(self._is_news, events):
            if self._wanted.overlaps(event.time, None):
                key = (event.cluster, event.app_id), self._wanted.overlaps(None, event.time)
                self._events[key][event.id] = event
                if len(self._events[key]) > 2 * _KEPT_EVENTS:
                    self._trim(key)

    def all(self) -> list[Event]:
        for key in self._events:
            self._trim(key)
        return [event for events in self._events.values() for event in events.values()]

    def _trim(self, key: tuple[_App, bool]) -> None:
        app, is_in_period = key
        if self._wanted.apps or len(self._events[key]) <= _KEPT_EVENTS:
            return
        kept = sorted(self._events[key].values(), key=_in_order)[-_KEPT_EVENTS:]
        self._events[key] = {event.id: event for event in kept}
        if is_in_period:
            self.kept_from[app] = kept[0].at

    def _is_news(self, event: Event) -> bool:
        """Return whether an event belongs in the timeline. A rejection does only if it shows a new size."""
        if isinstance(event, Notice):
            return event.what == EMPTY_QUEUE and not event.in_snapshot
        if not (event.app_id and self._wanted.has_app(event.app_id)):
            return False
        if not isinstance(event, Rejection):
            return True
        key, size = (event.cluster, event.app_id), (event.needs.cpus, event.needs.mem)
        is_new = size[0] is not None and self._sizes.get(key) != size
        if is_new:
            self._sizes[key] = size
        return is_new


def timeline(
    events: TimelineEvents, apps: Sequence[tuple[AnyCluster, AppHistory]], gaps: Sequence[Gap], period: Filter
) -> list[Happening]:
    """Return the events, the changes of cause and the gaps of a period in order."""
    told = [*events.all(), *(replace(each, app_id=app.app_id) for _, app in apps for each in app.sizes)]
    definitions: defaultdict[_App, dict[str, str]] = defaultdict(dict)
    steps = []
    for event in sorted(told, key=lambda each: (each.at, each.source.line or 0)):
        for said in (*_changes(definitions[event.cluster, event.app_id], event), *_of_event(event)):
            steps.append(Happening(event.time, event.cluster, event.app_id, *said, event.source, event.scheduler))
    opening = []
    for cluster, app in (each for each in apps if each[1].app_id):
        steps += (step for wait in app.waits for step in _causes(cluster, app, wait))
        if kept_from := events.kept_from.get((cluster.name, app.app_id)):
            said = "omitted", "the earlier steps; report --app lists them all"
            opening.append(Happening(kept_from.text, cluster.name, app.app_id, *said, None, cluster.scheduler))
        elif period.since:
            opening += _under_way(cluster, app, instant_at(period.since))
    shown = [
        step
        for step in steps
        if period.overlaps(step.time, step.time)
        and instant(step.time) >= events.kept_from.get((step.cluster, step.app_id), NEVER)
    ]
    return sorted([*opening, *shown, *map(_of_gap, gaps)], key=lambda each: instant(each.time))


def _causes(cluster: AnyCluster, app: AppHistory, wait: Wait) -> Iterator[Happening]:
    for period in (each for each in wait.periods if each.cause != WaitCause.BACKOFF.key):
        at = max(period.event.at if period.event else period.start, wait.start)
        source, detail = period.event.source if period.event else None, f"{period.cause}: {period.verdict}"
        yield Happening(at.text, cluster.name, app.app_id, "cause", detail, source, cluster.scheduler)


def _under_way(cluster: AnyCluster, app: AppHistory, since: Instant) -> Iterator[Happening]:
    """Yield a step for a wait that began before the period, with the cause that it had at the period's start."""
    for wait in app.waits:
        end = cluster.coverage.last_seen if wait.outcome == WAITING else wait.end
        if NEVER < wait.start < since <= end:
            before = [step for step in _causes(cluster, app, wait) if instant(step.time) < since][-1:]
            detail = "; ".join([f"since {clock(wait.start.text)}", *(step.detail for step in before)])
            source = before[0].source if before else None
            yield Happening(since.text, cluster.name, app.app_id, "waiting", detail, source, cluster.scheduler)


def _of_gap(gap: Gap) -> Happening:
    length = format_span(span_between(instant(gap.start), instant(gap.end)) or 0)
    detail = f"the input shows nothing for {length}, until {clock(gap.end)}"
    return Happening(gap.start, gap.cluster, None, "gap", detail, None, gap.scheduler)


def _of_event(event: Event) -> Iterator[tuple[str, str]]:
    pod = getattr(event, "pod", None)
    if isinstance(event, Queued) and not event.cleared:
        count = pod or (event.count and counted(event.count, "instance"))
        yield "queued", ", ".join(filter(None, (count or "", "for a restart" if event.restart else "")))
    elif isinstance(event, Backoff):
        yield "backoff", f"for {format_span(event.delay_seconds)}" if event.delay_seconds else ""
    elif isinstance(event, Placed):
        after = event.wait_seconds is not None and f"after {format_span(event.wait_seconds)}"
        yield "placed", " ".join(filter(None, (pod, event.hostname and f"on {event.hostname}", after or "")))
    elif isinstance(event, Dequeued) and event.cause in _ENDINGS and event.scheduler in SCHEDULERS:
        what, detail = _ENDINGS[event.cause]
        yield what, detail.format(SCHEDULERS[event.scheduler].title)
    elif isinstance(event, Dequeued):
        yield "dequeued", pod or ""
    elif isinstance(event, Notice):
        yield "leader", f"{event.source.host or 'a master'} was elected"


def _changes(known: dict[str, str], event: Event) -> Iterator[tuple[str, str]]:
    """Yield what an event changes of the known definition. Each event tells a part of the definition."""
    told = {name: amount(need) for name, need in getattr(event, "needs", Needs()).amounts().items()}
    if isinstance(event, Definition | Queued) and told and event.policies:
        told["constraints"] = ", ".join(map(str, event.constraints)) or "none"
    if isinstance(event, Definition):
        told["instances"] = str(event.instances)
    changed = [f"{name} {known[name]} → {value}" for name, value in told.items() if known.get(name, value) != value]
    known |= told
    if changed:
        yield "definition", "; ".join(changed)
