"""One poll of a YuniKorn server: the event records since the last, and what it holds now."""

from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import quote

import httpx
import msgspec
from msgspec import Struct, field

from logmine.errors import InputError
from logmine.inputs.http import Fetch, HttpError
from logmine.inputs.items import InputItems
from logmine.inputs.sessions import Poller, ServerSession
from logmine.schedulers.yunikorn.polls import read_poll

_LARGEST_PAGE = 10_000
# A server that drops events faster than we page must not keep one poll going for ever.
_RETRIES_PER_POLL = 50


class _Page(Struct):
    """The ids describe the server's buffer, not the page."""

    instance: str = field(name="InstanceUUID", default="")
    lowest: int = field(name="LowestID", default=0)
    highest: int = field(name="HighestID", default=0)
    records: list[Any] | None = field(name="EventRecords", default=None)


def poller_for_url(session: ServerSession) -> Poller | None:
    url = session.server.url
    prefix, is_ours, route = session.path.partition("/ws/v1")
    if is_ours and route in ("", "/events/batch", "/events/stream"):
        # The stream never ends, cannot be resumed and drops slow readers, so its records come from the batch route.
        count = url.params.get("count", "0" if session.follow else "")
        last = int(count) if route == "/events/stream" and count.isdecimal() else None
        return YunikornServer(session, url.copy_with(path=prefix or "/", query=None), bool(route), last).poll
    return partial(session.one_reply, url) if is_ours or session.path.endswith("/fullstatedump") else None


def probe_server(session: ServerSession) -> Fetch[Poller | None]:
    for route in ("/ws/v1/partitions", "/ws/v1/nodes"):
        if isinstance((yield from session.probe(session.server.below(route))), list):
            return YunikornServer(session, session.server.url, False, None).poll
    return None


class YunikornServer:
    """Polls one server. `last` is how many of the records before the first poll are wanted, if not all."""

    def __init__(self, session: ServerSession, base: httpx.URL, events_only: bool, last: int | None) -> None:
        self._session = session
        self._report = session.report
        self._server = session.server
        self._checkpoint = session.checkpoint
        self._base = base
        self._events_only = events_only
        self._last = last
        self._page_size = _LARGEST_PAGE

    def poll(self) -> InputItems:
        """Fetch the new records and the present state. The checkpoint moves only if the whole poll succeeds."""
        try:
            # Records first: a snapshot older than they are would undo them.
            records, instance, next_record = yield from self._records()
            dump = None if self._events_only else (yield from self._dump())
        except msgspec.ValidationError as error:
            raise InputError(f"{self._server.name}: the JSON has an unexpected shape ({error})") from None
        self._checkpoint.instance, self._checkpoint.next_record = instance, next_record
        yield self._session.polled(partial(read_poll, records, dump, self._session))

    def _get(self, path: str, **query: int) -> Fetch[Any]:
        url = self._base.copy_with(path=f"{self._base.path.rstrip('/')}/ws/v1/{path}")
        return self._server.get_json(url.copy_merge_params(query))

    def _page(self, start: int, count: int) -> Fetch[_Page]:
        return msgspec.convert((yield from self._get("events/batch", start=start, count=count)), _Page, strict=False)

    def _records(self) -> Fetch[tuple[list[Any], str | None, int]]:
        """Fetch the records since the checkpoint. Return them, the server's instance, and the next record's id."""
        instance, start = self._checkpoint.instance, self._checkpoint.next_record
        name = self._server.name
        records: list[Any] = []
        retries = lost = 0
        end = lowest = None
        while end is None or start <= end:
            try:
                page = yield from self._page(start, self._page_size)
            except HttpError as error:
                if self._events_only or not (error.status == 404 or b"disabled" in error.body):
                    raise
                self._report.warn("no events", f"{error}; reading snapshots only", most=1)
                break
            asked = start
            if page.instance != instance:
                if instance is not None:
                    self._report.warn("restart", f"{name}: YuniKorn has restarted; its unread events are lost")
                held = page.highest + 1 if page.highest or page.records else 0
                wanted_from = 0 if instance is not None or self._last is None else held - self._last
                instance = page.instance
                start = max(page.lowest, wanted_from)
                end = None
            elif start < page.lowest:
                # A full buffer that is being written to has moved on by the next request, so aim ahead of it.
                ahead = page.lowest
                if lowest is not None:
                    ahead += 2 * (page.lowest - lowest) << min(retries, 8)
                ahead = min(ahead, page.highest)
                lost += ahead - start
                start = ahead
            lowest = page.lowest
            end = page.highest if end is None else max(end, min(start, page.highest))
            kept = (page.records or [])[: max(min(self._page_size, page.highest + 1 - start), 0)]
            if asked == start and (yield from self._is_in_sequence(kept, start, page)):
                if not kept:
                    break
                records += kept
                start += len(kept)
            else:
                retries += 1
                if retries > _RETRIES_PER_POLL:
                    raise InputError(f"{name}: the server drops its events faster than they can be read")
        if lost:
            self._report.warn("lost", f"{name}: {lost} events were lost: the server's buffer wrapped first")
        return records, instance, start

    def _is_in_sequence(self, kept: list[Any], start: int, page: _Page) -> Fetch[bool]:
        """Return whether a page's records follow each other, and halve the page size if they do not.

        A server caps the page at a size that it does not tell, and after a wrap pads it from elsewhere.
        """
        if page.lowest == 0 or len(kept) < 2:
            return True
        last = (yield from self._page(start + len(kept) - 1, 1)).records
        if last and last[0] != kept[-1]:
            self._page_size = len(kept) // 2
        return bool(last and last[0] == kept[-1])

    def _dump(self) -> Fetch[Any]:
        """Fetch the present state, by the lightest routes that this release has."""
        for fetch in (self._by_partition(), self._get("fullstatedump")):
            try:
                return (yield from fetch)
            except HttpError as error:
                if error.status not in (400, 404):
                    raise
        return {"applications": (yield from self._get("apps")), "nodes": (yield from self._get("nodes"))}

    def _by_partition(self) -> Fetch[dict[str, list[Any]]]:
        """Fetch the state partition by partition, as 1.5 and later allow. The state dump is far heavier."""
        dump: dict[str, list[Any]] = {"applications": [], "nodes": [], "queues": [], "usage": []}
        for partition in msgspec.convert((yield from self._get("partitions")), list[dict[str, Any]]):
            name = str(partition.get("name", "default")).rpartition("]")[2]
            route = f"partition/{quote(name, safe='')}"
            # Failed applications are among the completed.
            for state in ("active", "rejected", "completed"):
                dump["applications"] += (yield from self._get(f"{route}/applications/{state}")) or []
            dump["nodes"].append({"partitionName": name, "nodesInfo": (yield from self._get(f"{route}/nodes"))})
            root = yield from self._get(f"{route}/queues")
            dump["queues"] += root if isinstance(root, list) else [root]
            for kind in ("users", "groups"):
                # From 1.2, and only while some user is tracked.
                with suppress(HttpError):
                    dump["usage"] += (yield from self._get(f"{route}/usage/{kind}")) or []
        return dump
