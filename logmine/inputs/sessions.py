"""One server, as the code that knows its routes sees it."""

from collections.abc import Callable, Sequence
from typing import Any

import httpx

from logmine.inputs.http import Fetch, HttpError, Server
from logmine.inputs.items import Document, Ended, InputItems, Opened, Poll, ServerCheckpoint
from logmine.inputs.streams import as_stream
from logmine.run_report import RunReport

# Reads a server once.
Poller = Callable[[], InputItems]


class ServerSession:
    def __init__(
        self, report: RunReport, server: Server, checkpoint: ServerCheckpoint, follow: bool, apps: Sequence[str] | None
    ) -> None:
        """Begin a session. Unless `apps` is None, the server is also asked where these and the waiting apps run."""
        self.report, self.server, self.checkpoint, self.follow, self.apps = report, server, checkpoint, follow, apps
        self.path = server.url.path.rstrip("/")
        # The scheduler that an answer of this server shows to be alive.
        self.alive: str | None = None
        self.tried: dict[str, None] = {}
        self._probed: dict[httpx.URL, Any] = {}

    def probe(self, url: httpx.URL, optional: bool = False) -> Fetch[Any]:
        """Return a route's JSON, or None if there is no such route. An `optional` one may also refuse the login."""
        self.tried[url.path] = None
        try:
            self._probed[url] = yield from self.server.get_json(url)
        except HttpError as error:
            is_excused = optional and error.status in (401, 403)
            if error.status not in (200, 400, 404, 405) and not is_excused:
                raise
        return self._probed.get(url)

    def get(self, url: httpx.URL) -> Fetch[Any]:
        """Return a route's JSON. A reply that was just probed is not asked for again."""
        return self._probed.pop(url, None) or (yield from self.server.get_json(url))

    def polled(self, content: Any) -> Poll:
        return Poll(self.server.name, self.checkpoint, content, self.follow, self.alive)

    def documents(self, *documents: Any) -> Poll:
        return self.polled([Document(self.server.name, each) for each in documents])

    def one_reply(self, url: httpx.URL) -> InputItems:
        yield self.documents((yield from self.get(url)))

    def download(self) -> InputItems:
        name, blocks = self.server.name, self.server.get(self.server.url)
        if self.follow:
            yield self.polled([Opened(name), (yield from self.server.whole(blocks)), Ended()])
        else:
            yield from as_stream(Opened(name), blocks)
