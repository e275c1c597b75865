"""The output of `logmine why`: takes in events, and shows the diagnosis at the end or as it changes."""

import gc
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from logmine.answers.capacity import headroom
from logmine.answers.clusters import LIVE, Clusters, Present, present_of
from logmine.answers.why import diagnose, open_lengths, overdue
from logmine.cli.options import Options
from logmine.cli.run import Run
from logmine.cli.stderr import spinner
from logmine.cluster.state import Detail, Retention
from logmine.model.diagnosis import Answer, Diagnosis
from logmine.model.events import EVENT_TYPES, Event, to_json
from logmine.model.filters import Filter
from logmine.model.plans import Headroom
from logmine.model.time import SECOND, Instant, clock, format_time
from logmine.outputs.forms import sealed_text
from logmine.outputs.own_files import is_stream
from logmine.outputs.sink import Sink
from logmine.outputs.text_file import TextFile, split_compression
from logmine.run_report import RunReport

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

_SHOWN_FAILURES = 5
_REDRAW_SECONDS = 1.0
# A busy input never pauses, and must still be shown.
_LONGEST_WITHOUT_REDRAW = 5.0


def answer_bytes(
    answer: Answer, output: str, render: "Callable[[], RenderableType] | None", live: bool
) -> Iterable[bytes]:
    """Return the answer as `render` shows it, or else as JSON."""
    if not render:
        return [answer.to_json() + b"\n"] if live else _indented(answer)
    from logmine.views.widgets import as_text

    text = as_text(render(), in_colour=output == "-" and sys.stdout.isatty()).encode()
    if not is_stream(output):
        return [sealed_text(text)]
    return [text + b"\n" if live else text]


def _indented(answer: Answer) -> Iterator[bytes]:
    """App by app, since the whole of it can be hundreds of megabytes."""
    if not (isinstance(answer, Diagnosis) and answer.apps):
        yield msgspec.json.format(answer.to_json()) + b"\n"
        return
    before, opening, after = msgspec.json.format(replace(answer, apps=[]).to_json()).partition(b'"apps": [')
    for index, app in enumerate(answer.apps):
        lines = b"\n" + msgspec.json.format(to_json(app))
        yield (b"," if index else before + opening) + lines.replace(b"\n", b"\n    ")
    yield b"\n  " + after + b"\n"


def print_answer(run: Run, answer: Answer, output: str, render: "Callable[[], RenderableType] | None") -> None:
    run.write_result(output, "answer", answer_bytes(answer, output, render, live=False))


def write_page(run: Run, path: Path, diagnosis: Diagnosis, room: Headroom, opens_on: str = "") -> None:
    from logmine.views.page import render_page

    run.write_result(str(path), "page", [render_page(diagnosis, room, opens_on=opens_on).encode()])


class Collector(Sink):
    """Keeps what an answer needs of the events."""

    def __init__(self, report: RunReport, clusters: Clusters) -> None:
        self.report = report
        self.clusters = clusters

    def write(self, events: list[Event]) -> None:
        warned = self.clusters.mixed.warning
        self.clusters.add(events)
        if (warning := self.clusters.mixed.warning) and not warned:
            self.report.warn("leaders", warning)

    def failures(self) -> list[str]:
        """Return a doubt for each input that fails. One that has stopped is as old as its last read."""
        said = []
        for name, noticed in self.report.failing().items():
            health = self.report.health[name]
            since = clock(format_time(int((health.read_at or noticed) * SECOND)))
            said.append(f"{name} has been failing since {since} ({health.cause})")
        return said or self.report.failures[:_SHOWN_FAILURES]


def collect(
    options: Options, tasks_of: Sequence[str] | None, html: Path | None = None, clusters: Clusters | None = None
) -> tuple[Run, Collector]:
    """Read inputs that end, and exit if there is nothing to answer from."""
    options.check_answer_files(html)
    run = Run(options, Filter(EVENT_TYPES), tasks_of)
    collector = Collector(run.report, clusters or Clusters())
    run.execute(lambda: [collector], shows_bar=True)
    if run.stopping() or not run.has_result:
        sys.exit(run.conclude(advises=False) or 130)
    return run, collector


@contextmanager
def working(options: Options) -> Iterator[None]:
    """While an answer is worked out there is nothing to drain, so the first signal ends the run."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    with spinner("working out the answer", not options.quiet):
        yield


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
        self._present = Present()
        # A followed answer in JSON is a line for each change. In words, a file shows the latest.
        compression = split_compression(views.output)[1]
        self._updates = TextFile(views.output, "answer", None, compression) if live and views.as_json else None
        self._due = time.monotonic() + _REDRAW_SECONDS
        self.redraws = views.output == "-" and not views.as_json and sys.stdout.isatty()
        self.diagnosis = Diagnosis(as_of=None, apps=[])
        # Called after each update of a live view, with whether all of the input so far has been read.
        self.on_update: Callable[[bool], object] = lambda caught_up: None

    def write(self, events: list[Event]) -> None:
        super().write(events)
        late_by, caught_up = time.monotonic() - self._due, self._run.caught_up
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
        return headroom(self.clusters, self._present)

    def conclude(self, as_of_now: bool) -> None:
        in_full = self._live or as_of_now or bool(self._screen) or not self._views.is_overview
        self._present = present_of(self.report, as_of_now)
        self.diagnosis = diagnose(self.clusters, self._present, Detail(in_full=in_full), self._views.shown)
        self.diagnosis.cannot_tell[:0] = self.failures()
        if (limit := self._views.fail_after) is not None and not overdue(self.diagnosis, limit):
            self.diagnosis.cannot_tell += open_lengths(self.diagnosis, limit)

    def _update(self, caught_up: bool) -> None:
        if self._live:
            self.clusters.forget_the_long_gone()
        self.conclude(caught_up)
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
