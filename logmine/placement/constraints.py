"""The filter for `Request.constraints`: rules that are given as a field, an operator and a value."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.hosts import Host
from logmine.model.needs import Constraint
from logmine.placement.counters import InstanceLimit, RuleCounter
from logmine.placement.edits import AnyRequest, Edit, Severity, swapped
from logmine.placement.failures import NodeFailure
from logmine.placement.filters import CAN_CROWD, Filter
from logmine.placement.request import UNNAMED_CONSTRAINT, Nodes
from logmine.placement.rules import PASS, UNKNOWN, Outcome, Rule, RuleSet

_SPREADING = ("UNIQUE", "MAX_PER", "GROUP_BY", "SPREAD")
_LARGEST_RAISE = 1_000


def describe_constraint(constraint: Constraint) -> str:
    """Name a constraint in a sentence. From a scheduler's message, it may be only the kind of a rule."""
    if constraint.operator == "TAINT":
        if constraint.field in ("*", "node"):
            return "a taint that it does not tolerate"
        value = f"={constraint.value}" if constraint.value else ""
        return f"the taint {constraint.field}{value}"
    if constraint.operator in ("AFFINITY", "ANTI_AFFINITY", "SPREAD"):
        return f"its {constraint.field} {constraint.operator.lower().replace('_', '-')}"
    return f"the constraint {constraint}" if constraint.field else "a placement constraint"


class ConstraintRule(Rule, frozen=True):
    constraint: Constraint

    def check(self, host: Host) -> Outcome:
        """Judge the constraint on a host. What the scheduler itself found on the host outranks the model."""
        verdict = host.verdicts.get(self.constraint)
        return self.evaluate(host) if verdict is None else verdict

    def evaluate(self, host: Host) -> Outcome:
        value = host.value_of(self.constraint.field)
        if value is not None and self.constraint.operator == "IS":
            return value == self.constraint.value
        return PASS if value is not None and self.is_limit else UNKNOWN

    @property
    def is_counted(self) -> bool:
        return self.constraint.counts_instances

    @property
    def is_limit(self) -> bool:
        return self.constraint.is_limit

    @property
    def spread_field(self) -> str:
        return self.constraint.field

    def as_constraint(self) -> Constraint:
        return self.constraint

    def describe(self) -> str:
        return describe_constraint(self.constraint)


class ConstraintFilter(Filter[AnyRequest]):
    """The old and new values of its edits are constraints."""

    cause = "constraint"

    def owns(self, constraint: Constraint) -> bool:
        """Return whether the constraint is this filter's, where a scheduler has several such filters."""
        return True

    def rules(self, app: AnyRequest) -> Iterable[Rule]:
        return [ConstraintRule(each) for each in app.constraints if self.owns(each)]

    def counters(self, app: AnyRequest, rules: RuleSet, nodes: Nodes, variant: Any) -> Iterator[RuleCounter]:
        for rule in rules.counted:
            if isinstance(rule, ConstraintRule) and rule.is_limit and self.owns(rule.constraint):
                field = rule.constraint.field
                counter = InstanceLimit(app.spread.get(field, {}), rule.constraint.number, field == "hostname")
                yield RuleCounter(rule, counter, nodes.domains(app, field))

    def refuses(self, app: AnyRequest, failure: NodeFailure) -> bool:
        if failure.constraints:
            return any(map(self.owns, failure.constraints))
        return reason.CONSTRAINT in failure.reasons and self.owns(UNNAMED_CONSTRAINT)

    def failed_rules(self, failures: Sequence[NodeFailure]) -> list[str]:
        failed = Counter([each for failure in failures for each in failure.constraints])
        return [describe_constraint(each) for each, _ in failed.most_common() if each.field and self.owns(each)]

    def relaxations(self, app: AnyRequest, rule: ConstraintRule, nodes: Nodes) -> Iterator[Edit]:
        old = rule.constraint
        if old.is_limit:
            looser = Constraint(old.field, "MAX_PER", str(old.number + min(app.waiting, _LARGEST_RAISE)))
            yield Edit(self, "constraint", old, looser, Severity.RELAXATION)
        yield Edit(self, "constraint", old, None, Severity.DROP)

    def milder(self, app: AnyRequest, edit: Edit) -> list[Edit]:
        if edit.severity != Severity.RELAXATION or edit.new.operator != "MAX_PER":
            return [edit]
        limits = range(edit.new.number, edit.old.number, -1)
        return [edit._replace(new=replace(edit.new, value=str(limit))) for limit in limits]

    def apply(self, app: AnyRequest, edit: Edit) -> AnyRequest:
        return replace(app, constraints=swapped(app.constraints, edit.old, edit.new))

    def json_values(self, edit: Edit, before: AnyRequest, after: AnyRequest) -> tuple[Any, Any]:
        old = None if edit.old == UNNAMED_CONSTRAINT else str(edit.old)
        return old, str(edit.new) if edit.new else None

    def describe_edit(self, edit: Edit, before: AnyRequest, after: AnyRequest) -> str:
        if edit.new:
            return f"constraint {edit.old} → {edit.new}"
        if edit.old == UNNAMED_CONSTRAINT:
            return "drop the constraint that fails there"
        return f"drop the constraint {edit.old}"

    def caution(self, edit: Edit, before: AnyRequest, after: AnyRequest) -> str | None:
        if edit.old.operator in _SPREADING and edit.severity != Severity.CORRECTION:
            return CAN_CROWD
        return super().caution(edit, before, after)
