"""The edit that lets a deployment stop old pods before it starts new ones."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from logmine.placement.edits import Edit, Editor, Severity
from logmine.placement.request import Nodes, Rollout
from logmine.schedulers.kubernetes.filters.base import PodRequest

_KEY = "maxUnavailable"


def _with_unavailable(plan: Rollout | None, count: int) -> Rollout | None:
    return replace(plan, unavailable=count) if plan else None


class MaxUnavailableEditor(Editor[PodRequest]):
    """Its `patch` gives a part of the deployment's spec, and not of the pod's."""

    def candidate_edits(self, app: PodRequest, nodes: Nodes) -> Iterator[list[Edit]]:
        plan = app.rollout or app.on_change
        if plan and app.kind == "deployment" and plan.unavailable < len(plan.old):
            counts = dict.fromkeys((plan.unavailable + 1, app.waiting + app.running))
            yield [Edit(self, "upgrade_strategy", app.manifest.unavailable, each, Severity.UPGRADE) for each in counts]

    def milder(self, app: PodRequest, edit: Edit) -> list[Edit]:
        plan = app.rollout or app.on_change
        counts = range(edit.new, plan.unavailable, -1) if plan else ()
        return [edit._replace(new=count) for count in counts] or [edit]

    def apply(self, app: PodRequest, edit: Edit) -> PodRequest:
        rollout, on_change = _with_unavailable(app.rollout, edit.new), _with_unavailable(app.on_change, edit.new)
        return replace(app, rollout=rollout, on_change=on_change)

    def json_values(self, edit: Edit, before: PodRequest, after: PodRequest) -> tuple[Any, Any]:
        return {_KEY: edit.old}, {_KEY: edit.new}

    def describe_edit(self, edit: Edit, before: PodRequest, after: PodRequest) -> str:
        return f"set {_KEY} to {edit.new}, so that old pods go first"

    def caution(self, edit: Edit, before: PodRequest, after: PodRequest) -> str:
        replicas = before.waiting + before.running
        down = f"{edit.new:,} of its {replicas:,} pods can be down" if edit.new < replicas else "The app can be down"
        return f"{down} during this rollout and each later one, until you set {_KEY} back to {edit.old}."

    def patch(self, edit: Edit, before: PodRequest, after: PodRequest) -> dict[str, Any]:
        return {"strategy": {"rollingUpdate": {_KEY: edit.new}}}
