"""The rows of events that kubectl prints, as they arrive after a chat or a ticket has wrapped them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from logmine.model import reasons as reason
from logmine.schedulers.kubernetes.read.objects import KIND_IN_LOWER_CASE, Reference
from logmine.schedulers.shared.filters import REFUSALS

_AGE = r"(?:\d+[smhdy])+|<unknown>|<invalid>"
_SEEN = rf"(?P<age>{_AGE})(?: ?\(x(?P<count>\d{{1,9}}) over (?P<over>{_AGE})\))?"
_WHAT = r"(?:Warning|Normal) (?P<why>\w+)"
ROW_START = re.compile(rf"\W*(?:(?:\S+\s+)?(?:{_AGE})(?:\s*\(x[^)]*\))?\s+)?(?:Warning|Normal)(?:\s+[A-Z]|\s*$)")
_OF_DESCRIBE = re.compile(rf"\W*{_WHAT} {_SEEN} (?P<said>.*)")
_OF_A_LIST = re.compile(rf"\W*(?:(?P<namespace>\S+) )?{_SEEN} {_WHAT} (?P<kind>\w+)/(?P<name>\S+) (?P<said>.*)")
# The column that names who said it, and those that `-o wide` adds behind the message.
_SPEAKER = re.compile(r"(?:[\w./-]*(?:scheduler|controller|yunikorn|kubelet)[\w./-]*(?:, \S+)? )?")
_WIDE = re.compile(rf" (?P<over>{_AGE}) (?P<count>\d{{1,9}}) \S+\.[0-9a-f]{{12,}}$")
_COUNTED = re.compile(r"\d+/\d+ nodes are available")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "y": 365 * 86400}


class Row(NamedTuple):
    about: Reference | None
    why: str
    said: str
    times: int
    # Since it was first said, and since it was last said.
    first: float | None
    last: float | None


def _seconds(age: str | None) -> float | None:
    parts = re.findall(r"(\d{1,9})([smhdy])", age or "")
    return float(sum(int(number) * _SECONDS[unit] for number, unit in parts)) if parts else None


def _row(text: str) -> Row | None:
    text = " ".join(text.split())
    match, counted_from = _OF_A_LIST.match(text) or _OF_DESCRIBE.match(text), _COUNTED.search(text)
    if not match:
        said = text[counted_from.start() :].rstrip("\"'`") if counted_from else ""
        return Row(None, "FailedScheduling", said, 1, None, None) if said else None
    keys, said = match.groupdict(), match["said"]
    if wide := _WIDE.search(said):
        keys, said = keys | wide.groupdict(), said[: wide.start()]
    said = said[start.start() :] if (start := _COUNTED.search(said)) else _SPEAKER.sub("", said, 1)
    kind = KIND_IN_LOWER_CASE.get(keys.get("kind", "").lower(), "")
    about = Reference(kind, keys["name"], keys["namespace"]) if "kind" in keys else None
    last = _seconds(keys["age"])
    return Row(about, keys["why"], said, int(keys["count"] or 1), _seconds(keys["over"]) or last, last)


def read_row(lines: Sequence[str]) -> Row | None:
    """A mail program wraps between words, and a terminal at its last column. The reading that knows most is taken."""
    between_words = "".join(line.strip() + " " * (not line.rstrip().endswith("-")) for line in lines)
    readings = [between_words, "".join(lines)] if len(lines) > 1 else [between_words]
    if len(lines) > 2 and len({len(line) for line in lines[:-1]}) == 1:
        readings.reverse()

    def known(row: Row) -> tuple[bool, int]:
        found = [each.reason != reason.OTHER for each in REFUSALS[row.said]["node_counts"]]
        return row.last is not None, 2 * sum(found) - len(found)

    return max(filter(None, map(_row, readings)), key=known, default=None)
