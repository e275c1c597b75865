"""Finds a workload by a name as kubectl takes it: `web`, `deploy/web`, or the name of one of its pods."""

from collections.abc import Iterator

from logmine.schedulers.kubernetes.filters.base import parts_of
from logmine.schedulers.kubernetes.kinds import LISTED
from logmine.schedulers.kubernetes.why.inventory import Inventory

_KIND_OF_WORD = {
    "po": "pod",
    **{word: name.lower() for name, kind in LISTED.items() for word in (name.lower(), kind.resource, kind.short)},
}


def _readings(typed: str) -> Iterator[tuple[str | None, str | None, str]]:
    """Yield each namespace, kind and name that the text can mean. Of two parts, the first can be either."""
    *first, name = typed.split("/")
    kind = first[-1].lower().partition(".")[0] if first else ""
    if not first:
        yield None, None, name
    elif len(first) <= 2:
        yield first[0] if len(first) == 2 else None, _KIND_OF_WORD.get(kind, kind), name
    if len(first) == 1:
        yield first[0], None, name


def apps_named(typed: str, inventory: Inventory) -> Iterator[str]:
    for namespace, kind, name in _readings(typed):
        for app in (*inventory.apps, *inventory.definitions):
            own_namespace, own_kind, own_name = parts_of(app)
            if own_name == name and namespace in (None, own_namespace) and kind in (None, own_kind):
                yield app
        if kind in (None, "pod"):
            yield from inventory.apps_of_pod(namespace, name)
