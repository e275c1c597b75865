"""A change, in terms of the setting of a Marathon app to edit."""

import re
from typing import Any

from logmine.model import reasons as reason
from logmine.model.diagnosis import Change, Fix, Patch
from logmine.model.words import amount, listed, with_unit
from logmine.placement.app import App
from logmine.placement.search import Remedy
from logmine.schedulers.marathon.rules.app import MarathonApp
from logmine.schedulers.shared.fixes import fix_of, shell_json

BY_RELEASE = (
    "GROUP_BY changed after Marathon 1.10.26, and the release is unknown, so counts are the smaller of the two."
)


_ID = re.compile(r"(?:/[a-z0-9][a-z0-9.-]*)+")
# The deployment that waits holds a lock on the app, which only `force` takes over.
_COMMAND = """curl -X PATCH "${{MARATHON_URL:?}}{}?force=true" -H 'Content-Type: application/json' -d {}"""


def marathon_fix(remedy: Remedy, app: App) -> Fix:
    """With a caution where editing the setting of that name would not do."""
    assert isinstance(app, MarathonApp)
    fix = fix_of(remedy, app, _describe)
    changed = {change.what for change in fix.changes}
    resizes, is_resident = not changed.isdisjoint(reason.SHORT_OF), reason.VOLUME in app.unchecked or bool(app.volumes)
    cautions = {
        "summed over its containers and executor": resizes and app.is_pod,
        "disk includes its volumes": is_resident and "disk" in changed,
        "with volumes, Marathon takes this only as a new app": is_resident and (resizes or "ports" in changed),
        "this takes resources that were set aside for that role": "roles" in changed,
    }
    if said := "; ".join(caution for caution, applies in cautions.items() if applies):
        fix.how += f" ({said})"
    if not (app.is_pod or (is_resident and resizes)) and _ID.fullmatch(app.name or ""):
        parts = [_body(change, app, remedy.app) for change in fix.changes]
        if None not in parts:
            body = {key: value for part in parts for key, value in (part or {}).items()}
            fix.patch = Patch(f"/v2/apps{app.name}", "merge", body)
            fix.command = _COMMAND.format(fix.patch.target, shell_json(body)) if app.is_deployed else None
    return fix


def _body(change: Change, before: MarathonApp, after: App) -> dict[str, Any] | None:
    """Marathon replaces each key whole, so one that holds more than the input shows cannot be patched."""
    what, known = change.what, before.editable
    if what in reason.SHORT_OF:
        return {what: int(change.to) if change.to == int(change.to) else change.to}
    if what == "roles" and change.to:
        return {"acceptedResourceRoles": list(change.to)}
    if known and what == "constraint":
        return {"constraints": [[c.field, c.operator, *filter(None, [c.value])] for c in after.constraints]}
    if known and what == "ports" and not known.maps_ports:
        return {"requirePorts": False}
    if known and what == "upgrade_strategy":
        over_capacity = 1 if known.over_capacity is None else known.over_capacity
        return {"upgradeStrategy": {**change.to, "maximumOverCapacity": over_capacity}}
    return None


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
