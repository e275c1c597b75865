"""The diagnosis of one YuniKorn application. It rests on the present state, since YuniKorn leaves most unsaid."""

from logmine.model import reasons as reason
from logmine.model.diagnosis import Agent, AppDiagnosis, Fix, State
from logmine.model.events import Capacity
from logmine.model.needs import Constraint
from logmine.model.time import Instant, format_span, span_between
from logmine.model.words import counted, listed, with_unit
from logmine.placement.app import NodeFailure
from logmine.placement.matcher import Matcher
from logmine.placement.search import find_fixes
from logmine.schedulers.shared.fixes import fix_of, lack_of_room, with_cluster_fixes
from logmine.schedulers.shared.pods import add_evidence, words_of
from logmine.schedulers.shared.verdicts import Verdict, held_by_quotas, judged_host, lack_of_space, shortage
from logmine.schedulers.yunikorn.why.demand import Situation
from logmine.schedulers.yunikorn.why.fixes import describe

_SHOWN_ASIDES = 10
_CAUSE_OF_PREDICATE = {reason.PORTS: "fixed_port", reason.VOLUME: "volume"}


class Explanation:
    """`has_rivals`: other applications wait for room too."""

    def __init__(self, situation: Situation, now: Instant, has_rivals: bool) -> None:
        self._situation, self._now, self._has_rivals = situation, now, has_rivals
        self._pods, self._cause, self._app = situation.pods, situation.cause, situation.demand.app
        self._stops, self._notes = situation.stops if situation.nodes else [], situation.demand.notes

    def diagnosis(self, app: str, with_fixes: bool) -> AppDiagnosis:
        situation = self._situation
        state, verdict = self.judge()
        stuck = state in ("waiting", "backoff")
        is_fixable = state == "waiting" and verdict.cause not in ("gang_timeout", "unknown")
        fixes = self._fixes() if with_fixes and is_fixable else []
        if verdict.cause in ("cluster_full", "fragmented"):
            verdict = verdict.adding([lack_of_room(fixes, self._stops)])
        entry = self._pods.diagnosis(app, "yunikorn", state, verdict, self._now)
        if stuck:
            entry.instances_waiting = situation.asks[0].count if situation.is_sum else len(situation.asks) or None
        shown = stuck or verdict.cause == "gang_timeout"
        add_evidence(entry, situation.causes, list(map(self._agent, situation.nodes, self._stops)) if shown else [])
        entry.inferred += ["verdict"] * bool(entry.agents and verdict.cause != "gang_timeout")
        asides = dict.fromkeys(words_of(each) for each in situation.causes if reason.OTHER in each.reasons)
        untold = [said for said in asides if said not in verdict.sentence]
        self._notes += [f"YuniKorn also said: {said}." for said in untold[:_SHOWN_ASIDES]]
        entry.needs, entry.fixes, entry.notes = situation.needs, fixes, self._notes
        return entry

    def _agent(self, node: Capacity, stop: NodeFailure) -> Agent:
        offered = {name: (node.free or {}).get(name, 0.0) for name in self._app.amounts}
        return judged_host(stop, node.time, () if stop.constraints else (reason.CONSTRAINT,), offered, node.source)

    def _fixes(self) -> list[Fix]:
        situation, fixes = self._situation, list[Fix]()
        if situation.is_sum or not (self._app.amounts or self._cause) or situation.partition.is_empty:
            return []
        # Each predicate is the first to fail on some node, so lifting any one may do.
        for demand in (situation.demand, *map(situation.refused_by, situation.predicates[1:])):
            remedies = find_fixes(demand.app, Matcher(demand.hosts))
            found = [fix_of(each, demand.app, describe, inferred=bool(situation.nodes)) for each in remedies]
            fixes += [fix for fix in found if not any(all(c in fix.changes for c in each.changes) for each in fixes)]
        hosts = situation.demand.hosts if situation.nodes else []
        kinds = [hosts[at] for at in situation.partition.kinds if hosts]
        fixes = with_cluster_fixes(fixes, self._app, Matcher(hosts), kinds, cordons=True)
        for fix in fixes:
            if self._has_rivals and fix.changes[0].what in ("hosts", "uncordon"):
                fix.unchecked += (reason.OFFER_ORDER,)
        return fixes

    def judge(self) -> tuple[State, Verdict]:
        pods, cause = self._pods, self._cause
        reasons = cause.reasons if cause else ()
        if cause and reason.APPLICATION_REJECTED in reasons:
            return "gone", Verdict("rejected", f"YuniKorn rejected the application, which is final: {words_of(cause)}.")
        if reason.PLACEHOLDER_TIMEOUT in reasons:
            no_room = self._stops and all(stop.reasons for stop in self._stops)
            full = f", and no node has room for one: too little {shortage(self._stops)}" if no_room else ""
            sentence = f"Its gang timed out: YuniKorn could not place all its placeholders in time{full}."
            return "waiting" if pods.pending else "gone", Verdict("gang_timeout", sentence)
        if not pods.pending and not cause:
            return pods.settled()
        verdicts = [*held_by_quotas(self._app), *filter(None, [self._of_nodes()])]
        if not self._stops and any(each.reason == reason.QUEUE_QUOTA and not each.limit for each in self._app.quotas):
            self._notes.append("A full cluster gives the same message. Add the nodes and queues to the input to tell.")
        backoff = pods.backoff
        if backoff and (left := (backoff.delay_seconds or 0) - (span_between(backoff.at, self._now) or 0)) > 0:
            held = f"YuniKorn has backed off from it, and tries none of its pods for another {format_span(left)}."
            verdicts.insert(0, Verdict("backoff", held))
        first, *others = verdicts or [self._unexplained()]
        return "backoff" if first.cause == "backoff" else "waiting", first.adding(each.as_aside() for each in others)

    def _of_nodes(self) -> Verdict | None:
        situation, app = self._situation, self._app
        if situation.partition.is_empty:
            return Verdict("no_nodes", "There is no node: none has registered with YuniKorn.")
        if situation.required and (own := [s for s in self._stops if s.host == situation.required and s.short]):
            return Verdict("resources", f"It must run on {situation.required}, which has too little {shortage(own)}.")
        roomy, full = ([stop for stop in self._stops if bool(stop.short) is wanted] for wanted in (False, True))
        if full and not roomy:
            return lack_of_space(app, situation.demand.hosts, full)
        rest = f", and {counted(len(full), 'more node')} short of {shortage(full)}" if full else ""
        predicates = situation.predicates
        if constraints := list(dict.fromkeys(c for each in predicates for c in each.constraints)):
            taints = all(each.operator == "TAINT" for each in constraints)
            kind = "taint" if taints else "resources_and_constraint" if full else "constraint"
            what = listed(list(map(_in_words, constraints)))
            return Verdict(kind, f"Blocked by a constraint: the nodes with room are ruled out by {what}{rest}.")
        all_refuse = all(stop.reasons for stop in roomy)
        failed = {name for stop in roomy or situation.stops for name in stop.reasons if all_refuse}
        names = listed([stop.host or "" for stop in roomy], 3)
        if reason.NODE_RESERVED in failed:
            return Verdict("node_reserved", f"The nodes with room ({names}) are reserved for other applications{rest}.")
        if reason.MAINTENANCE in failed:
            return Verdict("cordoned", f"The nodes with room{f' ({names})' * bool(names)} are cordoned{rest}.")
        if predicates:
            first = predicates[0]
            kinds = (kind for name, kind in _CAUSE_OF_PREDICATE.items() if name in first.reasons)
            kind = next(kinds, "resources" if "resources" in first.categories else "other")
            return Verdict(kind, f"YuniKorn last said: {words_of(first)}{rest}.")
        free = (root.free if (root := situation.partition.queues.get("root")) else None) or {}
        if not self._stops and (short := [name for name, need in app.amounts.items() if free.get(name, need) < need]):
            return Verdict("cluster_full", f"The cluster is full: too little {listed(short)} on all nodes together.")
        return None

    def _unexplained(self) -> Verdict:
        if self._situation.is_sum:
            wants = listed([f"{with_unit(n, need)} {n}" for n, need in self._situation.needs.amounts().items() if need])
            lacks = "this reply lists neither its pods nor a cause"
            return Verdict("unknown", f"It waits for {wants} in all, and {lacks}.")
        if self._cause and self._cause.hostname:
            return Verdict("resources", f"YuniKorn last said: {words_of(self._cause)}.")
        has_room = "some nodes have room, so it may be about to start"
        advice = has_room if self._stops else "add the nodes and queues to the input"
        return Verdict("unknown", f"It is pending, and nothing in the input shows why: {advice}.")


def _in_words(constraint: Constraint) -> str:
    if constraint.operator != "TAINT":
        return str(constraint).lower().replace("_", " ")
    return "a taint" if constraint.field in ("*", "node") else f"the taint {constraint.field}"
