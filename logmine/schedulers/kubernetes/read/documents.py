"""Tells Kubernetes' JSON from any other: an object, a list, a change from a watch, or a line of the scheduler's log."""

from collections.abc import Iterator
from typing import Any

from logmine.errors import InputError
from logmine.model.events import EMPTY_QUEUE, INCOMPLETE, UNSUITABLE, Event, Source, notice
from logmine.run_report import RunReport
from logmine.schedulers.base import ReaderState
from logmine.schedulers.kubernetes.kinds import KIND_IN_LOWER_CASE, KINDS
from logmine.schedulers.kubernetes.read.cluster_objects import unknown_workload
from logmine.schedulers.kubernetes.read.log import read_json_entry
from logmine.schedulers.kubernetes.read.objects import KubeObject
from logmine.schedulers.kubernetes.read.reader import ObjectReader
from logmine.schedulers.kubernetes.read.reader_state import NAME
from logmine.schedulers.shared.lenient import MOST_ENTRIES, convert

_CHANGES = ("ADDED", "MODIFIED", "DELETED", "BOOKMARK")
_TELLING_KEYS = {
    "containers": "a pod",
    "nodeInfo": "a node",
    "allocatable": "a node",
    "involvedObject": "an event",
    "template": "a workload",
    "jobTemplate": "a workload",
    "hard": "a quota",
}


def read_kubernetes(document: Any, source: Source, reader_state: ReaderState, report: RunReport) -> list[Event] | None:
    items = document if isinstance(document, list) else [document]
    first = items[0] if items and isinstance(items[0], dict) else {}
    if first.keys() >= {"ts", "msg"}:
        return [event for each in items for event in read_json_entry(each, source, reader_state)]
    reader = ObjectReader(reader_state, source, report)
    if first.get("type") in _CHANGES and isinstance(first.get("object"), dict):
        changed = list(objects_in([first["object"]], None, source, report))
        if first["type"] == "DELETED":
            return [event for each, _ in changed for event in reader.deleted(each)]
        return reader.read(changed)
    has_kind = isinstance(first.get("kind"), str) and first["kind"] != "Status"
    if not has_kind and "apiVersion" in first and _kind_by_shape(first):
        return reader.read(objects_in(items, None, source, report))
    if not (has_kind and ("apiVersion" in first or "metadata" in first)):
        return None
    objects = list(objects_in(items, None, source, report))
    if isinstance(metadata := first.get("metadata"), dict):
        note_first_page(metadata.get("continue"), source, report)
    if not (isinstance(document, list) or first["kind"].endswith("List")):
        return reader.read(objects)
    events = reader.read_saved_list(objects, kind_asked_for(first["kind"]))
    if not objects and first.get("items") in ([], None) and first["kind"] == "PodList":
        events.append(notice(EMPTY_QUEUE, source, NAME, scheduler=NAME))
    elif not objects and first["kind"] == "List":
        said = "an empty list does not show what was asked for; give kubectl get nodes,pods,deploy -A -o json"
        events.append(notice(UNSUITABLE, source, "empty list", scheduler=NAME, message=said))
    return events


def kind_asked_for(list_kind: str) -> set[str]:
    """Return the kind that the API server names in a list such as `PodList`, which shows it even when it is empty."""
    return {list_kind.removesuffix("List")}.intersection(KINDS) if list_kind.endswith("List") else set()


def note_first_page(next_page: object, source: Source, report: RunReport) -> None:
    if next_page:
        said = f"{source.input} is only the first page of a list; fetch it with kubectl, which reads every page"
        report.notices.append(notice(INCOMPLETE, source, next_page, scheduler=NAME, message=said))


def objects_in(items: Any, kind: str | None, source: Source, report: RunReport) -> Iterator[tuple[KubeObject, Any]]:
    """The API server leaves the kind out of the items of a list."""
    if not isinstance(items, list) or len(items) > MOST_ENTRIES:
        raise InputError(f"the items of a list must be an array of at most {MOST_ENTRIES:,}")
    for raw in (each for each in items if isinstance(each, dict)):
        own = raw.get("kind") or kind
        if isinstance(own, str) and own.endswith("List"):
            yield from objects_in(raw.get("items") or [], own.removesuffix("List"), source, report)
        elif own in KINDS and not _is_foreign(raw.get("apiVersion")):
            for each in convert([raw], list[KubeObject], report.odd_entry(source), f"$({own})"):
                each.kind = own
                yield each, raw
        elif (meant := KIND_IN_LOWER_CASE.get(str(own).lower(), own)) != own:
            report.odd_entry(source)(f"the kind {own} is spelt {meant}")
        elif not (isinstance(own, str) and own):
            report.odd_entry(source)("it has no kind")
        elif not _is_foreign(raw.get("apiVersion")) and (meant := _kind_by_shape(raw)):
            report.odd_entry(source)(f"it looks like {meant}, and has another kind")
        elif workload := unknown_workload(raw | {"kind": own}):
            yield workload


def _kind_by_shape(raw: dict[str, Any]) -> str | None:
    """Say what a built-in object is by its fields, for one whose kind is damaged."""
    keys = {key for part in (raw, raw.get("spec"), raw.get("status")) if isinstance(part, dict) for key in part}
    if "template" in raw or "metrics" in str(raw.get("apiVersion")):
        return None
    return next((kind for key, kind in _TELLING_KEYS.items() if key in keys), None)


def _is_foreign(version: object) -> bool:
    """A custom resource can have the name of a built-in kind."""
    group = str(version).rpartition("/")[0]
    return "." in group and not group.endswith(".k8s.io")
