"""From a workload's template, or one of its pods, to the app that the matcher takes."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.events import Definition, Queued
from logmine.model.objects import ResourceQuota
from logmine.model.pods import Manifest, PodSpec, RunningPod, Toleration, Workload
from logmine.placement.app import Quota, Rollout
from logmine.placement.quotas import quota_room
from logmine.placement.rules import FAIL
from logmine.schedulers.kubernetes.admission import admitted, with_injected
from logmine.schedulers.kubernetes.app import PodApp
from logmine.schedulers.kubernetes.filters.base import NEW_HASH, TEMPLATE_HASH, parts_of
from logmine.schedulers.kubernetes.filters.daemons import BY_NODE
from logmine.schedulers.kubernetes.filters.node_affinity import AffinityTerms, LabelRule
from logmine.schedulers.kubernetes.filters.taints import ADDED_TO_DAEMONS, TaintRule
from logmine.schedulers.kubernetes.quotas import claim_charges, quotas_of
from logmine.schedulers.kubernetes.read.workloads import pinned
from logmine.schedulers.kubernetes.selectors import pinned_nodes
from logmine.schedulers.kubernetes.why.nodes import Nodes

OwnPods = Sequence[tuple[str, RunningPod]]

ARGO_HASH = "rollouts-pod-template-hash"
_REVISION_LABELS = (TEMPLATE_HASH, "controller-revision-hash", ARGO_HASH)
_DEFAULT_PACE = "25%"
# A pod that names its node passes the scheduler by, and the kubelet minds only the taints that evict.
_PAST_THE_SCHEDULER = Toleration(operator="Exists", effect="NoSchedule")


def kind_of(app: str | None) -> str:
    return parts_of(app)[1]


def namespace_of(app: str | None) -> str:
    return parts_of(app)[0]


def revision_of(manifest: Manifest) -> tuple[str | None, ...]:
    return tuple([(manifest.labels or {}).get(label) for label in _REVISION_LABELS])


def own_pods(name: str | None, nodes: Nodes) -> list[tuple[str, RunningPod]]:
    return [pair for pair in nodes.pods_of.get(name or "", ()) if not pair[1].manifest.terminating]


def _pods(pace: int | str | None, replicas: int, rounded: Callable[[float], int]) -> int:
    pace = _DEFAULT_PACE if pace is None else pace
    return rounded(int(pace[:-1]) * replicas / 100) if isinstance(pace, str) and pace.endswith("%") else int(pace)


def _ordinal(pod: RunningPod) -> int:
    number = (pod.name or "").rpartition("-")[2]
    return int(number) if number.isdecimal() and len(number) < 10 else -1


def _rollout(
    name: str, paced: Manifest | None, replicas: int, old: OwnPods, pending: int, kept: int, nodes: Nodes
) -> Rollout | None:
    # Pending pods hold no room, so they alone make a rollout only under a quota.
    has_quota = bool(nodes.objects.named(ResourceQuota, namespace_of(name)))
    if not (old or (pending and has_quota and kind_of(name) == "deployment")) or (
        paced and paced.workload and paced.workload.updates_on_delete
    ):
        return None
    if kind_of(name) == "statefulset":
        last_first = sorted(old, key=lambda pair: -_ordinal(pair[1]))
        return Rollout(tuple(last_first), pending, 0, 1, kept, is_ordered=_ordinal(last_first[-1][1]) >= 0)
    if kind_of(name) != "deployment":
        return None
    surge = _pods(paced.surge if paced else None, replicas, math.ceil)
    unavailable = _pods(paced.unavailable if paced else None, replicas, math.floor)
    return Rollout(tuple(old), pending, surge, unavailable if unavailable or surge else 1, kept)


def _app(name: str | None, manifest: Manifest, nodes: Nodes, waiting: int, **keys: Any) -> PodApp:
    namespace = namespace_of(name)
    keys |= {"namespace": namespace, "surroundings": nodes.around(namespace, manifest.labels), "objects": nodes.objects}
    return PodApp(name=name, manifest=manifest, amounts={}, waiting=waiting, roles=("*",), **keys).compiled()


def with_quotas(app: PodApp, pending: Sequence[Manifest], own: OwnPods) -> PodApp:
    """Return the app with the quotas that count its pods."""
    claims = [each for each in app.workload.claim_templates for name in app.claims_from(each) if app.has_claim(name)]
    old, held = own[0][1].manifest.spec if own else None, [each.spec for each in pending]
    quotas = quotas_of(app.spec, app.namespace, app.objects, held, old, claim_charges(claims, app.objects))
    replaces_each = not (app.rollout or app.running or pending) and len(own) >= app.waiting
    if app.is_per_host and app.manifest.surge and replaces_each:
        quotas = tuple(_after_surges(each, app) for each in quotas)
    return replace(app, quotas=quotas)


def _after_surges(quota: Quota, app: PodApp) -> Quota:
    """Return a quota with what a daemon's old pods give back before its last new one is made, if its first can be."""
    if not (quota.free and quota_room(quota, app.charges)):
        return quota
    stopped = max(app.waiting - 1, 0)
    return replace(quota, free={key: left + quota.returned.get(key, 0) * stopped for key, left in quota.free.items()})


