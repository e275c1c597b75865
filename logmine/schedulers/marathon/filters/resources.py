"""An offer must have enough cpus, memory, disk and GPUs, and disks that suit the app's persistent volumes."""

from collections.abc import Iterator
from typing import Any, ClassVar

from msgspec.structs import replace

from logmine.model import reasons
from logmine.model.hosts import Host
from logmine.placement.edits import Edit
from logmine.placement.request import Nodes
from logmine.placement.resources import ResourceFilter
from logmine.placement.rules import PASS, UNKNOWN, Outcome, Rule
from logmine.schedulers.marathon.disks import shrunk
from logmine.schedulers.marathon.filters.base import MarathonFilter, MarathonRequest


class KnownDisks(Rule, frozen=True):
    """Volumes can be placed only on a host whose disks the input tells apart."""

    reason: ClassVar[str] = reasons.VOLUME
    can_fail: ClassVar[bool] = False

    def check(self, host: Host) -> Outcome:
        return UNKNOWN if host.room.disks is None else PASS


class Resources(MarathonFilter, ResourceFilter[MarathonRequest]):
    def rules(self, app: MarathonRequest) -> Iterator[Rule]:
        if app.volumes:
            yield KnownDisks()

    def unknowns_that_may_help(self, app: MarathonRequest, nodes: Nodes) -> Iterator[str]:
        if app.amounts.get("disk") and any(reasons.DISK in host.unchecked for host in nodes.hosts):
            yield reasons.DISK

    def apply(self, app: MarathonRequest, edit: Edit) -> MarathonRequest:
        if edit.what == "disk" and app.volumes:
            app = replace(app, volumes=shrunk(app.volumes, edit.old - edit.new))
        return super().apply(app, edit)

    def patch(self, edit: Edit, before: MarathonRequest, after: MarathonRequest) -> dict[str, Any]:
        return {edit.what: int(edit.new) if edit.new == int(edit.new) else edit.new}
