"""Reads all the inputs of one run as one series of batches."""

import sys
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from datetime import tzinfo
from itertools import groupby
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from logmine.decoding.decoder import Decoder
from logmine.errors import InputError
from logmine.events import Event
from logmine.inputs.paths import File, list_files, read_file
from logmine.inputs.progress import Batches, Progress
from logmine.inputs.rotation import series_and_age
from logmine.inputs.streams import read_open_file
from logmine.report import Report

# After this long without a word from Marathon, what is open is written.
QUIET_SECONDS = 2.0
# How long one busy live input may keep the others waiting.
_TURN_SECONDS = 0.5


class Inputs(Struct, frozen=True):
    names: Sequence[str]
    zone: str | tzinfo | None = None
    follow: bool = False
    units: Sequence[str] = ()
    poll_seconds: float = 5.0
    ca_file: str | None = None
    kafka_settings: dict[str, Any] = field(default_factory=dict)
    kafka_timeout: float | None = 120.0
    # Files that this run writes.
    ours: frozenset[Path] = frozenset()
    # See MarathonLog.
    write_only: bool = False

    @property
    def live(self) -> bool:
        return self.follow or bool(self.units)


def kind_of(name: str) -> str:
    scheme = name.partition("://")[0].lower() if "://" in name else ""
    return {"http": "url", "https": "url", "kafka": "topic"}.get(scheme, "stdin" if name == "-" else "path")


def flushing_when_quiet(decoder: Decoder, batches: Batches, sharers: int = 1) -> Iterator[tuple[list[Event], bool]]:
    """Each batch, and whether the input is idle. A failure is reported, and ends it.

    Only time spent waiting for input counts as quiet, so a slow output changes nothing.
    `sharers` inputs wait in turn, and each sees its share of that time.
    """
    quiet, activity = 0.0, decoder.activity()
    try:
        for batch in batches:
            if isinstance(batch, list):
                yield batch, False
                continue
            if activity != (activity := decoder.activity()):
                quiet = 0.0
            was_quiet, quiet = quiet >= QUIET_SECONDS, quiet + batch * sharers
            yield decoder.flush() if quiet >= QUIET_SECONDS and not was_quiet else [], True
    except InputError as error:
        decoder.report.fail(error)


class Reading:
    """With `progress`, inputs are read from where it says, and it is kept up to date."""

    def __init__(self, inputs: Inputs, report: Report, progress: Progress | None = None) -> None:
        self._inputs = inputs
        self._report = report
        self._resumable = progress is not None
        self._progress = progress or Progress()
        self._earlier_marks = list(self._progress.files.values())
        self._decoders: dict[str, Decoder] = {}
        self._left_open: set[Decoder] = set()
        self.on_bytes: Callable[[int], object] = lambda count: None
        self.total_bytes = 0
        # Whether the last batch was empty because there is nothing to read just now.
        self.idle = False
        self._sources = [
            source for kind, names in groupby(inputs.names, kind_of) for source in self._open(kind, [*names])
        ]
        self._sources += map(self._journal, inputs.units)

    def batches(self) -> Generator[list[Event], None, None]:
        """Yields at least every fraction of a second, unless a server keeps it waiting."""
        sharers = len(self._sources) if self._inputs.live else 1
        sources = [flushing_when_quiet(decoder, batches, sharers) for decoder, batches in self._sources]
        try:
            while sources:
                source, turn_ends = sources[0], time.monotonic() + _TURN_SECONDS
                for events, self.idle in source:
                    yield events
                    if self._inputs.live and (self.idle or time.monotonic() > turn_ends):
                        sources.append(source)
                        break
                del sources[0]
        finally:
            for _, batches in self._sources:
                batches.close()

    def flush(self) -> list[Event]:
        return [event for each in self._decoders.values() if each not in self._left_open for event in each.flush()]

    def progress(self) -> Progress:
        """A view of the live state, to be serialised at once."""
        self._progress.decoders |= {key: decoder.state() for key, decoder in self._decoders.items()}
        return self._progress

    def _decoder(self, key: str) -> Decoder:
        """Inputs that are read side by side have one each; those read in turn share one."""
        if key not in self._decoders:
            state = self._progress.decoders.get(key)
            self._decoders[key] = Decoder(self._inputs.zone, self._report, state, self._inputs.write_only)
        return self._decoders[key]

    def _open(self, kind: str, names: list[str]) -> Iterator[tuple[Decoder, Batches]]:
        inputs = self._inputs
        if kind == "path":
            yield from self._files(list_files(names, self._report, inputs.ours))
            return
        for name in names:
            if kind == "url":
                from logmine.inputs.http import Server
                from logmine.inputs.urls import UrlReader

                server = Server(name, inputs.ca_file)
                decoder = self._decoder(server.name)
                yield (
                    decoder,
                    UrlReader(decoder, server, self._progress.servers).read(inputs.follow, inputs.poll_seconds),
                )
            elif kind == "topic":
                from logmine.inputs.topic import TopicReader

                decoder = self._decoder(name)
                reader = TopicReader(decoder, name, inputs.kafka_settings, inputs.kafka_timeout, self._progress.topics)
                yield decoder, reader.read(inputs.follow)
            else:
                decoder = self._decoder(name if inputs.live else "")
                yield decoder, read_open_file(decoder, sys.stdin.buffer, name)

    def _files(self, files: list[File]) -> Iterator[tuple[Decoder, Batches]]:
        self.total_bytes += sum(file.size() for file in files)
        if not (self._resumable or self._inputs.live):
            decoder = self._decoder("")
            yield from ((decoder, read_file(decoder, file, lambda count: self.on_bytes(count))) for file in files)
            return
        by_series = {key: list(members) for key, members in groupby(files, lambda file: series_and_age(file.path)[0])}
        self._track_moves(by_series)
        for series, members in by_series.items():
            decoder = self._decoder(series)
            yield decoder, self._series(decoder, members)

    def _track_moves(self, by_series: dict[str, list[File]]) -> None:
        """What was open in a log goes with it to a new path."""
        from logmine.inputs.follow import holds

        decoders = self._progress.decoders
        for path, mark in self._progress.files.items():
            old = series_and_age(path)[0]
            for new in by_series.keys() - decoders.keys() if old not in by_series else ():
                if old in decoders and any(holds(file, mark) for file in by_series[new]):
                    decoders[new] = decoders.pop(old)

    def _series(self, decoder: Decoder, files: list[File]) -> Batches:
        from logmine.inputs.follow import Follower

        for file in files:
            path = Path(file.path)
            if path.exists() and not path.is_file():
                yield from read_file(decoder, file)
                continue
            newest = file is files[-1]
            follower = Follower(decoder, file, self._progress.files, self._earlier_marks, alone=len(files) == 1)
            try:
                yield from follower.read(follow=self._inputs.follow and newest, growing=newest)
            except InputError as error:
                self._report.fail(error)
            if follower.leaves_open and self._resumable:
                self._left_open.add(decoder)

    def _journal(self, unit: str) -> tuple[Decoder, Batches]:
        from logmine.inputs.journal import read_journal

        decoder = self._decoder(f"journal:{unit}")
        return decoder, read_journal(decoder, unit, self._progress.journals)
