"""What is kept of Kubernetes' events."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.diagnosis import Agent, AppDiagnosis, Fix
from logmine.model.events import AppEvent, Capacity, Definition, Dequeued, Event, Placed, Queued, Rejection
from logmine.model.hosts import Host
from logmine.model.needs import Needs
from logmine.model.pods import HostPort, Manifest, PodContainer, PodSpec, RunningPod
from logmine.model.time import NEVER, Instant, Stretch, span_between
from logmine.placement.app import App, Quota
from logmine.placement.matcher import Matcher
from logmine.placement.moves import RunningWorkload
from logmine.placement.search import FixCandidate
from logmine.schedulers.kubernetes.app import PodApp
from logmine.schedulers.kubernetes.edits import resized
from logmine.schedulers.kubernetes.selectors import widest
from logmine.schedulers.kubernetes.why.contexts import Contexts
from logmine.schedulers.kubernetes.why.explanation import UNMADE, Explanation, Situation
from logmine.schedulers.kubernetes.why.nodes import Nodes
from logmine.schedulers.kubernetes.why.patches import kubernetes_fix, with_commands
from logmine.schedulers.kubernetes.why.verdict import judge_failure_to_make, judge_message, judge_trouble
from logmine.schedulers.kubernetes.why.workloads import kind_of, namespace_of, proposed_app, running_app
from logmine.schedulers.shared.pods import PendingPods, size_of
from logmine.schedulers.shared.tracker import Demand, Keeping, Moment, Settings, Tracker
from logmine.schedulers.shared.waits import Spell

# Events that name only a pod wait for its object, which knows the owner, until there are this many.
_MOST_HELD = 20_000
_MOST_PODS = 400_000
# A pending pod is tried at least every five minutes. Its event object is brought up to date twice an hour.
_LAPSE_SECONDS, _EVENT_LAPSE_SECONDS = 900, 3_900
_IN_FULL = "give kubectl get nodes,pods,deployments -A -o json{}, or kube://"
_ADVICE = {
    reason.VOLUME: "logmine does not read volumes, so check their zones and capacity",
    reason.DEVICE_CLAIM: "logmine does not read device claims",
    reason.OTHER_SCHEDULER: "it is for another scheduler, whose own limits the input must show",
    reason.GATED: "it has a scheduling gate",
    reason.OFFER_ORDER: "the order in which the scheduler places the pods decides",
}


class _Pod(NamedTuple):
    app: str
    # Its uid, or else its name and the time since which that has been this pod's.
    ask: str
    placed_at: Instant = NEVER


class KubernetesTracker(Tracker):
    has_cordons = True
    tenants_advice = _IN_FULL.format("")

    def __init__(self, keeping: Keeping) -> None:
        super().__init__(keeping)
        self._apps: defaultdict[str, PendingPods] = defaultdict(partial(PendingPods, keeping.waits, True))
        self._definitions: dict[str, Definition] = {}
        self._capacities: dict[tuple[str | None, str | None], Capacity] = {}
        # By namespace and name.
        self._pods: dict[tuple[str, str | None], _Pod] = {}
        self._bound: dict[str, tuple[str, RunningPod]] = {}
        self._held: list[AppEvent] = []
        self._sizes: dict[int, tuple[Needs, dict[str, float]]] = {}
        self._lists_pods = False
        self._contexts = Contexts()
        self._nodes: Nodes | None = None
        # Those of the apps that `fit` has been asked about.
        self._proposed: list[PodApp] = []
        self._applied: set[str | None] = set()

    def add(self, events: list[Event]) -> None:
        self._nodes = None
        for event in events:
            self._contexts.add(event)
            if isinstance(event, Placed | Queued) and event.manifest:
                self._of_object(event, event.manifest)
            elif isinstance(event, Capacity):
                self._capacities[event.partition, event.hostname or event.queue] = event
            elif isinstance(event, Definition) and event.app_id:
                self._definitions[event.app_id] = event
            elif isinstance(event, Dequeued):
                self._settle()
                self._of_pod(event)
            elif isinstance(event, AppEvent) and not self._ids.shift(event.id, 1):
                self._held.append(event)
        self.tenants_advice = _IN_FULL.format(self._contexts.flag(()) or "")
        if len(self._held) > _MOST_HELD:
            self._settle()

    def saw_empty_queue(self) -> None:
        self._lists_pods = True

    def _of_object(self, event: Placed | Queued, manifest: Manifest) -> None:
        app, key = event.app_id or "", (namespace_of(event.app_id), event.pod)
        ask = event.ask or (self._pods[key].ask if key in self._pods else f"{key[0]}/{event.pod}")
        self._pods[key], self._lists_pods = _Pod(app, ask), self._lists_pods or event.ask is not None
        if isinstance(event, Placed) and event.hostname:
            is_known = ask in self._bound
            if not (size := self._sizes.get(id(event.needs))):
                self._sizes = self._sizes if len(self._sizes) < _MOST_HELD else {}
                size = self._sizes[id(event.needs)] = event.needs, size_of(event)
            self._bound[ask] = event.hostname, RunningPod(app, key[0], manifest, size[1])
            if is_known:
                return
        self._apps[app].add(event if event.ask else replace(event, ask=ask))

    def _settle(self) -> None:
        held, self._held = self._held, []
        for event in sorted(held, key=attrgetter("at")):
            self._of_pod(event)
        for key in list(self._pods)[: _MOST_PODS // 10] if len(self._pods) > _MOST_PODS else ():
            del self._pods[key]

    def _of_pod(self, event: AppEvent) -> None:
        key = namespace_of(event.app_id), event.pod
        if event.pod is None and event.app_id:
            self._add(self._apps[event.app_id], replace(event, ask=UNMADE))
            return
        known = self._pods.get(key)
        pod = known or _Pod(event.app_id or "", f"{key[0]}/{event.pod}")
        if isinstance(event, Rejection) and NEVER < pod.placed_at < event.at:
            # A stateful set makes its pod anew under the same name.
            pod = _Pod(pod.app, f"{key[0]}/{event.pod} {event.time}")
        is_object = known is not None and "/" not in pod.ask
        ask, pods = event.ask if event.ask and (is_object or not known) else pod.ask, self._apps[pod.app]
        if isinstance(event, Placed) and ask in self._bound:
            return
        self._add(pods, replace(event, ask=ask))
        # Events outlive their pod by an hour.
        if event.ask and self._capacities and self._lists_pods and not (known and ask == pod.ask):
            pods.withdraw(ask, event.at)
        elif isinstance(event, Dequeued):
            self._bound.pop(ask, None)
            self._pods.pop(key, None)
        elif not is_object:
            self._pods[key] = _Pod(pod.app, ask, event.at if isinstance(event, Placed) else pod.placed_at)

    def _add(self, pods: PendingPods, event: AppEvent) -> None:
        pods.add(event)
        if self.keeping.waits is None and isinstance(event, Rejection) and event.reasons != (reason.PREEMPTED,):
            pods.note_cause((judge_failure_to_make if event.ask == UNMADE else judge_message)(event), event.at, event)

    @property
    def nodes(self) -> Nodes:
        if self._nodes is None:
            self._settle()
            nodes = (each for each in self._capacities.values() if each.hostname and each.total)
            known = (each for each in nodes if each.hostname not in self.drained)
            self._nodes = Nodes(known, self._bound.values(), self._lists_pods)
        return self._nodes

    def drain(self, hosts: Collection[str]) -> None:
        super().drain(hosts)
        self._bound = {ask: pair for ask, pair in self._bound.items() if pair[0] not in self.drained}
        self._nodes = None

    def hosts(self) -> list[Host]:
        return self.nodes.hosts

    def queues(self) -> list[Capacity]:
        quotas = (each for each in self._capacities.values() if each.queue and each.total)
        return [replace(each, queue=f"{each.partition}/{each.queue}") for each in quotas]

    def described_pods(self) -> Collection[str]:
        return {pod.ask for pod in self._pods.values()} if self.nodes.hosts else ()

    def _lapse(self, name: str, pods: PendingPods, now: Instant) -> None:
        """A pod that only its refusals tell of is gone once these stop."""
        for ask in [ask for ask, first in pods.pending.items() if isinstance(first, Rejection)]:
            last = max((each for each in pods.causes.values() if each.ask == ask), key=attrgetter("at"), default=None)
            patience = _EVENT_LAPSE_SECONDS if last and last.in_snapshot else _LAPSE_SECONDS
            at, definition = last.at if last else NEVER, self._definitions.get(name)
            made = len(self.nodes.pods_of.get(name, ())) + len(pods.pending) - 1
            is_made = ask == UNMADE and (
                made >= definition.instances if definition and self._lists_pods else NEVER < at < pods.last_placed_at
            )
            if is_made or (not (ask == UNMADE and definition) and (span_between(at, now) or 0) > patience):
                pods.withdraw(ask, at)

    def _situations(self, moment: Moment) -> dict[str, Situation]:
        nodes, found = self.nodes, {}
        for name, pods in self._apps.items():
            if pods.pending:
                self._lapse(name, pods, moment.heard_until)
            if pods.pending:
                lent = next(filter(None, (peer.lend(pods.pending.keys()) for peer in self.peers)), None)
                found[name] = Situation(name, pods, self._definitions.get(name), nodes, lent)
        return found

    def diagnose(self, moment: Moment) -> Iterator[AppDiagnosis]:
        situations, agents = self._situations(moment), dict[object, Agent]()
        for name, pods in self._apps.items():
            if name in situations:
                explanation = Explanation(
                    situations[name], moment.now, list(situations.values()), agents, self._contexts
                )
                entry = explanation.diagnosis(moment.with_fixes)
            else:
                state, verdict = pods.settled()
                verdict = judge_trouble([pod for _, pod in self.nodes.pods_of.get(name, ())]) or verdict
                entry = pods.diagnosis(name, "kubernetes", state, verdict, moment.now)
            entry.app_id = name or None
            yield entry

    def pasts(self, moment: Moment, gaps: Sequence[Stretch]) -> Iterator[tuple[str | None, list[Spell]]]:
        return ((each.app_id, self._apps[each.app_id or ""].past(each)) for each in self.diagnose(moment))

    def blind_spot(self) -> str | None:
        return None if self._lists_pods else ""

    def demands(self, moment: Moment) -> Mapping[str, Demand]:
        waiting = {name: each.demand() for name, each in self._situations(moment).items()}
        known = (*self._definitions, *self.nodes.pods_of)
        return {name: Demand(App(name=name, amounts={})) for name in known} | waiting

    def tenants(self) -> Iterator[RunningWorkload]:
        for name, pods in self.nodes.pods_of.items():
            # During a rollout, the larger pod stands for all.
            _, pod = max(pods, key=lambda pair: (pair[1].amounts.get("cpus", 0), pair[1].amounts.get("mem", 0)))
            on = Counter(host for host, _ in pods)
            fixed = "no controller makes this pod anew" if kind_of(name) == "pod" else None
            is_local = kind_of(name) in ("daemonset", "node") or all(each.manifest.terminating for _, each in pods)
            yield RunningWorkload(
                name, partial(running_app, name, pod, self.nodes, len(pods)), pod.amounts, on, fixed, is_local
            )

    def proposal(self, definition: Definition | None, live: Demand | None, settings: Settings) -> Demand:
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
        return Demand(app, running=app.running, tasks=tuple(host for host, _ in own))

    def _quotas(self, app: PodApp, pending: int) -> Iterator[Quota]:
        """What its own pending pods and its old ones hold of a quota is there for the new."""
        back = pending + (len(app.rollout.old) if app.rollout else 0)
        held = next(iter(self.nodes.pods_of.get(app.name or "", ())), None)
        amounts = held[1].amounts if held else app.amounts
        for each in (each for each in self.queues() if each.partition == app.namespace):
            free = {name: left + back * amounts.get(name, 0.0) for name, left in (each.free or {}).items()}
            yield Quota(f"the ResourceQuota {each.queue}", reason.QUEUE_QUOTA, free, each.total)

    def fix(self, remedy: FixCandidate, app: App) -> Fix:
        return kubernetes_fix(remedy, app, self._contexts, is_applied=app.name in self._applied)

    def cluster_fixes(self, fixes: list[Fix], app: App, matcher: Matcher, kinds: Sequence[Host]) -> list[Fix]:
        return with_commands(super().cluster_fixes(fixes, app, matcher, kinds), self._contexts)

    def advice(self, unchecked: str) -> str | None:
        return _ADVICE.get(unchecked, self.tenants_advice)

    def forget(self, apps_before: Instant, hosts_before: Instant) -> None:
        running = self.nodes.pods_of
        for name, pods in list(self._apps.items()):
            if not (pods.pending or name in running) and pods.last < apps_before:
                del self._apps[name]
                self._contexts.forget(name)
        self._pods = {key: pod for key, pod in self._pods.items() if pod.app in self._apps}
        self._capacities = {key: each for key, each in self._capacities.items() if each.total}
