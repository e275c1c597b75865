"""A change, in terms of the setting of a Marathon app to edit."""

from logmine.model import reasons as reason
from logmine.model.diagnosis import Change, Fix
from logmine.model.words import amount, listed, with_unit
from logmine.placement.app import App
from logmine.placement.search import Remedy
from logmine.schedulers.marathon.rules.app import MarathonApp
from logmine.schedulers.shared.fixes import fix_of

BY_RELEASE = (
    "GROUP_BY changed after Marathon 1.10.26, and the release is unknown, so counts are the smaller of the two."
)


def marathon_fix(remedy: Remedy, app: App) -> Fix:
    """With a caution where editing the setting of that name would not do."""
    fix = fix_of(remedy, app, _describe)
    changed = {change.what for change in fix.changes}
    resizes, is_resident = not changed.isdisjoint(reason.SHORT_OF), reason.VOLUME in app.unchecked
    cautions = {
        "summed over its containers and executor": resizes and isinstance(app, MarathonApp) and app.is_pod,
        "disk includes its volumes": is_resident and "disk" in changed,
        "with volumes, Marathon takes this only as a new app": is_resident and (resizes or "ports" in changed),
    }
    if said := "; ".join(caution for caution, applies in cautions.items() if applies):
        fix.how += f" ({said})"
    return fix


def _describe(change: Change) -> str:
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
