"""What is new in a poll of a server."""

from typing import Any

from logmine.decoding.documents import unexpected_shapes
from logmine.events import Event, Placed, Rejection, event_id
from logmine.inputs.arrivals import ServerMark, YunikornReplies
from logmine.support.lenient import convert
from logmine.support.times import SECOND, to_nanoseconds
from logmine.yunikorn.context import Context
from logmine.yunikorn.documents import as_snapshot
from logmine.yunikorn.records import read_record
from logmine.yunikorn.replies import Record, Snapshot
from logmine.yunikorn.snapshots import learn_names, read_snapshot

_RECURRENCE = 60 * SECOND


def only_new(events: list[Event], mark: ServerMark) -> list[Event]:
    seen, mark.seen = mark.seen, {event.id for event in events}
    return [event for event in events if event.id not in seen]


def read_yunikorn_poll(replies: YunikornReplies, context: Context, mark: ServerMark) -> list[Event]:
    with unexpected_shapes():
        records: Any = convert(replies.records, list[Record], context.on_odd)
        snapshot = (replies.dump and as_snapshot(replies.dump, context)) or Snapshot()
        learn_names(context, snapshot)
        told = [event for record in records for event in read_record(context, record)]
        held = read_snapshot(context, snapshot, whole=replies.dump is not None)
    context.report.tally.documents += 1
    # The snapshot of a pod can precede the record that knows how long it waited.
    fresh = [e for e in told if e.id not in mark.seen or (isinstance(e, Placed) and e.wait_seconds is not None)]
    known = {event.id for event in told}
    return fresh + _throttled([event for event in only_new(held, mark) if event.id not in known], held, mark)


def _throttled(new: list[Event], held: list[Event], mark: ServerMark) -> list[Event]:
    """An entry of an allocation log changes on every scheduling cycle."""
    passed = []
    entries = {e.id: event_id(f"{e.ask} {e.message}") for e in held if isinstance(e, Rejection) and e.ask}
    mark.written_at = {entry: mark.written_at[entry] for entry in entries.values() if entry in mark.written_at}
    for event in new:
        if entry := entries.get(event.id):
            occurred = to_nanoseconds(event.time) or 0
            if entry in mark.written_at and occurred - mark.written_at[entry] < _RECURRENCE:
                continue
            mark.written_at[entry] = occurred
        passed.append(event)
    return passed
