"""Events from the Mesos master's agent list. Only these fields are read, so tasks and their labels go nowhere."""

import re
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct, field

from logmine.model.events import Capacity, Event, Source, event_id
from logmine.model.hosts import Spans, without
from logmine.model.offers import Attribute, Offer, Range, Resource
from logmine.run_report import Report
from logmine.schedulers.marathon.api.definitions import Finite
from logmine.schedulers.marathon.api.state import QueueState
from logmine.schedulers.shared.lenient import Entry, convert

_SPAN = re.compile(r"(\d{1,19})-(\d{1,19})")
_NAMES = ("cpus", "mem", "disk", "gpus")


class _Amounts(Struct):
    cpus: Finite = 0.0
    mem: Finite = 0.0
    disk: Finite = 0.0
    gpus: Finite = 0.0
    ports: str = ""

    def scalars(self) -> dict[str, float]:
        return {"cpus": self.cpus, "mem": self.mem, "disk": self.disk, "gpus": self.gpus}

    def spans(self) -> Spans:
        return tuple([(int(low), int(high)) for low, high in _SPAN.findall(self.ports)])


class _Scalar(Struct):
    value: Finite = 0.0


class _Ranges(Struct):
    range: list[Range] = []


class _Holder(Struct):
    role: str | None = None
    labels: Any = None


class _Disk(Struct):
    persistence: Any = None


class _Full(Struct):
    """One entry of a `_full` list."""

    name: str
    role: str = "*"
    scalar: _Scalar = field(default_factory=_Scalar)
    ranges: _Ranges | None = None
    reservation: _Holder | None = None
    reservations: list[_Holder] = []
    disk: _Disk | None = None
    revocable: Any = None

    def is_open(self) -> bool:
        """Not kept for one task."""
        holder = self.reservations[-1] if self.reservations else self.reservation
        return not (holder and holder.labels) and not (self.disk and self.disk.persistence) and self.revocable is None

    def owner(self) -> str:
        return (self.reservations[-1].role if self.reservations else None) or self.role


class _Name(Struct):
    name: str | None = None


class _FaultDomain(Struct):
    region: _Name = field(default_factory=_Name)
    zone: _Name = field(default_factory=_Name)


class _Domain(Struct):
    fault_domain: _FaultDomain = field(default_factory=_FaultDomain)


class _Agent(Entry, rename=None):
    hostname: str
    resources: _Amounts
    id: str = ""
    active: bool = True
    deactivated: bool = False
    attributes: dict[str, str | Finite] = field(default_factory=dict)
    domain: _Domain | None = None
    used_resources: _Amounts = field(default_factory=_Amounts)
    offered_resources: _Amounts = field(default_factory=_Amounts)
    reserved_resources: dict[str, _Amounts] = field(default_factory=dict)
    used_resources_full: list[_Full] | None = None
    reserved_resources_full: dict[str, list[_Full]] = field(default_factory=dict)

    def region(self) -> str | None:
        return self.domain.fault_domain.region.name if self.domain else None


class _Master(Struct):
    slaves: list[_Agent]
    domain: _Domain | None = None


def is_agent_list(document: object) -> bool:
    return isinstance(document, dict) and isinstance(document.get("slaves"), list)


def read_agents(document: Any, source: Source, state: QueueState, report: Report) -> list[Event]:
    wanted = {key: document.get(key) for key in ("slaves", "domain")}
    master: _Master = convert(wanted, _Master, report.odd_entry(source))
    regions = {agent.region() for agent in master.slaves} - {None}
    home = master.domain.fault_domain.region.name if master.domain else min(regions, default=None, key=str)
    events: list[Event] = []
    for agent in master.slaves:
        # Only /state names the master's own region.
        known = master.domain or len(regions) < 2 or agent.region() is None
        events.append(_capacity(agent, agent.region() not in (None, home) if known else None, source))
    hosts = {agent.id or agent.hostname: agent.hostname for agent in master.slaves}
    if len(master.slaves) == len(document["slaves"]):
        gone = state.agents.get(source.input, {}).items() - hosts.items()
        events += [
            _event(source, agent_id=key, hostname=host, total={}, free={}, schedulable=False)
            for key, host in sorted(gone)
        ]
        state.agents = {source.input: hosts}
    return events


def _event(source: Source, **keys: Any) -> Capacity:
    identity = event_id(f"agent {msgspec.json.encode(keys).decode()}")
    return Capacity(id=identity, time=None, app_id=None, source=source, **keys)


def _less(amounts: dict[str, float], taken: Iterable[_Full]) -> dict[str, float]:
    for entry in taken:
        if entry.name in amounts:
            amounts[entry.name] -= entry.scalar.value
    return amounts


def _capacity(agent: _Agent, remote: bool | None, source: Source) -> Capacity:
    total, used, reserved = agent.resources.scalars(), agent.used_resources.scalars(), agent.reserved_resources
    names = _NAMES if total["gpus"] else _NAMES[:3]
    totals = {role: each.scalars() for role, each in reserved.items()}
    totals = {"*": {name: total[name] - sum([each[name] for each in totals.values()]) for name in _NAMES}, **totals}
    guessed = bool(reserved) and agent.used_resources_full is None and any(used.values())
    ports = {role: each.spans() for role, each in reserved.items()}
    ports["*"] = without(agent.resources.spans(), [span for spans in ports.values() for span in spans])
    resources, left = [], dict(used)
    for role, amounts in totals.items():
        kept = [each for each in agent.reserved_resources_full.get(role, ()) if not each.is_open()]
        free = _less(dict(amounts), kept)
        if reserved and agent.used_resources_full is not None:
            _less(free, (each for each in agent.used_resources_full if each.owner() == role and each.is_open()))
        else:
            # Use is laid on the unreserved resources first, which most apps depend on.
            for name in names:
                free[name], left[name] = free[name] - left[name], max(left[name] - free[name], 0.0)
        resources += [Resource(name, role, rest) for name in names if (rest := round(free[name], 3)) > 0]
        taken = list(agent.used_resources.spans())
        taken += [(r.begin, r.end) for each in kept if each.ranges for r in each.ranges.range]
        if spans := without(ports[role], taken):
            resources.append(Resource("ports", role, ranges=tuple([Range(*span) for span in spans])))
    attributes = [
        Attribute(n, v) if isinstance(v, str) else Attribute(n, scalar=v) for n, v in agent.attributes.items()
    ]
    zone = agent.domain.fault_domain.zone.name if agent.domain else None
    offered = agent.offered_resources.scalars()
    return _event(
        source,
        agent_id=agent.id or None,
        hostname=agent.hostname,
        total={name: total[name] for name in names},
        free={name: max(round(total[name] - used[name], 3), 0.0) for name in names},
        schedulable=agent.active and not agent.deactivated,
        total_by_role={role: {name: round(each[name], 3) for name in names} for role, each in totals.items()},
        total_ports=ports,
        on_offer={name: offered[name] for name in names},
        offer=Offer(tuple(resources), tuple(attributes), agent.region(), zone),
        remote=remote,
        inferred=("offer",) if guessed else (),
    )
