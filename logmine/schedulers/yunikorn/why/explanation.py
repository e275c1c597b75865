"""The diagnosis of one YuniKorn application. It rests on the latest cause, and on what YuniKorn leaves unsaid."""

from collections.abc import Sequence

from logmine.model import reasons as reason
from logmine.model.diagnosis import KEPT_WAITS, Agent, AppDiagnosis, Blocker, Cause, Fix, State, Wait
from logmine.model.events import Capacity, Queued, Rejection
from logmine.model.needs import Constraint, Shortfall
from logmine.model.time import NEVER, Instant, format_span, span_between
from logmine.model.words import amount, counted, listed, with_unit
from logmine.placement.app import Stop
from logmine.placement.matcher import Matcher
from logmine.placement.search import find_remedies
from logmine.schedulers.shared.fixes import fix_of, lack_of_room
from logmine.schedulers.shared.verdicts import LONG_WAIT_SECONDS, Verdict, shortage
from logmine.schedulers.yunikorn.why.demand import Situation
from logmine.schedulers.yunikorn.why.fixes import describe
from logmine.schedulers.yunikorn.why.nodes import is_at_its_limit

_SHOWN_CAUSES = 10


def _said(cause: Rejection) -> str:
    return " ".join((cause.message or "no message").split()).rstrip(".; ")


def _amounts(short: Sequence[Shortfall]) -> str:
    return listed([f"{each.resource} (needs {amount(each.needed)}, {amount(each.offered)} left)" for each in short])


