"""Rejections as JSON lines, put together from pieces that are each encoded once.

The typed event stays the one definition: every piece is cut out of an encoded one.
"""

from itertools import groupby
from typing import Any, ClassVar

import msgspec
from msgspec.structs import replace

from logmine.model.events import Event, Rejection, Source, to_json_lines

_MARK: Any = "\0"
BLANK = Rejection(id="", time=None, app_id=None, source=Source(""))
# From its reasons on, a rejection says only what was found.
_FINDING_AT = BLANK.to_json().index(b'"reasons"')
_encode = msgspec.json.Encoder().encode


class Spliced(Event, frozen=True, kw_only=True):
    """Rejections in a row that are only to be written."""

    type: ClassVar[str] = Rejection.type

    lines: bytes
    count: int


def finding_bytes(finding: Rejection) -> bytes:
    """Of a rejection that is otherwise BLANK."""
    return to_json_lines([finding])[_FINDING_AT:]


class Splicer:
    """A line is `opening`, id, `before_time`, time, the halves of `speaker` around the line, `place` and finding."""

    def __init__(self, cluster: str | None) -> None:
        self.cluster = cluster
        keys = ("app_id", "app_candidates", "app_candidates_complete", "offer_id", "agent_id", "hostname")
        marked = replace(
            BLANK, **dict.fromkeys(("id", "time", *keys), _MARK), cluster=cluster, source=Source(*[_MARK] * 4)
        )
        text = marked.to_json().decode()
        self.opening, self.before_time, rest = text[: text.rindex('"reasons"')].split("\\u0000", 2)
        self._joints = rest.split('"\\u0000"')

    def _filled(self, first: int, *values: object) -> str:
        return "".join([self._joints[at] + _encode(value).decode() for at, value in enumerate(values, first)])

    def speaker(self, key: tuple[str | None, str, str | None, int | None]) -> tuple[str, str]:
        """`key` has the app, and the input, host and pid of the source."""
        return self._filled(0, *key[:2]) + self._joints[2], self._filled(3, *key[2:])

    def place(self, key: tuple[tuple[str, ...], bool | None, str | None, str | None, str | None]) -> str:
        """`key` has the candidates and whether they are complete, and the offer's id, agent and host."""
        return self._filled(5, *key) + self._joints[10]

    def bundled(self, mixed: list[Any]) -> list[Event]:
        """Typed events, with lines among them. A line comes as two pieces, of which the second is its finding."""
        events: list[Event] = []
        for kind, run in groupby(mixed, type):
            if kind is bytes:
                pieces = list(run)
                keys = {"id": "", "time": None, "app_id": None, "cluster": self.cluster, "source": BLANK.source}
                events.append(Spliced(**keys, lines=b"".join(pieces), count=len(pieces) // 2))  # type: ignore[arg-type]
            else:
                events += run
        return events


def as_json_lines(events: list[Event]) -> bytes:
    if Spliced not in map(type, events):
        return to_json_lines(events)
    return b"".join([each.lines if type(each) is Spliced else to_json_lines([each]) for each in events])