def _with_own_claims(pod: Queued, spec: PodSpec) -> PodSpec:
    """Return a pending pod's spec with the names of the claims that were made for it."""
    made = [f"{pod.pod}-{each.name}" for each in spec.ephemeral_claims]
    return replace(spec, claims=(*spec.claims, *made), ephemeral_claims=()) if made else spec


def pending_app(name: str, pods: Sequence[Queued], definition: Definition | None, nodes: Nodes) -> PodApp:
    """Return the app of a workload that has these pending pods, the newest first."""
    pending = [each.manifest for each in pods if each.manifest]
    # The newest pod stands for the workload, since the template lacks what is put in when a pod is made.
    manifest, template = pending[0], definition.manifest if definition else None
    written, own = template.spec if template else None, own_pods(name, nodes)
    workload = replace(template.workload, claim_templates=()) if template and template.workload else None
    manifest = replace(manifest, workload=workload, spec=_with_own_claims(pods[0], manifest.spec))
    alike = [each for each in pending if revision_of(each) == revision_of(manifest)]
    if kind_of(name) == "daemonset":
        manifest = replace(
            manifest, spec=pinned(manifest.spec, *(node for each in alike for node in pinned_nodes(each.spec)))
        )
        return _app(name, manifest, nodes, len(alike), is_per_host=True, template=written)
    old = [pair for pair in own if revision_of(pair[1].manifest) != revision_of(manifest)]
    running = len(own) - len(old)
    is_scaled = definition and kind_of(name) in ("deployment", "statefulset")
    replicas = max(definition.instances if definition and is_scaled else len(old), running + len(alike))
    if any(pod in claim for claim in manifest.spec.claims if (pod := pods[0].pod)):
        # Each pod has volumes of its own, so what is found for this one does not hold for the next.
        app = _app(name, manifest, nodes, 1, running=0, template=written, is_one_of_many=replicas > 1)
        if old:
            # Once this pod runs, the update goes on to pods that are not judged here.
            app = replace(app, unchecked=app.unchecked | {reason.UPGRADE})
        if len(pending) > 1:
            app = replace(app, unchecked=app.unchecked | {reason.OFFER_ORDER})
        return with_quotas(app, pending, ())
    app = _app(
        name,
        replace(manifest, unavailable=template.unavailable if template else _DEFAULT_PACE),
        nodes,
        replicas - running,
        running=running,
        rollout=_rollout(name, template, replicas, old, len(pending) - len(alike), 0, nodes),
        on_change=_rollout(name, template, replicas, own, len(pending), running, nodes),
        template=written,
    )
    app = with_quotas(app, pending, old or own)
    if app.on_change and (app.spec.affinity or app.spec.spread):
        return replace(app, on_change=replace(app.on_change, former=replace(app, rollout=None, on_change=None)))
    return app


def _newest_pods(own: OwnPods, count: int, spec: PodSpec) -> OwnPods:
    """Return the pods of the newest template, of which its controller has made so many."""
    by_revision = defaultdict(list)
    for pair in own:
        by_revision[revision_of(pair[1].manifest)].append(pair)
    candidates = [each for each in by_revision.values() if len(each) == count]
    return max(candidates, key=lambda each: each[0][1].amounts == spec.amounts(), default=[])


