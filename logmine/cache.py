"""A cache bounded by the size of what it holds."""

from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

K = TypeVar("K")
V = TypeVar("V")

_ENTRY_WEIGHT = 600


class BoundedCache(dict[K, V]):
    """A dict that computes a missing value, and is emptied when its keys outweigh the budget.

    Unlike with `lru_cache`, a hit is a bare dict lookup and huge keys cannot pile up.
    """

    # Divides every budget. Where a log is read as it is written, memory matters more than speed.
    budget_divisor: ClassVar[int] = 1

    def __init__(self, compute: Callable[[K], V], budget: int = 1_000_000, weigh: Callable[[Any], int] = len) -> None:
        self._compute = compute
        self._weigh = weigh
        self._budget = self._left = budget

    def __missing__(self, key: K) -> V:
        value = self._compute(key)
        self._left -= (self._weigh(key) + _ENTRY_WEIGHT) * self.budget_divisor
        if self._left < 0:
            self.clear()
            self._left = self._budget
        else:
            self[key] = value
        return value
