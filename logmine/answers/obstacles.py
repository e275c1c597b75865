"""What stops an app on each host, as `fit` shows it."""

from logmine.model import reasons as reason
from logmine.model.plans import Obstacle
from logmine.placement.app import App, NodeFailure
from logmine.placement.matcher import Matcher
from logmine.placement.quotas import full_quota_reasons


def obstacle_of(failure: NodeFailure) -> Obstacle:
    reasons = reason.in_order(failure.reasons)
    rules = failure.rules_in_words()
    return Obstacle(failure.host, reasons, failure.short, failure.constraints, failure.missing_ports, rules)


class Obstacles:
    """The obstacles of many apps on the same hosts. Apps of one size share those of the hosts that break no rule."""

    def __init__(self, matcher: Matcher) -> None:
        self._matcher = matcher
        self._by_size: dict[object, list[Obstacle]] = {}

    def _apart_from_rules(self, app: App) -> list[Obstacle]:
        key = tuple(app.amounts.items()), app.free_cache_key(), app.rules.exemptions, full_quota_reasons(app)
        if key not in self._by_size:
            failures = self._matcher.failures_on(app, dict.fromkeys(range(len(self._matcher.hosts)), 0))
            self._by_size[key] = [
                Obstacle(each.host, reason.in_order(each.reasons), each.short, (), ()) for each in failures
            ]
        return self._by_size[key]

    def of(self, app: App) -> list[Obstacle]:
        obstacles = list(self._apart_from_rules(app))
        # Hosts that fail alike differ only in their names, their shortfalls and their ports.
        examples: dict[object, Obstacle] = {}
        for index, broken in self._matcher.broken_rules(app).items():
            plain = obstacles[index]
            like = examples.get((broken, plain.reasons))
            if like is None or reason.PORTS in like.reasons:
                [failure] = self._matcher.failures_on(app, {index: broken})
                like = examples[broken, plain.reasons] = obstacle_of(failure)
            obstacles[index] = Obstacle(
                plain.hostname, like.reasons, plain.shortfalls, like.constraints, like.missing_ports, like.rules
            )
        return obstacles
