"""What an app or pod definition asks for. Only these fields are read, so `env`, `cmd` and secrets go nowhere."""

from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.structs import replace

from logmine.model.events import Policies, Task
from logmine.model.needs import Constraint, Needs, Volume
from logmine.model.time import to_nanoseconds
from logmine.schedulers.shared.lenient import Entry

# Numbers may come as text, which can also spell "inf" and "NaN".
Finite = Annotated[float, Meta(ge=-1e300, le=1e300)]


_ACTIVE = ("TASK_STAGING", "TASK_STARTING", "TASK_RUNNING", "TASK_KILLING")

_MODES: dict[str | None, str | None] = {"BRIDGE": "container/bridge", "USER": "container"}


def _or_default(value: float | None, default: float) -> float:
    return default if value is None else value


class _Json(Struct, rename="camel"):
    pass


class _Persistent(_Json):
    size: Finite = 0.0
    type: str = "root"
    max_size: Finite | None = None
    profile_name: str | None = None
    constraints: list[list[str]] | None = None

    def volume(self) -> Volume:
        profile = [["profile", "IS", self.profile_name]] if self.profile_name else []
        return Volume(self.type.lower(), self.size, self.max_size, _constraints([*(self.constraints or ()), *profile]))


def _constraints(listed: list[list[str]] | None) -> tuple[Constraint, ...]:
    return tuple(Constraint(each[0], *each[1:3] or [""]) for each in listed or () if each)


class _Volume(_Json):
    persistent: _Persistent | None = None


class _Port(_Json):
    port: int | None = None
    host_port: int | None = None


class _Docker(_Json):
    network: str | None = None
    port_mappings: list[_Port] | None = None


class _Container(_Json):
    docker: _Docker | None = None
    port_mappings: list[_Port] | None = None
    volumes: list[_Volume] | None = None


class _Amounts(_Json):
    cpus: Finite | None = None
    mem: Finite | None = None
    disk: Finite | None = None
    gpus: Finite | None = None


def _needs(parts: list[_Amounts], volumes: list[_Volume] | None, ports: list[int], roles: list[str] | None) -> Needs:
    def total(name: str) -> float:
        return round(sum((getattr(part, name) or 0.0 for part in parts), 0.0), 3)

    volume_sizes = sum(volume.persistent.size for volume in volumes or () if volume.persistent)
    return Needs(
        total("cpus"),
        total("mem"),
        total("disk") + volume_sizes,
        total("gpus"),
        tuple(filter(None, ports)),
        ports.count(0),
        # New volumes can only be reserved from unreserved resources.
        ("*",) if volume_sizes else tuple(roles) if roles else None,
    )


class _Upgrade(_Json):
    minimum_health_capacity: Finite | None = None
    maximum_over_capacity: Finite | None = None


class _Network(_Json):
    mode: str = "container"


class _Versions(_Json):
    last_config_change_at: str | None = None


class _Task(_Json):
    host: str | None = None
    slave_id: str | None = None
    version: str | None = None
    state: str = "TASK_RUNNING"


class _Labels(Struct, rename="upper"):
    gpu_scheduling_behavior: Any = None

    def gpu_policy(self) -> str | None:
        return next((each for each in ("restricted", "unrestricted") if each == self.gpu_scheduling_behavior), None)


def _policies(
    role: str | None, labels: _Labels | None, volumes: list[_Volume] | None, upgrade: _Upgrade | None
) -> Policies:
    persistent = tuple(each.persistent.volume() for each in volumes or () if each.persistent)
    upgrade = upgrade or _Upgrade()
    return Policies(
        role or None,
        (labels or _Labels()).gpu_policy(),
        bool(persistent),
        upgrade.minimum_health_capacity,
        persistent=persistent,
        over_capacity=upgrade.maximum_over_capacity,
    )


