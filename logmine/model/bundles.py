"""Runs of rejections that pass through the decoder as one event, since nothing there looks inside them."""

from typing import Any, ClassVar

from logmine.model.events import Event, Rejection, to_json_lines


class Bundle(Event, frozen=True, kw_only=True):
    type: ClassVar[str] = Rejection.type

    count: int


class Spliced(Bundle, frozen=True, kw_only=True):
    """Rejections that are already encoded as JSON lines, and can only be written."""

    lines: bytes


class Packed(Bundle, frozen=True, kw_only=True):
    """Rejections on their way to another process. `Packer` says what the values are."""

    values: list[Any]


def as_json_lines(events: list[Event]) -> bytes:
    if Spliced not in map(type, events):
        return to_json_lines(events)
    return b"".join([each.lines if type(each) is Spliced else to_json_lines([each]) for each in events])
