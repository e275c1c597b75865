"""Judges one attempt: which checks failed, by how much, and which were never seen to pass."""

from operator import attrgetter
from typing import Any, NamedTuple

from msgspec.structs import replace

from logmine.cache import BoundedCache
from logmine.model import reasons as reason
from logmine.model.events import Rejection
from logmine.model.needs import Needs, Shortfall
from logmine.model.offers import Offer
from logmine.schedulers.marathon import releases
from logmine.schedulers.marathon.syntax.facts import Fact, Result
from logmine.schedulers.shared.bundling import BLANK
from logmine.schedulers.shared.splicing import OFFERS_AT_ONCE, around_amounts, json_of

_BUDGET = 24_000_000
_MOST_JUDGES = 2_000
# A judge is not cached if its messages have more characters than this.
_LARGEST_CACHED = 20_000
_NOTHING = Fact("nothing", 0)
_REASON_OF_KIND = {
    "constraints": reason.CONSTRAINT,
    "maintenance": reason.MAINTENANCE,
    "reservation": reason.RESERVATION,
    "ports": reason.PORTS,
    "noports": reason.PORTS,
}
# What a judge may know of a fact. None of it differs from agent to agent.
_APP_FIELDS = (
    *("kind", "cut", "cpus", "mem", "disk", "gpus", "ports", "dynamic_ports"),
    *("roles", "joined_roles", "on_reservation", "reserving", "constraints", "missing_port", "reasons"),
)
_app_fields = attrgetter(*_APP_FIELDS)


class _Verdict(NamedTuple):
    """A rejection without its amounts, as an event and as the JSON around those amounts."""

    event: Rejection
    json: list[str]


# The verdict, and what differs from agent to agent: shortfalls, missing ports and the offer.
_Finding = tuple[_Verdict, list[Shortfall], tuple[int, ...], Offer | None]


