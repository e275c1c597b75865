"""Agents that Marathon passes over whatever they have free. No change of the app lifts these."""

from collections.abc import Sequence

from logmine.model import reasons as reason
from logmine.placement.failures import NodeFailure
from logmine.schedulers.marathon.filters.base import MarathonFilter, MarathonRequest


class InactiveAgent(MarathonFilter):
    cause = "other"
    reasons = frozenset({reason.INACTIVE})

    def describe(self, app: MarathonRequest, failures: Sequence[NodeFailure]) -> str:
        return f"{self.nodes_are(failures)} inactive"


class Maintenance(MarathonFilter):
    cause = "maintenance"
    reasons = frozenset({reason.MAINTENANCE})

    def describe(self, app: MarathonRequest, failures: Sequence[NodeFailure]) -> str:
        return f"{self.nodes_are(failures)} in or near a maintenance window"


class Reservation(MarathonFilter):
    cause = "reservation"
    reasons = frozenset({reason.RESERVATION})

    def describe(self, app: MarathonRequest, failures: Sequence[NodeFailure]) -> str:
        return f"{self.nodes_have(failures)} no reservation with the instance's persistent volumes"
