"""What each host has, beside what one app needs."""

from collections.abc import Collection, Iterable, Mapping

from logmine.model import reasons as reason
from logmine.model.diagnosis import Agent
from logmine.model.events import Rejection, Source
from logmine.model.hosts import Host, NodeResources, Spans
from logmine.model.needs import Needs, Shortfall
from logmine.placement.app import NodeFailure
from logmine.schedulers.marathon.why.agents import KnownAgents
from logmine.schedulers.shared.host_rows import judged_host

_FOR_ANOTHER_ROLE = frozenset((reason.ROLE, *reason.SHORT_OF.values()))


class HostRows:
    """Builds the rows of a diagnosis's table of hosts."""

    def __init__(self, agents: KnownAgents, needs: Needs) -> None:
        self._agents = agents
        self._roles = needs.roles
        self._needed = tuple(name for name, need in needs.amounts().items() if need)

    def _offered(
        self, room: NodeResources | None, reasons: Collection[str], short: Iterable[Shortfall]
    ) -> dict[str, float]:
        names = (*self._needed, "gpus") if reason.SCARCE in reasons else self._needed
        offered = self._agents.amounts(room, names, self._roles) if room else {}
        logged = {
            each.resource: each.offered for each in short if each.offered not in (None, offered.get(each.resource))
        }
        return offered | logged if logged else offered

    def _other_roles(self, room: NodeResources | None, reasons: Collection[str]) -> tuple[str, ...]:
        """Return the roles that the app does not accept, and in which the host has what it lacks."""
        if not (room and self._roles) or room.amounts.keys() <= {*self._roles} or _FOR_ANOTHER_ROLE.isdisjoint(reasons):
            return ()
        lacking = [name for name in self._needed if reason.ROLE in reasons or reason.short_of(name) in reasons]
        others = {role: held for role, held in room.amounts.items() if role not in self._roles}
        return tuple(role for role, held in others.items() if any(map(held.get, lacking)))

    def _attributes(self, name: str | None) -> Mapping[str, str] | None:
        host = self._agents.as_listed(name) or self._agents.with_attributes(name)
        return host.attributes if host else None

    def _ports(self, room: NodeResources | None, reasons: Collection[str]) -> Spans | None:
        return room.spans(self._roles) if room and room.ports is not None and reason.PORTS in reasons else None

    def as_logged(self, refusal: Rejection, is_stale: bool) -> Agent:
        """Return a host's row from Marathon's own rejection."""
        offer, reasons = refusal.offer, refusal.reasons
        room = self._agents.host_of_offer(offer).room if offer and not offer.partial else None
        return Agent(
            refusal.hostname,
            refusal.agent_id,
            refusal.time,
            reasons,
            refusal.shortfalls,
            refusal.constraints,
            refusal.missing_ports,
            refusal.unchecked,
            refusal.inferred,
            self._offered(room, reasons, refusal.shortfalls),
            refusal.source,
            is_stale,
            self._ports(room, reasons),
            self._attributes(refusal.hostname) if refusal.constraints else None,
            self._other_roles(room, reasons),
        )

    def as_judged(self, host: Host, failure: NodeFailure, source: Source) -> Agent:
        """Return a host's row from the matcher's result."""
        room = host.room if host.room.is_complete else None
        offered = self._offered(room, failure.reasons, failure.short)
        row = judged_host(failure, host.at.text, reason.in_order(host.unchecked), offered, source)
        row.offered_ports = self._ports(room, failure.reasons)
        row.other_roles = self._other_roles(room, failure.reasons)
        row.attributes = host.attributes if failure.constraints else None
        return row
