"""Finds the pods that have a tag, such as a label, without a visit to every node."""

from collections.abc import Callable, Hashable, Iterable, Set
from typing import Any

from logmine.model.hosts import NodeResources
from logmine.model.pods import RunningPod

# Each tag is a key and a value.
TagsOf = Callable[[RunningPod], Iterable[tuple[Any, Hashable]]]
# A pod, after the index of its node.
PodOnNode = tuple[int, RunningPod]


class PodIndex:
    """It has the pods that are added to it, and those of its `parent` that are not on the `hidden` nodes."""

    def __init__(self, tags_of: TagsOf, parent: "PodIndex | None" = None, hidden: Set[int] = frozenset()) -> None:
        self._tags_of, self._parent, self._hidden = tags_of, parent, hidden
        self._pods: dict[Hashable, dict[Hashable, list[PodOnNode]]] = {}

    def add(self, node: int, room: NodeResources, before: NodeResources | None = None) -> None:
        """Add the pods of a node, or those that have come since `before`."""
        for namespace, pods in room.pods.items():
            known = len(before.pods.get(namespace, ())) if before else 0
            for pod in pods[known:]:
                for key, value in self._tags_of(pod):
                    self._pods.setdefault(key, {}).setdefault(value, []).append((node, pod))

    def tag_keys(self) -> set[Any]:
        """Return every key that a tag has, and perhaps some of pods that have gone."""
        return {*self._pods, *(self._parent.tag_keys() if self._parent else ())}

    def find(self, key: Hashable, value: Hashable) -> list[PodOnNode]:
        found = self._parent.find(key, value) if self._parent else []
        if self._hidden:
            found = [each for each in found if each[0] not in self._hidden]
        if key in self._pods:
            found += self._pods[key].get(value, ())
        return found
