"""The diagnosis as one self-contained HTML page."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple
from urllib.parse import quote

import orjson
from jinja2 import Environment, StrictUndefined, Template
from markupsafe import Markup

from logmine.model import reasons as reason
from logmine.model.diagnosis import Agent, AppDiagnosis, Diagnosis
from logmine.model.events import event_id
from logmine.model.plans import ClusterRoom, Headroom
from logmine.model.time import SECOND, instant
from logmine.model.words import amount, counted, listed, visible
from logmine.schedulers.registry import SCHEDULERS
from logmine.views import phrases

# With more hosts, the picture of their room has no space for names.
_NAMED_HOSTS = 120


class Bar(NamedTuple):
    """In percent of the width, and of the tallest bar."""

    x: float
    width: float
    height: float
    title: str


def anchor_of(app: AppDiagnosis) -> str:
    """The same in every page. A group of unnamed rejections is known by its needs."""
    name = app.app_id or f"unnamed {phrases.needs(app.needs)}"
    return f"app:{quote(app.cluster or '', safe='')}:{quote(name)}" + (
        "" if app.scheduler == next(iter(SCHEDULERS)) else f":{app.scheduler}"
    )


class HostTable:
    """Apps mostly see the same offer from a host, so each is in the page once, and a group lists only numbers."""

    def __init__(self) -> None:
        self._numbers: dict[object, int] = {}
        self.rows: list[object] = []

    def numbers(self, agents: list[Agent]) -> list[int]:
        numbers = []
        for agent in agents:
            name = agent.hostname or agent.agent_id
            key = name, agent.offered_ports, id(agent.attributes), *agent.offered.items()
            if (number := self._numbers.setdefault(key, len(self.rows))) == len(self.rows):
                attributes = agent.attributes and {field: visible(value) for field, value in agent.attributes.items()}
                self.rows.append([visible(name or "(not logged)"), agent.offered, agent.offered_ports, attributes])
            numbers.append(number)
        return numbers


class Group(NamedTuple):
    key: str
    hosts: int
    failures: list[str]
    names: str
    unchecked: str
    latest: str
    # What the script needs to list its hosts.
    data: dict[str, Any]


def _groups(app: AppDiagnosis, table: HostTable) -> list[Group]:
    groups = []
    for agents in phrases.alike(app.agents):
        first, newest = agents[0], max(agents, key=lambda agent: instant(agent.time))
        needed = {name: need for name, need in app.needs.amounts().items() if need} | {
            s.resource: s.needed for s in first.shortfalls
        }
        data = {
            "hosts": table.numbers(agents),
            "needs": needed,
            "short": [each.resource for each in first.shortfalls],
            "ports": list(app.needs.ports) if reason.PORTS in first.reasons else None,
            "constraints": [[each.field, visible(str(each))] for each in first.constraints],
            "words": " ".join(first.reasons),
        }
        groups.append(
            Group(
                event_id(f"{first.reasons} {first.constraints} {first.missing_ports} {first.stale}")[:8],
                len(agents),
                phrases.failures(agents),
                listed([agent.hostname or agent.agent_id or "(not logged)" for agent in agents], 3),
                phrases.unchecked(newest.unchecked),
                f"{phrases.clock(newest.time)}, {phrases.where(newest.source)}",
                data,
            )
        )
    return groups


def _shares(room: ClusterRoom) -> list[tuple[str, str, list[int]]]:
    """Of each host, its free cpus and mem in percent of its total, or of the largest offer."""
    most = {name: max([host.free.get(name, 0.0) for host in room.hosts], default=0.0) for name in ("cpus", "mem")}
    return [
        (
            host.name or "",
            f"{amount(host.free.get('cpus', 0.0))} cpus, {amount(host.free.get('mem', 0.0))} MiB free",
            [round(100 * host.free.get(name, 0.0) / ((host.total or most).get(name) or 1)) for name in most],
        )
        for host in room.hosts
    ]


def _in_script(value: object) -> Markup:
    return Markup(orjson.dumps(value).decode().replace("<", "\\u003c"))


def _timeline(app: AppDiagnosis) -> list[tuple[str, int, list[Bar]]]:
    """A labelled row for each reason, so that no colour has to tell them apart."""
    starts = [instant(bucket.time) / SECOND for bucket in app.timeline]
    width = app.timeline[0].seconds
    span = starts[-1] - starts[0] + width
    tallest = max(count for bucket in app.timeline for count in bucket.rejections.values())
    rows = []
    for name in reason.in_order(name for bucket in app.timeline for name in bucket.rejections):
        counts = [
            (start, b.rejections[name], b.time)
            for start, b in zip(starts, app.timeline, strict=True)
            if name in b.rejections
        ]
        bars = [
            Bar(
                100 * (start - starts[0]) / span,
                85 * width / span,
                max(100 * count / tallest, 4),
                f"{phrases.clock(time)}: {count:,}",
            )
            for start, count, time in counts
        ]
        rows.append((name, sum(count for _, count, _ in counts), bars))
    return rows


def _asset(name: str) -> str:
    return files("logmine.views").joinpath(name).read_text(encoding="utf-8")


@cache
def _template() -> Template:
    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: visible(value) if type(value) is str else value,
    )
    script = _asset("page.js")
    shared = {
        "say": phrases,
        "schedulers": SCHEDULERS,
        "amount": amount,
        "counted": counted,
        "anchor": anchor_of,
        "timeline": _timeline,
        "shares": _shares,
        "in_script": _in_script,
        "named_hosts": _NAMED_HOSTS,
        "style": Markup(_asset("page.css")),
        "script": Markup(script),
        "script_hash": Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
    }
    return environment.from_string(_asset("page.html"), shared)


def render_page(diagnosis: Diagnosis, room: Headroom | None = None, live: bool = False) -> str:
    """`live`: it is served, and fetches itself again every few seconds."""
    table = HostTable()
    groups = [_groups(app, table) for app in diagnosis.apps]
    clusters = room.clusters if room else []
    return _template().render(diagnosis=diagnosis, groups=groups, rows=table.rows, clusters=clusters, live=live)
