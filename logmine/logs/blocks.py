"""Searches over a block of text that spare the framer from visiting each line.

A `prefix` here starts with the newline before it, and a `gap` is text between two lines that have headers.
"""

import re
from collections.abc import Iterable

from stringzilla import contains, count

from logmine.cache import BoundedCache
from logmine.logs.patterns import lazy_pattern
from logmine.logs.records import AFTER_STAMP, HEADER, LONGEST_PREFIX, STAMP

# Short, because a run that fails is tried again from its next line.
_LONGEST_RUN = 1 << 12

FIRST_LINE = lazy_pattern(rf"{HEADER}(.*+)")
# Finds every header, and little else, twice as fast. It starts after the stamp, and its group holds the level.
MAYBE_HEADER = r"\] (?<=:..[,.][0-9][0-9][0-9]\] )([^ \n]*+ *+(?:[#^\\][^ \n]*+ *+|\[[0-9;]++m *+|))"
_STAMP = re.compile(rf"\[{STAMP}")
_AFTER_STAMP = re.compile(AFTER_STAMP)
# From that group to the level, if it is a header's.
LEVELS: BoundedCache[str, str | None] = BoundedCache(
    lambda level_text: level[1] if (level := _AFTER_STAMP.fullmatch(f"] {level_text}")) else None
)
_LAST_LINE_END = lazy_pattern(r"\)[ \t]*+(?=\n)")
# A line that starts like no field, bracket or sentence, and so may be another writer's.
_ODD_LINE = lazy_pattern(r"\n *+(?![a-z_]++(?:: | \{)|[}\](,]|[A-Z][a-z]++:? [a-z\[])")
_NOTHING = "", 0


def count_lines(text: str) -> int:
    lines: int = count(text, "\n")
    return lines


def ends_with_stamp(line: str) -> bool:
    return 0 < len(line) - 24 <= LONGEST_PREFIX and _STAMP.match(line, len(line) - 24) is not None


def has_escapes(text: str) -> bool:
    # One character is found several times faster.
    return "#" in text and bool(contains(text, "#01"))


def find_clues(clues: Iterable[str], text: str, start: int) -> list[int]:
    """Return the index of each clue. Most blocks hold none, which StringZilla shows faster than `in`."""
    hits = []
    for clue in clues:
        at = start if contains(text, clue) else len(text)
        while (at := text.find(clue, at)) >= 0:
            hits.append(at)
            at += len(clue)
    return sorted(hits)


def _without_prefix(lines: str, prefix: str) -> tuple[str, int]:
    """Return the lines without the prefix, and their number, if all have it and none is odd."""
    # Faster than `replace`, which searches twice.
    parts = lines.split(prefix)
    bare, number = "\n".join(parts), len(parts) - 1
    return _NOTHING if count(bare, "\n") != number or _ODD_LINE.search(bare) else (bare, number)


# An offer's dump is written once for each app that turns it down.
_BARE: BoundedCache[tuple[str, str], tuple[str, int]] = BoundedCache(
    lambda key: _without_prefix(*key), weigh=lambda key: 2 * len(key[0])
)


def further_lines(gap: str, prefix: str) -> tuple[str, int, str, str] | None:
    """Return a record's lines between its first and its suffix, their number, the suffix, and the rest of the gap."""
    end = gap.find(")") + 1
    if end and gap[end : end + 1] != "\n":
        close = _LAST_LINE_END.search(gap, end - 1)
        end = close.end() if close and len(close[0]) == 1 else 0
    suffix = gap.rfind(" (", 0, end) + 2
    bare, number = _BARE[gap[:suffix], prefix] if suffix > 1 else _NOTHING
    return (bare[:-2], number, gap[suffix:end], gap[end:]) if number else None


def middle_lines(text: str, start: int, prefix: str) -> tuple[list[str], int]:
    """Return the next lines of a record that cannot end it, and the index after them."""
    bracket = text.find(")", start, start + _LONGEST_RUN)
    end = max(text.rfind("\n", start, start + _LONGEST_RUN if bracket < 0 else bracket), start)
    bare, number = _without_prefix(text[start:end], prefix)
    return (bare.split("\n")[1:], end) if number and "#" not in bare else ([], start)
