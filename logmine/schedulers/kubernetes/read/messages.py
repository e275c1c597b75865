"""Tells which of Kubernetes' own events, other than the scheduler's, say why a pod does not start."""

import re

CLUSTER_AUTOSCALER, KARPENTER, KUBELET, VOLUMES = "cluster-autoscaler", "Karpenter", "kubelet", "volume controller"

_SENDER_OF_POD_REASON = {
    "TriggeredScaleUp": CLUSTER_AUTOSCALER,
    "NotTriggerScaleUp": CLUSTER_AUTOSCALER,
    "FailedScaleUp": CLUSTER_AUTOSCALER,
    "Nominated": KARPENTER,
    "FailedMount": KUBELET,
    "FailedMapVolume": KUBELET,
    "FailedCreatePodSandBox": KUBELET,
    "FailedCreatePodContainer": KUBELET,
    "FailedPrepareDynamicResources": KUBELET,
    "NetworkNotReady": KUBELET,
    "FailedAttachVolume": VOLUMES,
}
_CLAIM_REASONS = ("ProvisioningFailed", "ExternalProvisioning", "FailedBinding", "VolumeMismatch", "ClaimLost")
_LONGEST_MESSAGE = 400
# A failed mount goes on with its command, whose options can hold a password.
_MOUNT_COMMAND = re.compile(r"\s*Mounting (?:command|arguments):.*", re.DOTALL)
_PASSWORD = re.compile(r"(?i)((?:pass|pwd|secret|token|key|credential|sig)[\w-]{0,30})=[^\s,]+")
_USER_OF_URL = re.compile(r"://[^\s/@]+@")
# The API server quotes the value that it refuses, which can be that of `env` or an argument.
_REFUSED_VALUE = re.compile(r"((?:\.env|\.args|\.command|annotations)\b\S*: \w+ value: ).*", re.DOTALL)


def sender_of(about: str, reason: str, message: str, component: str = "") -> str | None:
    """Return who sent an event about this kind of object, or None if it is the scheduler's or of no use."""
    if about == "PersistentVolumeClaim":
        return VOLUMES if reason in _CLAIM_REASONS else None
    if about != "Pod":
        return None
    # Karpenter uses the scheduler's reason too.
    is_karpenters = "karpenter" in component.lower() or message.startswith("Failed to schedule pod, ")
    if reason == "FailedScheduling" and is_karpenters:
        return KARPENTER
    return _SENDER_OF_POD_REASON.get(reason)


def without_secrets(message: str) -> str:
    """Return the first line of a message, cut short, without what could be a password."""
    line = _MOUNT_COMMAND.sub("", message).strip().partition("\n")[0]
    return _USER_OF_URL.sub("://…@", _PASSWORD.sub(r"\1=…", line))[:_LONGEST_MESSAGE]


def without_refused_value(message: str) -> str:
    return _REFUSED_VALUE.sub(r"\1…", message)
