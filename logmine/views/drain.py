"""A drain on one screen: whether it can be done, what cannot move, and what would let it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from logmine.model.plans import AppFit, Fit
from logmine.model.terms import OFFER_TERMS, Terms
from logmine.model.words import counted, listed
from logmine.views import phrases
from logmine.views.widgets import doubt_lines, height_of, indented, section, table, text

_LINES = 38
_LEAST_ROWS, _MOST_ROWS = 3, 12
# Of the remedies, and of the doubts.
_MOST_SENTENCES = 4


def _terms(fit: Fit) -> Terms:
    return phrases.terms_of(fit.apps[0].scheduler) if fit.apps else OFFER_TERMS


def verdict_on_drain(fit: Fit) -> Text:
    """Say yes, no or cannot tell, in one line."""
    terms, instances = _terms(fit), sum(app.instances for app in fit.apps)
    hosts = counted(len(fit.without), terms.host) if len(fit.without) > 1 else listed(fit.without) or "these hosts"
    all_of_them = f"the {counted(instances, terms.instance)} on {hosts}"
    if stranded := sum(max(app.instances - app.places, 0) for app in fit.apps):
        return text(f"No: {stranded:,} of {all_of_them} cannot move.", "bold red")
    if fit.cannot_tell:
        return text(f"Cannot tell whether {all_of_them if instances else f'all on {hosts}'} can move.", "bold yellow")
    return text(
        f"Yes: {all_of_them} can move." if instances else f"Yes: nothing has to move from {hosts}.", "bold green"
    )


def _why(app: AppFit) -> str:
    """Say what stops the app on the hosts that come closest to taking it."""
    terms = phrases.terms_of(app.scheduler)
    if app.immovable or not app.blockers:
        return app.immovable or f"no {terms.host} is left"
    return "; ".join(phrases.failures(phrases.alike(app.blockers)[0], terms))


def _stranded(rows: Sequence[tuple[str, str, str]], in_all: int, terms: Terms) -> list[RenderableType]:
    instances = f"{terms.instance}s"
    parts = list(section("What cannot move", table(("app", instances, "why"), rows, (instances,))))
    if in_all > len(rows):
        parts.append(indented(text(f"and {counted(in_all - len(rows), 'more app')}", "dim")))
    return parts


def _unhelped(fit: Fit) -> set[str | None]:
    """Return the apps that the new hosts of the answer would not take."""
    return {each.app_id for each in (fit.more_agents.would_not_help if fit.more_agents else fit.apps)}


def _remedies(fit: Fit, apps: Sequence[AppFit], names: Sequence[str]) -> Iterator[str]:
    """Yield what would let the apps move. New hosts are counted for all apps together, and any other fix for one."""
    more, terms, unhelped = fit.more_agents, _terms(fit), _unhelped(fit)
    by_remedy: defaultdict[str, list[str]] = defaultdict(list)
    for name, app in zip(names, apps, strict=True):
        if app.remedy:
            by_remedy[app.remedy].append(name)
        elif app.app_id in unhelped:
            fix = app.fixes[0] if app.fixes else None
            by_remedy[f"{fix.how} ({phrases.outcome(fix)})" if fix else _change_of_its_own(app, terms)].append(name)
    if more and (
        helped := [name for name, app in zip(names, apps, strict=True) if not (app.remedy or app.app_id in unhelped)]
    ):
        like = listed([name or "" for name in more.like], 2)
        added = f"add {counted(more.count, terms.host)} like {like}" if more.count else "move the largest first"
        doubt = f" (unchecked: {phrases.unchecked(more.unchecked)})" if more.unchecked else ""
        yield f"For {listed(helped, 2)}: {added}{doubt}."
    yield from (f"For {listed(own, 2)}: {remedy}." for remedy, own in by_remedy.items())
    if uncordon := next((fix for app in apps for fix in app.fixes if fix.changes[0].what == "uncordon"), None):
        yield f"Or, for some of them: {uncordon.how}."


def _change_of_its_own(app: AppFit, terms: Terms) -> str:
    closest = phrases.alike(app.blockers)[0][0] if app.blockers else None
    rules = listed(closest.rules or list(map(str, closest.constraints))) if closest else ""
    if rules:
        return f"relax {rules}, or add a {terms.host} that meets it"
    return f"change the app, or add a {terms.host} that is unlike those that stay"


def _first(parts: Sequence[RenderableType]) -> list[RenderableType]:
    rest = len(parts) - _MOST_SENTENCES
    return [*parts[:_MOST_SENTENCES], text(f"and {rest:,} more", "dim")] if rest > 0 else list(parts)


def render_drain(fit: Fit) -> RenderableType:
    # Those that no new host would help come first, since each needs a remedy of its own.
    unhelped = _unhelped(fit)
    apps = sorted(
        (app for app in fit.apps if app.places < app.instances),
        key=lambda app: (not app.immovable, app.app_id not in unhelped, app.places - app.instances),
    )
    has_clusters = len({app.cluster for app in fit.apps}) > 1
    names = [phrases.name_in(has_clusters, app.cluster, app.app_id) for app in apps]
    head: list[RenderableType] = [verdict_on_drain(fit)]
    foot: list[RenderableType] = []
    if remedies := [text(line, "green") for line in _remedies(fit, apps, names)]:
        foot += section("What would let it move", *map(indented, _first(remedies)))
    if fit.cannot_tell:
        foot += [Text(), *_first(doubt_lines(fit))]
    if fit.apps:
        foot += [*([Text()] if foot else []), text("--verbose shows every app, and where it would go.", "dim")]
    rows = [
        (name, f"{app.instances - app.places:,} of {app.instances:,}", _why(app))
        for name, app in zip(names, apps[:_MOST_ROWS], strict=False)
    ]
    lines, terms = _LINES - height_of([*head, *foot]), _terms(fit)
    while len(rows) > _LEAST_ROWS and height_of(_stranded(rows, len(apps), terms)) > lines:
        rows.pop()
    return Group(*head, *(_stranded(rows, len(apps), terms) if rows else ()), *foot)
