"""Shares the waiting time and the gaps of a report out among the days of a time zone."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta, tzinfo
from typing import NamedTuple

from logmine.model.time import SECOND, Instant, Stretch, day_of
from logmine.model.waits import Day, PastWait


class Charge(NamedTuple):
    """A wait, and the stretches of it inside the period with their causes."""

    wait: PastWait
    stretches: list[tuple[str, Stretch]]


def _by_day(start: int, end: int, zone: tzinfo) -> Iterator[tuple[date, int]]:
    """Yield each day of a stretch, and the nanoseconds that fall on it."""
    day = day_of(start, zone)
    while True:
        is_last = day == date.max
        midnight = end if is_last else int(datetime.combine(day + timedelta(days=1), time(), zone).timestamp()) * SECOND
        yield day, min(end, midnight) - start
        if end <= midnight:
            return
        start, day = midnight, day + timedelta(days=1)


def _covered(gaps: Sequence[Stretch], since: Instant, until: Instant) -> Iterator[Stretch]:
    for start, end in (*gaps, (until, until)):
        if start > since or not gaps:
            yield since, start
        since = max(since, end)


def days_of(
    charged: Sequence[Charge], gaps: Sequence[Sequence[Stretch]], since: Instant, until: Instant, zone: tzinfo
) -> list[Day]:
    """Return the days of which something is known. `gaps` are those of each cluster, in order."""
    counts: Counter[date] = Counter()
    lengths: defaultdict[date, Counter[str]] = defaultdict(Counter)
    for _, stretches in charged:
        own = set()
        for cause, (start, end) in stretches:
            for day, length in _by_day(start, end, zone) if start else ():
                own.add(day)
                lengths[day][cause] += length
        counts.update(own)
    covered = [Counter[date]() for _ in gaps]
    for seen, own_gaps in zip(covered, gaps, strict=True):
        for stretch in _covered(own_gaps, since, until):
            for day, length in _by_day(*stretch, zone):
                seen[day] += length
    days = []
    for day in sorted(set(counts).union(*covered)):
        midnight = int(datetime.combine(day, time(), zone).timestamp()) * SECOND
        in_period = next(_by_day(max(midnight, since), until, zone))[1]
        unseen = max((in_period - seen[day] for seen in covered), default=0)
        by_cause = {cause: round(length / SECOND, 3) for cause, length in lengths[day].most_common()}
        total = round(lengths[day].total() / SECOND, 3)
        days.append(Day(day.isoformat(), counts[day], total, by_cause, round(unseen / SECOND, 3)))
    return days
