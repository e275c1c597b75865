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
# A line that may be no part of a message, or a header.
_ODD_LINE = re.compile(r"\n(?![ a-z}\],]|[A-Z][a-z]++[ :][^ \d])")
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
    bare = lines.replace(prefix, "\n")
    number = count(bare, "\n")
    plain = len(lines) - len(bare) == number * (len(prefix) - 1)
    return (
        (bare, number)
        if plain and not (_ODD_LINE.search(bare) or ("[" in bare and FIRST_LINE.search(bare)))
        else _NOTHING
    )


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
