"""A change, in terms of the pod's spec."""

from logmine.model.diagnosis import Change
from logmine.model.words import amount, with_unit

_KUBERNETES_NAMES = {"cpus": "cpu", "mem": "memory", "disk": "ephemeral-storage", "gpus": "nvidia.com/gpu"}


def describe(change: Change) -> str:
    what, old = change.what, change.from_
    if what in _KUBERNETES_NAMES:
        return f"{_KUBERNETES_NAMES[what]} request {amount(old)} → {with_unit(what, change.to)}"
    if old in ("* TAINT", "node TAINT"):
        return "tolerate the nodes' taints; kubectl describe node lists them"
    if " TAINT" in (old or ""):
        return f"tolerate the taint {old.replace(' TAINT ', '=', 1).removesuffix(' TAINT')}"
    return f"relax the pod's {(old or 'placement').lower().replace('_', ' ')}"
