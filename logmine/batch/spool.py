"""The file in which a worker leaves a piece's events for a parent that needs them as objects.

Most findings repeat from round to round, and new ones differ only in their amounts. So each offer, verdict and
finding is written once, and is then known by its number.
"""

import pickle
from collections.abc import Iterator
from itertools import groupby
from typing import IO, Any, cast

from msgspec import Struct, field, msgpack
from msgspec.structs import replace

from logmine.model.bundles import Packed
from logmine.model.events import Event, Rejection, from_json, to_json_lines
from logmine.model.needs import Shortfall
from logmine.model.offers import Offer
from logmine.schedulers.shared.bundling import VALUES_OF_A_REJECTION, unpacked

_FINDINGS = slice(0, None, VALUES_OF_A_REJECTION)


class _News(Struct, array_like=True):
    """What a batch is the first to use."""

    offers: list[Offer | None] = field(default_factory=list)
    # Each is an encoded finding without its amounts and its offer.
    verdicts: list[bytes] = field(default_factory=list)
    # The number of the verdict, the shortfalls, the missing ports, and the number of the offer.
    findings: list[tuple[int, tuple[Shortfall, ...], tuple[int, ...], int]] = field(default_factory=list)


_decode_news, _decode_verdict = msgpack.Decoder(_News).decode, msgpack.Decoder(Rejection).decode


class ObjectWriter:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._news = _News()
        self._verdicts: dict[bytes, int] = {}
        # By identity. Each finding is kept, and with it its offer, so that no other object can take that.
        self._findings: dict[int, int] = {}
        self._offers: dict[int, int] = {}
        self._kept: list[Rejection] = []

    def write(self, events: list[Event]) -> None:
        runs: list[Any] = []
        for is_packed, run in groupby(events, lambda event: type(event) is Packed):
            own = list(run)
            runs += map(self._numbered, cast("list[Packed]", own)) if is_packed else [to_json_lines(own)]
        if runs:
            pickle.dump((msgpack.encode(self._news), runs), self._file, pickle.HIGHEST_PROTOCOL)
            self._news = _News()

    def _numbered(self, packed: Packed) -> list[Any]:
        values, numbers = packed.values, self._findings
        values[_FINDINGS] = [numbers.get(id(each)) or self._add(each) for each in values[_FINDINGS]]
        return values

    def _add(self, finding: Rejection) -> int:
        """Give a new finding its number. The first is 1."""
        verdict = msgpack.encode(replace(finding, shortfalls=(), missing_ports=(), offer=None))
        if verdict not in self._verdicts:
            self._verdicts[verdict] = len(self._verdicts)
            self._news.verdicts.append(verdict)
        offer = id(finding.offer)
        if offer not in self._offers:
            self._offers[offer] = len(self._offers)
            self._news.offers.append(finding.offer)
        self._news.findings.append(
            (self._verdicts[verdict], finding.shortfalls, finding.missing_ports, self._offers[offer])
        )
        self._kept.append(finding)
        number = self._findings[id(finding)] = len(self._kept)
        return number


def read_objects(file: IO[bytes], size: int, cluster: str | None) -> Iterator[list[Event]]:
    """Yield the batches in the first `size` bytes of a file that one of this run's workers has written."""
    offers: list[Offer | None] = []
    verdicts: list[Rejection] = []
    findings: list[Rejection | None] = [None]
    while file.tell() < size:
        encoded, runs = pickle.load(file)
        news = _decode_news(encoded)
        offers += news.offers
        verdicts += map(_decode_verdict, news.verdicts)
        findings += [
            replace(verdicts[verdict], shortfalls=shortfalls, missing_ports=ports, offer=offers[offer])
            for verdict, shortfalls, ports, offer in news.findings
        ]
        events: list[Event] = []
        for run in runs:
            if isinstance(run, bytes):
                events += map(from_json, run.split(b"\n")[:-1])
            else:
                run[_FINDINGS] = map(findings.__getitem__, run[_FINDINGS])
                events += unpacked(run, cluster)
        yield events
