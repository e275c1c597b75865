"""What an app or pod definition asks for. Only these fields are read, so `env`, `cmd` and secrets go nowhere."""

from typing import Annotated

from msgspec import Meta, Struct

from logmine.events import Constraint, Needs

# Numbers may come as text, which can also spell "inf" and "NaN".
Finite = Annotated[float, Meta(ge=-1e300, le=1e300)]


class _Json(Struct, rename="camel"):
    pass


class _Persistent(_Json):
    size: Finite = 0.0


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


class App(_Amounts, kw_only=True):
    id: str
    instances: int | None = None
    constraints: list[list[str]] | None = None
    accepted_resource_roles: list[str] | None = None
    require_ports: bool | None = None
    ports: list[int] | None = None
    port_definitions: list[_Port] | None = None
    container: _Container | None = None

    def needs(self) -> Needs:
        container = self.container or _Container()
        mappings = container.port_mappings or (container.docker and container.docker.port_mappings)
        if mappings:
            ports = [mapping.host_port for mapping in mappings if mapping.host_port is not None]
        else:
            listed = [each.port or 0 for each in self.port_definitions or ()] or self.ports or []
            # Without requirePorts the numbers are service ports, and any host port will do.
            ports = listed if self.require_ports else [0] * len(listed)
        return _needs([self], container.volumes, ports, self.accepted_resource_roles)

    def placement(self) -> tuple[Constraint, ...]:
        return tuple(Constraint(*each[:3]) for each in self.constraints or () if len(each) > 1)

    def target(self) -> int | None:
        return self.instances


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


class _Scaling(_Json):
    instances: int | None = None


class Pod(_Json):
    id: str
    containers: list[_PodContainer] | None = None
    executor_resources: _Amounts | None = None
    scheduling: _Scheduling | None = None
    scaling: _Scaling | None = None
    volumes: list[_Volume] | None = None

    def _placement(self) -> _Placement:
        return (self.scheduling and self.scheduling.placement) or _Placement()

    def needs(self) -> Needs:
        containers = self.containers or []
        parts = [each.resources for each in containers if each.resources]
        executor = self.executor_resources or _Amounts(cpus=0.1, mem=32, disk=10)
        ports = [port.host_port for each in containers for port in each.endpoints or () if port.host_port is not None]
        return _needs([*parts, executor], self.volumes, ports, self._placement().accepted_resource_roles)

    def placement(self) -> tuple[Constraint, ...]:
        return tuple(Constraint(c.field_name, c.operator, c.value) for c in self._placement().constraints or ())

    def target(self) -> int | None:
        return self.scaling.instances if self.scaling else None
