"""An offer must have the app's fixed ports, and enough others for its dynamic ones."""

from collections.abc import Sequence
from typing import Any

from logmine.model import reasons as reason
from logmine.model.words import listed
from logmine.placement.edits import Edit
from logmine.placement.failures import NodeFailure, missing_ports
from logmine.placement.ports import PortFilter
from logmine.schedulers.marathon.filters.base import MarathonFilter, MarathonRequest


class DynamicPorts(MarathonFilter):
    """A lack of ports where no fixed one is at fault is a shortage like any other. `FixedPorts` has the check."""

    cause = "resources"

    def refuses(self, app: MarathonRequest, failure: NodeFailure) -> bool:
        return reason.PORTS in failure.reasons and not failure.missing_ports

    def describe(self, app: MarathonRequest, failures: Sequence[NodeFailure]) -> str:
        return f"{self.nodes(failures)} cannot give it the ports that it needs"


class FixedPorts(MarathonFilter, PortFilter[MarathonRequest]):
    def describe(self, app: MarathonRequest, failures: Sequence[NodeFailure]) -> str:
        ports = missing_ports(failures, app.ports)
        which = f"the fixed port {ports}" if ports else "a fixed port that it needs"
        return f"{which} is not free on {self.nodes(failures)}"

    def describe_edit(self, edit: Edit, before: MarathonRequest, after: MarathonRequest) -> str:
        ports = listed([str(port) for port in edit.old])
        return f"give up fixed port {ports}: set requirePorts to false, or hostPort to 0"

    def patch(self, edit: Edit, before: MarathonRequest, after: MarathonRequest) -> dict[str, Any] | None:
        # A mapped port is inside `container`, of which the input keeps too little to send it back.
        if before.editable is None or before.editable.maps_ports:
            return None
        return {"requirePorts": False}
