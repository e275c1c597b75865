"""Events from the Mesos master's agent list. Only these fields are read, so tasks and their labels go nowhere."""

import re
from typing import Any

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.events import Capacity, Event, Extent, Source, event_id
from logmine.model.offers import Attribute, Disk, Maintenance, Offer, Range, Reservation, Resource
from logmine.model.time import format_time
from logmine.run_report import RunReport
from logmine.schedulers.marathon.api.definitions import Finite
from logmine.schedulers.marathon.api.inventory import AgentInventory, subtract
from logmine.schedulers.marathon.api.state import QueueState
from logmine.schedulers.shared.lenient import Entry, convert
from logmine.schedulers.shared.listings import listing

_SPAN = re.compile(r"(\d{1,19})-(\d{1,19})")


def _spans(text: str) -> list[Range]:
    return [Range(int(low), int(high)) for low, high in _SPAN.findall(text)]


class _Amounts(Struct):
    cpus: Finite = 0.0
    mem: Finite = 0.0
    disk: Finite = 0.0
    gpus: Finite = 0.0
    ports: str = ""

    def entries(self, role: str | None) -> list[Resource]:
        scalars = [Resource(name, role, getattr(self, name)) for name in reason.SHORT_OF]
        return [*scalars, Resource("ports", role, ranges=tuple(_spans(self.ports)))]


class _Value(Struct):
    value: Any = None
    root: str | None = None
    name: str | None = None
    key: str | None = None


class _Scalar(Struct):
    value: Finite = 0.0


class _Ranges(Struct):
    range: list[Range] = []


class _Labels(Struct):
    labels: list[_Value] = []


class _Reservation(Struct):
    role: str | None = None
    labels: _Labels | None = None


class _Source(Struct):
    type: str = "root"
    path: _Value | None = None
    mount: _Value | None = None
    profile: str | None = None


class _Disk(Struct):
    persistence: Any = None
    source: _Source | None = None


class _ProtobufEntry(Struct):
    """A resource or an attribute, in the shape of Mesos's protobuf."""

    name: str
    role: str = "*"
    scalar: _Scalar | None = None
    ranges: _Ranges | None = None
    text: _Value | None = None
    set: dict[str, list[str]] | None = None
    reservation: _Reservation | None = None
    reservations: list[_Reservation] = []
    disk: _Disk | None = None
    revocable: Any = None

    def entry(self) -> Resource:
        reservation = self.reservations[-1] if self.reservations else self.reservation or _Reservation()
        labels = {each.key or "": "" for each in reservation.labels.labels} if reservation.labels else {}
        disk = self.disk or _Disk()
        source = disk.source or _Source()
        kind = None if source.type == "root" else source.type
        if source.profile:
            kind = "PROFILE"
        where = (source.path or source.mount or _Value()).root
        return Resource(
            self.name,
            reservation.role or self.role,
            self.scalar.value if self.scalar else None,
            tuple(self.ranges.range) if self.ranges else None,
            reservation=Reservation(labels=labels) if labels else None,
            disk=Disk(kind, where, "held" if disk.persistence else None) if kind or disk.persistence else None,
        )

    def attribute(self) -> Attribute:
        entry = self.entry()
        items = self.set and tuple(self.set.get("item", ()))
        text = str(self.text.value) if self.text else None
        return Attribute(self.name, text, entry.scalar, entry.ranges, items or None)


def _entries(full: list[_ProtobufEntry]) -> list[Resource]:
    return [each.entry() for each in full if each.revocable is None]


class _Domain(Struct):
    fault_domain: dict[str, _Value] = field(default_factory=dict)

    def names(self) -> dict[str, str | None]:
        return {key: each.name for key, each in self.fault_domain.items()}


class _Info(Struct):
    hostname: str
    id: _Value | str = ""
    attributes: list[_ProtobufEntry] | dict[str, Any] = field(default_factory=dict)
    domain: _Domain | None = None

    def key(self) -> str:
        return self.id if isinstance(self.id, str) else str(self.id.value)


class _Agent(Entry, rename=None):
    """An agent as /slaves, /state and /state-summary list it."""

    hostname: str
    resources: _Amounts
    id: str = ""
    active: bool = True
    deactivated: bool = False
    attributes: dict[str, str | Finite] = field(default_factory=dict)
    domain: _Domain | None = None
    used_resources: _Amounts | None = None
    offered_resources: _Amounts = field(default_factory=_Amounts)
    unreserved_resources: _Amounts | None = None
    reserved_resources: dict[str, _Amounts] = field(default_factory=dict)
    used_resources_full: list[_ProtobufEntry] | None = None
    unreserved_resources_full: list[_ProtobufEntry] | None = None
    reserved_resources_full: dict[str, list[_ProtobufEntry]] = field(default_factory=dict)
    registered_time: Any = None
    reregistered_time: Any = None

    def inventory(self) -> AgentInventory:
        reserved = [entry for role, each in self.reserved_resources.items() for entry in each.entries(role)]
        # Reservations that the caller may not see are left out of the list, and are no less reserved.
        if self.unreserved_resources_full is not None:
            total = _entries(self.unreserved_resources_full)
        elif self.unreserved_resources:
            total = self.unreserved_resources.entries("*")
        else:
            total = subtract(self.resources.entries("*"), reserved, by_role=False)
        for role, amounts in self.reserved_resources.items():
            # What the detailed list leaves over is plain.
            listed = [replace(each, role=role) for each in _entries(self.reserved_resources_full.get(role, []))]
            total += listed + subtract(amounts.entries(role), [replace(each, disk=None) for each in listed])
        used = self.used_resources.entries(None) if self.used_resources else None
        return AgentInventory(
            self.id,
            self.hostname,
            self.active and not self.deactivated,
            [_attribute(name, value) for name, value in self.attributes.items()],
            (self.domain or _Domain()).names(),
            self.resources.entries(None),
            total,
            used,
            None if self.used_resources_full is None else _entries(self.used_resources_full),
            self.offered_resources.entries(None),
            self.unreserved_resources_full is not None,
        )


