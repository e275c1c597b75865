"""The diagnosis of one YuniKorn application. It rests on the present state, since YuniKorn leaves most unsaid."""

from logmine.cluster.classify import classify
from logmine.cluster.coverage import AsOf
from logmine.cluster.evidence import Evidence
from logmine.cluster.sentences import words_of
from logmine.cluster.state import verdict_on
from logmine.model import reasons as reason
from logmine.model.causes import WaitCause
from logmine.model.diagnosis import Agent, AppDiagnosis, Fix
from logmine.model.events import Capacity
from logmine.model.terms import POD_TERMS
from logmine.model.time import Instant, span_between
from logmine.model.words import listed
from logmine.placement.app import NodeFailure
from logmine.placement.matcher import Matcher
from logmine.placement.search import find_fixes
from logmine.schedulers.shared.fixes import fix_of, lack_of_room, with_cluster_fixes
from logmine.schedulers.shared.host_rows import judged_host
from logmine.schedulers.shared.pods import add_messages_and_nodes
from logmine.schedulers.yunikorn.why.fixes import describe
from logmine.schedulers.yunikorn.why.request import WaitingApp

_SHOWN_OTHER_MESSAGES = 10
TERMS = POD_TERMS._replace(scheduler="YuniKorn")


class DiagnosisBuilder:
    """Builds one application's diagnosis. `has_rivals` says that other applications wait for room too."""

    def __init__(self, waiting_app: WaitingApp, has_rivals: bool) -> None:
        self._waiting_app, self._has_rivals = waiting_app, has_rivals
        self._pods = waiting_app.pods
        self._cause = waiting_app.cause
        self._app = waiting_app.request.app
        self._failures = waiting_app.failures if waiting_app.nodes else []
        self._notes = waiting_app.request.notes

    def diagnosis(self, app: str, as_of: AsOf, with_fixes: bool) -> AppDiagnosis:
        waiting_app = self._waiting_app
        evidence = self.evidence(as_of.now)
        cause = classify(evidence).cause
        is_fixable = evidence.state == "waiting" and cause not in (WaitCause.GANG_TIMEOUT, WaitCause.UNKNOWN)
        fixes = self._fixes() if with_fixes and is_fixable else []
        if cause in (WaitCause.CLUSTER_FULL, WaitCause.FRAGMENTED):
            evidence.remarks.append(lack_of_room(fixes, self._failures) or "")
        entry = self._pods.diagnosis(app, "yunikorn", evidence.state, verdict_on(evidence, TERMS), as_of)
        if entry.is_stuck:
            entry.instances_waiting = waiting_app.asks[0].count if waiting_app.is_sum else len(waiting_app.asks) or None
        shows_nodes = entry.is_stuck or cause is WaitCause.GANG_TIMEOUT
        agents = list(map(self._agent, waiting_app.nodes, self._failures)) if shows_nodes else []
        add_messages_and_nodes(entry, waiting_app.causes, agents)
        if agents and cause is not WaitCause.GANG_TIMEOUT:
            entry.inferred.append("verdict")
        other_messages = dict.fromkeys(words_of(each) for each in waiting_app.causes if reason.OTHER in each.reasons)
        untold = [said for said in other_messages if said not in entry.verdict]
        self._notes += [f"YuniKorn also said: {said}." for said in untold[:_SHOWN_OTHER_MESSAGES]]
        entry.needs = waiting_app.needs
        entry.fixes = fixes
        entry.notes = self._notes
        return entry

    def _agent(self, node: Capacity, failure: NodeFailure) -> Agent:
        offered = {name: (node.free or {}).get(name, 0.0) for name in self._app.amounts}
        return judged_host(
            failure, node.time, () if failure.constraints else (reason.CONSTRAINT,), offered, node.source
        )

    def _fixes(self) -> list[Fix]:
        waiting_app = self._waiting_app
        fixes: list[Fix] = []
        if waiting_app.is_sum or not (self._app.amounts or self._cause) or waiting_app.partition.is_empty:
            return []
        # Each predicate is the first to fail on some node, so lifting any one may do.
        for request in (waiting_app.request, *map(waiting_app.refused_by, waiting_app.predicates[1:])):
            candidates = find_fixes(request.app, Matcher(request.hosts))
            found = [fix_of(each, request.app, describe, inferred=bool(waiting_app.nodes)) for each in candidates]
            fixes += [fix for fix in found if not any(all(c in fix.changes for c in each.changes) for each in fixes)]
        hosts = waiting_app.request.hosts if waiting_app.nodes else []
        kinds = [hosts[at] for at in waiting_app.partition.kinds if hosts]
        fixes = with_cluster_fixes(fixes, self._app, Matcher(hosts), kinds, cordons=True)
        for fix in fixes:
            if self._has_rivals and fix.changes[0].what in ("hosts", "larger_hosts", "uncordon"):
                fix.unchecked += (reason.OFFER_ORDER,)
        return fixes

    def evidence(self, now: Instant) -> Evidence:
        waiting_app, pods, said = self._waiting_app, self._pods, self._cause
        if not pods.pending and not said:
            return pods.settled()
        evidence = Evidence(state="waiting", app=self._app, failures=self._failures, said=said)
        if said and (reason.APPLICATION_REJECTED in said.reasons or reason.PLACEHOLDER_TIMEOUT in said.reasons):
            is_over = reason.APPLICATION_REJECTED in said.reasons or not pods.pending
            evidence.state = "gone" if is_over else "waiting"
            return evidence
        backoff = pods.backoff
        left = (backoff.delay_seconds or 0) - (span_between(backoff.at, now) or 0) if backoff else 0
        if left > 0:
            evidence.state = "backoff"
            evidence.is_backing_off = True
            evidence.backoff_seconds = left
        evidence.has_no_hosts = waiting_app.partition.is_empty
        evidence.said = next(iter(waiting_app.predicates), said if said and said.hostname else None)
        evidence.remarks = [f"YuniKorn also said “{words_of(each)}”" for each in waiting_app.predicates[1:3]]
        if waiting_app.nodes:
            self._add_nodes(evidence)
        else:
            self._add_what_is_known_without_nodes(evidence)
        return evidence

    def _add_nodes(self, evidence: Evidence) -> None:
        if not self._waiting_app.required:
            evidence.all_hosts = self._waiting_app.request.hosts
        # YuniKorn shows no taints or selectors, so a node with room need not take it.
        if any(not each.reasons for each in self._failures):
            evidence.failures = ()
            evidence.if_unknown = "some nodes have room, so it may be about to start"

    def _add_what_is_known_without_nodes(self, evidence: Evidence) -> None:
        waiting_app = self._waiting_app
        root = waiting_app.partition.queues.get("root")
        if any(each.reason == reason.QUEUE_QUOTA and not each.limit for each in self._app.quotas):
            self._notes.append("A full cluster gives the same message. Add the nodes and queues to the input to tell.")
        evidence.failures = [each for each in waiting_app.failures if each.reasons] if waiting_app.predicates else ()
        free = (root.free if root else None) or {}
        evidence.lacking_in_all = [name for name, need in self._app.amounts.items() if free.get(name, need) < need]
        evidence.if_unknown = "add the nodes and queues to the input"
        if waiting_app.is_sum:
            wants = listed([TERMS.quantity(name, need) for name, need in waiting_app.needs.amounts().items() if need])
            evidence.if_unknown = f"it asks for {wants} in all, and this reply lists neither its pods nor a cause"
