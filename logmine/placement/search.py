"""Finds fixes by trying sets of edits on the matcher, and ranks them."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations, islice, product
from typing import NamedTuple

from logmine.model import reasons as reason
from logmine.model.hosts import UNMEASURED, Host
from logmine.placement.app import App
from logmine.placement.edits import Edit, Severity, edited
from logmine.placement.matcher import Matcher
from logmine.placement.resources import round_amounts
from logmine.placement.updates import without_old_tasks

MOST_FIXES = 8
# Sets are tried smallest first. Past this many, the set of all edits is pared down instead.
_MOST_TRIALS = 300
_MORE_STEPS = 3
_KINDS = (*reason.SHORT_OF, "ports", "roles", "gpu_policy", "quota", "upgrade_strategy", "toleration", "constraint")
_RANKS = {kind: rank for rank, kind in enumerate(_KINDS)}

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


def candidate_edits(app: App, matcher: Matcher) -> list[list[Edit]]:
    """Return what can be changed apart from amounts. Each list has alternatives, with the strongest last."""
    return [edits for editor in app.editors for edits in editor.candidate_edits(app, matcher)]


def _in_order(edits: Edits) -> list[Edit]:
    """Sort edits as a fix lists them."""
    return sorted(edits, key=lambda edit: (_RANKS.get(edit.what, len(_RANKS)), str(edit.old), str(edit.new)))


def _harshness(edits: Edits) -> tuple[bool, int, list[Severity]]:
    severities = sorted((edit.severity for edit in edits), reverse=True)
    return any(edit.is_deep for edit in edits), len(edits), severities


def _tie_breaker(edits: Edits) -> str:
    """Return a key that orders equally good fixes the same way in every run."""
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
        """Return how many instances start with these edits."""
        if edits not in self._counts:
            self._counts[edits] = self._matcher(edits).place(edited(self._app, edits)).total
        return self._counts[edits]

    def _minimal(self, edits: Edits, target: int) -> Edits:
        """Drop every edit that is not needed to start `target` instances, the harshest first."""
        for edit in sorted(_in_order(edits), key=lambda edit: (not edit.is_deep, -edit.severity)):
            if self.count(edits - {edit}) >= target:
                return self._minimal(edits - {edit}, target)
        return edits

    def _useful(self, choices: list[list[Edit]]) -> Iterator[Edits]:
        """Yield sets of edits in which each edit lets more instances start."""
        everything = frozenset(options[-1] for options in choices)
        ceiling = self.count(everything)
        if ceiling <= self.count(frozenset()):
            return
        minimal = self._minimal(everything, ceiling)
        for *weaker, strongest in (options for options in choices if options[-1] in minimal):
            swaps = (minimal - {strongest} | {edit} for edit in weaker)
            minimal = next((edits for edits in swaps if self.count(edits) >= ceiling), minimal)
        yield self._minimal(minimal, ceiling)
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
        """Return the last of `steps` that still starts `target` instances. The first is known to."""
        return steps[bisect_left(steps, True, lo=1, key=lambda edits: self.count(edits) < target) - 1]

    def _softened(self, edits: Edits, target: int) -> Edits:
        """Make each edit as mild as it can be while `target` instances still start."""
        # Amounts rise together first, so that one is not kept whole at the cost of another.
        amounts = [edit.editor.milder(self._app, edit) for edit in edits if edit.severity == Severity.AMOUNT]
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
            edits = self._mildest([edits - {edit} | {step} for step in edit.editor.milder(self._app, edit)], target)
        return self._minimal(edits, target)

    def best(self) -> list[Edits]:
        """Return the best sets of edits, and the mildest that starts one more instance."""
        app, now = self._app, self.count(frozenset())
        others = candidate_edits(app, self._as_is)
        found: set[Edits] = set()
        for deep in (False, True):
            cuts = [[cut] for editor in app.editors for cut in editor.cuts(app, deep)]
            found.update(self._useful([*cuts, *others]))

        def rank(edits: Edits) -> tuple[object, ...]:
            return self.count(edits) < app.waiting, _harshness(edits), -self.count(edits), _tie_breaker(edits)

        shortlist = sorted(found, key=rank)[: MOST_FIXES + 2]
        ranked: dict[object, Edits] = {}
        # A cut that needs to go no lower than half was found twice.
        for edits in sorted({self._softened(edits, self.count(edits)) for edits in shortlist}, key=rank):
            kinds = frozenset((edit.what, edit.old, edit.severity) for edit in edits)
            ranked.setdefault((kinds, self.count(edits)), edits)
        best = list(ranked.values())[:MOST_FIXES]
        if app.waiting - now > 1 and found:
            starters = {self._minimal(edits, now + 1) for edits in found}
            first = self._softened(min(starters, key=lambda edits: (_harshness(edits), _tie_breaker(edits))), now + 1)
            best = best if first in best else [*best[: MOST_FIXES - 1], first]
        return best

    def candidate(self, edits: Edits) -> FixCandidate:
        app, matcher = edited(self._app, _in_order(edits)), self._matcher(edits)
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
        """Yield a few deeper cuts, each with the hosts that it opens, down to the amount that opens them all."""
        matcher, ladder = self._matcher(edits), round_amounts(cut.what, cut.old)
        least = edited(self._app, edits - {cut} | {cut._replace(new=ladder[0])})
        free, indices = matcher.free(least, cut.what), matcher.open_hosts(least)
        amounts = sorted((min(free[index], UNMEASURED) for index in indices), reverse=True)
        if not amounts or cut.what == "gpus":
            return
        for share in range(1, _MORE_STEPS + 1):
            least_free = amounts[math.ceil(len(amounts) * share / _MORE_STEPS) - 1]
            amount = ladder[max(bisect_right(ladder, least_free) - 1, 0)]
            deeper = edited(self._app, edits - {cut} | {cut._replace(new=amount)})
            hosts = [matcher.hosts[index] for index in matcher.open_hosts(deeper)] if amount < cut.new else []
            if len(hosts) > opened:
                opened = len(hosts)
                yield cut._replace(new=amount), hosts


def find_fixes(app: App, matcher: Matcher) -> list[FixCandidate]:
    """Return fixes, best first. The best starts all, cuts nothing below half, and has the fewest and mildest edits."""
    search = _Search(app, matcher)
    if search.count(frozenset()) >= app.waiting:
        return []
    candidates = [search.candidate(edits) for edits in search.best()]
    return sorted(
        candidates, key=lambda r: (r.places < app.waiting, _harshness(frozenset(r.edits)), -r.places, -len(r.hosts))
    )
