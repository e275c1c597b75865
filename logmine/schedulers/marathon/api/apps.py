"""Events from definitions: an app, a pod, a group, or a reply that wraps them."""

import posixpath
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from logmine.errors import InputError
from logmine.model.events import Definition, Event, Source, event_id
from logmine.model.needs import OPERATORS
from logmine.model.time import format_time, to_nanoseconds
from logmine.run_report import RunReport
from logmine.schedulers.marathon.api.definitions import AppJson, PodJson, PodStatus
from logmine.schedulers.marathon.api.revisions import misspelt_keys, revision_of
from logmine.schedulers.marathon.java_regex import is_pattern
from logmine.schedulers.shared.lenient import convert

_APP_KEYS = {"cpus", "mem", "instances", "cmd", "args", "container", "constraints", "portDefinitions"}

_MEMBERS: dict[str, type] = {"apps": AppJson, "pods": PodJson, "groups": dict}


class _Group(Struct):
    id: str = ""
    app: Any = None
    apps: list[Any] | None = None
    pods: list[Any] | None = None
    groups: list[Any] | None = None


def _lists_foreign_pods(document: dict[str, Any]) -> bool:
    """Say whether another program wrote it, such as a kubelet. Marathon's pods and groups have an id."""
    pods = document.get("pods")
    if "id" in document or not isinstance(pods, list) or document.keys() <= {"app", *_MEMBERS}:
        return False
    return not any(isinstance(each, dict) and "id" in each for each in pods)


def _kind_of(document: object) -> type[AppJson | PodJson | PodStatus | dict[str, Any]] | None:
    """Return the type to read a definition as, or None. `dict` is a group, or a reply that wraps definitions."""
    if not isinstance(document, dict) or "schema" in document:
        return None
    if isinstance(document.get("app"), dict) or any(isinstance(document.get(key), list) for key in _MEMBERS):
        return None if "applicationID" in document or _lists_foreign_pods(document) else dict
    if not isinstance(document.get("id"), str):
        return None
    if isinstance(document.get("spec"), dict):
        return PodStatus
    if "containers" in document:
        return PodJson
    return None if _APP_KEYS.isdisjoint(document) else AppJson


def is_definition(document: object) -> bool:
    return all(map(_kind_of, document if isinstance(document, list) and document else [document]))


def read_definitions(document: Any, source: Source, report: RunReport) -> list[Event]:
    listed = [(f"$[{n}]", each) for n, each in enumerate(document)] if isinstance(document, list) else [("$", document)]
    return [event for path, each in listed for event in _events(each, _kind_of(each), "/", path, source, report)]


def _events(raw: Any, kind: Any, parent: str, path: str, source: Source, report: RunReport) -> Iterator[Definition]:
    """Yield the definitions in an app, a pod or a group. `parent` is the group's id, and `path` its place in JSON."""
    on_odd = report.odd_entry(source)
    if kind is dict:
        group = convert(raw, _Group, on_odd, path)
        name = posixpath.normpath(posixpath.join(parent, group.id))
        members: list[tuple[str, Any, Any]] = []
        if group.app is not None:
            members.append((f"{path}.app", group.app, AppJson))
        for key, usual in _MEMBERS.items():
            for number, each in enumerate(getattr(group, key) or ()):
                members.append((f"{path}.{key}[{number}]", each, PodStatus if _kind_of(each) is PodStatus else usual))
        for where, each, its_kind in members:
            try:
                yield from _events(each, its_kind, name, where, source, report)
            except msgspec.ValidationError as error:
                on_odd(str(error))
        return
    member = convert(raw, kind, on_odd, path)
    tasks = None if kind is PodJson else member.running()
    if kind is PodStatus:
        member = member.spec
        raw = raw["spec"]
    elif kind is AppJson:
        member = member.with_defaults()
    name = posixpath.normpath(posixpath.join(parent, member.id))
    target = member.target()
    for key, meant in misspelt_keys(raw):
        report.warn("key", f"{source.input}: {name} has the key {key[:40]!r}, which Marathon ignores; is it {meant}?")
    keys: dict[str, Any] = {
        "instances": 1 if target is None else target,
        "needs": member.needs(),
        "constraints": member.placement(),
        "policies": member.policies(),
        "tasks": tasks,
        "revision": revision_of(raw),
    }
    # Stored definitions have ids that were made without this key.
    identity = f"definition {name} {keys}".replace(f", has_limits={keys['policies'].has_limits}", "")
    yield Definition(id=event_id(identity), time=None, app_id=name, source=source, changed_at=_changed_at(raw), **keys)


def _changed_at(raw: dict[str, Any]) -> str | None:
    """Return when a definition's configuration last changed. Scaling gives it a new `version` too."""
    info = raw.get("versionInfo")
    changed = (info.get("lastConfigChangeAt") if isinstance(info, dict) else None) or raw.get("version")
    nanoseconds = to_nanoseconds(changed) if isinstance(changed, str) else None
    return format_time(nanoseconds) if nanoseconds and nanoseconds > 0 else None


def check_definition(definition: Definition) -> None:
    """Raise InputError for a definition that Marathon would refuse, so that it is never said to fit."""
    where = f"{definition.source.input}: {definition.app_id}"
    for name, value in {**definition.needs.amounts(), "instances": definition.instances}.items():
        if value < 0:
            raise InputError(f"{where}: {name} cannot be negative")
    for each in definition.constraints:
        if each.operator not in OPERATORS:
            form = f"[FIELD, OPERATOR] or [FIELD, OPERATOR, VALUE]; the operators are {', '.join(OPERATORS)}"
            raise InputError(f"{where}: the constraint {each} must be {form}")
        if each.operator in ("LIKE", "UNLIKE") and not is_pattern(each.value or ""):
            raise InputError(f"{where}: the value of the constraint {each} is no regular expression")
