"""Whether the input shows that a wait which was seen earlier, perhaps by another run, is over."""

from glob import escape

from logmine.answers.clusters import Present, is_overdue
from logmine.answers.why import Diagnosed
from logmine.model.filters import Filter
from logmine.model.time import Instant
from logmine.model.words import visible

# An app that still waited would show in this much of a log, even after the longest back-off.
_WATCHED_SECONDS = 3_600


def is_over(name: str, since: Instant, diagnosed: Diagnosed, present: Present) -> bool:
    """Return whether an app that has waited `since` then is shown to wait no more. `name` is as an alert has it."""
    cluster, as_of, apps = diagnosed
    own = [app for app in apps if visible(app.stable_name) == name]
    if as_of.observed_until <= since or any(app.is_in_trouble for app in own):
        return False
    # Such as that its controller has yet to make the pod that will wait next.
    if any(cluster.state.doubts(own or apps, as_of, Filter(apps=(escape(name),)))):
        return False
    return bool(own) or _would_show(since, diagnosed, present)


def _would_show(since: Instant, diagnosed: Diagnosed, present: Present) -> bool:
    """Return whether an app that the input does not mention would be in it if it waited."""
    cluster, as_of, apps = diagnosed
    if is_overdue(cluster, present) or cluster.state.why_nothing_is_listed(as_of) is not None:
        return False
    if any(app.is_stuck and app.app_id is None and not app.app_candidates_complete for app in apps):
        return False
    coverage = cluster.coverage
    watched_from = max(since, coverage.first_seen, *present.outages.get(cluster, ()))
    return as_of.is_current or coverage.observed_seconds(watched_from, as_of.now) >= _WATCHED_SECONDS
