"""The diagnosis as one self-contained HTML page."""

from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import quote

from logmine.model import reasons as reason
from logmine.model.diagnosis import Agent, AppDiagnosis, Diagnosis
from logmine.model.events import event_id
from logmine.model.plans import ClusterRoom, Headroom, Stock
from logmine.model.time import SECOND, clock, instant
from logmine.model.words import amount, listed, visible, with_unit
from logmine.schedulers.registry import SCHEDULERS
from logmine.views import capacity_phrases, phrases
from logmine.views.templates import filled

_METERED = ("cpus", "mem", "gpus")


class Bar(NamedTuple):
    """In percent of the width, and of the tallest bar."""

    x: float
    width: float
    height: float
    title: str


def anchor_of(app: AppDiagnosis) -> str:
    """Return an app's anchor, which is the same in every page. Unnamed rejections are known by their needs."""
    name = app.app_id or f"unnamed {phrases.needs(app.needs, app.scheduler)}"
    scheduler = "" if app.scheduler == next(iter(SCHEDULERS)) else f":{app.scheduler}"
    return f"app:{quote(app.cluster or '', safe='')}:{quote(name)}{scheduler}"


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
    has_room: bool
    hosts: int
    failures: list[str]
    names: str
    unchecked: str
    latest: str
    # What the script needs to list its hosts.
    data: dict[str, Any]


def _groups(app: AppDiagnosis, table: HostTable) -> list[Group]:
    groups = []
    for agents in phrases.alike(app.hosts):
        first, newest = agents[0], max(agents, key=lambda agent: instant(agent.time))
        needed: dict[str, float | None] = {name: need for name, need in app.needs.amounts().items() if need}
        needed |= {each.resource: each.needed for each in first.shortfalls}
        # A taint is no attribute, and some schedulers show no attributes.
        shown = [c for c in first.constraints if c.operator != "TAINT" and (first.attributes or "hostname" in c.field)]
        short = [each.resource for each in first.shortfalls]
        if reason.SCARCE in first.reasons:
            short.append("gpus")
        data = {
            "hosts": table.numbers(agents),
            "needs": needed | ({"gpus": 0} if reason.SCARCE in first.reasons else {}),
            "short": short,
            "ports": list(app.needs.ports) if reason.PORTS in first.reasons else None,
            "constraints": [[each.field, visible(str(each))] for each in shown],
            "words": " ".join(first.reasons),
        }
        failures = first.reasons, first.missing_ports, first.stale, first.other_roles
        groups.append(
            Group(
                event_id(f"{failures} {first.constraints} {needed}")[:8],
                first.has_room,
                len(agents),
                phrases.failures(agents, phrases.terms_of(app.scheduler)),
                listed([agent.hostname or agent.agent_id or "(not logged)" for agent in agents], 3),
                phrases.unchecked(newest.unchecked),
                f"{clock(newest.time)}, {newest.source.where}" if newest.time else newest.source.where,
                data,
            )
        )
    return groups


def _timeline(app: AppDiagnosis) -> list[tuple[str, int, list[Bar]]]:
    """Return a labelled row for each reason, so that no colour has to tell them apart."""
    starts = [instant(bucket.time) / SECOND for bucket in app.timeline]
    width = app.timeline[0].seconds
    span = starts[-1] - starts[0] + width
    tallest = max(count for bucket in app.timeline for count in bucket.rejections.values())
    rows = []
    for name in reason.in_order(name for bucket in app.timeline for name in bucket.rejections):
        bars = []
        for start, bucket in zip(starts, app.timeline, strict=True):
            if count := bucket.rejections.get(name):
                left, height = 100 * (start - starts[0]) / span, max(100 * count / tallest, 4)
                bars.append(Bar(left, 85 * width / span, height, f"{clock(bucket.time)}: {count:,}"))
        rows.append((name, sum(bucket.rejections.get(name, 0) for bucket in app.timeline), bars))
    return rows


def _meters(room: ClusterRoom) -> list[tuple[str, str, list[tuple[str, str, int]]]]:
    """Return each host, what is stranded there, and how full it is. The largest offer stands for an unknown total."""
    most = {name: max([host.free.get(name, 0.0) for host in room.hosts], default=0.0) for name in _METERED}

    def meters(host: Stock) -> Iterator[tuple[str, str, int]]:
        for name in (each for each in _METERED if each != "gpus" or (host.total or host.free).get(each)):
            free, total = host.free.get(name, 0.0), (host.total or most).get(name, 0.0)
            full = round(100 * min(max(1 - free / total, 0), 1)) if total else 100
            used = f"{amount(total - free)} of {with_unit(name, total)} used"
            yield name, used if host.total else f"{with_unit(name, free)} offered", full

    stranded = {name: each.resource for each in room.stranded for name in each.hostnames}
    return [(host.name or "", stranded.get(host.name, ""), list(meters(host))) for host in room.hosts]


def render_page(diagnosis: Diagnosis, room: Headroom | None = None, live: bool = False, opens_on: str = "") -> str:
    """Return the page. If it is `live`, it is served, and fetches itself again every few seconds."""
    table = HostTable()
    groups = [_groups(app, table) for app in diagnosis.apps]
    return filled(
        "why.html",
        diagnosis=diagnosis,
        doubts=phrases.doubts(room if room and opens_on else diagnosis),
        groups=groups,
        rows=table.rows,
        clusters=room.clusters if room else [],
        live=live,
        opens_on=opens_on,
        anchor=anchor_of,
        capacity=capacity_phrases,
        timeline=_timeline,
        meters=_meters,
    )