class AppJson(_Amounts, Entry, kw_only=True):
    id: str
    role: str | None = None
    labels: _Labels | None = None
    upgrade_strategy: _Upgrade | None = None
    networks: list[_Network] | None = None
    ip_address: dict[str, Any] | None = None
    version_info: _Versions | None = None
    tasks: list[_Task] | None = None
    tasks_running: int | None = None
    instances: int | None = None
    constraints: list[list[str]] | None = None
    accepted_resource_roles: list[str] | None = None
    require_ports: bool | None = None
    ports: list[int] | None = None
    port_definitions: list[_Port] | None = None
    container: _Container | None = None
    resource_limits: Any = None
    executor_resources: Any = None

    def needs(self) -> Needs:
        container = self.container or _Container()
        if mappings := self._mappings():
            ports = [mapping.host_port for mapping in mappings if mapping.host_port is not None]
        else:
            listed = [each.port or 0 for each in self.port_definitions or ()] or self.ports or []
            # Without requirePorts the numbers are service ports, and any host port will do.
            ports = listed if self.require_ports else [0] * len(listed)
        return _needs([self], container.volumes, ports, self.accepted_resource_roles)

    def _mappings(self) -> list[_Port] | None:
        container = self.container or _Container()
        of_docker = (container.docker or _Docker()).port_mappings
        return of_docker if container.port_mappings is None else container.port_mappings

    def placement(self) -> tuple[Constraint, ...]:
        return _constraints(self.constraints)

    def target(self) -> int | None:
        return self.instances

    def policies(self) -> Policies:
        policies = _policies(self.role, self.labels, (self.container or _Container()).volumes, self.upgrade_strategy)
        has_limits = self.resource_limits is not None or self.executor_resources is not None
        return replace(policies, maps_ports=bool(self._mappings()), has_limits=has_limits)

    def with_defaults(self) -> "AppJson":
        """Return the app as Marathon would store it, with the defaults that a person can leave out."""
        app = replace(self, cpus=_or_default(self.cpus, 1.0), mem=_or_default(self.mem, 128.0))
        container = self.container or _Container()
        modes: set[str | None] = {each.mode for each in self.networks or ()}
        modes = modes or {_MODES.get((container.docker or _Docker()).network)}
        if modes == {None} and self.ip_address is not None:
            modes = {"container"}
        if modes & {None, "host"}:
            ports = [0] if self.ports is None and self.port_definitions is None else self.ports
            return replace(app, ports=ports, container=_Container(volumes=container.volumes))
        mappings = self._mappings()
        if mappings is None:
            mappings = [_Port()]
        if "container/bridge" in modes:
            mappings = [_Port(host_port=each.host_port or 0) for each in mappings]
        container = _Container(port_mappings=mappings, volumes=container.volumes)
        return replace(app, ports=None, port_definitions=None, container=container)

    def running(self) -> tuple[Task, ...] | None:
        """Return its active tasks, or None if the reply does not list them."""
        changed = to_nanoseconds(self.version_info.last_config_change_at if self.version_info else None) or 0
        tasks = (
            Task(task.host, task.slave_id, (to_nanoseconds(task.version) or changed) >= changed)
            for task in self.tasks or ()
            if task.host and task.state in _ACTIVE
        )
        return None if self.tasks is None else tuple(tasks)


class _PodContainer(_Json):
    resources: _Amounts | None = None
    endpoints: list[_Port] | None = None


class _PodConstraint(_Json):
    field_name: str
    operator: str
    value: str | None = None


class _Placement(_Json):
    constraints: list[_PodConstraint] | None = None
    accepted_resource_roles: list[str] | None = None


class _Scheduling(_Json):
    placement: _Placement | None = None
    upgrade: _Upgrade | None = None


class _Scaling(_Json):
    instances: int | None = None


class PodJson(Entry):
    id: str
    role: str | None = None
    labels: _Labels | None = None
    containers: list[_PodContainer] | None = None
    executor_resources: _Amounts | None = None
    scheduling: _Scheduling | None = None
    scaling: _Scaling | None = None
    networks: list[_Network] | None = None
    volumes: list[_Volume] | None = None

    def _placement(self) -> _Placement:
        return (self.scheduling and self.scheduling.placement) or _Placement()

    def needs(self) -> Needs:
        containers = self.containers or []
        parts = [each.resources for each in containers if each.resources]
        given = self.executor_resources or _Amounts()
        executor = _Amounts(
            _or_default(given.cpus, 0.1), _or_default(given.mem, 32), _or_default(given.disk, 10), given.gpus
        )
        own_address = any(each.mode == "container" for each in self.networks or ())
        endpoints = [port.host_port for each in containers for port in each.endpoints or ()]
        ports = [port or 0 for port in endpoints if port is not None or not own_address]
        return _needs([*parts, executor], self.volumes, ports, self._placement().accepted_resource_roles)

    def placement(self) -> tuple[Constraint, ...]:
        return tuple(Constraint(c.field_name, c.operator, c.value) for c in self._placement().constraints or ())

    def target(self) -> int | None:
        return self.scaling.instances if self.scaling else None

    def policies(self) -> Policies:
        upgrade = (self.scheduling or _Scheduling()).upgrade
        return replace(_policies(self.role, self.labels, self.volumes, upgrade), is_pod=True)


class _PodInstance(_Json):
    agent_hostname: str | None = None
    agent_id: str | None = None
    status: str = "STABLE"


class PodStatus(Entry):
    """A pod as /v2/pods/::status and /v2/groups list it."""

    id: str
    spec: PodJson
    instances: list[_PodInstance] | None = None

    def running(self) -> tuple[Task, ...] | None:
        placed = (each for each in self.instances or () if each.status not in ("PENDING", "TERMINAL"))
        tasks = tuple(Task(each.agent_hostname, each.agent_id) for each in placed if each.agent_hostname)
        return None if self.instances is None else tasks
