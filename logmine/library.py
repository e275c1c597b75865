"""logmine from Python."""

import io
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, tzinfo
from itertools import chain, islice
from typing import IO, TYPE_CHECKING, Any, Literal, TypedDict, Unpack, overload

from logmine.decoding.decoder import Decoder, flushing_when_quiet
from logmine.decoding.reading import Inputs, Reading
from logmine.errors import InputError, SettingError
from logmine.inputs.items import Document, InputItem, Opened
from logmine.inputs.streams import as_stream, read_open_file
from logmine.logs.shippers.table import NO_FIELDS, Fields, read_fields
from logmine.model.events import ClusterObject, Definition, Event, Rejection, in_cluster
from logmine.model.filters import as_list, make_filter
from logmine.model.objects import UnknownWorkload
from logmine.model.time import NEVER, Instant, find_zone, parse_moment
from logmine.model.words import counted
from logmine.run_report import RunReport
from logmine.schedulers.registry import SCHEDULERS

if TYPE_CHECKING:
    from logmine.answers.clusters import Clusters, Present
    from logmine.model.diagnosis import Diagnosis
    from logmine.model.plans import Fit, Headroom
    from logmine.model.waits import WaitReport

Input = str | os.PathLike[str] | IO[Any] | Iterable[Any] | Mapping[str, Any]
Names = str | Iterable[str]
When = str | datetime | None
Zone = str | tzinfo | None
_BATCH = 1_000
_NAME = re.compile(r"[a-z0-9]+://\S+|[\w~./@-]*(?:/[\w.@-]*|\.\w{1,5})")
_TEXT = re.compile(r"\n|^\s*[\[{]|\d\d:\d\d:\d\d.* .* ")
_WHAT_TO_PASS = "pass a path or URL, a list of those, an open file, log text or its lines, or a JSON document as a dict"


class LogmineWarning(UserWarning):
    """A record could not be read, or an input was past a limit."""


class _ParseOptions(TypedDict, total=False):
    apps: Names
    reasons: Names
    since: When
    until: When
    timezone: Zone
    strict: bool
    cluster: str | None
    fields: Mapping[str, str] | None


@overload
def parse(
    source: Input, *, types: Literal["rejection"] = ..., **keys: Unpack[_ParseOptions]
) -> Iterator[Rejection]: ...
@overload
def parse(source: Input, *, types: Names, **keys: Unpack[_ParseOptions]) -> Iterator[Event]: ...
def parse(
    source: Input,
    *,
    types: Names = "rejection",
    apps: Names = (),
    reasons: Names = (),
    since: When = None,
    until: When = None,
    timezone: Zone = None,
    strict: bool = False,
    cluster: str | None = None,
    fields: Mapping[str, str] | None = None,
) -> Iterator[Event]:
    """Yield the events of paths or URLs, an open file, log text or its lines, or a JSON document.

    The options are the command's. Pass `types="all"` to feed `explain`. What the command warns of is a
    LogmineWarning. InputError comes after the events that could be read; with `strict`, also for unreadable records.
    """
    zone = None if timezone is None else find_zone(timezone)
    wanted = make_filter(types, apps, reasons, since, until, zone)
    batches = _batches(source, zone, strict, fields=read_fields((fields or {}).items()))
    return (event for batch in batches for event in in_cluster(wanted.apply(batch), cluster))


def explain(events: Iterable[Event], *, at: When = None, complete: bool = False) -> "Diagnosis":
    """Why each app waits, and what would start it. `to_dict()` of the result is what `why --json` prints."""
    from logmine.answers.why import diagnose

    moment = NEVER if at is None else parse_moment(at, find_zone(None))
    return diagnose(_clusters_of(events, _empty(moment, complete)))


def fit(
    source: Input,
    *,
    definition: Input | None = None,
    app: Names = (),
    without: Names = (),
    namespace: str | None = None,
    complete: bool = False,
    timezone: Zone = None,
    **settings: object,
) -> "Fit":
    """Say how many instances would fit. `source` is what `parse` takes, or events; `settings` are as in `--set`."""
    from logmine.answers.fit import fit_apps
    from logmine.answers.settings import read_settings

    named = make_filter(apps=app)
    pairs = [(key, text) for key, value in settings.items() for text in _texts(key, value)]
    if definition is None and not (named.apps or pairs or without):
        raise SettingError("say which app: pass definition=, app=, or settings such as cpus=2")
    changes, definitions = read_settings(pairs), [] if definition is None else read_definitions(definition)
    asked = [*(each.app_id for each in definitions if each.app_id), *named.apps]
    clusters, present = _read_all(source, timezone, ["*"] if without else asked, _empty(NEVER, complete))
    return fit_apps(clusters, present, definitions, named, changes, as_list(without), namespace)


def capacity(
    source: Input, *, by: str | None = None, without: Names = (), complete: bool = False, timezone: Zone = None
) -> "Headroom":
    """Say what is free, what is stranded, and what waiting apps lack. `source` is what `parse` takes, or events."""
    from logmine.answers.capacity import headroom

    return headroom(*_read_all(source, timezone, ["*"], _empty(NEVER, complete)), by, as_list(without))


def report(
    source: Input, *, apps: Names = (), since: When = None, until: When = None, timezone: Zone = None
) -> "WaitReport":
    """Who waited over a period, for how long, and why. `source` is what `parse` takes, or events."""
    from logmine.answers.history import History
    from logmine.answers.report import report_on

    history = History(make_filter(apps=apps, since=since, until=until, zone=timezone))
    return report_on(history, _read_all(source, timezone, None, history)[1], timezone)


