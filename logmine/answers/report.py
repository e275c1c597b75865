"""Who waited over a period, for how long, and why."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime, tzinfo
from itertools import pairwise
from operator import attrgetter, itemgetter
from typing import TypeVar

from logmine.answers.clusters import AnyCluster, Present
from logmine.answers.days import Charge, days_of
from logmine.answers.history import History
from logmine.answers.timeline import timeline
from logmine.cluster.coverage import AsOf, uncovered
from logmine.cluster.sentences import LONG_WAIT_SECONDS
from logmine.cluster.waits import UNKNOWN, WAITING, AppHistory, Wait
from logmine.model import reasons as reason
from logmine.model.causes import WaitCause
from logmine.model.diagnosis import Gap
from logmine.model.filters import Filter
from logmine.model.reasons import charge_of
from logmine.model.time import (
    FOREVER,
    NEVER,
    SECOND,
    Instant,
    Stretch,
    clock,
    find_zone,
    instant,
    instant_at,
    span_between,
)
from logmine.model.waits import AppTotal, CauseTotal, GroupTotal, HostTotal, PastWait, WaitReport
from logmine.model.words import listed, natural
from logmine.schedulers.registry import SCHEDULERS, titles

T = TypeVar("T")
Total = TypeVar("Total", AppTotal, CauseTotal, GroupTotal)

# A wrong time zone puts an input less far ahead of the clock.
_MOST_SECONDS_AHEAD = 2 * 86_400
_ONLY_REJECTIONS = (
    "The input has only rejections, so each wait is from its first to its last, and a quiet stretch is a gap. "
    "Write events with --type all for the whole waits."
)


def report_on(history: History, present: Present, timezone: str | tzinfo | None) -> WaitReport:
    """Return the report, with its days in this zone, or else in this machine's."""
    wanted, zone = history.resolved(history.wanted), find_zone(timezone)
    since = instant_at(wanted.since) if wanted.since else NEVER
    until = instant_at(wanted.until) if wanted.until else history.latest_time(present)
    until = max(until, since)
    # A stray date would make every open wait last for centuries.
    horizon = instant_at(time.time_ns()).later(_MOST_SECONDS_AHEAD)
    last = min(until, horizon)
    timed = [(cluster, history.as_of(cluster, present)) for cluster in history.all()]
    apps = {cluster: list(cluster.wait_history(as_of)) for cluster, as_of in timed}
    charged: list[Charge] = []
    for cluster, as_of in timed:
        for app in (app for app in apps[cluster] if wanted.has_app(app.app_id)):
            charged += filter(None, (_charge(cluster, as_of, app, wait, since, last) for wait in app.waits))
    charged.sort(key=lambda each: (instant(each.wait.start), each.wait.app_id or "", each.wait.cluster or ""))
    waits = [each.wait for each in charged]
    starts = [cluster.coverage.first_seen for cluster in apps]
    starts += [app.waits[0].start for own in apps.values() for app in own if app.waits]
    since = since or min(filter(None, starts), default=NEVER)
    gaps = {cluster: _gaps(cluster, apps[cluster], since, until) for cluster in apps if cluster.coverage.last_seen}
    named_gaps = sorted(((cluster, gap) for cluster, own in gaps.items() for gap in own), key=itemgetter(1))
    shown = [(cluster, app) for cluster, own in apps.items() for app in own if wanted.has_app(app.app_id)]
    unseen = [Gap(start.text, end.text, of.name, of.scheduler) for of, (start, end) in named_gaps]
    return WaitReport(
        since=since.text,
        until=until.text,
        timezone=timezone if isinstance(timezone, str) else datetime.now(zone).tzname() or "UTC",
        waits=waits,
        apps=_longest_first(_apps(waits)),
        groups=_longest_first(_groups(waits)),
        causes=_longest_first(_causes(charged)),
        hosts=_hosts(history.refusals),
        days=days_of(charged, list(gaps.values()), since, last, zone) if NEVER < since <= last else [],
        gaps=unseen,
        timeline=timeline(history.steps, shown, unseen, wanted) if history.steps else [],
        notes=list(_notes(history, wanted, apps)),
        cannot_tell=[
            *_doubts(history, bool(timed)),
            *(_of_the_future(apps, horizon) if until > horizon else ()),
            *(() if waits else _of_no_coverage(apps, since, until)),
        ],
    )


def _gaps(cluster: AnyCluster, apps: list[AppHistory], since: Instant, until: Instant) -> list[Stretch]:
    """Return a cluster's gaps in the period. A wait that a record states is no gap."""
    stated = [stretch for app in apps for wait in app.waits for stretch in wait.stated]
    gaps = uncovered(cluster.coverage.gaps_in_period(since, until), stated)
    return [(max(start, since), min(end, until)) for start, end in gaps if start < until and end > since]


def _notes(history: History, wanted: Filter, apps: Mapping[AnyCluster, list[AppHistory]]) -> Iterator[str]:
    if any(cluster.only_rejections and own for cluster, own in apps.items()):
        yield _ONLY_REJECTIONS
    yield from history.notes()
    known = {app.app_id or "" for own in apps.values() for app in own}
    if wanted.apps and known and not any(map(wanted.has_app, known)):
        yield f"No app matches --app. The input has {listed(sorted(filter(None, known)), 10)}."


