"""What a deployment, a job or another workload asks for."""

from typing import Any

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.pods import Expression, Manifest, NodeTerm, PodSpec
from logmine.schedulers.kubernetes.read.objects import KubeObject, Spec, Strategy
from logmine.schedulers.kubernetes.read.specs import needs_of, pod_spec
from logmine.schedulers.shared.revisions import revision

# What the API server fills in, so that a stored template has it and a written one need not.
_DEFAULTS: dict[str, tuple[object, ...]] = {
    "imagePullPolicy": ("Always", "IfNotPresent"),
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
}


# Amounts are respelt, and compared as needs.
_REWRITTEN = ("resources", "serviceAccount", "kubectl.kubernetes.io/restartedAt")


def pinned(spec: PodSpec, *nodes: str | None) -> PodSpec:
    """Return the spec with an affinity for the nodes that are named, if any are."""
    if not (named := tuple(filter(None, nodes))):
        return spec
    return replace(spec, node_terms=(NodeTerm(match_fields=(Expression("metadata.name", "In", named),)),))


def _pace(kind: str | None, strategy: Strategy) -> dict[str, Any]:
    if kind != "Deployment":
        return {"surge": 0, "unavailable": 1} if kind in ("StatefulSet", "DaemonSet") else {}
    if strategy.type == "Recreate":
        return {"surge": 0, "unavailable": "100%"}
    update = strategy.rolling_update
    paces = (update.max_surge, update.max_unavailable) if update else (None, None)
    return dict(zip(("surge", "unavailable"), ["25%" if each is None else each for each in paces], strict=True))


def template_keys(workload: KubeObject, raw: Any) -> dict[str, Any]:
    """Return the keys of a workload's `definition` event, or raise ValueError."""
    spec = workload.spec or Spec()
    if spec.job_template:
        spec, raw = spec.job_template.spec or Spec(), raw["spec"]["jobTemplate"]
    if not (spec.template and spec.template.spec):
        raise ValueError("it has no pod template")
    pod = pinned(pod_spec(spec.template.spec), spec.template.spec.node_name)
    if spec.volume_claim_templates:
        pod = replace(pod, unjudged=tuple(sorted({*pod.unjudged, reason.VOLUME})))
    pace = _pace(workload.kind, spec.strategy or spec.update_strategy or Strategy())
    wanted = next((each for each in (spec.replicas, spec.parallelism) if each is not None), 1)
    return {
        "instances": wanted if spec.completions is None else min(wanted, spec.completions),
        "needs": needs_of(pod)["needs"],
        "revision": revision(raw["spec"]["template"], _DEFAULTS, _REWRITTEN),
        "manifest": Manifest(pod, spec.template.metadata.labels, **pace),
    }
