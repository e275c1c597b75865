"""Java's `matches`, for patterns that come from an input and so may never finish."""

import re
import time
from functools import lru_cache
from math import prod
from typing import Any

import regex

# For one pattern, over all the values that it is tried on.
_SECONDS = 0.25
_LONGEST = 20_000
# Counted repeats are unrolled when a pattern is compiled.
_MOST_REPEATS = 20_000
_ORDINARY_MATCH_SECONDS = 0.001
_QUOTED = re.compile(r"\\Q(.*?)(?:\\E|\Z)|\\.", re.DOTALL)
# Operators in the regex package's classes that are plain characters in Java's; and comments, which can hide a count.
_READ_DIFFERENTLY = re.compile(r"\[[^\]]*(?:--|\|\||~~|\[:)|\(\?#|\(\?[a-zA-Z]*x(?s:.*)\{")
# A count after a group or another count repeats those too.
_COUNTED = re.compile(r"((?<=[)}?*+])\{|)(?:(?<=\{)|\{)0*(\d{1,9})")

_ONLY_JAVA = re.compile(r"\\[pPhHvVRXGceEkx]|\(\?[a-zA-Z<]")


class _Pattern:
    """A compiled pattern with a budget of time. One that cannot be run as Java would run it matches as None."""

    def __init__(self, text: str) -> None:
        self._seconds_left = _SECONDS
        self._compiled: Any = None
        self.is_invalid = False
        if len(text) > _LONGEST or _READ_DIFFERENTLY.search(text):
            return
        counts = [(before, int(count) or 1) for before, count in _COUNTED.findall(text)]
        nested = prod(count for before, count in counts if before)
        if nested * (sum(count for before, count in counts if not before) or 1) > _MOST_REPEATS:
            return
        text = _QUOTED.sub(lambda match: match[0] if match[1] is None else re.escape(match[1]), text)
        try:
            self._compiled = regex.compile(text, regex.V1 | regex.ASCII)
        except regex.error:
            self.is_invalid = not _ONLY_JAVA.search(text)
        except (OverflowError, RecursionError, ValueError, KeyError):
            return

    def matches(self, value: str) -> bool | None:
        if self._compiled is None or self._seconds_left <= 0:
            return None
        started = time.thread_time()
        try:
            return self._compiled.fullmatch(value, timeout=self._seconds_left) is not None
        except (TimeoutError, MemoryError):
            self._seconds_left = 0
            return None
        finally:
            self._seconds_left -= max(time.thread_time() - started - _ORDINARY_MATCH_SECONDS, 0)


_pattern = lru_cache(maxsize=1024)(_Pattern)


def matches(pattern: str, value: str) -> bool | None:
    """Return whether the whole value matches, or None if the pattern is not understood or takes too long."""
    return _pattern(pattern).matches(value)


def is_pattern(pattern: str) -> bool:
    """Return whether a pattern may be valid. It is False only if Java would refuse it too."""
    return not _pattern(pattern).is_invalid
