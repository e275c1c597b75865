"""What Marathon's filters know of an app, and their base class."""

from collections.abc import Hashable, Sequence
from typing import ClassVar, NamedTuple

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.hosts import Host, NodeResources
from logmine.model.needs import Volume
from logmine.model.terms import OFFER_TERMS, Terms
from logmine.placement.app import App
from logmine.placement.failures import NodeFailure, name_nodes
from logmine.placement.filters import Filter
from logmine.schedulers.marathon import disks, operators

# Before it, Marathon ignored roles, and took each resource from a single entry of the offer.
ROLES_FROM = (0, 9, 2)


class Editable(NamedTuple):
    """What a patch must know of a definition."""

    maps_ports: bool
    over_capacity: float | None
    has_limits: bool | None


class MarathonRequest(App, frozen=True, kw_only=True):
    terms: ClassVar[Terms] = OFFER_TERMS

    # Whether agents with GPUs are kept from it while it needs none. None if unknown.
    gpu_restricted: bool | None = False
    # Its amounts are sums over several containers.
    is_pod: bool = False
    # Their sizes are part of its `disk`.
    volumes: tuple[Volume, ...] = ()
    # The roles beside `*` in which Marathon is known to get offers for it. None if the input does not show them.
    own_roles: tuple[str, ...] | None = None
    # It accepts whatever Marathon gets.
    has_default_roles: bool = False
    # The region that the master is taken to be in, where the input does not show it.
    home: str | None = None
    # From its definition, as the running app has it. None if only a log tells of it.
    editable: Editable | None = None
    is_deployed: bool = True

    @property
    def is_resident(self) -> bool:
        return bool(self.volumes) or reason.VOLUME in self.unchecked

    def free(self, host: Host, resource: str) -> float:
        if self.volumes and resource == "disk":
            return disks.usable_disk(host.room, self.amounts.get("disk", 0.0), self.volumes, self.roles)
        if self.release is None or self.release >= ROLES_FROM:
            return host.room.free(resource, self.roles)
        return host.room.largest.get(resource) or host.room.free(resource, None)

    def free_cache_key(self) -> Hashable:
        return self.roles, self.release, self.volumes, self.amounts.get("disk") if self.volumes else None

    def reserve(self, room: NodeResources, count: int) -> NodeResources:
        others = disks.off_root(room, self.volumes)
        if others:
            # These volumes count in `disk`, and come off their own disks instead of the root disk.
            room = disks.with_volumes(room, others, count)
            on_root = self.amounts.get("disk", 0.0) - sum(each.size for each in others)
            return App.reserve(replace(self, amounts={**self.amounts, "disk": on_root}), room, count)
        return App.reserve(self, room, count)

    def value_of(self, host: Host, field: str) -> str | None:
        return operators.value_of(host, field, self.release)


class MarathonFilter(Filter[MarathonRequest]):
    """Its `patch` gives keys of the app's definition. Marathon replaces each key whole."""

    def nodes(self, failures: Sequence[NodeFailure]) -> str:
        return name_nodes(failures, "host", "the offers seen")
