"""What the lists that were read are known to hold in full."""

from collections.abc import Mapping

from logmine.model.events import Extent, Notice
from logmine.model.time import NEVER, Instant
from logmine.schedulers.kubernetes.read.extent import KUBELETS


def holds_namespace(extent: Extent, namespace: str) -> bool:
    return extent.scope is None or namespace in extent.scope


def would_list(extent: Extent, namespace: str, labels: Mapping[str, str] | None) -> bool:
    """Return whether a list would have a pod. `labels` is None where they are not known."""
    if "Pod" not in extent.kinds or not holds_namespace(extent, namespace):
        return False
    # A selector would have left the events out too, since they have no labels.
    if not extent.shared_labels or "Event" in extent.kinds:
        return True
    return labels is not None and extent.shared_labels.items() <= labels.items()


class Lists:
    def __init__(self) -> None:
        self.kinds: set[str] = set()
        # The namespaces in which some pod was read, and whether some pod has a node.
        self.namespaces: set[str] = set()
        self.has_running_pods = False
        self.last_of_pods: Notice | None = None
        self._last_with_nodes: Notice | None = None
        # A list from a server, or an empty one, needs no guess at how it was fetched.
        self._is_certain = False

    def add(self, listing: Notice, extent: Extent) -> None:
        self.kinds.update(extent.kinds)
        if "Pod" in extent.kinds:
            self.last_of_pods = listing
            self._last_with_nodes = listing if "Node" in extent.kinds else self._last_with_nodes
            self._is_certain = not listing.source.snapshot and extent.scope is None

    def note_no_pods(self) -> None:
        self.kinds.add("Pod")
        self._is_certain = self._is_certain or not self.namespaces

    @property
    def has_pods(self) -> bool:
        """Return whether pods were listed. A watch, and the events that earlier releases saved, have no notice."""
        return "Pod" in self.kinds or bool(self.namespaces and self.has_running_pods and not self.kinds)

    def only_namespace(self) -> str | None:
        """Return the namespace to which the pods were plainly limited. A node with a kubelet runs system pods too."""
        if self._is_certain or len(self.namespaces) != 1:
            return None
        extent = self.last_of_pods.extent if self.last_of_pods else None
        is_narrowed = extent and extent.scope and self.last_of_pods and not self.last_of_pods.source.snapshot
        return min(self.namespaces) if is_narrowed or KUBELETS in self.kinds else None

    def shows_all_pods(self) -> bool:
        """Return whether the pods that were read may be taken for all that use the nodes."""
        if self._is_certain:
            return True
        if not self.has_pods or self.only_namespace():
            return False
        extent = self.last_of_pods.extent if self.last_of_pods else None
        if self._last_with_nodes or extent is None:
            return True
        return self.has_running_pods and not (extent.shared_labels and extent.events > 1)

    def shows_pod_is_gone(self, namespace: str, refused_at: Instant) -> bool:
        """Return whether a pod of which only an event tells is gone. An event outlives its pod by an hour."""
        listing = self.last_of_pods
        if not (listing and listing.extent):
            return self.has_pods and namespace in self.namespaces
        extent = listing.extent
        if extent.is_dated and listing.source.snapshot and refused_at > listing.at > NEVER:
            return False
        if extent.scope == () and "Node" in self.kinds and namespace in self.namespaces:
            return self.shows_all_pods()
        return would_list(extent, namespace, None) and refused_at <= (listing.at or refused_at)
