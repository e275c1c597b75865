"""Events from YuniKorn's own event records."""

import re
from collections.abc import Iterator

from logmine.model import reasons as reason
from logmine.model.events import Event, Placed, Queued, Rejection
from logmine.model.time import SECOND
from logmine.schedulers.shared.quantities import as_needs
from logmine.schedulers.yunikorn.context import Context, capacity, identify
from logmine.schedulers.yunikorn.messages import REQUEST_MEANINGS, Meaning, in_our_units, meaning_of, read_rejected
from logmine.schedulers.yunikorn.replies import Record
from logmine.schedulers.yunikorn.state import Amounts, NodeState, remember

_REQUEST, _APPLICATION, _NODE, _QUEUE = 1, 2, 3, 4
_ADD, _REMOVE = 2, 3
_ASK_TIMED_OUT = 102
_ASK_ENDED = {100: "stopped", _ASK_TIMED_OUT: "timed_out", 201: "stopped"}
_ALLOCATION, _ASK, _REJECTED = 200, 201, 202
_APPLICATION_ENDED = (208, 210, 212)
# By the queue's limit and by the user's, which are independent.
_BLOCKED, _FREED = (213, 215), (214, 216)
_NODE_SCHEDULABLE, _NODE_ALLOCATION, _NODE_CAPACITY, _NODE_OCCUPIED = 302, 303, 304, 305
_QUEUE_APPLICATION = 405
_GANG_TIMEOUT = "ResourceReservationTimeout"


def read_record(context: Context, record: Record) -> Iterator[Event]:
    if record.type == _REQUEST and record.message:
        yield _failure_event(context, record, record.reference_id, record.object_id, REQUEST_MEANINGS[record.message])
    elif record.type == _APPLICATION:
        yield from _application_events(context, record)
    elif record.type == _NODE:
        yield from _node_events(context, record)
    elif (record.type, record.event_change_type, record.event_change_detail) == (_QUEUE, _ADD, _QUEUE_APPLICATION):
        context.app(record.reference_id).queue = record.object_id


def _amounts(record: Record) -> Amounts:
    quantities = (record.resource and record.resource.resources) or {}
    return in_our_units({name: quantity.value for name, quantity in quantities.items()})


def _failure_event(
    context: Context, record: Record, app_id: str, key: str | None, meaning: Meaning
) -> Rejection | Queued:
    """Return the rejection that a record tells of, or a `queued` event if it says that the failure is over."""
    identity = identify("record", app_id, key, record.event_change_detail, record.timestamp_nano, record.message)
    keys = context.keys(app_id, key, record.timestamp_nano)
    if meaning.cleared:
        return Queued(id=identity, cleared=meaning.reasons[0], **as_needs(_amounts(record)), **keys)
    return context.rejection(identity, keys, record.message, meaning, _amounts(record), 1)


def _application_events(context: Context, record: Record) -> Iterator[Event]:
    app_id, key, when = record.object_id, record.reference_id, record.timestamp_nano
    change, detail = record.event_change_type, record.event_change_detail
    asks = context.state.asks
    if (change, detail) == (_ADD, _ASK):
        ask = context.ask(app_id, key)
        ask.asked_at = when
        ask.amounts = _amounts(record)
        yield context.queued(app_id, key, when)
    elif (change, detail) == (_ADD, _ALLOCATION):
        yield from context.unless_written(_placed(context, record))
    elif change == _REMOVE and detail in _ASK_ENDED:
        # From 1.5 the application's own change of state has told of the timeout.
        if detail == _ASK_TIMED_OUT and not context.app(app_id).timed_out:
            yield _failure_event(context, record, app_id, key, meaning_of(reason.PLACEHOLDER_TIMEOUT))
        if key in asks and asks[key].pending:
            yield context.dequeued(key, when, _ASK_ENDED[detail])
    elif detail == _REJECTED:
        if context.is_first_report(app_id, reason.APPLICATION_REJECTED, "record", when):
            yield _failure_event(context, record, app_id, None, read_rejected(record.message))
    elif record.message == _GANG_TIMEOUT:
        context.app(app_id).timed_out = True
        if context.is_first_report(app_id, reason.PLACEHOLDER_TIMEOUT, "record", when):
            meaning = meaning_of(reason.PLACEHOLDER_TIMEOUT, requested=context.app(app_id).gang)
            yield _failure_event(context, record, app_id, None, meaning)
    elif detail in (*_BLOCKED, *_FREED):
        app = context.app(app_id)
        app.limits = sorted({*app.limits, detail} if detail in _BLOCKED else {*app.limits} - {detail - 1})
        if detail in _BLOCKED or not app.limits:
            yield _failure_event(
                context, record, app_id, None, meaning_of(reason.APPLICATION_LIMIT, cleared=not app.limits)
            )
    elif detail in _APPLICATION_ENDED or (change, detail) == (_REMOVE, 0):
        for pending in [key for key, ask in asks.items() if ask.app == app_id and ask.pending]:
            yield context.dequeued(pending, when, "stopped")


