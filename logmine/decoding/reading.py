"""Reads all the inputs of one run as one series of batches."""

import os
import re
import sys
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from datetime import tzinfo
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Struct, field

from logmine.decoding.decoder import Decoder, DecoderState, flushing_when_quiet
from logmine.inputs.items import POLL_SECONDS, FileCheckpoint, InputItems, JournalCheckpoint, ServerCheckpoint
from logmine.inputs.paths import File, list_files, printable, read_file
from logmine.inputs.rotation import series_and_age
from logmine.inputs.streams import read_open_file
from logmine.logs.shippers.table import NO_FIELDS, Fields
from logmine.model.events import Event
from logmine.model.filters import Typed
from logmine.run_report import Health, RunReport
from logmine.schedulers.registry import SCHEDULERS
from logmine.schedulers.shared.bundling import Bundler
from logmine.storage.files import AnyPath

if TYPE_CHECKING:
    from logmine.inputs.follow import EarlierCheckpoints

# How long one busy live input may keep the others waiting.
_TURN_SECONDS = 0.5
_LISTING_SECONDS = 1.0
# The kinds of input that are asked how things stand.
SERVER_KINDS = ("url", "cluster")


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
    ours: frozenset[AnyPath] = frozenset()
    header_file: Path | None = None
    # Unless None, a server is also asked where these and the waiting apps run.
    tasks_of: Sequence[str] | None = None
    # Every URL of the run is on one host, which then gets the credentials without asking for them.
    has_one_host: bool = False
    fields: Fields = NO_FIELDS

    @property
    def live(self) -> bool:
        return self.follow or bool(self.units)


def kind_of(name: str) -> str:
    """Return `url`, `cluster`, `topic`, `stdin` or `path`."""
    scheme = name.partition("://")[0].lower() if "://" in name else ""
    if any(scheme == each.scheme for each in SCHEDULERS.values()):
        return "cluster"
    return {"http": "url", "https": "url", "kafka": "topic"}.get(scheme, "stdin" if name == "-" else "path")


def has_one_host(names: Iterable[str]) -> bool:
    """Say whether the URLs among these all have the same host and port."""
    authorities = [re.split(r"[/?#]", name.partition("://")[2])[0] for name in names if kind_of(name) == "url"]
    return len({each.rpartition("@")[2].lower() for each in authorities}) == 1


class Progress(Struct):
    """How far each input has been read, and what is open there. A state file holds this."""

    decoders: dict[str, DecoderState] = field(default_factory=dict)
    files: dict[str, FileCheckpoint] = field(default_factory=dict)
    journals: dict[str, JournalCheckpoint] = field(default_factory=dict)
    servers: dict[str, ServerCheckpoint] = field(default_factory=dict)
    topics: dict[str, dict[int, int]] = field(default_factory=dict)
    # What the runs so far have let through, and where to. None if that was not noted.
    filters: Typed | None = None
    output: str | None = None
    topic: str | None = None
    # By which a topic that was made anew is known.
    topic_ids: dict[str, str] = field(default_factory=dict)


class _Source(NamedTuple):
    decoder: Decoder
    items: InputItems
    name: str


def _by_series(files: list[File]) -> dict[str, list[File]]:
    return {key: list(members) for key, members in groupby(files, lambda file: series_and_age(file.key)[0])}


