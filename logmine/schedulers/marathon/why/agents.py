"""What is known of each Mesos agent, from offers to any app and from the master's list."""

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.events import Capacity, Rejection
from logmine.model.hosts import Host, Room
from logmine.model.offers import Offer
from logmine.model.time import NEVER, Instant
from logmine.model.words import natural
from logmine.schedulers.marathon.hosts import host_of

STALE_SECONDS = 900
INACTIVE = "AgentInactive"
_KEPT_OFFERS = 50_000
_AMOUNTS = frozenset((reason.CPUS, reason.MEMORY, reason.DISK))


class KnownAgents:
    def __init__(self) -> None:
        self.last_offer_at = NEVER
        # By host: the latest rejection, the latest with a whole offer, and the latest whose offer had attributes.
        self.refusals: dict[str, Rejection] = {}
        self.offers: dict[str, Rejection] = {}
        self._described: dict[str, Offer] = {}
        # When an instance last got room on each host, or on one that the log does not name.
        self.launches: dict[str | None, Instant] = {}
        self.listed: dict[str, Capacity] = {}
        # By the offer's identity. The offer is kept, so that no other can take that.
        self._seen: dict[int, tuple[Offer, Host]] = {}

    def add(self, rejections: list[Rejection]) -> None:
        for event in {(event.hostname, event.time, event.offer is None): event for event in rejections}.values():
            host, time, offer = event.hostname, event.at, event.offer
            self.last_offer_at = max(self.last_offer_at, time)
            if not host:
                continue
            if time >= (self.refusals.get(host, event).at):
                self.refusals[host] = event
            if offer and not offer.partial and time >= (self.offers.get(host, event).at):
                self.offers[host] = event
                if offer.attributes or event.in_snapshot:
                    self._described[host] = offer

    def forget(self, before: Instant) -> None:
        for host in [host for host, event in self.refusals.items() if NEVER < event.at < before]:
            for known in (self.refusals, self.offers, self._described, self.launches):
                known.pop(host, None)

    def stale_before(self) -> Instant:
        return self.last_offer_at.later(-STALE_SECONDS)

    def seen(self, offer: Offer) -> Host:
        if not (known := self._seen.get(id(offer))):
            if len(self._seen) > min(_KEPT_OFFERS, 100 + 8 * (len(self.refusals) + len(self.listed))):
                self._seen.clear()
            known = self._seen[id(offer)] = offer, host_of(offer)
        return known[1]

    def described(self, host: str | None) -> Host | None:
        """What is left of an offer is logged without its attributes."""
        offer = self._described.get(host or "")
        return self.seen(offer) if offer else None

    def doubts_of(self, host: str | None, offered_at: Instant) -> frozenset[str]:
        """A launch since the offer has taken some of it."""
        launched = max(self.launches.get(host, NEVER), self.launches.get(None, NEVER))
        return _AMOUNTS if offered_at and launched > offered_at else frozenset()

    def hosts(self) -> list[Host]:
        return self.listed_hosts() or self.offered_hosts()

    def default_roles(self, own: str | None) -> tuple[str, ...]:
        """Mesos offers Marathon no role but its own."""
        offered = (role for host in self.offered_hosts() for role in host.room.amounts)
        return tuple(dict.fromkeys(("*", *([own] if own else offered))))

    def listed_hosts(self) -> list[Host]:
        hosts = []
        for agent in sorted(self.listed.values(), key=lambda agent: natural(agent.hostname)):
            if agent.offer:
                refusal = self.refusals.get(agent.hostname or "")
                barred = {reason.MAINTENANCE}.intersection(refusal.reasons if refusal else ())
                hosts.append(
                    replace(
                        self.seen(agent.offer),
                        name=agent.hostname,
                        barred=frozenset(barred if agent.schedulable else {INACTIVE}),
                        unchecked=frozenset({reason.ROLE} if agent.inferred else ()),
                        listed=True,
                        remote=agent.remote,
                        total=Room(agent.total_by_role or {}, agent.total_ports),
                    )
                )
        return hosts

    def offered_hosts(self) -> list[Host]:
        """Those whose latest offer is known, and not stale."""
        hosts, stale_before = [], self.stale_before()
        for name in sorted(self.offers, key=natural):
            event, described, refusal = self.offers[name], self.described(name), self.refusals[name]
            if event.offer and (event.at or stale_before) >= stale_before:
                hosts.append(
                    Host(
                        name,
                        self.seen(event.offer).room,
                        event.at,
                        described.attributes if described else None,
                        frozenset({reason.MAINTENANCE}.intersection(refusal.reasons)),
                        self.doubts_of(name, event.at),
                        numeric=described.numeric if described else frozenset(),
                        remote=False if refusal.reasons else None,
                    )
                )
        return hosts
