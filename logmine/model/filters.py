"""Which events to write or show."""

import re
import shlex
from collections.abc import Iterable
from datetime import datetime, tzinfo
from difflib import get_close_matches
from fnmatch import translate
from functools import lru_cache

from msgspec import Struct

from logmine.errors import SettingError
from logmine.model.events import EVENT_TYPES, Event, Rejection
from logmine.model.reasons import CATEGORY
from logmine.model.time import find_zone, instant, parse_moment


class Filter(Struct, frozen=True):
    types: tuple[str, ...] = ("rejection",)
    apps: tuple[str, ...] = ()
    reasons: tuple[str, ...] = ()
    # Nanoseconds; both ends are included.
    since: int | None = None
    until: int | None = None

    def apply(self, events: list[Event]) -> list[Event]:
        types = self.types
        events = [event for event in events if event.type in types]
        if self.apps:
            events = [event for event in events if self.has_app(event.app_id, getattr(event, "app_candidates", ()))]
        if self.reasons:
            events = [event for event in events if type(event) is not Rejection or self.has_reason(event.reasons)]
        if self.since is not None or self.until is not None:
            events = [event for event in events if self.overlaps(event.time, event.time)]
        return events

    @property
    def takes_every_rejection(self) -> bool:
        return Rejection.type in self.types and self == Filter(self.types)

    def has_app(self, app_id: str | None, candidates: Iterable[str] = ()) -> bool:
        if not self.apps:
            return True
        return any(map(_app_pattern(self.apps).match, candidates if app_id is None else (app_id,)))

    def has_reason(self, reasons: Iterable[str]) -> bool:
        return not self.reasons or any(reason in self.reasons for reason in reasons)

    def overlaps(self, first: str | None, last: str | None) -> bool:
        """Return whether a stretch of time reaches into the period. What has no time cannot be ruled out."""
        start, end = instant(first) or None, instant(last) or None
        too_early = self.since is not None and end is not None and end < self.since
        return not too_early and not (self.until is not None and start is not None and start > self.until)


@lru_cache(maxsize=256)
def _app_pattern(globs: tuple[str, ...]) -> re.Pattern[str]:
    """Compile the globs of --app. An id can start with a slash, which people leave out."""
    return re.compile("|".join("/?" + translate(glob) for glob in globs))


def _known(typed: str, names: Iterable[str], what: str) -> str:
    spellings = {name.lower(): name for name in names}
    if typed.lower() in spellings:
        return spellings[typed.lower()]
    close = get_close_matches(typed.lower(), spellings, n=1)
    advice = f"did you mean {spellings[close[0]]}?" if close else f"choose from {', '.join(spellings.values())}"
    raise SettingError(f"unknown {what} {typed!r}; {advice}")


def as_list(values: str | Iterable[str]) -> list[str]:
    return [values] if isinstance(values, str) else list(values)


def make_filter(
    types: str | Iterable[str] = (),
    apps: str | Iterable[str] = (),
    reasons: str | Iterable[str] = (),
    since: str | datetime | None = None,
    until: str | datetime | None = None,
    zone: str | tzinfo | None = None,
) -> Filter:
    """Return a filter from what people type. Raises SettingError."""
    chosen = [_known(name, (*EVENT_TYPES, "all"), "type") for typed in as_list(types) for name in typed.split(",")]
    named = [_known(name, CATEGORY, "reason") for typed in as_list(reasons) for name in typed.split(",")]
    start, end = (None if typed is None else int(parse_moment(typed, find_zone(zone))) for typed in (since, until))
    if start is not None and end is not None and start > end:
        raise SettingError("--since is later than --until")
    return Filter(
        EVENT_TYPES if "all" in chosen else (*chosen,) or ("rejection",), (*as_list(apps),), (*named,), start, end
    )


Typed = dict[str, list[str]]


def check_same_filters(then: Typed | None, now: Typed, what: str, remedy: str) -> None:
    """Raise SettingError if the filters have changed, since what one has passed over another would never get."""
    if then is not None and then != now:
        said = " ".join(f"{flag} {shlex.quote(value)}" for flag, values in sorted(then.items()) for value in values)
        raise SettingError(f"{what} was made with other filters ({said}); give the same, or {remedy}")
