"""The diagnosis as one self-contained HTML page."""

from typing import Any, NamedTuple
from urllib.parse import quote

from logmine.model import reasons as reason
from logmine.model.diagnosis import Agent, AppDiagnosis, Diagnosis
from logmine.model.events import event_id
from logmine.model.plans import ClusterRoom, Headroom, Stock
from logmine.model.time import SECOND, clock, instant
from logmine.model.words import amount, listed, visible, with_unit
from logmine.schedulers.registry import SCHEDULERS
from logmine.views import phrases
from logmine.views.templates import filled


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
        needed = {name: need for name, need in app.needs.amounts().items() if need} | {
            s.resource: s.needed for s in first.shortfalls
        }
        # A taint is no attribute, and some schedulers show no attributes.
        shown = [
            each
            for each in first.constraints
            if each.operator != "TAINT" and (first.attributes or "hostname" in each.field)
        ]
        data = {
            "hosts": table.numbers(agents),
            "needs": needed | ({"gpus": 0} if reason.SCARCE in first.reasons else {}),
            "short": [each.resource for each in first.shortfalls] + ["gpus"] * (reason.SCARCE in first.reasons),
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
                phrases.failures(agents),
                listed([agent.hostname or agent.agent_id or "(not logged)" for agent in agents], 3),
                phrases.unchecked(newest.unchecked),
                f"{clock(newest.time)}, " * bool(newest.time) + phrases.where(newest.source),
                data,
            )
        )
    return groups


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
                f"{clock(time)}: {count:,}",
            )
            for start, count, time in counts
        ]
        rows.append((name, sum(count for _, count, _ in counts), bars))
    return rows


def _meters(room: ClusterRoom) -> list[tuple[str, str, list[tuple[str, str, int]]]]:
    """Each host, what is stranded there, and how full it is. The largest offer stands for an unknown total."""
    names = [
        name
        for name in ("cpus", "mem", "gpus")
        if name != "gpus" or (room.overall.total or room.overall.free).get(name)
    ]
    most = {name: max([host.free.get(name, 0.0) for host in room.hosts], default=0.0) for name in names}

    def meter(host: Stock, name: str) -> tuple[str, str, int]:
        free, total = host.free.get(name, 0.0), (host.total or most).get(name, 0.0)
        said = (
            f"{amount(total - free)} of {with_unit(name, total)} used"
            if host.total
            else f"{with_unit(name, free)} offered"
        )
        return name, said, round(100 * min(max(1 - free / total, 0), 1)) if total else 100

    stranded = {name: each.resource for each in room.stranded for name in each.hostnames}
    return [
        (
            host.name or "",
            stranded.get(host.name, ""),
            [meter(host, name) for name in names if name != "gpus" or (host.total or host.free).get(name)],
        )
        for host in room.hosts
    ]


def render_page(diagnosis: Diagnosis, room: Headroom | None = None, live: bool = False, opens_on: str = "") -> str:
    """`live`: it is served, and fetches itself again every few seconds."""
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
        timeline=_timeline,
        meters=_meters,
    )
