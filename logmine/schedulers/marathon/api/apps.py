"""Events from definitions: an app, a pod, a group, or a reply that wraps them."""

import posixpath
from collections.abc import Iterator
from typing import Any

from logmine.errors import InputError
from logmine.model.events import Definition, Event, Source, event_id
from logmine.model.needs import OPERATORS
from logmine.run_report import Report
from logmine.schedulers.marathon.api.definitions import AppJson, PodJson
from logmine.schedulers.shared.lenient import Entry, convert

_OF_AN_APP = {"cpus", "mem", "instances", "cmd", "args", "container", "constraints", "portDefinitions"}


class _Group(Entry):
    id: str = ""
    app: AppJson | None = None
    apps: list[AppJson] | None = None
    pods: list[PodJson] | None = None
    groups: "list[_Group] | None" = None


def _kind_of(document: object) -> type[AppJson | PodJson | _Group] | None:
    if not isinstance(document, dict) or "schema" in document:
        return None
    if isinstance(document.get("app"), dict) or any(
        isinstance(document.get(k), list) for k in ("apps", "pods", "groups")
    ):
        return None if "applicationID" in document else _Group
    if not isinstance(document.get("id"), str):
        return None
    return PodJson if "containers" in document else None if _OF_AN_APP.isdisjoint(document) else AppJson


def is_definition(document: object) -> bool:
    return all(map(_kind_of, document if isinstance(document, list) and document else [document]))


def read_definitions(document: Any, source: Source, report: Report) -> list[Event]:
    listed = [(f"$[{n}]", each) for n, each in enumerate(document)] if isinstance(document, list) else [("$", document)]
    read = (convert(each, _kind_of(each), report.odd_entry(source), path) for path, each in listed)
    return [event for each in read for event in _events(each, "/", source)]


def _events(member: AppJson | PodJson | _Group, parent: str, source: Source) -> Iterator[Definition]:
    name = posixpath.normpath(posixpath.join(parent, member.id))
    if isinstance(member, _Group):
        for each in filter(None, (member.app, *(member.apps or ()), *(member.pods or ()), *(member.groups or ()))):
            yield from _events(each, name, source)
        return
    target = member.target()
    keys: dict[str, Any] = {
        "instances": 1 if target is None else target,
        "needs": (member.with_defaults() if isinstance(member, AppJson) else member).needs(),
        "constraints": member.placement(),
        "policies": member.policies(),
        "tasks": member.running() if isinstance(member, AppJson) else None,
    }
    yield Definition(id=event_id(f"definition {name} {keys}"), time=None, app_id=name, source=source, **keys)


def check_definition(definition: Definition) -> None:
    """What Marathon would refuse must not be said to fit."""
    where = f"{definition.source.input}: {definition.app_id}"
    for name, value in {**definition.needs.amounts(), "instances": definition.instances}.items():
        if value < 0:
            raise InputError(f"{where}: {name} cannot be negative")
    for each in definition.constraints:
        if each.operator not in OPERATORS:
            form = f"[FIELD, OPERATOR] or [FIELD, OPERATOR, VALUE]; the operators are {', '.join(OPERATORS)}"
            raise InputError(f"{where}: the constraint {each} must be {form}")
