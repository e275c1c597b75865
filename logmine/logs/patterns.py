"""Regular expressions that are compiled on first use. Most runs need few of them, and each slows the start."""

import re
from typing import Any, AnyStr, cast


class _LazyPattern:
    def __init__(self, pattern: str | bytes) -> None:
        self.pattern = pattern

    def __getattr__(self, name: str) -> Any:
        # From now on the instance has the method itself, so a call costs no more than usual.
        value = getattr(re.compile(self.pattern), name)
        setattr(self, name, value)
        return value


def lazy_pattern(pattern: AnyStr) -> re.Pattern[AnyStr]:
    """Return a stand-in for `re.compile(pattern)`. Call its methods; the functions of `re` do not take it."""
    return cast("re.Pattern[AnyStr]", _LazyPattern(pattern))
