"""URL inputs: finds out what a server is, reads it, and with --follow polls it."""

import queue
import threading
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial

import httpx

from logmine.decoding.decoder import Decoder
from logmine.errors import InputError
from logmine.events import Event
from logmine.inputs.http import HttpError, Server
from logmine.inputs.progress import POLL_SECONDS, Batches, ServerMark
from logmine.inputs.streams import decode_to_end
from logmine.inputs.yunikorn_server import YunikornServer
from logmine.marathon.queue import is_queue

_EMBED = {"embed": "lastUnusedOffers"}
# Without --follow, an endless stream is read until it has been silent for this long.
_STREAM_PATIENCE = 2.0


class UrlReader:
    def __init__(self, decoder: Decoder, server: Server, marks: dict[str, ServerMark]) -> None:
        self._decoder = decoder
        self._server = server
        self._mark = marks.setdefault(server.name, ServerMark())
        self._follow = False
        self._poll: Callable[[], Batches] = self._discover

    def read(self, follow: bool, interval: float) -> Batches:
        self._follow = follow
        reached = False
        with closing(self._server):
            while True:
                try:
                    yield from self._poll()
                    reached = True
                except InputError as error:
                    hopeless = isinstance(error, HttpError) and error.status in (200, 401, 403, 404) and not reached
                    if hopeless or not follow:
                        raise
                    self._decoder.report.warn("poll", f"{error}; trying again", most=3)
                if not follow:
                    return
                next_poll = time.monotonic() + interval
                while (left := next_poll - time.monotonic()) > 0:
                    time.sleep(min(left, POLL_SECONDS))
                    yield POLL_SECONDS

    def _discover(self) -> Batches:
        server = self._server
        url, path = server.url, server.url.path.rstrip("/")
        prefix, is_yunikorn, route = path.partition("/ws/v1")
        if path.endswith("/v2/queue"):
            self._poll = partial(self._document, url.copy_merge_params(_EMBED))
        elif route == "/events/stream":
            self._poll = self._stream
        elif is_yunikorn and route in ("", "/events/batch"):
            self._poll = self._yunikorn(url.copy_with(path=prefix or "/", query=None), events_only=bool(route))
        elif is_yunikorn or path.endswith("/fullstatedump"):
            self._poll = partial(self._document, url)
        elif (document := self._probe(queue_url := server.below("/v2/queue").copy_merge_params(_EMBED))) and is_queue(
            document
        ):
            self._poll = partial(self._document, queue_url)
            yield self._read(document)
            return
        elif isinstance(self._probe(server.below("/ws/v1/partitions")), list) or self._probe(
            server.below("/ws/v1/nodes")
        ):
            self._poll = self._yunikorn(url, events_only=False)
        elif not path:
            raise HttpError(f"{server.name}: neither Marathon's /v2/queue nor YuniKorn's /ws/v1 is there", 404)
        else:
            self._poll = self._download
        yield from self._poll()

    def _probe(self, url: httpx.URL) -> object:
        try:
            return self._server.get_json(url)
        except HttpError as error:
            if error.status in (200, 400, 404, 405):
                return None
            raise

    def _yunikorn(self, base: httpx.URL, events_only: bool) -> Callable[[], Batches]:
        server = YunikornServer(self._server, base, self._decoder, self._mark, events_only)

        def poll() -> Batches:
            yield server.poll()

        return poll

    def _only_new(self, events: list[Event]) -> list[Event]:
        seen, self._mark.seen = self._mark.seen, {event.id for event in events}
        return [event for event in events if event.id not in seen]

    def _read(self, document: object) -> list[Event]:
        try:
            return self._only_new(self._decoder.read_document(document, self._server.name))
        except InputError as error:
            raise HttpError(f"{self._server.name}: {error}", 200) from None

    def _document(self, url: httpx.URL) -> Batches:
        yield self._read(self._server.get_json(url))

    def _download(self) -> Batches:
        """Any other URL holds a file."""
        decoder = self._decoder
        decoder.start(self._server.name)
        with self._server.get(self._server.url) as response:
            batches = decode_to_end(decoder, (decoder.feed(chunk) for chunk in response.iter_bytes()))
            if self._follow:
                found = [event for batch in batches if isinstance(batch, list) for event in batch]
                yield self._only_new(found + decoder.flush())
            else:
                yield from batches

    def _stream(self) -> Batches:
        """In a thread, because a read from the stream cannot time out without ending it."""
        chunks: queue.Queue[bytes | InputError | None] = queue.Queue(64)

        def receive() -> None:
            try:
                with self._server.get(self._server.url, endless=True) as response:
                    for chunk in response.iter_bytes():
                        chunks.put(chunk)
                chunks.put(None)
            except InputError as error:
                chunks.put(error)

        threading.Thread(target=receive, daemon=True).start()
        self._decoder.start(self._server.name)
        silence = 0.0
        while self._follow or silence < _STREAM_PATIENCE:
            try:
                chunk = chunks.get(timeout=POLL_SECONDS)
            except queue.Empty:
                silence += POLL_SECONDS
                yield POLL_SECONDS
                continue
            if isinstance(chunk, InputError):
                raise chunk
            if chunk is None:
                break
            silence = 0.0
            yield self._decoder.feed(chunk)
        yield self._decoder.end_input()
