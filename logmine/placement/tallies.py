"""Counts of an app's instances, for the constraints that depend on where those run."""

from collections.abc import Mapping

from logmine.model.needs import Constraint


class Tally:
    """By the value of the constraint's field. This one keeps all instances on one value."""

    def __init__(self, constraint: Constraint, running: Mapping[str, int]) -> None:
        self.constraint = constraint
        self.counts = {value: count for value, count in running.items() if count}

    def allows(self, value: str) -> bool:
        return value in self.counts or not self.counts

    def add(self, value: str) -> None:
        self.counts[value] = self.counts.get(value, 0) + 1


class Limit(Tally):
    """Once it refuses a value, no further instance makes it relent."""

    def __init__(self, constraint: Constraint, running: Mapping[str, int], most: int, per_host: bool) -> None:
        super().__init__(constraint, running)
        self.most, self.per_host = most, per_host

    def allows(self, value: str) -> bool:
        return self.counts.get(value, 0) < self.most
