"""Every field of a pod's spec and of a workload's, and what logmine makes of it.

A field is modelled, has no bearing on whether a pod starts, or is unchecked. One that is not in the table is unchecked
too. A test compares the table with a real API server's OpenAPI.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple


class Fields(NamedTuple):
    modelled: str = ""
    no_bearing: str = ""
    unchecked: str = ""

    def names(self) -> set[str]:
        return set(" ".join(self).split())


_CRON_HISTORY = "failedJobsHistoryLimit successfulJobsHistoryLimit startingDeadlineSeconds"
FIELDS = {
    "PodSpec": Fields(
        "activeDeadlineSeconds affinity containers hostIPC hostNetwork hostPID initContainers nodeName nodeSelector "
        "overhead preemptionPolicy priority priorityClassName resourceClaims resources runtimeClassName schedulerName "
        "schedulingGates securityContext serviceAccount serviceAccountName tolerations "
        "topologySpreadConstraints volumes",
        "automountServiceAccountToken dnsConfig dnsPolicy enableServiceLinks ephemeralContainers hostAliases hostname "
        "hostnameOverride imagePullSecrets readinessGates restartPolicy setHostnameAsFQDN shareProcessNamespace "
        "subdomain terminationGracePeriodSeconds",
        # The kubelet refuses a pod for another system, and needs a runtime that has user namespaces.
        "hostUsers os",
    ),
    "Container": Fields(
        "name ports resources restartPolicy securityContext",
        "args command env envFrom image imagePullPolicy lifecycle livenessProbe readinessProbe resizePolicy "
        "restartPolicyRules startupProbe stdin stdinOnce terminationMessagePath terminationMessagePolicy tty "
        "volumeDevices volumeMounts workingDir",
    ),
    "ResourceRequirements": Fields("claims limits requests"),
    "Affinity": Fields("nodeAffinity podAffinity podAntiAffinity"),
    "Volume": Fields(
        "ephemeral hostPath name persistentVolumeClaim",
        "configMap downwardAPI emptyDir image nfs projected secret",
        # A disk that the pod names itself has no claim to follow.
        "awsElasticBlockStore azureDisk azureFile cephfs cinder csi fc flexVolume flocker gcePersistentDisk gitRepo "
        "glusterfs iscsi photonPersistentDisk portworxVolume quobyte rbd scaleIO storageos vsphereVolume",
    ),
    "DeploymentSpec": Fields(
        "paused replicas strategy template", "minReadySeconds progressDeadlineSeconds revisionHistoryLimit selector"
    ),
    "StatefulSetSpec": Fields(
        "ordinals replicas template updateStrategy volumeClaimTemplates",
        "minReadySeconds persistentVolumeClaimRetentionPolicy podManagementPolicy revisionHistoryLimit selector "
        "serviceName",
    ),
    "DaemonSetSpec": Fields("template updateStrategy", "minReadySeconds revisionHistoryLimit selector"),
    "ReplicaSetSpec": Fields("replicas template", "minReadySeconds selector"),
    "ReplicationControllerSpec": Fields("replicas template", "minReadySeconds selector"),
    "JobSpec": Fields(
        "completions parallelism suspend template",
        "activeDeadlineSeconds backoffLimit backoffLimitPerIndex completionMode manualSelector maxFailedIndexes "
        "podFailurePolicy podReplacementPolicy selector successPolicy ttlSecondsAfterFinished",
        # Another controller then makes its pods.
        "managedBy",
    ),
    "CronJobSpec": Fields("jobTemplate", f"concurrencyPolicy schedule suspend timeZone {_CRON_HISTORY}"),
}
_KNOWN = {name: set(f"{each.modelled} {each.no_bearing}".split()) for name, each in FIELDS.items()}
# Charts often give a daemon set this too, and it changes nothing.
_KNOWN["DaemonSetSpec"].add("replicas")
# The type of each field that has a row of its own.
_INNER = {
    "containers": "Container",
    "initContainers": "Container",
    "resources": "ResourceRequirements",
    "affinity": "Affinity",
    "volumes": "Volume",
}
_LONGEST_NAME = 40
# The usual values of the unchecked fields, which need nothing special.
_HARMLESS: dict[str, object] = {"hostUsers": True, "os": {"name": "linux"}, "managedBy": "kubernetes.io/job-controller"}


def unchecked_fields(kind: str, spec: Any) -> tuple[str, ...]:
    """Return the paths of the fields of a workload's spec, or of a pod's, that logmine cannot judge."""
    return tuple(sorted(set(_unchecked(f"{kind}Spec", spec, ""))))


def _unchecked(type_name: str, value: Any, path: str) -> Iterator[str]:
    if isinstance(value, list):
        for each in value:
            yield from _unchecked(type_name, each, path)
    for key, inner in value.items() if isinstance(value, dict) else ():
        if inner is None or inner == _HARMLESS.get(key):
            continue
        if key not in _KNOWN[type_name]:
            yield f"{path}{str(key)[:_LONGEST_NAME]}"
        elif key in ("template", "jobTemplate") and isinstance(inner, dict):
            yield from _unchecked("PodSpec" if key == "template" else "JobSpec", inner.get("spec"), "")
        elif key == "tolerations" and isinstance(inner, list):
            operators = [each.get("operator") for each in inner if isinstance(each, dict)]
            # The API server refuses any other, unless a feature gate is on.
            if any(each not in (None, "", "Equal", "Exists") for each in operators):
                yield "tolerations.operator"
        elif key in _INNER:
            yield from _unchecked(_INNER[key], inner, f"{path}{key}.")
