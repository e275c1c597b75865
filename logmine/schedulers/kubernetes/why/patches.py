"""A fix as a patch of a workload, and the line of kubectl that applies it."""

import re
from typing import Any

import msgspec
import orjson

from logmine.model.diagnosis import Fix, Patch
from logmine.placement.app import App
from logmine.placement.filters import Filter
from logmine.placement.search import FixCandidate
from logmine.schedulers.kubernetes.app import PodApp
from logmine.schedulers.kubernetes.filters.base import parts_of
from logmine.schedulers.kubernetes.why.contexts import Contexts
from logmine.schedulers.shared.fixes import add_caution, fix_of, shell_json

_NAME = re.compile(r"[a-z0-9][a-z0-9.-]*")
# Where each kind of workload has its pod template.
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


def _merged(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    """Combine two patches. Containers are merged by name, and any other list is replaced."""
    merged = dict(first)
    for key, value in second.items():
        old = merged.get(key)
        if isinstance(old, dict) and isinstance(value, dict):
            value = _merged(old, value)
        elif old and key in ("containers", "initContainers"):
            by_name = _merged({each["name"]: each for each in old}, {each["name"]: each for each in value})
            value = list(by_name.values())
        merged[key] = value
    return merged


def _patch(candidate: FixCandidate, app: PodApp) -> Patch | None:
    namespace, kind, name = parts_of(app.name)
    if not (app.spec.containers and _NAME.fullmatch(name) and _NAME.fullmatch(namespace)):
        return None
    of_pod: dict[str, Any] = {}
    of_workload: dict[str, Any] = {}
    for edit in candidate.edits:
        part = edit.editor.patch(edit, app, candidate.app)
        if part is None:
            return None
        if isinstance(edit.editor, Filter):
            of_pod = _merged(of_pod, part)
        else:
            of_workload = _merged(of_workload, part)
    # Of a pod that exists, only the tolerations can be added to.
    path = () if kind == "pod" and of_pod.keys() == {"tolerations"} else _TEMPLATES.get(kind)
    if path is None:
        return None
    body: dict[str, Any] = {}
    if of_pod:
        body = {"spec": of_pod}
        for key in reversed(path):
            body = {key: body}
    if of_workload:
        body = _merged(body, {"spec": of_workload})
    return Patch(f"{kind}/{name}", "strategic", orjson.loads(msgspec.json.encode(body)), namespace)


def _cost_of_rollout(candidate: FixCandidate, app: PodApp) -> str | None:
    """Say what the change does to the pods that run."""
    changed = {edit.what for edit in candidate.edits}
    if app.is_per_host and "toleration" in changed:
        return "The daemon starts on all of those, and its pods are replaced on every other node."
    if app.is_per_host:
        return "The change holds for the daemon's pod on every node, and replaces those that run."
    plan = candidate.app.rollout
    if plan and plan.old and plan.unavailable >= app.waiting + app.running and "upgrade_strategy" not in changed:
        return "The app can be down meanwhile, since its strategy lets all old pods stop at once."
    return None


def kubernetes_fix(candidate: FixCandidate, app: App, contexts: Contexts, is_applied: bool) -> Fix:
    """Return the fix with its patch. With `is_applied`, the workload is in the cluster, so it gets a command too."""
    fix = fix_of(candidate, app, inferred=True)
    if not isinstance(app, PodApp) or all(edit.what == "quota" for edit in candidate.edits):
        return fix
    fix.patch = _patch(candidate, app)
    is_in_place = app.kind == "pod" and fix.patch
    if app.kind in _AFTERWARDS and is_applied and not is_in_place:
        fix.how += f" ({_AFTERWARDS[app.kind]})"
    cost = _cost_of_rollout(candidate, app)
    if cost:
        add_caution(fix, cost)
    context = contexts.flag([app.name])
    if fix.patch and is_applied and context is not None:
        target = f"{fix.patch.target} -n {fix.patch.namespace}{context}"
        fix.command = f"kubectl patch {target} -p {shell_json(fix.patch.body)}"
    return fix


def with_commands(fixes: list[Fix], contexts: Contexts) -> list[Fix]:
    """Give each uncordon its command."""
    for fix in fixes:
        context = contexts.flag(fix.hosts) if fix.changes[0].what == "uncordon" else None
        if context is not None and all(map(_NAME.fullmatch, fix.hosts)):
            fix.command = f"kubectl uncordon {' '.join(fix.hosts)}{context}"
    return fixes