def _doubts(history: History, has_clusters: bool) -> Iterator[str]:
    if not has_clusters:
        yield f"nothing in the input is from {titles()}"
    yield from history.unreadable_warnings()
    yield from history.incomplete_input_warnings()


def _of_the_future(clusters: Iterable[AnyCluster], horizon: Instant) -> Iterator[str]:
    newest = max((cluster.coverage.last_seen for cluster in clusters), default=NEVER)
    if newest > horizon:
        yield f"the input has a time in the future, {newest.text}; give the period's end with --until"


def _of_no_coverage(clusters: Iterable[AnyCluster], since: Instant, until: Instant) -> Iterator[str]:
    """Yield a doubt if the input shows nothing of the period, so that it is not taken for one without waits."""
    dated = [cluster.coverage for cluster in clusters if cluster.coverage.last_seen]
    if dated and all(each.observed_until(until) < max(since, each.first_seen) for each in dated):
        first, last = min(each.first_seen for each in dated), max(each.last_seen for each in dated)
        yield f"the input covers none of this period; it runs from {clock(first.text)} to {clock(last.text)}"


def _charge(
    cluster: AnyCluster, as_of: AsOf, app: AppHistory, wait: Wait, since: Instant, until: Instant
) -> Charge | None:
    """Return the part of a wait that is in the period, by cause. What has no time cannot be ruled out."""
    is_open = wait.outcome == WAITING
    start, end = max(wait.start, since), min(as_of.now if is_open else wait.end, until or FOREVER)
    if not (wait.start and end):
        start = end = NEVER
    elif not (start < end or since <= wait.start <= end):
        return None
    stretches = list(_stretches(wait, start, end))
    if is_open and wait.periods and end >= as_of.now:
        cause = wait.periods[-1].cause
    else:
        held: Counter[str] = Counter()
        for name, (first, last) in stretches:
            held[name] += last - first
        cause = held.most_common(1)[0][0]
    seconds = span_between(start, end) or (wait.age if is_open or wait.age else wait.seconds and 0.0)
    keys = wait.start.text, wait.end.text, seconds, wait.outcome, cause, wait.start_known
    return Charge(PastWait(cluster.name, app.app_id, *keys, cluster.scheduler), stretches)


def _stretches(wait: Wait, start: Instant, end: Instant) -> Iterator[tuple[str, Stretch]]:
    """Yield each cause with the time for which it held. The first that was found holds from the wait's start."""
    if not wait.periods:
        is_long = (wait.seconds or 0) > LONG_WAIT_SECONDS or wait.outcome in (WAITING, UNKNOWN)
        yield (WaitCause.UNKNOWN if is_long else WaitCause.NONE).key, (start, end)
        return
    edges = [NEVER, *(each.start for each in wait.periods[1:]), FOREVER]
    for period, (first, last) in zip(wait.periods, pairwise(edges), strict=True):
        if min(last, end) >= max(first, start):
            yield period.cause, (max(first, start), min(last, end))


def _causes(charged: list[Charge]) -> Iterator[CauseTotal]:
    waits, seconds = Counter(each.wait.cause for each in charged), defaultdict[str, float](float)
    for wait, stretches in charged:
        lengths = [(cause, (end - start) / SECOND) for cause, (start, end) in stretches if end > start]
        for cause, length in lengths or [(wait.cause, wait.seconds or 0.0)]:
            seconds[cause] += length
    return (CauseTotal(cause, waits[cause], round(seconds[cause], 3)) for cause in {**waits, **seconds})


def _by(waits: Iterable[PastWait], key: Callable[[PastWait], T]) -> dict[T, list[PastWait]]:
    groups = defaultdict(list)
    for wait in waits:
        groups[key(wait)].append(wait)
    return groups


def _total(waits: Iterable[PastWait]) -> float:
    return round(sum(each.seconds or 0.0 for each in waits), 3)


def _longest_first(totals: Iterable[Total]) -> list[Total]:
    return sorted(totals, key=lambda each: -each.seconds)


def _main_cause(waits: list[PastWait]) -> str:
    causes: dict[str, list[PastWait]] = _by(waits, attrgetter("cause"))
    return max(causes, key=lambda name: _total(causes[name]))


def _apps(waits: list[PastWait]) -> Iterator[AppTotal]:
    for (cluster, app), own in _by(waits, attrgetter("cluster", "app_id")).items():
        longest = max(each.seconds or 0.0 for each in own)
        yield AppTotal(cluster, app, len(own), _total(own), longest, _main_cause(own))


def _groups(waits: list[PastWait]) -> Iterator[GroupTotal]:
    def group_of(wait: PastWait) -> tuple[str | None, str | None]:
        return wait.cluster, SCHEDULERS[wait.scheduler].group_of(wait.app_id) if wait.app_id else None

    for (cluster, group), own in _by(waits, group_of).items():
        if group:
            apps = len({each.app_id for each in own})
            yield GroupTotal(cluster, group, apps, len(own), _total(own), _main_cause(own))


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
