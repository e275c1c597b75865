"""A change, in terms of the setting of a Marathon app to edit."""

import re
from collections.abc import Sequence
from typing import Any

from logmine.model import reasons as reason
from logmine.model.diagnosis import Change, Fix, Patch
from logmine.model.words import amount, listed, with_unit
from logmine.placement.app import App
from logmine.placement.search import FixCandidate
from logmine.schedulers.marathon.app import MarathonApp
from logmine.schedulers.shared.fixes import add_caution, fix_of, shell_json

BY_RELEASE = (
    "GROUP_BY changed after Marathon 1.10.26, and the release is unknown, so counts are the smaller of the two."
)

_ID = re.compile(r"(?:/[a-z0-9][a-z0-9.-]*)+")
# A partial update keeps each key that it does not name, but for these.
_CLEARED = ("resourceLimits", "executorResources")


def marathon_fix(remedy: FixCandidate, app: App) -> Fix:
    """The fix in Marathon's terms, with a patch and a command if Marathon would take them."""
    assert isinstance(app, MarathonApp)
    fix = fix_of(remedy, app, _describe)
    changed = {change.what for change in fix.changes}
    resizes = not changed.isdisjoint(reason.SHORT_OF)
    is_resident = reason.VOLUME in app.unchecked or bool(app.volumes)
    is_refused = is_resident and (resizes or "ports" in changed)
    remarks = {
        "summed over its containers and executor": resizes and app.is_pod,
        "disk includes its volumes": is_resident and "disk" in changed,
        "with volumes, Marathon takes this only as a new app": is_refused,
        "this takes resources that were set aside for that role": "roles" in changed,
    }
    if said := "; ".join(remark for remark, applies in remarks.items() if applies):
        fix.how += f" ({said})"
    if is_refused:
        add_caution(fix, "A new app starts with empty volumes.")
    if "upgrade_strategy" in changed:
        add_caution(fix, _cost_of_killing_first(app))
    if not (app.is_pod or is_refused):
        fix.patch = _patch(fix.changes, app, remedy.app, is_resident)
    if fix.patch and app.is_deployed:
        fix.command = _command(fix.patch)
    return fix


def _cost_of_killing_first(app: MarathonApp) -> str:
    instances = app.restart.instances if app.restart else 1
    cost = f"runs {instances - 1:,} of its {instances:,} tasks" if instances > 1 else "is down"
    return f"The app {cost} during this restart and each later one, until you set it back."


def _patch(changes: Sequence[Change], before: MarathonApp, after: App, is_resident: bool) -> Patch | None:
    if not _ID.fullmatch(before.name or ""):
        return None
    body: dict[str, Any] = {}
    for change in changes:
        part = _body(change, before, after, is_resident)
        if part is None:
            return None
        body |= part
    has_none = before.editable is not None and before.editable.has_limits is False
    return Patch(f"/v2/apps{before.name}", "merge", body, keep=() if has_none else _CLEARED)


def _command(patch: Patch) -> str:
    """A PUT, which is a partial update in every release. Those before 1.4 have no PATCH."""
    url = "${MARATHON_URL:?}" + patch.target
    # The deployment that waits holds a lock on the app, which only `force` takes over.
    send = f"""curl -X PUT "{url}?force=true" -H 'Content-Type: application/json' -d"""
    if not patch.keep:
        return f"{send} {shell_json(patch.body)}"
    # Nothing is sent unless the app was read. Nulls are left out, as an old release refuses a key it does not know.
    kept = f"input.app|{{{','.join(patch.keep)}}}"
    merge = f"jq -cen --argjson new {shell_json(patch.body)} '{kept}|del(.[]|nulls)+$new'"
    return f'body=$(curl -fsS "{url}" | {merge}) && {send} "$body"'


def _body(change: Change, before: MarathonApp, after: App, is_resident: bool) -> dict[str, Any] | None:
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
        default = 0 if is_resident else 1
        over_capacity = default if known.over_capacity is None else known.over_capacity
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
        health = f"{new['minimumHealthCapacity']:.12g}"
        return f"set upgradeStrategy.minimumHealthCapacity to {health}, so that an old task is killed first"
    if new:
        return f"constraint {old} → {new}"
    return f"drop the constraint {old}" if old else "drop the constraint that fails there"
