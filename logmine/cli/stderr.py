"""Everything that is not data: warnings, the progress bar, the minutely status and the closing summary."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial

from logmine.model.filters import Filter
from logmine.model.time import SECOND, format_span, format_time, to_nanoseconds
from logmine.model.words import counted, visible, without_logins
from logmine.run_report import RunReport, Totals
from logmine.schedulers.registry import LOG_FORMAT

# Smaller inputs are done before a bar could be read.
_BAR_FROM_BYTES = 8 << 20
_NOUNS = ("rejection", "heartbeat", "backoff", "definition", "notice", "object", "message")


def say(text: str) -> None:
    with suppress(OSError):
        print(f"logmine: {visible(without_logins(text))}", file=sys.stderr, flush=True)


def say_warning(kind: str, text: str) -> None:
    say(f"{'error' if kind == 'failure' else 'warning'}: {text}")


@contextmanager
def _progress(wanted: bool, doing: str = "", total: int | None = None) -> Iterator[Callable[[int], object]]:
    if not (wanted and sys.stderr.isatty()):
        yield lambda count: None
        return
    from rich import progress
    from rich.console import Console

    bar = progress.BarColumn(), progress.DownloadColumn(), progress.TransferSpeedColumn()
    busy = progress.SpinnerColumn(), doing, progress.TimeElapsedColumn()
    columns = (*bar, progress.TimeRemainingColumn()) if total else busy
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as shown:
        yield partial(shown.advance, shown.add_task("", total=total))


def progress_bar(total_bytes: int, wanted: bool) -> AbstractContextManager[Callable[[int], object]]:
    return _progress(wanted and total_bytes >= _BAR_FROM_BYTES, total=total_bytes)


def spinner(doing: str, wanted: bool) -> AbstractContextManager[object]:
    return _progress(wanted, doing)


def status_line(report: RunReport, unacknowledged: int, caught_up: bool) -> str:
    totals = report.totals
    newest = to_nanoseconds(totals.newest)
    lag = "0s" if caught_up else "unknown" if newest is None else format_span(max(time.time() - newest / SECOND, 0))
    if failing := report.failing():
        name = min(failing, key=failing.__getitem__)
        lag = f"unknown ({name} has been failing since {format_time(int(failing[name] * SECOND))})"
    sent = counted(sum(totals.written.values()) - unacknowledged, "event")
    return f"lag {lag}, {sent} sent, {unacknowledged:,} unacknowledged, {totals.unreadable:,} unreadable"


def _by_type(counts: dict[str, int]) -> str:
    return ", ".join(counted(count, name) if name in _NOUNS else f"{count:,} {name}" for name, count in counts.items())


def summary(totals: Totals, wanted: Filter) -> list[str]:
    read = counted(totals.lines, "line")
    if totals.documents:
        read += f" ({counted(totals.documents, 'JSON document')})"
    events = _by_type(totals.written) or "no events"
    lines = [f"read {read}: {events}; {totals.truncated:,} truncated, {totals.unreadable:,} unreadable"]
    if not totals.written and not totals.failed_inputs:
        lines.append(_seen_instead(totals, wanted))
    return lines


def _seen_instead(totals: Totals, wanted: Filter) -> str:
    others = {name: count for name, count in totals.found.items() if name != "heartbeat"}
    if hidden := {name: count for name, count in totals.found.items() if name in wanted.types}:
        return f"the filters hid {_by_type(hidden)}"
    if others:
        return f"found only other event types ({_by_type(others)}); --type all writes them"
    if totals.log_records:
        return LOG_FORMAT.why_no_events(totals)
    if totals.unreadable:
        return "what could be read shows nothing; --unparsed FILE keeps the rest"
    if totals.documents:
        return "the JSON lists nothing that waits"
    if totals.cli_tables:
        return "no JSON was seen"
    if totals.lines:
        return LOG_FORMAT.why_no_events(totals)
    return "the input was empty, or held nothing new"
