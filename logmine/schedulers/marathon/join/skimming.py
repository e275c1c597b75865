"""Picks the lines of a log that leave lasting state: a wait, a launch, a restart, and each process's last lines."""

import re
from operator import itemgetter

from stringzilla import count

from logmine.logs.blocks import FIRST_LINE
from logmine.logs.envelopes import PREFIXES
from logmine.logs.records import AFTER_STAMP, HEADER, LONGEST_PREFIX
from logmine.schedulers.marathon.syntax.wordings import BEFORE_OFFER_ID, LASTING

_HEADS = re.compile(rf"{HEADER}(?:(?:{BEFORE_OFFER_ID})()|(?:{LASTING})())?.*+")
# The number of the empty group in _HEADS that marks a lasting message.
_LASTING_GROUP = 4
_ABOUT_AN_OFFER = re.compile(rf"{AFTER_STAMP}(?:{BEFORE_OFFER_ID})")
_LASTING = re.compile(rf"{AFTER_STAMP}(?:{LASTING})")
# Where the level has no colour, this finds the same three times as fast.
_PLAIN_LEVEL = re.compile(r"\] [A-Z]++ ++")
_PLAIN_LASTING = re.compile(f"{_PLAIN_LEVEL.pattern}(?:{LASTING})")
# The end of a text in which its last lines of each kind are looked for first.
_TAIL = 1 << 13


def stateful_lines(text: str) -> str:
    """Return the first record's line, those with lasting messages, and each process's last line of each kind."""
    header, tail = FIRST_LINE.search(text), text.rfind("\n", 0, -_TAIL) + 1
    if header and header.start() < tail and _ABOUT_AN_OFFER.search(text, tail) and _only_writer(text, header):
        starts = [header.start(), *(each.start() for each in _lasting(header).finditer(text, header.end(), tail))]
        text = "".join(text[text.rfind("\n", 0, at) + 1 : text.index("\n", at) + 1] for at in starts) + text[tail:]
    kept: set[int] = set()
    latest = {}
    for match in _HEADS.finditer(text):
        start, kind = match.start(), match.lastindex
        line_start = text.rfind("\n", 0, start) + 1
        if kind == _LASTING_GROUP or not kept:
            kept.add(line_start)
        latest[text[line_start:start], kind] = line_start
    in_order = sorted(latest.items(), key=itemgetter(1))
    of_process = {(PREFIXES[prefix[:LONGEST_PREFIX]].origin.key, kind): start for (prefix, kind), start in in_order}
    ended = text + "\n"
    return "".join(ended[start : ended.index("\n", start) + 1] for start in sorted(kept.union(of_process.values())))


def single_process_key(text: str) -> tuple[str, bool] | None:
    """Return the process that wrote this block, and whether it named an offer.

    Return None if several processes wrote it, or if it has a message that leaves lasting state.
    """
    header = FIRST_LINE.search(text)
    writer = _only_writer(text, header) if header and not _lasting(header).search(text) else None
    return None if writer is None else (writer, _ABOUT_AN_OFFER.search(text) is not None)


def _lasting(header: re.Match[str]) -> re.Pattern[str]:
    """Return the pattern for lasting messages in a text whose first header is this one."""
    return _PLAIN_LASTING if _PLAIN_LEVEL.search(header[0]) else _LASTING


def _only_writer(text: str, header: re.Match[str]) -> str | None:
    """Return what names the writer before each header, if that is the same all through the text."""
    prefix = text[text.rfind("\n", 0, header.start()) + 1 : header.start()]
    stamp = PREFIXES[prefix[:LONGEST_PREFIX]].stamp
    writer = prefix.partition(stamp)[2] if stamp else prefix
    year = header[0][: len("[2016-")]
    return writer if count(text, writer + year) == count(text, year) else None
