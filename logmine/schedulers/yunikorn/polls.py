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
    """Return the new events of a poll, from its event records and, unless only those are wanted, its state dump."""
    context = Context(reader_state, Source(session.server.name), session.report)
    checkpoint = session.checkpoint
    records = convert(raw_records, list[Record], context.on_odd)
    snapshot = (dump and as_dump(dump, context)) or Snapshot()
    learn_names(context, snapshot)
    from_records = [event for record in records for event in read_record(context, record)]
    from_snapshot = session.report.with_notices(read_polled(context, snapshot, is_whole=dump is not None))
    context.report.totals.documents += 1
    # The snapshot of a pod can precede the record that knows how long it waited.
    fresh = [
        event
        for event in from_records
        if event.id not in checkpoint.seen or (isinstance(event, Placed) and event.wait_seconds is not None)
    ]
    known = {event.id for event in from_records}
    new = [event for event in only_new(from_snapshot, checkpoint) if event.id not in known]
    return fresh + _throttled(new, from_snapshot, checkpoint)


def _throttled(new: list[Event], from_snapshot: list[Event], checkpoint: ServerCheckpoint) -> list[Event]:
    """Pass each entry of an allocation log at most once a minute, since it changes on every scheduling cycle."""
    passed = []
    entries = {e.id: event_id(f"{e.ask} {e.message}") for e in from_snapshot if isinstance(e, Rejection) and e.ask}
    checkpoint.written_at = {
        entry: checkpoint.written_at[entry] for entry in entries.values() if entry in checkpoint.written_at
    }
    for event in new:
        if entry := entries.get(event.id):
            occurred = int(event.at)
            if entry in checkpoint.written_at and occurred - checkpoint.written_at[entry] < _RECURRENCE:
                continue
            checkpoint.written_at[entry] = occurred
        passed.append(event)
    return passed
