"""The diagnosis of one workload that has pending pods, or pods that its controller cannot make."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from operator import attrgetter

from msgspec.structs import replace

from logmine.cluster.classify import classify
from logmine.cluster.coverage import AsOf
from logmine.cluster.evidence import Basis, Evidence
from logmine.cluster.sentences import sentence
from logmine.cluster.state import Detail, Verdict, verdict_on
from logmine.model import reasons as reason
from logmine.model.causes import WaitCause
from logmine.model.diagnosis import Agent, AppDiagnosis, Fix, Forecast
from logmine.model.events import Capacity, Queued, Rejection
from logmine.model.needs import Needs
from logmine.model.pods import PodSpec, RunningPod
from logmine.model.time import Instant, span_between
from logmine.model.words import listed
from logmine.placement.app import App, NodeFailure
from logmine.schedulers.kubernetes.app import PodApp
from logmine.schedulers.kubernetes.filters.volumes import VolumePlaces
from logmine.schedulers.kubernetes.kinds import DUMP_COMMAND, KIND_IN_LOWER_CASE
from logmine.schedulers.kubernetes.missing_amounts import SET_AMOUNTS
from logmine.schedulers.kubernetes.read.specs import needs_of
from logmine.schedulers.kubernetes.terms import TERMS
from logmine.schedulers.kubernetes.why.contexts import Contexts
from logmine.schedulers.kubernetes.why.controllers import controller_of, rollout_template
from logmine.schedulers.kubernetes.why.fixes import MOST_RIVALS, FixFinder
from logmine.schedulers.kubernetes.why.forecasts import forecast
from logmine.schedulers.kubernetes.why.inventory import NOT_CREATED, Inventory
from logmine.schedulers.kubernetes.why.messages import ranked_counts
from logmine.schedulers.kubernetes.why.nodes import Nodes
from logmine.schedulers.kubernetes.why.patches import Target, deletion_fix
from logmine.schedulers.kubernetes.why.templates import present_template_first, successors
from logmine.schedulers.kubernetes.why.workloads import (
    kind_of,
    namespace_of,
    own_pods,
    pending_app,
    spec_made_anew,
    uncreated_app,
)
from logmine.schedulers.shared.fixes import add_caution
from logmine.schedulers.shared.host_rows import judged_host
from logmine.schedulers.shared.pods import PendingPods, add_messages_and_counts, recency
from logmine.schedulers.shared.state import PlacementRequest, QueueLimits

# The input may not show why the scheduler gave one of these reasons.
_OPAQUE_REASONS = frozenset((reason.VOLUME, reason.DEVICE_CLAIM, reason.OTHER))
_UNFIXABLE = (WaitCause.GATED, WaitCause.FITS_NOW, WaitCause.UNKNOWN, WaitCause.SCHEDULER_ABSENT)
_COMING = {"node_coming": "a node", "room_coming": "room"}
_OF_A_DAEMON = "its controller pins each pod to one node, so room on another does not help"
# A scheduler at work has tried a new pod long before this.
_LONGEST_UNTRIED = 60


class WaitingApp:
    def __init__(self, name: str, inventory: Inventory, nodes: Nodes, limits: QueueLimits | None) -> None:
        """Make the app for the matcher. `limits` are those of another scheduler that has queues."""
        self.name, self.pods, self.nodes, self.limits = name, inventory.apps.get(name) or PendingPods(0), nodes, limits
        pending, definition = self.pods.pending, inventory.definitions.get(name)
        asks = sorted(pending.values(), key=attrgetter("at"), reverse=True)
        queued = [each for each in asks if isinstance(each, Queued) and each.manifest]
        self.queued = present_template_first(queued, definition)
        self.successors = successors(queued, [pod for _, pod in own_pods(name, nodes)], definition)
        live = (each for each in self.pods.causes.values() if each.ask in pending)
        self.causes = sorted(live, key=lambda each: (recency(each), each.source.line or 0), reverse=True)
        self.not_created = next((each for each in self.causes if each.ask == NOT_CREATED), None)
        self.said = next((each for each in self.causes if each.ask != NOT_CREATED), None)
        self.pod_names = list(dict.fromkeys(each.pod for each in asks if each.ask != NOT_CREATED))
        messages = (each for pod in self.pod_names for each in inventory.messages_about(namespace_of(name), pod))
        self.messages = sorted(messages, key=recency, reverse=True)
        self.has_definition = definition is not None
        # A pod's own labels prove its deployment, unless the deployments were listed without it.
        is_listed = inventory.lists.knows(KIND_IN_LOWER_CASE.get(kind_of(name), ""), namespace_of(name))
        is_guessed = is_listed or kind_of(name) == "cronjob"
        self.exists = self.has_definition or kind_of(name) == "pod" or not is_guessed
        self.app: PodApp | None = None
        if self.queued:
            self.app = pending_app(name, self.queued, definition, nodes)
            if kind_of(name) == "rollout" and (template := rollout_template(name, self.app.manifest, inventory)):
                self.app, self.exists = replace(self.app, template=template.spec), True
        elif (self.not_created or not pending) and not self.said and (controller := controller_of(name, inventory)):
            self.app = uncreated_app(name, controller.instances, controller.manifest, nodes)
        # What a stateful set would make in place of its pending pod, if that has an older template.
        self.made_anew: PodSpec | None = None
        if self.queued and self.app and definition:
            pod = RunningPod(name, self.app.namespace, self.app.manifest, {}, self.queued[0].pod)
            self.made_anew = spec_made_anew(name, pod, definition.manifest, nodes)
        if self.app and limits:
            quotas = (*self.app.quotas, *limits.quotas)
            self.app = replace(self.app, quotas=quotas, unchecked=self.app.unchecked - {reason.OTHER_SCHEDULER})
        self.matcher, self.is_overruled = nodes.matcher_for(name), False
        if self.app and self.said:
            self._overrule(self.app, self.said)

    def _overrule(self, app: PodApp, said: Rejection) -> None:
        """Close the hosts that the scheduler has refused for a reason which the matcher does not find."""
        opaque = _OPAQUE_REASONS.intersection(said.reasons)
        if reason.VOLUME in opaque and any(reason.VOLUME in each.reasons for each in self.matcher.failures(app)):
            opaque -= {reason.VOLUME}
        if not opaque:
            return
        hosts, is_total = self.matcher.hosts, not any(each.nodes for each in said.node_counts)
        indices = range(len(hosts)) if is_total else self.matcher.open_hosts(app)
        closed = {at: replace(hosts[at], hard_failures=hosts[at].hard_failures | opaque) for at in indices}
        self.matcher, self.is_overruled = self.matcher.with_hosts(closed), True

    def request(self) -> PlacementRequest:
        hosts = list(self.matcher.hosts) if self.is_overruled else []
        return PlacementRequest(self.app or App(amounts={}), hosts, is_waiting=True)


def message_evidence(said: Rejection) -> Evidence:
    """Return what one message shows by itself."""
    if said.ask == NOT_CREATED:
        return Evidence(state="waiting", not_created=said)
    return Evidence(state="waiting", said=said, counts=ranked_counts(said))


def _named_by_the_spec(app: PodApp, evidence: Evidence) -> Iterator[str]:
    """Yield what the pod's spec adds to a message that names neither a selector nor a claim."""
    details = " ".join(count.detail for _, count in evidence.counts)
    if ("node affinity" in details.replace("volume node", "") or "node selector" in details) and app.spec.node_selector:
        yield f"its nodeSelector is {listed([f'{key}={value}' for key, value in app.spec.node_selector.items()])}"
    if any(cause is WaitCause.VOLUME for cause, _ in evidence.counts):
        if words := [rule.words for rule in app.rules.all if isinstance(rule, VolumePlaces)]:
            yield from words[:2]
        elif app.spec.claims and not any(name in details for name in app.spec.claims):
            yield f"it uses the {'claim' if len(app.spec.claims) == 1 else 'claims'} {listed(app.spec.claims)}"
    if app.spec.device_claims and "claim" in details:
        yield f"it asks for the device claims {listed(app.spec.device_claims)}"


