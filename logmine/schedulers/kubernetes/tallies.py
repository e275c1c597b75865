"""Counts of pods by topology, for affinity, anti-affinity and spread."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import compress

from logmine.model.needs import Constraint
from logmine.model.pods import PodTerm
from logmine.placement.tallies import Limit, Tally

_LACKING = "\0"


class Apart(Limit):
    """`is_own`: each new pod is among those that it keeps away from."""

    def __init__(self, constraint: Constraint, running: Mapping[str, int], is_own: bool) -> None:
        super().__init__(constraint, running, 1, per_host=is_own and constraint.field == "kubernetes.io/hostname")
        self._is_own = is_own

    def allows(self, value: str) -> bool:
        return value not in self.counts or value.startswith(_LACKING)

    def add(self, value: str) -> None:
        if self._is_own:
            super().add(value)


class Near(Tally):
    """`may_lead`: no pod matches yet and this one does, so the first may go anywhere."""

    def __init__(self, constraint: Constraint, running: Mapping[str, int], may_lead: bool) -> None:
        super().__init__(constraint, running)
        self._may_lead = may_lead

    def allows(self, value: str) -> bool:
        return (value in self.counts or self._may_lead) and not value.startswith(_LACKING)

    def add(self, value: str) -> None:
        super().add(value)
        self._may_lead = False


class Skew(Tally):
    """`running` has every domain that counts, the empty ones too."""

    def __init__(
        self, constraint: Constraint, running: Mapping[str, int], term: PodTerm, is_own: bool, is_counted: bool
    ) -> None:
        super().__init__(constraint, running)
        self._most, self._is_own, self._is_counted = term.max_skew or 1, is_own, is_counted
        self._too_few = len(running) < (term.min_domains or 1)
        # How many domains have each count.
        self._levels = Counter(running.values())
        self._least = 0 if self._too_few else min(self._levels)

    def allows(self, value: str) -> bool:
        return self.counts.get(value, 0) + self._is_own - self._least <= self._most and not value.startswith(_LACKING)

    def add(self, value: str) -> None:
        if self._is_counted:
            super().add(value)
            self._levels[self.counts[value]] += 1
            self._levels[self.counts[value] - 1] -= 1
            self._least += not self._too_few and self._levels[self._least] <= 0


def by_topology(keys: Sequence[str], counts: Sequence[int]) -> Counter[str]:
    found: Counter[str] = Counter()
    for key, count in compress(zip(keys, counts, strict=True), counts):
        found[key] += count * (not key.startswith(_LACKING))
    return +found
