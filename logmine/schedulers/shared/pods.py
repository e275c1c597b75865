"""One app that is made of pods: its pending pods, what was last said of each, and its waits."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from operator import attrgetter

from logmine.cluster.coverage import AsOf
from logmine.cluster.evidence import Ending, Evidence
from logmine.cluster.state import Verdict
from logmine.cluster.stats import Timeline
from logmine.cluster.waits import (
    UNKNOWN,
    WAITING,
    Period,
    Wait,
    Waits,
    add_period,
    assign_periods,
    merge_overlapping,
    show_waits,
    split_at_gaps,
)
from logmine.model import reasons as reason
from logmine.model.diagnosis import Agent, AppDiagnosis, Blocker, Cause, State
from logmine.model.events import AppEvent, Backoff, Dequeued, Event, Notice, Placed, Queued, Rejection
from logmine.model.reasons import charge_of
from logmine.model.time import FOREVER, NEVER, SECOND, Instant, instant

# The key of all pending pods together, where a reply gives only their sum.
IN_ALL = ""
_KEPT_CAUSES = 200
_KEPT_ENDINGS = 1_000
_SHOWN_CAUSES = 10


def recency(said: Event) -> tuple[int, float]:
    """Return a key that sorts messages oldest first. A pasted row has an age in place of a time."""
    return said.at, -(said.source.age or 0.0)


class PendingPods:
    def __init__(self, kept: int | None, counts_add_up: bool = False) -> None:
        """`counts_add_up`: a rejection counts only the tries that no earlier one did."""
        self.counts_add_up, self.tries = counts_add_up, 0
        self.queue: str | None = None
        self.partition: str | None = None
        self.user: str | None = None
        self.groups: tuple[str, ...] = ()
        self.preempted: set[str | None] = set()
        self.preempted_at = NEVER
        self.pending: dict[str, Queued | Rejection] = {}
        # For each, whether it was only missing from a list. So is every pod while a scheduler restarts.
        self._ended: dict[str, bool] = {}
        self._ending = Ending.LEFT
        # The latest of each kind for each pod, or for the application as a whole.
        self.causes: dict[tuple[str | None, tuple[str, ...], object], Rejection] = {}
        self.by_reason: Counter[str] = Counter()
        self.rejections = 0
        self._sums = 0
        self.timeline = Timeline()
        self.waits = Waits(kept)
        self.periods: list[Period] = []
        # Where the periods of its present wait begin.
        self._first_period = 0
        self.placed = 0
        # Of a real pod: a placeholder's room is no success.
        self.last_placed_at = NEVER
        self.backoff: Backoff | None = None
        self.first = NEVER
        self.last = NEVER

    def add(self, event: Event, now: Instant = NEVER) -> None:
        """Take in an event. `now` is the cluster's clock, which dates a removal that has no time of its own."""
        if event.time:
            at = event.at
            self.first, self.last = min(self.first or at, at), max(self.last, at)
        if isinstance(event, AppEvent):
            self.queue, self.partition = event.queue or self.queue, event.partition or self.partition
        if isinstance(event, Rejection):
            self._rejection(event)
        elif isinstance(event, Queued):
            self._queued(event)
        elif isinstance(event, Placed):
            self._placed(event)
        elif isinstance(event, Dequeued) and event.ask:
            self._end(event.ask, event.at or now, event.cause or "left_queue", may_return=event.cause == "left_queue")
        elif isinstance(event, Dequeued):
            self._end_sum()
        elif isinstance(event, Backoff):
            self.backoff = event

    def take_listing(
        self, listing: Notice, is_listed: Callable[[str], bool], would_list: Callable[[str], bool]
    ) -> None:
        """Confirm the waits of the pods that a list has, and end those of the pods that it would have had."""
        is_saved = bool(listing.source.snapshot)
        is_dated = bool(listing.extent and listing.extent.is_dated)
        for ask, wait in list(self.waits.open.items()):
            if is_listed(ask):
                wait.state(wait.start, listing.at)
                # What an undated list has is taken to be so still. A server goes on to tell of changes.
                wait.is_watched = not (is_saved and is_dated)
            elif listing.time and listing.at < max(wait.start, wait.confirmed_until):
                continue
            elif would_list(ask):
                wait.is_watched = False
                self._end(ask, listing.at, "left_queue", may_return=True)
            elif isinstance(self.pending.get(ask), Queued) and is_saved and is_dated:
                wait.is_watched = False

    def withdraw(self, ask: str, at: Instant, ending: Ending = Ending.LEFT) -> None:
        """End the wait of a pod that is gone, though nothing says when. It may be refused again."""
        self.waits.end(ask, at, UNKNOWN)
        self.pending.pop(ask, None)
        self._ending = ending

    def instances(self) -> list[Queued | Rejection]:
        """Return the pods that need a place. A gang member and its placeholder are one."""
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

    def times_refused(self) -> int | None:
        """Return the scheduler's own count of its tries, if that says more than the number of its messages."""
        times = self.tries if self.counts_add_up else sum(each.count or 1 for each in self.causes.values())
        return times if times > (self.rejections if self.counts_add_up else len(self.causes)) else None

    def note_verdict(self, verdict: Verdict, start: Instant, last: Instant, event: Event | None) -> None:
        """Add a period for a report. It is joined with no period of an earlier wait."""
        own = self.periods[self._first_period :]
        add_period(own, Period(start=start, last=last, cause=verdict.cause, verdict=verdict.sentence, event=event))
        self.periods[self._first_period :] = own

    def history(self, as_of: AsOf) -> list[Wait]:
        """Return the app's waits for a report: one for as long as any of its pods waits."""
        waits = merge_overlapping(split_at_gaps([*self.waits.ended, *self._open_waits(as_of)], as_of))
        assign_periods(self.periods, waits)
        return waits

    def _open_waits(self, as_of: AsOf) -> Iterator[Wait]:
        for ask, wait in self.waits.open.items():
            wait = wait.copy()
            # A pod's own record holds until something says otherwise. A refusal tells only of its own time.
            if (wait.is_watched or as_of.is_current) and isinstance(self.pending.get(ask), Queued):
                wait.state(wait.start, as_of.now)
            yield wait

    def _present_wait(self, as_of: AsOf) -> list[Wait]:
        """Return the parts of the longest wait that goes on, or else of one that the input loses sight of."""
        parts = [split_at_gaps([wait], as_of) for wait in self._open_waits(as_of)]

        def rank(own: list[Wait]) -> tuple[bool, int, float]:
            return own[-1].outcome != WAITING, own[-1].start or FOREVER, -(own[-1].age or 0.0)

        return min(parts, key=rank, default=[Wait(self.last, False)])

    def diagnosis(self, app: str | None, scheduler: str, state: State, verdict: Verdict, as_of: AsOf) -> AppDiagnosis:
        """Return a diagnosis with all that does not depend on the nodes."""
        entry = AppDiagnosis(
            app_id=app,
            scheduler=scheduler,
            queue=self.queue,
            state=state,
            cause=verdict.cause,
            verdict=verdict.sentence,
            instances_waiting=0,
            first_seen=self.first.text,
            last_seen=self.last.text,
            rejections=self.rejections,
            times_refused=self.times_refused(),
            blockers=[Blocker(name, 0, self.by_reason[name]) for name in reason.in_order(self.by_reason)],
            wait_stats=self.waits.lengths.stats(),
            timeline=self.timeline.buckets(),
        )
        waits = split_at_gaps(self.waits.ended, as_of)
        if entry.is_stuck:
            waits += self._present_wait(as_of)
            entry.last_seen = (waits[-1].end or as_of.now).text
        show_waits(entry, waits, as_of)
        return entry

    def settled(self) -> Evidence:
        """Return what is known of an app that has no pending pod."""
        evidence = Evidence(state="placed" if self.placed else "gone", placed=self.placed, ending=self._ending)
        if self.preempted and self.preempted_at >= self.last_placed_at:
            lost_all = None in self.preempted
            evidence.state = "gone" if lost_all or self.placed <= len(self.preempted) else "placed"
            evidence.preempted = 0 if lost_all else len(self.preempted)
        elif self.placed:
            evidence.longest_wait = self.waits.lengths.stats().longest
            evidence.said = max(self.causes.values(), key=attrgetter("at"), default=None)
        return evidence

    def _rejection(self, event: Rejection) -> None:
        self.rejections, self.tries = self.rejections + 1, self.tries + (event.count or 1)
        self.by_reason.update(event.reasons)
        if event.at:
            self.timeline.add(event.at // SECOND, charge_of(event.reasons))
        key = event.ask, event.reasons, event.message if reason.OTHER in event.reasons else event.constraints
        earlier = self.causes.pop(key, event)
        self.causes[key] = max(event, earlier, key=recency)
        if len(self.causes) > _KEPT_CAUSES:
            del self.causes[next(iter(self.causes))]
        if event.reasons == (reason.PREEMPTED,):
            self.preempted = {*list(self.preempted)[:_KEPT_ENDINGS], event.ask}
            self.preempted_at = max(self.preempted_at, event.at or self.last)
        elif event.ask and event.ask not in self._ended:
            if event.ask not in self.pending:
                self._begin(event.ask, event, known=False)
            wait = self.waits.open[event.ask]
            if event.at and not wait.start_known and wait.age is None:
                wait.start = min(wait.start or FOREVER, event.at)
            wait.state(wait.start, event.at)

    def _begin(self, ask: str, event: Queued | Rejection, known: bool) -> None:
        if not self.pending:
            self._first_period = len(self.periods)
        self.pending[ask] = event
        self.waits.begin(ask, event.at, known)

    def _queued(self, event: Queued) -> None:
        if event.cleared:
            self.causes = {
                key: cause
                for key, cause in self.causes.items()
                if not (cause.ask == event.ask and event.cleared in cause.reasons and cause.at <= event.at)
            }
        elif event.ask is None:
            self._sums = 1 if event.source.snapshot else self._sums + 1
            self._begin(IN_ALL, event, event.start_known)
        elif self._ended.get(event.ask, True):
            self._ended.pop(event.ask, None)
            self.user, self.groups = event.user or self.user, event.groups or self.groups
            self._pending_again(event.ask, event)

    def _pending_again(self, ask: str, event: Queued) -> None:
        """Note a pending pod, which an earlier list or a scheduler before its restart may have told of."""
        wait, known = self.waits.open.get(ask), self.pending.get(ask)
        if wait is None:
            self._begin(ask, event, event.start_known)
            wait = self.waits.open[ask]
        elif not (wait.start_known and NEVER < wait.start <= (event.at or FOREVER) - SECOND):
            wait.start, wait.start_known = event.at or wait.start, event.start_known
        # A row of events says less of a pod than its description does.
        if event.manifest or not (isinstance(known, Queued) and known.manifest):
            self.pending[ask] = event
        if event.waited_seconds is not None:
            wait.age = max(wait.age or 0.0, event.waited_seconds)

    def _placed(self, event: Placed) -> None:
        at = event.at
        self.placed += event.ask not in self._ended
        if not event.placeholder and at > self.last_placed_at:
            self.last_placed_at = at
        wait = self.waits.open.pop(event.ask, None) if event.ask else None
        # It is one pod all through, so it waited through any gap.
        if event.wait_seconds is not None:
            self.waits.lengths.add(event.wait_seconds)
            if at:
                start = instant(event.requested_at)
                self.waits.ended.append(Wait(start, True, at, "placed", ((start, at),)))
        elif wait and at:
            self.waits.ended.append(Wait(wait.start, wait.start_known, at, "placed", ((wait.start, at),)))
        if event.ask:
            self._end(event.ask, at, "placed")

    def _end_sum(self) -> None:
        """End the sum of all pending pods. A poll gives the new sum before it ends the old one."""
        self._sums = max(self._sums - 1, 0)
        if not self._sums:
            self.pending.pop(IN_ALL, None)
            self.waits.open.pop(IN_ALL, None)

    def _end(self, ask: str, at: Instant, outcome: str, may_return: bool = False) -> None:
        self.waits.end(ask, at, outcome)
        self.pending.pop(ask, None)
        self._ending = Ending.LEFT
        self._ended[ask] = may_return and self._ended.get(ask, True)
        if len(self._ended) > _KEPT_ENDINGS:
            del self._ended[next(iter(self._ended))]


def size_of(event: Queued | Rejection | Placed) -> dict[str, float]:
    amounts = {**event.needs.amounts(), **(getattr(event, "other_needs", None) or {})}
    return {name: need for name, need in amounts.items() if need > 0}


def _pod_name(cause: Rejection) -> str | None:
    """Return the pod's name, or else its id. An id with a slash was made up for a pod that has neither."""
    return cause.pod or (None if "/" in (cause.ask or "") else cause.ask)


def add_messages_and_nodes(entry: AppDiagnosis, causes: Sequence[Rejection], agents: list[Agent]) -> None:
    """Add what the scheduler said, latest first, and what the matcher found on each node."""
    add_messages_and_counts(entry, causes, [agent.reasons for agent in agents])
    entry.agents = agents


def add_messages_and_counts(entry: AppDiagnosis, causes: Sequence[Rejection], nodes: Sequence[Iterable[str]]) -> None:
    """Add what the scheduler said, and on how many nodes each reason holds. `nodes` has the reasons of each."""
    entry.causes = [
        Cause(c.time, _pod_name(c), c.reasons, c.message, c.count, c.source) for c in causes[:_SHOWN_CAUSES]
    ]
    offers, hosts = {each.reason: each.offers for each in entry.blockers}, Counter[str]()
    for reasons, count in Counter(nodes).items():
        hosts.update(dict.fromkeys(reasons, count))
    entry.blockers = [Blocker(name, hosts[name], offers.get(name, 0)) for name in reason.in_order([*offers, *hosts])]
    if nodes:
        entry.inferred.append("agents")