class _Judge:
    """Judges every attempt whose records differ only in the amounts that were offered.

    `doubtful`: this is one half of a shortage and a constraint failure that may be one attempt or two.
    """

    def __init__(self, release: int, doubtful: bool, outcomes: tuple[Any, ...], *outlines: tuple[Any, ...]) -> None:
        facts = [Fact(releases=0, **dict(zip(_APP_FIELDS, each, strict=True))) for each in outlines]
        by_kind = {fact.kind: fact for fact in facts}
        self._release = release
        self._doubtful = doubtful
        self._scalar = by_kind.get("scalar", _NOTHING)
        # In place of an amount offered, each has whether there was any.
        self._results = [Result(*outcome) for outcome in outcomes]
        self._ports = by_kind.get("ports", _NOTHING)
        self._closer = by_kind.get("insufficient") or by_kind.get("nomatch") or _NOTHING
        self._listed_reasons = by_kind.get("failed", _NOTHING).reasons
        self._needs = self._read_needs()
        self._amounts = self._needs.amounts()
        self._logged_reasons = {reason.short_of(result.resource) for result in self._results if not result.satisfied}
        self._logged_reasons.update(
            [_REASON_OF_KIND[kind] for kind in by_kind if kind in _REASON_OF_KIND], self._listed_reasons or ()
        )
        self._suspect_roles = self._roles_that_found_nothing()
        constraints = by_kind.get("constraints", _NOTHING).constraints
        self._known = replace(BLANK, needs=self._needs, constraints=constraints, truncated=any([f.cut for f in facts]))
        self._verdicts: dict[tuple[Any, ...], _Verdict] = {}

    def finding(self, results: tuple[Result, ...], offer: Offer | None, app_inferred: bool) -> _Finding:
        """Return the verdict on one attempt, with its shortfalls, missing ports and offer."""
        whole = offer if offer and not offer.partial else None
        shortfalls = self._logged_shortfalls(results) if results else self._derived_shortfalls(whole)
        if self._listed_reasons is None:
            scarce, held = self._may_be_scarce(whole), self._may_be_held(whole)
            key = app_inferred, whole is not None, scarce, held, *self._infer(shortfalls, whole)
        else:
            key = app_inferred, False, False, False
            shortfalls = [each for each in shortfalls if reason.short_of(each.resource) in self._logged_reasons]
        verdict = self._verdicts.get(key) or self._verdicts.setdefault(key, self._verdict(key))
        missing_ports = self._missing_ports(whole) if reason.PORTS in verdict.event.reasons else ()
        return verdict, shortfalls, missing_ports, offer if offer and offer.resources else None

    def _verdict(self, key: tuple[Any, ...]) -> _Verdict:
        """Build the verdict for a key that `finding` made."""
        app_inferred, has_whole_offer, may_be_scarce, may_be_held, *inferred = key
        reasons = reason.in_order(self._logged_reasons.union(inferred))
        unchecked = self._unchecked(reasons, has_whole_offer, may_be_scarce)
        if may_be_held:
            unchecked.add(reason.ROLE)
        # The line names only the request for disk that failed, and not the app's other volumes.
        if self._scalar.reserving:
            unchecked.add(reason.VOLUME)
        inferred_keys = reason.in_order(set(inferred) - self._logged_reasons)
        if app_inferred:
            inferred_keys = ("app_id", *inferred_keys)
        event = replace(
            self._known,
            reasons=reasons,
            categories=reason.categories_of(reasons),
            unchecked=reason.in_order(unchecked.difference(reasons)),
            inferred=inferred_keys,
        )
        return _Verdict(event, around_amounts(event))

    def _read_needs(self) -> Needs:
        scalar, ports, closer = self._scalar, self._ports, self._closer
        amounts: dict[str, float | None] = {}
        for result in self._results:
            so_far = amounts.get(result.resource, 0.0)
            amounts[result.resource] = None if so_far is None or result.needed is None else so_far + result.needed
        # From 0.16 a need of zero is left out.
        omitted = 0.0 if self._results and not scalar.cut else None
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

    def _logged_shortfalls(self, results: tuple[Result, ...]) -> list[Shortfall]:
        shortfalls = []
        for result in results:
            if not result.satisfied:
                needed = self._amounts.get(result.resource) if result.needed is None else result.needed
                # A volume can also fail on its path, with room to spare.
                if not needed or (result.offered or 0.0) < needed or result.volume:
                    shortfalls.append(Shortfall(result.resource, needed, result.offered, result.volume))
        return shortfalls

    def _derived_shortfalls(self, offer: Offer | None) -> list[Shortfall]:
        """Return the shortfalls that follow from the needs and the offer.

        With the accepted roles unknown, only what no role could supply is known to be short.
        """
        if offer is None or not self._amounts:
            return []
        largest: dict[str, float] = {}
        for entry in offer.resources:
            if (scalar := entry.scalar or 0.0) >= largest.get(entry.name, scalar):
                largest[entry.name] = scalar
        shortfalls = []
        for name, needed in self._amounts.items():
            # Plenty, however the release adds up and rounds.
            if largest.get(name, 0.0) > needed + 1:
                continue
            one_entry = releases.within(self._release, releases.LARGEST_ENTRY)
            offered = largest.get(name, 0.0) if one_entry else offer.total(name)
            if offered < needed or (name not in largest and releases.within(self._release, releases.ANONYMOUS_OFFERS)):
                shortfalls.append(Shortfall(name, needed, offered))
        return shortfalls

    def _infer(self, shortfalls: list[Shortfall], offer: Offer | None) -> list[str]:
        """Return the reasons that follow from the evidence. They may repeat those that were logged."""
        inferred = [] if self._results else [reason.short_of(shortfall.resource) for shortfall in shortfalls]
        if reason.MAINTENANCE in self._logged_reasons:
            inferred.append(reason.CONSTRAINT)
        if self._suspect_roles is not None and self._has_wrong_role(self._suspect_roles, offer):
            inferred.append(reason.ROLE)
        if self._logged_reasons or inferred or self._scalar is not _NOTHING or offer is None:
            return inferred
        # Amounts in a role that the app may not accept can have failed first.
        reached_ports = all(offer.total(name, ("*",)) >= need for name, need in self._amounts.items())
        no_ports = (self._needs.dynamic_ports or self._needs.ports) and not offer.entries("ports")
        if no_ports or (reached_ports and self._missing_ports(offer)):
            return [reason.PORTS]
        if releases.within(self._release, releases.SCARCE_GPUS) and self._may_be_scarce(offer):
            return [reason.SCARCE]
        return inferred

    def _roles_that_found_nothing(self) -> str | tuple[str, ...] | None:
        """Return the accepted roles if the matcher found none of any needed resource in them."""
        needed = [result for result in self._results if result.needed != 0.0]
        if not needed or any([result.satisfied or result.offered for result in needed]):
            return None
        return self._scalar.joined_roles if self._scalar.roles is None else self._scalar.roles

    def _has_wrong_role(self, accepted: str | tuple[str, ...], offer: Offer | None) -> bool:
        if offer is None or self._scalar.on_reservation:
            return not self._scalar.cut
        return not any((entry.role or "*") in accepted and entry.reservation is None for entry in offer.resources)

    def _may_be_held(self, offer: Offer | None) -> bool:
        """Return whether all that the offer has in a role may be reserved for another app, as the matcher saw none."""
        return self._suspect_roles is not None and offer is not None and all(e.role != "*" for e in offer.resources)

    def _may_be_scarce(self, offer: Offer | None) -> bool:
        """Return whether the agent may have been kept for apps that need its GPUs."""
        if self._needs.gpus or not self._release & releases.SCARCE_GPUS:
            return False
        return offer is None or "gpus" in [entry.name for entry in offer.resources]

    def _missing_ports(self, offer: Offer | None) -> tuple[int, ...]:
        needs, logged = self._needs, self._ports.missing_port
        if needs.ports == (logged,):
            return needs.ports
        missing = offer.lacking_ports(needs.ports, needs.roles) if offer else []
        return tuple(port for port in needs.ports if port == logged or port in missing)

    def _unchecked(self, reasons: tuple[str, ...], has_whole_offer: bool, may_be_scarce: bool) -> set[str]:
        """Return the checks that may not have run, in any release that this could be."""
        release = self._release
        scalars = {reason.CPUS, reason.MEMORY, reason.DISK}
        if release & releases.WITH_GPUS:
            scalars.add(reason.GPUS)
        short = self._scalar is not _NOTHING or not scalars.isdisjoint(reasons)
        ports = reason.PORTS in reasons
        constraints = reason.CONSTRAINT in reasons
        if self._listed_reasons is not None:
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
            if release & releases.SCARCE_GPUS and may_be_scarce:
                unchecked.add(reason.SCARCE)
        if self._doubtful:
            unchecked |= {reason.CONSTRAINT} if short else scalars

        if self._scalar.cut:
            unchecked |= scalars - {reason.short_of(result.resource) for result in self._results}
        elif self._scalar is _NOTHING and (not reasons or release & releases.ALL_CHECKS):
            compared = self._amounts if has_whole_offer else {}
            unchecked |= scalars - {reason.short_of(name) for name in compared}
        return unchecked


