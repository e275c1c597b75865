"""Where each instance of an app lands, and what stops the next.

Hosts are tried in no fixed order. Where that matters, the matcher takes the order that starts the fewest.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from operator import attrgetter

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.hosts import UNMEASURED, Host
from logmine.model.needs import Constraint, Shortfall
from logmine.placement.app import App
from logmine.placement.columns import NodeColumns
from logmine.placement.counters import RuleCounter
from logmine.placement.failures import NodeFailure
from logmine.placement.filling import Slot, fill, round_robin
from logmine.placement.placements import Counts, Placement
from logmine.placement.quotas import full_quota_reasons, quota_room, quotas_after
from logmine.placement.request import EPSILON
from logmine.placement.rules import FAIL, UNKNOWN, Rule
from logmine.placement.updates import roll

__all__ = ["FIRST_TRY", "Matcher", "quota_room"]

# An instance is first tried on so many hosts, which is nearly always enough.
FIRST_TRY = 24
_MOST_LISTS_KEPT = 32


class Matcher(NodeColumns):
    def __init__(self, hosts: Iterable[Host]) -> None:
        super().__init__(hosts)
        # The latest results of `with_room`, each with the numbers of changes and of hosts that it has seen.
        self._roomy: dict[object, tuple[list[int], int, int]] = {}

    def hard_failures(self, app: App) -> list[frozenset[str]]:
        """Return, for each host, the failures that no change of the app lifts."""
        exempt = app.rules.exemptions
        of_host = (lambda host: host.hard_failures - exempt) if exempt else attrgetter("hard_failures")
        return self.column(("hard failures", exempt), of_host)

    def _needs(self, app: App) -> list[tuple[list[float], float]]:
        """Return all that an instance uses up: how much each host has, and how much one instance takes."""
        needs = [(self.free(app, name), need) for name, need in app.amounts.items() if need > 0]
        for rule in app.rules.with_capacity:
            needs.append((rule.capacities(self), 1))
        return needs

    def with_room(self, app: App) -> list[int]:
        """Return the hosts that could take one instance, leaving the counted rules aside. The list is shared."""
        rules, changes, count = app.rules, self._changes, len(self.hosts)
        key = rules.exemptions, rules.checked, rules.with_capacity, tuple(app.amounts.items()), app.free_cache_key()
        known = self._roomy.pop(key, None)
        if known is None and self._origin and len(changes) < count // 4:
            known = self._origin.with_room(app), 0, len(self._origin.hosts)
        if known is None or len(changes) - known[1] > count // 4:
            indices = self._with_enough(app, self._passing_hosts(app))
        else:
            indices, seen, seen_hosts = known
            if stale := {*changes[seen:], *range(seen_hosts, count)}:
                indices = _updated(indices, stale, self._with_enough(app, self._passing(app, stale)))
        if len(self._roomy) >= _MOST_LISTS_KEPT:
            del self._roomy[next(iter(self._roomy))]
        self._roomy[key] = indices, len(changes), count
        return indices

    def _passing(self, app: App, among: Iterable[int]) -> list[int]:
        failures = self.hard_failures(app)
        indices = [index for index in among if not failures[index]]
        for outcomes in map(self.outcomes, app.rules.checked):
            indices = [index for index in indices if outcomes[index] is not FAIL]
        return indices

    def _passing_hosts(self, app: App) -> list[int]:
        key = "passing", app.rules.exemptions, app.rules.checked
        known: tuple[list[int], int] = self._static.get(key, ([], 0))
        indices, seen = known
        if seen < len(self.hosts):
            indices = indices + self._passing(app, range(seen, len(self.hosts)))
            self._static[key] = indices, len(self.hosts)
        return indices

    def _with_enough(self, app: App, indices: list[int]) -> list[int]:
        for column, need in self._needs(app):
            least = need - EPSILON
            indices = [index for index in indices if column[index] >= least]
        return indices

    def _slot_maker(self, app: App) -> Callable[[int], Slot]:
        needs = self._needs(app)

        def slot(index: int) -> Slot:
            room = min([(column[index] + EPSILON) // need for column, need in needs]) if needs else UNMEASURED
            host = self.hosts[index]
            is_unmeasured = not host.room.is_complete and room > 1e9 and not host.is_all_hosts
            return [index, 1 if is_unmeasured else int(min(room, app.waiting))]

        return slot

    def _counters(self, app: App, *variants: object) -> list[RuleCounter]:
        rules = app.rules
        if not rules.counted:
            return []
        return [
            counter
            for variant in variants
            for each in app.filters
            for counter in each.counters(app, rules, self, variant)
        ]

    def counters(self, app: App) -> list[RuleCounter]:
        """Return fresh counters for all the ways in which the scheduler may count."""
        return self._counters(app, *app.placement_variants())

    def open_hosts(self, app: App) -> list[int]:
        """Return the hosts that could take the next instance."""
        indices = self.with_room(app)
        for _, counter, domains in self.counters(app):
            if refused := counter.refused(domains):
                indices = [index for index in indices if domains[index] not in refused]
        return indices

    def relevant_hosts(self, app: App) -> list[int]:
        """Return the hosts that can affect where the app goes."""
        return list(range(len(self.hosts))) if app.sees_all_hosts or app.rollout else self.with_room(app)

    def place(self, app: App, most: int | None = None) -> Placement:
        """Place the waiting instances, or up to `most`."""
        if app.rollout:
            return roll(self, app)[0]
        most = int(min([most or app.waiting, *(quota_room(quota, app.charges) for quota in app.quotas)]))
        return self._place_on(app, self.with_room(app) if most else [], most)

    def place_quickly(self, app: App) -> Placement:
        """Place as many as `place` does. Where the choice of hosts cannot change that number, a few are tried first."""
        indices, few = self.with_room(app), FIRST_TRY * app.waiting
        is_plain = app.sees_all_hosts and not app.rollout and next(app.node_orders(indices), None) is None
        has_quota = all(quota_room(quota, app.charges) >= app.waiting for quota in app.quotas)
        if len(indices) > few and is_plain and has_quota:
            placement = self._place_on(app, indices[:few], app.waiting)
            if placement.total == app.waiting:
                return placement
        return self.place(app)

    def _place_on(self, app: App, indices: list[int], most: int) -> Placement:
        if not indices:
            return Placement({})
        variants, orders = app.placement_variants(), list(app.node_orders(indices))
        counters, slot_of = [self._counters(app, variant) for variant in variants], self._slot_maker(app)
        in_turns = [round_robin(map(slot_of, order), len(indices), most, _copies(counters[0])) for order in orders]
        tried = [fill(app, indices, slot_of, most, each) for each in counters] + in_turns
        totals = [sum(counts.values()) for counts in tried]
        fewest = min(totals)
        by_release = len(set(totals[: len(variants)])) > 1
        return Placement(tried[totals.index(fewest)], by_release, by_order=not by_release and max(totals) > fewest)

    def unchecked(self, app: App, placement: Placement, indices: Iterable[int]) -> set[str]:
        """Return what the input does not show about this placement, or about one instance on any of these hosts."""
        indices = {*indices, *placement.counts}
        hosts = [self.hosts[index] for index in indices]
        found = set(app.unchecked).union(*{host.unchecked for host in hosts})
        if placement.by_order:
            found.add(reason.OFFER_ORDER)
        if app.knows_all_constraints:
            found -= {reason.short_of(name) for name, need in app.amounts.items() if not need}.difference(app.unchecked)
        found.update(app.rules.unverifiable, self._unmeasured(app, placement.counts, indices))
        for rule in app.rules.all:
            if rule.reason not in found and UNKNOWN in map(self.outcomes(rule).__getitem__, indices):
                found.add(rule.reason)
        for each in app.filters:
            found.update(each.unverified_checks(app, hosts, placement.total))
        return found

    def _unmeasured(self, app: App, counts: Counts, indices: Iterable[int]) -> Iterator[str]:
        """Yield the reason for each amount that some host is not known to have enough of."""
        for index in indices:
            host = self.hosts[index]
            if host.room.is_complete:
                continue
            for name, need in app.amounts.items():
                is_unmeasured = need and self.free(app, name)[index] >= UNMEASURED
                if is_unmeasured and host.known_sufficient.get(name, 0.0) < need * counts.get(index, 1):
                    yield reason.short_of(name)

    def failures(self, app: App) -> list[NodeFailure]:
        """Return, for each host, what stands in the way of the next instance."""
        return self.failures_on(app, dict.fromkeys(range(len(self.hosts)), 0) | self.broken_rules(app))

    def failures_on(self, app: App, masks: Mapping[int, int]) -> list[NodeFailure]:
        """Return the failures of some hosts. `masks` has the rules that each fails, as `broken_rules` gives them."""
        of_quotas = full_quota_reasons(app)
        # Most hosts fail in one of a few ways, so each way is summed up once.
        summaries: dict[tuple[frozenset[str], int, tuple[str, ...]], _Summary] = {}
        failures, hard_failures = [], self.hard_failures(app)
        for (index, mask), short, lacking in zip(masks.items(), *self._shortfalls(app, list(masks)), strict=True):
            key = hard_failures[index], mask, lacking
            if (summary := summaries.get(key)) is None:
                broken = [rule for bit, rule in enumerate(app.rules.all) if mask >> bit & 1]
                summary = summaries[key] = _summarize(of_quotas.union(key[0], map(reason.short_of, lacking)), broken)
            reasons, constraints, rules = summary
            host = self.hosts[index]
            ports = [port for rule in rules for port in rule.missing_ports(host)] if reason.PORTS in reasons else ()
            failures.append(NodeFailure(host.name, reasons, short, tuple(ports), constraints, rules))
        return failures

    def _shortfalls(self, app: App, indices: list[int]) -> tuple[list[tuple[Shortfall, ...]], list[tuple[str, ...]]]:
        """Return what each of these hosts has too little of: with the amounts, and by name alone."""
        shortfalls: list[tuple[Shortfall, ...]] = [()] * len(indices)
        names: list[tuple[str, ...]] = [()] * len(indices)
        for name, need in app.amounts.items():
            if need > 0:
                free, least, own = self.free(app, name), need - EPSILON, (name,)
                for at in [at for at, index in enumerate(indices) if free[index] < least]:
                    shortfalls[at] += (Shortfall(name, need, round(free[indices[at]], 3)),)
                    names[at] += own
        return shortfalls, names

    def broken_rules(self, app: App) -> dict[int, int]:
        """Return, for each host that fails any of `app.rules.all`, a number with one bit set for each that it fails."""
        masks: dict[int, int] = {}
        counters = self.counters(app)
        for position, rule in enumerate(app.rules.all):
            failing: list[int] = []
            if rule.can_fail:
                failing += [index for index, outcome in enumerate(self.outcomes(rule)) if outcome is FAIL]
            if rule.has_capacity:
                failing += [index for index, capacity in enumerate(rule.capacities(self)) if capacity < 1]
            for _, counter, domains in (each for each in counters if each.rule == rule):
                if refused := counter.refused(domains):
                    failing += [index for index, domain in enumerate(domains) if domain in refused]
            for index in failing:
                masks[index] = masks.get(index, 0) | 1 << position
        return masks

    def after(self, app: App, counts: Counts) -> tuple[App, list[Host]]:
        """Return the app and the hosts once these instances run."""
        if app.rollout:
            placement, matcher = roll(self, app)
            plan, made = app.rollout, placement.total + app.rollout.kept
            stopped = len(plan.old) - app.waiting + placement.total + plan.unavailable
            stopped = len(plan.old) if placement.total >= app.waiting else min(max(stopped, 0), len(plan.old))
            quotas = quotas_after(app, made, stopped)
            return replace(app, waiting=app.waiting - placement.total, rollout=None, quotas=quotas), list(matcher.hosts)
        hosts = list(self.hosts)
        for index, count in counts.items():
            hosts[index] = replace(hosts[index], room=app.reserve(hosts[index].room, count))
        return self.rest_of(app, counts), hosts

    def rest_of(self, app: App, counts: Counts) -> App:
        """Return an app that has no rollout, once these instances run."""
        total = sum(counts.values())
        fields = [rule.spread_field for rule in app.rules.counted if rule.spread_field]
        spread = {field: Counter(app.spread.get(field, {})) for field in fields}
        for field, running in spread.items():
            domains = self.domains(app, field)
            for index, count in counts.items():
                running[domains[index]] += count
        quotas = quotas_after(app, total)
        return replace(app, waiting=app.waiting - total, running=app.running + total, spread=spread, quotas=quotas)


def _updated(indices: list[int], stale: set[int], passing: list[int]) -> list[int]:
    """Return a copy of a sorted list, which of the `stale` indices has just those that are `passing`."""
    indices, wanted = list(indices), set(passing)
    for index in sorted(stale):
        at = bisect_left(indices, index)
        is_listed = at < len(indices) and indices[at] == index
        if index in wanted and not is_listed:
            indices.insert(at, index)
        elif is_listed and index not in wanted:
            del indices[at]
    return indices


def _copies(counters: list[RuleCounter]) -> list[RuleCounter]:
    return [RuleCounter(rule, counter.copy(), domains) for rule, counter, domains in counters]


_Summary = tuple[frozenset[str], tuple[Constraint, ...], tuple[Rule, ...]]


def _summarize(reasons: frozenset[str], broken: list[Rule]) -> _Summary:
    """Return the reasons, the constraints and the rules of a host that has these reasons and fails these rules."""
    if reason.ROLE in reasons or any(rule.reason == reason.ROLE for rule in broken):
        # A host that has nothing in the app's roles has no ports in them either, which is no news.
        broken = [rule for rule in broken if rule.reason != reason.PORTS]
    constraints = dict.fromkeys(filter(None, (rule.as_constraint() for rule in broken)))
    return reasons.union([rule.reason for rule in broken]), tuple(constraints), tuple(broken)
