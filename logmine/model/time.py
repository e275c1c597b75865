"""Instants and spans: as events spell them, as people type them and as reports show them."""

import re
import warnings
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import Annotated

import msgspec

from logmine.errors import SettingError

SECOND = 10**9
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NAIVE_EPOCH = _EPOCH.replace(tzinfo=None)
_FRACTION = re.compile(r"[.,](\d+)")
_UNITS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1}
_SPAN_PART = r"(\d{1,9}(?:\.\d+)?) ?(w(?:eeks?)?|d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?) ?"
_SPAN = re.compile(rf"-?(?:{_SPAN_PART})+(?:ago)?")
_DAYS_BACK = {"today": 0, "yesterday": 1}


def format_time(nanoseconds: int, digits: int = 3) -> str | None:
    """Return an instant as RFC 3339 in UTC, or None if the calendar cannot hold it."""
    seconds, fraction = divmod(nanoseconds, SECOND)
    try:
        moment = _EPOCH + timedelta(seconds=seconds)
    except OverflowError:
        return None
    return f"{moment.isoformat()[:19]}.{f'{fraction:09}'[:digits]}Z"


def to_nanoseconds(time: str | None) -> int | None:
    """Return the exact instant of an RFC 3339 time, or None if the text is no such time."""
    if time is None:
        return None
    try:
        moment = datetime.fromisoformat(time)
        since_epoch = moment - (_EPOCH if moment.tzinfo else _NAIVE_EPOCH)
    except ValueError:
        return None
    fraction = _FRACTION.search(time)
    nanoseconds = int(fraction[1][:9].ljust(9, "0")) if fraction else 0
    return (since_epoch.days * 86400 + since_epoch.seconds) * SECOND + nanoseconds


