"""Checks the order of lines by their content: in a dump of an offer, the braces and the indentation must agree."""

from collections import defaultdict
from collections.abc import Iterable

from logmine.logs.blocks import FIRST_LINE
from logmine.logs.envelopes import read_envelope
from logmine.logs.layouts import as_typed
from logmine.logs.patterns import lazy_pattern
from logmine.logs.records import split_suffix

_FIELD = lazy_pattern(r"( *)(?:(\})\s*$|[a-z_]+(?: \{\s*$|: \S))")
# Only these records are known to be laid out as protobuf's text.
_HAS_DUMP = lazy_pattern(r"(?:[Oo]ffer|onstraint)")
# A record about one offer. One that names the app only completes an earlier record, which has the reason.
_ABOUT_OFFER = lazy_pattern(r"Offer (?:\[([^\]\s]+)\]|ID: \[([^\]\s]+)\])\.? (Insufficient resources for \[)?")
_END_OF_OFFER = lazy_pattern(r"Finished processing (\S+?)\.? ")
_LIST_OF_CONSTRAINTS = lazy_pattern(r"[Cc]onflicting constraints")
_MOST_STREAMS = 10_000
# What a stream is in, if it is not in a dump. In a dump, it is the depth of the braces.
_BETWEEN_RECORDS, _OTHER_RECORD = -1, -2


def is_finished(text: str) -> bool:
    return text.rstrip().endswith(")") and split_suffix(text) is not None


def is_part_of_record(message: str) -> bool:
    """Say whether a message is one of the several lines of a record of Marathon."""
    if FIRST_LINE.search(as_typed(message)):
        return not (is_finished(message) or "\n" in message.rstrip())
    body = message[read_envelope(message).end :]
    return bool(_FIELD.match(body) or _LIST_OF_CONSTRAINTS.search(body)) or is_finished(body)


def stands_alone(message: str) -> bool:
    """Say whether a message means the same wherever it stands. Marathon's records build on those before them."""
    return not (is_part_of_record(message) or FIRST_LINE.search(as_typed(message)) or "] [akka" in message)


class _Offers:
    """Follows the records about each offer: a reason comes before the app's name, and both before the offer's end."""

    def __init__(self) -> None:
        self._last: dict[str, str] = {}

    def fits(self, record: str) -> bool:
        if len(self._last) > _MOST_STREAMS:
            self._last.clear()
        if end := _END_OF_OFFER.search(record):
            self._last[end[1]] = "end"
        elif about := _ABOUT_OFFER.search(record):
            offer = about[1] or about[2]
            last = self._last.get(offer)
            if not about[3]:
                self._last[offer] = "reason"
                return last not in ("name without reason", "end")
            self._last[offer] = "name" if last == "reason" else "name without reason"
        return True


class Nesting:
    """Follows the lines of many streams. A stream is judged from its first header on."""

    def __init__(self) -> None:
        self._depths: dict[tuple[str, str], int] = {}
        self._offers: defaultdict[str, _Offers] = defaultdict(_Offers)
        self._is_indented = False

    def faults(self, lines: Iterable[str], stream: str = "") -> int:
        """Return how many of the lines cannot stand where they do."""
        if len(self._depths) > _MOST_STREAMS:
            self._depths.clear()
            self._offers.clear()
        return sum(not self._fits(line, stream) for line in lines)

    def forget(self, stream: str) -> None:
        """Stop judging a stream until its next header."""
        self._offers.pop(stream, None)
        for key in [key for key in self._depths if key[0] == stream]:
            del self._depths[key]

    def _fits(self, line: str, stream: str) -> bool:
        envelope = read_envelope(line)
        key, body = (stream, envelope.origin.key), line[envelope.end :]
        depth = self._depths.get(key)
        if "] " in body and FIRST_LINE.search(as_typed(body)):
            if is_finished(body) or "\n" in body.rstrip():
                self._depths[key] = _BETWEEN_RECORDS
            else:
                self._depths[key] = int(body.rstrip().endswith("{")) if _HAS_DUMP.search(body) else _OTHER_RECORD
            # The first record of an export can have lost the one before it.
            is_first_name = depth is None and "Insufficient resources for" in body
            return (is_first_name or self._offers[stream].fits(body)) and (depth is None or depth <= 0)
        if is_finished(body):
            self._depths[key] = _BETWEEN_RECORDS
            return depth != _BETWEEN_RECORDS
        field = _FIELD.match(body)
        if not field or depth in (None, _OTHER_RECORD):
            return True
        assert depth is not None
        if depth == _BETWEEN_RECORDS or (field[2] and not depth):
            return False
        if field[2]:
            depth -= 1
        self._depths[key] = depth + 1 if body.rstrip().endswith("{") else depth
        # Some shippers trim their lines, and rsyslog keeps the space before each.
        levels = len(field[1]) // 2
        self._is_indented |= levels > 0
        return levels == depth or not self._is_indented
