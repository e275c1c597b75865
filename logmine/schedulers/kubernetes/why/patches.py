"""A fix as a patch of a workload, and the line of kubectl that applies it."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import orjson

from logmine.model import reasons as reason
from logmine.model.diagnosis import Change, Fix, Patch
from logmine.model.objects import LimitRange
from logmine.model.words import listed
from logmine.placement.app import App
from logmine.placement.edits import Edit, Severity
from logmine.placement.filters import Filter
from logmine.placement.matcher import Matcher
from logmine.placement.placements import Placement
from logmine.placement.search import FixCandidate
from logmine.schedulers.kubernetes.app import PodApp
from logmine.schedulers.kubernetes.filters.base import parts_of
from logmine.schedulers.kubernetes.missing_amounts import SET_AMOUNTS
from logmine.schedulers.kubernetes.why.contexts import Contexts
from logmine.schedulers.kubernetes.why.json_patches import json_patch
from logmine.schedulers.shared.fixes import add_caution, fix_of, shell_json

_NAME = re.compile(r"[a-z0-9][a-z0-9.-]*")
# Where each kind of workload has its pod template.
_TEMPLATES: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("deployment", "statefulset", "daemonset", "replicaset"), ("spec", "template")),
    "cronjob": ("spec", "jobTemplate", "spec", "template"),
}
_AFTERWARDS = {
    "statefulset": "then delete its pending pod, which a stateful set does not replace by itself",
    "replicaset": "then delete its pending pods, which a replica set does not replace by itself",
    "cronjob": "it holds from the next job on; the job that waits now stays as it is, so delete that",
    "job": "a job's template cannot change, so make the job anew",
    "pod": "a pod's spec cannot change, so make the pod anew",
}
_OF_ANOTHER_KIND = "make the change in its {kind}, which logmine cannot patch"


class Target(NamedTuple):
    """What the input shows of the workload that a fix is for."""

    contexts: Contexts
    # It is in the cluster under this kind and name, so that a command can patch it.
    exists: bool
    pending_pods: Sequence[str] = ()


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
    if kind == "rollout":
        operations = json_patch(of_pod, app.template) if app.template and not of_workload else None
        return Patch(f"rollouts.argoproj.io/{name}", "json", _plain(operations), namespace) if operations else None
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
    return Patch(f"{kind}/{name}", "strategic", _plain(body), namespace)


def _plain(body: object) -> Any:
    return orjson.loads(msgspec.json.encode(body))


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


def _quota_commands(candidate: FixCandidate, app: PodApp, context: str) -> list[str] | None:
    commands = []
    for edit in (each for each in candidate.edits if each.what == "quota"):
        body, name = edit.editor.patch(edit, app, candidate.app), edit.old.rpartition("/")[2]
        if body is None or not (_NAME.fullmatch(name) and _NAME.fullmatch(app.namespace)):
            return None
        commands.append(f"kubectl patch resourcequota/{name} -n {app.namespace}{context} -p {shell_json(body)}")
    return commands


def _follow_ups(app: PodApp, patch: Patch, target: Target, where: str) -> Iterator[str]:
    if app.kind == "deployment" and app.workload.is_suspended:
        yield f"kubectl rollout resume {patch.target} {where}"
    is_left_alone = app.kind in ("statefulset", "replicaset") or app.workload.updates_on_delete
    if is_left_alone and (pods := sorted(filter(_NAME.fullmatch, target.pending_pods))):
        # The controller may have replaced one already, and kubectl can wait for ever for a name that has come back.
        yield f"kubectl delete pod {' '.join(pods)} {where} --ignore-not-found --wait=false"


def _remarks(app: PodApp, patch: Patch | None, target: Target) -> Iterator[str]:
    if app.kind == "deployment" and app.workload.is_suspended:
        yield "then resume its paused rollout"
    if app.kind in ("statefulset", "replicaset"):
        yield from (_AFTERWARDS[app.kind],) if target.pending_pods else ()
    elif app.kind in _AFTERWARDS and not (app.kind == "pod" and patch):
        yield _AFTERWARDS[app.kind]
    elif app.kind == "rollout" and patch:
        yield "the Rollout then goes through its steps; if it has a workloadRef, make the change in that Deployment"
    elif app.kind and app.kind not in (*_TEMPLATES, *_AFTERWARDS):
        yield _OF_ANOTHER_KIND.format(kind=app.kind)


def _is_held_back(app: PodApp, target: Target) -> bool:
    """Return whether a stateful set's partition keeps a pending pod on its old template."""
    workload = app.workload
    held_back = {str(workload.first_ordinal + each) for each in range(min(workload.partition, 10_000))}
    return app.kind == "statefulset" and any(pod.rpartition("-")[2] in held_back for pod in target.pending_pods)


