"""One poll of a YuniKorn server: the event records since the last, and what it holds now."""

from typing import Any
from urllib.parse import quote

import httpx
import msgspec

from logmine.decoding.decoder import Decoder
from logmine.errors import InputError
from logmine.events import Event, Placed, Rejection, Source, event_id
from logmine.grammar import Unreadable
from logmine.inputs.http import HttpError, Server
from logmine.inputs.progress import ServerMark
from logmine.times import SECOND, to_nanoseconds
from logmine.yunikorn.context import Context
from logmine.yunikorn.documents import as_snapshot
from logmine.yunikorn.records import read_record
from logmine.yunikorn.replies import Batch, Record, Snapshot
from logmine.yunikorn.snapshots import learn_names, read_snapshot

_PAGE = 10_000
# A server that writes events faster than we page must not keep one poll going for ever.
_PAGES_PER_POLL = 50
_RECURRENCE = 60 * SECOND


class YunikornServer:
    def __init__(self, server: Server, base: httpx.URL, decoder: Decoder, mark: ServerMark, events_only: bool) -> None:
        self._server = server
        self._base = base
        self._mark = mark
        self._events_only = events_only
        self._context = Context(decoder.documents.yunikorn, Source(server.name), decoder.report)

    def poll(self) -> list[Event]:
        """The mark moves only if the whole poll succeeds."""
        try:
            # Records first: a snapshot older than they are would undo them.
            records, instance, next_record = self._records()
            snapshot = Snapshot() if self._events_only else self._snapshot()
            learn_names(self._context, snapshot)
            told = [event for record in records for event in read_record(self._context, record)]
            held = read_snapshot(self._context, snapshot, whole=not self._events_only)
        except (msgspec.ValidationError, Unreadable) as error:
            raise InputError(f"{self._server.name}: the JSON has an unexpected shape ({error})") from None
        self._context.report.tally.documents += 1
        mark = self._mark
        # The snapshot of a pod can precede the record that knows how long it waited.
        fresh = [e for e in told if e.id not in mark.seen or (isinstance(e, Placed) and e.wait_seconds is not None)]
        known = mark.seen | {event.id for event in told}
        fresh += self._throttled([event for event in held if event.id not in known], held)
        mark.instance, mark.next_record = instance, next_record
        return fresh

    def _throttled(self, new: list[Event], held: list[Event]) -> list[Event]:
        """An entry of an allocation log changes on every scheduling cycle."""
        mark, passed = self._mark, []
        entries = {e.id: event_id(f"{e.ask} {e.message}") for e in held if isinstance(e, Rejection) and e.ask}
        mark.written_at = {entry: mark.written_at[entry] for entry in entries.values() if entry in mark.written_at}
        mark.seen = {event.id for event in held}
        for event in new:
            if entry := entries.get(event.id):
                occurred = to_nanoseconds(event.time) or 0
                if entry in mark.written_at and occurred - mark.written_at[entry] < _RECURRENCE:
                    continue
                mark.written_at[entry] = occurred
            passed.append(event)
        return passed

    def _get(self, path: str, **query: int) -> Any:
        url = self._base.copy_with(path=f"{self._base.path.rstrip('/')}/ws/v1/{path}")
        return self._server.get_json(url.copy_merge_params(query))

    def _records(self) -> tuple[list[Record], str | None, int]:
        instance, start, name = self._mark.instance, self._mark.next_record, self._server.name
        records: list[Record] = []
        for _ in range(_PAGES_PER_POLL):
            try:
                batch = msgspec.convert(self._get("events/batch", start=start, count=_PAGE), Batch, strict=False)
            except HttpError as error:
                if self._events_only or not (error.status == 404 or "disabled" in str(error)):
                    raise
                self._context.report.warn("no events", f"{error}; reading snapshots only", most=1)
                break
            if batch.instance_uuid != instance:
                if instance is not None:
                    self._context.report.warn("restart", f"{name}: YuniKorn has restarted; its unread events are lost")
                instance, asked, start = batch.instance_uuid, start, batch.lowest
                if asked != start:
                    continue
            if start < batch.lowest:
                lost = batch.lowest - start
                self._context.report.warn("lost", f"{name}: {lost} events were lost: the server's buffer wrapped first")
                start = batch.lowest
                continue
            # After a wrap the server can append records from elsewhere in its buffer.
            page = (batch.event_records or [])[: max(min(_PAGE, batch.highest + 1 - start), 0)]
            records += page
            start += len(page)
            if not page or start > batch.highest:
                break
        return records, instance, start

    def _snapshot(self) -> Snapshot:
        for fetch in (self._by_partition, lambda: self._get("fullstatedump")):
            try:
                return as_snapshot(fetch()) or Snapshot()
            except HttpError as error:
                if error.status not in (400, 404):
                    raise
        return as_snapshot({"applications": self._get("apps"), "nodes": self._get("nodes")}) or Snapshot()

    def _by_partition(self) -> dict[str, list[Any]]:
        """From 1.5. The state dump is far heavier on the server."""
        dump: dict[str, list[Any]] = {"applications": [], "nodes": [], "queues": []}
        for partition in msgspec.convert(self._get("partitions"), list[dict[str, Any]]):
            name = str(partition.get("name", "default")).rpartition("]")[2]
            route = f"partition/{quote(name, safe='')}"
            for state in ("active", "rejected"):
                dump["applications"] += self._get(f"{route}/applications/{state}") or []
            dump["nodes"].append({"partitionName": name, "nodesInfo": self._get(f"{route}/nodes")})
            root = self._get(f"{route}/queues")
            dump["queues"] += root if isinstance(root, list) else [root]
        return dump
