"""One app's latest rejection on each agent. There are apps × agents of these, so many are kept packed."""

from itertools import starmap
from operator import attrgetter
from typing import Any

from msgspec import Struct, msgpack
from msgspec.structs import astuple, replace

from logmine.model import reasons as reason
from logmine.model.events import Rejection, Source
from logmine.model.needs import Needs, Shortfall
from logmine.model.offers import Offer
from logmine.model.time import Instant, is_before

# The offer's id, agent, host and content, and the input, host and pid of the source.
_Place = tuple[str | None, str | None, str | None, Offer | None, str, str | None, int | None]
# The last of each agent, which all apps that refuse that offer share.
_PLACES: dict[object, _Place] = {}
_MOST_PLACES = 2_000
# Of one app. Packing takes time, and pays only in a large cluster.
_MOST_UNPACKED = 300
_verdict_of = attrgetter("reasons", "unchecked", "inferred", "needs", "constraints", "missing_ports", "truncated")
_pack_into = msgpack.Encoder().encode_into
_unpack = msgpack.Decoder(tuple[str | None, int | None, list[list[Any]]]).decode


class _Packed(Struct, gc=False):
    """A rejection in little memory. It shares its verdict and its offer with others."""

    # Another rejection with the same verdict.
    like: Rejection
    place: _Place
    # The time, the line and the shortfalls.
    own: bytes

    @property
    def offer_id(self) -> str | None:
        return self.place[0]


def _unpacked(kept: Rejection | _Packed) -> Rejection:
    if isinstance(kept, Rejection):
        return kept
    time, line, shortfalls = _unpack(kept.own)
    offer_id, agent, host, offer, name, writer, pid = kept.place
    return replace(
        kept.like,
        time=time,
        source=Source(name, line, writer, pid),
        offer_id=offer_id,
        agent_id=agent,
        hostname=host,
        shortfalls=tuple(starmap(Shortfall, shortfalls)),
        offer=offer,
    )


def merged_needs(newer: Needs, older: Needs) -> Needs:
    """Return the newer needs with their gaps filled from the older. Each message of a log gives only a part."""
    if newer.cpus is None and newer.mem is None:
        newer = replace(newer, cpus=older.cpus, mem=older.mem, disk=older.disk, gpus=older.gpus)
    # Up to 1.6.0 the need for disk is logged only where it is not met.
    if newer.disk is None and (newer.cpus, newer.mem) == (older.cpus, older.mem):
        newer = replace(newer, disk=older.disk)
    if not newer.ports and newer.dynamic_ports is None:
        newer = replace(newer, ports=older.ports, dynamic_ports=older.dynamic_ports)
    return replace(newer, roles=newer.roles or older.roles)


def _combined(first: Rejection, second: Rejection) -> Rejection:
    """Return one rejection from two that each tell a part of one attempt."""
    reasons = reason.in_order((*first.reasons, *second.reasons))
    return replace(
        first,
        agent_id=first.agent_id or second.agent_id,
        hostname=first.hostname or second.hostname,
        reasons=reasons,
        unchecked=tuple(name for name in first.unchecked if name in second.unchecked),
        inferred=tuple(dict.fromkeys((*first.inferred, *second.inferred))),
        needs=merged_needs(first.needs, second.needs),
        shortfalls=first.shortfalls or second.shortfalls,
        missing_ports=first.missing_ports or second.missing_ports,
        constraints=first.constraints or second.constraints,
        offer=first.offer or second.offer,
    )


def _later(old: Rejection | None, new: Rejection) -> Rejection:
    """Return the later of two rejections, or both combined if they are of one offer."""
    if old is None:
        return new
    if new.offer_id == old.offer_id is not None:
        return _combined(old, new)
    return old if is_before(new.time, old.time) else new


class LatestRefusals:
    def __init__(self) -> None:
        self._kept: dict[object, Rejection | _Packed] = {}
        self._verdicts: dict[object, Rejection] = {}

    def add(self, new: Rejection, is_newest: bool = False) -> None:
        """Keep a rejection if it is its agent's latest. `is_newest` says that no rejection so far is later."""
        key = new.agent_id or new.hostname or (new.reasons, new.constraints)
        old = self._kept.get(key)
        if not old:
            if len(self._kept) == _MOST_UNPACKED - 1:
                self._kept = {known: self._packed(known, _unpacked(each)) for known, each in self._kept.items()}
        elif not (is_newest and old.offer_id != new.offer_id):
            new = _later(_unpacked(old), new)
        self._kept[key] = new if len(self._kept) < _MOST_UNPACKED else self._packed(key, new)

    def _packed(self, key: object, new: Rejection) -> _Packed:
        source = new.source
        place = new.offer_id, new.agent_id, new.hostname, new.offer, source.input, source.host, source.pid
        shared = _PLACES.get(key)
        if shared is None or place != shared:
            if len(_PLACES) >= _MOST_PLACES:
                _PLACES.clear()
            shared = _PLACES[key] = place
        like = self._verdicts.setdefault(_verdict_of(new), new)
        # `encode` would leave spare room behind each.
        own = bytearray()
        _pack_into((new.time, source.line, [*map(astuple, new.shortfalls)]), own)
        return _Packed(like, shared, bytes(own))

    def absorb(self, other: "LatestRefusals") -> None:
        for key, kept in other._kept.items():
            if self._kept.setdefault(key, kept) is not kept:
                self.add(_unpacked(kept))

    def forget(self, before: Instant) -> None:
        self._verdicts.clear()
        self._kept = {key: each for key, each in self._kept.items() if (_unpacked(each).at or before) >= before}

    def by_agent(self) -> list[Rejection]:
        """Return one rejection for each agent. Some rejections give only its host, and some only its id."""
        latest = {key: _unpacked(each) for key, each in self._kept.items()}
        if all([each.agent_id for each in latest.values()]):
            return list(latest.values())
        agents = {key: each for key, each in latest.items() if each.agent_id or not each.hostname}
        on_host = {each.hostname: key for key, each in sorted(agents.items(), key=lambda item: item[1].at)}
        for each in latest.values():
            if each.hostname and not each.agent_id:
                key = on_host.get(each.hostname, each.hostname)
                agents[key] = _later(agents.get(key), each)
        return list(agents.values())
