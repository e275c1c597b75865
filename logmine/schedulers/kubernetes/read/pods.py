"""Reduces a pod to what is its own and what it shares with the other pods of its workload."""

from operator import methodcaller
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from logmine.model.events import digest_of
from logmine.model.pods import Manifest, PodSpec
from logmine.schedulers.kubernetes.read.objects import Condition, KubeObject, Metadata, Spec, Status
from logmine.schedulers.kubernetes.read.specs import needs_of, pod_spec
from logmine.schedulers.kubernetes.read.statuses import manifest_of, while_resized

# A list is sorted by name, so the pods of one workload stand together.
_MOST_SHAPES = 1_000
_NO_STATUS, _NO_CONDITION = Status(), Condition()
_encode = msgspec.json.Encoder().encode
# The API server writes all times in UTC, so they sort as text. A fraction would sort before the `Z` of its second.
TIME_ORDER = methodcaller("removesuffix", "Z")


class PodShape(Struct, frozen=True, eq=False, gc=False):
    """What the pods have in common that have one owner, one spec, the same labels and the same health."""

    # Of the first such pod.
    metadata: Metadata
    manifest: Manifest
    # The `needs` and `other_needs` of an event.
    needs: dict[str, Any]
    digest: str
    # What is unusual about them. It is part of an event's id, so that a change of it gives a new event.
    marks: tuple[object, ...]


class PodSummary(KubeObject, gc=False):
    """A pod without its spec and its status, which take most of its memory."""

    # None if it has finished, or is deleted before it had a node.
    shape: PodShape | None = None
    node: str | None = None
    scheduled_at: str | None = None
    # The condition in which the scheduler says why it has no node.
    refusal: Condition | None = None
    # The newest time in its conditions.
    changed_at: str | None = None


def is_manifest(pod: KubeObject) -> bool:
    """Return whether a pod is only written down, and no cluster has made it."""
    return not (pod.metadata.uid or isinstance(pod, PodSummary) or (pod.status and pod.status.phase))


class PodSummarizer:
    """Makes the summaries of pods, and caches what they share. An amount that is none raises ValueError."""

    def __init__(self) -> None:
        self._specs: dict[bytes, tuple[PodSpec, dict[str, Any]]] = {}
        self._shapes: dict[bytes, PodShape] = {}

    def spec(self, spec: Spec) -> tuple[PodSpec, dict[str, Any]]:
        """Return a pod's spec and needs."""
        _strip(spec)
        key = _encode(spec)
        if key not in self._specs:
            read = pod_spec(spec)
            self._specs[key] = read, needs_of(read)
        return self._specs[key]

    def summary(self, pod: KubeObject, unjudged: tuple[str, ...] = ()) -> PodSummary:
        """Return the summary of a pod, which is of no further use itself. `unjudged` are checks that it cannot show."""
        meta, spec, status = pod.metadata, pod.spec or Spec(), pod.status or _NO_STATUS
        node = spec.node_name
        conditions, times = {}, set()
        for each in reversed(status.conditions or ()):
            conditions[each.type] = each
            times.add(each.last_heartbeat_time or each.last_update_time or each.last_transition_time or "")
        changed_at = max(times, key=TIME_ORDER) if times else None
        if status.phase in ("Succeeded", "Failed") or (meta.deletion_timestamp and not node):
            self.spec(spec)
            return PodSummary("Pod", meta, changed_at=changed_at)
        _strip(spec)
        ready = conditions.get("Ready")
        # This must have all that `_shape` reads.
        key = _encode(
            (
                (meta.namespace, meta.owner_references, meta.labels, bool(meta.deletion_timestamp)),
                (spec, bool(node), unjudged),
                (status.phase, status.nominated_node_name, status.container_statuses, status.init_container_statuses),
                (ready and ready.status, conditions.get("PodResizePending", _NO_CONDITION).reason),
            )
        )
        shape = self._shapes.get(key)
        if shape is None:
            if len(self._shapes) >= _MOST_SHAPES:
                self._shapes = {}
            shape = self._shapes[key] = self._shape(pod, spec, bool(node), unjudged)
        shared = shape.metadata
        meta.namespace, meta.owner_references, meta.labels = shared.namespace, shared.owner_references, shared.labels
        scheduled = conditions.get("PodScheduled", _NO_CONDITION)
        return PodSummary(
            "Pod",
            meta,
            shape=shape,
            node=node,
            scheduled_at=scheduled.last_transition_time,
            refusal=scheduled if scheduled.message and not node else None,
            changed_at=changed_at,
        )

    def _shape(self, pod: KubeObject, given: Spec, has_node: bool, unjudged: tuple[str, ...]) -> PodShape:
        spec, needs = self.spec(given)
        if unjudged:
            spec = replace(spec, unjudged=spec.unjudged + unjudged)
        resized = while_resized(pod, spec)
        if resized is not spec:
            spec, needs = resized, needs_of(resized)
        manifest = manifest_of(pod, spec, has_node)
        marks = manifest.trouble, manifest.terminating, manifest.nominated, not has_node and spec.gates
        return PodShape(pod.metadata, manifest, needs, digest_of(_encode(manifest))[:8], tuple(filter(None, marks)))


def _strip(spec: Spec) -> None:
    """Take out what differs between the pods of one workload: the node, and the name of the token's volume."""
    spec.node_name = None
    if spec.volumes:
        spec.volumes = [each for each in spec.volumes if each.persistent_volume_claim or each.ephemeral]
