"""What a deployment, a job or another workload asks for."""

import re
from typing import Any

from msgspec.structs import replace

from logmine.model.pods import Expression, Manifest, NodeTerm, PodSpec, Workload
from logmine.schedulers.kubernetes.read.fields import unchecked_fields
from logmine.schedulers.kubernetes.read.objects import Condition, KubeObject, Spec, Status, Strategy
from logmine.schedulers.kubernetes.read.security import forbidden_by_level
from logmine.schedulers.kubernetes.read.specs import claim_spec, controller_of, needs_of, pod_spec
from logmine.schedulers.shared.revisions import revision

# What the API server fills in, so that a stored template has it and a written one need not.
_DEFAULTS: dict[str, tuple[object, ...]] = {
    "terminationMessagePath": ("/dev/termination-log",),
    "terminationMessagePolicy": ("File",),
    "dnsPolicy": ("ClusterFirst",),
    "restartPolicy": ("Always",),
    "schedulerName": ("default-scheduler",),
    "terminationGracePeriodSeconds": (30,),
    "protocol": ("TCP",),
    "apiVersion": ("v1",),
    "defaultMode": (420,),
    "scheme": ("HTTP",),
    "timeoutSeconds": (1,),
    "periodSeconds": (10,),
    "successThreshold": (1,),
    "failureThreshold": (3,),
    # It keeps these even if they are false or 0.
    **dict.fromkeys(("allowPrivilegeEscalation", "privileged", "readOnlyRootFilesystem", "runAsNonRoot"), ()),
    **dict.fromkeys(("runAsUser", "runAsGroup", "fsGroup", "automountServiceAccountToken", "enableServiceLinks"), ()),
    **dict.fromkeys(("shareProcessNamespace", "hostUsers", "setHostnameAsFQDN", "optional", "tolerationSeconds"), ()),
}

# The label or annotation by which each marks what it manages. The one that runs the others comes first.
_MANAGERS = {
    "argocd.argoproj.io/tracking-id": "Argo CD application",
    "argocd.argoproj.io/instance": "Argo CD application",
    "helm.toolkit.fluxcd.io/name": "Flux HelmRelease",
    "kustomize.toolkit.fluxcd.io/name": "Flux Kustomization",
    "meta.helm.sh/release-name": "Helm release",
}
_NAME = re.compile(r"[\w.-]{1,100}")
# Amounts are respelt, and compared as numbers.
_REWRITTEN = ("resources", "serviceAccount", "kubectl.kubernetes.io/restartedAt")


def pinned(spec: PodSpec, *nodes: str | None) -> PodSpec:
    """Return the spec with an affinity for the nodes that are named, if any are."""
    if not (named := tuple(filter(None, nodes))):
        return spec
    return replace(spec, node_terms=(NodeTerm(match_fields=(Expression("metadata.name", "In", named),)),))


def _default_pull_policy(image: object) -> str:
    name, _, digest = str(image).partition("@")
    tag = name.rpartition("/")[2].partition(":")[2]
    return "Always" if tag == "latest" or not (tag or digest) else "IfNotPresent"


def _without_default_pull_policies(template: dict[str, Any]) -> dict[str, Any]:
    """Return a template without the policies that the API server would fill in, which depend on the image."""
    spec = dict(template["spec"])
    for key in ("containers", "initContainers"):
        spec[key] = [dict(each) for each in spec.get(key) or () if isinstance(each, dict)]
        for container in spec[key]:
            if container.get("imagePullPolicy") == _default_pull_policy(container.get("image")):
                del container["imagePullPolicy"]
    return template | {"spec": spec}


def _pace(kind: str | None, strategy: Strategy) -> dict[str, Any]:
    update = strategy.rolling_update
    if kind == "DaemonSet" and update and update.max_surge not in (None, 0, "0", "0%"):
        return {"surge": update.max_surge, "unavailable": 0}
    if kind != "Deployment":
        return {"surge": 0, "unavailable": 1} if kind in ("StatefulSet", "DaemonSet") else {}
    if strategy.type == "Recreate":
        return {"surge": 0, "unavailable": "100%"}
    paces = (update.max_surge, update.max_unavailable) if update else (None, None)
    return dict(zip(("surge", "unavailable"), ["25%" if each is None else each for each in paces], strict=True))


def _managed_by(workload: KubeObject, raw: Any) -> str | None:
    """Return what would undo a change of the workload. These are the only annotations that are looked at."""
    if owner := controller_of(workload.metadata):
        return f"the {owner.kind} {owner.name}"
    annotations = (raw.get("metadata") or {}).get("annotations")
    marks = {**(workload.metadata.labels or {}), **(annotations if isinstance(annotations, dict) else {})}
    for key, manager in _MANAGERS.items():
        if name := _NAME.match(str(marks.get(key) or "")):
            return f"the {manager} {name[0]}"
    if marks.get("app.kubernetes.io/managed-by") == "Helm":
        return "a Helm release"
    return None


def _true_condition(workload: KubeObject, *names: str) -> Condition | None:
    return next((each for each in map(workload.condition, names) if each and each.status == "True"), None)


def _missing_of_job(job: KubeObject, parallelism: int) -> int | None:
    status, completions = job.status, job.spec.completions if job.spec else None
    if _true_condition(job, "Complete", "SuccessCriteriaMet", "Failed", "FailureTarget"):
        return 0
    if not (status and status.start_time) or _true_condition(job, "Suspended"):
        return None
    if completions is None:
        # The first pod that succeeds ends the work.
        wanted = 0 if status.succeeded else parallelism
    else:
        wanted = min(parallelism, completions - status.succeeded)
    return max(wanted - (status.active if isinstance(status.active, int) else 0), 0)


