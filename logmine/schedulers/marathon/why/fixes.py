"""A fix as a change of a Marathon app's definition, and the line of curl that applies it."""

import re
from typing import Any

from logmine.model import reasons as reason
from logmine.model.diagnosis import Fix, Patch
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


def marathon_fix(candidate: FixCandidate, app: App) -> Fix:
    """Return the fix in Marathon's terms, with a patch and a command if Marathon would take them."""
    assert isinstance(app, MarathonApp)
    fix = fix_of(candidate, app)
    changed = {change.what for change in fix.changes}
    resizes = not changed.isdisjoint(reason.SHORT_OF)
    is_refused = app.is_resident and (resizes or "ports" in changed)
    remarks = []
    if resizes and app.is_pod:
        remarks.append("summed over its containers and executor")
    if app.is_resident and "disk" in changed:
        remarks.append("disk includes its volumes")
    if is_refused:
        remarks.append("with volumes, Marathon takes this only as a new app")
        add_caution(fix, "A new app starts with empty volumes.")
    if "roles" in changed:
        remarks.append("this takes resources that were set aside for that role")
    if remarks:
        fix.how += f" ({'; '.join(remarks)})"
    if not (app.is_pod or is_refused):
        fix.patch = _patch(candidate, app)
    if fix.patch and app.is_deployed:
        fix.command = _command(fix.patch)
    return fix


def _patch(candidate: FixCandidate, before: MarathonApp) -> Patch | None:
    if not _ID.fullmatch(before.name or ""):
        return None
    body: dict[str, Any] = {}
    for edit in candidate.edits:
        part = edit.editor.patch(edit, before, candidate.app)
        if part is None:
            return None
        body |= part
    has_no_limits = before.editable is not None and before.editable.has_limits is False
    return Patch(f"/v2/apps{before.name}", "merge", body, keep=() if has_no_limits else _CLEARED)


def _command(patch: Patch) -> str:
    """Return a command that sends a PUT, which is a partial update in every release. Those before 1.4 lack PATCH."""
    url = "${MARATHON_URL:?}" + patch.target
    # The deployment that waits holds a lock on the app, which only `force` takes over.
    send = f"""curl -X PUT "{url}?force=true" -H 'Content-Type: application/json' -d"""
    if not patch.keep:
        return f"{send} {shell_json(patch.body)}"
    # Nothing is sent unless the app was read. Nulls are left out, as an old release refuses a key it does not know.
    kept = f"input.app|{{{','.join(patch.keep)}}}"
    merge = f"jq -cen --argjson new {shell_json(patch.body)} '{kept}|del(.[]|nulls)+$new'"
    return f'body=$(curl -fsS "{url}" | {merge}) && {send} "$body"'
