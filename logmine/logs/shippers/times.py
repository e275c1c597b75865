"""A shipper's time, in any usual spelling, to nanoseconds."""

from contextlib import suppress
from datetime import datetime, tzinfo

from logmine.logs.clock import instant_of
from logmine.logs.patterns import lazy_pattern
from logmine.model.time import SECOND, find_zone

_NUMBER = lazy_pattern(r"\d{9,19}(?:\.\d+)?")
_FRACTION = lazy_pattern(r"(?<=:\d\d)[.,](\d+)")
# Kibana's two, and syslog's. That has no year, and is read in a leap year, only to order the entries.
_SPELLINGS = ("%b %d, %Y @ %H:%M:%S", "%B %d %Y, %H:%M:%S", "%Y/%m/%d %H:%M:%S")
_YEARLESS = "%Y %b %d %H:%M:%S"
_ORDINAL = lazy_pattern(r"(?<=\d)(?:st|nd|rd|th)")
# No log is older, and SQLite holds no later time.
EARLIEST, _LATEST = 10**9 * SECOND, 2**63


def read_time(value: str | float, zone: str | tzinfo | None) -> int | None:
    """Return the nanoseconds since 1970. A time without a zone is in `zone`."""
    text = str(value).strip()
    time = _from_number(text) if _NUMBER.fullmatch(text) else _from_text(text, zone)
    return time if time and 0 < time < _LATEST else None


def _from_number(text: str) -> int:
    """Convert seconds, milliseconds, microseconds or nanoseconds, which their size tells apart."""
    whole, _, fraction = text.partition(".")
    more_digits = max(20 - len(whole), 0) // 3 * 3
    return int(whole + fraction[:more_digits].ljust(more_digits, "0"))


def _from_text(text: str, zone: str | tzinfo | None) -> int | None:
    fraction = _FRACTION.search(text)
    nanoseconds = int(fraction[1][:9].ljust(9, "0")) if fraction else 0
    if instant := instant_of(text):
        return instant[0] * SECOND + nanoseconds
    wall = _wall_clock(_ORDINAL.sub("", _FRACTION.sub("", text)))
    with suppress(OverflowError, ValueError, OSError):
        return int(wall.replace(tzinfo=find_zone(zone)).timestamp()) * SECOND + nanoseconds if wall else None
    return None


def _wall_clock(text: str) -> datetime | None:
    with suppress(ValueError):
        return datetime.fromisoformat(text[:19])
    for spelling in _SPELLINGS:
        with suppress(ValueError):
            return datetime.strptime(text, spelling)
    with suppress(ValueError):
        return datetime.strptime(f"1972 {text}", _YEARLESS)
    return None