class Explanation:
    def __init__(self, situation: Situation, now: Instant) -> None:
        self._situation, self._now = situation, now
        self._pods, self._cause, self._stops = situation.pods, situation.cause, situation.stops
        self._wanted, self._notes = situation.demand.app.amounts, situation.demand.notes
        self._derived = False

    def _agent(self, node: Capacity, stop: Stop) -> Agent:
        failed = reason.in_order(stop.reasons)
        return Agent(
            node.hostname,
            None,
            node.time,
            failed,
            stop.short,
            stop.constraints,
            (),
            () if stop.constraints else (reason.CONSTRAINT,),
            failed,
            {name: (node.free or {}).get(name, 0.0) for name in self._wanted},
            node.source,
        )

    def _fixes(self) -> list[Fix]:
        demand = self._situation.demand
        if self._situation.is_sum or not (self._wanted or self._cause):
            return []
        remedies = find_remedies(demand.app, Matcher(demand.hosts or [self._situation.unknown_nodes]))
        return [fix_of(remedy, demand.app, describe, inferred=bool(demand.hosts)) for remedy in remedies]

    def diagnosis(self, app: str) -> AppDiagnosis:
        situation, pods, oldest = self._situation, self._pods, self._situation.oldest
        state, verdict = self._judge()
        stuck = state in ("waiting", "backoff")
        fixes = self._fixes() if stuck and verdict.cause not in ("gang_timeout", "unknown") else []
        verdict = verdict.adding([lack_of_room(fixes, self._stops) if self._no_room() else None])
        since = (oldest.at if oldest else self._cause.at if self._cause else NEVER) if stuck else NEVER
        known = (isinstance(oldest, Queued) and oldest.start_known) or not stuck
        # A list of applications has no time of its own.
        waited = span_between(since, self._now) or None
        if self._derived:
            self._notes.append(
                "Inferred from the capacity of nodes and queues: YuniKorn itself never says that no node has room."
            )
        unknown = dict.fromkeys(_said(each) for each in reversed(situation.causes) if reason.OTHER in each.reasons)
        self._notes += [f"YuniKorn also said: {said}." for said in unknown if said not in verdict.sentence][
            :_SHOWN_CAUSES
        ]
        agents = (
            list(map(self._agent, situation.nodes, self._stops)) if stuck or verdict.cause == "gang_timeout" else []
        )
        names = reason.in_order((*pods.by_reason, *(name for agent in agents for name in agent.reasons)))
        causes = [
            Cause(c.time, c.pod or c.ask, c.reasons, c.message, c.count, c.source) for c in reversed(situation.causes)
        ]
        return AppDiagnosis(
            app_id=app,
            scheduler="yunikorn",
            queue=pods.queue,
            state=state,
            cause=verdict.cause,
            verdict=verdict.sentence,
            instances_waiting=situation.instances_waiting if stuck else 0,
            waiting_since=since.text,
            waiting_since_known=known,
            waited_seconds=waited,
            first_seen=pods.first.text,
            last_seen=(self._now if stuck else pods.last).text,
            rejections=pods.rejections,
            times_refused=sum(each.count or 1 for each in pods.causes.values())
            if any((c.count or 1) > 1 for c in pods.causes.values())
            else None,
            needs=situation.needs,
            fixes=fixes,
            blockers=[
                Blocker(name, sum(name in agent.reasons for agent in agents), pods.by_reason[name]) for name in names
            ],
            agents=agents,
            causes=causes[:_SHOWN_CAUSES],
            waits=[
                *(wait.shown(NEVER) for wait in pods.waits.ended),
                *([Wait(since.text, None, waited, "waiting", known)] if stuck else []),
            ][-KEPT_WAITS:],
            wait_stats=pods.waits.lengths.stats(),
            timeline=pods.timeline.buckets(),
            inferred=["agents", *(["verdict"] if self._derived else [])] if agents else [],
            notes=self._notes,
        )

    def _judge(self) -> tuple[State, Verdict]:
        pods, cause = self._pods, self._cause
        reasons = cause.reasons if cause else ()
        if cause and reason.APPLICATION_REJECTED in reasons:
            return "gone", Verdict("rejected", f"YuniKorn rejected the application, which is final: {_said(cause)}.")
        if reason.PLACEHOLDER_TIMEOUT in reasons:
            full = f", and no node has room for one: too little {shortage(self._stops)}" if self._no_room() else ""
            sentence = f"Its gang timed out: YuniKorn could not place all its placeholders in time{full}."
            return "waiting" if pods.pending else "gone", Verdict("gang_timeout", sentence)
        if not pods.pending and not cause:
            if not pods.placed:
                return "gone", Verdict(
                    "gone", "It waits no more: its pods were withdrawn, and the input shows none placed."
                )
            return "placed", self._placed()
        backoff = pods.backoff
        if backoff and (span_between(backoff.at, self._now) or 0) < (backoff.delay_seconds or 0):
            self._notes.append(f"YuniKorn has backed off from it for {format_span(backoff.delay_seconds or 0)}.")
            return "backoff", self._why_pending(reasons)
        return "waiting", self._why_pending(reasons)

    def _placed(self) -> Verdict:
        pods, longest = self._pods, self._pods.waits.lengths.stats().longest
        placed = f"{counted(pods.placed, 'pod')} placed"
        if longest is None or longest <= LONG_WAIT_SECONDS:
            waited = "" if longest is None else f", after at most {format_span(longest)}"
            return Verdict("none", f"Nothing is wrong: {placed}{waited}, and none pending.")
        last = max(pods.causes.values(), key=lambda cause: cause.at, default=None)
        why = f"YuniKorn last said: {_said(last)}" if last else "the input does not say why"
        return Verdict("none", f"It has {placed}, after waiting up to {format_span(longest)}; {why}.")

    def _no_room(self) -> bool:
        return bool(self._stops) and all(stop.short or reason.MAINTENANCE in stop.reasons for stop in self._stops)

    def _short_of(self, queue: Capacity) -> list[Shortfall]:
        free = queue.free or {}
        return [
            Shortfall(name, need, max(free[name], 0.0))
            for name, need in self._wanted.items()
            if free.get(name, need) < need
        ]

    def _why_pending(self, reasons: tuple[str, ...]) -> Verdict:
        cause = self._cause
        if reason.APPLICATION_LIMIT in reasons:
            return Verdict("application_limit", "Held by a limit on running applications, of its queue, user or group.")
        if cause and reason.USER_QUOTA in reasons:
            lacking = f": too little {_amounts(cause.shortfalls)}" if cause.shortfalls else ""
            return Verdict("user_quota", f"Its user's quota is used up{lacking}.")
        if cause is None or reason.QUEUE_QUOTA in reasons:
            return self._queue_or_cluster()
        if self._no_room():
            return self._cluster_full()
        full = [stop for stop in self._stops if stop.short]
        self._derived = bool(full)
        rest = f", and {counted(len(full), 'more node')} short of {shortage(full)}" if full else ""
        if reason.CONSTRAINT in reasons:
            what = listed(list(map(_in_words, cause.constraints)))
            kind = "resources_and_constraint" if full else "constraint"
            return Verdict(kind, f"Blocked by a constraint: the nodes with room are ruled out by {what}{rest}.")
        if reason.MAINTENANCE in reasons:
            return Verdict("maintenance", f"Blocked by maintenance: the nodes with room are cordoned{rest}.")
        kind = {"resources": "resources", "reservation": "reservation"}.get(next(iter(cause.categories), ""), "other")
        return Verdict("fixed_port" if reason.PORTS in reasons else kind, f"YuniKorn last said: {_said(cause)}{rest}.")

    def _cluster_full(self) -> Verdict:
        self._derived = True
        if short := [stop for stop in self._stops if stop.short]:
            if cordoned := len(self._stops) - len(short):
                self._notes.append(f"{counted(cordoned, 'node')} with room cordoned.")
            return Verdict("cluster_full", f"The cluster is full: no node has room, with too little {shortage(short)}.")
        return Verdict("maintenance", "Blocked by maintenance: every node with room is cordoned.")

    def _queue_or_cluster(self) -> Verdict:
        """The root queue's limit is the cluster's size, so "queue quota" can mean either."""
        cause, queues = self._cause, self._situation.queues
        for queue in queues:
            if "." in (queue.queue or "") and (short := self._short_of(queue)):
                self._derived = cause is None
                also = ", and no node has room either" if self._no_room() else ""
                return Verdict(
                    "queue_quota", f"Queue {queue.queue} is at its limit: too little {_amounts(short)}{also}."
                )
        if self._no_room():
            if cause and not queues:
                self._notes.append("Add the queues to the input to see whether a queue's own limit binds as well.")
            return self._cluster_full()
        if queues and (short := self._short_of(queues[-1])):
            self._derived = True
            return Verdict("cluster_full", f"The cluster is full: too little {_amounts(short)} on all nodes together.")
        if cause:
            if not self._stops and not queues:
                self._notes.append(
                    "A full cluster gives the same message. Add the nodes and queues to the input to tell."
                )
            lacking = f": too little {_amounts(cause.shortfalls)}" if cause.shortfalls else ""
            name = f" {self._pods.queue}" if self._pods.queue else ""
            return Verdict("queue_quota", f"Its queue{name} is at its limit{lacking}.")
        if full := next((queue for queue in queues if is_at_its_limit(queue) and not self._pods.placed), None):
            self._derived = True
            limit = counted(full.max_running_apps or 0, "application")
            return Verdict("application_limit", f"Queue {full.queue} already runs its limit of {limit}.")
        if self._situation.is_sum:
            wants = listed(
                [f"{with_unit(name, need)} {name}" for name, need in self._situation.needs.amounts().items() if need]
            )
            return Verdict(
                "unknown", f"It waits for {wants} in all, and this reply lists neither its pods nor a cause."
            )
        advice = (
            "some nodes have room, and may be reserved for another pod"
            if self._stops
            else "add the nodes and queues to the input"
        )
        return Verdict("unknown", f"It is pending, and YuniKorn gives no reason: {advice}.")


def _in_words(constraint: Constraint) -> str:
    if constraint.operator != "TAINT":
        return str(constraint).lower().replace("_", " ")
    return "a taint" if constraint.field in ("*", "node") else f"the taint {constraint.field}"
