"""A fix in the terms of a manifest, and the line of kubectl that applies it."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
import orjson

from logmine.model.diagnosis import Fix, Patch
from logmine.model.pods import PodContainer, PodSpec, Toleration
from logmine.model.words import listed
from logmine.placement.app import App, Edit, Severity
from logmine.placement.search import FixCandidate
from logmine.schedulers.kubernetes.app import PodApp, is_pinned
from logmine.schedulers.kubernetes.edits import skew_of
from logmine.schedulers.kubernetes.filters import in_words
from logmine.schedulers.kubernetes.selectors import unmerged
from logmine.schedulers.kubernetes.why.contexts import Contexts
from logmine.schedulers.kubernetes.why.workloads import kind_of, parts_of
from logmine.schedulers.shared.fixes import add_caution, fix_of, shell_json
from logmine.schedulers.shared.quantities import POD_NAMES, quantity

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_NAME = re.compile(r"[a-z0-9][a-z0-9.-]*")
_TEMPLATES: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("deployment", "statefulset", "daemonset", "replicaset"), ("spec", "template")),
    "cronjob": ("spec", "jobTemplate", "spec", "template"),
}
_AFTERWARDS = {
    "statefulset": "then delete its pending pod, which a stateful set does not replace by itself",
    "cronjob": "it holds from the next job on",
    "job": "a job's template cannot change, so make the job anew",
    "pod": "a pod's spec cannot change, so make the pod anew",
}
# The tolerations that admission gives to a pod, and those that the controller gives to a daemon's.
_ADDED_TO_PODS = {(f"node.kubernetes.io/{name}", "NoExecute") for name in ("not-ready", "unreachable")}
_ADDED_SECONDS = 300
_ADDED_TO_DAEMONS = _ADDED_TO_PODS | {
    (f"node.kubernetes.io/{name}", "NoSchedule")
    for name in ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable", "network-unavailable")
}


def _resizes(before: PodSpec, after: PodSpec, name: str) -> Iterator[tuple[PodContainer, float, float]]:
    for old, new in zip(before.containers, after.containers, strict=True):
        if (was := (old.requests or {}).get(name, 0.0)) != (now := (new.requests or {}).get(name, 0.0)):
            yield new, was, now


def _how(edit: Edit, before: PodSpec, after: PodSpec) -> str:
    what, old, new, severity = edit
    if severity == Severity.AMOUNT:
        steps = [(f" of container {each.name}", was, now) for each, was, now in _resizes(before, after, what)]
        steps = steps if steps and what not in (before.requests or {}) else [("", old, new), *steps]
        return ", ".join(
            f"{POD_NAMES[what]} request{whose} {quantity(what, was)} → {quantity(what, now)}"
            for whose, was, now in steps
        )
    if what == "ports":
        return f"give up the host port {listed(list(map(str, old)))}"
    if what == "toleration":
        return f"tolerate {in_words(old)}, which sets nodes aside"
    if what == "upgrade_strategy":
        return f"set maxUnavailable to {new[1]}, so that old pods go first"
    if new and old.operator == "SPREAD":
        return f"raise maxSkew of the spread by {old.field} from {skew_of(old)} to {skew_of(new)}"
    return f"{in_words(old)} → {new.value if new.field == old.field else new.field}" if new else f"drop {in_words(old)}"


def _containers(before: PodSpec, after: PodSpec) -> Iterator[tuple[PodContainer, dict[str, Any]]]:
    for old, new in zip(before.containers, after.containers, strict=True):
        changed = {name: need for name, need in (new.requests or {}).items() if need != (old.requests or {}).get(name)}
        body: dict[str, Any] = {"resources": _resources(changed)} if changed else {}
        if old.ports != new.ports:
            body["ports"] = [{"containerPort": each.container_port, "hostPort": None} for each in old.ports]
        if body:
            yield new, {"name": new.name, **body}


def _resources(amounts: Mapping[str, float]) -> dict[str, Any]:
    """A device's limit must equal its request."""
    requests = {POD_NAMES[name]: quantity(name, need) if need else None for name, need in amounts.items()}
    gpu = POD_NAMES["gpus"]
    return {"requests": requests, **({"limits": {gpu: requests[gpu]}} if gpu in requests else {})}


def _own_tolerations(app: PodApp) -> tuple[Toleration, ...]:
    """Those of the object that is patched, without what Kubernetes adds to each pod."""
    if kind_of(app.name) == "pod":
        return app.spec.tolerations
    if app.template:
        return app.template.tolerations
    return tuple(each for each in app.spec.tolerations if not _is_added(each, app.is_per_host))


def _is_added(toleration: Toleration, is_daemon: bool) -> bool:
    if toleration.operator != "Exists":
        return False
    if is_daemon:
        return (toleration.key, toleration.effect) in _ADDED_TO_DAEMONS
    return (toleration.key, toleration.effect) in _ADDED_TO_PODS and toleration.toleration_seconds == _ADDED_SECONDS


def _is_as_written(before: PodSpec, after: PodSpec, template: PodSpec | None) -> bool:
    """Whether the template has what the patch replaces. If not, the patch would change more, or nothing."""
    if before.node_terms != after.node_terms and is_pinned(before):
        # That may stand for a `nodeName`, and hide the real affinity.
        return False
    if template is None:
        return True
    if before.node_terms != after.node_terms and before.node_terms != template.node_terms:
        return False
    for key in ("spread", "affinity", "anti_affinity"):
        old, new, written = (list(map(unmerged, getattr(each, key))) for each in (before, after, template))
        if old not in (new, written):
            return False
    removed = (before.node_selector or {}).items() - (after.node_selector or {}).items()
    changed = {container.name for container, _ in _containers(before, after)}
    return removed <= (template.node_selector or {}).items() and changed <= {each.name for each in template.containers}


