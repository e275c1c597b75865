"""What is kept of Kubernetes' events, and the answers that are read off it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from logmine.cluster.coverage import LONGEST_SILENCE, AsOf
from logmine.cluster.state import Detail, Retention, Verdict, verdict_on
from logmine.cluster.waits import AppHistory, merge_overlapping, show_waits
from logmine.model import reasons as reason
from logmine.model.causes import WaitCause
from logmine.model.diagnosis import Agent, AppDiagnosis, Fix
from logmine.model.events import Capacity, ClusterObject, Definition, Event, Notice, Queued, Rejection
from logmine.model.filters import Filter
from logmine.model.hosts import Host
from logmine.model.objects import Namespace
from logmine.model.pods import RunningPod
from logmine.model.time import NEVER, Instant, clock
from logmine.model.words import counted
from logmine.placement.app import App
from logmine.placement.matcher import Matcher
from logmine.placement.moves import RunningWorkload
from logmine.placement.placements import Placement
from logmine.placement.search import FixCandidate
from logmine.schedulers.kubernetes.app import PodApp
from logmine.schedulers.kubernetes.kinds import BOUND_TO_A_NODE, DUMP_COMMAND, LISTED
from logmine.schedulers.kubernetes.read.specs import needs_of
from logmine.schedulers.kubernetes.selectors import pinned_nodes
from logmine.schedulers.kubernetes.terms import TERMS
from logmine.schedulers.kubernetes.why.budgets import Budgets
from logmine.schedulers.kubernetes.why.contexts import Contexts
from logmine.schedulers.kubernetes.why.controllers import controlled_apps, controller_of
from logmine.schedulers.kubernetes.why.diagnosis import DiagnosisBuilder, WaitingApp, message_evidence
from logmine.schedulers.kubernetes.why.doubts import doubts
from logmine.schedulers.kubernetes.why.fixes import with_node_fixes
from logmine.schedulers.kubernetes.why.inventory import Inventory
from logmine.schedulers.kubernetes.why.lapses import end_lapsed
from logmine.schedulers.kubernetes.why.names import apps_named
from logmine.schedulers.kubernetes.why.nodes import Nodes
from logmine.schedulers.kubernetes.why.patches import Target, kubernetes_fix
from logmine.schedulers.kubernetes.why.preemption import by_preempting
from logmine.schedulers.kubernetes.why.proposals import Proposals
from logmine.schedulers.kubernetes.why.unstarted import (
    Unstarted,
    add_later_trouble,
    commonest_trouble,
    job_failure,
    unstarted,
)
from logmine.schedulers.kubernetes.why.workloads import kind_of, own_pods, running_app, with_quotas
from logmine.schedulers.shared.pods import PendingPods, recency
from logmine.schedulers.shared.state import PlacementRequest, SchedulerState, Settings

_ADVICE = {
    reason.VOLUME: "check that its provisioner works, and that no two nodes must attach one volume",
    reason.DEVICE_CLAIM: "logmine does not read device claims",
    reason.OTHER_SCHEDULER: "it is for another scheduler, whose own limits the input must show",
    reason.GATED: "it has a scheduling gate",
    reason.OFFER_ORDER: "the order in which the scheduler places the pods decides",
    reason.PREEMPTION: "the scheduler picks the pods that it evicts, and may pick others",
}
_KINDS_OF_VOLUMES = ("PersistentVolumeClaim", "PersistentVolume", "StorageClass", "CSINode")
_NEEDED_FOR_A_DRAIN = {
    "PodDisruptionBudget": reason.DISRUPTION_BUDGET,
    "LimitRange": reason.ADMISSION,
    "ResourceQuota": reason.ADMISSION,
}


class KubernetesState(SchedulerState):
    has_snapshots = has_cordons = True

    def __init__(self, retention: Retention) -> None:
        super().__init__(retention)
        self._inventory = Inventory(retention, self._ids, self._on_refusal if retention.waits is None else None)
        self._apps, self._definitions = self._inventory.apps, self._inventory.definitions
        self._contexts = Contexts()
        self._nodes = Nodes((), (), False, self._inventory.objects)
        self._nodes_are_current = True
        self._drained_nodes: Matcher | None = None
        self._proposals = Proposals(self._inventory)
        # For a report: the message on which each app was last judged, and the time of the last list.
        self._judged: dict[str, object] = {}
        self._listed_at = NEVER

    def add(self, events: list[Event]) -> None:
        for event in events:
            self._nodes_are_current = False
            self._contexts.add(event)
            self._inventory.add(event)
            if self.retention.waits is None and type(event) is Notice and event.source.snapshot:
                self._on_list(event.at)

    def running_advice(self) -> str:
        lists = self._inventory.lists
        if lists.namespace is not None:
            return "grant the role in docs/kubernetes.md, so that logmine can list every kind"
        if sum(map(lists.knows, LISTED)) > len(LISTED) // 2:
            return "add --complete if this dump asked for every kind, or else use kube://"
        return f"use kube://, or give {DUMP_COMMAND} with --complete"

    def default_namespace(self) -> str | None:
        return self._inventory.lists.namespace

    def _on_refusal(self, name: str, refusal: Rejection) -> None:
        """Note the cause at this time. The nodes are looked at only when the scheduler says something new."""
        pods = self._apps[name]
        if refusal.reasons == (reason.PREEMPTED,):
            return
        if refusal.source.snapshot or not isinstance(pods.pending.get(refusal.ask or ""), Queued):
            pods.note_verdict(verdict_on(message_evidence(refusal), TERMS), refusal.at, refusal.at, refusal)
        elif self._judged.get(name) != (said := (refusal.ask, refusal.message)):
            self._judged[name] = said
            pods.note_verdict(self._verdict(name, refusal.at), refusal.at, refusal.at, refusal)

    def _on_list(self, at: Instant) -> None:
        for name, pods in self._apps.items():
            if first := next((each for each in pods.pending.values() if isinstance(each, Queued)), None):
                said = max(pods.causes.values(), key=recency, default=first)
                pods.note_verdict(self._verdict(name, at), max(said.at, self._listed_at), at, said)
        self._listed_at = at

    def _verdict(self, name: str, at: Instant) -> Verdict:
        return DiagnosisBuilder(self._waiting_app(name, self._current_nodes()), (), {}, self._contexts, at).verdict()[0]

    @property
    def nodes(self) -> Nodes:
        self._inventory.settle()
        return self._current_nodes()

    def _current_nodes(self) -> Nodes:
        if not self._nodes_are_current:
            inventory, self._nodes_are_current = self._inventory, True
            nodes = [each for each in inventory.capacities.values() if each.hostname and each.total]
            nodes = [each for each in nodes if each.hostname not in self.drained]
            pending = list(inventory.pending_pods())
            nominated = [(pod.manifest.nominated, pod) for pod in pending if pod.manifest.nominated]
            daemons = [
                (node, pod)
                for pod in pending
                if kind_of(pod.app) == "daemonset"
                for node in pinned_nodes(pod.manifest.spec)
            ]
            saw_pods = inventory.lists.shows_all_pods()
            self._nodes = Nodes(
                nodes, inventory.bound.values(), saw_pods, inventory.objects, nominated, daemons, self._nodes
            )
        return self._nodes

    def drain(self, hosts: Collection[str]) -> None:
        self._drained_nodes = Matcher([host for host in self.hosts() if host.name in hosts])
        super().drain(hosts)
        self._inventory.bound = {ask: on for ask, on in self._inventory.bound.items() if on[0] not in self.drained}
        self._nodes_are_current = False

    def hosts(self) -> list[Host]:
        return self.nodes.hosts

    def queues(self) -> list[Capacity]:
        quotas = (each for each in self._inventory.capacities.values() if each.queue and each.total)
        return [replace(each, queue=f"{each.partition}/{each.queue}") for each in quotas]

    def described_pods(self) -> Collection[str]:
        return self._inventory.described_pods() if self.nodes.hosts else ()

    def _waiting_app(self, name: str, nodes: Nodes) -> WaitingApp:
        asks = self._apps[name].pending.keys()
        limits = next(filter(None, (peer.queue_limits_for(asks) for peer in self.peers)), None)
        return WaitingApp(name, self._inventory, nodes, limits)

    def _waiting_apps(self, as_of: AsOf) -> dict[str, WaitingApp]:
        nodes = self.nodes
        end_lapsed(self._inventory, as_of, lambda name: len(nodes.pods_of.get(name, ())))
        return {name: self._waiting_app(name, nodes) for name, pods in self._apps.items() if pods.pending}

    def _other_apps(self, as_of: AsOf) -> Iterator[tuple[str, PendingPods, Unstarted | None]]:
        """Yield each app that has no pending pod, and what it waits for if it does."""
        for name in dict.fromkeys((*self._apps, *controlled_apps(self._inventory))):
            pods = self._apps.get(name)
            if pods is None or not pods.pending:
                found = unstarted(name, self._inventory, self._nodes, as_of)
                if pods or found or job_failure(controller_of(name, self._inventory)):
                    yield name, pods or PendingPods(self.retention.waits), found

    def diagnose(self, as_of: AsOf, detail: Detail) -> Iterator[AppDiagnosis]:
        rivals, agents = list(self._waiting_apps(as_of).values()), dict[object, Agent]()
        if len(rivals) <= 1:
            detail = detail._replace(in_full=True)

        def of_waiting(app: WaitingApp) -> AppDiagnosis:
            entry = DiagnosisBuilder(app, rivals, agents, self._contexts, as_of.now).diagnosis(as_of, detail)
            add_later_trouble(entry, self._inventory, self._nodes, as_of)
            return entry

        yield from map(of_waiting, rivals)
        for name, pods, found in self._other_apps(as_of):
            if found and found.is_refused:
                entry = of_waiting(WaitingApp(name, self._inventory, self._nodes, None))
            elif found:
                entry = pods.diagnosis(name, "kubernetes", "waiting", verdict_on(found.evidence, TERMS), as_of)
                if own := self._nodes.pods_of.get(name):
                    entry.needs = needs_of(own[-1][1].manifest.spec)["needs"]
            else:
                entry = self._of_settled(name, pods, as_of)
            if found:
                show_waits(entry, [found.wait], as_of)
                entry.instances_waiting = found.pods
            yield entry

    def _of_settled(self, name: str, pods: PendingPods, as_of: AsOf) -> AppDiagnosis:
        controller, evidence = controller_of(name, self._inventory), pods.settled()
        evidence.trouble = commonest_trouble(name, self._inventory, self._nodes, as_of)
        verdict = verdict_on(evidence, TERMS)
        if (failure := job_failure(controller)) and not own_pods(name, self._nodes):
            evidence.state, verdict = "gone", Verdict(WaitCause.GONE.key, f"{WaitCause.GONE.opening}: {failure}.")
        elif controller and controller.workload.missing and not evidence.trouble:
            unmade = counted(controller.workload.missing, "pod")
            said = f"None of its pods waits for a node, but its controller has {unmade} still to make."
            verdict = verdict._replace(sentence=said)
        return pods.diagnosis(name or None, "kubernetes", evidence.state, verdict, as_of)

    def wait_history(self, as_of: AsOf) -> Iterator[AppHistory]:
        for name, each in self._waiting_apps(as_of).items():
            yield AppHistory(name or None, each.pods.history(as_of))
        for name, pods, found in self._other_apps(as_of):
            waits = pods.history(as_of)
            yield AppHistory(name or None, merge_overlapping([*waits, found.wait]) if found else waits)

    def why_nothing_is_listed(self, as_of: AsOf) -> str | None:
        lists = self._inventory.lists
        if not lists.has_pods:
            return f"the input has no list of pods; {self.running_advice()}"
        last = lists.last_of_pods
        is_dated = last and last.extent and last.extent.is_dated and last.source.snapshot
        if last and is_dated and as_of.now - last.at > LONGEST_SILENCE and not as_of.is_current:
            return f"the last list of pods is from {clock(last.time)}, and the input goes on after it"
        return None

    def doubts(self, apps: Sequence[AppDiagnosis], as_of: AsOf, wanted: Filter) -> Iterator[str]:
        return doubts(self._inventory, self.nodes, apps, wanted, self.running_advice(), as_of.now)

    def is_shown_not_to_wait(self, wanted: Filter, as_of: AsOf) -> bool:
        namespaces = self._inventory.objects.named(Namespace)
        if any(glob.endswith("/*") and glob[:-2] in namespaces for glob in wanted.apps):
            return True
        return any(map(wanted.has_app, self._definitions))

    def apps_named(self, typed: str) -> Iterator[str]:
        self._inventory.settle()
        return apps_named(typed, self._inventory)

    def placement_requests(self, as_of: AsOf) -> Mapping[str, PlacementRequest]:
        waiting = {name: each.request() for name, each in self._waiting_apps(as_of).items()}
        known = (*self._definitions, *self.nodes.pods_of)
        return {name: PlacementRequest(App(name=name, amounts={})) for name in known} | waiting

    def running_workloads(self) -> Iterator[RunningWorkload]:
        budgets = Budgets(self._inventory.objects)
        for name, pods in self.nodes.pods_of.items():
            # Pods that have claims of their own can each go to other nodes. Sizes differ in a rollout or by a resize.
            alike: defaultdict[tuple[object, str | None], list[tuple[str, RunningPod]]] = defaultdict(list)
            for node, pod in pods:
                demand = pod.manifest.spec.claims, *pod.amounts.items()
                alike[demand, budgets.why_not_evicted(pod)].append((node, pod))
            for (_, protected), own in alike.items():
                yield self._running_workload(name, own, len(pods), protected)

    def _running_workload(
        self, name: str, pods: list[tuple[str, RunningPod]], in_all: int, protected: str | None
    ) -> RunningWorkload:
        _, pod = pods[0]
        return RunningWorkload(
            name,
            partial(self._running_app, pod, pods, in_all),
            pod.amounts,
            Counter(host for host, _ in pods),
            fixed="no controller makes this pod anew" if kind_of(name) == "pod" else None,
            is_local=kind_of(name) in BOUND_TO_A_NODE or all(each.manifest.terminating for _, each in pods),
            protected=protected,
            remedy="create it anew on another node, and drain with --force, which deletes it",
        )

    def _running_app(self, pod: RunningPod, alike: list[tuple[str, RunningPod]], in_all: int) -> PodApp:
        definition = self._definitions.get(pod.app)
        template = definition.manifest if definition else None
        app = running_app(pod.app, pod, template, self.nodes, len(alike) if pod.manifest.spec.claims else in_all)
        # An overdrawn quota has no room for a pod even once the one that it replaces is gone.
        as_it_is = with_quotas(app, (), ())
        if any((quota.free or {}).get(key, 0) < 0 for quota in as_it_is.quotas for key in app.charges):
            return as_it_is
        return with_quotas(app, [each.manifest for _, each in alike], ())

    def unchecked_in_a_drain(self) -> set[str]:
        namespaces = self.nodes.movable_namespaces
        return {
            doubt
            for kind, doubt in _NEEDED_FOR_A_DRAIN.items()
            if not all(self._inventory.lists.knows(kind, each) for each in namespaces or [None])
        }

    def propose_object(self, event: ClusterObject) -> None:
        self._proposals.add_object(event, self.nodes)

    def proposal(
        self, definition: Definition | None, live: PlacementRequest | None, settings: Settings
    ) -> PlacementRequest:
        request = self._proposals.request(definition, live, settings, self.nodes)
        if not self._drained_nodes:
            return request
        return replace(request, app=request.app.with_drained(self._drained_nodes))

    def by_preempting(self, app: App, matcher: Matcher, placed: int) -> tuple[Placement, str] | None:
        return by_preempting(app, matcher, placed) if isinstance(app, PodApp) else None

    def fix(self, candidate: FixCandidate, app: App) -> Fix:
        return kubernetes_fix(candidate, app, Target(self._contexts, exists=app.name in self._proposals.applied))

    def cluster_fixes(self, fixes: list[Fix], app: App, matcher: Matcher, kinds: Sequence[Host]) -> list[Fix]:
        return with_node_fixes(fixes, app, matcher, kinds, self._contexts)

    def advice(self, unchecked: str) -> str | None:
        if unchecked == reason.VOLUME and not all(map(self._inventory.lists.knows, _KINDS_OF_VOLUMES)):
            return self.running_advice()
        return _ADVICE.get(unchecked) or self.running_advice()

    def forget(self, apps_before: Instant, hosts_before: Instant) -> None:
        running = self.nodes.pods_of
        idle = (name for name, pods in self._apps.items() if not pods.pending and pods.last < apps_before)
        self._inventory.forget({name for name in idle if name not in running})
        self._contexts.keep_only({*self._apps, *self._definitions, *(host.name for host in self.nodes.hosts)})