def _of_job(job: KubeObject) -> dict[str, Any]:
    """Return the keys of a `Workload` that only a job has."""
    status, failed = job.status or Status(), _true_condition(job, "Failed", "FailureTarget")
    has_had_pods = status.active or status.succeeded or status.failed
    keys = {"without_pods_since": None if has_had_pods or failed else status.start_time}
    if failed:
        keys |= {"failure": failed.reason or "Failed", "failed_at": failed.last_transition_time}
    return keys


def _progress(workload: KubeObject, wanted: int, held_back: int) -> tuple[int | None, bool]:
    """Return how many pods of the newest template are not made yet, and whether older pods are still to go."""
    status = workload.status
    if workload.kind == "Job":
        return _missing_of_job(workload, wanted), False
    if status is None or (status.observed_generation is None and not status.desired_number_scheduled):
        return None, False
    is_unseen = (workload.metadata.generation or 0) > (status.observed_generation or 0)
    progress = workload.condition("Progressing")
    if progress and progress.reason == "ReplicaSetCreateError":
        # The controller has stopped there, and its counts are those of the template before.
        return wanted, True
    if workload.kind == "Deployment":
        # The unavailable ones count what all of its replica sets want, made or not.
        older_are_wanted = status.available_replicas + status.unavailable_replicas > wanted
        is_rolling = is_unseen or older_are_wanted or status.replicas > status.updated_replicas
        return max(wanted - status.updated_replicas, 0), is_rolling
    if workload.kind == "DaemonSet":
        wanted, made = status.desired_number_scheduled, status.current_number_scheduled
        return max(wanted - made, 0), status.updated_number_scheduled < made - held_back
    is_rolling = workload.kind == "StatefulSet" and status.updated_replicas < status.replicas - held_back
    return max(wanted - status.replicas, 0), is_rolling


def _suspended_at(workload: KubeObject) -> str | None:
    condition = workload.condition("Suspended") or workload.condition("Progressing")
    return (condition and condition.last_transition_time) or workload.metadata.creation_timestamp


def _match_labels(spec: dict[str, Any]) -> dict[str, str] | None:
    labels = spec["selector"].get("matchLabels") if isinstance(spec.get("selector"), dict) else None
    return {str(key): str(value) for key, value in labels.items()} if isinstance(labels, dict) else None


def workload_of_pod(pod: KubeObject, raw: Any) -> Workload:
    """Return what the manifest of a lone pod says beside its spec."""
    spec = raw.get("spec") if raw else None
    return Workload(
        lacks_namespace=not pod.metadata.namespace,
        names_node=bool(isinstance(spec, dict) and spec.get("nodeName")),
        forbidden=forbidden_by_level(spec) or None,
        unchecked_fields=unchecked_fields("Pod", spec),
    )


def template_keys(workload: KubeObject, raw: Any) -> dict[str, Any]:
    """Return the keys of a workload's `definition` event, or raise ValueError."""
    spec, template = workload.spec or Spec(), raw
    if spec.job_template:
        spec, template = spec.job_template.spec or Spec(), raw["spec"]["jobTemplate"]
    if not (spec.template and spec.template.spec):
        raise ValueError("it has no pod template")
    template = template["spec"]["template"]
    pod = pinned(pod_spec(spec.template.spec), spec.template.spec.node_name)
    strategy = spec.strategy or spec.update_strategy or Strategy()
    wanted = next((each for each in (spec.replicas, spec.parallelism) if each is not None), 1)
    on_delete = strategy.type == "OnDelete"
    partition = (strategy.rolling_update and strategy.rolling_update.partition) or 0
    missing, is_rolling = _progress(workload, wanted, partition)
    # Of a cron job, this is what the template of its jobs says. Its own `suspend` leaves no job waiting.
    is_suspended = bool(spec.paused or spec.suspend)
    claims = [
        claim_spec((each.metadata and each.metadata.name) or "", each.spec)
        for each in spec.volume_claim_templates or ()
    ]
    facts = Workload(
        lacks_replicas=spec.replicas is None and workload.kind in ("Deployment", "StatefulSet", "ReplicaSet"),
        lacks_namespace=not workload.metadata.namespace,
        is_suspended=is_suspended,
        suspended_at=_suspended_at(workload) if is_suspended else None,
        updates_on_delete=on_delete or workload.kind in ("ReplicaSet", "ReplicationController"),
        partition=partition,
        first_ordinal=spec.ordinals.start if spec.ordinals else 0,
        claim_templates=tuple(claims),
        names_node=bool(spec.template.spec.node_name),
        forbidden=forbidden_by_level(template["spec"]) or None,
        unchecked_fields=unchecked_fields(workload.kind or "", raw["spec"]),
        update_revision=workload.status.update_revision if workload.status else None,
        selector=_match_labels(raw["spec"]),
        managed_by=_managed_by(workload, raw),
        missing=missing,
        wanted=(workload.status.desired_number_scheduled or None) if workload.status else None,
        is_rolling=is_rolling and not on_delete,
        **(_of_job(workload) if workload.kind == "Job" else {}),
    )
    return {
        "instances": wanted if spec.completions is None else min(wanted, spec.completions),
        "needs": needs_of(pod)["needs"],
        "revision": revision(_without_default_pull_policies(template), _DEFAULTS, _REWRITTEN),
        "manifest": Manifest(pod, spec.template.metadata.labels, workload=facts, **_pace(workload.kind, strategy)),
    }
