"""What is kept of Kubernetes' events."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from logmine.cluster.coverage import LONGEST_SILENCE, AsOf
from logmine.cluster.state import Detail, Retention, Verdict, verdict_on
from logmine.cluster.waits import AppHistory
from logmine.model import reasons as reason
from logmine.model.diagnosis import Agent, AppDiagnosis, Fix
from logmine.model.events import Capacity, Definition, Event, Notice, Queued, Rejection
from logmine.model.filters import Filter
from logmine.model.hosts import Host
from logmine.model.pods import HostPort, Manifest, PodContainer, PodSpec
from logmine.model.time import NEVER, Instant, clock
from logmine.model.words import listed
from logmine.placement.app import App, Quota
from logmine.placement.matcher import Matcher
from logmine.placement.moves import RunningWorkload
from logmine.placement.search import FixCandidate
from logmine.schedulers.kubernetes.app import PodApp
from logmine.schedulers.kubernetes.edits import resized
from logmine.schedulers.kubernetes.selectors import widest
from logmine.schedulers.kubernetes.terms import TERMS
from logmine.schedulers.kubernetes.why.contexts import Contexts
from logmine.schedulers.kubernetes.why.diagnosis import DiagnosisBuilder, WaitingApp, message_evidence
from logmine.schedulers.kubernetes.why.inventory import Inventory
from logmine.schedulers.kubernetes.why.nodes import Nodes
from logmine.schedulers.kubernetes.why.patches import kubernetes_fix, with_commands
from logmine.schedulers.kubernetes.why.workloads import kind_of, proposed_app, running_app
from logmine.schedulers.shared.pods import recency
from logmine.schedulers.shared.state import PlacementRequest, SchedulerState, Settings

_IN_FULL = "give kubectl get nodes,pods,deployments -A -o json{}, or kube://"
_ADVICE = {
    reason.VOLUME: "logmine does not read volumes, so check their zones and capacity",
    reason.DEVICE_CLAIM: "logmine does not read device claims",
    reason.OTHER_SCHEDULER: "it is for another scheduler, whose own limits the input must show",
    reason.GATED: "it has a scheduling gate",
    reason.OFFER_ORDER: "the order in which the scheduler places the pods decides",
}


class KubernetesState(SchedulerState):
    has_snapshots = has_cordons = True
    running_advice = _IN_FULL.format("")

    def __init__(self, retention: Retention) -> None:
        super().__init__(retention)
        self._inventory = Inventory(retention.waits, self._ids, self._on_refusal if retention.waits is None else None)
        self._apps, self._definitions = self._inventory.apps, self._inventory.definitions
        self._contexts = Contexts()
        self._nodes = Nodes((), (), False)
        self._nodes_are_current = True
        # Those of the apps that `fit` has been asked about.
        self._proposed: list[PodApp] = []
        self._applied: set[str | None] = set()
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
        self.running_advice = _IN_FULL.format(self._contexts.flag(()) or "")

    def _on_refusal(self, name: str, refusal: Rejection) -> None:
        """Note the cause at this time. The nodes are looked at only when the scheduler says something new."""
        pods = self._apps[name]
        if refusal.reasons == (reason.PREEMPTED,):
            return
        if refusal.source.snapshot or not isinstance(pods.pending.get(refusal.ask or ""), Queued):
            pods.note_verdict(verdict_on(message_evidence(refusal), TERMS), refusal.at, refusal.at, refusal)
        elif self._judged.get(name) != (said := (refusal.ask, refusal.message)):
            self._judged[name] = said
            pods.note_verdict(self._verdict(name), refusal.at, refusal.at, refusal)

    def _on_list(self, at: Instant) -> None:
        for name, pods in self._apps.items():
            if first := next((each for each in pods.pending.values() if isinstance(each, Queued)), None):
                said = max(pods.causes.values(), key=recency, default=first)
                pods.note_verdict(self._verdict(name), max(said.at, self._listed_at), at, said)
        self._listed_at = at

    def _verdict(self, name: str) -> Verdict:
        return DiagnosisBuilder(self._waiting_app(name, self._current_nodes()), (), {}, self._contexts).verdict()[0]

    @property
    def nodes(self) -> Nodes:
        self._inventory.settle()
        return self._current_nodes()

    def _current_nodes(self) -> Nodes:
        if not self._nodes_are_current:
            inventory, self._nodes_are_current = self._inventory, True
            nodes = [each for each in inventory.capacities.values() if each.hostname and each.total]
            nodes = [each for each in nodes if each.hostname not in self.drained]
            self._nodes = Nodes(nodes, inventory.bound.values(), inventory.lists.shows_all_pods(), self._nodes)
        return self._nodes

    def drain(self, hosts: Collection[str]) -> None:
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
        pods = self._apps[name]
        lent = next(filter(None, (peer.queue_limits_for(pods.pending.keys()) for peer in self.peers)), None)
        return WaitingApp(name, pods, self._definitions.get(name), nodes, lent)

    def _waiting_apps(self, as_of: AsOf) -> dict[str, WaitingApp]:
        nodes = self.nodes
        self._inventory.end_lapsed(as_of, lambda name: len(nodes.pods_of.get(name, ())))
        return {name: self._waiting_app(name, nodes) for name, pods in self._apps.items() if pods.pending}

    def diagnose(self, as_of: AsOf, detail: Detail) -> Iterator[AppDiagnosis]:
        situations, agents = self._waiting_apps(as_of), dict[object, Agent]()
        rivals = list(situations.values())
        for name, pods in self._apps.items():
            if name in situations:
                yield DiagnosisBuilder(situations[name], rivals, agents, self._contexts).diagnosis(
                    as_of, detail.with_fixes
                )
                continue
            evidence = pods.settled()
            troubles = Counter(pod.manifest.trouble for _, pod in self._nodes.pods_of.get(name, ()))
            evidence.trouble = next(((state, count) for state, count in troubles.most_common() if state), None)
            yield pods.diagnosis(name or None, "kubernetes", evidence.state, verdict_on(evidence, TERMS), as_of)

    def wait_history(self, as_of: AsOf) -> Iterator[AppHistory]:
        self._waiting_apps(as_of)
        return (AppHistory(name or None, pods.history(as_of)) for name, pods in self._apps.items())

    def why_nothing_is_listed(self, as_of: AsOf) -> str | None:
        lists = self._inventory.lists
        if not lists.has_pods:
            return f"the input has no list of pods; {self.running_advice}"
        last = lists.last_of_pods
        is_dated = last and last.extent and last.extent.is_dated and last.source.snapshot
        if last and is_dated and as_of.now - last.at > LONGEST_SILENCE and not as_of.is_current:
            return f"the last list of pods is from {clock(last.time)}, and the input goes on after it"
        return None

    def doubts(self, apps: Sequence[AppDiagnosis], as_of: AsOf, wanted: Filter) -> Iterator[str]:
        lists = self._inventory.lists
        namespace = lists.only_namespace()
        if namespace and not (wanted.apps and all(glob.startswith(f"{namespace}/") for glob in wanted.apps)):
            yield f"the input has only the pods in {namespace}; add -A, or ask with --app '{namespace}/*'"
        if not lists.has_pods:
            return
        if unseen := [name for name in self._definitions if wanted.has_app(name) and self._lacks_pods(name)]:
            yield f"{listed(unseen)} should have more pods than the input shows; {self.running_advice}"
        owned = [each.name for each in apps if kind_of(each.app_id) == "deployment" and each.state == "placed"]
        if owned and lists.kinds and lists.kinds.isdisjoint(("Deployment", "Event")):
            yield f"without the deployments, it does not show whether {listed(owned)} lacks pods; {self.running_advice}"

    def _lacks_pods(self, name: str) -> bool:
        if kind_of(name) not in ("deployment", "statefulset") or (name in self._apps and self._apps[name].pending):
            return False
        return len(self.nodes.pods_of.get(name, ())) < self._definitions[name].instances

    def is_shown_not_to_wait(self, wanted: Filter, as_of: AsOf) -> bool:
        return any(map(wanted.has_app, self._definitions))

    def placement_requests(self, as_of: AsOf) -> Mapping[str, PlacementRequest]:
        waiting = {name: each.request() for name, each in self._waiting_apps(as_of).items()}
        known = (*self._definitions, *self.nodes.pods_of)
        return {name: PlacementRequest(App(name=name, amounts={})) for name in known} | waiting

    def running_workloads(self) -> Iterator[RunningWorkload]:
        for name, pods in self.nodes.pods_of.items():
            # During a rollout, the larger pod stands for all.
            _, pod = max(pods, key=lambda pair: (pair[1].amounts.get("cpus", 0), pair[1].amounts.get("mem", 0)))
            on = Counter(host for host, _ in pods)
            fixed = "no controller makes this pod anew" if kind_of(name) == "pod" else None
            is_local = kind_of(name) in ("daemonset", "node") or all(each.manifest.terminating for _, each in pods)
            yield RunningWorkload(
                name, partial(running_app, name, pod, self.nodes, len(pods)), pod.amounts, on, fixed, is_local
            )

    def proposal(
        self, definition: Definition | None, live: PlacementRequest | None, settings: Settings
    ) -> PlacementRequest:
        name = definition.app_id if definition else live.app.name if live else None
        stored, own = self._definitions.get(name or ""), self.nodes.pods_of.get(name or "", [])
        source, pending = definition or stored, len(self._apps[name].pending) if name and name in self._apps else 0
        known = getattr(live and live.app, "manifest", None) or (own[-1][1].manifest if own else None)
        plain = Manifest(PodSpec((PodContainer("main", requests=definition.needs.amounts() if definition else {}),)))
        manifest = (source and source.manifest) or known or plain
        spec = manifest.spec
        for resource, need in settings.amounts.items():
            spec = resized(spec, resource, need)
        of_another_scheduler = definition.needs.ports if definition and not definition.manifest else ()
        if settings.ports is not None or of_another_scheduler:
            numbers = of_another_scheduler if settings.ports is None else settings.ports
            ports = tuple(HostPort(port, container_port=port) for port in numbers if port)
            containers = (replace(each, ports=() if at else ports) for at, each in enumerate(spec.containers))
            spec = replace(spec, containers=tuple(containers))
        as_stored = (stored.revision, stored.manifest.spec) if stored and stored.manifest else None
        is_same = not definition or as_stored == (definition.revision, manifest.spec)
        is_unchanged = is_same and spec == manifest.spec
        replicas = source.instances if source else len(own) + pending or 1
        replicas = replicas if settings.instances is None else settings.instances
        app = proposed_app(name, replace(manifest, spec=spec), replicas, is_unchanged, pending, self.nodes)
        imposed = (*app.imposed, *filter(None, settings.constraints), *(definition.constraints if definition else ()))
        # Those that are asked about together keep each other away too.
        terms = ((term, each.namespace) for each in self._proposed for term in each.spec.anti_affinity)
        keys = {t.topology_key for t, where in terms if widest(t, where).include(app.namespace, app.manifest.labels)}
        self._proposed.append(app)
        around = app.surroundings._replace(
            existing_anti_affinity=tuple(sorted(keys.union(app.surroundings.existing_anti_affinity)))
        )
        app = replace(app, imposed=imposed, surroundings=around, quotas=tuple(self._quotas(app, pending))).compiled()
        self._applied |= {name} if name and is_unchanged else set()
        return PlacementRequest(app, running=app.running, tasks=tuple(host for host, _ in own))

    def _quotas(self, app: PodApp, pending: int) -> Iterator[Quota]:
        """What its own pending pods and its old ones hold of a quota is there for the new."""
        back = pending + (len(app.rollout.old) if app.rollout else 0)
        held = next(iter(self.nodes.pods_of.get(app.name or "", ())), None)
        amounts = held[1].amounts if held else app.amounts
        for each in (each for each in self.queues() if each.partition == app.namespace):
            free = {name: left + back * amounts.get(name, 0.0) for name, left in (each.free or {}).items()}
            yield Quota(f"the ResourceQuota {each.queue}", reason.QUEUE_QUOTA, free, each.total)

    def fix(self, candidate: FixCandidate, app: App) -> Fix:
        return kubernetes_fix(candidate, app, self._contexts, is_applied=app.name in self._applied)

    def cluster_fixes(self, fixes: list[Fix], app: App, matcher: Matcher, kinds: Sequence[Host]) -> list[Fix]:
        return with_commands(super().cluster_fixes(fixes, app, matcher, kinds), self._contexts)

    def advice(self, unchecked: str) -> str | None:
        return _ADVICE.get(unchecked, self.running_advice)

    def forget(self, apps_before: Instant, hosts_before: Instant) -> None:
        running = self.nodes.pods_of
        idle = (name for name, pods in self._apps.items() if not pods.pending and pods.last < apps_before)
        gone = {name for name in idle if name not in running}
        self._inventory.forget(gone)
        for name in gone:
            self._contexts.forget(name)
