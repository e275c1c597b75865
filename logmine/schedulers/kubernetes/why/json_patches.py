"""Turns a strategic merge patch of a pod's spec into a JSON patch, since a custom resource takes no other."""

from collections.abc import Iterator, Mapping
from typing import Any

from logmine.model.pods import PodContainer, PodSpec
from logmine.schedulers.shared.quantities import POD_NAMES, quantity

Operation = dict[str, Any]

_SPEC = "/spec/template/spec"
# A strategic patch replaces these lists whole.
_REPLACED = ("tolerations",)


class _NotWritable(Exception):
    """The template, as far as it was read, does not show where the change goes."""


def _spelt(amounts: Mapping[str, float] | None) -> dict[str, str]:
    return {POD_NAMES.get(name, name): quantity(name, amount) for name, amount in (amounts or {}).items()}


def _of_container(path: str, container: PodContainer, change: dict[str, Any]) -> Iterator[Operation]:
    if change.keys() != {"name", "resources"}:
        raise _NotWritable
    # The patch fails as a whole if the list is not as it was read.
    yield {"op": "test", "path": f"{path}/name", "value": container.name}
    # The template may lack `resources` or `requests`, and a JSON patch makes no parents.
    parts = {
        part: _spelt(getattr(container, part)) | change["resources"].get(part, {}) for part in ("requests", "limits")
    }
    yield {"op": "add", "path": f"{path}/resources", "value": {part: own for part, own in parts.items() if own}}


def _operations(of_pod: dict[str, Any], template: PodSpec) -> Iterator[Operation]:
    for key, value in of_pod.items():
        if key in ("containers", "initContainers") and not template.device_claims:
            own = [each for each in template.containers if (each.role is None) == (key == "containers")]
            for change in value:
                at = [each.name for each in own].index(change["name"])
                yield from _of_container(f"{_SPEC}/{key}/{at}", own[at], change)
        elif key == "nodeSelector":
            labels = {
                name: label for name, label in ((template.node_selector or {}) | value).items() if label is not None
            }
            yield {"op": "add", "path": f"{_SPEC}/{key}", "value": labels}
        elif key in _REPLACED:
            yield {"op": "add", "path": f"{_SPEC}/{key}", "value": value}
        else:
            raise _NotWritable


def json_patch(of_pod: dict[str, Any], template: PodSpec) -> list[Operation] | None:
    """Return the operations for a change of amounts, of the node selector or of tolerations, and else None."""
    try:
        return list(_operations(of_pod, template))
    except _NotWritable:
        return None
