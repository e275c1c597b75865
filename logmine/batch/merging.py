"""Chooses between two readings of one event."""

import re

_SOURCE = re.compile(rb'"source":\{"input":"(?:[^"\\]++|\\.)*+"[^}]*+\}')
_KNOWN = (b'"app_id":null', b'"hostname":null', b'"last_offer_at":null', b'"truncated":true')


def better(old: bytes, new: bytes) -> bytes:
    """Return the line that says more. A later reading can know more, and one of a damaged or lonely file less."""
    was, now = _SOURCE.sub(b"", old), _SOURCE.sub(b"", new)
    losses = [(gap in now) - (gap in was) for gap in _KNOWN]
    if was == now or 1 in losses:
        return old
    return new if -1 in losses or len(now) >= len(was) else old
