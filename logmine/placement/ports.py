"""The filter for ports on the node."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from msgspec.structs import replace

from logmine.model import reasons
from logmine.model.hosts import Host, Roles
from logmine.model.words import listed
from logmine.placement.edits import AnyRequest, Edit, Severity
from logmine.placement.failures import NodeFailure, missing_ports
from logmine.placement.filters import Filter
from logmine.placement.request import Nodes
from logmine.placement.rules import PASS, UNKNOWN, Outcome, Rule


class PortRule(Rule, frozen=True):
    reason: ClassVar[str] = reasons.PORTS
    can_fail: ClassVar[bool] = False
    has_capacity: ClassVar[bool] = True

    def check(self, host: Host) -> Outcome:
        return UNKNOWN if host.room.ports is None else PASS


class FreePorts(PortRule, frozen=True):
    """Each instance takes the `fixed` ports, and `dynamic` more of any number."""

    fixed: tuple[int, ...]
    dynamic: int
    roles: Roles

    def missing_ports(self, host: Host) -> tuple[int, ...]:
        return host.room.missing(self.fixed, self.roles)

    def capacity(self, host: Host) -> float:
        if not self.fixed:
            return host.room.port_count(self.roles) // self.dynamic
        if self.missing_ports(host) or host.room.port_count(self.roles) < len(self.fixed) + self.dynamic:
            return 0
        return 1


class PortFilter(Filter[AnyRequest]):
    cause = "fixed_port"
    reasons = frozenset({reasons.PORTS})

    def rules(self, app: AnyRequest) -> Iterator[Rule]:
        if app.ports or app.dynamic_ports:
            yield FreePorts(app.ports, app.dynamic_ports, app.roles)

    def describe(self, app: AnyRequest, failures: Sequence[NodeFailure]) -> str:
        ports = missing_ports(failures, app.ports)
        which = f"the host port {ports}" if ports else "a host port that it needs"
        return f"{which} is taken on {self.nodes(failures)}"

    def relaxations(self, app: AnyRequest, rule: Rule, nodes: Nodes) -> Iterator[Edit]:
        if app.ports:
            yield Edit(self, "ports", app.ports, (), Severity.DROP)

    def apply(self, app: AnyRequest, edit: Edit) -> AnyRequest:
        return replace(app, ports=(), dynamic_ports=app.dynamic_ports + len(app.ports))

    def describe_edit(self, edit: Edit, before: AnyRequest, after: AnyRequest) -> str:
        return f"give up the host port {listed([str(port) for port in edit.old])}"

    def caution(self, edit: Edit, before: AnyRequest, after: AnyRequest) -> str | None:
        return "Clients that use the fixed port no longer reach it."
