"""A made-up Kubernetes filter: a pod that has the toleration `linux-only` runs only on Linux nodes."""

from msgspec.structs import replace

from logmine.model.needs import Constraint
from logmine.placement.edits import Edit, Severity
from logmine.placement.rules import UNKNOWN, Rule
from logmine.schedulers.kubernetes.filters.base import PodFilter

MARK = "linux-only"


class NeedsOs(Rule, frozen=True):
    name: str

    def check(self, host):
        found = host.attributes.get("kubernetes.io/os")
        return UNKNOWN if found is None else found == self.name

    def as_constraint(self):
        return Constraint("os", "NEEDS", self.name)

    def describe(self):
        return f"its need for {self.name}"


class PodOs(PodFilter):
    rule_types = (NeedsOs,)

    def rules(self, app):
        if any(each.key == MARK for each in app.spec.tolerations):
            yield NeedsOs("linux")

    def relaxations(self, app, rule, nodes):
        yield Edit(self, "constraint", rule, None, Severity.DROP)

    def edit_spec(self, spec, edit):
        return replace(spec, tolerations=tuple(each for each in spec.tolerations if each.key != MARK))

    def patch(self, edit, before, after):
        return {"tolerations": after.spec.tolerations}
