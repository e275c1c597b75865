"""Searches over a block of text that spare the framer from visiting each line."""

import re
from collections.abc import Iterator

from logmine.logs.records import HEADER

_LONGEST_RUN = 1 << 16

FIRST_LINE = re.compile(rf"{HEADER}(.*+)")
_LAST_LINE_END = re.compile(r"\)[ \t]*+(?=\n)")
# A line that may be no part of a message, or a header.
_ODD_LINE = re.compile(r"\n(?![ a-z}\],]|[A-Z][a-z]++[ :][^ \d])")


def find_all(clue: str, text: str, at: int) -> Iterator[int]:
    while (at := text.find(clue, at)) >= 0:
        yield at
        at += len(clue)


def further_lines(text: str, end: int, prefix: str) -> tuple[str, int, int]:
    """A record's lines after its first, their number and their end, if all have its prefix and nothing is odd.

    `prefix` starts with the newline.
    """
    close = _LAST_LINE_END.search(text, end, end + _LONGEST_RUN)
    if close and len(close[0]) == 1 and not text[end - 1].isspace():
        lines = text[end : close.start() + 1]
        bare = lines.replace(prefix, "\n")
        count = bare.count("\n")
        if len(lines) - len(bare) == count * (len(prefix) - 1) and not (
            _ODD_LINE.search(bare) or ("[" in bare and FIRST_LINE.search(bare))
        ):
            return bare, count, close.start() + 1
    return "", 0, end
