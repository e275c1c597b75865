"""The routes of Marathon, of the Mesos master, and of DC/OS in front of both."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import httpx
import orjson

from logmine.inputs.http import Fetch, HttpError
from logmine.inputs.items import InputItems
from logmine.inputs.sessions import Poller, ServerSession
from logmine.model.filters import Filter
from logmine.model.time import SECOND, format_time

_MOST_SINGLE_REQUESTS = 5
_MESOS_ROUTES = ("/master/slaves", "/mesos/master/slaves", "/master/state-summary")
_ONE_REPLY = re.compile(r"/(?:slaves|state-summary|(?:master|mesos)/state(?:\.json)?)$|^/state(?:\.json)?$")
_EMBED = {"embed": "lastUnusedOffers"}
_ON_DCOS = "/service/marathon"

# By default, Marathon stops using an agent this long before its window.
_DRAINING_SECONDS = 300


def _listed(reply: Any, key: str) -> list[dict[str, Any]]:
    members = reply.get(key) if isinstance(reply, dict) else None
    return [each for each in members if isinstance(each, dict)] if isinstance(members, list) else []


def _has_id(definition: Any) -> bool:
    return isinstance(definition, dict) and isinstance(definition.get("id"), str)


def poller_for_url(session: ServerSession) -> Poller | None:
    url = session.server.url
    if session.path.endswith("/v2/queue"):
        return partial(session.one_reply, url.copy_merge_params(_EMBED))
    if session.path.endswith("/v2/apps"):
        return partial(session.one_reply, url.copy_add_param("embed", "apps.tasks"))
    return partial(_poll_mesos, session, url) if _ONE_REPLY.search(session.path) else None


def probe_server(session: ServerSession) -> Fetch[Poller | None]:
    if (yield from _find_route(session, ["/v2/queue"], "queue")):
        return partial(_poll_marathon, session, "", None)
    if not session.path and (yield from _find_route(session, [f"{_ON_DCOS}/v2/queue"], "queue", optional=True)):
        agents = yield from _find_route(session, _MESOS_ROUTES[1:2], "slaves", optional=True)
        return partial(_poll_marathon, session, _ON_DCOS, agents)
    agents = yield from _find_route(session, _MESOS_ROUTES, "slaves")
    return partial(_poll_mesos, session, agents) if agents else None


def _find_route(
    session: ServerSession, routes: Sequence[str], key: str, optional: bool = False
) -> Fetch[httpx.URL | None]:
    """Return the URL of the first route whose reply has this key."""
    for url in map(session.server.below, routes):
        url = url.copy_merge_params(_EMBED) if key == "queue" else url
        reply = yield from session.probe(url, optional)
        if isinstance(reply, dict) and key in reply:
            return url
    return None


def _poll_marathon(session: ServerSession, prefix: str, agents: httpx.URL | None) -> InputItems:
    """Fetch the queue, the definitions of the waiting and the wanted apps, and the agents if they have a URL."""
    documents = [(yield from session.get(session.server.below(f"{prefix}/v2/queue").copy_merge_params(_EMBED)))]
    waiting = {item["app"]["id"] for item in _listed(documents[0], "queue") if _has_id(item.get("app"))}
    wanted = Filter(apps=() if session.apps is None else (*waiting, *session.apps))
    # The route's filter takes one text, and matches any id that contains it.
    parts = sorted({re.split(r"[*?\[]", glob)[0] for glob in wanted.apps})
    found: dict[str, Any] = {}
    for query in [{"id": part} for part in parts] if len(parts) <= _MOST_SINGLE_REQUESTS else [{}]:
        try:
            url = session.server.below(f"{prefix}/v2/apps").copy_merge_params({"embed": "apps.tasks", **query})
            apps = _listed((yield from session.get(url)), "apps")
        except HttpError as error:
            session.report.warn("no tasks", f"{error}; where instances run is not known", most=1)
            break
        found |= {app["id"]: app for app in apps if _has_id(app) and wanted.has_app(app["id"])}
    if found:
        documents.append({"apps": list(found.values())})
    if session.apps is not None and (session.apps or any("pod" in item for item in _listed(documents[0], "queue"))):
        pods = yield from _get_or_none(session, session.server.below(f"{prefix}/v2/pods/::status"))
        queued = (item["pod"]["id"] for item in _listed(documents[0], "queue") if _has_id(item.get("pod")))
        names = Filter(apps=(*session.apps, *queued))
        pods = [pod for pod in _listed({"pods": pods}, "pods") if _has_id(pod) and names.has_app(pod["id"])]
        if pods:
            documents.append(pods)
    if agents:
        documents.append((yield from _fetch_agents(session, agents)))
    yield session.documents(*documents)


def _get_or_none(session: ServerSession, url: httpx.URL) -> Fetch[Any]:
    """Return a route's reply, or None. An old release lacks the route, and a narrow login may not reach it."""
    with suppress(HttpError):
        return (yield from session.get(url))


def _poll_mesos(session: ServerSession, url: httpx.URL) -> InputItems:
    # Mesos answers whether or not Marathon runs.
    session.alive = None
    yield session.documents((yield from _fetch_agents(session, url)))


def _fetch_agents(session: ServerSession, url: httpx.URL) -> Fetch[Any]:
    """Fetch the agent list, and add what it leaves out: the master's own region, and the maintenance schedule."""
    reply = yield from session.get(url)
    if not _listed(reply, "slaves"):
        return reply
    folder = url.path.rstrip("/").rpartition("/")[0]
    if "domain" not in reply and any(agent.get("domain") for agent in _listed(reply, "slaves")):
        flags = yield from _get_or_none(session, url.copy_with(path=f"{folder}/flags", query=None))
        with suppress(TypeError, LookupError, ValueError):
            reply["domain"] = orjson.loads(flags["flags"]["domain"])
    schedule = yield from _get_or_none(session, url.copy_with(path=f"{folder}/maintenance/schedule", query=None))
    closed: dict[str, Any] = {}
    reply["in_maintenance"] = closed
    now = time.time_ns()
    for window in _listed(schedule, "windows"):
        with suppress(TypeError, LookupError):
            start = window["unavailability"]["start"]["nanoseconds"]
            length = window["unavailability"].get("duration", {}).get("nanoseconds")
            if start - _DRAINING_SECONDS * SECOND <= now and (length is None or now < start + length):
                keys = {"start": format_time(start), "duration_seconds": length and length / SECOND}
                closed |= {name: keys for machine in window["machine_ids"] for name in machine.values()}
    return reply
