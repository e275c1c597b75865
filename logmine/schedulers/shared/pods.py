"""One app that is made of pods: its pending pods, what was last said of each, and its waits."""

import math
from collections import Counter
from collections.abc import Sequence, Set
from operator import attrgetter

from logmine.model import reasons as reason
from logmine.model.diagnosis import KEPT_WAITS, Agent, AppDiagnosis, Blocker, Cause, State, Wait
from logmine.model.events import AppEvent, Backoff, Dequeued, Event, Placed, Queued, Rejection
from logmine.model.reasons import charge_of
from logmine.model.time import FOREVER, NEVER, SECOND, Instant, format_span, instant, span_between
from logmine.model.words import counted
from logmine.schedulers.shared.stats import Timeline
from logmine.schedulers.shared.verdicts import LONG_WAIT_SECONDS, Verdict
from logmine.schedulers.shared.waits import Phase, Spell, Waits, add_phase, share_out, united, with_present

# The key of all pending pods together, where a reply gives only their sum.
IN_ALL = ""
_KEPT_CAUSES = 200
_KEPT_ENDINGS = 1_000

_SHOWN_CAUSES = 10


class PendingPods:
    def __init__(self, kept: int | None, counts_add_up: bool = False) -> None:
        """`counts_add_up`: a rejection counts only the tries that no earlier one did."""
        self.counts_add_up, self.tries = counts_add_up, 0
        self.queue: str | None = None
        self.partition: str | None = None
        self.input = ""
        self.user: str | None = None
        self.groups: tuple[str, ...] = ()
        self.preempted: set[str | None] = set()
        self.preempted_at = NEVER
        self.pending: dict[str, Queued | Rejection] = {}
        # For each, whether it was only missing from a snapshot. So is every pod while a scheduler restarts.
        self._ended: dict[str, bool] = {}
        # The latest of each kind for each pod, or for the application as a whole.
        self.causes: dict[tuple[str | None, tuple[str, ...], object], Rejection] = {}
        self.by_reason: Counter[str] = Counter()
        self.rejections = 0
        self._sums = 0
        self.timeline = Timeline()
        self.waits = Waits(kept)
        self.phases: list[Phase] = []
        self.placed = 0
        # Of a real pod: a placeholder's room is no success.
        self.last_placed_at = NEVER
        self.backoff: Backoff | None = None
        self.first = NEVER
        self.last = NEVER

    def add(self, event: Event) -> None:
        if event.time:
            self.first, self.last = min(self.first or event.at, event.at), max(self.last, event.at)
        self.input = event.source.input
        if isinstance(event, AppEvent):
            self.queue, self.partition = event.queue or self.queue, event.partition or self.partition
        if isinstance(event, Rejection):
            self._rejection(event)
        elif isinstance(event, Queued):
            self._queued(event)
        elif isinstance(event, Placed):
            self._placed(event)
        elif isinstance(event, Dequeued) and event.ask:
            self.waits.end(event.ask, event.at, event.cause or "left_queue")
            self._end(event.ask, may_return=event.cause == "left_queue")
        elif isinstance(event, Dequeued):
            self._end_sum()
        elif isinstance(event, Backoff):
            self.backoff = event

    def instances(self) -> list[Queued | Rejection]:
        """The pods that need a place. A gang member and its placeholder are one."""
        asks = [ask for key, ask in self.pending.items() if key != IN_ALL] or list(self.pending.values())
        spare: Counter[str | None] = Counter(
            ask.task_group for ask in asks if isinstance(ask, Queued) and ask.placeholder and ask.task_group
        )
        counted_asks = []
        for ask in asks:
            if isinstance(ask, Queued) and not ask.placeholder and spare[ask.task_group] > 0:
                spare[ask.task_group] -= 1
            else:
                counted_asks.append(ask)
        return counted_asks

    def known_asks(self) -> Set[str]:
        return self.pending.keys() or self._ended.keys()

    def withdraw(self, ask: str, at: Instant) -> None:
        """Nothing says that it waits no more, but it does not. It may be refused again."""
        self.waits.end(ask, at, "unknown")
        self.pending.pop(ask, None)

    def times_refused(self) -> int | None:
        times = self.tries if self.counts_add_up else sum(each.count or 1 for each in self.causes.values())
        return times if times > (self.rejections if self.counts_add_up else len(self.causes)) else None

    def note_cause(self, verdict: Verdict, at: Instant, event: Event | None) -> None:
        # A wait that has ended is over, whatever holds the next one back.
        is_new_wait = self.waits.ended and len(self.pending) < 2
        key = self.waits.ended[-1].end if is_new_wait else self.phases and self.phases[-1].key
        phase = Phase(start=at, last=at, cause=verdict.cause, said=verdict.sentence, event=event, key=key or None)
        add_phase(self.phases, phase, math.inf)

    def past(self, present: AppDiagnosis | None) -> list[Spell]:
        spells = united([*self.waits.ended, *self.waits.open.values()])
        share_out(self.phases, spells)
        if present and present.is_stuck:
            if not (spells and spells[-1].outcome == "waiting"):
                spells.append(Spell(self.last, False))
            with_present(spells[-1], present)
        return spells

    def diagnosis(self, app: str, scheduler: str, state: State, verdict: Verdict, now: Instant) -> AppDiagnosis:
        """With all that does not depend on the hosts."""
        stuck, oldest = state in ("waiting", "backoff"), self.waits.oldest()
        spell = (oldest or Spell(self.last, False)) if stuck else None
        # A list of pods has no time of its own.
        waited = (span_between(spell.start, now) or None) if spell else None
        waits = [wait.shown(NEVER) for wait in self.waits.ended]
        waits += [Wait(spell.start.text, None, waited, "waiting", spell.start_known)] if spell else []
        return AppDiagnosis(
            app_id=app,
            scheduler=scheduler,
            queue=self.queue,
            state=state,
            cause=verdict.cause,
            verdict=verdict.sentence,
            instances_waiting=0,
            waiting_since=spell.start.text if spell else None,
            waiting_since_known=spell.start_known if spell else True,
            waited_seconds=waited,
            first_seen=self.first.text,
            last_seen=(now if stuck else self.last).text,
            rejections=self.rejections,
            times_refused=self.times_refused(),
            blockers=[Blocker(name, 0, self.by_reason[name]) for name in reason.in_order(self.by_reason)],
            waits=waits[-KEPT_WAITS:],
            wait_stats=self.waits.lengths.stats(),
            timeline=self.timeline.buckets(),
        )

    def settled(self) -> tuple[State, Verdict]:
        """Of an app that has no pending pod."""
        if self.preempted and self.preempted_at >= self.last_placed_at:
            lost = "its pods were" if None in self.preempted else f"{len(self.preempted):,} of its pods were"
            state: State = "placed" if None not in self.preempted and self.placed > len(self.preempted) else "gone"
            said = f"It lost its room: {lost} preempted for another app, and none has taken their place."
            return state, Verdict("preempted", said)
        if not self.placed:
            said = "It waits no more: its pods were withdrawn, and the input shows none placed."
            return "gone", Verdict("gone", said)
        longest, placed = self.waits.lengths.stats().longest, f"{counted(self.placed, 'pod')} placed"
        if longest is None or longest <= LONG_WAIT_SECONDS:
            waited = "" if longest is None else f", after at most {format_span(longest)}"
            return "placed", Verdict("none", f"Nothing is wrong: {placed}{waited}, and none pending.")
        last = max(self.causes.values(), key=attrgetter("at"), default=None)
        why = f"the scheduler last said: {words_of(last)}" if last else "the input does not say why"
        return "placed", Verdict("none", f"It has {placed}, after waiting up to {format_span(longest)}; {why}.")

    def _rejection(self, event: Rejection) -> None:
        self.rejections, self.tries = self.rejections + 1, self.tries + (event.count or 1)
        self.by_reason.update(event.reasons)
        if event.at:
            self.timeline.add(event.at // SECOND, charge_of(event.reasons))
        key = event.ask, event.reasons, event.message if reason.OTHER in event.reasons else event.constraints
        earlier = self.causes.pop(key, event)
        self.causes[key] = event if event.at >= earlier.at else earlier
        if len(self.causes) > _KEPT_CAUSES:
            del self.causes[next(iter(self.causes))]
        if event.reasons == (reason.PREEMPTED,):
            self.preempted = {*list(self.preempted)[:_KEPT_ENDINGS], event.ask}
            self.preempted_at = max(self.preempted_at, event.at or self.last)
        elif event.ask and event.ask not in self._ended and event.ask not in self.pending:
            self.pending[event.ask] = event
            self.waits.begin(event.ask, event.at, known=False)

    def _queued(self, event: Queued) -> None:
        if event.cleared:
            self.causes = {
                key: cause
                for key, cause in self.causes.items()
                if not (cause.ask == event.ask and event.cleared in cause.reasons and cause.at <= event.at)
            }
        elif event.ask is None:
            self.pending[IN_ALL], self._sums = event, self._sums + 1
            self.waits.begin(IN_ALL, event.at, event.start_known)
        elif self._ended.get(event.ask, True):
            self._ended.pop(event.ask, None)
            self.pending[event.ask] = event
            self.user, self.groups = event.user or self.user, event.groups or self.groups
            # A scheduler that has restarted is asked for the same pod again.
            spell = self.waits.open.get(event.ask)
            if not (spell and spell.start_known and NEVER < spell.start <= (event.at or FOREVER) - SECOND):
                self.waits.begin(event.ask, event.at, event.start_known)

    def _placed(self, event: Placed) -> None:
        self.placed += event.ask not in self._ended
        if not event.placeholder:
            self.last_placed_at = max(self.last_placed_at, event.at)
        if event.wait_seconds is not None:
            self.waits.lengths.add(event.wait_seconds)
            self.waits.ended.append(Spell(instant(event.requested_at), True, event.at, "placed"))
        elif event.ask and event.at:
            self.waits.end(event.ask, event.at, "placed")
        self._end(event.ask)

    def _end_sum(self) -> None:
        """A snapshot gives the new sum before it ends the old one."""
        if self._sums > 1:
            self._sums -= 1
        else:
            self._sums = 0
            self.pending.pop(IN_ALL, None)
            self.waits.open.pop(IN_ALL, None)

    def _end(self, ask: str | None, may_return: bool = False) -> None:
        if ask:
            self.pending.pop(ask, None)
            self.waits.open.pop(ask, None)
            self._ended[ask] = may_return and self._ended.get(ask, True)
            if len(self._ended) > _KEPT_ENDINGS:
                del self._ended[next(iter(self._ended))]


def words_of(cause: Rejection) -> str:
    return " ".join((cause.message or "no message").split()).rstrip(".; ")


def size_of(event: Queued | Rejection | Placed) -> dict[str, float]:
    amounts = {**event.needs.amounts(), **(getattr(event, "other_needs", None) or {})}
    return {name: need for name, need in amounts.items() if need > 0}


def add_evidence(entry: AppDiagnosis, causes: Sequence[Rejection], agents: list[Agent]) -> None:
    """`causes` come latest first."""
    entry.causes = [
        Cause(c.time, c.pod or c.ask, c.reasons, c.message, c.count, c.source) for c in causes[:_SHOWN_CAUSES]
    ]
    offers, hosts = {each.reason: each.offers for each in entry.blockers}, Counter[str]()
    for reasons, count in Counter([agent.reasons for agent in agents]).items():
        hosts.update(dict.fromkeys(reasons, count))
    entry.blockers = [Blocker(name, hosts[name], offers.get(name, 0)) for name in reason.in_order([*offers, *hosts])]
    entry.agents = agents
    entry.inferred += ["agents"] * bool(agents)
