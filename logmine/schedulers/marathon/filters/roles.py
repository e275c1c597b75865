"""An app uses only resources in the roles that it accepts."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from msgspec.structs import replace

from logmine.model import reasons
from logmine.model.hosts import UNKNOWN_ROLE, Host
from logmine.placement.edits import Edit, Severity
from logmine.placement.failures import NodeFailure
from logmine.placement.request import Nodes
from logmine.placement.rules import FAIL, PASS, UNKNOWN, Outcome, Rule
from logmine.schedulers.marathon.filters.base import ROLES_FROM, MarathonFilter, MarathonRequest

# How many roles a fix tries one by one, before it tries all together.
_MOST_ROLES = 4
_UNRESERVED = frozenset({"*"})


class AcceptedRoles(Rule, frozen=True):
    reason: ClassVar[str] = reasons.ROLE

    # None if the input does not show them.
    accepted: tuple[str, ...] | None
    # The roles beside `*` in which Marathon is known to get offers.
    offered: tuple[str, ...]
    is_enforced: bool

    def check(self, host: Host) -> Outcome:
        roles = host.room.amounts.keys()
        if self.is_enforced and self.accepted and roles and roles.isdisjoint(self.accepted):
            return FAIL
        if roles <= _UNRESERVED:
            return PASS
        if self.accepted is None or UNKNOWN_ROLE in self.accepted:
            return UNKNOWN
        # The master's list also has roles that Marathon is never offered.
        if host.listed and not (roles & set(self.accepted)) <= _UNRESERVED.union(self.offered):
            return UNKNOWN
        return PASS


class KnownUseOfRoles(Rule, frozen=True):
    """The master's list does not always show in which role the resources in use are."""

    reason: ClassVar[str] = reasons.IN_USE
    can_fail: ClassVar[bool] = False

    def check(self, host: Host) -> Outcome:
        return UNKNOWN if host.guessed else PASS


class Roles(MarathonFilter):
    cause = "role"
    reasons = frozenset({reasons.ROLE})

    def rules(self, app: MarathonRequest) -> Iterator[Rule]:
        yield AcceptedRoles(app.roles, app.own_roles or (), app.is_from(*ROLES_FROM))
        if app.roles != ("*",):
            yield KnownUseOfRoles()

    def unknowns_that_may_help(self, app: MarathonRequest, nodes: Nodes) -> Iterator[str]:
        if any(host.guessed for host in nodes.hosts):
            yield reasons.IN_USE
        has_reservations = any(host.room.amounts.keys() - _UNRESERVED for host in nodes.hosts)
        if has_reservations and app.has_default_roles and app.own_roles is None:
            yield reasons.ROLE

    def describe(self, app: MarathonRequest, failures: Sequence[NodeFailure]) -> str:
        accepted = f" ({', '.join(app.roles)})" if app.roles else ""
        return f"{self.nodes_have(failures)} nothing in the roles that it accepts{accepted}"

    def candidate_edits(self, app: MarathonRequest, nodes: Nodes) -> Iterator[list[Edit]]:
        """Yield edits that accept more roles. They add to the amounts, so they can help where no host fails this."""
        if not app.roles or app.is_resident:
            return
        others = sorted(set[str]().union(*(host.room.amounts for host in nodes.hosts)).difference(app.roles))
        if app.own_roles is not None:
            others = [role for role in others if role in ("*", UNKNOWN_ROLE, *app.own_roles)]
        if others:
            choices = dict.fromkeys((*((role,) for role in others[:_MOST_ROLES]), tuple(others)))
            yield [Edit(self, "roles", app.roles, app.roles + more, Severity.RELAXATION) for more in choices]

    def apply(self, app: MarathonRequest, edit: Edit) -> MarathonRequest:
        return replace(app, roles=edit.new)

    def json_values(self, edit: Edit, before: MarathonRequest, after: MarathonRequest) -> tuple[Any, Any]:
        return edit.old, None if UNKNOWN_ROLE in edit.new else edit.new

    def describe_edit(self, edit: Edit, before: MarathonRequest, after: MarathonRequest) -> str:
        if UNKNOWN_ROLE in edit.new:
            return "add the agents' role to acceptedResourceRoles"
        quoted = ", ".join(f'"{role}"' for role in edit.new)
        return f"set acceptedResourceRoles to [{quoted}]"

    def caution(self, edit: Edit, before: MarathonRequest, after: MarathonRequest) -> str:
        return "Apps of that role are left with less room."

    def patch(self, edit: Edit, before: MarathonRequest, after: MarathonRequest) -> dict[str, Any] | None:
        return None if UNKNOWN_ROLE in edit.new else {"acceptedResourceRoles": list(edit.new)}
