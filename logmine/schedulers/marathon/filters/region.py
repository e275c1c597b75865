"""From 1.6, an app stays in the master's region unless a constraint names a region or a zone."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from logmine.model import reasons
from logmine.model.hosts import Host
from logmine.placement.failures import NodeFailure
from logmine.placement.rules import UNKNOWN, Outcome, Rule
from logmine.schedulers.marathon.filters.base import MarathonFilter, MarathonRequest


class InHomeRegion(Rule, frozen=True):
    reason: ClassVar[str] = reasons.REMOTE_REGION

    # None: go by what the input shows of each host.
    home: str | None

    def check(self, host: Host) -> Outcome:
        if self.home:
            return host.value_of("@region") in (None, self.home)
        return UNKNOWN if host.remote is None else not host.remote


class Region(MarathonFilter):
    cause = "other"
    reasons = frozenset({reasons.REMOTE_REGION})

    def rules(self, app: MarathonRequest) -> Iterator[Rule]:
        if app.is_from(1, 6) and all(each.field not in ("@region", "@zone") for each in app.constraints):
            yield InHomeRegion(app.home)

    def describe(self, app: MarathonRequest, failures: Sequence[NodeFailure]) -> str:
        return f"{self.nodes_are(failures)} in a remote region, which needs a constraint on @region or @zone"
