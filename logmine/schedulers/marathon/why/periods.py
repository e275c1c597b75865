"""Finds the periods of an app's past waits. Each is judged as `why` would have judged it at that time."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from operator import attrgetter

from msgspec.structs import replace

from logmine.cluster.classify import LONGEST_WITHOUT_OFFERS
from logmine.cluster.coverage import AsOf
from logmine.cluster.state import Verdict, verdict_on
from logmine.cluster.waits import UNKNOWN, WAITING, Period, Wait, add_period, merge_overlapping, split_at_gaps
from logmine.model import reasons as reason
from logmine.model.events import Definition, Event, Notice
from logmine.model.time import NEVER, SECOND, Instant, instant, instant_at
from logmine.schedulers.marathon.why.agents import STALE_SECONDS, KnownAgents
from logmine.schedulers.marathon.why.obstacles import TERMS, Obstacles, backoff_evidence
from logmine.schedulers.marathon.why.queue_history import STRAGGLER_SECONDS, QueueHistory
from logmine.schedulers.marathon.why.refusals import Refusals
from logmine.schedulers.marathon.why.runs import Run
from logmine.schedulers.marathon.why.time_order import Replay, TimeOrder

_LONGEST_QUIET = LONGEST_WITHOUT_OFFERS * SECOND


class PeriodFinder:
    """Cuts one app's waits into periods, each with the verdict that held during it."""

    def __init__(
        self,
        agents: KnownAgents,
        order: TimeOrder | None,
        definition: Definition | None,
        as_of: AsOf,
        listings: Sequence[Notice],
    ) -> None:
        self._agents, self._definition, self._as_of = agents, definition, as_of
        self._order, self._listings = order or TimeOrder(None), listings
        self._verdicts: dict[object, Verdict] = {}

    def waits(self, app: str, own: list[Run], shared: list[Run]) -> list[Wait]:
        """Return an app's waits with their periods. The `shared` runs name no app, and may be this one's."""
        history = self._order.history(app, self._listings)
        if history.queued:
            waits = self._confirmed(history.all_waits(self._as_of), own)
        else:
            waits = merge_overlapping([*self._from_rejections(own, history), *history.crash_loops(self._as_of.now)])
        waits = split_at_gaps(waits, self._as_of)
        replay = Replay(self._order, app, self._listings)
        upcoming = sorted([*own, *shared], key=attrgetter("start"))
        own_ids = set(map(id, own))
        position = 0
        alive: list[Run] = []
        for wait in waits:
            end = wait.end or self._as_of.now
            while position < len(upcoming) and upcoming[position].start <= end:
                alive.append(upcoming[position])
                position += 1
            alive = [run for run in alive if run.last >= wait.start]
            for period in self._periods(wait, end, alive, own_ids, history.backoff_times, replay):
                add_period(wait.periods, period)
        return waits

    def _confirmed(self, waits: list[Wait], own: list[Run]) -> list[Wait]:
        """Add the times at which rejections that name no app show it waiting."""
        times = sorted(run.start for run in own if not run.event.app_id)
        return [replace(each, resumed=(*each.resumed, *times)) for each in waits] if times else waits

    def _from_rejections(self, runs: list[Run], history: QueueHistory) -> Iterator[Wait]:
        """Yield a wait from each first rejection to the last that follows it closely."""
        waits: list[Wait] = []
        for run in sorted(runs, key=attrgetter("start")):
            if not waits or run.start - waits[-1].end > STALE_SECONDS * SECOND:
                waits.append(Wait(run.start, False, run.last, UNKNOWN))
            waits[-1].confirm(run.start)
            waits[-1].end = max(waits[-1].end, run.last)
        ended = [each for each in history.all_waits(self._as_of) if each.end]
        for wait in waits:
            earliest, latest = wait.end.later(-STRAGGLER_SECONDS), wait.end.later(STALE_SECONDS)
            told = next((each for each in ended if earliest <= each.end <= latest), None)
            if told:
                wait.end, wait.outcome = told.end, told.outcome
            elif (
                wait is waits[-1] and self._as_of.coverage.observed_seconds(wait.end, self._as_of.now) <= STALE_SECONDS
            ):
                wait.end, wait.outcome = NEVER, WAITING
            yield wait

    def _periods(
        self, wait: Wait, end: Instant, runs: list[Run], own_ids: set[int], backoffs: list[Instant], replay: Replay
    ) -> Iterator[Period]:
        """Yield a period for each stretch between two changes: of the runs, of the back-offs, or to a long silence."""
        changes = {max(run.start, wait.start) for run in runs} | {at for at in backoffs if wait.start <= at < end}
        changes |= {instant_at(at + _LONGEST_QUIET + 1) for at in (wait.start, *(run.last for run in runs))}
        edges = sorted(at for at in changes if at <= end)
        upcoming = sorted(runs, key=attrgetter("start"), reverse=True)
        current: list[Run] = []
        for start, stop in pairwise([*edges, end]):
            while upcoming and upcoming[-1].start <= start:
                begun = upcoming.pop()
                # A run goes on from the one before it of the same app or size, unless it is of an overlapping input.
                current = [run for run in current if _series(run) != _series(begun) or run.last > begun.last] + [begun]
            recent = [run for run in current if start - run.last <= _LONGEST_QUIET]
            current = recent or current
            history = replay.at(start)
            own = [run for run in current if id(run) in own_ids]
            verdict = self._verdict(wait, start, history, own, [run for run in current if id(run) not in own_ids])
            event: Event | None = None
            if history.state_at(start) == "backoff":
                event = history.backoff
            elif recent:
                event = recent[-1].event
            yield Period(start=start, last=stop, cause=verdict.cause, verdict=verdict.sentence, event=event)

    def _verdict(self, wait: Wait, at: Instant, history: QueueHistory, own: list[Run], shared: list[Run]) -> Verdict:
        is_refused = any(at - run.last <= _LONGEST_QUIET and run.last >= history.backing_off_since for run in own)
        if history.state_at(at) == "backoff" or (history.keeps_crashing(at) and not is_refused):
            return verdict_on(backoff_evidence(history, at), TERMS)
        kinds = [kind for run in own for kind in run.kinds]
        is_plain = not self._agents.listed and all(reason.PORTS not in reasons for reasons, _, _ in kinds)
        is_quiet = all(at - run.last > _LONGEST_QUIET for run in (*own, *shared))
        key = frozenset([(run.size, run.kinds) for run in own]), bool(shared), wait.start
        if is_plain and not is_quiet and key in self._verdicts:
            return self._verdicts[key]
        verdict = verdict_on(self._obstacles(wait, at, history, own, shared).evidence(), TERMS)
        if not is_quiet:
            self._verdicts[key] = verdict
        return verdict

    def _obstacles(
        self, wait: Wait, at: Instant, history: QueueHistory, own: list[Run], shared: list[Run]
    ) -> Obstacles:
        refusals = Refusals()
        agents = self._agents.with_list_alone()
        alike = {}
        for run in own:
            time = max(min(run.last, at), wait.start)
            for sample, hosts in run.samples:
                refusal = replace(sample, time=time.text)
                refusals.add(refusal, time)
                agents.add([(time, refusal)])
                alike[refusal.hostname] = hosts
        for sample, _ in (sample for run in shared for sample in run.samples):
            agents.add([(at, replace(sample, time=at.text))])
        definition = self._definition
        if definition and instant(definition.changed_at) > at:
            definition = None
        shared_until = max((min(run.last, at) for run in shared), default=NEVER)
        return Obstacles(agents, refusals, history, definition, wait.start, at, shared_until, alike)


def _series(run: Run) -> object:
    """Return what a run follows: its app, or its size if it names none."""
    return run.event.app_id or run.event.needs
