"""What `capacity` says in words, in the terminal and on the page."""

from collections.abc import Iterator

from logmine.model.plans import ClusterRoom, Growth, Homeless, Loss, Stock
from logmine.model.terms import Terms
from logmine.model.words import amount, counted, listed, with_unit
from logmine.views.phrases import amounts, terms_of, unchecked

_NAMED_APPS = 3
_METERED = ("cpus", "mem", "gpus")


def findings(room: ClusterRoom) -> list[str]:
    """Return the sentences about what fits, what is stranded, and what the waiting apps lack."""
    terms = terms_of(room.scheduler)
    lines = [_largest(room, terms)]
    for each in room.stranded:
        hosts, names = counted(each.hosts, terms.host), listed([name or "" for name in each.hostnames])
        stranded = amounts({each.resource: each.amount})
        lines.append(f"Stranded: {stranded} on {hosts} with no {each.without} left ({names}).")
    lines += _waiting(room, terms)
    if room.more_agents:
        lines += _growth(room.more_agents, len(room.waiting), terms)
    return lines


def _largest(room: ClusterRoom, terms: Terms) -> str:
    if not room.largest:
        where = "the unreserved resources of any host" if terms.has_offers else "any node that has no taint"
        return f"Not even a small {terms.instance} fits on {where}."
    sizes = dict.fromkeys(
        f"{amounts({name: each.free[name] for name in ('cpus', 'mem')})} on {each.hostname}" for each in room.largest
    )
    return f"Largest {terms.instance} that fits: {'; or '.join(sizes)}."


def _waiting(room: ClusterRoom, terms: Terms) -> Iterator[str]:
    scarcest = room.runs_out_first
    if not (room.wanted and scarcest):
        return
    count = counted(sum(app.instances for app in room.waiting), terms.instance)
    yield f"Waiting: {count} of {counted(len(room.waiting), 'app')}, for {amounts(room.wanted)}."
    wanted, free = with_unit(scarcest, room.wanted[scarcest]), with_unit(scarcest, room.overall.free.get(scarcest, 0.0))
    yield f"The scarcest resource is {scarcest}: they need {wanted}, and all {terms.host}s together have {free} free."


def _growth(more: Growth, waiting_apps: int, terms: Terms) -> Iterator[str]:
    size, whom = amounts(more.size), "the others" if more.would_not_help else "them all"
    if more.count:
        like = listed([name or "" for name in more.like], 3)
        yield f"{counted(more.count, f'more {terms.host}')} like {like} ({size}) would start {whom}."
        if more.unchecked:
            yield f"Unchecked on the new ones: {unchecked(more.unchecked)}."
    elif len(more.would_not_help) < waiting_apps:
        yield f"No more {terms.host}s are needed for {whom}: the free room would do."
    for app in more.would_not_help:
        yield f"A new {terms.host} ({size}) would not help {app.app_id}, because of: {unchecked(app.reasons)}."


def no_losses(room: ClusterRoom) -> str:
    return f"If any one {terms_of(room.scheduler).host} failed, all that runs there would find room elsewhere."


def _homeless(app: Homeless) -> str:
    if not app.app_id:
        return "more runs there than is free elsewhere"
    return f"{app.app_id} ({app.immovable or f'{app.places:,} of {app.instances:,} can move'})"


def loss(each: Loss) -> tuple[str, str]:
    """Return what is lost, and the apps that would then lack room. It names a few, and counts the rest."""
    name = each.name if each.by == "hostname" else f"{each.by}={each.name}"
    return name, listed([_homeless(app) for app in each.apps], _NAMED_APPS)


def share_in_use(stock: Stock, resource: str) -> int | None:
    """Return the percentage of a resource that is in use, or None if its total is unknown."""
    total = (stock.total or {}).get(resource)
    return round(100 * min(max(1 - stock.free.get(resource, 0.0) / total, 0), 1)) if total else None


def meters(host: Stock, terms: Terms) -> Iterator[tuple[str, int | None]]:
    """Yield what a host has of each main resource, in words and as the percentage in use."""
    for name in _METERED:
        free, total = host.free.get(name, 0.0), (host.total or {}).get(name)
        share = share_in_use(host, name)
        if total:
            yield f"{terms.resource(name)}: {share}% used, {amount(total - free)} of {with_unit(name, total)}", share
        elif free or name != "gpus":
            yield f"{terms.resource(name)}: {with_unit(name, free)} {'offered' if terms.has_offers else 'free'}", None


def location(host: Stock) -> str:
    return ", ".join(f"{name} {value}" for name, value in host.location.items())


def stranded(room: ClusterRoom) -> dict[str | None, str]:
    """Return the resource that is stranded on each host that has one."""
    return {name: each.resource for each in room.stranded for name in each.hostnames}
