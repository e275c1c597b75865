"""The diagnosis of one workload."""

from collections.abc import Sequence
from operator import attrgetter

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.diagnosis import Agent, AppDiagnosis, Fix
from logmine.model.events import Capacity, Definition, Queued, Rejection
from logmine.model.hosts import Host
from logmine.model.needs import Needs
from logmine.model.time import Instant
from logmine.model.words import listed
from logmine.placement.app import App, NodeFailure, Rollout
from logmine.placement.growth import copies, copy_of
from logmine.placement.matcher import Matcher
from logmine.placement.search import find_fixes
from logmine.schedulers.kubernetes.app import PodApp
from logmine.schedulers.kubernetes.read.specs import needs_of
from logmine.schedulers.kubernetes.rooms import without_pod
from logmine.schedulers.kubernetes.why.contexts import Contexts
from logmine.schedulers.kubernetes.why.nodes import Nodes
from logmine.schedulers.kubernetes.why.patches import kubernetes_fix, with_commands
from logmine.schedulers.kubernetes.why.verdict import judge_failure_to_make, judge_message, judge_nodes
from logmine.schedulers.kubernetes.why.workloads import kind_of, pending_app
from logmine.schedulers.shared.fixes import with_cluster_fixes
from logmine.schedulers.shared.pods import PendingPods, add_evidence
from logmine.schedulers.shared.tracker import Demand, Loan
from logmine.schedulers.shared.verdicts import Verdict, held_by_quotas, judged_host

# Stands for the pods that a controller could not make.
UNMADE = "/unmade"
_MORE = "For the rest: kubectl get nodes,pods,deploy -A -o json{} | logmine why"
# What nodes and pods do not show, so that only the scheduler's word does.
_BEYOND = frozenset((reason.VOLUME, reason.DEVICE_CLAIM, reason.OTHER))
_MOST_RIVALS = 20
_OF_A_DAEMON = "its controller pins each pod to one node, so room on another does not help"


class Situation:
    """`lent`: what the scheduler that has queues holds against these pods."""

    def __init__(
        self, name: str, pods: PendingPods, definition: Definition | None, nodes: Nodes, lent: Loan | None
    ) -> None:
        self.name, self.pods, self.nodes, self.lent = name, pods, nodes, lent
        asks = sorted(pods.pending.values(), key=attrgetter("at"), reverse=True)
        self.manifests = [each.manifest for each in asks if isinstance(each, Queued) and each.manifest]
        self.causes = sorted(
            (each for each in pods.causes.values() if each.ask in pods.pending), key=_recency, reverse=True
        )
        self.unmade = next((each for each in self.causes if each.ask == UNMADE), None)
        self.said = next((each for each in self.causes if each.ask != UNMADE), None)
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

    def demand(self) -> Demand:
        app = self.app or App(amounts={})
        return Demand(app, [] if self.matcher is self.nodes.matcher else list(self.matcher.hosts), is_waiting=True)


def _recency(cause: Rejection) -> tuple[int, int]:
    return cause.at, cause.source.line or 0


