"""Makes the notice that says what a list holds. An answer needs it to tell what is gone from what was left out."""

from collections.abc import Sequence

from msgspec.structs import force_setattr, replace

from logmine.model.events import LISTING, Event, Extent, Notice, Source, notice


def listing(scheduler: str, source: Source, time: str | None, extent: Extent) -> Notice:
    """Return the notice for a list whose events may have been sent before, as a polled server's are."""
    return notice(LISTING, source, (scheduler, time, extent), scheduler=scheduler, time=time, extent=extent)


def as_snapshot(
    events: Sequence[Event], scheduler: str, source: Source, time: str | None, extent: Extent
) -> list[Event]:
    """Return a saved list's events and its notice, tied together by the notice's id.

    `source` must be the source of these events and of no others, since it is marked in place.
    """
    own = [event.id for event in events if event.source is source]
    extent = replace(extent, events=len(set(own)))
    closing = notice(LISTING, source, (scheduler, time, extent, own), scheduler=scheduler, time=time, extent=extent)
    # The id depends on the events, and making 150,000 of them a second time would be slow.
    force_setattr(source, "snapshot", closing.id)
    return [*events, closing]
