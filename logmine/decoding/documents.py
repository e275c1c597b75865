"""From one JSON document, whoever wrote it, to events."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
import orjson

from logmine.errors import InputError
from logmine.logs.patterns import lazy_pattern
from logmine.logs.shippers.replies import error_in
from logmine.model.events import EVENT_TYPES, INCOMPLETE, AnyEvent, Event, Source, from_json, notice
from logmine.model.time import format_time, to_nanoseconds
from logmine.run_report import RunReport
from logmine.schedulers.base import ReaderState
from logmine.schedulers.registry import SCHEDULERS
from logmine.schedulers.shared.grammar import Unreadable

_WITH_OFFSET = lazy_pattern(r"[\d-]{10}[T ][\d:.]+(?:Z|[+-]\d\d(?::?\d\d)?)")

_UNFINISHED = "the batch that wrote these parts did not finish; run it again"


def is_event(document: object) -> bool:
    return isinstance(document, dict) and document.keys() >= {"schema", "type", "id"}


class UnknownDocument(InputError):
    """The JSON is no scheduler's."""


class BrokenJson(InputError):
    def __init__(self, error: orjson.JSONDecodeError) -> None:
        super().__init__(f"the JSON is broken ({error.msg})")
        self.lines_before = error.lineno - 1


def load(raw: bytes | str) -> Any:
    try:
        return orjson.loads(raw if isinstance(raw, str) else raw.decode(errors="replace"))
    except orjson.JSONDecodeError as error:
        raise BrokenJson(error) from None


@contextmanager
def unexpected_shapes() -> Iterator[None]:
    try:
        yield
    except msgspec.ValidationError as error:
        raise InputError(f"the JSON has an unexpected shape ({error})") from None
    except msgspec.DecodeError as error:
        raise InputError(f"the JSON is broken ({error})") from None
    except Unreadable:
        raise InputError("the JSON has resources in a form that logmine does not know") from None


def read_document(document: Any, source: Source, reader_state: ReaderState, report: RunReport) -> list[Event]:
    """Return a document's events. InputError says what is wrong, and the caller adds where."""
    items = document if isinstance(document, list) else [document]
    report.notices.clear()
    with unexpected_shapes():
        if items and all(map(is_event, items)):
            events: list[Event] | None = _saved_events(items)
        elif isinstance(document, dict) and document.get("format") == "logmine-batch":
            events = [] if document.get("complete") else [notice(INCOMPLETE, source, message=_UNFINISHED)]
        else:
            results = (each.read_document(document, source, reader_state, report) for each in SCHEDULERS.values())
            events = next((each for each in results if each is not None), None)
    if events is None:
        raise UnknownDocument(_describe_unknown(items[0]))
    report.totals.documents += 1
    return report.with_notices(events)


def read_event(text: bytes | str, source: Source, report: RunReport) -> list[Event]:
    """Decode one line of a file of events, or one message of a topic."""
    try:
        return [from_json(text)]
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError):
        pass
    try:
        document = load(text)
        if is_event(document):
            return read_document(document, Source(source.input), {}, report)
        raise InputError("this is not a logmine event")
    except InputError as error:
        # The text itself is left out: a foreign message can hold anything.
        return [report.unreadable(source, str(error))]


def _saved_events(items: list[dict[str, Any]]) -> list[Event]:
    if any(type(item["schema"]) is int and item["schema"] > 1 for item in items):
        raise InputError("the event has a newer schema than this logmine reads; upgrade logmine")
    return [msgspec.convert(_in_utc(item), AnyEvent) for item in items if item["type"] in EVENT_TYPES]


def _in_utc(value: Any, key: str = "") -> Any:
    """Respell all times in UTC, since a database or a script may have changed them."""
    if isinstance(value, dict):
        return {name: _in_utc(each, name) for name, each in value.items()}
    is_time = isinstance(value, str) and (key in ("time", "start") or key.endswith("_at"))
    if not is_time or not _WITH_OFFSET.fullmatch(value) or (nanoseconds := to_nanoseconds(value)) is None:
        return value
    return format_time(nanoseconds, 9 if re.search(r"\.\d{7}", value) or nanoseconds % 10**6 else 3)


def _describe_unknown(document: Any) -> str:
    keys = document.keys() if isinstance(document, dict) else set()
    if keys >= {"schema", "apps"}:
        return "this is a report of `logmine why --json` or `logmine fit --json`, not events"
    if "message" in keys and (len(keys) <= 3 or document.get("kind") == "Status"):
        return f"the JSON is a server's error reply: {str(document['message'])[:200]}"
    if error := error_in(document):
        return f"the JSON is a server's error reply: {error[:200]}"
    known = ", ".join(each.reads for each in SCHEDULERS.values())
    return f"the JSON is of an unknown kind; logmine reads {known}, logs in a shipper's JSON and its own events"
