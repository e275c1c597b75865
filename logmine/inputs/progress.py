"""How far each input has been read. With the decoders' own state, this is what a state file holds."""

from collections.abc import Generator

from msgspec import Struct, field

from logmine.decoding.decoder import DecoderState, Place
from logmine.events import Event

# What reading yields: events, or the seconds just spent waiting for more.
# At each yield, the progress accounts for exactly the events yielded so far.
Batches = Generator[list[Event] | float, None, None]

POLL_SECONDS = 0.2


class FileMark(Struct):
    """Knows a file by digests of its first bytes, and of the last ones before `size`."""

    modified_ns: int
    size: int = 0
    head: str = ""
    tail: str = ""
    place: Place = field(default_factory=Place)
    finished: bool = False


class JournalMark(Struct):
    cursor: str
    line: int


class ServerMark(Struct):
    # The ids that the last poll found, so that the next writes only what is new.
    seen: set[str] = field(default_factory=set)
    instance: str | None = None
    next_record: int = 0
    # When each recurring entry of an allocation log was last written, in nanoseconds.
    written_at: dict[str, int] = field(default_factory=dict)


class Progress(Struct):
    decoders: dict[str, DecoderState] = field(default_factory=dict)
    files: dict[str, FileMark] = field(default_factory=dict)
    journals: dict[str, JournalMark] = field(default_factory=dict)
    servers: dict[str, ServerMark] = field(default_factory=dict)
    topics: dict[str, dict[int, int]] = field(default_factory=dict)
