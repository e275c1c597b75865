"""A change, in terms of the pod's spec."""

from logmine.model.diagnosis import Change
from logmine.model.words import amount, listed, with_unit
from logmine.schedulers.shared.quantities import POD_NAMES


def describe(change: Change) -> str:
    """Return a change in the words of the pod's spec."""
    what, old = change.what, change.from_
    if what in POD_NAMES:
        return f"{POD_NAMES[what]} request {amount(old)} → {with_unit(what, change.to)}"
    if what == "ports":
        return f"give up the host port {listed(list(map(str, old)))}"
    if old in ("* TAINT", "node TAINT"):
        return "tolerate the nodes' taints; kubectl describe node lists them"
    if " TAINT" in (old or ""):
        return f"tolerate the taint {old.replace(' TAINT ', '=', 1).removesuffix(' TAINT')}"
    return f"relax the pod's {(old or 'placement').lower().replace('_', ' ')}"
