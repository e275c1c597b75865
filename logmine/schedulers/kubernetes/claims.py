"""Follows a claim to its volume or its class, and from there to the nodes that can have it."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from logmine.model.hosts import Host
from logmine.model.objects import CSINode, PersistentVolume, PersistentVolumeClaim, StorageClass
from logmine.model.pods import ClaimSpec, NodeTerm
from logmine.model.words import listed
from logmine.schedulers.kubernetes.admission import size_refusals
from logmine.schedulers.kubernetes.objects import ClusterObjects
from logmine.schedulers.kubernetes.quotas import default_class
from logmine.schedulers.kubernetes.selectors import NODE_NAME, expressions_of, label_of, meets, selects

# A node must meet one of the terms. With none, any node will do.
Where = tuple[NodeTerm, ...]
_NO_PROVISIONER = "kubernetes.io/no-provisioner"


class Supply(NamedTuple):
    """Where a claim can get its volume. It has no field set if there is none to be had."""

    # The nodes that can have the volume to which it is bound.
    bound: Where | None = None
    # The same for each free volume that it could take.
    free: tuple[Where, ...] = ()
    # Where any number of new ones can be made.
    made: Where | None = None
    # Why the pod is confined or blocked, as a clause.
    words: str = ""
    driver: str | None = None
    # The input does not show all that decides.
    is_unknown: bool = False

    @property
    def places(self) -> list[Where]:
        return [each for each in (self.bound, *self.free, self.made) if each is not None]


ANYWHERE_PERHAPS = Supply(made=(), is_unknown=True)


def node_test(*places: Where) -> Callable[[Host], bool]:
    """Return a function that says whether a node is in any of these places."""
    is_anywhere = () in places
    terms = [term for where in places for term in map(expressions_of, where) if term]

    def allows(host: Host) -> bool:
        for term in terms:
            for each in term:
                if not meets(each, label_of(host, each.key)):
                    break
            else:
                return True
        return is_anywhere

    return allows


@lru_cache(maxsize=256)
def _in_words(where: Where) -> str:
    expressions = [each for term in where for each in expressions_of(term)]
    for ending, words in (("hostname", "on"), (NODE_NAME, "on"), ("zone", "in the zone"), ("region", "in the region")):
        own = [each for each in expressions if each.key.endswith(ending) and each.operator == "In"]
        if values := list(dict.fromkeys(value for each in own for value in each.values or ())):
            return f"{words} {listed(values, 3, 'or')}"
    return f"only on nodes with {listed(list(map(str, expressions)), 3)}"


def _is_suitable(volume: PersistentVolume, wanted: ClaimSpec, class_name: str, claim: str) -> bool:
    is_free = volume.claim == claim or (volume.claim is None and volume.is_available)
    is_alike = (volume.storage_class, volume.is_block) == (class_name, wanted.is_block)
    is_chosen = wanted.selector is None or selects(wanted.selector, volume.labels)
    has_modes = set(wanted.access_modes) <= set(volume.access_modes)
    return is_free and is_alike and is_chosen and has_modes and volume.size >= wanted.size


class Claims:
    """The claims of one namespace."""

    def __init__(self, objects: ClusterObjects, namespace: str) -> None:
        self._objects, self._namespace = objects, namespace
        self.existing = objects.named(PersistentVolumeClaim, namespace)

    def of_claim(self, name: str) -> Supply:
        claim, objects = self.existing.get(name), self._objects
        if claim is None:
            if objects.knows(PersistentVolumeClaim, self._namespace):
                return Supply(words=f"its claim {name} does not exist")
            return self._as_said(name) or ANYWHERE_PERHAPS
        if claim.terminating:
            return Supply(words=f"its claim {name} is being deleted")
        if claim.volume:
            return self._of_bound(name, claim.volume, claim.spec)
        if refusal := next(size_refusals([claim.spec], self._namespace, objects), None):
            # Binding updates the claim, and a LimitRange that came after it judges that too.
            return Supply(words=f"its claim {name} cannot be bound, since {refusal}")
        if claim.selected_node:
            provisioner = objects.named(StorageClass).get(claim.spec.storage_class or "", StorageClass()).provisioner
            return self._waiting(name, f"waits for {provisioner or 'its provisioner'} to make a volume")
        return self.of_unbound(name, claim.spec, exists=(self._namespace, name) not in objects.proposed_claims)

    def is_for_one_node(self, name: str) -> bool:
        """Return whether a claim's volume is attached to a node, and to only one at a time."""
        modes = self.existing[name].spec.access_modes if name in self.existing else ()
        return set(modes) == {"ReadWriteOnce"} and self.of_claim(name).driver is not None

    def _of_bound(self, name: str, volume_name: str, wanted: ClaimSpec) -> Supply:
        volume = self._objects.named(PersistentVolume).get(volume_name)
        if volume is None and self._objects.knows(PersistentVolume):
            return Supply(words=f"its claim {name} names the volume {volume_name}, which does not exist")
        if volume is None:
            return ANYWHERE_PERHAPS
        key = f"{self._namespace}/{name}"
        if volume.claim not in (None, key):
            return Supply(
                words=f"its claim {name} names the volume {volume_name}, which is for the claim {volume.claim}"
            )
        class_name = volume.storage_class if wanted.storage_class is None else wanted.storage_class
        if (self._namespace, name) in self._objects.proposed_claims and not _is_suitable(
            volume, wanted, class_name, key
        ):
            return Supply(words=f"its claim {name} names the volume {volume_name}, which does not suit it")
        words = f"the volume of its claim {name} is {_in_words(volume.node_terms)}" if volume.node_terms else ""
        return Supply(bound=volume.node_terms, words=words, driver=volume.driver)

    def _as_said(self, name: str) -> Supply | None:
        """Return a claim as blocked, if the input shows too little of it and the volume controller has said why."""
        has_failed = (
            said := self._objects.claim_messages.get((self._namespace, name))
        ) and said.reason != "ExternalProvisioning"
        return self._waiting(name, "is not bound") if has_failed else None

    def _waiting(self, name: str, why: str) -> Supply:
        said = self._objects.claim_messages.get((self._namespace, name))
        quoted = f" (“{said.message.partition('. ')[0].rstrip('.')}”)" if said else ""
        return Supply(words=f"its claim {name} {why}{quoted}")

    def of_unbound(self, name: str, wanted: ClaimSpec, exists: bool) -> Supply:
        """Return the supply of a claim that has no volume yet. Unless it `exists`, it is still to be made."""
        objects = self._objects
        class_name = (default_class(objects) or "") if wanted.storage_class is None else wanted.storage_class
        own = objects.named(StorageClass).get(class_name)
        if own is None and wanted.storage_class != "" and not objects.knows(StorageClass):
            return self._as_said(name) or ANYWHERE_PERHAPS
        key = f"{self._namespace}/{name}"
        volumes = [
            each for each in objects.named(PersistentVolume).values() if _is_suitable(each, wanted, class_name, key)
        ]
        is_made = own is not None and own.provisioner != _NO_PROVISIONER and wanted.selector is None
        if not (volumes or is_made):
            # A claim that the volume controller has left unbound shows by itself that no volume suits it.
            is_shown = objects.knows(PersistentVolume) or (exists and not (own and own.waits_for_pod))
            return Supply(words=f"its claim {name} {_lack(class_name, own)}") if is_shown else ANYWHERE_PERHAPS
        if own and own.waits_for_pod:
            return self._once_placed(class_name, own, volumes, is_made)
        if exists and not volumes:
            return self._waiting(name, f"waits for {own.provisioner if own else 'a provisioner'} to make a volume")
        # It is bound at once, with no regard for where the pod could run.
        free = tuple(each.node_terms for each in volumes)
        is_unknown = len(set(free)) > 1 or (is_made and not self._makes_volumes_for_any_node(class_name))
        return Supply(free=free, made=() if is_made else None, words=_scarcity(class_name, free), is_unknown=is_unknown)

    def _once_placed(
        self, class_name: str, own: StorageClass, volumes: list[PersistentVolume], is_made: bool
    ) -> Supply:
        free = tuple(each.node_terms for each in volumes)
        if not is_made:
            return Supply(free=free, words=_scarcity(class_name, free), driver=volumes[0].driver)
        words = (
            f"the storage class {class_name} makes volumes only {_in_words(own.node_terms)}" if own.node_terms else ""
        )
        return Supply(
            None, free, own.node_terms, words, own.provisioner, not self._is_provisioner_at_work(class_name, own)
        )

    def _made_by(self, class_name: str) -> list[PersistentVolume]:
        return [
            each
            for each in self._objects.named(PersistentVolume).values()
            if each.storage_class == class_name and each.claim
        ]

    def _makes_volumes_for_any_node(self, class_name: str) -> bool:
        made = self._made_by(class_name)
        return bool(made) and not any(each.node_terms for each in made)

    def _is_provisioner_at_work(self, class_name: str, own: StorageClass) -> bool:
        """Return whether it has made a volume or has a driver on the nodes, and keeps no claim waiting."""
        objects = self._objects
        claims = objects.everywhere(PersistentVolumeClaim)
        if any(each.selected_node and not each.volume and each.spec.storage_class == class_name for each in claims):
            return False
        has_driver = any(own.provisioner in (each.drivers or {}) for each in objects.named(CSINode).values())
        return objects.knows(PersistentVolumeClaim) and (has_driver or bool(self._made_by(class_name)))


def _lack(class_name: str, own: StorageClass | None) -> str:
    if own:
        return f"finds no free volume of the class {class_name} that suits it"
    if class_name:
        return f"names the storage class {class_name}, which does not exist"
    return "has no storage class, the cluster gives it none by default, and no free volume suits it"


def _scarcity(class_name: str, free: tuple[Where, ...]) -> str:
    of_class = f" of the class {class_name}" if class_name else ""
    places = tuple(term for each in free for term in each)
    there = f" ({len(free):,} {_in_words(places)})" if places else f" ({len(free):,} in all)"
    return f"it needs one of the free volumes{of_class}{there}"
