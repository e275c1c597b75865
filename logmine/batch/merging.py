"""Chooses between two readings of one event."""

import re

_SOURCE = re.compile(rb'"source":\{"input":"(?:[^"\\]++|\\.)*+"[^}]*+\}')
# What a line has in place of something that a fuller reading would know.
_GAPS = (
    b'"app_id":null',
    b'"hostname":null',
    b'"last_offer_at":null',
    b'"requested_at":null',
    b'"start_known":false',
    b'"truncated":true',
)


def better(old: bytes, new: bytes) -> bytes:
    """Return the line that says more. A later reading can know more, and one of a damaged or lonely file less."""
    was, now = _SOURCE.sub(b"", old), _SOURCE.sub(b"", new)
    loses = any(gap in now and gap not in was for gap in _GAPS)
    if was == now or loses:
        return old
    gains = any(gap in was and gap not in now for gap in _GAPS)
    return new if gains or len(now) >= len(was) else old