def _spec_body(before: PodSpec, after: PodSpec, tolerations: tuple[Toleration, ...]) -> dict[str, Any]:
    body: dict[str, Any] = {}
    for container, own in _containers(before, after):
        body.setdefault("initContainers" if container.role else "containers", []).append(own)
    if before.requests != after.requests:
        asked = before.requests or {}
        body["resources"] = _resources({k: need for k, need in (after.requests or {}).items() if need != asked.get(k)})
    if (was := before.node_selector or {}) != (now := after.node_selector or {}):
        body["nodeSelector"] = {key: now.get(key) for key in was | now if was.get(key) != now.get(key)}
    if before.tolerations != after.tolerations:
        body["tolerations"] = (*tolerations, *after.tolerations[len(before.tolerations) :])
    if before.spread != after.spread:
        body["topologySpreadConstraints"] = (
            [*map(unmerged, after.spread), {"$patch": "replace"}] if after.spread else None
        )
    terms = {
        "nodeAffinity": (before.node_terms, after.node_terms, {"nodeSelectorTerms": after.node_terms}),
        "podAffinity": (before.affinity, after.affinity, list(map(unmerged, after.affinity))),
        "podAntiAffinity": (before.anti_affinity, after.anti_affinity, list(map(unmerged, after.anti_affinity))),
    }
    if changed := {key: {_REQUIRED: value if new else None} for key, (old, new, value) in terms.items() if old != new}:
        body["affinity"] = changed
    return body


def _patch(remedy: FixCandidate, before: PodApp, after: PodApp) -> Patch | None:
    namespace, kind, name = parts_of(before.name)
    spec = _spec_body(before.spec, after.spec, _own_tolerations(before))
    changes = {edit.what: edit.new for edit in remedy.edits}
    is_known = before.spec.containers and _is_as_written(before.spec, after.spec, before.template)
    is_known = is_known and b'"containerPort":null' not in msgspec.json.encode(spec)
    # Of a pod that exists, only the tolerations can be added to.
    path = () if kind == "pod" and spec.keys() == {"tolerations"} else _TEMPLATES.get(kind)
    if path is None or "quota" in changes or not (is_known and _NAME.fullmatch(name) and _NAME.fullmatch(namespace)):
        return None
    body: dict[str, Any] = {"spec": spec} if spec else {}
    for key in reversed(path if spec else ()):
        body = {key: body}
    if pace := changes.get("upgrade_strategy"):
        body.setdefault("spec", {})["strategy"] = {"rollingUpdate": dict([pace])}
    return Patch(f"{kind}/{name}", "strategic", orjson.loads(msgspec.json.encode(body)), namespace)


def _cost_of_rollout(remedy: FixCandidate, app: PodApp) -> str | None:
    """What the change does to the pods that run."""
    if app.is_per_host and any(edit.what == "toleration" for edit in remedy.edits):
        return "The daemon starts on all of those, and its pods are replaced on every other node."
    if app.is_per_host:
        return "The change holds for the daemon's pod on every node, and replaces those that run."
    plan, replicas = remedy.app.rollout, app.waiting + app.running
    for edit in remedy.edits:
        if edit.what == "upgrade_strategy":
            count = edit.new[1]
            down = f"{count:,} of its {replicas:,} pods can be down" if count < replicas else "The app can be down"
            return f"{down} during this rollout and each later one, until you set maxUnavailable back to {edit.old[1]}."
    if plan and plan.old and plan.unavailable >= replicas:
        return "The app can be down meanwhile, since its strategy lets all old pods stop at once."
    return None


def kubernetes_fix(remedy: FixCandidate, app: App, contexts: Contexts, is_applied: bool) -> Fix:
    """`is_applied`: the workload is in the cluster as the app has it, so a command can change it."""
    fix = fix_of(remedy, app, lambda change: "", inferred=True)
    if not (isinstance(app, PodApp) and isinstance(after := remedy.app, PodApp)):
        return fix
    raising = [step for step in fix.how.split("; ") if step]
    steps = [_how(edit, app.spec, after.spec) for edit in remedy.edits if edit.what != "quota"]
    fix.patch, kind = _patch(remedy, app, after), kind_of(app.name)
    is_in_place = kind == "pod" and fix.patch
    fix.how = "; ".join([*steps, *raising])
    if kind in _AFTERWARDS and is_applied and steps and not is_in_place:
        fix.how += f" ({_AFTERWARDS[kind]})"
    cost = _cost_of_rollout(remedy, app) if steps else None
    if cost:
        add_caution(fix, cost)
    context = contexts.flag([app.name])
    if fix.patch and is_applied and context is not None:
        target = f"{fix.patch.target} -n {fix.patch.namespace}{context}"
        fix.command = f"kubectl patch {target} -p {shell_json(fix.patch.body)}"
    return fix


def with_commands(fixes: list[Fix], contexts: Contexts) -> list[Fix]:
    """Gives each uncordon its command."""
    for fix in fixes:
        context = contexts.flag(fix.hosts) if fix.changes[0].what == "uncordon" else None
        if context is not None and all(map(_NAME.fullmatch, fix.hosts)):
            fix.command = f"kubectl uncordon {' '.join(fix.hosts)}{context}"
    return fixes