def is_surging_daemon(name: str, template: Manifest) -> bool:
    return kind_of(name) == "daemonset" and bool(template.surge and template.workload and template.workload.is_rolling)


def uncreated_app(name: str, replicas: int, template: Manifest, nodes: Nodes) -> PodApp:
    """Return the app of a workload whose controller cannot make its pods."""
    own, workload = own_pods(name, nodes), template.workload or Workload()
    manifest = as_admitted(name, template, template, own, nodes)
    if kind_of(name) == "daemonset":
        all_are_old = is_surging_daemon(name, template) and len({revision_of(pod.manifest) for _, pod in own}) == 1
        return with_quotas(_daemons(name, manifest, own, not all_are_old, nodes, template.spec), (), own)
    current: OwnPods = own
    if kind_of(name) in ("job", "cronjob") and workload.missing:
        replicas = len(own) + workload.missing
    if kind_of(name) == "deployment" and workload.missing is not None:
        current = _newest_pods(own, replicas - workload.missing, manifest.spec)
    old = [pair for pair in own if pair not in current]
    labels = current[0][1].manifest.labels if current else _with_new_hash(name, manifest).labels
    app = _app(
        name,
        replace(manifest, labels=labels),
        nodes,
        max(replicas - len(current), 1),
        running=len(current),
        rollout=_rollout(name, template, replicas, old, 0, 0, nodes),
        on_change=_rollout(name, template, replicas, own, 0, len(current), nodes),
        template=template.spec,
        ordinals=_ordinals(workload, replicas, own),
        is_to_be_made=True,
    )
    return with_quotas(app, (), old or own)


def spec_made_anew(name: str, pod: RunningPod, template: Manifest | None, nodes: Nodes) -> PodSpec | None:
    """Return the spec with which a stateful set would make this pod again, if its template has changed since."""
    workload = template.workload if template else None
    if not (template and workload and workload.update_revision):
        return None
    own = (pod.manifest.labels or {}).get("controller-revision-hash")
    if own in (None, workload.update_revision) or _ordinal(pod) < workload.first_ordinal + workload.partition:
        return None
    spec = as_admitted(name, template, None, (), nodes).spec
    ordinal = f"{parts_of(name)[2]}-{_ordinal(pod)}"
    return replace(spec, claims=(*spec.claims, *(f"{each.name}-{ordinal}" for each in workload.claim_templates)))


def running_app(name: str, pod: RunningPod, template: Manifest | None, nodes: Nodes, running: int) -> PodApp:
    """Return the app for the pods that take this one's place."""
    workload = replace(template.workload, claim_templates=()) if template and template.workload else None
    spec = spec_made_anew(name, pod, template, nodes) or admitted(pod.manifest.spec, pod.namespace, nodes.objects)
    manifest = replace(pod.manifest, spec=spec, terminating=False, workload=workload)
    return _app(name, manifest, nodes, 0, running=running, is_to_be_made=True)


def as_admitted(name: str | None, written: Manifest, stored: Manifest | None, own: OwnPods, nodes: Nodes) -> Manifest:
    """Return a manifest as its pods will have it. `stored` is the template of those that run."""
    namespace = namespace_of(name)
    spec = admitted(written.spec, namespace, nodes.objects)
    if stored and own and kind_of(name) != "pod":
        spec = with_injected(spec, admitted(stored.spec, namespace, nodes.objects), own[-1][1].manifest.spec)
    if written.workload and written.workload.names_node:
        spec = replace(spec, tolerations=(*spec.tolerations, _PAST_THE_SCHEDULER))
    return replace(written, spec=spec)


def _with_new_hash(name: str | None, manifest: Manifest) -> Manifest:
    if kind_of(name) != "deployment":
        return manifest
    return replace(manifest, labels={**(manifest.labels or {}), TEMPLATE_HASH: NEW_HASH})


def _ordinals(workload: Workload, replicas: int, staying: OwnPods) -> tuple[int, ...]:
    """Return the ordinals of a stateful set's pods that are to be made."""
    if not workload.claim_templates:
        return ()
    taken = {_ordinal(pod) for _, pod in staying}
    return tuple(each for each in range(workload.first_ordinal, workload.first_ordinal + replicas) if each not in taken)


