"""Marathon's placement rules, in the order in which a failure is charged to them."""

from collections import Counter
from collections.abc import Sequence

from logmine.model import reasons as reason
from logmine.placement.default_filters import SHORTAGES
from logmine.placement.failures import NodeFailure, missing_ports, name_nodes, shortage
from logmine.placement.filters import Filter, rule_out
from logmine.placement.request import Request


class MarathonFilter(Filter[Request]):
    def nodes(self, failures: Sequence[NodeFailure]) -> str:
        return name_nodes(failures, "host", "the offers seen")


class InactiveAgent(MarathonFilter):
    cause = "other"
    reasons = frozenset({reason.INACTIVE})

    def describe(self, app: Request, failures: Sequence[NodeFailure]) -> str:
        return f"{self.nodes_are(failures)} inactive"


class Region(MarathonFilter):
    cause = "other"
    reasons = frozenset({reason.REMOTE_REGION})

    def describe(self, app: Request, failures: Sequence[NodeFailure]) -> str:
        return f"{self.nodes_are(failures)} in a remote region, which needs a constraint on @region or @zone"


class Maintenance(MarathonFilter):
    cause = "maintenance"
    reasons = frozenset({reason.MAINTENANCE})

    def describe(self, app: Request, failures: Sequence[NodeFailure]) -> str:
        return f"{self.nodes_are(failures)} in or near a maintenance window"


class Roles(MarathonFilter):
    cause = "role"
    reasons = frozenset({reason.ROLE})

    def describe(self, app: Request, failures: Sequence[NodeFailure]) -> str:
        accepted = f" ({', '.join(app.roles)})" if app.roles else ""
        return f"{self.nodes_have(failures)} nothing in the roles that it accepts{accepted}"


class Reservation(MarathonFilter):
    cause = "reservation"
    reasons = frozenset({reason.RESERVATION})

    def describe(self, app: Request, failures: Sequence[NodeFailure]) -> str:
        return f"{self.nodes_have(failures)} no reservation with the instance's persistent volumes"


class Resources(MarathonFilter):
    cause = "resources"
    reasons = SHORTAGES

    def describe(self, app: Request, failures: Sequence[NodeFailure]) -> str:
        return f"{self.nodes_have(failures)} too little {shortage(failures)}"


class Constraints(MarathonFilter):
    cause = "constraint"
    reasons = frozenset({reason.CONSTRAINT})

    def describe(self, app: Request, failures: Sequence[NodeFailure]) -> str:
        failed = Counter(each for failure in failures for each in failure.constraints if each.field)
        rules = [f"the constraint {each}" for each, _ in failed.most_common()]
        return rule_out(rules or ["a placement constraint"], self.nodes(failures))


class DynamicPorts(MarathonFilter):
    """A lack of ports where no fixed one is at fault is a shortage like any other."""

    cause = "resources"

    def refuses(self, app: Request, failure: NodeFailure) -> bool:
        return reason.PORTS in failure.reasons and not failure.missing_ports

    def describe(self, app: Request, failures: Sequence[NodeFailure]) -> str:
        return f"{self.nodes(failures)} cannot give it the ports that it needs"


class FixedPorts(MarathonFilter):
    cause = "fixed_port"
    reasons = frozenset({reason.PORTS})

    def describe(self, app: Request, failures: Sequence[NodeFailure]) -> str:
        ports = missing_ports(failures, app.ports)
        which = f"the fixed port {ports}" if ports else "a fixed port that it needs"
        return f"{which} is not free on {self.nodes(failures)}"


class GpuPolicy(MarathonFilter):
    cause = "gpu_policy"
    reasons = frozenset({reason.SCARCE})

    def describe(self, app: Request, failures: Sequence[NodeFailure]) -> str:
        return f"{self.nodes_are(failures)} kept for apps that ask for GPUs"


FILTERS = (
    InactiveAgent(),
    Region(),
    Maintenance(),
    Roles(),
    Reservation(),
    Resources(),
    Constraints(),
    DynamicPorts(),
    FixedPorts(),
    GpuPolicy(),
)