def _mark_unchecked(fix: Fix, name: str) -> None:
    fix.unchecked = reason.in_order((*fix.unchecked, name))


def _patch_commands(fix: Fix, app: PodApp, target: Target, context: str | None) -> list[str] | None:
    if context is None or not (fix.patch and target.exists) or _is_held_back(app, target):
        return None
    where = f"-n {fix.patch.namespace}{context}"
    form = "" if fix.patch.type == "strategic" else f" --type {fix.patch.type}"
    patch = f"kubectl patch {fix.patch.target} {where}{form} -p {shell_json(fix.patch.body)}"
    return [patch, *_follow_ups(app, fix.patch, target, where)]


def _add_patch(fix: Fix, own: FixCandidate, app: PodApp, target: Target) -> None:
    """Give a fix the patch for the edits of the workload itself, with what that costs and leaves open."""
    fix.patch, fix.managed_by = _patch(own, app), app.workload.managed_by
    fix.how += "".join(f" ({each})" for each in _remarks(app, fix.patch, target))
    if cost := _cost_of_rollout(own, app):
        add_caution(fix, cost)
    if app.kind == "rollout":
        # Its steps, which are not read, decide how many new pods it makes beside the old ones.
        _mark_unchecked(fix, reason.UPGRADE)
    if app.kind == "cronjob" and (target.pending_pods or app.workload.missing):
        _mark_unchecked(fix, reason.START)
    if _is_held_back(app, target):
        fix.how += " (lower its partition too, or its pending pod comes back as it is)"
        _mark_unchecked(fix, reason.UPGRADE)
    is_resized = any(edit.severity == Severity.AMOUNT or edit.what == SET_AMOUNTS for edit in own.edits)
    if is_resized and not app.objects.knows(LimitRange, app.namespace):
        _mark_unchecked(fix, reason.ADMISSION)


def _older_pods_compete(app: PodApp, own_edits: Sequence[Edit]) -> bool:
    """Return whether an older replica set lacks pods, and so can take a raised quota before the newest does."""
    if app.kind != "deployment" or not app.workload.missing:
        return False
    # A template that lacks what the quota insists on can make no pod, whatever room there is.
    is_outdated = bool(own_edits) and all(edit.what != SET_AMOUNTS for edit in own_edits)
    return is_outdated or (app.workload.is_rolling and not app.rollout)


def kubernetes_fix(candidate: FixCandidate, app: App, target: Target) -> Fix:
    """Return the fix with its patch, and with its command if the workload is in the cluster."""
    fix = fix_of(candidate, app, inferred=True)
    if not isinstance(app, PodApp):
        return fix
    context = target.contexts.flag([app.name] if target.exists else ())
    commands = None if context is None else _quota_commands(candidate, app, context)
    own = candidate._replace(edits=[edit for edit in candidate.edits if edit.what != "quota"])
    if own.edits:
        _add_patch(fix, own, app, target)
        more = _patch_commands(fix, app, target, context)
        commands = None if commands is None or more is None else commands + more
    if len(own.edits) < len(candidate.edits):
        add_caution(fix, "Every workload of the namespace can then use more.")
        if _older_pods_compete(app, own.edits):
            add_caution(fix, "Pods of its older template can take the new room first, and hold up the rollout.")
            _mark_unchecked(fix, reason.UPGRADE)
    fix.command = " && ".join(commands) if commands else None
    return fix


def deletion_fix(app: PodApp, matcher: Matcher, placement: Placement, target: Target) -> Fix:
    """Return the fix for a stateful set whose template is repaired, and whose pending pod is still the old one."""
    pods, context = sorted(target.pending_pods), target.contexts.flag([app.name])
    fix = Fix(
        changes=[Change("delete_pods", pods, None)],
        hosts=[matcher.hosts[at].name or "" for at in sorted(placement.counts)],
        unchecked=reason.in_order(matcher.unchecked(app, placement, ())),
        how=f"delete {listed(pods)}, which the stateful set then makes from its present template",
        inferred=True,
        places=app.waiting,
        instances=app.waiting,
    )
    if context is not None and all(map(_NAME.fullmatch, (*pods, app.namespace))):
        fix.command = f"kubectl delete pod {' '.join(pods)} -n {app.namespace}{context} --wait=false"
    return fix


def with_commands(fixes: list[Fix], contexts: Contexts) -> list[Fix]:
    """Give each uncordon its command."""
    for fix in fixes:
        context = contexts.flag(fix.hosts) if fix.changes[0].what == "uncordon" else None
        if context is not None and all(map(_NAME.fullmatch, fix.hosts)):
            fix.command = f"kubectl uncordon {' '.join(fix.hosts)}{context}"
    return fixes
