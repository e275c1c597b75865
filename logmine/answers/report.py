"""Who waited over a period, for how long, and why."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import pairwise
from operator import attrgetter, itemgetter
from typing import TypeVar

from logmine.answers.history import History
from logmine.answers.timeline import timeline
from logmine.model import reasons as reason
from logmine.model.events import EMPTY_QUEUE
from logmine.model.reasons import charge_of
from logmine.model.time import FOREVER, NEVER, SECOND, Instant, Stretch, format_time, instant, instant_at, span_between
from logmine.model.waits import AppTotal, CauseTotal, Day, Gap, HostTotal, PastWait, WaitReport
from logmine.model.words import listed, natural
from logmine.schedulers.registry import titles
from logmine.schedulers.shared.tracker import Moment
from logmine.schedulers.shared.verdicts import LONG_WAIT_SECONDS
from logmine.schedulers.shared.waits import Spell

T = TypeVar("T")
Total = TypeVar("Total", AppTotal, CauseTotal)

_DAY = 86_400 * SECOND
_ONLY_REJECTIONS = (
    "The input has only rejections, so each wait is from its first to its last, and a quiet stretch is a gap. "
    "Write events with --type all for the whole waits."
)


def report_on(history: History, now: Instant = NEVER) -> WaitReport:
    """`now` is the present, for an input that was fetched from a server."""
    moment, wanted = history.moment(now), history.wanted
    since = instant_at(wanted.since) if wanted.since else NEVER
    until = instant_at(wanted.until) if wanted.until else moment.now
    starts = [each.ends[0] for each in history.coverage.values()]
    waits, spells, known = [], [], set[str]()
    for (cluster, scheduler), tracker in history.trackers.items():
        # Of a cluster whose input ends early, nothing later is known.
        end = now or max(tracker.newest, history.coverage[cluster].ends[1])
        for app, own in tracker.pasts(Moment(end, end, with_fixes=False), history.coverage[cluster].gaps()):
            known.add(app or "")
            starts += [spell.start for spell in own[:1]]
            for spell in own if wanted.has_app(app) else ():
                if inside := _inside(spell, since, min(until or FOREVER, end or FOREVER)):
                    timeless = spell.age if spell.outcome == "waiting" else spell.seconds and 0.0
                    seconds = span_between(*inside) or timeless
                    keys = spell.start.text, spell.end.text, seconds, spell.outcome, _cause(spell, *inside)
                    waits.append((PastWait(cluster, app, *keys, spell.start_known, scheduler), inside))
                    spells.append((cluster, app, spell))
    since = since or min(filter(None, starts), default=NEVER)
    waits.sort(key=lambda each: (instant(each[0].start), each[0].app_id or ""))
    covered = history.coverage if since and until else {}
    gaps = [(cluster, gap) for cluster, each in covered.items() for gap in each.gaps(since, until)]
    happenings = timeline(history.happenings.values(), spells) if wanted.apps else []
    listed_waits = [wait for wait, _ in waits]
    notes = [_ONLY_REJECTIONS] * bool(waits and history.only_rejections) + [*filter(None, [history.leaders.warning])]
    if wanted.apps and known and not any(map(wanted.has_app, known)):
        notes.append(f"No app matches --app. The input has {listed(sorted(filter(None, known)), 10)}.")
    return WaitReport(
        since=since.text,
        until=until.text,
        waits=listed_waits,
        apps=_longest_first(_apps(listed_waits)),
        causes=_longest_first(
            CauseTotal(cause, len(own), _total(own)) for cause, own in _by(listed_waits, attrgetter("cause")).items()
        ),
        hosts=_hosts(history.refusals),
        days=_days(waits, gaps, len(history.coverage), since, until) if since and until else [],
        gaps=[Gap(start.text, end.text, cluster) for cluster, (start, end) in sorted(gaps, key=itemgetter(1))],
        timeline=[each for each in happenings if wanted.overlaps(each.time, each.time)],
        notes=notes,
        cannot_tell=list(_doubts(history)),
    )


def _doubts(history: History) -> Iterator[str]:
    if not (history.trackers or history.notices[EMPTY_QUEUE, None]):
        yield f"nothing in the input is from {titles()}"
    yield from history.unread()
    yield from history.gaps()


def _inside(spell: Spell, since: Instant, until: Instant) -> Stretch | None:
    """The part of a wait that is in the period. What has no time cannot be ruled out."""
    end = until if spell.outcome == "waiting" else min(spell.end, until)
    if not (spell.start and NEVER < end < FOREVER):
        return NEVER, NEVER
    start = max(spell.start, since)
    return (start, end) if start < end or since <= spell.start <= end else None


def _cause(spell: Spell, start: Instant, end: Instant) -> str:
    if not spell.phases:
        return "unknown" if (span_between(spell.start, spell.end) or 0) > LONG_WAIT_SECONDS else "none"
    held: Counter[str] = Counter()
    edges = [NEVER, *(each.start for each in spell.phases[1:]), FOREVER]
    for phase, (first, last) in zip(spell.phases, pairwise(edges), strict=True):
        if (length := min(last, end) - max(first, start)) >= 0:
            held[phase.cause] += length
    return held.most_common(1)[0][0]


def _by(waits: Iterable[PastWait], key: Callable[[PastWait], T]) -> dict[T, list[PastWait]]:
    groups = defaultdict(list)
    for wait in waits:
        groups[key(wait)].append(wait)
    return groups


def _total(waits: Iterable[PastWait]) -> float:
    return round(sum(each.seconds or 0.0 for each in waits), 3)


def _longest_first(totals: Iterable[Total]) -> list[Total]:
    return sorted(totals, key=lambda each: -each.seconds)


def _apps(waits: list[PastWait]) -> Iterator[AppTotal]:
    for (cluster, app), own in _by(waits, attrgetter("cluster", "app_id")).items():
        causes = _by(own, attrgetter("cause"))
        longest, cause = max(each.seconds or 0.0 for each in own), max(causes, key=lambda name: _total(causes[name]))
        yield AppTotal(cluster, app, len(own), _total(own), longest, cause)


def _hosts(refusals: Mapping[tuple[str | None, str | None, tuple[str, ...]], int]) -> list[HostTotal]:
    charged: defaultdict[tuple[str | None, str], Counter[str]] = defaultdict(Counter)
    for (cluster, host, reasons), count in refusals.items():
        if host:
            charged[cluster, host][charge_of(reasons)] += count
    totals = [
        HostTotal(*key, counts.total(), {name: counts[name] for name in reason.in_order(counts)})
        for key, counts in charged.items()
    ]
    return sorted(totals, key=lambda each: (-each.rejections, natural(each.hostname), each.cluster or ""))


def _by_day(start: int, end: int) -> Iterator[tuple[int, int]]:
    """Each day in UTC, and the nanoseconds that fall on it."""
    for day in range(start // _DAY, max(end - 1, start) // _DAY + 1):
        yield day, min(end, (day + 1) * _DAY) - max(start, day * _DAY)


def _days(
    waits: list[tuple[PastWait, Stretch]], gaps: list[tuple[str | None, Stretch]], clusters: int, since: int, until: int
) -> list[Day]:
    """A day of which nothing is known is left out."""
    counts: Counter[int] = Counter()
    lengths: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for wait, (start, end) in waits:
        for day, length in _by_day(start, end) if start else ():
            counts[day] += 1
            lengths[day][wait.cause] += length
    unseen: defaultdict[int, Counter[str | None]] = defaultdict(Counter)
    for cluster, gap in gaps:
        for day, length in _by_day(*gap):
            unseen[day][cluster] += length
    return [
        Day(
            (format_time(day * _DAY) or "")[:10],
            counts[day],
            round(lengths[day].total() / SECOND, 3),
            {cause: round(length / SECOND, 3) for cause, length in lengths[day].most_common()},
            round(max(unseen[day].values(), default=0) / SECOND, 3),
        )
        for day, length in _by_day(since, until)
        if counts[day] or unseen[day].total() < length * clusters
    ]
