"""What stands between an app and one host now: its current needs against that host's latest offer."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from logmine import reasons as reason
from logmine.events import Constraint, Needs, Offer, Rejection, Shortfall

_SCALARS = frozenset(reason.SHORT_OF.values())


class SeenOffer(NamedTuple):
    time: str
    offer: Offer


class Standing(Struct, frozen=True):
    host: str | None
    time: str | None = None
    short: tuple[Shortfall, ...] = ()
    missing_ports: tuple[int, ...] = ()
    constraints: tuple[Constraint, ...] = ()
    # Every failure that still holds, by Marathon's names.
    reasons: frozenset[str] = frozenset()
    unchecked: frozenset[str] = frozenset()
    # It was refused, and nothing says why.
    unexplained: bool = False
    # Set on an alternative: the roles that the app would have to accept, or none if the offer is unknown.
    roles: tuple[str, ...] | None = None

    @property
    def is_short(self) -> bool:
        return not _SCALARS.isdisjoint(self.reasons)


def usable(offer: Offer) -> Offer:
    """Less what is reserved for one task or holds a volume."""
    free = [
        r
        for r in offer.resources
        if not (r.reservation and r.reservation.labels) and not (r.disk and r.disk.persistence_id)
    ]
    return replace(offer, resources=tuple(free))


def _offer_for(rejection: Rejection, latest: SeenOffer | None) -> tuple[Offer | None, str | None]:
    if latest and latest.time >= (rejection.time or ""):
        return latest.offer, latest.time or None
    return (rejection.offer if rejection.offer and not rejection.offer.partial else None), rejection.time


def _short_against(offer: Offer, needs: Needs, roles: tuple[str, ...] | None) -> tuple[Shortfall, ...]:
    offered = {name: offer.total(name, roles) for name in needs.amounts()}
    return tuple(Shortfall(name, need, offered[name]) for name, need in needs.amounts().items() if offered[name] < need)


def _short_as_logged(rejection: Rejection, needs: Needs) -> tuple[tuple[Shortfall, ...], set[str]]:
    """The logged shortfalls under today's needs, and the checks that a higher need has reopened."""
    then, now = rejection.needs.amounts(), needs.amounts()
    changed = {name: need for name, need in now.items() if name in then and need != then[name]}
    short = [replace(each, needed=changed.get(each.resource, each.needed)) for each in rejection.shortfalls]
    still = tuple(each for each in short if each.resource not in changed or (each.offered or 0) < (each.needed or 0))
    known = {each.resource for each in short}
    return still, {reason.short_of(name) for name, need in changed.items() if need > then[name] and name not in known}


def standings(rejection: Rejection, needs: Needs, latest: SeenOffer | None) -> Iterator[Standing]:
    """First as things are, then as they would be if the app accepted more roles."""
    offer, time = _offer_for(rejection, latest)
    roles = needs.roles or rejection.needs.roles
    failed, unchecked = set(rejection.reasons), set(rejection.unchecked)
    unchanged = offer is None or (rejection.offer is not None and offer.resources == rejection.offer.resources)
    same_needs = (needs.amounts(), roles) == (rejection.needs.amounts(), rejection.needs.roles)
    # With the accepted roles unknown, a sum over all could hide a shortage that Marathon logged.
    one_role = offer is not None and len({entry.role for entry in offer.resources}) == 1
    if offer and needs.amounts() and not (unchanged and same_needs) and (roles or one_role):
        short = _short_against(usable(offer), needs, roles)
        unchecked = (unchecked | (failed & _SCALARS)) - set(map(reason.short_of, needs.amounts()))
        failed -= _SCALARS
        if roles and any(entry.role in roles for entry in usable(offer).resources):
            failed.discard(reason.ROLE)
        if not offer.total("gpus"):
            failed.discard(reason.SCARCE)
    else:
        short, reopened = _short_as_logged(rejection, needs)
        failed -= {reason.short_of(each.resource) for each in rejection.shortfalls}
        unchecked |= reopened
    # A check that passed on an earlier offer says nothing of this one, unless the need is known.
    if not unchanged:
        unchecked |= {reason.short_of(name) for name in ("cpus", "mem", "disk") if name not in needs.amounts()}
    # Maintenance brings a constraint failure that is none.
    if reason.MAINTENANCE in failed and not rejection.constraints:
        failed.discard(reason.CONSTRAINT)

    def standing(short: tuple[Shortfall, ...], failed: set[str], roles: tuple[str, ...] | None) -> Standing:
        missing = _missing_ports(rejection, needs, offer, roles)
        if missing:
            failed = failed | {reason.PORTS}
        elif rejection.missing_ports:
            failed = failed - {reason.PORTS}
        failed = failed | {reason.short_of(each.resource) for each in short}
        host = rejection.hostname or rejection.agent_id
        unexplained = not rejection.reasons
        return Standing(
            host,
            time,
            short,
            missing,
            rejection.constraints,
            frozenset(failed),
            frozenset(unchecked - failed),
            unexplained,
        )

    yield standing(short, failed, roles)
    if offer is None:
        if reason.ROLE in failed:
            unchecked |= _SCALARS - {reason.GPUS}
            yield replace(standing((), failed - _SCALARS - {reason.ROLE}, None), roles=())
        return
    free = usable(offer)
    others = sorted({entry.role for entry in free.resources if entry.role} - set(roles or ("*",)))
    for more in dict.fromkeys((*((role,) for role in others), tuple(others))) if others and needs.amounts() else ():
        wider = (*(roles or ("*",)), *more)
        left = failed - _SCALARS - {reason.ROLE}
        if not rejection.needs.ports and free.entries("ports", more):
            left.discard(reason.PORTS)
            unchecked.add(reason.PORTS)
        yield replace(standing(_short_against(free, needs, wider), left, wider), roles=wider)


def _missing_ports(
    rejection: Rejection, needs: Needs, offer: Offer | None, roles: tuple[str, ...] | None
) -> tuple[int, ...]:
    # Where a message gives no count of dynamic ports, it does not list the fixed ones either.
    wanted = needs.ports if needs.ports or needs.dynamic_ports is not None else rejection.needs.ports
    if offer and not any(entry.omitted_ranges for entry in offer.entries("ports")):
        lacking = offer.lacking_ports(wanted, roles)
        if roles or lacking:
            return tuple(lacking)
    return tuple(port for port in rejection.missing_ports if port in wanted or not wanted)
