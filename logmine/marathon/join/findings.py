"""Judges one attempt: which checks failed, by how much, and which were never seen to pass."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from logmine import reasons as reason
from logmine.events import Needs, Rejection, Shortfall, Source
from logmine.marathon import releases
from logmine.marathon.syntax.facts import Fact, Result
from logmine.support.memo import Memo

_BUDGET = 24_000_000
_BLANK = Rejection(id="", time=None, app_id=None, source=Source(""))
_NOTHING = Fact("nothing", 0)
_LOGGED = {
    "constraints": reason.CONSTRAINT,
    "maintenance": reason.MAINTENANCE,
    "reservation": reason.RESERVATION,
    "ports": reason.PORTS,
    "noports": reason.PORTS,
}


class _Judge:
    """`doubtful`: this is one half of a shortage and a constraint failure that may be one attempt or two."""

    def __init__(self, release: int, doubtful: bool, described: Fact | None, *facts: Fact) -> None:
        self._release = release
        self._doubtful = doubtful
        self._facts = facts
        self._by_kind = by_kind = {fact.kind: fact for fact in facts}
        self._scalar = by_kind.get("scalar", _NOTHING)
        self._ports = by_kind.get("ports", _NOTHING)
        self._closer = by_kind.get("insufficient") or by_kind.get("nomatch") or _NOTHING
        self._listed = by_kind.get("failed", _NOTHING).reasons
        self._offer = offer = self._closer.offer
        if (offer is None or offer.partial) and described and described.offer:
            self._offer = offer = described.offer
        self._whole_offer = offer if offer and not offer.partial else None
        self._needs = self._read_needs()

    def finding(self) -> Rejection:
        failed = [result for result in self._scalar.results if not result.satisfied]
        read = {reason.short_of(result.resource) for result in failed}
        read.update([_LOGGED[kind] for kind in self._by_kind if kind in _LOGGED])
        read.update(self._listed or ())
        shortfalls = self._logged_shortfalls(failed) if self._scalar.results else self._derived_shortfalls()
        if self._listed is None:
            inferred = self._infer(read, shortfalls) - read
        else:
            inferred = set()
            shortfalls = [each for each in shortfalls if reason.short_of(each.resource) in read]
        reasons = reason.in_order(read | inferred)
        return replace(
            _BLANK,
            reasons=reasons,
            categories=reason.categories_of(reasons),
            unchecked=reason.in_order(self._unchecked(reasons).difference(reasons)),
            inferred=reason.in_order(inferred),
            needs=self._needs,
            shortfalls=tuple(shortfalls),
            missing_ports=self._missing_ports() if reason.PORTS in reasons else (),
            constraints=self._by_kind.get("constraints", _NOTHING).constraints,
            offer=self._offer if self._offer and self._offer.resources else None,
            truncated=any([fact.cut for fact in self._facts]),
        )

    def _read_needs(self) -> Needs:
        scalar, ports, closer = self._scalar, self._ports, self._closer
        amounts: dict[str, float | None] = {}
        for result in scalar.results:
            so_far = amounts.get(result.resource, 0.0)
            amounts[result.resource] = None if so_far is None or result.needed is None else so_far + result.needed
        # From 0.16 a need of zero is left out.
        omitted = 0.0 if scalar.results and not scalar.cut else None
        omitted_gpus = omitted if releases.within(self._release, releases.WITH_GPUS) else None
        # From 1.3 the closer's count of dynamic ports is wrong, and in 1.2 it is unreliable.
        miscounted = closer.gpus is not None or not self._release & releases.COUNTS_DYNAMIC_PORTS
        return Needs(
            amounts.get("cpus", omitted) if closer.cpus is None else closer.cpus,
            amounts.get("mem", omitted) if closer.mem is None else closer.mem,
            amounts.get("disk", omitted) if closer.disk is None else closer.disk,
            amounts.get("gpus", omitted_gpus) if closer.gpus is None else closer.gpus,
            ports.ports or closer.ports or ((ports.missing_port,) if ports.missing_port else ()),
            ports.dynamic_ports if miscounted or closer.dynamic_ports is None else closer.dynamic_ports,
            ports.roles if scalar.roles is None else scalar.roles,
        )

    def _logged_shortfalls(self, failed: list[Result]) -> list[Shortfall]:
        shortfalls = []
        for result in failed:
            needed = self._needs.amounts().get(result.resource) if result.needed is None else result.needed
            # A volume can also fail on its own constraints, with room to spare.
            if not needed or (result.offered or 0.0) < needed:
                shortfalls.append(Shortfall(result.resource, needed, result.offered))
        return shortfalls

    def _derived_shortfalls(self) -> list[Shortfall]:
        """With the accepted roles unknown, only what no role could supply is known to be short."""
        offer, shortfalls = self._whole_offer, []
        if offer is None:
            return []
        for name, needed in self._needs.amounts().items():
            amounts = [entry.scalar or 0.0 for entry in offer.entries(name)]
            one_entry = releases.within(self._release, releases.LARGEST_ENTRY)
            offered = max(amounts, default=0.0) if one_entry else offer.total(name)
            must_exist = releases.within(self._release, releases.ANONYMOUS_OFFERS)
            if offered < needed or (must_exist and not amounts):
                shortfalls.append(Shortfall(name, needed, offered))
        return shortfalls

    def _infer(self, read: set[str], shortfalls: Iterable[Shortfall]) -> set[str]:
        inferred = {reason.short_of(shortfall.resource) for shortfall in shortfalls}
        if reason.MAINTENANCE in read:
            inferred.add(reason.CONSTRAINT)
        if self._has_wrong_role():
            inferred.add(reason.ROLE)
        if read or inferred or self._scalar is not _NOTHING or self._whole_offer is None:
            return inferred
        # Amounts in a role that the app may not accept can have failed first.
        reached_ports = all(
            self._whole_offer.total(name, ("*",)) >= need for name, need in self._needs.amounts().items()
        )
        no_ports = (self._needs.dynamic_ports or self._needs.ports) and not self._whole_offer.entries("ports")
        if no_ports or (reached_ports and self._missing_ports()):
            return {reason.PORTS}
        if releases.within(self._release, releases.SCARCE_GPUS) and self._may_be_scarce():
            return {reason.SCARCE}
        return inferred

    def _has_wrong_role(self) -> bool:
        scalar = self._scalar
        accepted = scalar.joined_roles if scalar.roles is None else scalar.roles
        needed = [result for result in scalar.results if result.needed != 0.0]
        if accepted is None or not needed or any([result.satisfied or result.offered for result in needed]):
            return False
        if self._whole_offer is None or scalar.on_reservation:
            return not scalar.cut
        return not any(
            (entry.role or "*") in accepted and entry.reservation is None for entry in self._whole_offer.resources
        )

    def _may_be_scarce(self) -> bool:
        return not self._needs.gpus and (self._whole_offer is None or bool(self._whole_offer.entries("gpus")))

    def _missing_ports(self) -> tuple[int, ...]:
        needs, logged = self._needs, self._ports.missing_port
        missing = self._whole_offer.lacking_ports(needs.ports, needs.roles) if self._whole_offer else []
        return tuple(port for port in needs.ports if port == logged or port in missing)

    def _unchecked(self, reasons: tuple[str, ...]) -> set[str]:
        """Over every release that this could be."""
        release = self._release
        scalars = {reason.CPUS, reason.MEMORY, reason.DISK}
        if release & releases.WITH_GPUS:
            scalars.add(reason.GPUS)
        short = self._scalar is not _NOTHING or not scalars.isdisjoint(reasons)
        ports, constraints = reason.PORTS in reasons, reason.CONSTRAINT in reasons
        if self._listed is not None:
            return set() if ports else {reason.PORTS}
        if reason.RESERVATION in reasons:
            return set(reason.FUNNEL) - (set() if release & releases.SCARCE_GPUS else {reason.SCARCE})

        unchecked = set()
        if not reasons or (release & releases.PORTS_BEFORE_CONSTRAINTS and short):
            unchecked |= {reason.CONSTRAINT, reason.PORTS}
        if release & releases.PORTS_BEFORE_CONSTRAINTS and ports:
            unchecked.add(reason.CONSTRAINT)
        if release & releases.CONSTRAINTS_BEFORE_PORTS and not ports:
            unchecked |= {reason.PORTS} if constraints else {reason.CONSTRAINT, reason.PORTS}
        if release & releases.PORTS_LAST and not ports:
            unchecked.add(reason.PORTS)
            if release & releases.SCARCE_GPUS and self._may_be_scarce():
                unchecked.add(reason.SCARCE)
        if self._doubtful:
            unchecked |= {reason.CONSTRAINT} if short else scalars

        if self._scalar.cut:
            unchecked |= scalars - {reason.short_of(result.resource) for result in self._scalar.results}
        elif self._scalar is _NOTHING and (not reasons or release & releases.ALL_CHECKS):
            compared = self._needs.amounts() if self._whole_offer else {}
            unchecked |= scalars - {reason.short_of(name) for name in compared}
        return unchecked


def _weigh(key: tuple[Any, ...]) -> int:
    return sum([fact.size for fact in key[2:] if fact])


# A rejection with all but its who, where and when.
# Keys are _Judge's arguments: releases, doubt, the fact that describes the offer, then the attempt's own facts.
FINDINGS: Memo[tuple[Any, ...], Rejection] = Memo(lambda key: _Judge(*key).finding(), _BUDGET, _weigh)
