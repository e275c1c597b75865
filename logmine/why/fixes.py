"""The smallest sets of changes that clear every known failure on some host."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from logmine import reasons as reason
from logmine.support.text import amount, listed
from logmine.why.model import Change, Fix, Step
from logmine.why.standing import Standing

_MOST_FIXES = 8
_MORE_STEPS = 3
_FIXABLE = {reason.CONSTRAINT, reason.PORTS, reason.SCARCE, *reason.SHORT_OF.values()}
_ORDER = ("cpus", "mem", "disk", "gpus", "ports", "roles", "gpu_policy", "quota", "constraint")
# Among fixes that are otherwise equal, one that leaves the app as it is comes first.
_HARMLESS = {"gpu_policy", "quota"}
_KUBERNETES_NAMES = {"cpus": "cpu", "mem": "memory", "disk": "ephemeral-storage", "gpus": "nvidia.com/gpu"}


class _Option(NamedTuple):
    """One way to open one host."""

    standing: Standing
    # Resource to (needed, offered).
    amounts: dict[str, tuple[float, float]]
    others: frozenset[Change]

    @property
    def kinds(self) -> frozenset[Change | str]:
        # Hosts that lack different ports are opened by the same change.
        return frozenset((*self.amounts, *(each.what if each.what == "ports" else each for each in self.others)))

    @property
    def reduction(self) -> float:
        return sum(1 - offered / needed for needed, offered in self.amounts.values())


def _option(standing: Standing, roles: tuple[str, ...] | None) -> _Option | None:
    amounts = {}
    for each in standing.short:
        offered = max(each.offered or 0.0, 0.0)
        if (
            not each.needed
            or each.resource not in reason.SHORT_OF
            or (not offered and each.resource in ("cpus", "mem"))
        ):
            return None
        amounts[each.resource] = each.needed, float(int(offered)) if each.resource == "gpus" else offered
    failed = standing.reasons
    unmeasured = (failed & set(reason.SHORT_OF.values())) - {reason.short_of(name) for name in amounts}
    if (
        standing.unexplained
        or failed - _FIXABLE
        or unmeasured
        or (reason.PORTS in failed and not standing.missing_ports)
    ):
        return None
    others = set()
    if reason.CONSTRAINT in failed:
        others |= {Change("constraint", each and str(each), None) for each in standing.constraints or (None,)}
    if standing.missing_ports:
        others.add(Change("ports", standing.missing_ports, ()))
    if reason.SCARCE in failed:
        others.add(Change("gpu_policy", "restricted", "unrestricted"))
    if standing.roles is not None:
        others.add(Change("roles", roles, standing.roles or None))
    return _Option(standing, amounts, frozenset(others))


def find_fixes(
    hosts: Iterable[list[Standing]], roles: tuple[str, ...] | None, scheduler: str = "marathon"
) -> list[Fix]:
    """Each host comes with its standing and the alternatives to it."""
    by_kinds: defaultdict[frozenset[Change | str], list[_Option]] = defaultdict(list)
    for alternatives in hosts:
        options = [option for standing in alternatives if (option := _option(standing, roles))]
        for option in options:
            if option.kinds and not any(_is_smaller(other, option) for other in options):
                by_kinds[option.kinds].append(option)
    fixes = [_fix(options, scheduler) for options in by_kinds.values()]
    return sorted(fixes, key=rank)[:_MOST_FIXES]


def _is_smaller(option: _Option, than: _Option) -> bool:
    def without_roles(each: _Option) -> frozenset[Change | str]:
        return frozenset(kind for kind in each.kinds if not (isinstance(kind, Change) and kind.what == "roles"))

    fewer_roles = set(option.standing.roles or ()) <= set(than.standing.roles or ())
    return option is not than and fewer_roles and without_roles(option) <= without_roles(than)


def rank(fix: Fix) -> tuple[object, ...]:
    kinds = [change.what for change in fix.changes]
    among_equals = [(kind not in _HARMLESS, _ORDER.index(kind)) for kind in kinds]
    return len(kinds), "constraint" in kinds, -len(fix.hosts), among_equals, fix.hosts


def _opened(options: list[_Option], amounts: Mapping[str, tuple[float, float]]) -> list[_Option]:
    return [each for each in options if all(each.amounts[name][1] >= to for name, (_, to) in amounts.items())]


def _hosts(options: list[_Option]) -> list[str]:
    return sorted({each.standing.host for each in options if each.standing.host})


def _reductions(amounts: Mapping[str, tuple[float, float]]) -> list[Change]:
    return [Change(name, *amounts[name]) for name in reason.SHORT_OF if name in amounts]


def _fix(options: list[_Option], scheduler: str) -> Fix:
    options.sort(key=lambda option: (option.reduction, option.standing.host or ""))
    best = options[0]
    opened = _opened(options, best.amounts)
    others = {change for change in best.others if change.what != "ports"}
    if ports := sorted({port for each in opened for port in each.standing.missing_ports}):
        others.add(Change("ports", tuple(ports), ()))
    changes = _reductions(best.amounts) + sorted(others, key=lambda each: (_ORDER.index(each.what), str(each.from_)))

    more: list[Step] = []
    for share in range(1, _MORE_STEPS + 1) if best.amounts else ():
        # Evenly through the hosts, down to the amounts that open them all.
        included = options[: -(-len(options) * share // _MORE_STEPS)]
        lowest = {
            name: (need, min(each.amounts[name][1] for each in included)) for name, (need, _) in best.amounts.items()
        }
        hosts = _hosts(_opened(options, lowest))
        if len(hosts) > len(more[-1].hosts if more else _hosts(opened)):
            more.append(Step(_reductions(lowest), hosts))

    unchecked = {name for each in opened for name in each.standing.unchecked}
    # Without its GPUs an app is one that GPU agents can be held back from.
    if scheduler == "marathon" and best.amounts.get("gpus", (1, 1))[1] == 0:
        unchecked.add(reason.SCARCE)
    times = [each.standing.time for each in opened if each.standing.time]
    how = "; ".join(describe(change, scheduler) for change in changes)
    return Fix(
        changes,
        _hosts(opened),
        reason.in_order(unchecked),
        how,
        min(times, default=None),
        more,
        scheduler != "marathon",
    )


def describe(change: Change, scheduler: str) -> str:
    """The change in terms of the setting to edit."""
    what, old, new = change.what, change.from_, change.to
    if what in reason.SHORT_OF:
        lowered = f"{amount(old)} → {amount(new)}"
        unit = " MiB" if what in ("mem", "disk") else ""
        return (
            f"{what} {lowered}{unit}"
            if scheduler == "marathon"
            else f"{_KUBERNETES_NAMES[what]} request {lowered}{unit}"
        )
    if what == "ports":
        ports = listed([str(port) for port in old])
        return f"give up fixed port {ports}: set requirePorts to false, or hostPort to 0"
    if what == "roles":
        quoted = ", ".join(f'"{role}"' for role in new or ())
        return f"set acceptedResourceRoles to [{quoted}]" if new else "add the agents' role to acceptedResourceRoles"
    if what == "gpu_policy":
        return "set the label GPU_SCHEDULING_BEHAVIOR to unrestricted"
    if old in ("* TAINT", "node TAINT"):
        return "tolerate the nodes' taints; kubectl describe node lists them"
    if scheduler != "marathon":
        return (
            f"tolerate the taint {old.replace(' TAINT ', '=', 1).removesuffix(' TAINT')}"
            if " TAINT" in (old or "")
            else f"relax the pod's {(old or 'placement').lower().replace('_', ' ')}"
        )
    return f"drop or relax the constraint {old}" if old else "drop or relax the constraint that fails there"
