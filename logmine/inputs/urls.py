"""URL inputs: finds out what a server is, reads it, and with --follow polls it."""

import re
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import httpx

from logmine.errors import InputError
from logmine.inputs.arrivals import POLL_SECONDS, Arrivals, Document, Ended, Opened, Poll, ServerMark
from logmine.inputs.http import Fetch, HttpError, Server
from logmine.inputs.streams import as_stream
from logmine.inputs.yunikorn_server import YunikornServer
from logmine.support.filters import Filter
from logmine.support.report import Report

_MOST_SINGLE_REQUESTS = 5
_MESOS_ROUTES = ("/master/slaves", "/mesos/master/slaves", "/master/state-summary")
_ONE_REPLY = re.compile(
    r"/(?:fullstatedump|slaves|state-summary|(?:master|mesos)/state(?:\.json)?)$|^/state(?:\.json)?$"
)
_EMBED = {"embed": "lastUnusedOffers"}
_ON_DCOS = "/service/marathon"


def _listed(reply: Any, key: str) -> list[dict[str, Any]]:
    members = reply.get(key) if isinstance(reply, dict) else None
    return [each for each in members if isinstance(each, dict)] if isinstance(members, list) else []


def _has_id(definition: Any) -> bool:
    return isinstance(definition, dict) and isinstance(definition.get("id"), str)


class UrlReader:
    def __init__(
        self, report: Report, server: Server, mark: ServerMark, follow: bool, apps: Sequence[str] | None
    ) -> None:
        """`apps`: unless None, Marathon is also asked where these and the waiting apps run."""
        self._apps = apps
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

        if path.endswith("/v2/queue"):
            self._poll = partial(self._document, url.copy_merge_params(_EMBED))
        elif is_yunikorn and route in ("", "/events/batch", "/events/stream"):
            # The stream never ends, cannot be resumed and drops slow readers, so its records come from the batch route.
            count = url.params.get("count", "0" if self._follow else "")
            last = int(count) if route == "/events/stream" and count.isdecimal() else None
            self._poll = self._yunikorn(url.copy_with(path=prefix or "/", query=None), bool(route), last)
        elif path.endswith("/v2/apps"):
            self._poll = partial(self._document, url.copy_add_param("embed", "apps.tasks"))
        elif is_yunikorn or _ONE_REPLY.search(path):
            self._poll = partial(self._document, url)
        elif found := (yield from self._find(("/v2/queue",), "queue")):
            self._poll = partial(self._marathon, "", None)
            yield from self._marathon("", None, found[1])
            return
        elif not path and (found := (yield from self._find((f"{_ON_DCOS}/v2/queue",), "queue", optional=True))):
            agents = yield from self._find(("/mesos/master/slaves",), "slaves", optional=True)
            self._poll = partial(self._marathon, _ON_DCOS, agents and agents[0])
            yield from self._marathon(_ON_DCOS, agents and agents[0], found[1])
            return
        elif (yield from self._is_list("/ws/v1/partitions")) or (yield from self._is_list("/ws/v1/nodes")):
            self._poll = self._yunikorn(url, False, None)
        elif found := (yield from self._find(_MESOS_ROUTES, "slaves")):
            self._poll = partial(self._document, found[0])
            yield self._polled([Document(server.name, found[1])])
            return
        elif not path:
            routes = "neither Marathon's /v2/queue nor YuniKorn's /ws/v1 is there, nor Mesos's /master/slaves"
            raise HttpError(f"{server.name}: {routes}", 404)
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

    def _is_list(self, route: str) -> Fetch[bool]:
        return isinstance((yield from self._probe(self._server.below(route))), list)

    def _find(self, routes: Sequence[str], key: str, optional: bool = False) -> Fetch[tuple[httpx.URL, Any] | None]:
        """The first route whose reply has this key. `optional`: the login need not reach that far."""
        for url in map(self._server.below, routes):
            url = url.copy_merge_params(_EMBED) if key == "queue" else url
            try:
                if isinstance(reply := (yield from self._probe(url)), dict) and key in reply:
                    return url, reply
            except HttpError as error:
                if not (optional and error.status in (401, 403)):
                    raise
        return None

    def _marathon(self, prefix: str, agents: httpx.URL | None, queue: Any = None) -> Arrivals:
        queue_url = self._server.below(f"{prefix}/v2/queue").copy_merge_params(_EMBED)
        documents = [queue or (yield from self._server.get_json(queue_url))]
        waiting = {item["app"]["id"] for item in _listed(documents[0], "queue") if _has_id(item.get("app"))}
        wanted = Filter(apps=() if self._apps is None else (*waiting, *self._apps))
        # The route's filter takes one text, and matches any id that contains it.
        parts = sorted({re.split(r"[*?\[]", glob)[0] for glob in wanted.apps})
        found: dict[str, Any] = {}
        for query in [{"id": part} for part in parts] if len(parts) <= _MOST_SINGLE_REQUESTS else [{}]:
            try:
                url = self._server.below(f"{prefix}/v2/apps").copy_merge_params({"embed": "apps.tasks", **query})
                apps = _listed((yield from self._server.get_json(url)), "apps")
            except HttpError as error:
                self._report.warn("no tasks", f"{error}; where instances run is not known", most=1)
                break
            found |= {app["id"]: app for app in apps if _has_id(app) and wanted.has_app(app["id"])}
        documents += [{"apps": list(found.values())}] * bool(found)
        if agents:
            documents.append((yield from self._server.get_json(agents)))
        yield self._polled([Document(self._server.name, document) for document in documents])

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
