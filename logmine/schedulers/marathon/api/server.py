"""The routes of Marathon, of the Mesos master, and of DC/OS in front of both."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import httpx

from logmine.inputs.arrivals import Arrivals
from logmine.inputs.http import Fetch, HttpError
from logmine.inputs.visits import Poller, Visit
from logmine.model.filters import Filter

_MOST_SINGLE_REQUESTS = 5


_MESOS_ROUTES = ("/master/slaves", "/mesos/master/slaves", "/master/state-summary")


_ONE_REPLY = re.compile(r"/(?:slaves|state-summary|(?:master|mesos)/state(?:\.json)?)$|^/state(?:\.json)?$")


_EMBED = {"embed": "lastUnusedOffers"}


_ON_DCOS = "/service/marathon"


def _listed(reply: Any, key: str) -> list[dict[str, Any]]:
    members = reply.get(key) if isinstance(reply, dict) else None
    return [each for each in members if isinstance(each, dict)] if isinstance(members, list) else []


def _has_id(definition: Any) -> bool:
    return isinstance(definition, dict) and isinstance(definition.get("id"), str)


def by_address(visit: Visit) -> Poller | None:
    url = visit.server.url
    if visit.path.endswith("/v2/queue"):
        return partial(visit.one_reply, url.copy_merge_params(_EMBED))
    if visit.path.endswith("/v2/apps"):
        return partial(visit.one_reply, url.copy_add_param("embed", "apps.tasks"))
    return partial(visit.one_reply, url) if _ONE_REPLY.search(visit.path) else None


def by_asking(visit: Visit) -> Fetch[Poller | None]:
    if (yield from _find(visit, ["/v2/queue"], "queue")):
        return partial(_marathon, visit, "", None)
    if not visit.path and (yield from _find(visit, [f"{_ON_DCOS}/v2/queue"], "queue", optional=True)):
        return partial(
            _marathon, visit, _ON_DCOS, (yield from _find(visit, _MESOS_ROUTES[1:2], "slaves", optional=True))
        )
    agents = yield from _find(visit, _MESOS_ROUTES, "slaves")
    return partial(visit.one_reply, agents) if agents else None


def _find(visit: Visit, routes: Sequence[str], key: str, optional: bool = False) -> Fetch[httpx.URL | None]:
    """The first route whose reply has this key."""
    for url in map(visit.server.below, routes):
        url = url.copy_merge_params(_EMBED) if key == "queue" else url
        if isinstance(reply := (yield from visit.probe(url, optional)), dict) and key in reply:
            return url
    return None


def _marathon(visit: Visit, prefix: str, agents: httpx.URL | None) -> Arrivals:
    documents = [(yield from visit.get(visit.server.below(f"{prefix}/v2/queue").copy_merge_params(_EMBED)))]
    waiting = {item["app"]["id"] for item in _listed(documents[0], "queue") if _has_id(item.get("app"))}
    wanted = Filter(apps=() if visit.apps is None else (*waiting, *visit.apps))
    # The route's filter takes one text, and matches any id that contains it.
    parts = sorted({re.split(r"[*?\[]", glob)[0] for glob in wanted.apps})
    found: dict[str, Any] = {}
    for query in [{"id": part} for part in parts] if len(parts) <= _MOST_SINGLE_REQUESTS else [{}]:
        try:
            url = visit.server.below(f"{prefix}/v2/apps").copy_merge_params({"embed": "apps.tasks", **query})
            apps = _listed((yield from visit.get(url)), "apps")
        except HttpError as error:
            visit.report.warn("no tasks", f"{error}; where instances run is not known", most=1)
            break
        found |= {app["id"]: app for app in apps if _has_id(app) and wanted.has_app(app["id"])}
    documents += [{"apps": list(found.values())}] * bool(found)
    if agents:
        documents.append((yield from visit.get(agents)))
    yield visit.documents(*documents)
