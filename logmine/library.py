"""logmine from Python."""

import io
import os
import warnings
from collections.abc import Iterable, Iterator
from datetime import datetime, tzinfo
from typing import IO, TYPE_CHECKING, Any

from logmine.decoding.decoder import Decoder, flushing_when_quiet
from logmine.decoding.reading import Inputs, Reading
from logmine.errors import InputError
from logmine.events import Event
from logmine.inputs.arrivals import Arrivals, Opened
from logmine.inputs.streams import as_stream, read_open_file
from logmine.support.filters import Filter, make_filter
from logmine.support.report import Report
from logmine.support.times import find_zone

if TYPE_CHECKING:
    from logmine.why.model import Diagnosis

Source = str | os.PathLike[str] | IO[Any] | Iterable[str] | Iterable[bytes]


class LogmineWarning(UserWarning):
    """A record could not be read, or an input was past a limit."""


def parse(
    source: Source,
    *,
    types: str | Iterable[str] = "rejection",
    apps: str | Iterable[str] = (),
    reasons: str | Iterable[str] = (),
    since: str | datetime | None = None,
    until: str | datetime | None = None,
    timezone: str | tzinfo | None = None,
    strict: bool = False,
) -> Iterator[Event]:
    """The events of a path or URL, an open file or an iterable of lines, as they are read.

    The options are the command's. Pass `types="all"` to feed `explain`. What the command warns of is a
    LogmineWarning. InputError comes after the events that could be read; with `strict`, also for unreadable records.
    """
    zone = None if timezone is None else find_zone(timezone)
    return _events(source, zone, make_filter(types, apps, reasons, since, until, zone), strict)


def explain(events: Iterable[Event]) -> "Diagnosis":
    """Why each app waits, and what would start it. `to_dict()` of the result is what `why --json` prints."""
    from logmine.why.diagnose import diagnose
    from logmine.why.history import History

    history = History()
    history.add(events)
    return diagnose(history)


def _events(source: Source, zone: tzinfo | None, wanted: Filter, strict: bool) -> Iterator[Event]:
    failures = []

    def on_warning(kind: str, text: str) -> None:
        if kind == "failure":
            failures.append(text)
        else:
            warnings.warn(text, LogmineWarning, stacklevel=2)

    report = Report(on_warning)
    reader: Reading | Decoder
    if isinstance(source, str | os.PathLike):
        reader = Reading(Inputs([os.fspath(source)], zone), report)
        batches = reader.batches()
    else:
        reader = Decoder(zone, report)
        batches = (events for events, _ in flushing_when_quiet(reader, _read_object(source)))
    for batch in batches:
        yield from wanted.apply(batch)
    yield from wanted.apply(reader.flush())
    if failures:
        raise InputError("; ".join(failures))
    if strict and report.tally.unreadable:
        raise InputError(f"{report.tally.unreadable} records were unreadable")


def _read_object(source: Any) -> Arrivals:
    name = getattr(source, "name", None)
    name = name if isinstance(name, str) else "-"
    if isinstance(source, bytes | bytearray):
        source = io.BytesIO(source)
    if isinstance(source, io.BufferedIOBase | io.RawIOBase):
        return read_open_file(source, name)  # type: ignore[arg-type]
    lines = (line if isinstance(line, bytes) else line.encode(errors="replace") for line in source)
    return as_stream(Opened(name), (line if line.endswith(b"\n") else line + b"\n" for line in lines))
