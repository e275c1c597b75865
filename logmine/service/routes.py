"""What `--listen` serves."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from http import HTTPStatus
from typing import NamedTuple

from prometheus_client import generate_latest

from logmine.decoding.decoder import QUIET_SECONDS
from logmine.model.diagnosis import Diagnosis
from logmine.model.plans import Headroom
from logmine.model.time import format_span
from logmine.model.words import visible, without_logins
from logmine.outputs.sink import Sink
from logmine.run_report import RunReport
from logmine.service.metrics import Metrics
from logmine.service.server import Reply
from logmine.views.page import Live, render_page

# An output that blocks, such as a pipe that nobody reads, tells of no failure itself.
_STUCK_SECONDS = 60
_REPLAY_SECONDS = 180
_STANDSTILL_SECONDS = 300
_METRICS = "text/plain; version=0.0.4; charset=utf-8"


class _Answer(NamedTuple):
    diagnosis: Diagnosis
    room: Headroom | None
    is_reading: bool


class Service:
    def __init__(self, report: RunReport, sinks: Callable[[], Sequence[Sink]]) -> None:
        self._report = report
        self._sinks = sinks
        self.metrics = Metrics(report, sinks)
        self.writing_since: float | None = None
        # When an input other than a topic last gave an event. An old log that is being played again is no failure.
        self.fed_at = -math.inf
        # When the reading last went round, which it does several times a second even if nothing comes.
        self.turned_at = self._published_at = self._reading_at = time.monotonic()
        self.url = ""
        self.routes = {
            "/metrics": lambda: Reply(generate_latest(self.metrics), _METRICS),
            "/healthz": self._health,
            "/livez": self._liveness,
        }
        self._answer: _Answer | None = None
        self._page: tuple[object, bytes] = None, b""
        self._rendering = threading.Lock()

    def publish(self, diagnosis: Diagnosis, room: Headroom | None, is_reading: bool) -> None:
        """Serve this answer, which is not changed afterwards. While it `is_reading`, it may be of the past."""
        now = self._published_at = time.monotonic()
        if is_reading:
            self._reading_at = now
        # The last attempts of a log become events only after a quiet moment.
        is_settled = now - self._reading_at > 2 * QUIET_SECONDS
        self._answer, self.metrics.diagnosis = _Answer(diagnosis, room, not is_settled), diagnosis
        as_json = cache(diagnosis.to_json)
        self.routes |= {"/": self._html, "/why.json": partial(self._json, as_json)}

    def _json(self, as_json: Callable[[], bytes]) -> Reply:
        with self._rendering:
            return Reply(as_json(), "application/json")

    def _health(self) -> Reply:
        causes = [
            f"input {name}: failing for {format_span(time.time() - health.failing_since)}: {health.cause}"
            for name, health in self._report.health.copy().items()
            if health.failing_since
        ]
        causes += [
            f"{each.name}: no sign of life since {each.time}"
            for each in (self._answer.diagnosis.signs_of_life if self._answer else ())
            if each.is_overdue and time.monotonic() - self.fed_at > _REPLAY_SECONDS
        ]
        causes += [f"delivery: {sink.trouble}" for sink in self._sinks() if sink.trouble]
        if not causes and (since := self.writing_since) and time.monotonic() - since > _STUCK_SECONDS:
            causes.append(f"delivery: the output has taken nothing for {format_span(time.monotonic() - since)}")
        causes += [f"alerts: {each.trouble}" for each in self.metrics.alertmanagers if each.trouble]
        return _verdict(causes or self._standstill())

    def _liveness(self) -> Reply:
        return _verdict(self._standstill())

    def _standstill(self) -> list[str]:
        seconds = time.monotonic() - self.turned_at
        return [f"the reading has stood still for {format_span(seconds)}"] if seconds > _STANDSTILL_SECONDS else []

    def _html(self) -> Reply:
        """Made once for each diagnosis, however many ask."""
        with self._rendering:
            if (answer := self._answer) and answer is not self._page[0]:
                self._page = answer, render_page(answer.diagnosis, answer.room, Live(answer.is_reading)).encode()
            return Reply(self._page[1], "text/html; charset=utf-8", age=int(time.monotonic() - self._published_at))


def _verdict(causes: list[str]) -> Reply:
    body = "".join(f"{visible(without_logins(line))}\n" for line in causes or ["ok"]).encode()
    return Reply(body, status=HTTPStatus.SERVICE_UNAVAILABLE if causes else HTTPStatus.OK)
