"""The counts that a running logmine keeps for Prometheus. The reading writes them, and the server's threads read."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from logmine.answers.clusters import GONE_APP_SECONDS, LIVE
from logmine.answers.mixed_clusters import MixedClusterDetector
from logmine.cluster.recent_keys import RecentKeys
from logmine.model.diagnosis import Diagnosis
from logmine.model.events import Event, Heartbeat, Queued, Rejection
from logmine.model.reasons import charge_of
from logmine.model.time import NEVER, SECOND, Instant, instant, span_between
from logmine.outputs.sink import Sink
from logmine.run_report import RunReport
from logmine.service.alertmanager import Alertmanager

# Of each metric. Rejections past it are counted under OTHER, and of waiting apps the longest waits are kept.
MAX_SERIES = 5_000
OTHER = "(other)"
_SWEEP_SECONDS = 5
_LONGEST_LABEL = 200


class Metrics:
    def __init__(self, report: RunReport, sinks: Callable[[], Sequence[Sink]]) -> None:
        self._report = report
        self._sinks = sinks
        self._ids = RecentKeys(LIVE.window)
        self._mixed = MixedClusterDetector()
        self._rejections: dict[tuple[str, str, str], int] = {}
        # When each app was last heard of: by its cluster's events, and by this machine's clock.
        self._heard: dict[tuple[str, str], tuple[Instant, float]] = {}
        self._newest: dict[str, Instant] = {}
        self._last_offers: dict[str, Instant] = {}
        self._sweep_due = 0.0
        self.diagnosis: Diagnosis | None = None
        self.delivered = 0
        self.alertmanagers: Sequence[Alertmanager] = ()

    def add(self, events: list[Event]) -> None:
        now = time.monotonic()
        for event in events:
            cluster = event.cluster or ""
            if cluster not in self._newest and len(self._newest) >= MAX_SERIES:
                cluster = OTHER
            newest = self._newest[cluster] = max(self._newest.get(cluster, NEVER), event.at)
            if offered_at := _offer_time(event):
                self._last_offers[cluster] = max(self._last_offers.get(cluster, NEVER), offered_at)
            app = (event.app_id or "")[:_LONGEST_LABEL]
            if type(event) is Rejection and not self._ids.shift((cluster, event.id), 1):
                key = cluster, app, charge_of(event.reasons)
                if key not in self._rejections and len(self._rejections) >= MAX_SERIES - 1:
                    key = OTHER, OTHER, OTHER
                self._rejections[key] = self._rejections.get(key, 0) + 1
                self._heard[key[:2]] = newest, now
            elif app and (cluster, app) in self._heard:
                self._heard[cluster, app] = newest, now
        if self.diagnosis is None and not self._mixed.warning:
            self._mixed.add(events)
            if self._mixed.warning:
                self._report.warn("leaders", self._mixed.warning)
        if now > self._sweep_due:
            self._sweep(now)

    def _sweep(self, now: float) -> None:
        def is_gone(cluster: str, at: Instant, heard: float) -> bool:
            by_events = span_between(at, self._newest.get(cluster, NEVER)) or 0
            return max(by_events, now - heard) > GONE_APP_SECONDS

        apps = self.diagnosis.apps if self.diagnosis else ()
        stuck = {(app.cluster or "", app.app_id or "") for app in apps if app.is_stuck}
        self._heard = {key: heard for key, heard in self._heard.items() if key in stuck or not is_gone(key[0], *heard)}
        self._rejections = {key: count for key, count in self._rejections.items() if key[:2] in self._heard}
        self._sweep_due = now + _SWEEP_SECONDS

    def collect(self) -> Iterator[Metric]:
        """Yield every metric. Each dict is copied in one step, since the reading goes on meanwhile."""
        rejections = CounterMetricFamily(
            "logmine_rejections", "Rejections, by their first reason.", labels=["cluster", "app", "reason"]
        )
        for key, count in self._rejections.copy().items():
            rejections.add_metric(key, count)
        yield rejections
        offers = {(cluster,): at / SECOND for cluster, at in self._last_offers.copy().items()}
        yield _gauge(
            "last_offer_timestamp_seconds", "When the scheduler last dealt with an offer.", ["cluster"], offers
        )
        health = list(self._report.health.copy().items())[:MAX_SERIES]
        yield _gauge(
            "input_up", "0 while the input fails.", ["input"], {(n,): h.failing_since is None for n, h in health}
        )
        reads = {(name,): each.read_at for name, each in health}
        yield _gauge("input_last_read_timestamp_seconds", "When the input last answered.", ["input"], reads)
        totals, pending = self._report.totals, sum(sink.unacknowledged for sink in self._sinks())
        yield CounterMetricFamily("logmine_unreadable_records", "Records that could not be read.", totals.unreadable)
        yield CounterMetricFamily("logmine_events_delivered", "Events that the outputs have confirmed.", self.delivered)
        yield GaugeMetricFamily("logmine_events_pending", "Events that an output has yet to confirm.", pending)
        if up := {(each.name,): not each.trouble for each in self.alertmanagers}:
            yield _gauge("alertmanager_up", "0 while alerts cannot be delivered.", ["alertmanager"], up)
        if self.diagnosis:
            yield from _waiting(self.diagnosis)


def _offer_time(event: Event) -> Instant:
    if isinstance(event, Heartbeat):
        return instant(event.last_offer_at)
    if isinstance(event, Queued) and event.counters:
        return event.counters.last_offer
    return event.at if getattr(event, "offer_id", None) else NEVER


def _gauge(name: str, about: str, labels: list[str], values: Mapping[Any, float | None]) -> Metric:
    gauge = GaugeMetricFamily(f"logmine_{name}", about, labels=labels)
    for key, value in values.items():
        if value is not None:
            gauge.add_metric(key, value)
    return gauge


def _waiting(diagnosis: Diagnosis) -> Iterator[Metric]:
    """Yield the gauges of the waiting apps. Groups of unnamed rejections share the empty name."""
    seconds: dict[tuple[str, ...], float | None] = {}
    instances: Counter[tuple[str, ...]] = Counter()
    for app in [app for app in diagnosis.apps if app.is_stuck][:MAX_SERIES]:
        key = app.cluster or "", (app.app_id or "")[:_LONGEST_LABEL], app.cause
        seconds.setdefault(key, app.waited_seconds or 0.0)
        instances[key] += app.instances_waiting or 1
    signs = {(each.cluster or "", each.scheduler): instant(each.time) / SECOND for each in diagnosis.signs_of_life}
    yield _gauge(
        "last_sign_of_life_timestamp_seconds", "When the scheduler was last heard of.", ["cluster", "scheduler"], signs
    )
    labels = ["cluster", "app", "cause"]
    yield _gauge("app_waiting_seconds", "How long the app has waited, at least.", labels, seconds)
    yield _gauge("app_waiting_instances", "Instances that wait; 1 if their number is unknown.", labels, instances)
