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
    _, as_of, apps = diagnosed
    if as_of.observed_until <= since:
        return False
    if own := [app for app in apps if visible(app.stable_name) == name]:
        return not any(app.is_in_trouble for app in own)
    return _is_shown_to_be_absent(name, since, diagnosed, present)


def _is_shown_to_be_absent(name: str, since: Instant, diagnosed: Diagnosed, present: Present) -> bool:
    """Return whether an app that the input does not mention would be in it if it waited."""
    cluster, as_of, apps = diagnosed
    if is_overdue(cluster, present) or cluster.state.why_nothing_is_listed(as_of) is not None:
        return False
    if any(app.is_stuck and app.app_id is None and not app.app_candidates_complete for app in apps):
        return False
    if any(cluster.state.doubts(apps, as_of, Filter(apps=(escape(name),)))):
        return False
    coverage = cluster.coverage
    watched_from = max(since, coverage.first_seen, *present.outages.get(cluster, ()))
    return as_of.is_current or coverage.observed_seconds(watched_from, as_of.now) >= _WATCHED_SECONDS
