"""The taints that Kubernetes puts on a node that is unwell."""

from typing import NamedTuple


class Symptom(NamedTuple):
    # As a capacity event's `unhealthy` has it.
    condition: str
    words: str


AILMENTS = {
    "node.kubernetes.io/unreachable": Symptom("Unreachable", "down or out of reach"),
    "node.kubernetes.io/not-ready": Symptom("NotReady", "not ready"),
    "node.kubernetes.io/memory-pressure": Symptom("MemoryPressure", "under memory pressure"),
    "node.kubernetes.io/disk-pressure": Symptom("DiskPressure", "under disk pressure"),
    "node.kubernetes.io/pid-pressure": Symptom("PIDPressure", "short of process ids"),
    "node.kubernetes.io/network-unavailable": Symptom("NetworkUnavailable", "without a network"),
}
DOWN = ("Unreachable", "NotReady")
