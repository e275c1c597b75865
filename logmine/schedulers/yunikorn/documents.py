"""Tells YuniKorn's replies apart by their keys."""

from typing import Any

from msgspec.structs import replace

from logmine.model.events import EMPTY_QUEUE, Event, Source, notice
from logmine.run_report import RunReport
from logmine.schedulers.base import ReaderState
from logmine.schedulers.shared.lenient import convert
from logmine.schedulers.yunikorn.context import Context
from logmine.schedulers.yunikorn.records import read_record, restart_events
from logmine.schedulers.yunikorn.replies import Application, Batch, Record, Snapshot
from logmine.schedulers.yunikorn.snapshots import pending_keys, read_saved

_DUMP_KEYS = {"timestamp", "partitions", "applications", "nodes", "queues"}


def _is_idle(app: Application) -> bool:
    has_pods = app.requests or app.allocations or pending_keys(app) or app.placeholder_data
    return not (has_pods or app.rejected_message or app.application_state == "Rejected")


def as_dump(document: Any, context: Context) -> Snapshot | None:
    """Return any reply about applications, nodes or queues as the part of a state dump that it would be."""
    items = document if isinstance(document, list) else [document]
    first = items[0] if items and isinstance(items[0], dict) else {}
    # Up to 1.3 the dump's own keys are capitalised.
    dump = {key[:1].lower() + key[1:]: value for key, value in first.items()}
    if "applicationID" in first:
        dump = {"applications": items}
    elif "nodeID" in first:
        dump = {"nodes": [{"nodesInfo": items}]}
    elif "nodesInfo" in first:
        dump = {"nodes": items}
    elif "userName" in first or "groupName" in first:
        dump = {"usage": items}
    elif "nodeSortingPolicy" in first:
        # The list of partitions says nothing that the queues do not.
        dump = {}
    elif "queuename" in first:
        dump = {"queues": items}
    elif isinstance(document, list) or len(_DUMP_KEYS & dump.keys()) < 2:
        return None
    snapshot: Snapshot = convert(dump, Snapshot, context.on_odd)
    lists_applications = ("applications" in dump or "timestamp" in dump) and not snapshot.lacks_applications
    if lists_applications and all(map(_is_idle, snapshot.applications or ())):
        context.report.notices.append(notice(EMPTY_QUEUE, context.source, "yunikorn", scheduler="yunikorn"))
    return snapshot


def read_yunikorn(document: Any, source: Source, reader_state: ReaderState, report: RunReport) -> list[Event] | None:
    """Return the events of a reply, or None if the document is not YuniKorn's.

    Raise msgspec.ValidationError if a field has the wrong type.
    """
    context = Context(reader_state, replace(source), report)
    if snapshot := as_dump(document, context):
        return read_saved(context, snapshot)
    items = document if isinstance(document, list) else [document]
    keys = items[0].keys() if items and isinstance(items[0], dict) else set()
    if "timestampNano" in keys:
        records = convert(items, list[Record], context.on_odd)
    elif keys & {"InstanceUUID", "EventRecords"}:
        events: list[Event] = []
        for batch in convert(items, list[Batch], context.on_odd):
            if batch.event_records:
                events += restart_events(context, batch.instance, batch.event_records[0])
            events += [event for record in batch.event_records or () for event in read_record(context, record)]
        return events
    elif keys >= {"status_code", "message"} and items[0]["status_code"] == 200:
        report.warn("stream", f"{source.input}: YuniKorn closed the event stream; later events are missing")
        records = []
    else:
        return None
    return [event for record in records for event in read_record(context, record)]