class DiagnosisBuilder:
    def __init__(
        self,
        waiting: WaitingApp,
        rivals: Sequence[WaitingApp],
        agents: dict[object, Agent],
        contexts: Contexts,
        now: Instant,
    ) -> None:
        """Judge the nodes. The `agents` are shared between workloads, which mostly fail alike on a node."""
        self._waiting, self._rivals, self._agents = waiting, rivals, agents
        self._app, self._matcher = waiting.app, waiting.matcher
        self._contexts, self._now = contexts, now
        self._notes: list[str] = []
        self._failures = self._matcher.failures(replace(self._app, quotas=())) if self._app else []
        self._forecast: Forecast | None = None

    def verdict(self, with_fixes: bool = False) -> tuple[Verdict, list[Fix]]:
        """Return the verdict and the fixes. Those of a rollout are found in any case, since they show its cause."""
        app, evidence, fixes = self._app, self._evidence(), []
        if self._waiting.successors:
            return self._of_an_older_template(evidence), []
        finding = classify(evidence)
        is_passing = self._forecast is not None and self._forecast.expect == "preempting"
        if (
            app
            and self._failures
            and (with_fixes or app.rollout)
            and finding.cause not in _UNFIXABLE
            and not is_passing
        ):
            fixes = self._fixes(app, is_refused=finding.basis is Basis.CREATION)
        if app and app.rollout and any(change.what == "upgrade_strategy" for fix in fixes for change in fix.changes):
            is_only_fix = [change.what for change in fixes[0].changes] == ["upgrade_strategy"]
            evidence.is_own_rollout = is_only_fix and finding.basis is Basis.HOSTS
            evidence.remarks.append("it is a rollout, and its old pods keep their share until new ones run")
            finding = classify(evidence)
        return Verdict(finding.cause.key, sentence(finding, evidence, TERMS)), fixes

    def _of_an_older_template(self, evidence: Evidence) -> Verdict:
        """Judge a rollout whose only pending pods are old. A fix for those would undo the change that was made."""
        troubles = Counter(pod.manifest.trouble for pod in self._waiting.successors if pod.manifest.trouble)
        if troubles:
            evidence = Evidence(state="placed", trouble=troubles.most_common(1)[0])
        evidence.remarks.append("only pods of an older template lack a node, and they go once the new ones are ready")
        return verdict_on(evidence, TERMS)

    def diagnosis(self, as_of: AsOf, detail: Detail) -> AppDiagnosis:
        waiting, app = self._waiting, self._app
        verdict, fixes = self.verdict(detail.with_fixes)
        entry = waiting.pods.diagnosis(waiting.name or None, "kubernetes", "waiting", verdict, as_of)
        entry.instances_waiting = len(waiting.pods.pending.keys() - {NOT_CREATED}) or (app.waiting if app else None)
        add_messages_and_counts(entry, waiting.causes, [each.reasons for each in self._failures])
        if detail.in_full:
            entry.agents = list(map(self._agent, waiting.nodes.events, self._failures))
        if waiting.limits:
            entry.queue = waiting.limits.queue
        entry.needs = needs_of(app.spec)["needs"] if app else Needs()
        if self._forecast and self._forecast.expect in _COMING:
            for fix in fixes:
                add_caution(fix, f"It may start without this, since {_COMING[self._forecast.expect]} is coming.")
        entry.fixes, entry.notes, entry.forecast = fixes, self._notes, self._forecast
        return entry

    def _agent(self, node: Capacity, failure: NodeFailure) -> Agent:
        if not (agent := self._agents.get(failure)):
            agent = self._agents[failure] = judged_host(failure, None, (), self._free(failure.host), node.source)
            agent.attributes = node.labels if failure.constraints else None
        return agent

    def _free(self, name: str | None) -> dict[str, float]:
        free = self._matcher.hosts[self._matcher.index_of()[name]].room.amounts["*"]
        return free if isinstance(free, dict) else dict(free)

    def _evidence(self) -> Evidence:
        waiting, app, said, hosts = self._waiting, self._app, self._waiting.said, self._matcher.hosts
        evidence = Evidence(state="waiting", app=app, said=said, not_created=waiting.not_created)
        evidence.if_unknown = "it is pending, and no scheduler has said why"
        roomy = [each.host or "" for each in self._failures if not each.reasons]
        is_unsure = app and (reason.CONSTRAINT in app.spec.unjudged or reason.VOLUME in app.rules.unverifiable)
        is_partial = not self._failures or is_unsure or hosts[0].guessed
        if is_partial and (app or said) and (roomy or not self._failures or waiting.is_overruled):
            self._notes.append(f"For the rest: {DUMP_COMMAND}{self._contexts.flag([waiting.name]) or ''} | logmine why")
        if waiting.pod_names and not roomy:
            self._forecast = forecast(app, self._matcher, waiting.messages, self._now)
        elif waiting.pod_names and app and app.manifest.nominated:
            self._forecast = Forecast("preempting", f"room has been made for it on {app.manifest.nominated}")
        # The scheduler's word outranks the matcher, where the matcher finds room or cannot judge.
        if (
            said
            and roomy
            and not (app and app.spec.gates)
            and not (app and app.quotas and classify(replace(evidence, said=None)).quota)
        ):
            doubt = "Either that is new, or the input lacks some pods or rules."
            self._notes.append(f"The input shows room on {listed(roomy, 3)}. {doubt}")
            self._failures = []
        if said and (not self._failures or waiting.is_overruled):
            evidence.counts = ranked_counts(said)
            evidence.remarks += _named_by_the_spec(app, evidence) if app else ()
        elif app and not (roomy and is_partial):
            evidence.failures = self._failures
            # What the cluster has in all is of no use to a pod that its volume ties to some nodes.
            evidence.all_hosts = () if any(reason.VOLUME in each.reasons for each in self._failures) else hosts
            evidence.remarks += () if roomy else app.unmatched(hosts)
        if app:
            self._add_of_app(evidence, app, bool(roomy))
        if self._forecast:
            evidence.remarks.append(self._forecast.detail)
        return evidence

    def _add_of_app(self, evidence: Evidence, app: PodApp, has_room: bool) -> None:
        waiting = self._waiting
        evidence.gates = app.spec.gates if waiting.queued else ()
        if app.is_per_host and waiting.queued and not has_room:
            evidence.remarks.append(_OF_A_DAEMON)
        if app.is_one_of_many:
            self._notes.append(f"This is for {waiting.queued[0].pod}. Its other pods have volumes of their own.")
        if waiting.queued and not (waiting.said or waiting.limits):
            oldest = waiting.queued[-1]
            is_late = (span_between(oldest.at, self._now) or oldest.waited_seconds or 0) > _LONGEST_UNTRIED
            # A scheduler that waits for a volume to be made says nothing for ten minutes.
            may_be_binding = reason.VOLUME in app.rules.unverifiable
            if app.spec.scheduler:
                evidence.unheard = (
                    f"it asks for the scheduler {app.spec.scheduler}, which has said nothing of it; see that it runs"
                )
            elif is_late and has_room and not may_be_binding:
                evidence.unheard = "kube-scheduler has neither placed nor refused it; see that it runs"

    def _fixes(self, app: PodApp, is_refused: bool) -> list[Fix]:
        waiting = self._waiting
        others = (each.app for each in self._rivals if each is not waiting and each.app and each.queued)
        rivals = list(islice(others, MOST_RIVALS))
        target = Target(
            self._contexts, waiting.exists, [each.pod for each in waiting.queued[: app.waiting] if each.pod]
        )
        if waiting.made_anew:
            self._notes.append("Its pending pod has an older template. The fixes start from the present one.")
            app = app.with_spec(waiting.made_anew)
            placement = self._matcher.place(app)
            if placement.total >= app.waiting:
                return [deletion_fix(app, self._matcher, placement, target)]
        fixes = FixFinder(app, self._matcher, waiting.nodes, rivals).fixes(target, waiting.has_definition)
        wants_amounts = waiting.not_created is not None and "must specify" in (waiting.not_created.message or "")
        for fix in fixes if is_refused else ():
            # Otherwise the matcher has not found why the pods are refused, so it cannot say that a fix ends that.
            if not (wants_amounts and any(change.what == SET_AMOUNTS for change in fix.changes)):
                fix.unchecked = reason.in_order((*fix.unchecked, reason.ADMISSION))
        return fixes