class _OperatorAgent(Entry, rename=None):
    """An agent as GET_AGENTS lists it. That call leaves out a list that is empty."""

    agent_info: _Info
    total_resources: list[_ProtobufEntry]
    active: bool = True
    deactivated: bool = False
    allocated_resources: list[_ProtobufEntry] = field(default_factory=list)
    offered_resources: list[_ProtobufEntry] = field(default_factory=list)
    registered_time: Any = None
    reregistered_time: Any = None

    def inventory(self) -> AgentInventory:
        info = self.agent_info
        total = _entries(self.total_resources)
        used = _entries(self.allocated_resources)
        return AgentInventory(
            id=info.key(),
            hostname=info.hostname,
            active=self.active and not self.deactivated,
            attributes=[each.attribute() for each in info.attributes if isinstance(each, _ProtobufEntry)],
            domain=(info.domain or _Domain()).names(),
            whole=total,
            total=total,
            used=used,
            used_by_role=used,
            offered=_entries(self.offered_resources),
            shows_disks=True,
        )


def _attribute(name: str, value: str | float) -> Attribute:
    """Return an agent's attribute. Mesos prints ranges and sets as text, with spaces that Marathon does not use."""
    if not isinstance(value, str):
        return Attribute(name, scalar=value)
    if re.fullmatch(r"\[[\d\s,-]+\]", value):
        return Attribute(name, ranges=tuple(_spans(value)))
    if re.fullmatch(r"\{.+\}", value):
        return Attribute(name, set=tuple(each.strip() for each in value[1:-1].split(",")))
    return Attribute(name, value)


class _Master(Struct):
    slaves: list[_Agent] = []
    agents: list[_OperatorAgent] = []
    recovered: list[_Info] = []
    domain: _Domain | None = None
    # The hosts that are in a maintenance window, as the code that asks a master adds them.
    in_maintenance: dict[str, Maintenance] = {}


def as_agent_list(document: object) -> dict[str, Any] | None:
    """Return any kind of agent list in the shape of `_Master`, or None if the document is none."""
    if isinstance(document, list):
        # `dcos node --json`, which lists the masters too.
        agents = [_from_dcos(each) for each in document if isinstance(each, dict) and each.get("type") == "agent"]
        return {"slaves": agents} if agents else None
    if not isinstance(document, dict):
        return None
    if isinstance(state := document.get("get_state"), dict):
        document = state
    if isinstance(reply := document.get("get_agents"), dict):
        return {"agents": reply.get("agents", []), "recovered": reply.get("recovered_agents")}
    if not isinstance(document.get("slaves"), list):
        return None
    listed = {key: document.get(key) for key in ("slaves", "domain", "in_maintenance")}
    return listed | {"recovered": document.get("recovered_slaves")}


def _from_dcos(node: dict[str, Any]) -> dict[str, Any]:
    domain = {key: {"name": node[key]} for key in ("region", "zone") if node.get(key)}
    return {"domain": {"fault_domain": domain}, **node}


def read_agents(document: dict[str, Any], source: Source, state: QueueState, report: RunReport) -> list[Event]:
    master: _Master = convert({k: v for k, v in document.items() if v is not None}, _Master, report.odd_entry(source))
    listed: list[_Agent | _OperatorAgent] = [*master.slaves, *master.agents]
    inventories = [each.inventory() for each in listed]
    regions = {inventory.domain.get("region") for inventory in inventories} - {None}
    home = master.domain.names().get("region") if master.domain else min(regions, default=None, key=str)
    events: list[Event] = []
    for inventory in inventories:
        # Only /state names the master's own region.
        region = inventory.domain.get("region")
        remote = region not in (None, home) if master.domain or len(regions) < 2 or region is None else None
        keys = inventory.event_keys(master.in_maintenance.get(inventory.hostname))
        events.append(_event(source, remote=remote, **keys))
    # They have not come back since a failover, and may yet.
    away = {each.key(): each.hostname for each in master.recovered}
    for key, host in away.items():
        events.append(_event(source, agent_id=key, hostname=host, offer=Offer((), (), partial=True)))
    hosts = {inventory.id or inventory.hostname: inventory.hostname for inventory in inventories} | away
    if len(inventories) == len(document.get("slaves") or document.get("agents") or ()):
        for key, host in sorted(state.agents.get(source.input, {}).items() - hosts.items()):
            events.append(_event(source, agent_id=key, hostname=host, total={}, free={}, schedulable=False))
        state.agents = {source.input: hosts}
        extent = Extent(("agents",), tuple(hosts), tuple(hosts.values()))
        events.append(listing("marathon", source, _last_registration(listed), extent))
    return events


def _last_registration(agents: list[_Agent | _OperatorAgent]) -> str | None:
    """Return when an agent last registered, which is the only time that the list has."""
    times = []
    for time in (time for agent in agents for time in (agent.registered_time, agent.reregistered_time)):
        if isinstance(time, dict) and type(time.get("nanoseconds")) is int:
            times.append(time["nanoseconds"])
        elif isinstance(time, int | float) and 0 < time < 1e11:
            times.append(round(time * 1000) * 10**6)
    return format_time(max(times)) if times else None


def _event(source: Source, **keys: Any) -> Capacity:
    identity = event_id(f"agent {msgspec.json.encode(keys).decode()}")
    return Capacity(id=identity, time=None, app_id=None, source=source, **keys)
