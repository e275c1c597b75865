"""How many more hosts would start several apps together."""

from collections.abc import Mapping

from logmine.model import reasons as reason
from logmine.model.hosts import Host
from logmine.model.plans import Growth, Unhelped
from logmine.placement.growth import PendingWorkload, commonest, copies, hosts_needed, useful_kinds
from logmine.placement.matcher import Matcher
from logmine.schedulers.shared.state import PlacementRequest

UNKNOWN_NEEDS = "UnknownNeeds"


def more_hosts(hosts: list[Host], requests: Mapping[str, PlacementRequest]) -> Growth:
    """Return how many more hosts of the commonest size would start the waiting apps."""
    size, indices = commonest(hosts)
    kinds, views = (
        [hosts[index] for index in indices],
        {name: each.apply_scheduler_results for name, each in requests.items()},
    )
    useful = {at for name, each in requests.items() for at in useful_kinds(each.app, list(map(views[name], kinds)))}
    kinds = [kinds[at] for at in sorted(useful)] or kinds[:1]
    helped, unhelped, unchecked, shared = [], [], set[str](), Matcher(hosts)
    for name, request in requests.items():
        app, view = request.app, views[name]
        new = copies(list(map(view, kinds)), app.waiting * len(kinds))
        matcher = (Matcher(list(map(view, hosts))) if request.hosts else shared).with_more(new)
        placement = matcher.place(app)
        if app.amounts and placement.total >= app.waiting:
            helped.append(PendingWorkload(app, view if request.hosts else None, kinds))
            unchecked |= matcher.unchecked(app, placement, ())
        else:
            app, left = matcher.after(app, placement.counts)
            failures = Matcher(left[len(hosts) :]).failures(app) if app.amounts else ()
            fewest = min([tuple(each.reasons) for each in failures] or [(UNKNOWN_NEEDS,)], key=len)
            unhelped.append(Unhelped(name, reason.in_order(fewest)))
    count = hosts_needed(shared, helped, kinds, size)
    like = [kind.name for kind in kinds[:count]]
    return Growth(count, size, like, unhelped, reason.in_order(unchecked if count else ()))
