"""What happened to an app, in order, for a post-mortem."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from logmine.cluster.waits import AppHistory
from logmine.model.causes import WaitCause
from logmine.model.events import Backoff, Definition, Dequeued, Event, Notice, Placed, Queued
from logmine.model.needs import Needs
from logmine.model.time import format_span, instant
from logmine.model.waits import Happening
from logmine.model.words import amount, counted
from logmine.schedulers.registry import SCHEDULERS

_ENDINGS = {
    "restart": ("leader", "{} restarted, and its queue with it"),
    "leadership_lost": ("leader", "{} lost its leadership"),
    "launched": ("dequeued", "every instance has room"),
    "stopped": ("dequeued", "it was stopped"),
}


def timeline(events: Iterable[Event], apps: Iterable[tuple[str | None, AppHistory]]) -> list[Happening]:
    """Return the events and the changes of cause in order. Each app comes with its cluster."""
    found: list[Happening] = []
    told = list(events)
    for cluster, (app, waits, sizes) in apps:
        for wait in waits:
            for period in (each for each in wait.periods if each.cause != WaitCause.BACKOFF.key):
                at = max(period.event.at if period.event else period.start, wait.start)
                source = period.event.source if period.event else None
                found.append(Happening(at.text, cluster, app, "cause", f"{period.cause}: {period.verdict}", source))
        told += [replace(each, app_id=app) for each in sizes]
    definitions: dict[object, dict[str, str]] = {}
    own = []
    for event in sorted(told, key=lambda each: (each.at, each.source.line or 0)):
        said = [*_changes(definitions.setdefault((event.cluster, event.app_id), {}), event), *_of_event(event)]
        own += [Happening(event.time, event.cluster, event.app_id, *each, event.source) for each in said]
    return sorted([*own, *found], key=lambda each: instant(each.time))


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
