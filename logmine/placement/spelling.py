"""Finds the name that a misspelt one was meant to be."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

_NEAR = 0.7
_MOST_VALUES_COMPARED = 5_000


def nearest(typed: str, known: Sequence[str]) -> str | None:
    """Return the one known name that `typed` is clearly a misspelling of, if there is one."""

    def likeness(other: str) -> float:
        # A name that differs only in its numbers is another rack or host.
        if re.sub(r"\d+", "0", other) == re.sub(r"\d+", "0", typed):
            return 0
        first, second = typed.strip().lower(), other.lower()
        if sorted(first) == sorted(second) and sum(map(str.__ne__, first, second)) <= 2:
            return 1
        matcher = SequenceMatcher(None, first[:200], second[:200])
        return matcher.ratio() if matcher.quick_ratio() >= _NEAR else 0

    scores = sorted(((likeness(each), each) for each in known[:_MOST_VALUES_COMPARED]), reverse=True)
    (best, name), (second, _) = [*scores, (0.0, ""), (0.0, "")][:2]
    return name if _NEAR <= best > second else None
