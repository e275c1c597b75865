"""What the lists that were read are known to hold in full."""

from collections.abc import Mapping

from logmine.model.events import Extent, Notice
from logmine.model.time import NEVER, Instant
from logmine.schedulers.kubernetes.read.extent import KUBELETS, confined


def holds_namespace(extent: Extent, namespace: str) -> bool:
    return extent.scope is None or namespace in extent.scope


def would_list(extent: Extent, namespace: str, labels: Mapping[str, str] | None) -> bool:
    """Return whether a list would have a pod. `labels` is None where they are not known."""
    if "Pod" not in extent.kinds or not holds_namespace(extent, namespace):
        return False
    if not extent.shared_labels:
        return True
    return labels is not None and extent.shared_labels.items() <= labels.items()


class Lists:
    def __init__(self, is_complete: bool) -> None:
        """With `is_complete`, the user has said that the input holds every object of each kind."""
        self.is_complete = is_complete
        self.kinds: set[str] = set()
        # The kinds that some list had for all namespaces.
        self._unconfined: set[str] = set()
        # The namespaces and the apps of the pods that were read, and whether some pod has a node.
        self.namespaces: set[str] = set()
        self.apps: set[str] = set()
        self.has_running_pods = False
        self.last_of_pods: Notice | None = None
        self._has_pods_with_nodes = False
        # The labels that every listed pod has. None until a list has had several pods.
        self._shared_labels: set[tuple[str, str]] | None = None
        # Of the last list from a server, which needs no guess at how it was fetched.
        self._live: Extent | None = None
        self._has_empty_list = False

    def add(self, listing: Notice, extent: Extent) -> None:
        self.kinds.update(extent.kinds)
        for kind in extent.kinds:
            if not any(each.startswith(confined(kind, "")) for each in extent.kinds):
                self._unconfined.add(kind)
        if "Pod" not in extent.kinds:
            return
        self.last_of_pods = listing
        self._has_pods_with_nodes = self._has_pods_with_nodes or "Node" in extent.kinds
        if not listing.source.snapshot:
            self._live = extent
        elif extent.events > 1:
            labels = set((extent.shared_labels or {}).items())
            self._shared_labels = labels if self._shared_labels is None else labels & self._shared_labels

    def knows(self, kind: str, namespace: str | None = None) -> bool:
        """Return whether the objects of a kind were listed: in this namespace, or with None in any."""
        if namespace is None or self.is_complete:
            return self.is_complete or kind in self.kinds
        return kind in self._unconfined or confined(kind, namespace) in self.kinds

    @property
    def has_kubelets(self) -> bool:
        return KUBELETS in self.kinds

    @property
    def namespace(self) -> str | None:
        """That of the context through which the cluster was read."""
        return self._live.namespace if self._live else None

    def picking_label(self) -> str | None:
        """Return a label by which the pods seem to have been picked."""
        is_picked = KUBELETS in self.kinds or not self._has_pods_with_nodes
        if self._shared_labels and is_picked and not (self._live or self.is_complete):
            return "=".join(min(self._shared_labels))
        return None

    def note_no_pods(self) -> None:
        self.kinds.add("Pod")
        self._has_empty_list = True

    @property
    def has_pods(self) -> bool:
        """Return whether pods were listed. A watch, and the events that earlier releases saved, have no notice."""
        return self.knows("Pod") or (self.has_running_pods and not self.kinds)

    def only_namespace(self) -> str | None:
        """Return the namespace to which the pods were plainly limited. A node with a kubelet runs system pods too."""
        if self._live:
            return min(self._live.scope) if self._live.scope else None
        is_picked = KUBELETS in self.kinds or (self.kinds and "Node" not in self.kinds)
        return min(self.namespaces) if len(self.namespaces) == 1 and is_picked and not self.is_complete else None

    def shows_all_pods(self) -> bool:
        """Return whether the pods that were read may be taken for all that use the nodes."""
        if not self.has_pods or self.only_namespace():
            return False
        if self.picking_label():
            return False
        if (
            self.is_complete
            or self._live
            or self._has_pods_with_nodes
            or (self._has_empty_list and not self.namespaces)
        ):
            return True
        # Pods that were listed by themselves may have been picked by their phase or by a label.
        return self.has_running_pods and not self._shared_labels

    def shows_pod_is_gone(self, app: str, namespace: str, refused_at: Instant) -> bool:
        """Return whether a pod of which only an event tells is gone. An event outlives its pod by an hour."""
        listing = self.last_of_pods
        if self.is_complete and not (listing and refused_at > listing.at > NEVER):
            return True
        if not (listing and listing.extent):
            return self.has_pods and namespace in self.namespaces
        extent = listing.extent
        if extent.is_dated and refused_at > listing.at > NEVER and listing.source.snapshot:
            return False
        if extent.scope == ():
            # A label that picks one pod of a workload picks them all.
            return "Node" in self.kinds and namespace in self.namespaces and (app in self.apps or self.shows_all_pods())
        is_picked = app in self.apps or would_list(extent, namespace, None)
        return is_picked and holds_namespace(extent, namespace) and refused_at <= (listing.at or refused_at)
