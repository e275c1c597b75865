"""Whether the order in which a scheduler places several apps could leave one without room."""

from collections.abc import Sequence

from logmine.placement.app import App
from logmine.placement.matcher import Matcher

# A search that would take more steps is skipped, and the answer is that the app could lack room.
_MOST_STEPS = 2_000_000


def may_be_crowded_out(app: App, rivals: Sequence[App], matcher: Matcher) -> bool:
    """Whether the app could lack room if its rivals went first, each as large as the largest, where they hurt most."""
    indices = matcher.open_hosts(app)
    rivals = [each for each in rivals if len(indices) > 100 or not set(indices).isdisjoint(matcher.with_room(each))]
    count = sum(each.waiting for each in rivals)
    if not count or len(indices) >= count + app.waiting:
        return False
    needs = {name: need for name, need in app.amounts.items() if need}
    largest = {name: max(each.amounts.get(name, 0.0) for each in rivals) for name in needs}
    clashes = any(set(each.ports) & set(app.ports) for each in rivals)
    # For each host, the instances that it still has room for after 0, 1, 2… of the rivals'.
    left: list[list[int]] = []
    for host in (matcher.hosts[index] for index in indices):
        most = Matcher([host]).place(app).total or 1
        room = [most]
        while room[-1] and len(room) <= count:
            free = ((app.free(host, name) - len(room) * largest[name] + 1e-7) // need for name, need in needs.items())
            room.append(0 if clashes else int(max(min([most, *free]), 0)))
        left.append(room)
    if sum(map(len, left)) * count > _MOST_STEPS:
        return True
    fewest = [0] * (count + 1)
    for room in left:
        fewest = [min(fewest[n - t] + room[t] for t in range(min(n + 1, len(room)))) for n in range(count + 1)]
    return fewest[count] < app.waiting
