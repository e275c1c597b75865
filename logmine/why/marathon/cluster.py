"""What is known of each Mesos agent, from offers to any app and from the master's list."""

from collections.abc import Mapping
from typing import NamedTuple

from logmine import reasons as reason
from logmine.events import Capacity, Offer, Rejection
from logmine.marathon.hosts import attributes_of, room_of
from logmine.placement.model import Host
from logmine.placement.room import Room
from logmine.support.text import natural
from logmine.support.times import SECOND, format_time, to_nanoseconds

STALE_SECONDS = 900
INACTIVE = "AgentInactive"
_KEPT_OFFERS = 50_000
_AMOUNTS = frozenset((reason.CPUS, reason.MEMORY, reason.DISK))


class Seen(NamedTuple):
    room: Room
    attributes: Mapping[str, str]
    numeric: frozenset[str]


class Cluster:
    def __init__(self) -> None:
        self.last_offer_at = ""
        # By host: the latest rejection, the latest with a whole offer, and the latest whose offer had attributes.
        self.refusals: dict[str, Rejection] = {}
        self.offers: dict[str, Rejection] = {}
        self._described: dict[str, Offer] = {}
        # When an instance last got room on each host, or on one that the log does not name.
        self.launches: dict[str | None, str] = {}
        self.listed: dict[str, Capacity] = {}
        # By the offer's identity. The offer is kept, so that no other can take that.
        self._seen: dict[int, tuple[Offer, Seen]] = {}

    def add(self, rejections: list[Rejection]) -> None:
        for event in {(event.hostname, event.time, event.offer is None): event for event in rejections}.values():
            host, time, offer = event.hostname, event.time or "", event.offer
            self.last_offer_at = max(self.last_offer_at, time)
            if not host:
                continue
            if time >= (self.refusals.get(host, event).time or ""):
                self.refusals[host] = event
            if offer and not offer.partial and time >= (self.offers.get(host, event).time or ""):
                self.offers[host] = event
                if offer.attributes or event.source.line is None:
                    self._described[host] = offer

    def forget(self, before: str) -> None:
        for host in [host for host, event in self.refusals.items() if (event.time or before) < before]:
            for known in (self.refusals, self.offers, self._described, self.launches):
                known.pop(host, None)

    def stale_before(self) -> str:
        newest = to_nanoseconds(self.last_offer_at or None)
        return (newest and format_time(newest - STALE_SECONDS * SECOND)) or ""

    def seen(self, offer: Offer) -> Seen:
        if not (known := self._seen.get(id(offer))):
            if len(self._seen) > min(_KEPT_OFFERS, 100 + 8 * (len(self.refusals) + len(self.listed))):
                self._seen.clear()
            numeric = frozenset([each.name for each in offer.attributes if each.text is None])
            known = self._seen[id(offer)] = offer, Seen(room_of(offer), attributes_of(offer), numeric)
        return known[1]

    def described(self, host: str | None) -> Seen | None:
        """What is left of an offer is logged without its attributes."""
        offer = self._described.get(host or "")
        return self.seen(offer) if offer else None

    def doubts_of(self, host: str | None, offered_at: str | None) -> frozenset[str]:
        """A launch since the offer has taken some of it."""
        launched = max(self.launches.get(host, ""), self.launches.get(None, ""))
        return _AMOUNTS if offered_at and launched > offered_at else frozenset()

    def listed_hosts(self) -> list[Host]:
        hosts = []
        for agent in sorted(self.listed.values(), key=lambda agent: natural(agent.hostname)):
            if agent.offer:
                room, attributes, numeric = self.seen(agent.offer)
                refusal = self.refusals.get(agent.hostname or "")
                barred = {reason.MAINTENANCE}.intersection(refusal.reasons if refusal else ())
                hosts.append(
                    Host(
                        agent.hostname,
                        room,
                        attributes=attributes,
                        barred=frozenset(barred if agent.schedulable else {INACTIVE}),
                        unchecked=frozenset({reason.ROLE} if agent.inferred else ()),
                        numeric=numeric,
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
            if event.offer and (event.time or stale_before) >= stale_before:
                hosts.append(
                    Host(
                        name,
                        self.seen(event.offer).room,
                        event.time,
                        described.attributes if described else None,
                        frozenset({reason.MAINTENANCE}.intersection(refusal.reasons)),
                        self.doubts_of(name, event.time),
                        numeric=described.numeric if described else frozenset(),
                        remote=False if refusal.reasons else None,
                    )
                )
        return hosts
