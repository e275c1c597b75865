"""kube-scheduler's log, as klog's text or as JSON, behind any prefix."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any

import orjson
from msgspec.structs import replace

from logmine.model.events import Event, Placed, Rejection, Source
from logmine.model.time import find_zone, format_time
from logmine.run_report import RunReport
from logmine.schedulers.base import ReaderState, load_state
from logmine.schedulers.kubernetes.read.reader import NAME, KubernetesReaderState, event_keys, in_utc
from logmine.schedulers.kubernetes.read.specs import guessed_app
from logmine.schedulers.kubernetes.read.wording import COUNTED, leading_message, message_within
from logmine.schedulers.shared.filters import REFUSALS

_TELLS = re.compile(r"Unable to schedule |bound pod to node|is bound successfully")
_KLOG = re.compile(r"[IWEF](\d\d)(\d\d) (\d\d:\d\d:\d\d\.\d{3})\d* +(\d+) [\w.-]+:\d+\] (.*)")
_PAIR = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')
# Up to 1.19 the lines are sentences.
_UNABLE = re.compile(r"Unable to schedule (?P<pod>\S+): no fit: (?P<err>.*?)(?:; waiting|$)")
_BOUND = re.compile(r'pod (?P<pod>\S+) is bound successfully on node "?(?P<node>[^\s",]+)')
_DATED = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:?\d\d)")
_EPOCH = re.compile(r"\d{10}\.\d+(?= )")


def _events(
    pod: object, keys: Mapping[str, Any], time: str | None, stamp: object, source: Source, reader_state: ReaderState
) -> list[Event]:
    path = f"{pod.get('namespace')}/{pod.get('name')}" if isinstance(pod, dict) else str(pod)
    namespace, _, name = path.rpartition("/")
    known = load_state(reader_state, NAME, KubernetesReaderState).pods.get(f"{namespace}/{name}")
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


def _time(header: re.Match[str], prefix: str, zone: tzinfo, now: datetime) -> tuple[str | None, bool]:
    """And whether its year was guessed. A prefix that has a date outranks klog's stamp, which has no year or zone."""
    if dated := _DATED.search(prefix):
        return in_utc(dated[0]), False
    if seconds := _EPOCH.match(prefix):
        return format_time(round(float(seconds[0]) * 1000) * 10**6), False
    for year in range(now.year, now.year - 5, -1):
        with suppress(ValueError):
            moment = datetime.fromisoformat(f"{year}-{header[1]}-{header[2]}T{header[3]}").replace(tzinfo=zone)
            if moment <= now + timedelta(days=1):
                return in_utc(moment.isoformat()), True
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
    now, its_zone = datetime.now(UTC), UTC if zone is None else find_zone(zone)
    for number, each in enumerate(text.split("\n"), line + 1):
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
