"""The rows of events that kubectl prints, as they arrive after a chat or a ticket has wrapped them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from logmine.model import reasons as reason
from logmine.schedulers.kubernetes.kinds import KIND_IN_LOWER_CASE
from logmine.schedulers.kubernetes.read.objects import Reference
from logmine.schedulers.kubernetes.read.wording import COUNTED, leading_message, message_within
from logmine.schedulers.shared.filters import REFUSALS

_AGE = r"(?:\d+[smhdy])+|<unknown>|<invalid>"
_SEEN = rf"(?P<age>{_AGE})(?: ?\(x(?P<count>\d{{1,9}}) over (?P<over>{_AGE})\))?"
_WHAT = r"(?:Warning|Normal) (?P<why>\w+)"
ROW_START = re.compile(rf"\W*(?:(?:\S+\s+)?(?:{_AGE})(?:\s*\(x[^)]*\))?\s+)?(?:Warning|Normal)(?:\s+[A-Z]|\s*$)")
_OF_DESCRIBE = re.compile(rf"\W*{_WHAT} {_SEEN} (?P<said>.*)")
_OF_A_LIST = re.compile(rf"\W*(?:(?P<namespace>[a-z0-9-]+) )?{_SEEN} {_WHAT} (?P<kind>\w+)/(?P<name>\S+) (?P<said>.*)")
# The column that names who said it, and those that `-o wide` adds behind the message.
_SPEAKER = re.compile(r"(?:[\w./-]*(?:scheduler|controller|yunikorn|kubelet|karpenter|autoscaler)[\w./-]*(?:, \S+)? )?")
_WIDE = re.compile(rf" (?P<over>{_AGE}) (?P<count>\d{{1,9}}) \S+\.[0-9a-f]{{12,}}(?!\S)")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "y": 365 * 86400}


class Row(NamedTuple):
    about: Reference | None
    why: str
    said: str
    times: int
    # Since it was first said, and since it was last said.
    first: float | None
    last: float | None
    # The lines below may hold more of its message, in a wording that is not known.
    may_go_on: bool
    unknown_words: int
    # Only the message was read, and not the columns before it.
    is_bare: bool = False
    # The column that names who said it.
    sender: str = ""


def _seconds(age: str | None) -> float | None:
    parts = re.findall(r"(\d{1,9})([smhdy])", age or "")
    return float(sum(int(number) * _SECONDS[unit] for number, unit in parts)) if parts else None


def _row(text: str, first_line: str) -> Row | None:
    """`text` is the row's first line, joined with those below it."""
    text, own = " ".join(text.split()), len(" ".join(first_line.split()))
    match = _OF_A_LIST.match(text) or _OF_DESCRIBE.match(text)
    if not match:
        bare = message_within(text, own)
        if not bare:
            return None
        may_go_on = not bare.is_whole and len(text) > own
        return Row(None, "FailedScheduling", bare.text, 1, None, None, may_go_on, bare.unknown_words, is_bare=True)
    keys, start, end = match.groupdict(), match.start("said"), len(text)
    if wide := _WIDE.search(text, start):
        keys, end = keys | wide.groupdict(), wide.start()
    column, start = start, _message_start(text, start, own)
    message = leading_message(text[start:end], max(own - start, 0))
    if not message.text:
        return None
    kind = KIND_IN_LOWER_CASE.get(keys.get("kind", "").lower(), "")
    about = Reference(kind, keys["name"], keys["namespace"]) if "kind" in keys else None
    last, may_go_on = _seconds(keys["age"]), not message.is_whole and end > max(own, start + len(message.text))
    times, first = int(keys["count"] or 1), _seconds(keys["over"]) or last
    return Row(
        about,
        keys["why"],
        message.text,
        times,
        first,
        last,
        may_go_on,
        message.unknown_words,
        sender=text[column:start],
    )


def _message_start(text: str, start: int, own: int) -> int:
    """Past the column that names who said it. The scheduler's own message is plain to see, whatever its name is."""
    counted = COUNTED.search(text, start)
    if counted and (counted.start() < own or len(text[start : counted.start()].split()) <= 2):
        return counted.start()
    speaker = _SPEAKER.match(text, start)
    return speaker.end() if speaker else start


def read_row(lines: Sequence[str]) -> Row | None:
    """A mail program wraps between words, and a terminal at its last column. The reading that knows most is taken."""
    between_words = "".join(line.strip() if line.rstrip().endswith("-") else f"{line.strip()} " for line in lines)
    readings = [between_words, "".join(lines)] if len(lines) > 1 else [between_words]
    if len(lines) > 2 and len(lines[0]) == len(lines[1]):
        readings.reverse()

    def known(row: Row) -> tuple[int, ...]:
        found = [each.reason != reason.OTHER for each in REFUSALS[row.said]["node_counts"]]
        return not row.is_bare, not row.may_go_on, 2 * sum(found) - len(found), row.said.count(". "), -row.unknown_words

    return max(filter(None, (_row(each, lines[0]) for each in readings)), key=known, default=None)


def begins_another(lines: Sequence[str], line: str) -> bool:
    """Whether `line` has a count of nodes that is not part of the message in `lines`."""
    counted = COUNTED.search(line)
    if not counted:
        return False
    before = "".join("".join([*lines, line[: counted.start()]]).split())
    if before.rstrip("0123456789").endswith("preemption:"):
        return False
    row = read_row(lines)
    return row is not None and bool(COUNTED.match(row.said) or len(row.said.split()) > 2)
