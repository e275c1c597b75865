"""A Marathon app as the matcher takes it."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

from logmine.model import reasons as reason
from logmine.model.events import Policies
from logmine.model.needs import Constraint, Needs
from logmine.placement.edits import Editor
from logmine.placement.filters import Filter
from logmine.schedulers.marathon.filters import FILTERS
from logmine.schedulers.marathon.filters.base import Editable, MarathonRequest
from logmine.schedulers.marathon.filters.constraints import group_by_variants
from logmine.schedulers.marathon.restarts import UpgradeStrategyEditor


class MarathonApp(MarathonRequest, frozen=True, kw_only=True):
    filters: ClassVar[tuple[Filter[Any], ...]] = FILTERS
    other_editors: ClassVar[tuple[Editor[Any], ...]] = (UpgradeStrategyEditor(),)

    def placement_variants(self) -> Sequence[bool]:
        return group_by_variants(self)


def app_of(needs: Needs, constraints: Iterable[Constraint], policies: Policies) -> MarathonApp:
    has_unread_volumes = policies.volumes and not policies.persistent
    return MarathonApp(
        amounts=needs.amounts(),
        ports=needs.ports,
        dynamic_ports=needs.dynamic_ports or 0,
        roles=needs.roles,
        constraints=tuple(dict.fromkeys(constraints)),
        gpu_restricted=policies.gpu_policy != "unrestricted",
        is_pod=policies.is_pod,
        volumes=policies.persistent,
        own_roles=(policies.role,) if policies.role else None,
        editable=Editable(policies.maps_ports, policies.over_capacity, policies.has_limits),
        unchecked=frozenset({reason.VOLUME} if has_unread_volumes else ()),
    )
