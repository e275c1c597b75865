"""The diagnosis as one self-contained HTML page."""

from typing import Any, NamedTuple

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.diagnosis import Agent, AppDiagnosis, Diagnosis
from logmine.model.events import event_id
from logmine.model.plans import Headroom
from logmine.model.terms import Terms
from logmine.model.time import SECOND, clock, instant
from logmine.model.words import amount, counted, listed, visible
from logmine.views import capacity_phrases, phrases
from logmine.views.templates import anchor, filled
from logmine.views.time_axis import Axis, Mark


class Bar(NamedTuple):
    mark: Mark
    # In percent of the tallest.
    height: float


class Live(NamedTuple):
    """Of a page that is served."""

    # Old input is still being read, as after a restart, so the page may be of the past.
    is_reading: bool


def anchor_of(app: AppDiagnosis) -> str:
    """Return an app's anchor. Unnamed rejections are known by all of their needs, of which their name has a part."""
    return anchor(app.cluster, app.app_id or f"unnamed-{event_id(repr(app.needs))[:8]}", app.scheduler)


class HostTable:
    """Apps mostly see the same offer from a host, so each is in the page once, and a group lists only numbers."""

    def __init__(self) -> None:
        self._numbers: dict[object, int] = {}
        self.rows: list[object] = []

    def numbers(self, agents: list[Agent]) -> list[int]:
        numbers = []
        for agent in agents:
            name = agent.hostname or agent.agent_id
            offered = agent.offered | {each.resource: each.offered or 0.0 for each in agent.shortfalls}
            key = name, agent.offered_ports, id(agent.attributes), *offered.items()
            if (number := self._numbers.setdefault(key, len(self.rows))) == len(self.rows):
                attributes = agent.attributes and {field: visible(value) for field, value in agent.attributes.items()}
                self.rows.append([visible(name or "(not logged)"), offered, agent.offered_ports, attributes])
            numbers.append(number)
        return numbers


class Group(NamedTuple):
    key: str
    has_room: bool
    hosts: str
    failures: list[str]
    names: str
    unchecked: str
    latest: str
    # What the script needs to list its hosts.
    data: dict[str, Any]


def _amount_columns(first: Agent, app: AppDiagnosis, terms: Terms) -> list[dict[str, Any]]:
    """Return a column for each amount. Where the hosts lack it, `lack` opens the words for one host's figure."""
    needed: dict[str, float | None] = {name: need for name, need in app.needs.amounts().items() if need}
    needed |= {each.resource: each.needed for each in first.shortfalls}
    short = {each.resource: each for each in first.shortfalls}
    if reason.SCARCE in first.reasons:
        needed["gpus"] = 0
    columns = []
    for name, need in needed.items():
        unit = " MiB" if name in ("mem", "disk") else ""
        label, disk = terms.resource(name), phrases.on_disk(short[name]) if name in short else ""
        columns.append(
            {
                "name": name,
                "heading": visible(f"{label}{unit and ' in MiB'} (needs {amount(need)}{disk})"),
                "fails": name in short or (name == "gpus" and reason.SCARCE in first.reasons),
                "lack": visible(f"{label}: needs {amount(need)}{unit}{disk}, has") if name in short else None,
                "unit": unit,
            }
        )
    return columns


def _rule_columns(first: Agent, terms: Terms) -> list[list[str]]:
    """Return the field and the heading of each constraint that the hosts' attributes can be shown against."""
    # A taint is no attribute, and some schedulers show no attributes.
    shown = [c for c in first.constraints if c.operator != "TAINT" and (first.attributes or "hostname" in c.field)]
    return [[each.field, visible(str(each) if terms.has_offers else f"label {each.field}")] for each in shown]


def _groups(app: AppDiagnosis, table: HostTable) -> list[Group]:
    groups, terms = [], phrases.terms_of(app.scheduler)
    for agents in phrases.alike(app.hosts):
        first, newest = agents[0], max(agents, key=lambda agent: instant(agent.time))
        amounts = _amount_columns(first, app, terms)
        lacking = {reason.short_of(each.resource) for each in first.shortfalls}
        others = replace(
            first,
            reasons=tuple(name for name in first.reasons if name not in lacking),
            has_room=not lacking and first.has_room,
        )
        data = {
            "hosts": table.numbers(agents),
            "noun": terms.host,
            "amounts": amounts,
            "ports": list(app.needs.ports) if reason.PORTS in first.reasons and terms.has_offers else None,
            "constraints": _rule_columns(first, terms),
            # What fails alike on each of its hosts.
            "alike": list(map(visible, phrases.failures([others], terms))) if others.reasons or not lacking else [],
            "words": " ".join(first.reasons),
        }
        failures = first.reasons, first.missing_ports, first.stale, first.other_roles, first.has_room, first.rules
        groups.append(
            Group(
                event_id(f"{failures} {first.constraints} {amounts}")[:8],
                first.has_room,
                counted(len(agents), terms.host),
                phrases.failures(agents, terms),
                listed([agent.hostname or agent.agent_id or "(not logged)" for agent in agents], 3),
                phrases.unchecked(newest.unchecked),
                f"{clock(newest.time)}, {newest.source.where}" if newest.time else newest.source.where,
                data,
            )
        )
    return groups


class Timeline(NamedTuple):
    # A labelled row for each reason, with its total, so that no colour has to tell them apart.
    rows: list[tuple[str, int, list[Bar]]]
    gaps: list[Mark]
    ticks: list[str]


def _timeline(app: AppDiagnosis) -> Timeline:
    width = app.timeline[0].seconds * SECOND
    end = max(instant(app.timeline[-1].time) + width, *(instant(gap.end) for gap in app.gaps), 0)
    axis = Axis(instant(app.timeline[0].time), end)
    tallest = max(count for bucket in app.timeline for count in bucket.rejections.values())
    rows = []
    for name in reason.in_order(name for bucket in app.timeline for name in bucket.rejections):
        bars = []
        for bucket in app.timeline:
            if count := bucket.rejections.get(name):
                mark = axis.mark(instant(bucket.time), instant(bucket.time) + width, f"{clock(bucket.time)}: {count:,}")
                bars.append(Bar(mark, round(max(100 * count / tallest, 4), 1)))
        rows.append((name, sum(bucket.rejections.get(name, 0) for bucket in app.timeline), bars))
    return Timeline(rows, axis.gaps(app.gaps), axis.ticks(2))


def render_page(
    diagnosis: Diagnosis, room: Headroom | None = None, live: Live | None = None, opens_on: str = ""
) -> str:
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
    )
