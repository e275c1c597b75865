"""What is known of each Mesos agent, from offers to any app and from the master's list."""

from operator import itemgetter

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.events import Capacity, Extent, Notice, Rejection, Source
from logmine.model.hosts import Host, NodeResources
from logmine.model.offers import Offer
from logmine.model.reasons import INACTIVE
from logmine.model.time import NEVER, Instant
from logmine.model.words import natural
from logmine.placement.growth import commonest
from logmine.schedulers.marathon.hosts import host_of, room_of

STALE_SECONDS = 900
_KEPT_OFFERS = 50_000
_AMOUNTS = frozenset((reason.CPUS, reason.MEMORY, reason.DISK))


class KnownAgents:
    """The latest that is known of each agent, from its offers and from the master's list."""

    def __init__(self) -> None:
        self.last_offer_at = NEVER
        self.has_rejections = False
        # By host: the latest rejection, the latest with a whole offer, and the latest whose offer had attributes.
        self.refusals: dict[str, Rejection] = {}
        self.offers: dict[str, Rejection] = {}
        self._with_attributes: dict[str, Rejection] = {}
        # When an instance last got room on each host, or on one that the log does not name.
        self.launches: dict[str | None, Instant] = {}
        self.listed: dict[str, Capacity] = {}
        # The date of the list that the agents are from, and the agents as they were before the present list.
        self._listed_at = NEVER
        self._before_list: dict[str, Capacity] | None = None
        self._listed_hosts: list[Host] | None = None
        self._offered_hosts: list[Host] | None = None
        self._kinds: list[int] = []
        self._amounts: dict[object, tuple[NodeResources, dict[str, float]]] = {}
        # By the kind of app, and then by host and failed checks.
        self.shared_hosts: dict[object, dict[object, Host]] = {}
        self._by_name: dict[str | None, Host] = {}
        self._sources: dict[str | None, Source] = {}
        # By the offer's identity. The offer is kept, so that no other can take that.
        self._host_by_offer: dict[int, tuple[Offer, Host]] = {}

    def add(self, rejections: list[tuple[Instant, Rejection]]) -> None:
        self._listed_hosts = self._offered_hosts = None
        self._amounts.clear()
        self.shared_hosts.clear()
        self.has_rejections = self.has_rejections or bool(rejections)
        # Only the last with each offer can matter.
        last = {(each[1].hostname, id(each[1].offer)): each for each in sorted(rejections, key=itemgetter(0))}
        for time, event in sorted(last.values(), key=itemgetter(0)):
            host, offer = event.hostname, event.offer
            self.last_offer_at = max(self.last_offer_at, time)
            if not host:
                continue
            if time >= self.refusals.get(host, event).at:
                self.refusals[host] = event
            if not offer or offer.partial:
                continue
            if time >= self.offers.get(host, event).at:
                self.offers[host] = event
            if (offer.attributes or event.in_snapshot) and time >= self._with_attributes.get(host, event).at:
                self._with_attributes[host] = event

    def forget(self, before: Instant) -> None:
        self._offered_hosts = None
        self.shared_hosts.clear()
        for host in [host for host, event in self.refusals.items() if NEVER < event.at < before]:
            for known in (self.refusals, self.offers, self._with_attributes, self.launches):
                known.pop(host, None)

    def hides_rejections(self, since: Instant) -> bool:
        """Return whether offers were taken after this time, in a log that has not one rejection."""
        return not self.has_rejections and self.last_offer_at > since

    def stale_before(self) -> Instant:
        """Return the time before which an offer is too old to count on."""
        return self.last_offer_at.later(-STALE_SECONDS)

    def host_of_offer(self, offer: Offer) -> Host:
        """Return the host that an offer describes, without its name. It is cached by the offer's identity."""
        known = self._host_by_offer.get(id(offer))
        if not known:
            if len(self._host_by_offer) > min(_KEPT_OFFERS, 100 + 8 * (len(self.refusals) + len(self.listed))):
                self._host_by_offer.clear()
            known = self._host_by_offer[id(offer)] = offer, host_of(offer)
        return known[1]

    def amounts(self, room: NodeResources, names: tuple[str, ...], roles: tuple[str, ...] | None) -> dict[str, float]:
        """Return the free amounts of these resources. The apps that ask for the same ones share the result."""
        key = (id(room), names, roles)
        known = self._amounts.get(key)
        if not known:
            known = self._amounts[key] = room, {name: round(room.free(name, roles), 3) for name in names}
        return known[1]

    def with_attributes(self, host: str | None) -> Host | None:
        """Return a host by its latest offer that had attributes. What is left of an offer is logged without them."""
        event = self._with_attributes.get(host or "")
        return self.host_of_offer(event.offer) if event and event.offer else None

    def unchecked_after_launch(self, host: str | None, offered_at: Instant) -> frozenset[str]:
        """Return the checks that an offer no longer settles, because a later launch has taken some of it."""
        launched = max(self.launches.get(host, NEVER), self.launches.get(None, NEVER))
        return _AMOUNTS if offered_at and launched > offered_at else frozenset()

    def hosts(self) -> list[Host]:
        return self.listed_hosts() or self.offered_hosts()

    def listed_hosts(self) -> list[Host]:
        if self._listed_hosts is None:
            agents = sorted(self.listed.values(), key=lambda each: natural(each.hostname))
            self._listed_hosts = list(map(self._listed_host, agents))
            self._kinds = commonest(self._listed_hosts)[1]
            self._sources = {each.hostname: each.source for each in self.listed.values()}
            self._by_name = {host.name: host for host in self._listed_hosts}
        return self._listed_hosts

    def as_listed(self, name: str | None) -> Host | None:
        return self._by_name.get(name) if self.listed_hosts() else None

    def source_of(self, name: str | None) -> Source:
        """Return the source of what `hosts` says about this host."""
        return self._sources[name] if self.listed_hosts() else self.offers[name or ""].source

    def kinds(self) -> list[int]:
        """Return the indices of the listed hosts that more could be ordered like."""
        return self._kinds if self.listed_hosts() else []

    def _listed_host(self, agent: Capacity) -> Host:
        offer = agent.offer or Offer((), ())
        refusal = self.refusals.get(agent.hostname or "")
        host = host_of(offer)
        closed = offer.maintenance or (refusal and reason.MAINTENANCE in refusal.reasons)
        totals = {role: dict(amounts) for role, amounts in (agent.total_by_role or {}).items()}
        disks = None if agent.total_disks is None else room_of(agent.total_disks)[0].disks or ()
        for disk in disks or ():
            totals[disk.role]["disk"] -= disk.size
        hard_failures = []
        if not agent.schedulable:
            hard_failures.append(INACTIVE)
        elif closed:
            hard_failures.append(reason.MAINTENANCE)
        return replace(
            host,
            name=agent.hostname,
            room=replace(host.room, disks=host.room.disks or (None if disks is None else ())),
            hard_failures=frozenset(hard_failures),
            unchecked=frozenset([reason.IN_USE] if agent.free is None else []),
            guessed=bool(agent.inferred),
            listed=True,
            remote=agent.remote,
            total=NodeResources(totals, agent.total_ports, disks=disks),
        )

    def with_list_alone(self) -> "KnownAgents":
        """Return the listed agents with no offer, to judge a past time by."""
        agents = KnownAgents()
        agents.listed, agents.has_rejections = self.listed, self.has_rejections
        if not self.has_rejections:
            agents.last_offer_at = self.last_offer_at
        return agents

    def take_listing(self, listing: Notice, extent: Extent) -> None:
        """Let the newer of two lists win, once its agents have been noted. It is dated by its newest agent."""
        before = self.listed if self._before_list is None else self._before_list
        self._before_list = self._listed_hosts = None
        hosts, ids = set(extent.hosts), set(extent.members)
        name = listing.source.input
        missing = {key: each for key, each in before.items() if key not in ids}
        is_older = NEVER < listing.at < self._listed_at and any(each.source.input != name for each in missing.values())
        self._listed_at = max(self._listed_at, listing.at)
        if is_older and any(each.hostname in hosts for each in missing.values()):
            # A host has since come back under a new id.
            self.listed = before
        elif not is_older and any(each.hostname in hosts for each in before.values()):
            # A reply about one agent says nothing of the other hosts.
            for key, each in missing.items():
                if len(ids) > 1 or each.hostname in hosts or each.source.input == name:
                    self.listed.pop(key, None)

    def add_listed(self, agent: Capacity) -> None:
        """Add an agent of the master's list, or drop one that has gone from it."""
        if self._before_list is None:
            self._before_list = dict(self.listed)
        self._listed_hosts = None
        key = agent.agent_id or agent.hostname or ""
        if agent.offer:
            self.listed[key] = agent
        else:
            self.listed.pop(key, None)

    def offered_roles(self) -> list[str]:
        """Return the roles that Marathon is known to get. Mesos offers it no role but its own."""
        return list(dict.fromkeys(role for host in self.offered_hosts() for role in host.room.amounts))

    def offered_hosts(self) -> list[Host]:
        """Return the hosts whose latest offer is known, and is not stale."""
        if self._offered_hosts is not None:
            return self._offered_hosts
        hosts = []
        stale_before = self.stale_before()
        for name in sorted(self.offers, key=natural):
            event, described, refusal = self.offers[name], self.with_attributes(name), self.refusals[name]
            if event.offer and (event.at or stale_before) >= stale_before:
                hosts.append(
                    Host(
                        name,
                        self.host_of_offer(event.offer).room,
                        event.at,
                        described.attributes if described else None,
                        frozenset({reason.MAINTENANCE}.intersection(refusal.reasons)),
                        self.unchecked_after_launch(name, event.at) | self.host_of_offer(event.offer).unchecked,
                        numeric=described.numeric if described else frozenset(),
                        remote=False if refusal.reasons else None,
                    )
                )
        self._offered_hosts = hosts
        return hosts