_JUDGES: dict[tuple[Any, ...], _Judge] = {}


def _find(key: tuple[Any, ...]) -> _Finding:
    """Return the finding for a key of FINDINGS, from a cached judge if there is one."""
    release, doubtful, app_inferred, described, *facts = key
    results: tuple[Result, ...] = ()
    offer = None
    closer = ""
    outlines = []
    for fact in facts:
        if fact.kind == "scalar":
            results = fact.results
        elif fact.kind == "insufficient" or (fact.kind == "nomatch" and closer != "insufficient"):
            offer, closer = fact.offer, fact.kind
        outlines.append(fact.head or _app_fields(fact))
    if (offer is None or offer.partial) and described and described.offer:
        offer = described.offer
    outcomes = tuple([(each.resource, each.satisfied, each.needed, bool(each.offered)) for each in results])
    outline = (release, doubtful, outcomes, *outlines)
    judge = _JUDGES.get(outline)
    if not judge:
        judge = _Judge(release, doubtful, outcomes, *map(_app_fields, facts))
        if len(_JUDGES) * BoundedCache.budget_divisor >= _MOST_JUDGES:
            _JUDGES.clear()
        if sum([fact.size for fact in facts]) < _LARGEST_CACHED:
            _JUDGES[outline] = judge
    return judge.finding(results, offer, app_inferred)


def _as_event(key: tuple[Any, ...]) -> Rejection:
    verdict, shortfalls, missing_ports, offer = _find(key)
    return replace(verdict.event, shortfalls=tuple(shortfalls), missing_ports=missing_ports, offer=offer)


# By the offer's identity. The offer is kept, so that no other can take that.
_ENCODED_OFFERS: dict[int, tuple[Offer | None, str]] = {}


def _as_json(key: tuple[Any, ...]) -> str | None:
    (event, json), shortfalls, missing_ports, offer = _find(key)
    if event.truncated:
        return None
    known = _ENCODED_OFFERS.get(id(offer))
    if not known:
        if len(_ENCODED_OFFERS) >= OFFERS_AT_ONCE:
            _ENCODED_OFFERS.clear()
        known = _ENCODED_OFFERS[id(offer)] = offer, json_of(offer)
    ports = json_of(missing_ports) if missing_ports else "[]"
    return f"{json[0]}{json_of(shortfalls)}{json[1]}{ports}{json[2]}{known[1]}{json[3]}"


def _weigh(key: tuple[Any, ...]) -> int:
    """Return the size of a key. The first and the last fact are the long ones."""
    size: int = key[4].size + key[-1].size + (key[3].size if key[3] else 0)
    return size


# A rejection with all but its who, where and when. A key holds the releases, the doubt, whether the app is inferred,
# the fact that describes the offer, and then the attempt's own facts.
FINDINGS: BoundedCache[tuple[Any, ...], Rejection] = BoundedCache(_as_event, _BUDGET, _weigh)
# The same as JSON. One that was cut off has none, so that it is counted as an event.
ENCODED_FINDINGS: BoundedCache[tuple[Any, ...], str | None] = BoundedCache(_as_json, _BUDGET, _weigh)
