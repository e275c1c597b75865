"""Log lines on a Kafka topic, which keeps their order only within each partition."""

from collections.abc import Iterator

from msgspec import Struct

from logmine.decoding.unwrapping import Unwrapper
from logmine.inputs.items import Message
from logmine.logs.blocks import FIRST_LINE
from logmine.logs.envelopes import read_envelope
from logmine.logs.patterns import lazy_pattern
from logmine.logs.shippers.entries import Entry
from logmine.logs.shippers.nesting import is_part_of_record, stands_alone
from logmine.logs.shippers.rotation import UNSENT_BYTES
from logmine.model.events import Source

_MOST_STREAMS = 10_000
# After so many lines in one partition, a stream has only moved there, as when partitions are added.
_SETTLED_AFTER = 1_000
# A key that is a number or an id differs for each message, and names no writer.
_NAMES_A_WRITER = lazy_pattern(rb"(?![\da-f-]+$)[\w.:/@-]{1,100}|\d+(?:\.\d+){3}")
_SPREAD = (
    "the lines of {} are spread over partitions, so their order is not sure, and records that depend on it are cut or "
    "left out; have the shipper key its messages by host"
)


class TopicStream(Struct):
    """What is known of one writer's lines. A state file holds it."""

    partition: int
    # How many more lines must come in that partition before their order is trusted again.
    doubted: int = 0
    # The shipper's offset after the last line that was read.
    next_offset: int | None = None
    has_warned: bool = False


def _entries(unwrapper: Unwrapper, message: Message) -> Iterator[tuple[str, Entry]]:
    """Yield the entries of a message, each with the name of its writer."""
    text = message.value.decode(errors="replace").replace("\0", "").replace("\r\n", "\n")
    source = Source(f"{unwrapper.name}[{message.partition}]@{message.offset}")
    for each in unwrapper.message(text, source):
        entry = Entry(each) if isinstance(each, str) else each
        host = read_envelope(entry.message).origin.host or entry.host
        if not host and entry.stream is None and not entry.writer:
            # Nothing in the line names its writer.
            is_named = message.key and _NAMES_A_WRITER.fullmatch(message.key)
            entry.stream = message.key.decode() if message.key and is_named else f"partition-{message.partition}"
        yield f"{host or '-'} {entry.origin}", entry


def topic_entries(unwrapper: Unwrapper, messages: list[Message], streams: dict[str, TopicStream]) -> list[Entry]:
    """Return the entries of these messages, without the lines whose place in their record is unknown."""
    found: list[tuple[str, Entry]] = []
    spread: dict[str, list[Entry]] = {}
    for message in messages:
        for writer, entry in _entries(unwrapper, message):
            stream = streams.get(writer) or streams.setdefault(writer, TopicStream(message.partition))
            if stream.partition != message.partition:
                stream.partition, stream.doubted = message.partition, _SETTLED_AFTER
            if stream.doubted:
                stream.doubted -= 1
                spread[writer] = []
            found.append((writer, entry))
    entries = []
    for writer, entry in found:
        if writer in spread:
            spread[writer].append(entry)
        else:
            entries.append(entry)
            streams[writer].next_offset = _offset_after(entry)
    for writer, own in spread.items():
        own.sort(key=lambda entry: (entry.time or 0, entry.order or 0))
        entries += [entry for entry in own if _is_safe(entry, writer, streams[writer], unwrapper)]
    for writer in list(streams)[: max(len(streams) - _MOST_STREAMS, 0)]:
        del streams[writer]
    return entries


def _offset_after(entry: Entry) -> int | None:
    return None if entry.order is None else entry.order + len(entry.message.encode(errors="replace"))


def _is_safe(entry: Entry, writer: str, stream: TopicStream, unwrapper: Unwrapper) -> bool:
    """Say whether a line of a spread stream can be read: it stands alone, or its offset shows that it comes next."""
    is_next = False
    if entry.order is not None:
        is_next = not entry.order or stream.next_offset is None or 0 <= entry.order - stream.next_offset <= UNSENT_BYTES
    has_header, is_part = FIRST_LINE.search(entry.message), is_part_of_record(entry.message)
    if not is_next and (has_header or is_part) and not stream.has_warned:
        stream.has_warned, host = True, writer.partition(" ")[0]
        unwrapper.incomplete("spread", _SPREAD.format("one writer" if host == "-" else host))
    if is_next or (has_header and entry.order is not None):
        stream.next_offset = _offset_after(entry)
        return True
    return stands_alone(entry.message)
