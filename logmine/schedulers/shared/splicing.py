"""Rejections as JSON lines, put together from pieces that are each encoded once.

The typed event stays the one definition: every piece is cut out of an encoded one.
"""

from functools import lru_cache
from typing import Any

from msgspec import Raw
from msgspec.structs import replace

from logmine.cache import BoundedCache
from logmine.model.bundles import Spliced
from logmine.model.events import Rejection, Source, to_json
from logmine.schedulers.shared.bundling import BLANK, Bundler

# JSON has no bare NUL, so one marks the place of a value.
_VALUE: Any = Raw(b"\0")
_STRING: Any = Raw(b'"\0"')
_FIRST_OF_FINDING = '"reasons"'
_PIECES_OF_A_LINE = 9
OFFERS_AT_ONCE = 64


def json_of(value: object) -> str:
    return to_json(value).decode()


def around_amounts(finding: Rejection) -> list[str]:
    """Return a rejection's JSON from its reasons on, cut where the shortfalls, missing ports and offer go."""
    text = json_of(replace(finding, shortfalls=_VALUE, missing_ports=_VALUE, offer=_VALUE))
    return f"{text[text.index(_FIRST_OF_FINDING) :]}\n".split("\0")


class Splicer(Bundler):
    """Encodes and caches the pieces of a rejection's line.

    A line is `opening`, the id, `before_time`, the time, the two halves from `sources` with the line number between
    them, `offer_json`, and the finding.
    """

    def __init__(self, cluster: str | None) -> None:
        super().__init__(cluster)
        keys = ("app_id", "app_candidates", "app_candidates_complete", "offer_id", "agent_id", "hostname")
        source = Source(*[_VALUE] * 4)
        values = dict.fromkeys(keys, _VALUE)
        text = json_of(replace(BLANK, id=_STRING, time=_STRING, cluster=cluster, source=source, **values))
        self.opening, self.before_time, *self._separators = text[: text.rindex(_FIRST_OF_FINDING)].split("\0")
        # By the app, and the input, host and pid of the source.
        self.sources = BoundedCache(self._source_halves, weigh=_size)
        self._candidates: BoundedCache[tuple[Any, ...], str] = BoundedCache(
            lambda key: self._filled(5, *key), weigh=lambda key: 2 * _size(key[0])
        )
        self._agents: BoundedCache[tuple[Any, ...], str] = BoundedCache(
            lambda key: self._filled(8, *key), 4_000_000, _size
        )
        self.offer_json = lru_cache(OFFERS_AT_ONCE)(self._offer_json)

    def _filled(self, first: int, *values: object) -> str:
        """Return the values as JSON, each with the text that follows it in a line."""
        return "".join([json_of(value) + self._separators[at] for at, value in enumerate(values, first + 1)])

    def _source_halves(self, key: tuple[str | None, str, str | None, int | None]) -> tuple[str, str]:
        return self._separators[0] + self._filled(0, *key[:2]), self._separators[3] + self._filled(3, *key[2:])

    def _offer_json(
        self, candidates: tuple[str, ...], complete: bool | None, offer: str | None, agent: str | None, host: str | None
    ) -> str:
        before, after = self._candidates[candidates, complete], self._agents[agent, host]
        return f"{before}{to_json(offer).decode()}{self._separators[8]}{after}"

    def _bundle(self, parts: list[str]) -> Spliced:
        lines = "".join(parts).encode()
        count = len(parts) // _PIECES_OF_A_LINE
        return Spliced(
            id="", time=None, app_id=None, cluster=self._cluster, source=BLANK.source, lines=lines, count=count
        )


def _size(values: tuple[Any, ...]) -> int:
    return 2 * sum([len(each) for each in values if type(each) is str])
