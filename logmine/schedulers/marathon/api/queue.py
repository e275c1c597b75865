"""Events from /v2/queue, and from `dcos marathon debug list|summary|details --json`."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from logmine.errors import InputError
from logmine.model import reasons as reason
from logmine.model.events import (
    EMPTY_QUEUE,
    Backoff,
    Counters,
    Dequeued,
    Event,
    Extent,
    FunnelStep,
    Queued,
    Rejection,
    Source,
    event_id,
    notice,
)
from logmine.model.needs import Needs, Shortfall
from logmine.model.offers import Offer
from logmine.model.time import ends_of, format_time, to_nanoseconds
from logmine.run_report import RunReport
from logmine.schedulers.marathon.api.definitions import AppJson, Finite, PodJson
from logmine.schedulers.marathon.api.state import QueueState
from logmine.schedulers.marathon.hosts import failed_constraints
from logmine.schedulers.marathon.syntax.offers import OfferJson
from logmine.schedulers.shared.lenient import Entry, convert
from logmine.schedulers.shared.listings import listing


class _Delay(Struct, rename="camel"):
    time_left_seconds: Finite = 0.0


class _Summary(Struct, rename="camel"):
    processed_offers_count: int = 0
    unused_offers_count: int = 0
    last_unused_offer_at: str | None = None
    last_used_offer_at: str | None = None
    reject_summary_last_offers: tuple[FunnelStep, ...] | None = None
    reject_summary_launch_attempt: tuple[FunnelStep, ...] | None = None


class _UnusedOffer(Entry):
    offer: OfferJson
    reason: list[str] | None = None
    timestamp: str | None = None


class _Item(Entry):
    app: AppJson | None = None
    pod: PodJson | None = None
    count: int | None = None
    role: str | None = None
    delay: _Delay | None = None
    since: str | None = None
    processed_offers_summary: _Summary | None = None
    last_unused_offers: list[_UnusedOffer] | None = None


def _is_item(document: object) -> bool:
    has_definition = isinstance(document, dict) and bool(document.get("app") or document.get("pod"))
    return has_definition and not {"count", "delay", "lastUnusedOffers"}.isdisjoint(document)  # type: ignore[arg-type]


def is_queue(document: object) -> bool:
    if isinstance(document, list):
        return all(map(_is_item, document))
    return _is_item(document) or (isinstance(document, dict) and isinstance(document.get("queue"), list))


def read_queue(document: Any, source: Source, state: QueueState, report: RunReport) -> list[Event]:
    whole = not _is_item(document)
    if whole and not isinstance(document, list):
        listed, path = document["queue"], "$.queue"
    else:
        listed, path = document, "$"
    items = convert(listed, list[_Item] if whole else _Item, report.odd_entry(source), path)
    if listed and not items:
        raise InputError("no item of the queue could be read")
    events: dict[str, Event] = {}
    waiting = {}
    for item in items if whole else [items]:
        if definition := item.app or item.pod:
            waiting[definition.id] = item.since
            # From 1.9 an app is listed once for each of its roles, with the same offers.
            for event in _read_item(item, definition, source):
                events.setdefault(event.id, event)
    found = list(events.values())
    if whole and len(items) == len(listed):
        for app, since in state.waiting.get(source.input, {}).items():
            if app not in waiting:
                identity = event_id(f"queue dequeued {app} {since}")
                found.append(Dequeued(id=identity, time=None, app_id=app, source=source, cause="left_queue"))
        state.waiting = {source.input: waiting}
        found.append(_listing(found, source, tuple(waiting)) if listed else notice(EMPTY_QUEUE, source))
    return found


def _listing(events: list[Event], source: Source, apps: tuple[str, ...]) -> Event:
    """Return the notice of a whole reply, which is dated by its newest offer."""
    offers = [each.counters.last_offer.text for each in events if isinstance(each, Queued) and each.counters]
    offers += [each.time for each in events if isinstance(each, Rejection)]
    hosts = sorted({each.hostname for each in events if isinstance(each, Rejection) and each.hostname})
    extent = Extent(("queue",), apps, tuple(hosts), is_dated=any(offers))
    return listing("marathon", source, ends_of([*offers, *(each.time for each in events)])[1].text, extent)


def _time(text: str | None) -> str | None:
    nanoseconds = to_nanoseconds(text)
    return None if nanoseconds is None else format_time(nanoseconds)


def _counters(summary: _Summary) -> Counters:
    return Counters(
        summary.processed_offers_count,
        summary.unused_offers_count,
        _time(summary.last_unused_offer_at),
        _time(summary.last_used_offer_at),
        summary.reject_summary_last_offers or (),
        summary.reject_summary_launch_attempt or (),
    )


def _read_item(item: _Item, definition: AppJson | PodJson, source: Source) -> Iterator[Event]:
    app = definition.id
    needs = definition.needs()
    summary = item.processed_offers_summary
    unused = item.last_unused_offers or []
    seconds_left = item.delay.time_left_seconds if item.delay else 0.0
    counters = _counters(summary) if summary else None
    identity = f"{app} {item.since} {item.count} {item.role} {needs} {counters} {seconds_left > 0}"
    if needs.roles is None:
        needs = replace(needs, roles=_default_roles(item.role, needs, unused))
    target = definition.target()
    running = None if target is None or item.count is None else max(target - item.count, 0)
    policies = definition.policies()
    yield Queued(
        id=event_id(f"queue queued {identity}"),
        time=_time(item.since),
        app_id=app,
        source=source,
        count=item.count,
        running=running,
        restart=isinstance(definition, AppJson) and running is not None and (definition.tasks_running or 0) > running,
        needs=needs,
        constraints=definition.placement(),
        counters=counters,
        policies=replace(policies, role=policies.role or item.role),
    )
    for each in unused:
        yield _rejection(each, definition, needs, running, source)
    if seconds_left > 0 and item.count != 0:
        backoff_id = event_id(f"queue backoff {identity}")
        yield Backoff(id=backoff_id, time=None, app_id=app, source=source, delay_seconds=seconds_left)


def _shortfalls(needs: Needs, offer: Offer, listed: list[str]) -> Iterator[Shortfall]:
    for name, needed in needs.amounts().items():
        if reason.short_of(name) in listed:
            # A queue does not tell the root disk from the others.
            is_mixed = name == "disk" and len(offer.entries(name, needs.roles)) > 1
            yield Shortfall(name, needed, None if is_mixed else offer.total(name, needs.roles))


def _default_roles(role: str | None, needs: Needs, unused: list[_UnusedOffer]) -> tuple[str, ...]:
    """Return the roles of an app that names none: `*` and Marathon's own, unless its refusals say otherwise.

    Marathon's own role is the only other that Mesos offers it.
    """
    offered = {entry.role for each in unused for entry in each.offer.resources if entry.role}
    wide = replace(needs, roles=tuple(sorted({"*", role} if role else {"*", *offered})))
    for each in unused:
        offer, listed = each.offer.offer(), each.reason or []
        if reason.ROLE in listed and any(entry.role in (wide.roles or ()) for entry in offer.resources):
            return ("*",)
        if any((short.offered or 0) >= (short.needed or 0) > 0 for short in _shortfalls(wide, offer, listed)):
            return ("*",)
    return wide.roles or ()


def _rejection(
    unused: _UnusedOffer, definition: AppJson | PodJson, needs: Needs, running: int | None, source: Source
) -> Rejection:
    listed, offer = unused.reason or [], unused.offer.offer()
    reasons = reason.in_order(listed)
    # Maintenance brings one UnfulfilledConstraint of its own.
    from_maintenance = 1 if reason.MAINTENANCE in listed else 0
    constrained = listed.count(reason.CONSTRAINT) > from_maintenance
    constraints = (
        failed_constraints(definition.placement(), unused.offer.hostname, offer, running) if constrained else ()
    )
    shortfalls = [each for each in _shortfalls(needs, offer, listed) if (each.offered or 0) < (each.needed or 0)]
    unchecked = reason.FUNNEL if reason.RESERVATION in listed else (reason.PORTS,)
    return Rejection(
        id=event_id(f"queue rejection {definition.id} {unused.offer.id} {_time(unused.timestamp)}"),
        time=_time(unused.timestamp),
        app_id=definition.id,
        source=source,
        offer_id=unused.offer.id,
        agent_id=unused.offer.agent_id,
        hostname=unused.offer.hostname,
        reasons=reasons,
        categories=reason.categories_of(reasons),
        unchecked=tuple(each for each in unchecked if each not in reasons),
        inferred=("constraints",) if constraints else (),
        needs=needs,
        shortfalls=tuple(shortfalls),
        missing_ports=tuple(offer.lacking_ports(needs.ports, needs.roles)) if reason.PORTS in listed else (),
        constraints=constraints,
        offer=offer if offer.resources else None,
    )
