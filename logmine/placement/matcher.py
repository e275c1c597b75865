"""Where each instance of an app lands, and what stops the next.

Hosts are tried in no fixed order. Where that matters, the matcher takes the order that starts the fewest.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.hosts import UNMEASURED, Host
from logmine.model.needs import Constraint, Shortfall
from logmine.placement.app import App
from logmine.placement.columns import NodeColumns
from logmine.placement.counters import InstanceLimit, RuleCounter
from logmine.placement.failures import NodeFailure
from logmine.placement.placements import Counts, Placement
from logmine.placement.quotas import quota_room, quotas_after
from logmine.placement.request import EPSILON
from logmine.placement.rules import FAIL, UNKNOWN, Rule
from logmine.placement.updates import roll

__all__ = ["Matcher", "quota_room"]

# A host's index, and the number of instances that it still has room for.
Slot = list[int]


class Matcher(NodeColumns):
    def hard_failures(self, app: App) -> list[frozenset[str]]:
        """Return, for each host, the failures that no change of the app lifts."""
        exempt = app.rules.exemptions
        of_host = (lambda host: host.hard_failures - exempt) if exempt else attrgetter("hard_failures")
        return self.column(("hard failures", exempt), of_host)

    def _needs(self, app: App) -> list[tuple[list[float], float]]:
        """Return all that an instance uses up: how much each host has, and how much one instance takes."""
        needs = [(self.free(app, name), need) for name, need in app.amounts.items() if need > 0]
        for rule in app.rules.with_capacity:
            needs.append((self.capacities(rule), 1))
        return needs

    def with_room(self, app: App) -> list[int]:
        """Return the hosts that could take one instance, leaving the counted rules aside."""
        rules = app.rules
        key = "passing", rules.exemptions, rules.checked
        indices: list[int] | None = self._static.get(key)
        if indices is None:
            indices = [index for index, failed in enumerate(self.hard_failures(app)) if not failed]
            for outcomes in map(self.outcomes, rules.checked):
                indices = [index for index in indices if outcomes[index] is not FAIL]
            self._static[key] = indices
        for column, need in self._needs(app):
            least = need - EPSILON
            indices = [index for index in indices if column[index] >= least]
        return indices

    def _slots(self, app: App, indices: Iterable[int]) -> Iterator[Slot]:
        needs = self._needs(app)
        for index in indices:
            room = min([(column[index] + EPSILON) // need for column, need in needs], default=UNMEASURED)
            host = self.hosts[index]
            is_unmeasured = not host.room.is_complete and room > 1e9 and not host.is_all_hosts
            yield [index, 1 if is_unmeasured else int(min(room, app.waiting))]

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

    def open_hosts(self, app: App) -> list[int]:
        """Return the hosts that could take the next instance."""
        indices = self.with_room(app)
        for _, counter, domains in self._counters(app, *app.placement_variants()):
            indices = [index for index in indices if counter.allows(domains[index])]
        return indices

    def relevant_hosts(self, app: App) -> list[int]:
        """Return the hosts that can affect where the app goes."""
        return list(range(len(self.hosts))) if app.sees_all_hosts or app.rollout else self.with_room(app)

    def place(self, app: App, most: int | None = None) -> Placement:
        """Place the waiting instances, or up to `most`."""
        if app.rollout:
            return roll(self, app)[0]
        most = int(min([most or app.waiting, *(quota_room(quota, app.charges) for quota in app.quotas)]))
        indices = self.with_room(app) if most else []
        variants = app.placement_variants()
        tried = [self._fill(app, indices, most, self._counters(app, variant)) for variant in variants]
        for order in app.node_orders(indices):
            tried.append(self._round_robin(app, order, most, self._counters(app, variants[0])))
        totals = [sum(counts.values()) for counts in tried]
        fewest = min(totals)
        by_release = len(set(totals[: len(variants)])) > 1
        return Placement(tried[totals.index(fewest)], by_release, by_order=not by_release and max(totals) > fewest)

    def _fill(self, app: App, indices: list[int], most: int, counters: list[RuleCounter]) -> Counts:
        """Place up to `most` instances, trying first the groups of hosts that have the least room."""
        counts: Counts = {}
        if not counters:
            for index, room in self._slots(app, indices):
                counts[index] = min(room, most)
                most -= counts[index]
                if not most:
                    break
            return counts
        balances = [(each, domains) for _, each, domains in counters if not isinstance(each, InstanceLimit)]
        limits = [(each, domains) for _, each, domains in counters if isinstance(each, InstanceLimit)]
        per_host = min([app.waiting, *(each.most for each, _ in limits if each.per_host)])
        groups = self._groups(app, indices, [domains for _, domains in balances], per_host)
        # Each group gets one instance in a round, until a whole round places none.
        while most and groups:
            before, remaining = most, []
            for slot, rest in groups:
                if most and all([each.allows(domains[slot[0]]) for each, domains in balances]):
                    while slot and not (slot[1] and all([each.allows(domains[slot[0]]) for each, domains in limits])):
                        slot = next(rest, [])
                    if not slot:
                        continue
                    index = slot[0]
                    slot[1] -= 1
                    most -= 1
                    counts[index] = counts.get(index, 0) + 1
                    for _, counter, domains in counters:
                        counter.add(domains[index])
                remaining.append((slot, rest))
            groups = remaining if most < before else []
        return counts

    def _round_robin(self, app: App, order: list[int], most: int, counters: list[RuleCounter]) -> Counts:
        """Give each instance to the next host in `order` that allows it, going round until none does."""
        slots = deque(self._slots(app, order))
        counts: Counts = {}
        skipped = 0
        while most and skipped < len(slots):
            index, room = slots[0]
            skipped += 1
            if counts.get(index, 0) < room and all([each.allows(domains[index]) for _, each, domains in counters]):
                most, skipped = most - 1, 0
                counts[index] = counts.get(index, 0) + 1
                for _, counter, domains in counters:
                    counter.add(domains[index])
            slots.rotate(-1)
        return counts

    def _groups(
        self, app: App, indices: list[int], columns: list[Sequence[str]], per_host: int
    ) -> list[tuple[Slot, Iterator[Slot]]]:
        """Group the hosts that have the same domain in each column. Return each group's first slot, and the rest."""

        def room(group: list[int]) -> int:
            total = 0
            for _, count in self._slots(app, group):
                total += min(count, per_host)
                if total >= app.waiting:
                    return app.waiting
            return total

        groups = [indices]
        if columns:
            by_domain: defaultdict[object, list[int]] = defaultdict(list)
            for index in indices:
                key = columns[0][index] if len(columns) == 1 else tuple([each[index] for each in columns])
                by_domain[key].append(index)
            groups = sorted(by_domain.values(), key=room)
        slots = (self._slots(app, group) for group in groups)
        return [(first, rest) for rest in slots if (first := next(rest, None))]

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
        needs = [(name, need, self.free(app, name)) for name, need in app.amounts.items() if need > 0]
        of_quotas = frozenset(quota.reason for quota in app.quotas if not quota_room(quota, app.charges))
        # Most hosts fail in one of a few ways, so each way is summed up once.
        summaries: dict[tuple[frozenset[str], int], _Summary] = {}
        failures = []
        for index, key in enumerate(zip(self.hard_failures(app), self._broken_rules(app), strict=True)):
            if key not in summaries:
                broken = [rule for bit, rule in enumerate(app.rules.all) if key[1] >> bit & 1]
                summaries[key] = _summarize(key[0] | of_quotas, broken)
            reasons, constraints, rules = summaries[key]
            host = self.hosts[index]
            short = [
                Shortfall(name, need, round(free[index], 3))
                for name, need, free in needs
                if free[index] < need - EPSILON
            ]
            if short:
                reasons = reasons.union([reason.short_of(each.resource) for each in short])
            ports = [port for rule in rules for port in rule.missing_ports(host)] if reason.PORTS in reasons else ()
            failures.append(NodeFailure(host.name, reasons, tuple(short), tuple(ports), constraints, rules))
        return failures

    def _broken_rules(self, app: App) -> list[int]:
        """Return, for each host, a number with one bit set for each of `app.rules.all` that the host fails."""
        masks = [0] * len(self.hosts)
        counters = self._counters(app, *app.placement_variants())
        for position, rule in enumerate(app.rules.all):
            failing: list[int] = []
            if rule.can_fail:
                failing += [index for index, outcome in enumerate(self.outcomes(rule)) if outcome is FAIL]
            if rule.has_capacity:
                failing += [index for index, capacity in enumerate(self.capacities(rule)) if capacity < 1]
            for _, counter, domains in (each for each in counters if each.rule == rule):
                failing += [index for index, domain in enumerate(domains) if not counter.allows(domain)]
            for index in failing:
                masks[index] |= 1 << position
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
        hosts, total = list(self.hosts), sum(counts.values())
        for index, count in counts.items():
            hosts[index] = replace(hosts[index], room=app.reserve(hosts[index].room, count))
        fields = [rule.spread_field for rule in app.rules.counted if rule.spread_field]
        spread = {field: Counter(app.spread.get(field, {})) for field in fields}
        for field, running in spread.items():
            domains = self.domains(app, field)
            for index, count in counts.items():
                running[domains[index]] += count
        quotas = quotas_after(app, total)
        app = replace(app, waiting=app.waiting - total, running=app.running + total, spread=spread, quotas=quotas)
        return app, hosts


_Summary = tuple[frozenset[str], tuple[Constraint, ...], tuple[Rule, ...]]


def _summarize(reasons: frozenset[str], broken: list[Rule]) -> _Summary:
    """Return the reasons, the constraints and the rules of a host that has these reasons and fails these rules."""
    if reason.ROLE in reasons or any(rule.reason == reason.ROLE for rule in broken):
        # A host that has nothing in the app's roles has no ports in them either, which is no news.
        broken = [rule for rule in broken if rule.reason != reason.PORTS]
    constraints = dict.fromkeys(filter(None, (rule.as_constraint() for rule in broken)))
    return reasons.union([rule.reason for rule in broken]), tuple(constraints), tuple(broken)
