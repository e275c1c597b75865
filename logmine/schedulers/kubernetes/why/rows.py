"""Finds the namespace of the rows of `kubectl get events`, which prints none unless it is given -A."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from logmine.model.events import AppEvent, Rejection
from logmine.schedulers.kubernetes.filters.base import parts_of


def _subject(event: AppEvent) -> str:
    """Return the name of an event's pod, or else the kind and the name of its workload."""
    return event.pod or (event.app_id or "").partition("/")[2]


def in_their_namespaces(
    events: Sequence[AppEvent], pods: Iterable[tuple[str, str | None]], workloads: Iterable[str]
) -> Sequence[AppEvent]:
    """Move each row that names no namespace to the only one in which the input has its pod or its workload."""
    unplaced = {_subject(each) for each in events if isinstance(each, Rejection) and "namespace" in each.inferred}
    if not unplaced:
        return events
    namespaces: defaultdict[str | None, set[str]] = defaultdict(set)
    for namespace, name in (*pods, *(app.partition("/")[::2] for app in workloads)):
        if name in unplaced:
            namespaces[name].add(namespace)

    def moved(event: AppEvent) -> AppEvent:
        (namespace, kind, name), found = parts_of(event.app_id), namespaces.get(_subject(event), ())
        if len(found) != 1 or event.ask or namespace != "default":
            return event
        return replace(event, app_id=f"{min(found)}/{kind}/{name}")

    return list(map(moved, events))
