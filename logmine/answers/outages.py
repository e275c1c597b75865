"""What a live run can no longer confirm, because an input has failed or its scheduler has fallen silent."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from logmine.answers.clusters import AnyCluster, Present, is_overdue
from logmine.cluster.coverage import AsOf
from logmine.cluster.state import Detail
from logmine.cluster.waits import mark_unconfirmed
from logmine.model.diagnosis import AppDiagnosis
from logmine.model.time import Instant, instant

# What was read just before a failure takes a moment to become events.
_SETTLING_SECONDS = 5
_KEPT_OUTAGES = 20


class Failure(NamedTuple):
    """Of one input, for as long as it lasts."""

    name: str
    # By this machine's clock.
    since: float
    # A server feeds only its own cluster. A log or a topic may feed any.
    is_server: bool
    # What was logged during the outage never comes. That is so for a file, and not for a topic.
    loses_lines: bool


class Outages:
    """Remembers how far each cluster's input had come when it failed."""

    def __init__(self) -> None:
        self._reached: dict[Failure, dict[AnyCluster, Instant]] = {}

    def update(
        self, clusters: Sequence[AnyCluster], present: Present, failures: Sequence[Failure]
    ) -> dict[AnyCluster, list[Instant]]:
        """Take note of the inputs that fail now, and return the outages for a `Present`."""
        for failure in failures:
            if failure not in self._reached or time.time() - failure.since < _SETTLING_SECONDS:
                self._reached[failure] = {
                    cluster: max(cluster.coverage.last_seen, present.last_answer(cluster))
                    for cluster in clusters
                    if not failure.is_server or failure.name in present.servers_of(cluster)
                }
        kept = [each for each in self._reached if each in failures or each.loses_lines][-_KEPT_OUTAGES:]
        self._reached = {each: self._reached[each] for each in kept}
        return {
            cluster: sorted({reached[cluster] for reached in self._reached.values() if cluster in reached})
            for cluster in clusters
            if not present.has_working_server(cluster)
        }


def as_last_confirmed(
    apps: list[AppDiagnosis], cluster: AnyCluster, as_of: AsOf, present: Present, detail: Detail
) -> list[AppDiagnosis]:
    """Return the apps, with each that has not been seen waiting since an outage as it was before that."""
    outages = list(present.outages.get(cluster, ()))
    if is_overdue(cluster, present):
        outages.append(as_of.now)
    earlier: dict[Instant, dict[str | None, AppDiagnosis]] = {as_of.now: {}}
    shown = []
    for app in apps:
        lost_at = next((at for at in outages if at >= _last_sign(app)), None)
        if lost_at and app.is_stuck and app.is_confirmed:
            if lost_at not in earlier:
                then = cluster.diagnose(as_of._replace(now=lost_at, is_current=False), detail)
                earlier[lost_at] = {each.app_id: each for each in then if each.is_stuck and each.is_confirmed}
            app = earlier[lost_at].get(app.app_id, app) if app.app_id else app
            mark_unconfirmed(app, lost_at.text)
        shown.append(app)
    return shown


def _last_sign(app: AppDiagnosis) -> Instant:
    """Return when the scheduler last said something that shows the app waiting."""
    return max(map(instant, (app.waiting_since, app.last_offer_at, *(cause.time for cause in app.causes))))
