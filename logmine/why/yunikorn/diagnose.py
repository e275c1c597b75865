"""The diagnosis of each YuniKorn application. It rests on the latest cause, and on what YuniKorn leaves unsaid."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from logmine import reasons as reason
from logmine.events import Capacity, Needs, Queued, Rejection, Shortfall
from logmine.support.text import amount, counted, listed
from logmine.support.times import format_span
from logmine.why.fixes import describe, find_fixes, rank
from logmine.why.marathon.life import KEPT_WAITS
from logmine.why.marathon.verdict import Verdict, shortage
from logmine.why.model import Agent, AppDiagnosis, Blocker, Cause, Change, Fix, State, Wait
from logmine.why.standing import Standing
from logmine.why.stats import span_between
from logmine.why.yunikorn.pods import Pods

if TYPE_CHECKING:
    from logmine.why.yunikorn.ledger import YunikornLedger

# A failed remedy, or another pod's doing: never the reason for a wait.
_NO_CAUSES = {reason.PREEMPTION_FAILED, reason.PREEMPTED}
_SHOWN_CAUSES = 10


def diagnose_yunikorn(history: "YunikornLedger", now: str | None) -> Iterator[AppDiagnosis]:
    for app, pods in history.pods.items():
        yield _Entry(history, now, pods).build(app)


def _newest_last(causes: list[Rejection]) -> list[Rejection]:
    return sorted(causes, key=lambda cause: cause.time or "")


def _said(cause: Rejection) -> str:
    return " ".join((cause.message or "no message").split()).rstrip(".; ")[:300]


def _amounts(short: list[Shortfall] | tuple[Shortfall, ...]) -> str:
    return listed([f"{each.resource} (needs {amount(each.needed)}, {amount(each.offered)} left)" for each in short])


class _Entry:
    def __init__(self, history: "YunikornLedger", now: str | None, pods: Pods) -> None:
        self._history = history
        self._now = now
        self._pods = pods
        live = [cause for cause in pods.causes.values() if cause.ask in pods.pending or self._still_holds(cause)]
        self._causes = _newest_last(live)
        real = [cause for cause in self._causes if not _NO_CAUSES.issuperset(cause.reasons)]
        # What Kubernetes said in words that we know outranks a later aside that we do not.
        self._cause = next(reversed([each for each in real if each.reasons != (reason.OTHER,)] or real), None)
        oldest = min(pods.pending.values(), key=lambda ask: ask.time or "~", default=None)
        self._oldest = oldest
        self._ask = pods.pending.get((self._cause and self._cause.ask) or "", oldest)
        sized = next((each for each in (self._ask, self._cause) if each and each.needs.amounts()), None)
        self._needs = sized.needs if sized else Needs()
        self._wanted = {
            k: v for k, v in {**self._needs.amounts(), **((sized and sized.other_needs) or {})}.items() if v > 0
        }
        required = self._ask.required_host if isinstance(self._ask, Queued) else None
        self._nodes = [
            node
            for _, node in sorted(history.nodes.items())
            if self._wanted and node.total and self._is_ours(node) and required in (None, node.hostname)
        ]
        self._hosts = [self._standing(node) for node in self._nodes]
        self._fixes: list[Fix] = []
        self._notes: list[str] = []
        self._derived = False

    def _still_holds(self, cause: Rejection) -> bool:
        """A cause of the application as a whole holds until one of its pods gets room."""
        about_app = cause.ask is None or reason.PLACEHOLDER_TIMEOUT in cause.reasons
        placed_at = self._pods.last_placed_at
        return about_app and (
            reason.APPLICATION_REJECTED in cause.reasons or placed_at is None or placed_at < (cause.time or "")
        )

    def _is_ours(self, capacity: Capacity) -> bool:
        return None in (capacity.partition, self._pods.partition) or capacity.partition == self._pods.partition

    def _short_of(self, capacity: Capacity, absent: float) -> list[Shortfall]:
        free = {name: (capacity.free or {}).get(name, absent) for name in self._wanted}
        return [Shortfall(name, need, max(free[name], 0.0)) for name, need in self._wanted.items() if free[name] < need]

    def _standing(self, node: Capacity) -> Standing:
        short = self._short_of(node, absent=0.0)
        failed = {reason.short_of(each.resource) for each in short} | (
            set() if node.schedulable is not False else {reason.MAINTENANCE}
        )
        cause = self._cause
        # Predicates run only on nodes with room, so those are the ones that failed them.
        if cause and not failed and cause.categories != ("quota",) and reason.PLACEHOLDER_TIMEOUT not in cause.reasons:
            return Standing(node.hostname, node.time, constraints=cause.constraints, reasons=frozenset(cause.reasons))
        return Standing(
            node.hostname, node.time, tuple(short), reasons=frozenset(failed), unchecked=frozenset({reason.CONSTRAINT})
        )

    def build(self, app: str) -> AppDiagnosis:
        pods, oldest = self._pods, self._oldest
        state, (cause, sentence) = self._judge()
        stuck = state in ("waiting", "backoff")
        since = (oldest.time if oldest else self._cause.time if self._cause else None) if stuck else None
        known = isinstance(oldest, Queued) or not stuck
        waited = span_between(since, self._now)
        if self._derived:
            self._notes.append(
                "Inferred from the capacity of nodes and queues: YuniKorn itself never says that no node has room."
            )
        agents = [
            Agent(
                host.host,
                None,
                node.time,
                reason.in_order(host.reasons),
                host.short,
                host.constraints,
                (),
                reason.in_order(host.unchecked),
                reason.in_order(host.reasons),
                {name: (node.free or {}).get(name, 0.0) for name in self._wanted},
                node.source,
            )
            for node, host in zip(self._nodes, self._hosts, strict=True)
            if stuck or cause == "gang_timeout"
        ]
        names = reason.in_order((*pods.by_reason, *(name for agent in agents for name in agent.reasons)))
        return AppDiagnosis(
            app_id=app,
            scheduler="yunikorn",
            queue=pods.queue,
            state=state,
            cause=cause,
            verdict=sentence,
            waiting_since=since,
            waiting_since_known=known,
            waited_seconds=waited,
            first_seen=pods.first,
            last_seen=self._now if stuck else pods.last,
            rejections=pods.rejections,
            needs=self._needs,
            fixes=sorted(self._fixes, key=rank),
            blockers=[
                Blocker(name, sum(name in agent.reasons for agent in agents), pods.by_reason[name]) for name in names
            ],
            agents=agents,
            causes=[
                Cause(c.time, c.pod or c.ask, c.reasons, c.message, c.count, c.source) for c in reversed(self._causes)
            ][:_SHOWN_CAUSES],
            waits=[*pods.waits, *([Wait(since, None, waited, "waiting", known)] if stuck else [])][-KEPT_WAITS:],
            wait_stats=pods.lengths.stats(),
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
            full = f", and no node has room for one: too little {shortage(self._hosts)}" if self._no_room() else ""
            sentence = f"Its gang timed out: YuniKorn could not place all its placeholders in time{full}."
            return "waiting" if pods.pending else "gone", Verdict("gang_timeout", sentence)
        if not pods.pending and not cause:
            if not pods.placed:
                return "gone", Verdict(
                    "gone", "It waits no more: its pods were withdrawn, and the input shows none placed."
                )
            longest = pods.lengths.stats().longest
            waited = "" if longest is None else f", after at most {format_span(longest)}"
            return "placed", Verdict(
                "none", f"Nothing is wrong: {counted(pods.placed, 'pod')} placed{waited}, and none pending."
            )
        backoff = pods.backoff
        if backoff and (span_between(backoff.time, self._now) or 0) < (backoff.delay_seconds or 0):
            self._notes.append(f"YuniKorn has backed off from it for {format_span(backoff.delay_seconds or 0)}.")
            return "backoff", self._why_pending(reasons)
        return "waiting", self._why_pending(reasons)

    def _no_room(self) -> bool:
        return bool(self._hosts) and all(host.short or reason.MAINTENANCE in host.reasons for host in self._hosts)

    def _queues(self) -> list[Capacity]:
        """The application's queue and its ancestors, leaf first."""
        leaf = self._pods.queue or ""
        chain = [q for q in self._history.queues.values() if f"{leaf}.".startswith(f"{q.queue}.") and self._is_ours(q)]
        return sorted(chain, key=lambda queue: -len(queue.queue or ""))

    def _why_pending(self, reasons: tuple[str, ...]) -> Verdict:
        cause = self._cause
        if reason.APPLICATION_LIMIT in reasons:
            return Verdict("application_limit", "Held by a limit on running applications, of its queue, user or group.")
        if cause and reason.USER_QUOTA in reasons:
            self._quota_fixes("its user's or group's limit", cause.shortfalls, None)
            lacking = f": too little {_amounts(cause.shortfalls)}" if cause.shortfalls else ""
            return Verdict("user_quota", f"Its user's quota is used up{lacking}.")
        if cause is None or reason.QUEUE_QUOTA in reasons:
            return self._queue_or_cluster()
        self._fixes = find_fixes(([host] for host in self._hosts), None, "yunikorn")
        if self._no_room():
            return self._cluster_full()
        full = [host for host in self._hosts if host.short]
        self._derived = bool(full)
        rest = f", and {counted(len(full), 'more node')} short of {shortage(full)}" if full else ""
        if reason.CONSTRAINT in reasons:
            what = listed(
                [
                    ("a taint" if each.field in ("*", "node") else f"the taint {each.field}")
                    if each.operator == "TAINT"
                    else str(each).lower().replace("_", " ")
                    for each in cause.constraints
                ]
            )
            if not self._hosts:
                changes = [Change("constraint", str(each), None) for each in cause.constraints]
                how = "; ".join(describe(change, "yunikorn") for change in changes)
                self._fixes = [Fix(changes, [], (), how)]
            kind = "resources_and_constraint" if full else "constraint"
            return Verdict(kind, f"Blocked by a constraint: the nodes with room are ruled out by {what}{rest}.")
        if reason.MAINTENANCE in reasons:
            return Verdict("maintenance", f"Blocked by maintenance: the nodes with room are cordoned{rest}.")
        kind = {"resources": "resources", "reservation": "reservation"}.get(next(iter(cause.categories), ""), "other")
        return Verdict("fixed_port" if reason.PORTS in reasons else kind, f"YuniKorn last said: {_said(cause)}{rest}.")

    def _cluster_full(self) -> Verdict:
        self._derived = True
        self._fixes = find_fixes(([host] for host in self._hosts), None, "yunikorn")
        if open_nodes := [host for host in self._hosts if host.short]:
            if all(reason.MAINTENANCE in host.reasons for host in self._hosts if not host.short) and len(
                open_nodes
            ) < len(self._hosts):
                self._notes.append(f"{counted(len(self._hosts) - len(open_nodes), 'node')} with room cordoned.")
            return Verdict(
                "cluster_full", f"The cluster is full: no node has room, with too little {shortage(open_nodes)}."
            )
        return Verdict("maintenance", "Blocked by maintenance: every node with room is cordoned.")

    def _queue_or_cluster(self) -> Verdict:
        """The root queue's limit is the cluster's size, so "queue quota" can mean either."""
        cause, queues = self._cause, self._queues()
        for queue in queues:
            if "." in (queue.queue or "") and (short := self._short_of(queue, absent=float("inf"))):
                self._derived = cause is None
                self._quota_fixes(f"the maximum of queue {queue.queue}", short, queue)
                also = ", and no node has room either" if self._no_room() else ""
                return Verdict(
                    "queue_quota", f"Queue {queue.queue} is at its limit: too little {_amounts(short)}{also}."
                )
        if self._no_room() and (queues or cause is None):
            return self._cluster_full()
        root_short = self._short_of(queues[-1], absent=float("inf")) if queues else []
        if root_short:
            self._derived = True
            return Verdict(
                "cluster_full", f"The cluster is full: too little {_amounts(root_short)} on all nodes together."
            )
        if cause:
            if self._no_room():
                self._notes.append("Add the queues to the input to see whether a queue's own limit binds as well.")
                return self._cluster_full()
            if not self._hosts and not queues:
                self._notes.append(
                    "A full cluster gives the same message. Add the nodes and queues to the input to tell."
                )
            self._quota_fixes(f"the maximum of queue {self._pods.queue or 'or its parent'}", cause.shortfalls, None)
            lacking = f": too little {_amounts(cause.shortfalls)}" if cause.shortfalls else ""
            return Verdict(
                "queue_quota",
                f"Its queue{f' {self._pods.queue}' if self._pods.queue else ''} is at its limit{lacking}.",
            )
        for queue in queues:
            if queue.max_running_apps and (queue.running_apps or 0) >= queue.max_running_apps and not self._pods.placed:
                self._derived = True
                return Verdict(
                    "application_limit",
                    f"Queue {queue.queue} already runs its limit of {counted(queue.max_running_apps, 'application')}.",
                )
        advice = (
            "some nodes have room, and may be reserved for another pod"
            if self._hosts
            else "add the nodes and queues to the input"
        )
        return Verdict("unknown", f"It is pending, and YuniKorn gives no reason: {advice}.")

    def _quota_fixes(self, which: str, short: list[Shortfall] | tuple[Shortfall, ...], queue: Capacity | None) -> None:
        roomy = [host.host for host in self._hosts if host.host and not host.reasons]
        unchecked = (reason.CONSTRAINT,) if roomy else (reason.CONSTRAINT, reason.OTHER_RESOURCES)
        deficit = {each.resource: round((each.needed or 0) - (each.offered or 0), 9) for each in short}
        total, free = (queue and queue.total) or {}, (queue and queue.free) or {}
        limits = {name: total[name] for name in deficit if name in total} or None
        raised = limits and {name: round(limit - free[name] + self._wanted[name], 9) for name, limit in limits.items()}
        by = f" by {listed([f'{amount(more)} {name}' for name, more in deficit.items()])}" if deficit else ""
        if not self._no_room():
            self._fixes = [
                Fix(
                    [Change("quota", limits, raised)],
                    roomy,
                    unchecked,
                    f"raise {which}{by}",
                    inferred=queue is not None,
                )
            ]
        within_quota = [
            Standing(host.host, host.time, _tightest(host.short, short), reasons=host.reasons, unchecked=host.unchecked)
            for host in self._hosts or [Standing(None, unchecked=frozenset(unchecked))]
        ]
        self._fixes += find_fixes(([host] for host in within_quota), None, "yunikorn") if short else []


def _tightest(*limits: list[Shortfall] | tuple[Shortfall, ...]) -> tuple[Shortfall, ...]:
    roomiest_first = sorted((each for short in limits for each in short), key=lambda each: -(each.offered or 0))
    return tuple({each.resource: each for each in roomiest_first}.values())
