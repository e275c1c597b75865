"""Where the instances of an app land."""

from typing import NamedTuple

# Instances, by the host's index.
Counts = dict[int, int]


class Placement(NamedTuple):
    counts: Counts
    # Another release of the scheduler would start more.
    by_release: bool = False
    # Another order of the hosts would start more.
    by_order: bool = False
    # How many only replace instances that run now.
    kept: int = 0

    @property
    def total(self) -> int:
        return max(sum(self.counts.values()) - self.kept, 0)
