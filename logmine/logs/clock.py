"""From a record's zoneless stamp, and its envelope's, to UTC."""

from datetime import UTC, datetime, timedelta, tzinfo

from msgspec import Struct

from logmine.cache import BoundedCache
from logmine.logs.envelopes import READ_AT
from logmine.logs.patterns import lazy_pattern
from logmine.logs.state import FramerState
from logmine.model.time import SECOND, find_zone, format_time

_QUARTER_HOUR = 900
_WIDEST_OFFSET = 14 * 3600
# Threads log slightly out of order; only a larger step back means that the clocks were put back.
_DISORDER = 120
_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec"
# Only abbreviations with one meaning: CST, IST and BST each have several.
_ZONE_HOURS = {
    **dict.fromkeys(("Z", "UTC", "GMT", "WET"), 0),
    "WEST": 1,
    "CET": 1,
    "CEST": 2,
    "EET": 2,
    "EEST": 3,
    "MSK": 3,
    "JST": 9,
    "KST": 9,
    "AEST": 10,
    "AEDT": 11,
    "EDT": -4,
    "EST": -5,
    "CDT": -5,
    "MDT": -6,
    "MST": -7,
    "PDT": -7,
    "PST": -8,
}
_DATED = lazy_pattern(r"(\d{4}-\d\d-\d\d.\d\d:\d\d:\d\d)[.,]?(\d*) ?(?:([+-]\d\d):?(\d\d)?|([A-Z]+))?")
_YEARLESS = lazy_pattern(r"(\w{3}) +(\d+) (\d\d:\d\d:\d\d)[.,]?(\d*)")


class UtcSecond(Struct, frozen=True, gc=False):
    """A second in UTC, and its RFC 3339 text up to the decimal point."""

    second: int
    text: str


def _utc_second(second: int) -> UtcSecond | None:
    text = format_time(second * SECOND)
    return UtcSecond(second, text[:20]) if text else None


def _wall_seconds(stamp: str) -> int | None:
    """Read a wall-clock stamp as if it were UTC."""
    try:
        return int(datetime.fromisoformat(stamp).replace(tzinfo=UTC).timestamp())
    except ValueError:
        return None


_UTC_SECONDS = BoundedCache(_utc_second, weigh=lambda _: 0)
_WALL_SECONDS = BoundedCache(_wall_seconds)


def instant_of(envelope_stamp: str) -> tuple[int, str] | None:
    """Return the second and its fraction, if the envelope's stamp names an instant."""
    dated = _DATED.search(envelope_stamp)
    if not dated:
        second, _, fraction = envelope_stamp.partition(".")
        return (int(second), fraction) if second.isdecimal() else None
    stamp, fraction, hours, minutes, zone = dated.groups()
    wall = _WALL_SECONDS[stamp]
    if wall is None or not (hours or zone in _ZONE_HOURS):
        return None
    offset = int(hours) * 3600 + int(hours[0] + (minutes or "0")) * 60 if hours else _ZONE_HOURS[zone] * 3600
    return wall - offset, fraction


class Clock:
    """Remembers the last second seen, which settles the repeated hour in autumn and missing years."""

    def __init__(self, zone: str | tzinfo | None, state: FramerState) -> None:
        self._zone = zone
        self._readings = BoundedCache(self._read_in_zone, weigh=lambda _: 0)
        self._state = state

    def of_record(self, stamp_to_the_second: str, envelope_stamp: str | None) -> UtcSecond | None:
        wall = _WALL_SECONDS[stamp_to_the_second]
        if wall is None:
            return None
        instant = instant_of(envelope_stamp) if envelope_stamp else None
        if instant and abs(offset := round((wall - instant[0]) / _QUARTER_HOUR) * _QUARTER_HOUR) <= _WIDEST_OFFSET:
            self._state.last_second = wall - offset
        else:
            self._state.last_second = self._from_wall(wall)
        return _UTC_SECONDS[self._state.last_second]

    def of_envelope(self, stamp: str | None) -> tuple[int, str] | None:
        """Return the second and the time of a record that has no stamp of its own."""
        if stamp is None:
            return None
        instant = instant_of(stamp.removeprefix(READ_AT))
        if instant is None and (wall := self._wall_of_envelope(stamp)):
            instant = self._from_wall(wall[0]), wall[1]
        moment = _UTC_SECONDS[instant[0]] if instant else None
        return (moment.second, f"{moment.text}{instant[1][:3]:0<3}Z") if instant and moment else None

    def _wall_of_envelope(self, stamp: str) -> tuple[int, str] | None:
        if dated := _DATED.search(stamp):
            wall = _WALL_SECONDS[dated[1]]
            return None if wall is None else (wall, dated[2])
        yearless, last = _YEARLESS.fullmatch(stamp), self._state.last_second
        neighbour = _UTC_SECONDS[last] if last is not None else None
        if not yearless or not neighbour or yearless[1] not in _MONTHS:
            return None
        month, year = _MONTHS.index(yearless[1]) // 4 + 1, int(neighbour.text[:4])
        stamps = (f"{near:04}-{month:02}-{yearless[2]:0>2} {yearless[3]}" for near in (year - 1, year, year + 1))
        walls = [wall for wall in map(_wall_seconds, stamps) if wall is not None]
        return (min(walls, key=lambda wall: abs(wall - neighbour.second)), yearless[4]) if walls else None

    def _from_wall(self, wall: int) -> int:
        first, second = (wall - offset for offset in self._readings[wall // 60])
        last = self._state.last_second
        return second if last is not None and first < last - _DISORDER <= second else first

    def _read_in_zone(self, wall_minute: int) -> tuple[int, int]:
        """Return the zone's offset for the first and the second time that its clocks show this minute."""
        self._zone = zone = find_zone(self._zone)
        try:
            naive = datetime(1970, 1, 1) + timedelta(minutes=wall_minute)
            first, second = (naive.replace(tzinfo=zone, fold=fold).utcoffset() or timedelta() for fold in (0, 1))
        except (OverflowError, ValueError, OSError):
            return 0, 0
        return int(first.total_seconds()), int(second.total_seconds())
