"""Decides which alerts fire. One is resolved only when the input shows that its reason is gone."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from logmine.answers.clusters import AnyCluster, Clusters, Present, is_overdue
from logmine.answers.endings import is_over
from logmine.answers.why import Diagnosed, is_shown
from logmine.cluster.coverage import LONGEST_SILENCE
from logmine.model.diagnosis import AppDiagnosis
from logmine.model.filters import Filter
from logmine.model.time import SECOND, clock, instant_at
from logmine.model.words import visible
from logmine.run_report import RunReport
from logmine.schedulers.registry import SCHEDULERS, titles
from logmine.service.alertmanager import Alertmanager
from logmine.service.alerts import BLIND, STUCK, Alert, Key, blind_alert, stuck_alert

# An election of a leader makes an input fail for less than this.
_BLIND_AFTER_SECONDS = 120.0
_CLOSING_SECONDS = 2.0
_QUIET_SECONDS = LONGEST_SILENCE / SECOND


class AlertSettings(NamedTuple):
    after_seconds: float
    # The value of the label `cluster` where the events name none, and no server of theirs is read.
    cluster: str
    wanted: Filter


class _Blindness(NamedTuple):
    text: str
    # It has lasted long enough for an alert.
    is_due: bool


class Alerter:
    def __init__(self, settings: AlertSettings, report: RunReport, alertmanagers: Sequence[Alertmanager]) -> None:
        self._settings, self._report, self.alertmanagers = settings, report, alertmanagers
        self._firing: dict[Key, Alert] = {}
        self._started = time.time()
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
            by_label[self._label(each.cluster, present)].append(each)
        blindness = self._blindness(by_label, clusters, present)
        self._adopt({*by_label, *blindness, self._settings.cluster}, wanted)
        for label, own in by_label.items():
            for app in (app for each in own for app in each.apps if app.is_in_trouble):
                is_due = self._is_due(app) and is_shown(app, wanted)
                if is_due or (STUCK, label, app.scheduler, visible(app.stable_name)) in self._firing:
                    self._fire(stuck_alert(app, label, self.page, present.time))
        for label, causes in blindness.items():
            if due := [cause.text for cause in causes if cause.is_due]:
                self._fire(blind_alert(label, due, self.page, present.time))
        ended = [alert for alert in self._firing.values() if _has_ended(alert, by_label, blindness, present)]
        for alert in ended:
            del self._firing[alert.key]
        self._send([replace(alert, resolved_at=max(present.time, alert.since)) for alert in ended])

    def close(self, has_input_ended: bool) -> None:
        """Deliver what is unsent, if that is quick. Every alert is left firing."""
        if has_input_ended:
            causes = [*self._report.failures, "logmine has stopped, since its input has ended"]
            self._fire(blind_alert(self._settings.cluster, causes, None, instant_at(time.time_ns())))
            self._send([])
        deadline = time.monotonic() + _CLOSING_SECONDS
        for each in self.alertmanagers:
            each.wait_until_sent(deadline)

    def _send(self, resolved: list[Alert]) -> None:
        for each in self.alertmanagers:
            each.send([*self._firing.values(), *resolved])

    def _label(self, cluster: AnyCluster, present: Present) -> str:
        return visible(cluster.name or min(present.servers_of(cluster), default=self._settings.cluster))

    def _is_due(self, app: AppDiagnosis) -> bool:
        # Rejections whose possible apps are all known need no alert, since each of those apps has its own.
        is_covered = app.app_id is None and app.app_candidates_complete
        return app.is_stuck and (app.waited_seconds or 0) > self._settings.after_seconds and not is_covered

    def _fire(self, alert: Alert) -> None:
        """Fire an alert, or update its annotations. Other labels would make it a second alert."""
        known = self._firing.get(alert.key)
        self._firing[alert.key] = replace(known, annotations=alert.annotations) if known else alert

    def _adopt(self, labels: set[str], wanted: Filter) -> None:
        """Take over the alerts that an earlier run has left for these clusters, so that they can be resolved."""
        for alert in (alert for each in self.alertmanagers for alert in each.earlier_alerts()):
            name, cluster, _, app = alert.key
            if cluster in labels and (name == BLIND or (name == STUCK and wanted.has_app(app))):
                self._firing.setdefault(alert.key, alert)

    def _blindness(
        self, by_label: dict[str, list[Diagnosed]], clusters: Clusters, present: Present
    ) -> dict[str, list[_Blindness]]:
        """Return why logmine cannot see what waits, by the label of each cluster."""
        found: defaultdict[str, list[_Blindness]] = defaultdict(list)
        grace = min(self._settings.after_seconds, _BLIND_AFTER_SECONDS)
        labels = {name: label for label, own in by_label.items() for each in own for name in each.cluster.sources}
        for name, since in self._report.failing().items():
            cause = _Blindness(self._report.failure_of(name), time.time() - since > grace)
            found[labels.get(name, self._settings.cluster)].append(cause)
        # A quiet log may need this long to show anything.
        has_had_time = time.time() - self._started > (grace if self._report.totals.server_polls else _QUIET_SECONDS)
        if not by_label:
            found[self._settings.cluster].append(_Blindness(f"nothing in the input is from {titles()}", has_had_time))
        for label, own in by_label.items():
            found[label] += [_Blindness(said, True) for each in own for said in _silence(each.cluster, present)]
            found[label] += [_Blindness(said, has_had_time) for said in _lack_of_a_list(own, clusters)]
        return {label: causes for label, causes in found.items() if causes}


def _silence(cluster: AnyCluster, present: Present) -> Iterator[str]:
    if is_overdue(cluster, present):
        last = present.last_answer(cluster) or cluster.coverage.last_seen
        yield f"{SCHEDULERS[cluster.scheduler].title} has shown no sign of life since {clock(last.text)}"


def _lack_of_a_list(own: list[Diagnosed], clusters: Clusters) -> Iterator[str]:
    """Yield why no wait could ever show. The log of a scheduler that is merely idle would show the next one."""
    reasons = [each.cluster.state.why_nothing_is_listed(each.as_of) for each in own]
    if None in reasons or any(each.apps for each in own):
        return
    yield from clusters.incomplete_input_warnings()
    if not any(reasons):
        yield "nothing in the input lists what waits"


def _has_ended(
    alert: Alert, by_label: dict[str, list[Diagnosed]], blindness: dict[str, list[_Blindness]], present: Present
) -> bool:
    name, label, scheduler, app = alert.key
    if name == BLIND:
        return label not in blindness
    own = [each for each in by_label.get(label, ()) if each.cluster.scheduler == scheduler]
    return bool(own) and all(is_over(app, alert.since, each, present) for each in own)
