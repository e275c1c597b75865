"""What logmine asks of a scheduler. docs/architecture.md shows how to add one.

Every run loads each scheduler's class, so its methods import the rest of its folder when they are called.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping
from datetime import tzinfo
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

import msgspec

from logmine.inputs.arrivals import Arrivals, Manners
from logmine.model.events import Definition, Event, Source
from logmine.model.terms import POD_TERMS, Terms
from logmine.model.time import Instant
from logmine.run_report import Report, Totals
from logmine.schedulers.shared.splicing import Splicer

if TYPE_CHECKING:
    from logmine.cluster.state import Retention
    from logmine.inputs.http import Fetch
    from logmine.inputs.visits import Poller, Visit
    from logmine.schedulers.shared.tracker import Tracker

T = TypeVar("T")
# What one reply teaches about the next, by scheduler. A state file holds it.
Memory = dict[str, Any]


def recall(memory: Memory, name: str, kind: type[T]) -> T:
    memory[name] = kept = msgspec.convert(memory.get(name, {}), kind, str_keys=True)
    return kept


class Setting(NamedTuple):
    """A key of `fit --set`. `read` raises ValueError."""

    expected: str
    read: Callable[[str], Any]


# Reads a document straight from its bytes.
LargeReader = Callable[[Any, Source, Memory, Report], list[Event]]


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
    log_clues: tuple[str, ...] = ()
    # A pattern for what follows the first brace of its replies, by which one is noticed inside a log.
    reply_start: str = "(?!)"
    text_output: TextOutput | None = None
    manners: Manners = Manners()

    def read_document(self, document: Any, source: Source, memory: Memory, report: Report) -> list[Event] | None:
        """None if the JSON is not this scheduler's."""

    def large_reader(self, head: bytes) -> LargeReader | None:
        """For a document that begins so, and may be too large to load whole."""
        return None

    def text_reader(self, first_line: bytes | None, memory: Memory, report: Report) -> BlockReader | None:
        """For a text that begins with this line, or that an earlier run found to be this scheduler's."""
        return None

    def objection(self, line: bytes) -> str | None:
        """To a line that heads a table which leaves out too much to be read."""
        return None

    def read_log(
        self, text: str, source: Source, zone: str | tzinfo | None, memory: Memory, report: Report
    ) -> list[Event]:
        """Whole lines, each a record. `source` has the number of the line before them."""
        return []

    def read_cluster(self, name: str, report: Report, follow: bool) -> Arrivals:
        yield from ()

    def tracker(self, retention: "Retention") -> "Tracker": ...

    def settings(self) -> Mapping[str, Setting]:
        return {}

    def check(self, definition: Definition) -> None:
        """Raises InputError for one that the scheduler would refuse."""
        return

    def by_address(self, visit: "Visit") -> "Poller | None":
        """How to poll a server whose URL shows that it is this scheduler's."""
        return None

    def by_asking(self, visit: "Visit") -> "Fetch[Poller | None]":
        yield from ()
        return None

    def leaders(self, events: list[Event]) -> Iterable[tuple[Instant, str, str]]:
        """When a process of some kind and name was in charge. Two at once are two clusters."""
        return ()


class TextReader(Protocol):
    """Takes whole lines."""

    @property
    def last_line(self) -> int: ...

    def feed(self, text: str, name: str, line: int) -> list[Event]: ...

    def next_input(self, lines_read: int) -> None: ...

    def end_records(self, torn_line: int) -> list[Event]: ...


class LogReader(TextReader, Protocol):
    """Its work can be saved, and cut into pieces."""

    def state(self, line: int) -> Any: ...

    def flush(self) -> list[Event]: ...

    def skim(self, text: str, name: str, line: int) -> None: ...

    def unfinished_size(self) -> int: ...

    def expects_more(self) -> bool: ...


class LogFormat(Protocol):
    """Of the scheduler whose multi-line log is read from syslog and the journal."""

    def reader(
        self, zone: str | tzinfo | None, report: Report, state: Any, splicer: Splicer | None = None
    ) -> LogReader: ...

    def lasting_lines(self, text: str) -> str:
        """The few that a reader must see, to be ready for what follows."""

    def only_speaker(self, text: str) -> Hashable:
        """The same for two stretches of which the later makes the earlier moot. None if something in it lasts."""

    def why_no_events(self, totals: Totals) -> str:
        """Of a log that gave none."""

    def to_stored(self, decoder: dict[str, Any]) -> None:
        """Respell a decoder's state for a state file."""

    def from_stored(self, decoder: dict[str, Any], version: int) -> None: ...