class Reading:
    """Reads all inputs. With `progress`, it starts where that says, and keeps it up to date."""

    def __init__(
        self, inputs: Inputs, report: RunReport, progress: Progress | None = None, bundler: Bundler | None = None
    ) -> None:
        self._bundler = bundler
        self._inputs = inputs
        self._report = report
        self._resumable = progress is not None
        self._progress = progress or Progress()
        self._earlier_checkpoints = dict(self._progress.files)
        self._decoders: dict[str, Decoder] = {}
        # The source of each rotated series, and the age of the file that it follows.
        self._series: dict[str, tuple[_Source, tuple[int, ...]]] = {}
        self.on_bytes: Callable[[int], object] = lambda count: None
        self.total_bytes = 0
        # Whether the last batch was empty because there is nothing to read just now.
        self.idle = False
        self._sources = [
            source for kind, names in groupby(inputs.names, kind_of) for source in self._open(kind, [*names])
        ]
        self._sources += map(self._journal, inputs.units)
        self._folders = [name for name in inputs.names if inputs.follow and os.path.isdir(name)]  # noqa: PTH112
        report.health |= {source.name: Health() for source in self._sources}
        # The inputs whose old content is still being read. A server tells only of the present.
        self.behind = {each.name for each in self._sources if kind_of(each.name) not in SERVER_KINDS}

    def batches(self) -> Generator[list[Event], None, None]:
        """Yield batches of events, at least every fraction of a second."""
        sharers = len(self._sources) if self._inputs.live else 1
        turns = deque(self._batches_of(source, sharers) for source in self._sources)
        listing_due = time.monotonic() + _LISTING_SECONDS
        try:
            while turns or self._folders:
                if self._folders and time.monotonic() > listing_due:
                    turns += [self._batches_of(source, len(turns) + 1) for source in self._new_files()]
                    listing_due = time.monotonic() + _LISTING_SECONDS
                if not turns:
                    time.sleep(POLL_SECONDS)
                    self.idle = True
                    yield []
                    continue
                turn, turn_ends = turns.popleft(), time.monotonic() + _TURN_SECONDS
                for events, self.idle in turn:
                    yield events
                    if self._inputs.live and (self.idle or time.monotonic() > turn_ends):
                        turns.append(turn)
                        break
        finally:
            for each in self._sources:
                each.items.close()

    def _batches_of(self, source: _Source, sharers: int) -> Iterator[tuple[list[Event], bool]]:
        for events, is_idle in flushing_when_quiet(*source, sharers):
            if is_idle:
                self.behind.discard(source.name)
            yield events, is_idle
        self.behind.discard(source.name)

    def flush(self) -> list[Event]:
        ending = [each for each in self._decoders.values() if not (each.leaves_open and self._resumable)]
        return [event for each in ending for event in each.flush()]

    @property
    def can_checkpoint(self) -> bool:
        """Say whether `progress` fits the events so far. It does not while a sorted input is half read."""
        return not any(each.is_draining for each in self._decoders.values())

    def progress(self) -> Progress:
        """Return a view of the live state, to be serialised at once."""
        self._progress.decoders |= {key: decoder.state() for key, decoder in self._decoders.items()}
        return self._progress

    def _decoder(self, key: str) -> Decoder:
        """Return the decoder of this key. Inputs read side by side have one each; those read in turn share one."""
        if key not in self._decoders:
            state = self._progress.decoders.get(key)
            self._decoders[key] = Decoder(self._inputs.zone, self._report, state, self._bundler, self._inputs.fields)
        return self._decoders[key]

    def _open(self, kind: str, names: list[str]) -> Iterator[_Source]:
        inputs, report, progress = self._inputs, self._report, self._progress
        if kind == "path":
            yield from self._files(list_files(names, report, inputs.ours))
            return
        for name in names:
            if kind == "url":
                from logmine.decoding.servers import read_server
                from logmine.inputs.http import Server
                from logmine.inputs.sessions import ServerSession

                http_quirks = [each.http_quirks for each in SCHEDULERS.values()]
                server = Server(name, inputs.ca_file, inputs.header_file, http_quirks, inputs.has_one_host)
                checkpoint = progress.servers.setdefault(server.name, ServerCheckpoint())
                session = ServerSession(report, server, checkpoint, inputs.follow, inputs.tasks_of)
                yield _Source(self._decoder(server.name), read_server(session, inputs.poll_seconds), server.name)
            elif kind == "cluster":
                owner = next(each for each in SCHEDULERS.values() if name.lower().startswith(f"{each.scheme}://"))
                yield _Source(self._decoder(name), owner.read_cluster(name, report, inputs.follow), name)
            elif kind == "topic":
                from logmine.inputs.topic import TopicReader

                offsets = progress.topics.setdefault(name, {})
                topic = TopicReader(report, name, inputs.kafka_settings, offsets, progress.topic_ids)
                yield _Source(self._decoder(name), topic.read(inputs.follow, inputs.kafka_timeout), name)
            else:
                yield _Source(self._decoder(name if inputs.live else ""), read_open_file(sys.stdin.buffer, name), name)

    def _files(self, files: list[File]) -> Iterator[_Source]:
        self.total_bytes += sum(file.size() for file in files)
        if not (self._resumable or self._inputs.live):
            for file in files:
                items = read_file(self._report, file, lambda count: self.on_bytes(count))
                yield _Source(self._decoder(""), items, file.name)
            return
        from logmine.inputs.follow import EarlierCheckpoints

        by_series, earlier = _by_series(files), EarlierCheckpoints(self._earlier_checkpoints)
        self._track_moves(by_series, earlier)
        for series, members in by_series.items():
            yield self._follow(series, members, earlier)

    def _follow(self, series: str, members: list[File], earlier: "EarlierCheckpoints") -> _Source:
        from logmine.inputs.series import read_series

        checkpoints, follow = self._progress.files, self._inputs.follow
        items = read_series(self._report, members, checkpoints, earlier, follow, from_oldest=self._resumable)
        source = _Source(self._decoder(series), items, members[-1].name)
        self._series[series] = source, series_and_age(members[-1].key)[1]
        return source

    def _new_files(self) -> Iterator[_Source]:
        """Yield the logs that have appeared in a followed directory: new ones, or the next of those named by date."""
        from logmine.inputs.follow import EarlierCheckpoints

        for series, members in _by_series(list_files(self._folders, RunReport(), self._inputs.ours)).items():
            followed, age = self._series.get(series, (None, ()))
            if series_and_age(members[-1].key)[1] <= age:
                continue
            if followed:
                followed.items.close()
                self._sources.remove(followed)
                self._report.health.pop(followed.name, None)
            self._sources.append(self._follow(series, members, EarlierCheckpoints(self._progress.files)))
            yield self._sources[-1]

    def _track_moves(self, by_series: dict[str, list[File]], earlier: "EarlierCheckpoints") -> None:
        """Move a decoder's state to the new path of a log that was renamed."""
        decoders = self._progress.decoders
        for new in [series for series in by_series if series not in decoders] if decoders else ():
            for path in (path for file in by_series[new] for path in earlier.paths_of(Path(file.path))):
                if (old := series_and_age(path)[0]) not in by_series and old in decoders and new not in decoders:
                    decoders[new] = decoders.pop(old)

    def _journal(self, unit: str) -> _Source:
        from logmine.inputs.journal import read_journal

        name = f"journal:{printable(unit)}"
        checkpoint = self._progress.journals.setdefault(printable(unit), JournalCheckpoint())
        return _Source(self._decoder(name), read_journal(self._report, name, unit, checkpoint), name)
