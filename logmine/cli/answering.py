"""What the commands that give an answer share: collecting the events, and writing the answer."""

import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from logmine.answers.clusters import Clusters
from logmine.cli.options import Options
from logmine.cli.run import Run
from logmine.cli.stderr import spinner
from logmine.model.diagnosis import Answer, Diagnosis
from logmine.model.events import EVENT_TYPES, Event, to_json
from logmine.model.filters import Filter
from logmine.model.plans import Headroom
from logmine.outputs.forms import sealed_text
from logmine.outputs.own_files import is_stream
from logmine.outputs.sink import Sink
from logmine.run_report import RunReport

if TYPE_CHECKING:
    from rich.console import RenderableType

_SHOWN_FAILURES = 5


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
        """Return a doubt for each input that fails."""
        return list(map(self.report.failure_of, self.report.failing())) or self.report.failures[:_SHOWN_FAILURES]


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
