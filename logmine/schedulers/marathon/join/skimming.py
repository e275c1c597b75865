"""The few lines of a log that leave lasting state: a wait, a launch, a restart, and each process's last words."""

import re
from operator import itemgetter

from stringzilla import count

from logmine.logs.blocks import FIRST_LINE
from logmine.logs.envelopes import PREFIXES
from logmine.logs.records import AFTER_STAMP, HEADER, LONGEST_PREFIX
from logmine.schedulers.marathon.syntax.wordings import BEFORE_OFFER_ID, LASTING

_HEADS = re.compile(rf"{HEADER}(?:(?:{BEFORE_OFFER_ID})()|(?:{LASTING})())?.*+")


_LASTS = 4


_ABOUT_AN_OFFER = re.compile(rf"{AFTER_STAMP}(?:{BEFORE_OFFER_ID})")


_LASTING = re.compile(rf"{AFTER_STAMP}(?:{LASTING})")


def stateful_lines(text: str) -> str:
    kept: set[int] = set()
    latest = {}
    for match in _HEADS.finditer(text):
        start, kind = match.start(), match.lastindex
        line_start = text.rfind("\n", 0, start) + 1
        if kind == _LASTS or not kept:
            kept.add(line_start)
        latest[text[line_start:start], kind] = line_start
    in_order = sorted(latest.items(), key=itemgetter(1))
    of_process = {(PREFIXES[prefix[:LONGEST_PREFIX]].origin.key, kind): start for (prefix, kind), start in in_order}
    ended = text + "\n"
    return "".join(ended[start : ended.index("\n", start) + 1] for start in sorted(kept.union(of_process.values())))


def single_process_key(text: str) -> tuple[str, bool] | None:
    """If one process wrote every record here and said nothing that lasts: which, and whether it named an offer."""
    header = FIRST_LINE.search(text)
    if not header or _LASTING.search(text):
        return None
    prefix = text[text.rfind("\n", 0, header.start()) + 1 : header.start()]
    stamp = PREFIXES[prefix[:LONGEST_PREFIX]].stamp
    speaker, year = prefix.partition(stamp)[2] if stamp else prefix, header[0][: len("[2016-")]
    if count(text, speaker + year) != count(text, year):
        return None
    return speaker, _ABOUT_AN_OFFER.search(text) is not None
