"""Where an app's running instances are, which its counting constraints depend on."""

from collections import Counter
from collections.abc import Sequence
from operator import attrgetter

from msgspec.structs import replace

from logmine.model.hosts import Host, NodeResources
from logmine.model.needs import Constraint
from logmine.placement.app import App
from logmine.placement.matcher import Matcher
from logmine.schedulers.marathon import operators
from logmine.schedulers.marathon.app import MarathonApp
from logmine.schedulers.marathon.filters.constraints import counter_for
from logmine.schedulers.shared.state import AnyApp

_LAST_WITH_OLD_GROUPS = (1, 10, 26)

# The value of a host that the input does not show the instances on.
_ELSEWHERE = "\0"


def from_tasks(app: AnyApp, tasks: Sequence[str], hosts: Sequence[Host]) -> AnyApp:
    """Return the app with the spread of its running tasks, which are on these hosts."""
    by_name = {host.name: host for host in hosts}
    running_on = [by_name.get(name) or Host(name, NodeResources({})) for name in tasks]
    spread: dict[str, Counter[str]] = {}
    estimated = set()
    for field in {rule.field for rule in app.constraints if rule.counts_instances}:
        values: Sequence[str | None] = tasks
        if not operators.is_hostname(field):
            values = [operators.value_of(host, field, app.release) for host in running_on]
        spread[field] = Counter(value for value in values if value is not None)
        if None in values:
            estimated.add(field)
    return replace(app, running=len(tasks), spread=spread, estimated=frozenset(estimated))


def from_verdicts(app: MarathonApp, running: int | None, hosts: Sequence[Host]) -> MarathonApp:
    """Return the app with a spread that is inferred from the hosts that its constraints refused."""
    spread: dict[str, dict[str, int]] = {}
    estimated = set(app.estimated)
    for rule in filter(attrgetter("counts_instances"), app.constraints if running != 0 else ()):
        refused, passed = _values(app, rule, hosts, False), _values(app, rule, hosts, True)
        counts = dict.fromkeys(refused, rule.number if rule.is_limit else 1)
        if rule.operator == "CLUSTER":
            counts = dict.fromkeys(passed or [_ELSEWHERE], 1) if running or (refused and passed) else {}
        unaccounted = None if running is None else running - sum(counts.values())
        # Any of the others may be on each value that passed.
        if rule.operator == "MAX_PER" and unaccounted != 0:
            most = rule.number - 1
            counts |= dict.fromkeys(passed - refused, most if unaccounted is None else max(min(most, unaccounted), 0))
        certain = rule.operator == "CLUSTER" or (
            rule.operator == "UNIQUE" and (operators.is_hostname(rule.field) or running is None)
        )
        if unaccounted != 0 and not certain:
            estimated.add(rule.field)
        spread[rule.field] = counts | spread.get(rule.field, {})
    least = max((sum(counts.values()) for counts in spread.values()), default=0)
    return replace(app, running=least if running is None else running, spread=spread, estimated=frozenset(estimated))


def _values(app: MarathonApp, rule: Constraint, hosts: Sequence[Host], verdict: bool) -> set[str]:
    """Return the domains that got this verdict. Hosts that lack the field are left out, as they always fail."""
    return {
        app.domain_of(host, index, rule.field)
        for index, host in enumerate(hosts)
        if host.verdicts.get(rule) is verdict and operators.holds(rule, host, app.release) is not False
    }


def settle_groups(app: MarathonApp, hosts: list[Host]) -> tuple[MarathonApp, list[Host]]:
    """Infer which rule for GROUP_BY Marathon follows, and lift the refusals that its counter explains."""
    for rule in (rule for rule in app.constraints if rule.operator == "GROUP_BY"):
        refused, passed = _values(app, rule, hosts, False), _values(app, rule, hosts, True)
        counters = {even: counter_for(app, rule, even) for even in (False, True)}
        fitting = [
            even
            for even, counter in counters.items()
            if all(map(counter.allows, passed)) and not any(map(counter.allows, refused))
        ]
        if app.release is None and (fitting == [False] or not all(map(counters[True].allows, passed))):
            app = replace(app, release=_LAST_WITH_OLD_GROUPS)
        elif app.release is None and fitting == [True] and rule.field not in app.estimated:
            app = replace(app, release=operators.EVEN_GROUPS_FROM)
        if fitting and rule.field not in app.estimated:
            hosts = [
                replace(host, verdicts={**host.verdicts, rule: True})
                if operators.holds(rule, host, app.release)
                else host
                for host in hosts
            ]
    return app, hosts


def with_assumed_spread(app: App, hosts: Sequence[Host]) -> App:
    """Return the app with its unlocated instances put where they leave the least room for more."""
    spread = dict(app.spread)
    for limit in (each for each in app.constraints if each.is_limit):
        counts = Counter(spread.get(limit.field, {}))
        left = app.running - counts.total()
        for index in Matcher(hosts).relevant_hosts(app) if left > 0 else ():
            key = app.domain_of(hosts[index], index, limit.field)
            if not hosts[index].verdicts.get(limit):
                step = min(left, max(limit.number - counts[key], 0))
                counts[key] += step
                left -= step
        spread[limit.field] = counts
    return replace(app, spread=spread)