def up_to_date(stored: Definition | None, spec: PodSpec, own: OwnPods, pending: Sequence[Manifest]) -> list[Manifest]:
    """Return the running and pending pods that have the stored template, whose admitted spec is `spec`."""
    workload = (stored and stored.manifest and stored.manifest.workload) or Workload()
    pods = [*pending, *(pod.manifest for _, pod in sorted(own, key=lambda pair: -_ordinal(pair[1])))]
    by_revision = defaultdict(list)
    for each in pods:
        by_revision[revision_of(each)].append(each)
    if len(by_revision) <= 1:
        return [] if workload.is_rolling else pods
    updated = None
    if stored and kind_of(stored.app_id) == "deployment" and workload.missing is not None:
        updated = stored.instances - workload.missing
    if updated == 0:
        return []
    return max(by_revision.values(), key=lambda each: (each[0].spec.amounts() == spec.amounts(), len(each) == updated))


def proposed_app(
    name: str | None,
    manifest: Manifest,
    written: PodSpec,
    replicas: int,
    current: Sequence[Manifest],
    pending: Sequence[Manifest],
    nodes: Nodes,
) -> PodApp:
    """Return the app as `kubectl apply` would leave it.

    `manifest` has what admission adds to the `written` spec. The `current` pods have that template already.
    """
    own, workload = own_pods(name, nodes), manifest.workload or Workload()
    revisions = set(map(revision_of, current))
    updated = [pair for pair in own if revision_of(pair[1].manifest) in revisions]
    manifest = replace(manifest, labels=updated[-1][1].manifest.labels) if updated else _with_new_hash(name, manifest)
    stays = len(updated) == len(own) or workload.updates_on_delete or kind_of(name) == "pod"
    if kind_of(name) == "daemonset":
        return _daemons(name, manifest, own, stays, nodes, written)
    held_back = range(workload.first_ordinal, workload.first_ordinal + min(workload.partition, replicas))
    staying = own if stays else [pair for pair in own if pair in updated or _ordinal(pair[1]) in held_back]
    outdated = sum(revision_of(each) not in revisions for each in pending)
    old = [pair for pair in own if pair not in staying]
    waiting = max(replicas - len(staying), 0)
    return _app(
        name,
        manifest,
        nodes,
        waiting,
        running=len(staying),
        rollout=_rollout(name or "", manifest, replicas, old, outdated, 0, nodes),
        template=written,
        ordinals=_ordinals(workload, replicas, staying),
        is_to_be_made=True,
    )


def _daemons(name: str | None, manifest: Manifest, own: OwnPods, stays: bool, nodes: Nodes, written: PodSpec) -> PodApp:
    """Return the app of a daemon set, which wants one pod on each node that it selects and tolerates."""
    added = [
        Toleration(key, "Exists", effect=effect)
        for key, effect in sorted(ADDED_TO_DAEMONS)
        if manifest.spec.host_network or not key.endswith("network-unavailable")
    ]
    spec = replace(manifest.spec, tolerations=(*manifest.spec.tolerations, *added))
    app = _app(name, replace(manifest, spec=spec), nodes, 0, is_per_host=True, template=written, is_to_be_made=True)
    # The controller goes by the template alone, whatever admission then adds.
    plain = _app(name, Manifest(replace(written, tolerations=(*written.tolerations, *added))), nodes, 0)
    rules = [rule for rule in plain.rules.checked if isinstance(rule, LabelRule | AffinityTerms | TaintRule)]
    wanted = {host.name for host in nodes.hosts if all(rule.check(host) is not FAIL for rule in rules)}
    if stays:
        has = Counter(host for host, _ in own)
        return replace(app, waiting=len(wanted - has.keys()), running=len(own), spread={BY_NODE: has})
    # With a surge, each new pod must fit beside the old one. Otherwise the old one stops first.
    going = [pair for pair in own if not manifest.surge or pair[0] not in wanted]
    return replace(
        app, waiting=len(wanted), rollout=Rollout(tuple(going), 0, 0, len(wanted) + len(own)) if going else None
    )
