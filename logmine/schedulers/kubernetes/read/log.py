"""kube-scheduler's log, as klog's text or as JSON, behind any prefix."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any

import orjson
from msgspec.structs import replace
from stringzilla import contains

from logmine.logs.envelopes import READ_AT, SHIPPED
from logmine.model.events import Event, Placed, Rejection, Source
from logmine.model.time import find_zone, format_time
from logmine.run_report import RunReport
from logmine.schedulers.base import ReaderState, load_state
from logmine.schedulers.kubernetes.read.reader_state import NAME, KubernetesReaderState, event_keys, in_utc
from logmine.schedulers.kubernetes.read.specs import guessed_app
from logmine.schedulers.kubernetes.read.stored_events import read_stored_event
from logmine.schedulers.kubernetes.read.wording import COUNTED, leading_message, message_within
from logmine.schedulers.shared.filters import REFUSALS

_TELLS = re.compile(r"Unable to schedule |bound pod to node|is bound successfully")
_REASONS = ("FailedScheduling", "FailedCreate", "Successfully assigned", "Informational")
_MARKERS = ("nable to schedule ", "ound pod to node", "is bound successfully", *_REASONS)
_TELLS_OF_EVENT = re.compile(r'reason(?:": ?"|=)(?:FailedScheduling|FailedCreate|Scheduled|Informational)\b')
_LONGEST_STAMP = 80
_KLOG = re.compile(r"[IWEF](\d\d)(\d\d) (\d\d:\d\d:\d\d\.\d{3})\d* +(\d+) [\w.-]+:\d+\] (.*)")
_PAIR = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')
# Up to 1.19 the lines are sentences.
_UNABLE = re.compile(r"Unable to schedule (?P<pod>\S+): no fit: (?P<err>.*?)(?:; waiting|$)")
_BOUND = re.compile(r'pod (?P<pod>\S+) is bound successfully on node "?(?P<node>[^\s",]+)')
_DATED = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:?\d\d)")
_EPOCH = re.compile(rf"{SHIPPED}?(\d{{10}}\.\d+)(?= )")
_READ_AT = re.compile(rf"{SHIPPED}{READ_AT}(\d{{10}}) ")


def _events(
    pod: object, keys: Mapping[str, Any], time: str | None, stamp: object, source: Source, reader_state: ReaderState
) -> list[Event]:
    path = f"{pod.get('namespace')}/{pod.get('name')}" if isinstance(pod, dict) else str(pod)
    namespace, _, name = path.rpartition("/")
    # A log alone leaves no state, so its pieces can be read side by side.
    pods = load_state(reader_state, NAME, KubernetesReaderState).pods if NAME in reader_state else {}
    known = pods.get(f"{namespace}/{name}")
    app = known[0] if known else guessed_app(namespace, name)
    shared = event_keys(source, app, time, "log", stamp, f"{namespace}/{name}")
    if "err" in keys:
        inferred = () if known else ("app_id",)
        return [Rejection(pod=name, count=1, inferred=inferred, **REFUSALS[str(keys["err"])], **shared)]
    return [Placed(pod=name, hostname=str(keys["node"]), **shared)] if "node" in keys else []


def read_json_entry(entry: Any, source: Source, reader_state: ReaderState) -> list[Event]:
    if not (isinstance(entry, dict) and "pod" in entry and _TELLS.search(str(entry.get("msg")))):
        return []
    stamp = entry.get("ts")
    time = in_utc(stamp) if isinstance(stamp, str) else None
    if isinstance(stamp, int | float) and 0 < stamp < 1e14:
        # Some releases count seconds, and some milliseconds.
        time = format_time(round(stamp * (1000 if stamp < 1e11 else 1) * 1000) * 1000)
    return _events(entry["pod"], entry, time, stamp, source, reader_state)


def _time_of_prefix(prefix: str, is_any: bool = False) -> str | None:
    """Return the time that a prefix gives. With `is_any`, that at which a shipper read the line will do."""
    if seconds := _EPOCH.match(prefix) or (_READ_AT.match(prefix) if is_any else None):
        return format_time(round(float(seconds[1]) * 1000) * 10**6)
    dated = _DATED.search(prefix)
    return in_utc(dated[0]) if dated else None


def _time(header: re.Match[str], prefix: str, zone: tzinfo, now: datetime) -> tuple[str | None, bool]:
    """Return a line's time, and whether its year was guessed. klog's own stamp has no year or zone."""
    if time := _time_of_prefix(prefix):
        return time, False
    # A shipper can be hours late, so it gives only the year.
    read_at = _READ_AT.match(prefix)
    latest = datetime.fromtimestamp(int(read_at[1]), UTC) if read_at else now
    for year in range(latest.year + 1, latest.year - 5, -1):
        with suppress(ValueError):
            moment = datetime.fromisoformat(f"{year}-{header[1]}-{header[2]}T{header[3]}").replace(tzinfo=zone)
            if moment <= latest + timedelta(days=1):
                return in_utc(moment.isoformat()), not read_at
    return None, False


def _own_part(header: re.Match[str]) -> str:
    """Of a line that cannot be read, what is surely the scheduler's. A shipper can put annotations around it."""
    opening, found, rest = header[0].partition("no fit")
    message = message_within(rest, len(rest))
    return f"{opening}{found} {message.text}" if message else opening + found


def read_log(
    text: str, name: str, line: int, zone: str | tzinfo | None, reader_state: ReaderState, report: RunReport
) -> list[Event]:
    events: list[Event] = []
    if not any(contains(text, marker) for marker in _MARKERS):
        return events
    now, its_zone = datetime.now(UTC), UTC if zone is None else find_zone(zone)
    for number, each in enumerate(text.split("\n"), line + 1):
        if _TELLS_OF_EVENT.search(each):
            time = _time_of_prefix(each[:_LONGEST_STAMP], is_any=True)
            events += read_stored_event(each, time, Source(name, number), reader_state, report)
            continue
        if not _TELLS.search(each):
            continue
        if header := _KLOG.search(each):
            said, source = header[5].rstrip(), Source(name, number, pid=int(header[4][:9]))
            if sentence := _UNABLE.match(said) or _BOUND.match(said):
                keys = sentence.groupdict()
            else:
                keys = {key: re.sub(r"\\(.)", r"\1", value) for key, value in reversed(_PAIR.findall(said))}
            if COUNTED.match(keys.get("err", "")):
                # A line that was cut can run on into other text.
                keys["err"] = leading_message(keys["err"], len(keys["err"]), in_column=False).text
            time, is_guessed = _time(header, each[: header.start()], its_zone, now)
            if "pod" in keys and (found := _events(keys["pod"], keys, time, header[0][:21], source, reader_state)):
                events += [
                    replace(e, inferred=(*e.inferred, "time")) if is_guessed and isinstance(e, Rejection) else e
                    for e in found
                ]
            elif "no fit" in said:
                events.append(report.unreadable(source, "what may be a rejection is cut off", _own_part(header)))
        elif '"ts"' in each:
            with suppress(orjson.JSONDecodeError):
                events += read_json_entry(orjson.loads(each[each.find("{") :]), Source(name, number), reader_state)
    return events
