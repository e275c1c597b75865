"""The edit that gives each container the requests and limits that a ResourceQuota insists on."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from logmine.model.pods import PodContainer, PodSpec
from logmine.model.words import listed
from logmine.placement.edits import Edit, Severity
from logmine.placement.quotas import quota_room
from logmine.placement.request import Nodes
from logmine.schedulers.kubernetes.filters.base import PodFilter, PodRequest, containers_patch
from logmine.schedulers.kubernetes.quotas import (
    MUST_BE_SET,
    ResourceQuotaEditor,
    is_counted_alike,
    unspecified_resources,
)
from logmine.schedulers.shared.quantities import POD_NAMES, quantity

SET_AMOUNTS = "set_amounts"
# For a container that says nothing of its size.
_GUESSES = {"cpus": 0.1, "mem": 128.0}


class Setting(NamedTuple):
    container: str
    # `requests` or `limits`.
    part: str
    resource: str
    amount: float

    def __str__(self) -> str:
        return f"{self.part}.{POD_NAMES[self.resource]} of container {self.container} to {self.spelt}"

    @property
    def spelt(self) -> str:
        return quantity(self.resource, self.amount)


def _settings(app: PodRequest) -> Iterator[Setting]:
    """Yield what must be set. A limit is made equal to its request, which takes least of the quota."""
    wanted = {
        MUST_BE_SET[key] for _, keys in unspecified_resources(app.spec, app.namespace, app.objects) for key in keys
    }
    for container in app.spec.containers:
        for part, resource in sorted(wanted):
            if resource not in (getattr(container, part) or {}):
                amount = (container.requests or {}).get(resource) or _GUESSES[resource]
                yield Setting(container.name, part, resource, amount)


def _with(container: PodContainer, settings: tuple[Setting, ...]) -> PodContainer:
    own = [each for each in settings if each.container == container.name]
    # A limit with no request is the request too.
    requests = {each.resource: each.amount for each in own} | (container.requests or {})
    limits = {each.resource: each.amount for each in own if each.part == "limits"} | (container.limits or {})
    return replace(container, requests=requests or None, limits=limits or None)


class MissingAmountsEditor(PodFilter):
    def candidate_edits(self, app: PodRequest, nodes: Nodes) -> Iterator[list[Edit]]:
        settings = tuple(_settings(app)) if app.is_to_be_made else ()
        if not settings:
            return
        edit = Edit(self, SET_AMOUNTS, None, settings, Severity.CORRECTION)
        after = self.apply(app, edit)
        if not is_counted_alike(app.spec, after.spec, app.namespace, app.objects):
            return
        yield [edit]
        for quota in app.quotas:
            # The new amounts may not fit in a quota that had no reason to be raised so far.
            if quota_room(quota, after.charges) < app.waiting <= quota_room(quota, app.charges) and not quota.held:
                yield [Edit(ResourceQuotaEditor(), "quota", quota.name, None, Severity.PERMISSION)]

    def edit_spec(self, spec: PodSpec, edit: Edit) -> PodSpec:
        return replace(spec, containers=tuple(_with(each, edit.new) for each in spec.containers))

    def json_values(self, edit: Edit, before: PodRequest, after: PodRequest) -> tuple[Any, Any]:
        return None, {name: self._resources(edit, name) for name in dict.fromkeys(each.container for each in edit.new)}

    def describe_edit(self, edit: Edit, before: PodRequest, after: PodRequest) -> str:
        return f"set {listed(list(map(str, edit.new)))}"

    def caution(self, edit: Edit, before: PodRequest, after: PodRequest) -> str:
        return "The input does not show what it uses. Too low a limit slows it down, or has it killed."

    def patch(self, edit: Edit, before: PodRequest, after: PodRequest) -> dict[str, Any] | None:
        changes = [(each, self._resources(edit, each.name)) for each in before.spec.containers]
        return containers_patch(before, [(each, {"resources": own}) for each, own in changes if own])

    @staticmethod
    def _resources(edit: Edit, container: str) -> dict[str, dict[str, str]]:
        resources: dict[str, dict[str, str]] = {}
        for each in edit.new:
            if each.container == container:
                resources.setdefault(each.part, {})[POD_NAMES[each.resource]] = each.spelt
        return resources
