"""Events from definitions: an app, a pod, a group, or a reply that wraps them."""

import posixpath
from collections.abc import Iterator
from typing import Any

from logmine.events import Definition, Event, Source, event_id
from logmine.marathon.api.definitions import App, Pod
from logmine.support.lenient import Entry, convert
from logmine.support.report import Report

_OF_AN_APP = {"cpus", "mem", "instances", "cmd", "args", "container", "constraints", "portDefinitions"}


class _Group(Entry):
    id: str = ""
    app: App | None = None
    apps: list[App] | None = None
    pods: list[Pod] | None = None
    groups: "list[_Group] | None" = None


def _kind_of(document: object) -> type[App | Pod | _Group] | None:
    if not isinstance(document, dict) or "schema" in document:
        return None
    if isinstance(document.get("app"), dict) or any(
        isinstance(document.get(k), list) for k in ("apps", "pods", "groups")
    ):
        return None if "applicationID" in document else _Group
    if not isinstance(document.get("id"), str):
        return None
    return Pod if "containers" in document else None if _OF_AN_APP.isdisjoint(document) else App


def is_definition(document: object) -> bool:
    return all(map(_kind_of, document if isinstance(document, list) and document else [document]))


def read_definitions(document: Any, source: Source, report: Report) -> list[Event]:
    listed = [(f"$[{n}]", each) for n, each in enumerate(document)] if isinstance(document, list) else [("$", document)]
    read = (convert(each, _kind_of(each), report.odd_entry(source.input), path) for path, each in listed)
    return [event for each in read for event in _events(each, "/", source)]


def _events(member: App | Pod | _Group, parent: str, source: Source) -> Iterator[Definition]:
    name = posixpath.normpath(posixpath.join(parent, member.id))
    if isinstance(member, _Group):
        for each in filter(None, (member.app, *(member.apps or ()), *(member.pods or ()), *(member.groups or ()))):
            yield from _events(each, name, source)
        return
    target = member.target()
    keys: dict[str, Any] = {
        "instances": 1 if target is None else target,
        "needs": (member.with_defaults() if isinstance(member, App) else member).needs(),
        "constraints": member.placement(),
        "policies": member.policies(),
        "tasks": member.running() if isinstance(member, App) else None,
    }
    yield Definition(id=event_id(f"definition {name} {keys}"), time=None, app_id=name, source=source, **keys)
