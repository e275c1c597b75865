"""The diagnosis of one workload."""

from collections.abc import Sequence
from operator import attrgetter

from msgspec.structs import replace

from logmine.cluster.classify import classify
from logmine.cluster.coverage import AsOf
from logmine.cluster.evidence import Evidence
from logmine.cluster.state import Verdict, verdict_on
from logmine.model import reasons as reason
from logmine.model.causes import WaitCause
from logmine.model.diagnosis import Agent, AppDiagnosis, Fix
from logmine.model.events import Capacity, Definition, Queued, Rejection
from logmine.model.hosts import Host
from logmine.model.needs import Needs
from logmine.model.words import listed
from logmine.placement.app import App, NodeFailure, Rollout
from logmine.placement.growth import copies, copy_of
from logmine.placement.matcher import Matcher
from logmine.placement.search import find_fixes
from logmine.schedulers.kubernetes.app import PodApp
from logmine.schedulers.kubernetes.read.specs import needs_of
from logmine.schedulers.kubernetes.rooms import without_pod
from logmine.schedulers.kubernetes.terms import TERMS
from logmine.schedulers.kubernetes.why.contexts import Contexts
from logmine.schedulers.kubernetes.why.inventory import NOT_CREATED
from logmine.schedulers.kubernetes.why.messages import ranked_counts
from logmine.schedulers.kubernetes.why.nodes import Nodes
from logmine.schedulers.kubernetes.why.patches import kubernetes_fix, with_commands
from logmine.schedulers.kubernetes.why.workloads import kind_of, pending_app
from logmine.schedulers.shared.fixes import with_cluster_fixes
from logmine.schedulers.shared.host_rows import judged_host
from logmine.schedulers.shared.pods import PendingPods, add_messages_and_nodes, recency
from logmine.schedulers.shared.state import PlacementRequest, QueueLimits

_MORE = "For the rest: kubectl get nodes,pods,deploy -A -o json{} | logmine why"
# What nodes and pods do not show, so that only the scheduler's word does.
_BEYOND = frozenset((reason.VOLUME, reason.DEVICE_CLAIM, reason.OTHER))
_MOST_RIVALS = 20
_UNFIXABLE = (WaitCause.GATED, WaitCause.FITS_NOW, WaitCause.UNKNOWN)
_OF_A_DAEMON = "its controller pins each pod to one node, so room on another does not help"


class WaitingApp:
    """`lent`: what the scheduler that has queues holds against these pods."""

    def __init__(
        self, name: str, pods: PendingPods, definition: Definition | None, nodes: Nodes, lent: QueueLimits | None
    ) -> None:
        self.name, self.pods, self.nodes, self.lent = name, pods, nodes, lent
        asks = sorted(pods.pending.values(), key=attrgetter("at"), reverse=True)
        self.manifests = [each.manifest for each in asks if isinstance(each, Queued) and each.manifest]
        live = (each for each in pods.causes.values() if each.ask in pods.pending)
        self.causes = sorted(live, key=lambda each: (recency(each), each.source.line or 0), reverse=True)
        self.not_created = next((each for each in self.causes if each.ask == NOT_CREATED), None)
        self.said = next((each for each in self.causes if each.ask != NOT_CREATED), None)
        self.app = pending_app(name, self.manifests, definition, nodes) if self.manifests else None
        self.matcher, self.has_definition = nodes.matcher, definition is not None
        if self.app and lent:
            self.app = replace(self.app, quotas=lent.quotas, unchecked=self.app.unchecked - {reason.OTHER_SCHEDULER})
        # The scheduler's word outranks the matcher, on what the input cannot show.
        if self.app and self.said and (hard_failures := _BEYOND.intersection(self.said.reasons)):
            hosts = list(nodes.hosts)
            is_total = not any(each.nodes for each in self.said.node_counts)
            for index in range(len(hosts)) if is_total else nodes.matcher.open_hosts(self.app):
                hosts[index] = replace(hosts[index], hard_failures=hosts[index].hard_failures | hard_failures)
            self.matcher = Matcher(hosts)

    def request(self) -> PlacementRequest:
        app = self.app or App(amounts={})
        return PlacementRequest(
            app, [] if self.matcher is self.nodes.matcher else list(self.matcher.hosts), is_waiting=True
        )


def message_evidence(said: Rejection) -> Evidence:
    """Return what one message shows by itself."""
    if said.ask == NOT_CREATED:
        return Evidence(state="waiting", not_created=said)
    return Evidence(state="waiting", said=said, counts=ranked_counts(said))


