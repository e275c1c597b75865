"""Picks the lines of a log that leave lasting state: a wait, a launch, a restart, and each process's last lines.

`thinned` drops most other lines from raw bytes without looking at each. `stateful_lines` then drops the rest.
"""

import re
from operator import itemgetter

from stringzilla import count

from logmine.logs.envelopes import PREFIXES
from logmine.logs.records import AFTER_STAMP, HEADER, LONGEST_PREFIX
from logmine.schedulers.base import Thinned
from logmine.schedulers.marathon.syntax.wordings import LASTING, OF_OFFERS

_HEADS = re.compile(rf"{HEADER}(?:(?:{LASTING})()|(?:{OF_OFFERS})())?.*+")
# The number of the empty group in _HEADS that marks a lasting message.
_LASTING_GROUP = 3
_HEADER = re.compile(HEADER.encode())
_ABOUT_AN_OFFER = re.compile(rf"{AFTER_STAMP}(?:{OF_OFFERS})".encode())
# A search is fast if it starts with a literal: the code that ends a level's colour, or the bracket before a plain one.
_END_OF_COLOUR = b"[0;39m"
_COLOURED_LASTING = re.compile(b"%b ++(?:%b)" % (re.escape(_END_OF_COLOUR), LASTING.encode()))
_PLAIN_LASTING = re.compile(rb"\] [A-Z]++ ++(?:%b)" % LASTING.encode())
# The last line about an offer is looked for first in so many bytes before the last record.
_TAIL = 1 << 12


def thinned(lines: bytes) -> Thinned:
    """Return the first record's line, those with lasting messages, its writer's last ones, and all other writers'."""
    header = _HEADER.search(lines)
    if not header:
        return Thinned(lines, 0)
    date = header[0][: len("[2016-05-02 ")]
    own_header = _writer(lines, header) + date
    last_own_record = lines.rfind(own_header)
    lasting = _COLOURED_LASTING if _END_OF_COLOUR in header[0] else _PLAIN_LASTING
    about_offers = _starts(_ABOUT_AN_OFFER, lines, last_own_record - _TAIL) or _starts(_ABOUT_AN_OFFER, lines)
    offsets = [header.start(), *_starts(lasting, lines), *about_offers[-1:], last_own_record]
    records = count(lines, date)
    if count(lines, own_header) < records:
        offsets += _of_other_writers(lines, date, own_header)
    line_starts = sorted({lines.rfind(b"\n", 0, at) + 1 for at in offsets})
    return Thinned(b"".join([lines[start : lines.index(b"\n", start) + 1] for start in line_starts]), records)


def _of_other_writers(lines: bytes, date: bytes, own_header: bytes) -> list[int]:
    """Return the offset of each header with this date that is not the end of `own_header`."""
    return _starts(re.compile(b"%b(?<!%b)" % (re.escape(date), re.escape(own_header))), lines)


def _starts(pattern: re.Pattern[bytes], lines: bytes, start: int = 0) -> list[int]:
    return [match.start() for match in pattern.finditer(lines, start)]


def _writer(lines: bytes, header: re.Match[bytes]) -> bytes:
    """Return the part of a header's prefix that names its writer. A shipper's JSON is taken for one writer's."""
    prefix = lines[lines.rfind(b"\n", 0, header.start()) + 1 : header.start()]
    if b'{"' in prefix:
        return b""
    stamp = PREFIXES[prefix[:LONGEST_PREFIX].decode(errors="replace")].stamp
    return prefix.partition(stamp.encode())[2] if stamp else prefix


def stateful_lines(text: str) -> str:
    """Return the first record's line, those with lasting messages, and each process's last line of each kind."""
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