class Explanation:
    def __init__(
        self,
        situation: Situation,
        now: Instant,
        rivals: Sequence[Situation],
        agents: dict[object, Agent],
        contexts: Contexts,
    ) -> None:
        """`agents` are shared between workloads, which mostly fail alike on a node."""
        self._situation, self._now, self._rivals, self._agents = situation, now, rivals, agents
        self._app, self._matcher = situation.app, situation.matcher
        self._contexts = contexts
        self._notes: list[str] = []
        self._stops = self._matcher.failures(replace(self._app, quotas=())) if self._app else []

    def diagnosis(self, with_fixes: bool) -> AppDiagnosis:
        situation, app = self._situation, self._app
        verdict = self._judge()
        is_fixable = self._stops and verdict.cause not in ("gated", "fits_now", "unknown")
        fixes = self._fixes(app) if app and is_fixable and (with_fixes or app.rollout) else []
        if any(change.what == "upgrade_strategy" for fix in fixes for change in fix.changes) and app and app.rollout:
            if [change.what for change in fixes[0].changes] == ["upgrade_strategy"]:
                verdict = verdict._replace(cause="own_tasks")
            verdict = verdict.adding(["it is a rollout, and its old pods keep their room until new ones run"])
        entry = situation.pods.diagnosis(situation.name, "kubernetes", "waiting", verdict, self._now)
        entry.instances_waiting = len(situation.pods.pending.keys() - {UNMADE}) or None
        queued = (each for each in situation.pods.pending.values() if isinstance(each, Queued))
        ages = [each.waited_seconds for each in queued if each.waited_seconds]
        if ages and entry.waited_seconds is None:
            entry.waited_seconds = entry.waits[-1].seconds = max(ages)
        add_evidence(entry, situation.causes, list(map(self._agent, situation.nodes.events, self._stops)))
        if situation.lent:
            entry.queue = situation.lent.queue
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

    def _judge(self) -> Verdict:
        situation, app = self._situation, self._app
        if situation.unmade and not (app or situation.said):
            return judge_failure_to_make(situation.unmade)
        if app and app.spec.gates:
            gates = listed(app.spec.gates)
            return Verdict("gated", f"The scheduler does not try it until its gate {gates} is removed.")
        verdicts = [*(held_by_quotas(app) if app else ()), *filter(None, [self._of_nodes()])]
        verdicts += [judge_failure_to_make(situation.unmade)] if situation.unmade else []
        first, *others = verdicts
        nominated = app and app.manifest.nominated and f"pods on {app.manifest.nominated} are being preempted for it"
        own_node = _OF_A_DAEMON if app and app.is_per_host and first.cause != "fits_now" else None
        return first.adding([*(each.as_aside() for each in others), nominated or None, own_node])

    def _of_nodes(self) -> Verdict | None:
        said, app = self._situation.said, self._app
        has_room = any(not stop.reasons for stop in self._stops)
        if app and self._stops and not has_room and self._matcher is self._situation.nodes.matcher:
            return judge_nodes(app, self._matcher.hosts, self._stops).adding(app.unmatched(self._matcher.hosts))
        if has_room and app and any(held_by_quotas(app)):
            return None
        if not self._stops or (app and reason.CONSTRAINT in app.spec.unjudged) or self._matcher.hosts[0].guessed:
            self._notes.append(_MORE.format(self._contexts.flag([self._situation.name]) or ""))
        if has_room:
            roomy = listed([stop.host or "" for stop in self._stops if not stop.reasons], 3)
            if not said:
                untried = f"{roomy} has room, and no scheduler has refused it"
                return Verdict("fits_now", f"Nothing known stands in its way: {untried}.")
            self._notes.append(f"The input shows room on {roomy}. Either that is new, or it lacks some pods or rules.")
            self._stops = []
        if said:
            return judge_message(said)
        return Verdict("unknown", "It is pending, and no scheduler has said why.")

    def _fixes(self, app: PodApp) -> list[Fix]:
        matcher, situation = self._matcher, self._situation
        remedies = find_fixes(app, matcher)
        fixes = [kubernetes_fix(remedy, app, self._contexts, is_applied=True) for remedy in remedies]
        for fix, remedy in zip(fixes, remedies, strict=True):
            # Without its deployment, the pace of a rollout is taken to be the default.
            if remedy.app.rollout and kind_of(app.name) == "deployment" and not situation.has_definition:
                beside = replace(remedy.app, rollout=None, waiting=app.waiting + remedy.app.rollout.kept)
                fix.unchecked += (reason.UPGRADE,) * (matcher.place(beside).total < beside.waiting)
            if remedy.app.rollout and reason.OFFER_ORDER not in fix.unchecked:
                fix.unchecked += (reason.OFFER_ORDER,) * self._is_contested(remedy.app.rollout)
        kinds = [matcher.hosts[matcher.index_of()[kind.name]] for kind in situation.nodes.kinds]
        fixes = with_commands(with_cluster_fixes(fixes, app, matcher, kinds, cordons=True), self._contexts)
        for fix in (fix for fix in fixes if fix.changes[0].what in ("hosts", "uncordon")):
            empty = [copy_of(matcher.hosts[matcher.index_of()[name]], 0) for name in fix.hosts[:3]]
            if reason.OFFER_ORDER not in fix.unchecked and self._has_rival(empty or copies(kinds, len(kinds))):
                fix.unchecked += (reason.OFFER_ORDER,)
        return fixes

    def _is_contested(self, plan: Rollout) -> bool:
        """Another pending pod could take the room that the old pods free."""
        hosts, indices = self._matcher.hosts, self._matcher.index_of()
        freed = {name: hosts[indices[name]] for name, _ in plan.old[:_MOST_RIVALS] if name in indices}
        for name, pod in plan.old:
            if name in freed:
                freed[name] = replace(freed[name], room=without_pod(freed[name].room, pod))
        return self._has_rival(list(freed.values()))

    def _has_rival(self, hosts: Sequence[Host]) -> bool:
        others = [each.app for each in self._rivals[: _MOST_RIVALS + 1] if each is not self._situation and each.app]
        return len(self._rivals) > _MOST_RIVALS or any(map(Matcher(hosts).with_room, others))
