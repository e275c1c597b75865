"""Under the restricted GPU policy, agents with GPUs are kept for apps that ask for some."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from msgspec.structs import replace

from logmine.model import reasons
from logmine.model.hosts import UNMEASURED, Host
from logmine.placement.edits import Edit, Severity
from logmine.placement.failures import NodeFailure
from logmine.placement.request import Nodes
from logmine.placement.rules import FAIL, PASS, UNKNOWN, Outcome, Rule
from logmine.schedulers.marathon.filters.base import MarathonFilter, MarathonRequest


class NoGpus(Rule, frozen=True):
    reason: ClassVar[str] = reasons.SCARCE

    # False if the input does not show the policy.
    is_known: bool

    def check(self, host: Host) -> Outcome:
        if not 0 < host.room.free("gpus", None) < UNMEASURED:
            return PASS
        return FAIL if self.is_known else UNKNOWN


class GpuPolicy(MarathonFilter):
    cause = "gpu_policy"
    reasons = frozenset({reasons.SCARCE})

    def rules(self, app: MarathonRequest) -> Iterator[Rule]:
        if app.gpu_restricted is not False and not app.amounts.get("gpus"):
            yield NoGpus(is_known=app.gpu_restricted is not None)

    def describe(self, app: MarathonRequest, failures: Sequence[NodeFailure]) -> str:
        return f"{self.nodes_are(failures)} kept for apps that ask for GPUs"

    def relaxations(self, app: MarathonRequest, rule: NoGpus, nodes: Nodes) -> Iterator[Edit]:
        yield Edit(self, "gpu_policy", "restricted", "unrestricted", Severity.PERMISSION)

    def apply(self, app: MarathonRequest, edit: Edit) -> MarathonRequest:
        return replace(app, gpu_restricted=False)

    def describe_edit(self, edit: Edit, before: MarathonRequest, after: MarathonRequest) -> str:
        return "set the label GPU_SCHEDULING_BEHAVIOR to unrestricted"

    def caution(self, edit: Edit, before: MarathonRequest, after: MarathonRequest) -> str:
        return "It can take room that apps with GPUs need."