def _ask_key(context: Context, reference: str) -> str:
    """Return the key of the ask that an allocation is for. 1.5 adds a number to it."""
    key = re.sub(r"-\d{1,4}$", "", reference)
    return key if key in context.state.asks else reference


def _placed(context: Context, record: Record) -> Placed:
    app_id, when = record.object_id, record.timestamp_nano
    key = _ask_key(context, record.reference_id)
    ask = context.ask(app_id, key)
    ask.pending = False
    ask.placed_at = when
    times_known = ask.asked_at and when and context.time(ask.asked_at) and 0 <= when - ask.asked_at < 2**63
    return Placed(
        id=identify("placed", record.reference_id),
        instance_id=record.reference_id,
        hostname=ask.node,
        requested_at=context.time(ask.asked_at),
        wait_seconds=((when or 0) - (ask.asked_at or 0)) / SECOND if times_known else None,
        placeholder=ask.placeholder,
        placeholder_used=ask.placeholder_used,
        **as_needs(_amounts(record)),
        **context.keys(app_id, key, when),
    )


def _node_events(context: Context, record: Record) -> Iterator[Event]:
    name, change, detail = record.object_id, record.event_change_type, record.event_change_detail
    nodes = context.state.nodes
    amounts = _amounts(record)
    if (change, detail) == (_ADD, _NODE_ALLOCATION):
        context.ask("", _ask_key(context, record.reference_id)).node = name
    if (change, detail) == (_ADD, 0):
        nodes.pop(name, None)
        remember(nodes, name, NodeState(amounts))
    node = nodes.get(name)
    if change == _REMOVE and detail in (0, 300):
        nodes.pop(name, None)
        node = NodeState({}, schedulable=False)
    elif node is None:
        return
    elif detail == _NODE_ALLOCATION:
        for resource, amount in amounts.items():
            node.allocated[resource] = node.allocated.get(resource, 0.0) + (amount if change == _ADD else -amount)
    elif detail == _NODE_CAPACITY:
        node.total = amounts
    elif detail == _NODE_OCCUPIED:
        node.occupied = amounts
    elif detail == _NODE_SCHEDULABLE:
        node.schedulable = record.message.endswith("true")
    elif detail:
        return
    free = {
        resource: round(total - node.allocated.get(resource, 0.0) - node.occupied.get(resource, 0.0), 9)
        for resource, total in node.total.items()
    }
    when = record.timestamp_nano
    yield capacity(context, when, hostname=name, total=node.total, free=free, schedulable=node.schedulable)


def restart_events(context: Context, instance: str | None, first: Record) -> Iterator[Event]:
    """Yield the removal of every node if YuniKorn has restarted. It knows none until that registers again."""
    if instance and context.state.instance not in (None, instance) and first.timestamp_nano:
        for name in context.state.nodes:
            yield capacity(context, first.timestamp_nano - 1, hostname=name, total={}, free={}, schedulable=False)
        context.state.nodes.clear()
    context.state.instance = instance or context.state.instance
