"""The host that the matcher takes for an agent that has refused an app."""

from logmine.model import reasons as reason
from logmine.model.events import Rejection
from logmine.model.hosts import UNKNOWN_ROLE, Host, NodeResources
from logmine.model.reasons import NO_REASON
from logmine.placement.app import App
from logmine.schedulers.marathon.hosts import with_listed_disks
from logmine.schedulers.marathon.why.agents import KnownAgents

MODELLED = frozenset((*reason.SHORT_OF.values(), reason.ROLE, reason.CONSTRAINT, reason.PORTS, reason.SCARCE))
_NONE: frozenset[str] = frozenset()


class HostsAsSeen:
    """Builds the hosts that refused one app.

    `is_defined` says that the app is known from its definition, and not only from a log.
    """

    def __init__(self, agents: KnownAgents, app: App, is_defined: bool, knows_ports: bool, is_resident: bool) -> None:
        self._agents, self._app = agents, app
        self._is_defined, self._knows_ports, self._is_resident = is_defined, knows_ports, is_resident
        needed = tuple((name, bool(need)) for name, need in app.amounts.items())
        self._shared = agents.shared_hosts.setdefault((needed, is_defined, knows_ports, is_resident), {})

    def host(self, refusal: Rejection) -> Host:
        """Return the host. It is cached for apps of one kind that failed the same checks on its latest offer."""
        latest = self._agents.offers.get(refusal.hostname or "")
        is_latest = latest and refusal.offer is latest.offer and refusal.offer_id == latest.offer_id is not None
        if not (is_latest and self._app.amounts):
            return self._host(refusal)
        key = refusal.hostname, refusal.reasons, refusal.unchecked
        return self._shared.get(key) or self._shared.setdefault(key, self._host(refusal))

    def _host(self, refusal: Rejection) -> Host:
        agents, name, app = self._agents, refusal.hostname, self._app
        offer = refusal.offer if refusal.offer and not refusal.offer.partial else None
        time = refusal.at
        unchecked = set(refusal.unchecked)
        latest = agents.offers.get(name or "")
        if latest and latest.offer and latest.at >= time:
            if not offer or (offer is not latest.offer and offer.resources != latest.offer.resources):
                unchecked.update(reason.short_of(each) for each in ("cpus", "mem", "disk"))
            offer, time = latest.offer, latest.at
        hard_failures = frozenset(refusal.reasons or (NO_REASON,)) - MODELLED
        known_sufficient: dict[str, float] = {}
        if offer and app.amounts:
            room = agents.host_of_offer(offer).room
            if unchecked:
                unchecked -= {reason.SCARCE, reason.ROLE, *map(reason.short_of, app.amounts)}
        else:
            room = self._room_as_logged(refusal, agents.host_of_offer(offer).room if offer else None)
            failed = unchecked.union(refusal.reasons)
            asked = refusal.needs.amounts() or app.amounts
            known_sufficient = {n: need for n, need in asked.items() if reason.short_of(n) not in failed}
        if self._knows_ports:
            unchecked.discard(reason.PORTS)
        if self._is_defined:
            unneeded = (reason.short_of(n) for n, need in app.amounts.items() if not need)
            unchecked -= {reason.CONSTRAINT, reason.VOLUME, *unneeded}
        described, known = agents.with_attributes(name), agents.as_listed(name)
        if offer and app.amounts.get("disk"):
            room = with_listed_disks(room, known)
            if not known:
                unchecked |= agents.host_of_offer(offer).unchecked
        if self._is_resident and not self._is_defined and reason.DISK in refusal.reasons:
            hard_failures |= {reason.DISK}
        attributes = described.attributes if described else None
        return Host(
            name,
            room,
            time,
            {**(known.attributes or {}), **(attributes or {})} if known else attributes,
            hard_failures,
            agents.unchecked_after_launch(name, time).union(unchecked) if agents.launches or unchecked else _NONE,
            known_sufficient=known_sufficient,
            numeric=described.numeric if described else _NONE,
            remote=known.remote if known else False,
        )

    def _room_as_logged(self, refusal: Rejection, offered: NodeResources | None) -> NodeResources:
        """Return the little that a rejection shows of a host's resources, where its offer or the needs are unknown."""
        role = UNKNOWN_ROLE if reason.ROLE in refusal.reasons else (self._app.roles or ("*",))[0]
        amounts = {each.resource: each.offered or 0.0 for each in refusal.shortfalls if role != UNKNOWN_ROLE}
        if reason.SCARCE in refusal.reasons:
            amounts["gpus"] = 1.0
        ports = offered.ports if offered else None
        return NodeResources(
            {role: amounts}, ports, frozenset(() if ports else refusal.missing_ports), is_complete=False
        )
