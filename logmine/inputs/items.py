"""What an input yields, and the checkpoints by which it goes on in a later run.

An input moves its checkpoint before it yields what that stands for. So once an item has been decoded, the
checkpoints account for exactly the events made so far.
"""

import time
from collections.abc import Callable, Generator, Mapping
from typing import Any, NamedTuple

from msgspec import Struct, field

from logmine.model.events import Event

# Small enough to stay in the processor's cache through the passes over it.
BLOCK = 1 << 18
POLL_SECONDS = 0.2
MAX_DOCUMENT = 256 << 20

MAX_DEPTH = 64

# `new`, `documents`, `log`, `shipped`, `csv`, `export`, `events`, or the name of the scheduler whose text it is.
Mode = str


class ReadPosition(Struct):
    """How far a stream has been decoded. To resume, it is read again from `offset`."""

    offset: int = 0
    line: int = 0
    mode: Mode = "new"
    skipping: bool = False
    # The header line of a CSV file.
    header: str = ""


class FileCheckpoint(Struct):
    """Knows a file by digests of its first bytes, and of the last ones before `size`."""

    modified_ns: int
    size: int = 0
    head: str = ""
    tail: str = ""
    position: ReadPosition = field(name="place", default_factory=ReadPosition)
    finished: bool = False


class JournalCheckpoint(Struct):
    cursor: str = ""
    # Of journald's last notice that it dropped messages.
    notice_cursor: str = ""
    position: ReadPosition = field(name="place", default_factory=lambda: ReadPosition(mode="log"))


class ServerCheckpoint(Struct):
    # The ids that the last poll found, so that the next writes only what is new.
    seen: set[str] = field(default_factory=set)
    instance: str | None = None
    next_record: int = 0
    # When each recurring entry of an allocation log was last written, in nanoseconds.
    written_at: dict[str, int] = field(default_factory=dict)


class HttpQuirks(NamedTuple):
    """How one scheduler's servers answer, beyond plain HTTP."""

    # A pattern for the routes on which one that does not lead redirects to one that takes the same login.
    leader_routes: str = "(?!)"
    # What an error page means, by words that it holds.
    errors: Mapping[bytes, str] = {}


def only_new(events: list[Event], checkpoint: ServerCheckpoint) -> list[Event]:
    seen, checkpoint.seen = checkpoint.seen, {event.id for event in events}
    return [event for event in events if event.id not in seen]


class Opened(Struct):
    """Starts a stream, or the rest of a `resumed` one. The reader keeps `checkpoint.position` up to date."""

    name: str
    # It lay in a directory or an archive, and may well be nothing of ours.
    found: bool = False
    checkpoint: FileCheckpoint | JournalCheckpoint | None = None
    resumed: bool = False
    # Set by the reader: the rest of the stream need not be read.
    refused: bool = False


class Ended(Struct):
    """No more of the stream will come."""

    broken: bool = False


class Paused(Struct):
    """The stream's writer may have more for the next run. `fresh`: it has just written."""

    size: int
    fresh: bool


class Document(Struct):
    name: str
    content: Any


class Message(NamedTuple):
    partition: int
    offset: int
    value: bytes
    key: bytes | None = None


class Messages(Struct):
    """Saved events or log lines from a topic."""

    name: str
    records: list[Message]


class Poll(Struct):
    """All that a server gave at one time. Most of it may have come before."""

    name: str
    checkpoint: ServerCheckpoint
    # What was fetched, or what makes events of it, given what is remembered of earlier replies.
    content: "list[InputItem] | Callable[[dict[str, Any]], list[Event]]"
    repeats: bool
    # The scheduler that its answer shows to be alive.
    alive: str | None = None
    # Some of what was asked for has failed, so the input does not count as working.
    is_partial: bool = False


# A float is the seconds just spent with nothing to read. None: an answer is on its way.
InputItem = bytes | Opened | Ended | Paused | Document | Messages | Poll | float | None
InputItems = Generator[InputItem, None, None]


def pause(seconds: float) -> InputItems:
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        time.sleep(min(left, POLL_SECONDS))
        yield POLL_SECONDS
