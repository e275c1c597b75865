from datetime import UTC, datetime, timedelta

import pytest
from dateutil import tz

from logmine import SettingError
from logmine.model.time import SECOND, _read_moment, format_time, parse_moment
from tests.helpers import ids, record, rejections
from tests.simulator import simulate
from tests.simulator.envelopes import render

MESSAGE = "Did not meet a constraint in an offer."
HEADLESS = 'Conflicting constraints are: [field: "hostname" operator: UNIQUE ] (mesosphere.mesos.TaskBuilder:39)\n'


def times(*stamps, zone="UTC", prefix=""):
    text = "".join(record(MESSAGE, stamp=stamp, thread=9, prefix=prefix) for stamp in stamps)
    return [event["time"] for event in rejections(text, zone)]


@pytest.mark.parametrize(
    "prefix",
    ["2016-05-02T04:30:30.400000+00:00 m1 java: ", "2016-05-01T21:30:31-0700 m1 java: ", "1462163430.400000 m1 j: "],
)
def test_an_envelopes_instant_reveals_marathons_offset(prefix):
    assert times("2016-05-02 10:15:30,123", zone="America/Lima", prefix=prefix) == ["2016-05-02T04:30:30.123Z"]


def test_the_zone_is_used_where_the_envelope_gives_no_instant():
    prefix = "May  2 03:00:00 m1 java: "
    assert times("2016-05-02 10:15:30,123", zone="Europe/Berlin", prefix=prefix) == ["2016-05-02T08:15:30.123Z"]


def test_the_zone_does_not_change_ids():
    data = render(simulate("1.1.7").entries)
    assert ids(rejections(data, "Asia/Tokyo")) == ids(rejections(data, "UTC"))


@pytest.mark.parametrize("change", [datetime(2016, 3, 27, 1, tzinfo=UTC), datetime(2016, 10, 30, 1, tzinfo=UTC)])
def test_daylight_saving_changes_keep_time_running(change):
    instants = [change + timedelta(minutes=20 * step) for step in range(-5, 6)]
    stamps = [f"{each.astimezone(tz.gettz('Europe/Berlin')):%F %T},000" for each in instants]
    assert times(*stamps, zone="Europe/Berlin") == [f"{each:%FT%T}.000Z" for each in instants]


@pytest.mark.parametrize(
    ("neighbour", "syslog", "expected"),
    [
        ("2015-12-31 23:59:50", "Jan  1 00:00:05", "2016-01-01T00:00:05.000Z"),
        ("2016-01-01 00:00:01", "Dec 31 23:59:59", "2015-12-31T23:59:59.000Z"),
        ("2016-02-28 23:59:50", "Feb 29 00:00:05", "2016-02-29T00:00:05.000Z"),
    ],
)
def test_a_record_without_a_stamp_takes_its_neighbours_year(neighbour, syslog, expected):
    before = record("Registered", "mesosphere.marathon.X", stamp=f"{neighbour},000", prefix=f"{syslog} m1 java[7]: ")
    [event] = rejections(f"{before}{syslog} m1 java[7]: {HEADLESS}")
    assert event["time"] == expected


def test_an_unknown_year_or_an_impossible_date_is_null():
    assert [event["time"] for event in rejections(f"May  2 10:15:30 m1 java[7]: {HEADLESS}")] == [None]
    assert times("2015-02-29 10:00:00,000") == [None]


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("2016-05-02 10:15", "2016-05-02T08:15:00.000Z"),
        ("2020-03", "2020-02-29T23:00:00.000Z"),
        ("Feb 2021", "2021-01-31T23:00:00.000Z"),
        ("03/2020", "2020-02-29T23:00:00.000Z"),
        ("2020", "2019-12-31T23:00:00.000Z"),
        ("2 May 2016", "2016-05-01T22:00:00.000Z"),
        ("2016-05-02T10:15Z", "2016-05-02T10:15:00.000Z"),
        ("2016-05-02 10:15 UTC+3", "2016-05-02T07:15:00.000Z"),
        ("@1462184100", "2016-05-02T10:15:00.000Z"),
    ],
)
def test_times_as_people_type_them(typed, expected):
    assert format_time(parse_moment(typed, tz.gettz("Europe/Berlin"))) == expected


@pytest.mark.parametrize(("typed", "seconds"), [("2h", 7200), ("1h30m", 5400), ("10 minutes ago", 600)])
def test_spans_count_back_from_now(typed, seconds):
    before, moment, after = (parse_moment(each, UTC) for each in ("now", typed, "now"))
    assert before <= moment + seconds * SECOND <= after


@pytest.mark.parametrize("typed", ["03/04/2016", "soon", "10:15 XYZ", "", "99999999999w"])
def test_an_ambiguous_or_unreadable_time_is_refused(typed):
    with pytest.raises(SettingError):
        parse_moment(typed, UTC)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("2020", "2020-01-01 00:00"),
        ("2020-03", "2020-03-01 00:00"),
        ("March", "2024-03-01 00:00"),
        ("29 Feb", "2024-02-29 00:00"),
        ("10:15", "2024-08-17 10:15"),
    ],
)
def test_only_the_larger_parts_of_a_date_come_from_today(typed, expected):
    assert _read_moment(typed, datetime(2024, 8, 17, 12, tzinfo=UTC)) == datetime.fromisoformat(expected)
