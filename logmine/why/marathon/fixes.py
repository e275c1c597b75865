"""A change, in terms of the setting of a Marathon app to edit."""

from logmine import reasons as reason
from logmine.support.text import amount, listed
from logmine.why.fixes import with_unit
from logmine.why.model import Change


def describe(change: Change) -> str:
    what, old, new = change.what, change.from_, change.to
    if what in reason.SHORT_OF:
        return f"{what} {amount(old)} → {with_unit(what, new)}"
    if what == "ports":
        return f"give up fixed port {listed([str(port) for port in old])}: set requirePorts to false, or hostPort to 0"
    if what == "roles":
        quoted = ", ".join(f'"{role}"' for role in new or ())
        return f"set acceptedResourceRoles to [{quoted}]" if new else "add the agents' role to acceptedResourceRoles"
    if what == "gpu_policy":
        return "set the label GPU_SCHEDULING_BEHAVIOR to unrestricted"
    if what == "upgrade_strategy":
        health = amount(new["minimumHealthCapacity"])
        return f"set upgradeStrategy.minimumHealthCapacity to {health}, so that an old task is killed first"
    if new:
        return f"constraint {old} → {new}"
    return f"drop the constraint {old}" if old else "drop the constraint that fails there"