def read_definitions(source: Input) -> list[Definition | ClusterObject]:
    """Return the parts of a manifest. Whatever is left out is an error, since the rest would then seem to fit."""
    events = [event for batch in _batches(source, None, strict=True, warns=False) for event in batch]
    definitions = [event for event in events if isinstance(event, Definition)]
    objects = [event for event in events if isinstance(event, ClusterObject)]
    if not (definitions or any(isinstance(each.facts, UnknownWorkload) for each in objects)):
        raise InputError("the definition holds no Marathon app or pod with an id, and no Kubernetes workload")
    by_name: dict[str | None, Definition] = {}
    for each in definitions:
        SCHEDULERS[each.scheduler].check(each)
        if by_name.setdefault(each.app_id, each).id != each.id:
            raise InputError(f"{each.source.input}: {each.app_id} is defined twice, and differently")
    return [*objects, *definitions]


def _texts(key: str, value: object) -> list[str]:
    if not isinstance(value, list | tuple):
        return [str(value)]
    if key == "constraint":
        return [each if isinstance(each, str) else ":".join(each) for each in value] or [""]
    return [",".join(map(str, value))]


def _empty(at: Instant = NEVER, complete: bool = False) -> "Clusters":
    from logmine.answers.clusters import Clusters
    from logmine.cluster.state import Retention

    return Clusters(at, Retention(is_complete=complete))


def _clusters_of(events: Iterable[Event], into: "Clusters | None" = None) -> "Clusters":
    clusters, events = into or _empty(), iter(events)
    while batch := list(islice(events, _BATCH)):
        if not isinstance(batch[0], Event):
            raise SettingError('explain takes events: pass it logmine.parse(source, types="all")')
        clusters.add(batch)
    return clusters


def _read_all(
    source: Input, timezone: Zone, apps: list[str] | None, into: "Clusters | None" = None
) -> tuple["Clusters", "Present"]:
    """Return the clusters of an input, and the present if a server was asked."""
    from logmine.answers.clusters import present_of

    report, zone = RunReport(), None if timezone is None else find_zone(timezone)
    clusters = _clusters_of(chain.from_iterable(_batches(source, zone, False, apps, report)), into=into)
    return clusters, present_of(report)


def _batches(
    source: Input,
    zone: tzinfo | None,
    strict: bool,
    tasks_of: list[str] | None = None,
    report: RunReport | None = None,
    warns: bool = True,
    fields: Fields = NO_FIELDS,
) -> Iterator[list[Event]]:
    failures = []

    def on_warning(kind: str, text: str) -> None:
        if kind == "failure" or not warns:
            failures.append(text)
        else:
            warnings.warn(text, LogmineWarning, stacklevel=2)

    report = report or RunReport()
    report.on_warning = on_warning
    content = _content_of(source)
    reader: Reading | Decoder
    if isinstance(content, list):
        reader = Reading(Inputs(content, zone, tasks_of=tasks_of, fields=fields), report)
        yield from reader.batches()
    else:
        reader = Decoder(zone, report, fields=fields)
        yield from (events for events, _ in flushing_when_quiet(reader, content))
    yield reader.flush()
    if failures:
        raise InputError("; ".join(failures))
    if strict and report.totals.unreadable:
        raise InputError(f"{counted(report.totals.unreadable, 'record')} could not be read")


def _is_name(text: object) -> bool:
    """Return whether a string names an input, and is not log text or JSON."""
    if not isinstance(text, str):
        return isinstance(text, os.PathLike)
    return "\n" not in text and (os.path.exists(text) or bool(_NAME.fullmatch(text)))  # noqa: PTH110


def _content_of(source: Any) -> list[str] | Iterator[InputItem]:
    """Return the names of inputs, or what was passed as if an input had yielded it."""
    name = getattr(source, "name", None)
    name = name if isinstance(name, str) else "-"
    if isinstance(source, os.PathLike) or (isinstance(source, str) and (_is_name(source) or not _TEXT.search(source))):
        return [os.fspath(source)]
    if isinstance(source, str | bytes | bytearray):
        source = io.BytesIO(source.encode(errors="replace") if isinstance(source, str) else source)
    if isinstance(source, io.BufferedIOBase | io.RawIOBase):
        return read_open_file(source, name)  # type: ignore[arg-type]
    if isinstance(source, Mapping):
        return iter([Document(name, dict(source))])
    if not isinstance(source, Iterable):
        raise SettingError(f"cannot read a {type(source).__name__}; {_WHAT_TO_PASS}")
    first = list(islice(items := iter(source), 1))
    items = chain(first, items)
    if first and _is_name(first[0]) and not isinstance(source, io.IOBase):
        if all(map(_is_name, listed := list(items))):
            return list(map(os.fspath, listed))
        items = iter(listed)
    if first and isinstance(first[0], Mapping):
        return iter([Document(name, list(items))])
    return as_stream(Opened(name), map(_as_line, items))


def _as_line(line: object) -> bytes:
    line = line.to_json() if isinstance(line, Event) else line
    line = line.encode(errors="replace") if isinstance(line, str) else line
    if not isinstance(line, bytes):
        raise SettingError(f"cannot read a {type(line).__name__} as a line; {_WHAT_TO_PASS}")
    return line if line.endswith(b"\n") else line + b"\n"
