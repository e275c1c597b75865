"""What `--listen` serves."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from http import HTTPStatus

from prometheus_client import generate_latest

from logmine.model.diagnosis import Diagnosis
from logmine.model.plans import Headroom
from logmine.model.time import format_span
from logmine.model.words import visible
from logmine.outputs.sink import Sink
from logmine.run_report import RunReport
from logmine.service.metrics import Metrics
from logmine.service.server import Reply
from logmine.views.page import render_page

# An output that blocks, such as a pipe that nobody reads, tells of no failure itself.
_STUCK_SECONDS = 60
_REPLAY_SECONDS = 180
_METRICS = "text/plain; version=0.0.4; charset=utf-8"


class Service:
    def __init__(self, report: RunReport, sinks: Callable[[], Sequence[Sink]]) -> None:
        self._report = report
        self._sinks = sinks
        self.metrics = Metrics(report, sinks)
        self.writing_since: float | None = None
        # When an input other than a topic last gave an event. An old log that is being played again is no failure.
        self.fed_at = -math.inf
        self.routes = {"/metrics": lambda: Reply(generate_latest(self.metrics), _METRICS), "/healthz": self._health}
        self._answer: tuple[Diagnosis, Headroom | None] | None = None
        self._page: tuple[object, bytes] = None, b""
        self._rendering = threading.Lock()

    def publish(self, diagnosis: Diagnosis, room: Headroom | None) -> None:
        """Neither is changed afterwards."""
        self._answer, self.metrics.diagnosis = (diagnosis, room), diagnosis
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
            for each in (self._answer[0].signs_of_life if self._answer else ())
            if each.is_overdue and time.monotonic() - self.fed_at > _REPLAY_SECONDS
        ]
        causes += [f"delivery: {sink.trouble}" for sink in self._sinks() if sink.trouble]
        if not causes and (since := self.writing_since) and time.monotonic() - since > _STUCK_SECONDS:
            causes.append(f"delivery: the output has taken nothing for {format_span(time.monotonic() - since)}")
        body = "".join(f"{visible(line)}\n" for line in causes or ["ok"]).encode()
        return Reply(body, status=HTTPStatus.SERVICE_UNAVAILABLE if causes else HTTPStatus.OK)

    def _html(self) -> Reply:
        """Made once for each diagnosis, however many ask."""
        with self._rendering:
            if (answer := self._answer) and answer is not self._page[0]:
                self._page = answer, render_page(*answer, live=True).encode()
            return Reply(self._page[1], "text/html; charset=utf-8")
