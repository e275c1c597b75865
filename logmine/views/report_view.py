"""The output of `logmine why`: takes in events, and shows the diagnosis at the end or as it changes."""

import io
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from logmine.events import Event
from logmine.outputs.json_lines import TextFile
from logmine.outputs.sink import Sink
from logmine.support.files import replacing
from logmine.support.filters import Filter
from logmine.support.times import format_time
from logmine.why.diagnose import diagnose, narrowed
from logmine.why.history import History
from logmine.why.model import Diagnosis

if TYPE_CHECKING:
    from rich.live import Live

_REDRAW_SECONDS = 1.0
# A busy input never pauses, and must still be shown.
_LONGEST_WITHOUT_REDRAW = 5.0


class Views(Struct, frozen=True):
    output: str
    as_json: bool
    html: Path | None
    shown: Filter


class ReportView(Sink):
    """`live`: the input is followed. A pipe that stays open counts too, if a terminal can redraw."""

    def __init__(self, views: Views, live: bool, is_caught_up: Callable[[], bool]) -> None:
        self._views = views
        self._live = live
        self._is_caught_up = is_caught_up
        self._history = History()
        self._screen: Live | None = None
        self._printed: object = None
        self._due = time.monotonic() + _REDRAW_SECONDS
        self.redraws = views.output == "-" and not views.as_json and sys.stdout.isatty()
        self.diagnosis = Diagnosis(as_of=None, apps=[])
        # Called after each update of a live view, if all of the input so far has been read.
        self.on_update: Callable[[], object] = lambda: None

    def write(self, events: list[Event]) -> None:
        self._history.add(events)
        overdue, caught_up = time.monotonic() - self._due, self._is_caught_up()
        updating = self._live or self._screen
        if (caught_up and overdue > 0 and (updating or self.redraws)) or (
            updating and overdue > _LONGEST_WITHOUT_REDRAW
        ):
            started = time.monotonic()
            self._update(caught_up)
            self._due = time.monotonic() + max(_REDRAW_SECONDS, 5 * (time.monotonic() - started))

    def close(self) -> None:
        if self._screen:
            self._screen.stop()
            self._screen = None

    def finish(self, still_live: bool, read_all: bool) -> None:
        self._diagnose(self._live or still_live)
        # After a failure, an empty report would claim that nothing waits.
        if read_all or self.diagnosis.apps:
            self._print()

    def _diagnose(self, as_of_now: bool) -> None:
        now = format_time(time.time_ns()) if as_of_now else None
        self.diagnosis = narrowed(diagnose(self._history, now), self._views.shown)

    def _update(self, caught_up: bool) -> None:
        self._diagnose(caught_up)
        if self.redraws:
            self._redraw()
        # Elsewhere a new report is worth its lines only if more than the clock has moved.
        gist = [(app.name, app.state, app.cause, app.rejections, len(app.fixes)) for app in self.diagnosis.apps]
        if self._live and gist != self._printed:
            self._printed = gist
            (self._write_page if self.redraws else self._print)()
        if caught_up:
            self.on_update()

    def _redraw(self) -> None:
        from rich.live import Live

        from logmine.views.terminal import render

        if self._screen is None:
            self._screen = Live(auto_refresh=False, transient=True)
            self._screen.start()
        self._screen.update(render(self.diagnosis, bool(self._views.shown.apps)), refresh=True)

    def _write_page(self) -> None:
        if self._views.html:
            from logmine.views.page import render_page

            with replacing(self._views.html, durable=False) as file:
                file.write(render_page(self.diagnosis).encode())

    def _print(self) -> None:
        self._write_page()
        if self._views.as_json:
            compact = self.diagnosis.to_json()
            data = (compact if self._live else msgspec.json.format(compact)) + b"\n"
        else:
            data = self._as_text().encode()
        file = TextFile(self._views.output)
        try:
            file.write(data)
        finally:
            file.close()

    def _as_text(self) -> str:
        from rich.console import Console

        from logmine.views.terminal import render

        text = io.StringIO()
        console = Console(file=text, force_terminal=self.redraws, width=shutil.get_terminal_size().columns)
        console.print(render(self.diagnosis, bool(self._views.shown.apps)))
        return "".join(f"{line.rstrip()}\n" for line in text.getvalue().splitlines()) + "\n" * self._live
