"""What logmine asks of a scheduler. docs/architecture.md shows how to add one.

Every run loads each scheduler's class, so its methods import the rest of its folder when they are called.
"""

from collections.abc import Callable, Iterable, Mapping
from datetime import tzinfo
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

import msgspec

from logmine.inputs.items import HttpQuirks, InputItems
from logmine.model.events import ClusterObject, Definition, Event, Source
from logmine.model.terms import POD_TERMS, Terms
from logmine.model.time import Instant
from logmine.run_report import RunReport, Totals
from logmine.schedulers.shared.bundling import Bundler

if TYPE_CHECKING:
    from logmine.cluster.state import Retention
    from logmine.inputs.http import Fetch
    from logmine.inputs.sessions import Poller, ServerSession
    from logmine.schedulers.shared.state import SchedulerState

T = TypeVar("T")
# What the readers keep from one reply to the next, by scheduler. A state file holds it.
ReaderState = dict[str, Any]


def load_state(reader_state: ReaderState, name: str, kind: type[T]) -> T:
    """Return one scheduler's part of the state as its own type, and keep it there in that form."""
    reader_state[name] = kept = msgspec.convert(reader_state.get(name, {}), kind, str_keys=True)
    return kept


class Setting(NamedTuple):
    """A key of `fit --set`. `read` raises ValueError."""

    expected: str
    read: Callable[[str], Any]


# Reads a document straight from its bytes.
LargeReader = Callable[[Any, Source, ReaderState, RunReport], list[Event]]


class TextOutput(NamedTuple):
    """How a command's output is noticed inside a log, where it is not read."""

    # The pattern is tried only on text that has one of the markers.
    markers: tuple[str, ...]
    pattern: str
    advice: str


class BlockReader(Protocol):
    """Takes whole lines of a text that is neither JSON nor a log."""

    def feed(self, text: str, name: str, line: int) -> list[Event]: ...

    def flush(self, ended: bool) -> list[Event]: ...


class Scheduler(Protocol):
    name: str
    title: str
    # For messages that say what logmine reads.
    reads: str
    # What to give for the hosts, and for the apps that wait.
    shows_hosts: str = "its nodes"
    shows_waits: str = "its applications"
    hosts_heading: str = "Nodes, inferred"
    terms: Terms = POD_TERMS
    # Of the inputs that `read_cluster` takes, such as `kube` for kube://.
    scheme: str | None = None
    # A stretch of log that has one of these goes to `read_log`.
    log_markers: tuple[str, ...] = ()
    # A pattern for what follows the first brace of its replies, by which one is noticed inside a log.
    reply_start: str = "(?!)"
    # A pattern for a command in its notes that is too long to be wrapped as prose.
    long_command: str = "(?!)"
    # Its lists have every app that runs, and not only those that have waited.
    lists_healthy_apps: bool = False
    # What it calls the part of a cluster that one team's apps are in.
    group_word: str = "group"
    text_output: TextOutput | None = None
    http_quirks: HttpQuirks = HttpQuirks()

    def read_document(
        self, document: Any, source: Source, reader_state: ReaderState, report: RunReport
    ) -> list[Event] | None:
        """Return the events of a JSON document, or None if it is not this scheduler's."""

    def large_reader(self, head: bytes) -> LargeReader | None:
        """Return a reader for a document that begins so, and may be too large to load whole."""
        return None

    def text_reader(self, first_line: bytes | None, reader_state: ReaderState, report: RunReport) -> BlockReader | None:
        """Return a reader for a text that begins with this line, or with None for one that is resumed."""
        return None

    def unsupported_format_hint(self, line: bytes) -> str | None:
        """Return what to give instead, if the line heads a table that leaves out too much to be read."""
        return None

    def read_log(
        self, text: str, source: Source, zone: str | tzinfo | None, reader_state: ReaderState, report: RunReport
    ) -> list[Event]:
        """Return the events of whole lines, each a record. `source` has the number of the line before them."""
        return []

    def read_cluster(self, name: str, report: RunReport, follow: bool) -> InputItems:
        yield from ()

    def live_name(self, typed: str) -> str:
        """Return the name of what this live input reads, as its events have it."""
        return typed

    def own_namespace(self, name: str) -> str | None:
        """Return the namespace in which the user of this live input works by default."""
        return None

    def group_of(self, app_id: str) -> str | None:
        """Return the group or namespace that an app's id shows."""
        return None

    def new_state(self, retention: "Retention") -> "SchedulerState": ...

    def settings(self) -> Mapping[str, Setting]:
        return {}

    def in_namespace(self, event: Definition | ClusterObject, namespace: str | None) -> Definition | ClusterObject:
        """Return a part of a manifest as it is applied in this namespace."""
        return event

    def check(self, definition: Definition) -> None:
        """Raise InputError if the scheduler would refuse the definition."""
        return

    def poller_for_url(self, session: "ServerSession") -> "Poller | None":
        """Return a poller if the URL alone shows that the server is this scheduler's."""
        return None

    def probe_server(self, session: "ServerSession") -> "Fetch[Poller | None]":
        """Ask the server, and return a poller if it is this scheduler's."""
        yield from ()
        return None

    def leaders(self, events: list[Event]) -> Iterable[tuple[Instant, str, str]]:
        """Return the time, kind and name of each process that was in charge. Two at once are two clusters."""
        return ()


class TextReader(Protocol):
    """Turns whole lines of a log into events."""

    @property
    def last_line(self) -> int: ...

    def feed(self, text: str, name: str, line: int) -> list[Event]: ...

    def next_input(self, lines_read: int) -> None: ...

    def end_records(self, torn_line: int) -> list[Event]: ...


class LogReader(TextReader, Protocol):
    """A reader of a log whose state can be saved, so that a log can be resumed or cut into pieces."""

    def state(self, line: int) -> Any: ...

    def flush(self) -> list[Event]: ...

    def skim(self, text: str, name: str, line: int) -> None: ...

    def unfinished_size(self) -> int: ...

    def expects_more(self) -> bool: ...


class Thinned(NamedTuple):
    """The lines that are left of a block, and about how many records the block had."""

    lines: bytes
    records: int


class LogFormat(Protocol):
    """What the decoder needs of the scheduler whose multi-line log is read from syslog and the journal."""

    def reader(
        self, zone: str | tzinfo | None, report: RunReport, state: Any, bundler: Bundler | None = None
    ) -> LogReader: ...

    def stateful_lines(self, text: str) -> str:
        """Return the few lines that change a reader's state for what follows."""

    def thinned(self, lines: bytes) -> Thinned:
        """Drop most lines that `stateful_lines` would, and far faster. These are whole lines, not yet decoded."""

    def why_no_events(self, totals: Totals) -> str:
        """Return the likely reason why a log gave no events."""

    def to_stored(self, decoder: dict[str, Any]) -> None:
        """Rewrite a decoder's state into the form of a state file."""

    def from_stored(self, decoder: dict[str, Any], version: int) -> None: ...
