"""The changes that can be made to an app, and how mild each is."""

import re
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from functools import lru_cache

from logmine.model import reasons as reason
from logmine.model.hosts import Host
from logmine.placement.app import App, Edit, Severity
from logmine.placement.matcher import Matcher, quota_room

_NEAR = 0.7
_MOST_VALUES_COMPARED = 5_000
# Up to each bound, the steps between the amounts that a person would type.
_CPU_STEPS = ((0.1, 0.01), (1, 0.05), (4, 0.1), (16, 0.5), (1e3, 1))
_MIB_STEPS = (
    (16, 1),
    (128, 16),
    (512, 32),
    (1024, 64),
    (4096, 128),
    (8192, 256),
    (16384, 512),
    (2**17, 1024),
    (2**24, 2**13),
)
_STEPS = {"cpus": _CPU_STEPS, "mem": _MIB_STEPS, "disk": _MIB_STEPS, "gpus": ((64, 1),)}


def edited(app: App, edits: Iterable[Edit]) -> App:
    for edit in edits:
        app = app.edited(edit)
    return app


@lru_cache(maxsize=128)
def round_amounts(resource: str, need: float) -> list[float]:
    """Those below `need`, smallest first. Zero cpus or mem is never among them."""
    amounts, start = {0.0} if resource in ("disk", "gpus") else set(), 0.0
    for bound, step in _STEPS[resource]:
        amounts.update(round(start + step * n, 2) for n in range(1, round((min(bound, need) - start) / step) + 1))
        start = bound
    if resource != "gpus" and round(need / 2, 3) == need / 2:
        amounts.add(need / 2)
    return sorted(float(each) for each in amounts if each < need)


def milder(app: App, edit: Edit) -> list[Edit]:
    if edit.severity == Severity.AMOUNT:
        return [edit._replace(new=each) for each in round_amounts(edit.what, edit.old) if each >= edit.new]
    return app.milder(edit)


def values_of(app: App, hosts: Sequence[Host], field: str) -> list[str]:
    return sorted({value for host in hosts if (value := app.value_of(host, field)) is not None})


def nearest(typed: str, known: Sequence[str]) -> str | None:
    """One clear near miss. A name that differs only in its numbers is another rack or host, not a slip."""

    def likeness(other: str) -> float:
        if re.sub(r"\d+", "0", other) == re.sub(r"\d+", "0", typed):
            return 0
        first, second = typed.strip().lower(), other.lower()
        swapped = sorted(first) == sorted(second) and sum(map(str.__ne__, first, second)) <= 2
        matcher = SequenceMatcher(None, first[:200], second[:200])
        return 1 if swapped else matcher.ratio() if matcher.quick_ratio() >= _NEAR else 0

    scores = sorted(((likeness(each), each) for each in known[:_MOST_VALUES_COMPARED]), reverse=True)
    (best, name), (second, _) = [*scores, (0.0, ""), (0.0, "")][:2]
    return name if _NEAR <= best > second else None


def levers(app: App, matcher: Matcher) -> Iterator[list[Edit]]:
    """What can be changed apart from amounts. Each list has alternatives, the strongest last."""
    counting = app.counting()
    for constraint in dict.fromkeys(app.constraints):
        if constraint in counting or False in matcher.outcomes(app, constraint):
            yield from filter(None, [list(app.instead_of(constraint, matcher.hosts))])
    if app.ports and not app.keeps_ports:
        yield [Edit("ports", app.ports, (), Severity.DROP)]
    yield from app.levers(matcher.hosts)
    for quota in app.quotas:
        if quota.raisable and quota_room(quota, app.amounts) < app.waiting:
            yield [Edit("quota", quota.name, None, Severity.PERMISSION)]


def cuts(app: App, deep: bool) -> Iterator[list[Edit]]:
    """Each amount as low as it may go: to half, or to the least."""
    for name in reason.SHORT_OF:
        need = app.amounts.get(name, 0.0)
        allowed = [each for each in round_amounts(name, need) if deep or each >= need / 2]
        # With no GPU at all, the app can lose the agents that have them.
        lowest = allowed[1::-1] if name == "gpus" and 0 in allowed else allowed[:1]
        if lowest:
            yield [Edit(name, need, each, Severity.AMOUNT) for each in lowest]