Time = Annotated[str, msgspec.Meta(pattern=r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?Z$")]


class Instant(int):
    """Nanoseconds since 1970, and how the source spelt them. NEVER is false, and earlier than any other."""

    text: str | None = None

    def __deepcopy__(self, memo: object) -> "Instant":
        return self

    def later(self, seconds: float) -> "Instant":
        """Return the instant so many seconds later. NEVER stays NEVER."""
        return self and instant_at(self + int(seconds * SECOND))


Stretch = tuple[Instant, Instant]
NEVER = Instant(0)
FOREVER = Instant(1 << 70)
_whole_second = lru_cache(maxsize=1024)(to_nanoseconds)


@lru_cache(maxsize=1024)
def _fraction(digits: str) -> int:
    return int(digits.ljust(9, "0"))


@lru_cache(maxsize=4096)
def instant(time: str | None) -> Instant:
    """Return the instant of an event's time, or NEVER if it has none."""
    if not time or not (whole := _whole_second(time[:19])):
        return NEVER
    found = Instant(whole + _fraction(time[20:-1]))
    found.text = time
    return found


def instant_at(nanoseconds: int) -> Instant:
    found = Instant(nanoseconds)
    found.text = format_time(nanoseconds)
    return found


def span_between(start: Instant, end: Instant) -> float | None:
    """Return the seconds from `start` to `end`, at least 0, or None if either is unknown."""
    return max(end - start, 0) / SECOND if start and end else None


def is_before(time: str | None, other: str | None) -> bool:
    """Return whether one time is before another. Those of one length are compared as text, which is far quicker."""
    return time < other if time and other and len(time) == len(other) else instant(time) < instant(other)


def find_zone(name: str | tzinfo | None) -> tzinfo:
    """Return the named time zone, or this machine's."""
    if isinstance(name, tzinfo):
        return name
    from dateutil import tz

    try:
        zone = tz.tzlocal() if name is None else tz.gettz(f"UTC{name}" if name.startswith(("+", "-")) else name)
    except (ValueError, OSError):
        zone = None
    if zone is None or name == "":
        raise SettingError(f"unknown time zone {name!r}; use a name such as UTC or Europe/Berlin, or +02:00")
    return zone


def day_of(time: int, zone: tzinfo) -> date:
    """Return the date in this zone at a time in nanoseconds."""
    try:
        return datetime.fromtimestamp(time // SECOND, zone).date()
    except (OverflowError, ValueError):
        # The last hours of the year 9999 are in the next year further east.
        return date.max


def parse_span(text: str) -> float:
    """Return the seconds in a text such as `90`, `2h`, `1h30m` or `10 minutes`."""
    text = text.strip().lower()
    if re.fullmatch(r"\d{1,12}(\.\d+)?", text):
        return float(text)
    if not _SPAN.fullmatch(text):
        raise SettingError(f"{text!r} is no span of time; write it as 90s, 15m, 2h or 1d12h")
    return sum(float(number) * _UNITS[unit[0]] for number, unit in re.findall(_SPAN_PART, text))


def parse_moment(typed: str | datetime, zone: tzinfo) -> Instant:
    """Return the instant of a date as people type it, or of a span back from now."""
    try:
        moment = typed if isinstance(typed, datetime) else _read_moment(typed.strip(), datetime.now(zone))
        since_epoch = moment.replace(tzinfo=moment.tzinfo or zone) - _EPOCH
        return instant_at(since_epoch // timedelta(microseconds=1) * 1000)
    except SettingError:
        raise
    except (ValueError, OverflowError, Warning) as error:
        raise SettingError(f"cannot read the time {typed!r}; try 2016-05-02T10:15+02:00, 10:15 or 2h") from error


def _read_moment(text: str, now: datetime) -> datetime:
    from dateutil import parser

    midnight = now.replace(hour=0, minute=0, second=0, microsecond=0, tzinfo=None)
    word = text.lower()
    if word == "now":
        return now
    if word in _DAYS_BACK:
        return midnight - timedelta(days=_DAYS_BACK[word])
    if _SPAN.fullmatch(word):
        return now.astimezone(UTC) - timedelta(seconds=parse_span(word))
    if re.fullmatch(r"@\d+|\d{10}", word):
        return datetime.fromtimestamp(int(word.lstrip("@")), UTC)
    # dateutil reads UTC+3 the POSIX way, as three hours west.
    text = re.sub(r"(?:UTC|GMT)(?=[+-]\d)", "", text)
    with warnings.catch_warnings():
        warnings.simplefilter("error", parser.UnknownTimezoneWarning)
        # A partial date means the start of its period. A part was typed if two defaults give the same for it.
        one, other = (parser.parse(text, default=default) for default in (datetime(2000, 1, 1), datetime(2004, 3, 1)))
        default = midnight
        if one.year == other.year:
            default = midnight.replace(month=1, day=1)
        elif one.month == other.month:
            default = midnight.replace(day=1)
        moment = parser.parse(text, default=default)
        if re.match(r"\d\d?[./-]\d\d?[./-]\d", text) and moment != parser.parse(text, default=default, dayfirst=True):
            raise SettingError(f"{text!r} can be read day first or month first; write it as YYYY-MM-DD")
    return moment


def format_span(seconds: float) -> str:
    """Return a span in its two largest units, such as `3h 5m`, `42s` or `1.9s`."""
    if seconds < 10:
        return f"{round(seconds, 1):g}s"
    whole = round(seconds)
    parts = [(whole // 86400, "d"), (whole // 3600 % 24, "h"), (whole // 60 % 60, "m"), (whole % 60, "s")]
    first = next(index for index, (amount, _) in enumerate(parts) if amount)
    return " ".join(f"{amount}{unit}" for amount, unit in parts[first : first + 2] if amount)


def ends_of(times: Iterable[str | None]) -> Stretch:
    """Return the earliest and the latest time without parsing every one. Up to the second, they sort as text."""
    known = list(filter(None, times))
    if not known:
        return NEVER, NEVER
    first, last = min(known), max(known)
    if len(set(map(len, known))) == 1:
        return instant(first), instant(last)
    earliest = min(instant(each) for each in known if each.startswith(first[:19]))
    return earliest, max(instant(each) for each in known if each.startswith(last[:19]))


def clock(time: str | None) -> str:
    """Return an event's time as it is shown to people, to the second."""
    return f"{time[:10]} {time[11:19]} UTC" if time else "an unknown time"