class DiagnosisBuilder:
    def __init__(
        self, waiting_app: WaitingApp, rivals: Sequence[WaitingApp], agents: dict[object, Agent], contexts: Contexts
    ) -> None:
        """`agents` are shared between workloads, which mostly fail alike on a node."""
        self._waiting_app, self._rivals, self._agents = waiting_app, rivals, agents
        self._app, self._matcher = waiting_app.app, waiting_app.matcher
        self._contexts = contexts
        self._notes: list[str] = []
        self._failures = self._matcher.failures(replace(self._app, quotas=())) if self._app else []

    def verdict(self, with_fixes: bool = False) -> tuple[Verdict, list[Fix]]:
        """Return the verdict and the fixes. Those of a rollout are found in any case, since they show its cause."""
        app, evidence = self._app, self._evidence()
        fixes = []
        if app and self._failures and (with_fixes or app.rollout) and classify(evidence).cause not in _UNFIXABLE:
            fixes = self._fixes(app)
        if app and app.rollout and any(change.what == "upgrade_strategy" for fix in fixes for change in fix.changes):
            evidence.is_own_rollout = [change.what for change in fixes[0].changes] == ["upgrade_strategy"]
            evidence.remarks.append("it is a rollout, and its old pods keep their room until new ones run")
        return verdict_on(evidence, TERMS), fixes

    def diagnosis(self, as_of: AsOf, with_fixes: bool) -> AppDiagnosis:
        waiting_app, app = self._waiting_app, self._app
        verdict, fixes = self.verdict(with_fixes)
        entry = waiting_app.pods.diagnosis(waiting_app.name or None, "kubernetes", "waiting", verdict, as_of)
        entry.instances_waiting = len(waiting_app.pods.pending.keys() - {NOT_CREATED}) or None
        add_messages_and_nodes(
            entry, waiting_app.causes, list(map(self._agent, waiting_app.nodes.events, self._failures))
        )
        if waiting_app.lent:
            entry.queue = waiting_app.lent.queue
        entry.needs = needs_of(app.spec)["needs"] if app else Needs()
        entry.fixes, entry.notes = fixes, self._notes
        return entry

    def _agent(self, node: Capacity, stop: NodeFailure) -> Agent:
        if not (agent := self._agents.get(stop)):
            agent = self._agents[stop] = judged_host(stop, None, (), self._free(stop.host), node.source)
            agent.attributes = node.labels if stop.constraints else None
        return agent

    def _free(self, name: str | None) -> dict[str, float]:
        free = self._matcher.hosts[self._matcher.index_of()[name]].room.amounts["*"]
        return free if isinstance(free, dict) else dict(free)

    def _evidence(self) -> Evidence:
        waiting_app, app, said, hosts = self._waiting_app, self._app, self._waiting_app.said, self._matcher.hosts
        evidence = Evidence(state="waiting", app=app, said=said, not_created=waiting_app.not_created)
        evidence.if_unknown = "it is pending, and no scheduler has said why"
        roomy = [each.host or "" for each in self._failures if not each.reasons]
        is_partial = not self._failures or (app and reason.CONSTRAINT in app.spec.unjudged) or hosts[0].guessed
        if is_partial and (app or said) and (roomy or not self._failures):
            self._notes.append(_MORE.format(self._contexts.flag([waiting_app.name]) or ""))
        # The scheduler's word outranks the matcher, where the matcher finds room or cannot judge.
        if said and roomy and not (app and app.quotas and classify(replace(evidence, said=None)).quota):
            doubt = "Either that is new, or the input lacks some pods or rules."
            self._notes.append(f"The input shows room on {listed(roomy, 3)}. {doubt}")
            self._failures = []
        if said and (not self._failures or self._matcher is not waiting_app.nodes.matcher):
            evidence.counts = ranked_counts(said)
        elif app and not (roomy and is_partial):
            evidence.failures = self._failures
            evidence.all_hosts = hosts
            evidence.remarks += () if roomy else app.unmatched(hosts)
        if app:
            evidence.gates = app.spec.gates
            if app.manifest.nominated:
                evidence.remarks.append(f"pods on {app.manifest.nominated} are being preempted for it")
            if app.is_per_host and not roomy:
                evidence.remarks.append(_OF_A_DAEMON)
        return evidence

    def _fixes(self, app: PodApp) -> list[Fix]:
        matcher, waiting_app = self._matcher, self._waiting_app
        remedies = find_fixes(app, matcher)
        fixes = [kubernetes_fix(candidate, app, self._contexts, is_applied=True) for candidate in remedies]
        for fix, candidate in zip(fixes, remedies, strict=True):
            # Without its deployment, the pace of a rollout is taken to be the default.
            if candidate.app.rollout and kind_of(app.name) == "deployment" and not waiting_app.has_definition:
                beside = replace(candidate.app, rollout=None, waiting=app.waiting + candidate.app.rollout.kept)
                if matcher.place(beside).total < beside.waiting:
                    fix.unchecked += (reason.UPGRADE,)
            rollout = candidate.app.rollout
            if rollout and reason.OFFER_ORDER not in fix.unchecked and self._is_contested(rollout):
                fix.unchecked += (reason.OFFER_ORDER,)
        kinds = [matcher.hosts[matcher.index_of()[kind.name]] for kind in waiting_app.nodes.kinds]
        fixes = with_commands(with_cluster_fixes(fixes, app, matcher, kinds, cordons=True), self._contexts)
        for fix in (fix for fix in fixes if fix.changes[0].what in ("hosts", "larger_hosts", "uncordon")):
            empty = [copy_of(matcher.hosts[matcher.index_of()[name]], 0) for name in fix.hosts[:3]]
            if reason.OFFER_ORDER not in fix.unchecked and self._has_rival(empty or copies(kinds, len(kinds))):
                fix.unchecked += (reason.OFFER_ORDER,)
        return fixes

    def _is_contested(self, plan: Rollout) -> bool:
        """Return whether another pending pod could take the room that the old pods free."""
        hosts, indices = self._matcher.hosts, self._matcher.index_of()
        freed = {name: hosts[indices[name]] for name, _ in plan.old[:_MOST_RIVALS] if name in indices}
        for name, pod in plan.old:
            if name in freed:
                freed[name] = replace(freed[name], room=without_pod(freed[name].room, pod))
        return self._has_rival(list(freed.values()))

    def _has_rival(self, hosts: Sequence[Host]) -> bool:
        others = [each.app for each in self._rivals[: _MOST_RIVALS + 1] if each is not self._waiting_app and each.app]
        return len(self._rivals) > _MOST_RIVALS or any(map(Matcher(hosts).with_room, others))
