"""The edit that lets a restart kill an old task before it starts a new one."""

import math
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from logmine.placement.edits import Edit, Editor, Severity
from logmine.placement.request import Nodes
from logmine.schedulers.marathon.filters.base import MarathonRequest

_KEY = "minimumHealthCapacity"


def _health_for_all_but_one(instances: int) -> float:
    """Return the shortest minimumHealthCapacity that lets exactly one task go. Marathon multiplies, and rounds up."""
    for digits in range(1, 13):
        scale = 10**digits
        highest: int = (instances - 1) * scale // instances
        # As floats, the exact share can give a product that is a hair too large.
        for share in (highest / scale, (highest - 1) / scale):
            if math.ceil(instances * share) == instances - 1:
                return float(share)
    return float(share)


class UpgradeStrategyEditor(Editor[MarathonRequest]):
    def candidate_edits(self, app: MarathonRequest, nodes: Nodes) -> Iterator[list[Edit]]:
        if app.restart:
            lowered = _health_for_all_but_one(max(app.restart.instances, 1))
            yield [Edit(self, "upgrade_strategy", app.restart.min_health, lowered, Severity.UPGRADE)]

    def apply(self, app: MarathonRequest, edit: Edit) -> MarathonRequest:
        """Return the app without its old tasks in the spread. The search itself frees their resources."""
        return replace(app, spread={}) if app.restart and app.restart.blocks_constraints else app

    def json_values(self, edit: Edit, before: MarathonRequest, after: MarathonRequest) -> tuple[Any, Any]:
        return None if edit.old is None else {_KEY: edit.old}, {_KEY: edit.new}

    def describe_edit(self, edit: Edit, before: MarathonRequest, after: MarathonRequest) -> str:
        return f"set upgradeStrategy.{_KEY} to {edit.new:.12g}, so that an old task is killed first"

    def caution(self, edit: Edit, before: MarathonRequest, after: MarathonRequest) -> str:
        instances = before.restart.instances if before.restart else 1
        cost = f"runs {instances - 1:,} of its {instances:,} tasks" if instances > 1 else "is down"
        return f"The app {cost} during this restart and each later one, until you set it back."

    def patch(self, edit: Edit, before: MarathonRequest, after: MarathonRequest) -> dict[str, Any] | None:
        if before.editable is None:
            return None
        over_capacity = before.editable.over_capacity
        if over_capacity is None:
            over_capacity = 0 if before.is_resident else 1
        return {"upgradeStrategy": {_KEY: edit.new, "maximumOverCapacity": over_capacity}}
