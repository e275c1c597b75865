"""The output of `logmine why`: takes in events, and shows the diagnosis at the end or as it changes."""

import gc
import sys
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from logmine.answers.capacity import headroom
from logmine.answers.clusters import LIVE, Clusters, Present, present_of
from logmine.answers.outages import Failure, Outages
from logmine.answers.why import Diagnosed, diagnose_each, open_lengths, overdue, summarise
from logmine.cli.answering import Collector, answer_bytes, write_page
from logmine.cli.run import Run
from logmine.cluster.state import Detail, Retention
from logmine.decoding.reading import SERVER_KINDS, kind_of
from logmine.model.diagnosis import Diagnosis
from logmine.model.events import Event
from logmine.model.filters import Filter
from logmine.model.plans import Headroom
from logmine.model.time import NEVER, Instant, instant_at
from logmine.outputs.text_file import TextFile, split_compression

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

STILL_READING = "the input is still being read"
_REDRAW_SECONDS = 1.0
# A busy input never pauses, and must still be shown.
_LONGEST_WITHOUT_REDRAW = 5.0


class Views(Struct, frozen=True):
    output: str
    as_json: bool
    html: Path | None
    shown: Filter
    verbose: bool = False
    # Apps were asked for by name, so each is shown with its fixes.
    in_detail: bool = False
    fail_after: float | None = None

    @property
    def is_overview(self) -> bool:
        """Whether there are several apps, of which only the verdict and the best fix are shown."""
        return not (self.as_json or self.html or self.verbose) and self.shown == Filter(self.shown.types)


class WhyView(Collector):
    """`live`: the input is followed. A pipe that stays open counts too, if a terminal can redraw."""

    def __init__(self, views: Views, run: Run, at: Instant, live: bool, is_complete: bool) -> None:
        super().__init__(run.report, Clusters(at, (LIVE if live else Retention())._replace(is_complete=is_complete)))
        self._views = views
        self._live = live
        self._run = run
        self._screen: Live | None = None
        self._printed: object = None
        self.present = Present()
        self._outages = Outages()
        # The number of log records so far, and when it last grew.
        self._records, self._logged_at = 0, NEVER
        # A followed answer in JSON is a line for each change. In words, a file shows the latest.
        compression = split_compression(views.output)[1]
        self._updates = TextFile(views.output, "answer", None, compression) if live and views.as_json else None
        self._due = time.monotonic() + _REDRAW_SECONDS
        self.redraws = views.output == "-" and not views.as_json and sys.stdout.isatty()
        self.diagnosis = Diagnosis(as_of=None, apps=[])
        self.diagnosed: list[Diagnosed] = []
        # Called after each update of a live view, with whether all of the input so far has been read.
        self.on_update: Callable[[bool], object] = lambda caught_up: None

    def write(self, events: list[Event]) -> None:
        super().write(events)
        if self._records != self.report.totals.log_records:
            self._records = self.report.totals.log_records
            self._logged_at = instant_at(time.time_ns()) if self._run.is_up_to_date else NEVER
        late_by, caught_up = time.monotonic() - self._due, self._run.is_up_to_date
        updating = self._live or self._screen
        is_due = caught_up and late_by > 0 and (updating or self.redraws)
        if is_due or (updating and late_by > _LONGEST_WITHOUT_REDRAW):
            started = time.monotonic()
            self._update(caught_up)
            self._due = time.monotonic() + max(_REDRAW_SECONDS, 5 * (time.monotonic() - started))

    def close(self) -> None:
        if self._screen:
            self._screen.stop()
            self._screen = None

    def finish(self, read_all: bool) -> None:
        # After a failure, an empty report would claim that nothing waits.
        if read_all or self.diagnosis.apps:
            self._print()
        if self._updates:
            with closing(self._updates):
                self._updates.finish(read_all)

    def headroom(self) -> Headroom:
        return headroom(self.clusters, self.present)

    def conclude(self, as_of_now: bool) -> None:
        in_full = self._live or as_of_now or bool(self._screen) or not self._views.is_overview
        self.present = present_of(self.report, as_of_now)
        if as_of_now:
            outages = self._outages.update(self.clusters.all(is_final=False), self.present, self._failing_inputs())
            self.present = self.present._replace(outages=outages, logged_at=self._logged_at)
        self.diagnosed = diagnose_each(self.clusters, self.present, Detail(in_full=in_full))
        self.diagnosis = summarise(self.diagnosed, self.clusters, self.present, self._views.shown)
        self.diagnosis.cannot_tell[:0] = self.failures()
        if (limit := self._views.fail_after) is not None and not overdue(self.diagnosis, limit):
            self.diagnosis.cannot_tell += open_lengths(self.diagnosis, limit)

    def _failing_inputs(self) -> list[Failure]:
        return [
            Failure(name, since, is_server=kind_of(name) in SERVER_KINDS, loses_lines=kind_of(name) == "path")
            for name, since in self.report.failing().items()
        ]

    def _update(self, caught_up: bool) -> None:
        if self._live:
            self.clusters.forget_the_long_gone()
        self.conclude(caught_up)
        if not caught_up:
            self.diagnosis.cannot_tell.append(STILL_READING)
        if self.redraws:
            self._redraw()
        # Elsewhere a new report is worth its lines only if more than the clock has moved.
        apps = [(a.cluster, a.name, a.state, a.cause, a.rejections, len(a.fixes)) for a in self.diagnosis.apps]
        if self._live and (gist := (apps, self.diagnosis.cannot_tell)) != self._printed:
            self._printed = gist
            (self._write_page if self.redraws else self._print)()
        self.on_update(caught_up)
        # The last answer is garbage with cycles, and so few objects are made otherwise that it would pile up.
        gc.collect()

    def _rendered(self) -> "RenderableType":
        from logmine.views.terminal import render

        return render(self.diagnosis, self._views.in_detail, self._views.verbose)

    def _redraw(self) -> None:
        from rich.live import Live

        from logmine.views.terminal import render_live

        if self._screen is None:
            self._screen = Live(auto_refresh=False, transient=True)
            self._screen.start()
        shown = render_live(self.diagnosis, self._views.in_detail, self._views.verbose)
        self._screen.update(shown, refresh=True)

    def _write_page(self) -> None:
        if self._views.html:
            write_page(self._run, self._views.html, self.diagnosis, self.headroom())

    def _print(self) -> None:
        self._write_page()
        output, render = self._views.output, None if self._views.as_json else self._rendered
        if str(self._views.html) == output == "-":
            return
        data = answer_bytes(self.diagnosis, output, render, self._live)
        if self._updates:
            self._updates.write(b"".join(data))
            self._updates.go_live()
        else:
            self._run.write_result(output, "answer", data)
