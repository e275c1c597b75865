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
        self, report: RunReport, server: Server, mark: ServerCheckpoint, follow: bool, apps: Sequence[str] | None
    ) -> None:
        """`apps`: unless None, the server is also asked where these and the waiting apps run."""
        self.report, self.server, self.mark, self.follow, self.apps = report, server, mark, follow, apps
        self.path = server.url.path.rstrip("/")
        # The scheduler that an answer of this server shows to be alive.
        self.alive: str | None = None
        self.tried: dict[str, None] = {}
        self._probed: dict[httpx.URL, Any] = {}

    def probe(self, url: httpx.URL, optional: bool = False) -> Fetch[Any]:
        """None if there is no such route. `optional`: the login need not reach that far."""
        self.tried[url.path] = None
        try:
            self._probed[url] = yield from self.server.get_json(url)
        except HttpError as error:
            if error.status not in (200, 400, 404, 405, *(401, 403) * optional):
                raise
        return self._probed.get(url)

    def get(self, url: httpx.URL) -> Fetch[Any]:
        """A reply that was just probed is not asked for again."""
        return self._probed.pop(url, None) or (yield from self.server.get_json(url))

    def polled(self, content: Any) -> Poll:
        return Poll(self.server.name, self.mark, content, self.follow, self.alive)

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
