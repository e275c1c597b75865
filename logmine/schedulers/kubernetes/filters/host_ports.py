"""No other pod on the node may hold one of the pod's host ports."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from logmine.model.hosts import Host
from logmine.model.pods import HostPort, PodContainer, PodSpec
from logmine.placement.edits import Edit
from logmine.placement.ports import PortFilter, PortRule
from logmine.placement.request import Nodes
from logmine.placement.rules import Rule
from logmine.schedulers.kubernetes.filters.base import PodFilter, PodRequest, containers_patch


class FreeHostPorts(PortRule, frozen=True):
    ports: tuple[HostPort, ...]

    def missing_ports(self, host: Host) -> tuple[int, ...]:
        return tuple([each.port for each in self.ports if any(map(each.clashes, host.room.bound))])

    def capacity(self, host: Host) -> float:
        return 0 if host.room.bound and self.missing_ports(host) else 1


class NodePorts(PodFilter, PortFilter[PodRequest]):
    cause = "fixed_port"

    def rules(self, app: PodRequest) -> Iterator[Rule]:
        if app.ports:
            yield FreeHostPorts(app.spec.host_ports())

    def relaxations(self, app: PodRequest, rule: Rule, nodes: Nodes) -> Iterator[Edit]:
        # On the node's own network, every port of a container is a host port.
        if not app.spec.host_network:
            yield from super().relaxations(app, rule, nodes)

    def edit_spec(self, spec: PodSpec, edit: Edit) -> PodSpec:
        return replace(spec, containers=tuple(replace(each, ports=(), all_ports=()) for each in spec.containers))

    def patch(self, edit: Edit, before: PodRequest, after: PodRequest) -> dict[str, Any] | None:
        changes: list[tuple[PodContainer, dict[str, Any]]] = []
        for container in before.spec.containers:
            if any(each.container_port is None for each in container.ports):
                return None
            if container.all_ports:
                # A patch finds a port by its number alone, and so only the first of a TCP and UDP pair.
                changes.append((container, {"ports": [{"$patch": "replace"}, *container.all_ports]}))
            elif container.ports:
                ports = [{"containerPort": each.container_port, "hostPort": None} for each in container.ports]
                changes.append((container, {"ports": ports}))
        return containers_patch(before, changes)
