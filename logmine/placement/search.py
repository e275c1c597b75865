"""Finds fixes by trying sets of edits on the matcher, and ranks them."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations, islice, product
from typing import NamedTuple

from logmine.model import reasons as reason
from logmine.model.hosts import UNMEASURED, Host
from logmine.placement.app import App, Edit, Severity
from logmine.placement.edits import cuts, edited, levers, milder, round_amounts
from logmine.placement.matcher import Matcher
from logmine.placement.updates import without_old_tasks

MOST_FIXES = 8
# Sets are tried smallest first. Past this many, the set of all edits is pared down instead.
_MOST_TRIALS = 300
_MORE_STEPS = 3

Edits = frozenset[Edit]


class FixCandidate(NamedTuple):
    edits: list[Edit]
    # The app with the edits made.
    app: App
    places: int
    hosts: list[Host]
    unchecked: set[str]
    by_release: bool
    # Deeper cuts of its one amount, and the hosts that each would open.
    more: list[tuple[Edit, list[Host]]]


def _in_order(edits: Edits) -> list[Edit]:
    kinds = [*reason.SHORT_OF, "ports", "roles", "gpu_policy", "quota", "upgrade_strategy", "toleration", "constraint"]
    return sorted(edits, key=lambda edit: (kinds.index(edit.what), str(edit.old), str(edit.new)))


def _harshness(edits: Edits) -> tuple[bool, int, list[Severity]]:
    severities = sorted((edit.severity for edit in edits), reverse=True)
    return any(edit.is_deep for edit in edits), len(edits), severities


def _spelling(edits: Edits) -> str:
    """Breaks ties the same way in every run."""
    return str([(e.what, str(e.old), e.new is not None, str(e.new)) for e in _in_order(edits)])


class _Search:
    def __init__(self, app: App, matcher: Matcher) -> None:
        self._app = app
        self._as_is = matcher
        self._counts: dict[Edits, int] = {}

    @cached_property
    def _restarted(self) -> Matcher:
        return Matcher(without_old_tasks(self._app, self._as_is.hosts))

    def _matcher(self, edits: Edits) -> Matcher:
        frees_room = self._app.restart and any(edit.what == "upgrade_strategy" for edit in edits)
        return self._restarted if frees_room else self._as_is

    def count(self, edits: Edits) -> int:
        if edits not in self._counts:
            self._counts[edits] = self._matcher(edits).place(edited(self._app, edits)).total
        return self._counts[edits]

    def _pared(self, edits: Edits, target: int) -> Edits:
        for edit in sorted(_in_order(edits), key=lambda edit: (not edit.is_deep, -edit.severity)):
            if self.count(edits - {edit}) >= target:
                return self._pared(edits - {edit}, target)
        return edits

    def _useful(self, choices: list[list[Edit]]) -> Iterator[Edits]:
        """Sets in which every edit starts more instances."""
        everything = frozenset(options[-1] for options in choices)
        if (ceiling := self.count(everything)) <= self.count(frozenset()):
            return
        pared = self._pared(everything, ceiling)
        for *weaker, strongest in (options for options in choices if options[-1] in pared):
            swaps = (pared - {strongest} | {edit} for edit in weaker)
            pared = next((edits for edits in swaps if self.count(edits) >= ceiling), pared)
        yield self._pared(pared, ceiling)
        enough: list[Edits] = []
        sets = (
            frozenset(edits)
            for size in range(1, len(choices) + 1)
            for chosen in combinations(choices, size)
            for edits in product(*chosen)
        )
        fresh = (edits for edits in islice(sets, 20 * _MOST_TRIALS) if not any(each <= edits for each in enough))
        for edits in islice(fresh, _MOST_TRIALS):
            count = self.count(edits)
            if count > self.count(frozenset()) and all(self.count(edits - {edit}) < count for edit in edits):
                yield edits
            if count >= ceiling:
                enough.append(edits)

    def _mildest(self, steps: Sequence[Edits], target: int) -> Edits:
        """The last of `steps` that starts `target` instances, as the first does."""
        return steps[bisect_left(steps, True, lo=1, key=lambda edits: self.count(edits) < target) - 1]

    def _softened(self, edits: Edits, target: int) -> Edits:
        """Amounts rise together first, so that one is not kept whole at the cost of another."""
        amounts = [milder(self._app, edit) for edit in edits if edit.severity == Severity.AMOUNT]
        if len(amounts) > 1:
            rest = edits.difference(steps[0] for steps in amounts)
            together = [
                rest.union(
                    max((e for e in s if e.new <= e.old * share / 16), key=lambda e: e.new, default=s[0])
                    for s in amounts
                )
                for share in range(16)
            ]
            edits = self._mildest([edits, *together], target)
        for edit in sorted(_in_order(edits), key=lambda edit: -edit.severity):
            edits = self._mildest([edits - {edit} | {step} for step in milder(self._app, edit)], target)
        return self._pared(edits, target)

    def best(self) -> list[Edits]:
        app, now = self._app, self.count(frozenset())
        others = list(levers(app, self._as_is))
        found = {edits for deep in (False, True) for edits in self._useful([*cuts(app, deep), *others])}

        def rank(edits: Edits) -> tuple[object, ...]:
            return self.count(edits) < app.waiting, _harshness(edits), -self.count(edits), _spelling(edits)

        shortlist = sorted(found, key=rank)[: MOST_FIXES + 2]
        ranked: dict[object, Edits] = {}
        # A cut that needs to go no lower than half was found twice.
        for edits in sorted({self._softened(edits, self.count(edits)) for edits in shortlist}, key=rank):
            kinds = frozenset((edit.what, edit.old, edit.severity) for edit in edits)
            ranked.setdefault((kinds, self.count(edits)), edits)
        best = list(ranked.values())[:MOST_FIXES]
        if app.waiting - now > 1 and found:
            starters = {self._pared(edits, now + 1) for edits in found}
            first = self._softened(min(starters, key=lambda edits: (_harshness(edits), _spelling(edits))), now + 1)
            best = best if first in best else [*best[: MOST_FIXES - 1], first]
        return best

    def remedy(self, edits: Edits) -> FixCandidate:
        app, matcher = edited(self._app, edits), self._matcher(edits)
        placement = matcher.place(app)
        indices = sorted({*matcher.open_hosts(app), *placement.counts}) if app.rollout else matcher.open_hosts(app)
        hosts = [matcher.hosts[index] for index in indices]
        unchecked = matcher.unchecked(app, placement, indices)
        if app.restart and matcher is not self._as_is:
            unchecked |= app.restart.unchecked
        amounts = [edit for edit in edits if edit.severity == Severity.AMOUNT]
        can_go_deeper = len(amounts) == 1 and not (app.quotas or app.rollout)
        more = list(self._deeper(edits, amounts[0], len(hosts))) if can_go_deeper else []
        return FixCandidate(_in_order(edits), app, placement.total, hosts, unchecked, placement.by_release, more)

    def _deeper(self, edits: Edits, cut: Edit, opened: int) -> Iterator[tuple[Edit, list[Host]]]:
        """Evenly through the hosts, down to the amount that opens them all."""
        matcher, ladder = self._matcher(edits), round_amounts(cut.what, cut.old)
        least = edited(self._app, edits - {cut} | {cut._replace(new=ladder[0])})
        free, indices = matcher.free(least, cut.what), matcher.open_hosts(least)
        amounts = sorted((min(free[index], UNMEASURED) for index in indices), reverse=True)
        for share in range(1, _MORE_STEPS + 1) if amounts and cut.what != "gpus" else ():
            amount = ladder[max(bisect_right(ladder, amounts[-(-len(amounts) * share // _MORE_STEPS) - 1]) - 1, 0)]
            deeper = edited(self._app, edits - {cut} | {cut._replace(new=amount)})
            hosts = [matcher.hosts[index] for index in matcher.open_hosts(deeper)] if amount < cut.new else []
            if len(hosts) > opened:
                opened = len(hosts)
                yield cut._replace(new=amount), hosts


def find_fixes(app: App, matcher: Matcher) -> list[FixCandidate]:
    """Best first: it starts all, cuts nothing below half, has the fewest and mildest edits, and opens the most."""
    search = _Search(app, matcher)
    if search.count(frozenset()) >= app.waiting:
        return []
    remedies = [search.remedy(edits) for edits in search.best()]
    return sorted(
        remedies, key=lambda r: (r.places < app.waiting, _harshness(frozenset(r.edits)), -r.places, -len(r.hosts))
    )
