"""What is new in a poll of a server."""

from typing import Any

from logmine.inputs.items import ServerCheckpoint, only_new
from logmine.inputs.sessions import ServerSession
from logmine.model.events import Event, Placed, Rejection, Source, event_id
from logmine.model.time import SECOND
from logmine.schedulers.base import ReaderState
from logmine.schedulers.shared.lenient import convert
from logmine.schedulers.yunikorn.context import Context
from logmine.schedulers.yunikorn.documents import as_dump
from logmine.schedulers.yunikorn.records import read_record
from logmine.schedulers.yunikorn.replies import Record, Snapshot
from logmine.schedulers.yunikorn.snapshots import learn_names, read_polled

_RECURRENCE = 60 * SECOND


def read_poll(raw_records: list[Any], dump: Any, session: ServerSession, reader_state: ReaderState) -> list[Event]:
    """The event records since the last poll, and the state dump unless only events are wanted."""
    context, mark = Context(reader_state, Source(session.server.name), session.report), session.checkpoint
    records = convert(raw_records, list[Record], context.on_odd)
    snapshot = (dump and as_dump(dump, context)) or Snapshot()
    learn_names(context, snapshot)
    told = [event for record in records for event in read_record(context, record)]
    held = session.report.with_notices(read_polled(context, snapshot, is_whole=dump is not None))
    context.report.totals.documents += 1
    # The snapshot of a pod can precede the record that knows how long it waited.
    fresh = [e for e in told if e.id not in mark.seen or (isinstance(e, Placed) and e.wait_seconds is not None)]
    known = {event.id for event in told}
    return fresh + _throttled([event for event in only_new(held, mark) if event.id not in known], held, mark)


def _throttled(new: list[Event], held: list[Event], mark: ServerCheckpoint) -> list[Event]:
    """An entry of an allocation log changes on every scheduling cycle."""
    passed = []
    entries = {e.id: event_id(f"{e.ask} {e.message}") for e in held if isinstance(e, Rejection) and e.ask}
    mark.written_at = {entry: mark.written_at[entry] for entry in entries.values() if entry in mark.written_at}
    for event in new:
        if entry := entries.get(event.id):
            occurred = int(event.at)
            if entry in mark.written_at and occurred - mark.written_at[entry] < _RECURRENCE:
                continue
            mark.written_at[entry] = occurred
        passed.append(event)
    return passed
