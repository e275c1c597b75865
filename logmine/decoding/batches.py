"""From what one input yields to batches of events."""

from collections.abc import Iterable, Iterator

from logmine.decoding.decoder import Decoder, Unsupported
from logmine.errors import InputError
from logmine.events import Event, Source
from logmine.inputs.arrivals import Arrival, Document, Ended, Messages, Opened, Paused, Poll, YunikornReplies

# After this long without a word from Marathon, what is open is written.
QUIET_SECONDS = 2.0


def decode(decoder: Decoder, arrivals: Iterable[Arrival]) -> Iterator[list[Event] | float]:
    """One batch for each arrival, or the seconds that were spent with nothing to read."""
    opened = Opened("")
    for arrival in arrivals:
        events: list[Event] = []
        if isinstance(arrival, bytes | Ended):
            events = _from_stream(decoder, opened, arrival)
        elif isinstance(arrival, float):
            yield arrival
            continue
        elif isinstance(arrival, Opened):
            opened = arrival
            if opened.mark and opened.resumed:
                decoder.resume(opened.name, opened.mark.place)
            else:
                decoder.start(opened.name, opened.found, opened.mark.place.offset if opened.mark else 0)
        elif isinstance(arrival, Messages):
            decoder.report.tally.lines += len(arrival.records)
            for partition, offset, value in arrival.records:
                events += decoder.read_event(value, f"{arrival.name}[{partition}]@{offset}")
        elif isinstance(arrival, Document):
            events = decoder.read_document(arrival.content, arrival.name)
        elif isinstance(arrival, Poll):
            events = _from_poll(decoder, arrival)
        elif isinstance(arrival, Paused):
            decoder.pause(arrival.size, arrival.fresh)
        yield events


def _from_stream(decoder: Decoder, opened: Opened, arrival: bytes | Ended) -> list[Event]:
    if opened.refused:
        return []
    try:
        events = decoder.feed(arrival) if isinstance(arrival, bytes) else decoder.end_input()
    except Unsupported as error:
        opened.refused = True
        if opened.found:
            decoder.report.warn("skipped", f"{error}; skipped")
        else:
            decoder.report.fail(error)
        return []
    if opened.mark:
        opened.mark.place = decoder.place()
    return events


def _from_poll(decoder: Decoder, poll: Poll) -> list[Event]:
    from logmine.decoding.polls import only_new, read_yunikorn_poll
    from logmine.yunikorn.context import Context

    report = decoder.report
    try:
        if isinstance(poll.content, YunikornReplies):
            context = Context(decoder.documents.yunikorn, Source(poll.name), report)
            events = read_yunikorn_poll(poll.content, context, poll.mark)
        else:
            found = [event for batch in decode(decoder, poll.content) if isinstance(batch, list) for event in batch]
            events = only_new(found + decoder.flush(), poll.mark)
    except InputError as error:
        named = InputError(f"{poll.name}: {error}")
        if not poll.repeats or report.health[poll.name].read_at is None:
            raise named from None
        report.retrying(poll.name, named)
        return []
    report.reached(poll.name)
    return events


def flushing_when_quiet(
    decoder: Decoder, arrivals: Iterable[Arrival], name: str = "-", sharers: int = 1
) -> Iterator[tuple[list[Event], bool]]:
    """Each batch, and whether the input is idle. A failure is reported, and ends it.

    Only time spent waiting for input counts as quiet, so a slow output changes nothing.
    `sharers` inputs wait in turn, and each sees its share of that time.
    """
    report = decoder.report
    quiet, activity = 0.0, decoder.activity()
    try:
        for batch in decode(decoder, _noting_reads(decoder, arrivals, name)):
            if isinstance(batch, list):
                yield batch, False
                continue
            if activity != (activity := decoder.activity()):
                quiet = 0.0
            was_quiet, quiet = quiet >= QUIET_SECONDS, quiet + batch * sharers
            yield decoder.flush() if quiet >= QUIET_SECONDS and not was_quiet else [], True
    except InputError as error:
        report.lost(name, str(error))
        report.fail(error)


def _noting_reads(decoder: Decoder, arrivals: Iterable[Arrival], name: str) -> Iterator[Arrival]:
    for arrival in arrivals:
        if isinstance(arrival, bytes):
            decoder.report.reached(name)
        yield arrival
