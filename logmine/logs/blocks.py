"""Searches over a block of text that spare the framer from visiting each line.

A `prefix` here starts with the newline before it.
"""

import re
from collections.abc import Iterable

from stringzilla import contains, count

from logmine.logs.records import HEADER

_LONGEST_RECORD = 1 << 16
# Short, because a run that fails is tried again from its next line.
_LONGEST_RUN = 1 << 12

FIRST_LINE = re.compile(rf"{HEADER}(.*+)")
_LAST_LINE_END = re.compile(r"\)[ \t]*+(?=\n)")
# A line that starts like no field, bracket or sentence, and so may be another writer's, or a header.
_ODD_LINE = re.compile(r"\n *+(?![a-z_]++(?:: | \{)|[}\](,]|[A-Z][a-z]++:? [a-z\[])")
_NOTHING = "", 0


def count_lines(text: str) -> int:
    lines: int = count(text, "\n")
    return lines


def find_clues(clues: Iterable[str], text: str, start: int) -> list[int]:
    """Most blocks hold none, which StringZilla shows several times faster than `in`."""
    hits = []
    for clue in clues:
        at = start if contains(text, clue) else len(text)
        while (at := text.find(clue, at)) >= 0:
            hits.append(at)
            at += len(clue)
    return sorted(hits)


def _without_prefix(lines: str, prefix: str) -> tuple[str, int]:
    """The lines and their number, if all have the prefix and nothing is odd."""
    # Faster than `replace`, which searches twice.
    parts = lines.split(prefix)
    bare, number = "\n".join(parts), len(parts) - 1
    if count(bare, "\n") != number or _ODD_LINE.search(bare) or ("[" in bare and FIRST_LINE.search(bare)):
        return _NOTHING
    return bare, number


def further_lines(text: str, start: int, prefix: str) -> tuple[str, int, int]:
    """All of a record's lines after its first, their number and their end; or none."""
    limit = start + _LONGEST_RECORD
    bracket = text.find(")", start, limit)
    close = bracket >= 0 and _LAST_LINE_END.search(text, bracket, limit)
    if not close or len(close[0]) > 1 or text[start - 1].isspace():
        return *_NOTHING, start
    bare, number = _without_prefix(text[start : close.end()], prefix)
    return bare, number, close.end() if number else start


def middle_lines(text: str, start: int, prefix: str) -> tuple[list[str], int]:
    """Some lines of a record that cannot end it, and their end; or none."""
    bracket = text.find(")", start, start + _LONGEST_RUN)
    end = max(text.rfind("\n", start, start + _LONGEST_RUN if bracket < 0 else bracket), start)
    bare, number = _without_prefix(text[start:end], prefix)
    return (bare.split("\n")[1:], end) if number and "#" not in bare else ([], start)
