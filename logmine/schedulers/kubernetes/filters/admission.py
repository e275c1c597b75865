"""The API server must take a pod before the scheduler sees it."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import ClassVar

from logmine.model import reasons as reason
from logmine.model.hosts import Host
from logmine.placement.failures import NodeFailure
from logmine.placement.rules import FAIL, Outcome, Rule
from logmine.schedulers.kubernetes.admission import refusals
from logmine.schedulers.kubernetes.filters.base import PodFilter, PodRequest


class Refusal(Rule, frozen=True):
    reason: ClassVar[str] = reason.ADMISSION
    words: str

    def check(self, host: Host) -> Outcome:
        return FAIL

    def describe(self) -> str:
        return self.words


class Admission(PodFilter):
    cause = "admission"
    rule_types = (Refusal,)

    def rules(self, app: PodRequest) -> Iterator[Rule]:
        if app.is_to_be_made:
            found = chain(app.refusals, refusals(app.spec, app.workload, app.namespace, app.objects))
            if words := next(found, None):
                yield Refusal(words)

    def describe(self, app: PodRequest, failures: Sequence[NodeFailure]) -> str:
        return self.failed_rules(failures)[0]
