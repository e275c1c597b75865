"""URL inputs: finds out what a server is, reads it, and with --follow polls it."""

import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import httpx

from logmine.errors import InputError
from logmine.inputs.arrivals import POLL_SECONDS, Arrivals, Document, Ended, Opened, Poll, ServerMark
from logmine.inputs.http import Fetch, HttpError, Server
from logmine.inputs.streams import as_stream
from logmine.inputs.yunikorn_server import YunikornServer
from logmine.support.report import Report

_EMBED = {"embed": "lastUnusedOffers"}


class UrlReader:
    def __init__(self, report: Report, server: Server, mark: ServerMark, follow: bool) -> None:
        self._report = report
        self._server = server
        self._mark = mark
        self._follow = follow
        self._poll: Callable[[], Arrivals] = self._discover

    def read(self, interval: float) -> Arrivals:
        with closing(self._server):
            yield from self._polls(interval)

    def _polls(self, interval: float) -> Arrivals:
        reached = False
        while True:
            try:
                yield from self._poll()
                reached = True
            except InputError as error:
                hopeless = isinstance(error, HttpError) and error.status in (200, 401, 403, 404) and not reached
                if hopeless or not self._follow:
                    raise
                self._report.retrying(self._server.name, error)
            if not self._follow:
                return
            next_poll = time.monotonic() + interval
            while (left := next_poll - time.monotonic()) > 0:
                time.sleep(min(left, POLL_SECONDS))
                yield POLL_SECONDS

    def _discover(self) -> Arrivals:
        server = self._server
        url, path = server.url, server.url.path.rstrip("/")
        prefix, is_yunikorn, route = path.partition("/ws/v1")
        queue_url = server.below("/v2/queue").copy_merge_params(_EMBED)
        if path.endswith("/v2/queue"):
            self._poll = partial(self._document, url.copy_merge_params(_EMBED))
        elif is_yunikorn and route in ("", "/events/batch", "/events/stream"):
            # The stream never ends, cannot be resumed and drops slow readers, so its records come from the batch route.
            count = url.params.get("count", "0" if self._follow else "")
            last = int(count) if route == "/events/stream" and count.isdecimal() else None
            self._poll = self._yunikorn(url.copy_with(path=prefix or "/", query=None), bool(route), last)
        elif is_yunikorn or path.endswith("/fullstatedump"):
            self._poll = partial(self._document, url)
        elif isinstance(queue := (yield from self._probe(queue_url)), dict) and "queue" in queue:
            self._poll = partial(self._document, queue_url)
            yield self._polled([Document(server.name, queue)])
            return
        elif isinstance((yield from self._probe(server.below("/ws/v1/partitions"))), list) or (
            yield from self._probe(server.below("/ws/v1/nodes"))
        ):
            self._poll = self._yunikorn(url, False, None)
        elif not path:
            raise HttpError(f"{server.name}: neither Marathon's /v2/queue nor YuniKorn's /ws/v1 is there", 404)
        else:
            self._poll = self._download
        yield from self._poll()

    def _probe(self, url: httpx.URL) -> Fetch[Any]:
        try:
            return (yield from self._server.get_json(url))
        except HttpError as error:
            if error.status in (200, 400, 404, 405):
                return None
            raise

    def _polled(self, content: Any) -> Poll:
        return Poll(self._server.name, self._mark, content, self._follow)

    def _yunikorn(self, base: httpx.URL, events_only: bool, last: int | None) -> Callable[[], Arrivals]:
        server = YunikornServer(self._report, self._server, base, self._mark, events_only, last)

        def poll() -> Arrivals:
            yield self._polled((yield from server.poll()))

        return poll

    def _document(self, url: httpx.URL) -> Arrivals:
        yield self._polled([Document(self._server.name, (yield from self._server.get_json(url)))])

    def _download(self) -> Arrivals:
        """Any other URL holds a file."""
        name, blocks = self._server.name, self._server.get(self._server.url)
        if self._follow:
            yield self._polled([Opened(name), (yield from self._server.whole(blocks)), Ended()])
        else:
            yield from as_stream(Opened(name), blocks)
