"""Events that are already JSON."""

from typing import ClassVar

from logmine.model.events import Event, Rejection, to_json_lines


class Spliced(Event, frozen=True, kw_only=True):
    """A run of rejections that are already encoded as JSON lines, and can only be written."""

    type: ClassVar[str] = Rejection.type

    lines: bytes
    count: int


def as_json_lines(events: list[Event]) -> bytes:
    if Spliced not in map(type, events):
        return to_json_lines(events)
    return b"".join([each.lines if type(each) is Spliced else to_json_lines([each]) for each in events])
