"""Decides which alerts fire. One is resolved only when the input shows that its reason is gone."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from logmine.answers.clusters import AnyCluster, Clusters, Present, is_overdue
from logmine.answers.endings import is_over
from logmine.answers.why import Diagnosed, is_shown
from logmine.decoding.reading import kind_of
from logmine.model.causes import WaitCause
from logmine.model.diagnosis import AppDiagnosis
from logmine.model.filters import Filter
from logmine.model.time import NEVER, SECOND, Instant, instant, instant_at
from logmine.model.words import visible
from logmine.run_report import RunReport
from logmine.schedulers.registry import SCHEDULERS
from logmine.service.alertmanager import Alertmanager
from logmine.service.alerts import BLIND, STUCK, Alert, Key, as_unconfirmed, blind_alert, stuck_alert
from logmine.service.blindness import Blindness, ByLabel

# An election of a leader makes an input fail for less than this.
_BLIND_AFTER_SECONDS = 120.0
# A wait can seem over for a moment, as between the two steps of a deploy.
_OVER_FOR_SECONDS = 10.0
# It can seem so for longer between two back-offs, and while a scheduler that was away fills its queue again.
_LONG_OVER_FOR_SECONDS = 120.0
_COMES_BACK = (WaitCause.BACKOFF.key, WaitCause.CRASH_LOOP.key)
# Old lines are being replayed while they gain so much on the clock in so short a time. A log that lags gains nothing.
_REPLAY_GAIN_SECONDS, _REPLAY_SECONDS = 10.0, 5.0
_CLOSING_SECONDS = 2.0


class AlertSettings(NamedTuple):
    after_seconds: float
    # The value of the label `cluster` where the events name none.
    cluster: str
    wanted: Filter


class Alerter:
    def __init__(self, settings: AlertSettings, report: RunReport, alertmanagers: Sequence[Alertmanager]) -> None:
        self._settings, self._report, self._alertmanagers = settings, report, alertmanagers
        self._blindness = Blindness(report, settings.cluster, min(settings.after_seconds, _BLIND_AFTER_SECONDS))
        self._firing: dict[Key, Alert] = {}
        # Since when the reason of each firing alert has been shown to be gone.
        self._over_since: dict[Key, Instant] = {}
        # When each cluster's server last failed, or knew no node.
        self._away_at: dict[str, Instant] = {}
        # How far the events of each label are behind the clock, and when they last gained on it.
        self._lags: dict[str, tuple[int, Instant]] = {}
        # The URL of the live page, once it is served.
        self.page: str | None = None

    def update(self, diagnosed: Sequence[Diagnosed], clusters: Clusters, present: Present) -> None:
        """Fire and resolve alerts by a new diagnosis. Nothing is decided while old input is still being read."""
        if not present.is_followed:
            # This already shows whether each Alertmanager can be reached.
            self._send([])
            return
        wanted = clusters.resolved(self._settings.wanted)
        by_label: defaultdict[str, list[Diagnosed]] = defaultdict(list)
        for each in diagnosed:
            by_label[self._label(each.cluster)].append(each)
        blindness = self._blindness.causes(by_label, clusters, present)
        self._adopt({*by_label, self._settings.cluster}, wanted, present.time)
        replaying = {label for label, own in by_label.items() if self._is_replaying(label, own, present)}
        for label in (label for label in by_label if label not in replaying):
            for app in self._alerting_apps(label, by_label[label], label in blindness, wanted):
                self._fire_for(app, label, by_label[label], present.time)
        for label in (label for label in blindness if label not in replaying):
            if due := [cause.text for cause in blindness[label] if cause.is_due]:
                self._fire(blind_alert(label, due, self.page, present.time))
        self._away_at |= {
            self._label(each.cluster): present.time for each in diagnosed if _is_away(each.cluster, present)
        }
        over = [key for key, alert in self._firing.items() if _is_gone(alert, by_label, blindness, present)]
        self._send(self._resolve(over, present.time))

    def close(self, why_stopped: str | None) -> None:
        """Deliver what is unsent, if that is quick, and leave every alert firing. A stop with a reason is blindness."""
        if why_stopped:
            causes = [*self._report.failures, f"logmine has stopped, since {why_stopped}"]
            self._fire(blind_alert(self._settings.cluster, causes, None, instant_at(time.time_ns())))
            self._send([])
        deadline = time.monotonic() + _CLOSING_SECONDS
        for each in self._alertmanagers:
            each.wait_until_sent(deadline)

    def _send(self, resolved: list[Alert]) -> None:
        for each in self._alertmanagers:
            each.send([*self._firing.values(), *resolved])

    def _label(self, cluster: AnyCluster) -> str:
        """Return a cluster's label. Of several contexts that are read, each is a cluster of its own."""
        contexts = (name for name in cluster.sources if kind_of(name) == "cluster")
        return visible(cluster.name or min(contexts, default=self._settings.cluster))

    def _is_replaying(self, label: str, diagnosed: Sequence[Diagnosed], present: Present) -> bool:
        """Return whether old events of a cluster are still coming. A slow pipe pauses long before it is at its end."""
        overdue = [each.cluster for each in diagnosed if is_overdue(each.cluster, present)]
        lag = max((present.time - each.coverage.last_seen for each in overdue), default=0)
        known, since = self._lags.get(label, (lag, present.time))
        if known - lag > _REPLAY_GAIN_SECONDS * SECOND:
            known, since = lag, present.time
        self._lags[label] = max(known, lag), since
        return bool(overdue) and present.time - since < _REPLAY_SECONDS * SECOND

    def _alerting_apps(
        self, label: str, diagnosed: Sequence[Diagnosed], is_blind: bool, wanted: Filter
    ) -> Iterator[AppDiagnosis]:
        for app in (app for each in diagnosed for app in each.apps if app.is_in_trouble):
            is_firing = _key_of(app, label) in self._firing
            is_late = app.is_stuck and (app.waited_seconds or 0) > self._settings.after_seconds
            # An input that goes on, and shows the app no more, gives no reason to wake anyone.
            is_last_known = app.is_confirmed or is_blind
            # Rejections whose possible apps are all known need no alert, since each of those apps has its own.
            is_covered = app.app_id is None and app.app_candidates_complete
            if is_firing or (is_late and is_last_known and not is_covered and is_shown(app, wanted)):
                yield app

    def _fire_for(self, app: AppDiagnosis, label: str, diagnosed: Sequence[Diagnosed], now: Instant) -> None:
        since = min(instant(app.waiting_since) or now.later(-(app.waited_seconds or 0)), now)
        known = self._firing.get(_key_of(app, label))
        groups = (other for each in diagnosed for other in each.apps if app.cause == WaitCause.UNATTRIBUTED.key)
        unnamed = [each for each in groups if each.is_stuck and app.app_id in each.app_candidates]
        self._fire(stuck_alert(app, label, self.page, known.since if known else since, unnamed))

    def _fire(self, alert: Alert) -> None:
        """Fire an alert, or update its annotations. Other labels would make it a second alert."""
        known = self._firing.get(alert.key)
        self._firing[alert.key] = replace(known, annotations=alert.annotations) if known else alert

    def _resolve(self, over: Sequence[Key], now: Instant) -> list[Alert]:
        """Return, resolved, those of these alerts whose reason has been gone for long enough."""
        self._over_since = {key: self._over_since.get(key, now) for key in over}
        keys = {key for key, since in self._over_since.items() if now - since >= self._patience(key, since) * SECOND}
        # An earlier run may have given an app other labels.
        ended = [*map(self._firing.pop, keys), *(alert for alert in self._earlier_alerts() if alert.key in keys)]
        return [replace(alert, resolved_at=max(now, alert.since)) for alert in ended]

    def _patience(self, key: Key, over_since: Instant) -> float:
        """Return for how many seconds an alert's reason must stay gone."""
        was_away = over_since - self._away_at.get(key[1], NEVER) < _LONG_OVER_FOR_SECONDS * SECOND
        may_come_back = key[0] == STUCK and (was_away or self._firing[key].annotations.get("cause") in _COMES_BACK)
        return min(self._settings.after_seconds, _LONG_OVER_FOR_SECONDS if may_come_back else _OVER_FOR_SECONDS)

    def _earlier_alerts(self) -> list[Alert]:
        return [alert for each in self._alertmanagers for alert in each.earlier_alerts()]

    def _adopt(self, labels: Collection[str], wanted: Filter, now: Instant) -> None:
        """Take over the alerts that an earlier run has left for these clusters, so that they can be resolved."""
        for alert in self._earlier_alerts():
            name, cluster, _, app = alert.key
            if cluster in labels and (name == BLIND or app.startswith("unnamed") or wanted.has_app(app)):
                self._firing.setdefault(alert.key, as_unconfirmed(alert, now))


def _is_away(cluster: AnyCluster, present: Present) -> bool:
    """Return whether a cluster's server fails, or is one that lists its nodes and knows none, as after a restart."""
    if not present.servers_of(cluster):
        return False
    lists_nodes = not SCHEDULERS[cluster.scheduler].terms.has_offers
    return not present.has_working_server(cluster) or (lists_nodes and not cluster.state.hosts())


def _key_of(app: AppDiagnosis, label: str) -> Key:
    return STUCK, label, app.scheduler, visible(app.stable_name)


def _is_gone(alert: Alert, by_label: ByLabel, blind: Collection[str], present: Present) -> bool:
    """Return whether the input shows that the reason of an alert is gone."""
    name, label, scheduler, app = alert.key
    if name == BLIND:
        return label not in blind
    own = [each for each in by_label.get(label, ()) if each.cluster.scheduler == scheduler]
    return bool(own) and all(is_over(app, alert.since, each, present) for each in own)
