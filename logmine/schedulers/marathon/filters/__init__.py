"""Marathon's placement rules. A host that fails several is charged to the first."""

from typing import Any

from logmine.placement.filters import Filter
from logmine.schedulers.marathon.filters import agents, constraints, gpu_policy, ports, region, resources, roles

FILTERS: tuple[Filter[Any], ...] = (
    agents.InactiveAgent(),
    region.Region(),
    agents.Maintenance(),
    roles.Roles(),
    agents.Reservation(),
    resources.Resources(),
    constraints.Constraints(),
    ports.DynamicPorts(),
    ports.FixedPorts(),
    gpu_policy.GpuPolicy(),
)
