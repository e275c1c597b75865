"""How a new reading of some events joins the lines that an archive already has."""

import re
from collections.abc import Iterable

from logmine.model.events import Event

_ID = re.compile(rb'"id":"([^"]*)"')
_SOURCE = re.compile(rb'"source":\{"input":"(?:[^"\\]++|\\.)*+"[^}]*+\}')
_KNOWN = (b'"app_id":null', b'"hostname":null', b'"last_offer_at":null', b'"truncated":true')


def keys_of(events: Iterable[Event], input_head: str) -> list[str]:
    """A state with no time can come back with its old id, so in another input it is another fact."""
    return [event.id if event.time or event.source.line else f"{event.id} {input_head}" for event in events]


def stored_keys(lines: Iterable[bytes], input_head: str) -> list[str]:
    keys = []
    for line in lines:
        identity = found[1].decode() if (found := _ID.search(line)) else ""
        is_timeless = b'"time":null' in line and b'"line":null' in line
        keys.append(f"{identity} {input_head}" if is_timeless else identity)
    return keys


def better(old: bytes, new: bytes) -> bytes:
    """A later reading can know more, or have the right zone. One of a damaged or lonely file can know less."""
    was, now = _SOURCE.sub(b"", old), _SOURCE.sub(b"", new)
    losses = [(gap in now) - (gap in was) for gap in _KNOWN]
    if was == now or 1 in losses:
        return old
    return new if -1 in losses or len(now) >= len(was) else old


def as_spans(numbers: Iterable[int]) -> list[tuple[int, int]]:
    """Each is a first number, and the one after the last."""
    spans: list[tuple[int, int]] = []
    for number in sorted(numbers):
        if spans and spans[-1][1] >= number:
            spans[-1] = spans[-1][0], number + 1
        else:
            spans.append((number, number + 1))
    return spans
