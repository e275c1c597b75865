"""Kubernetes' Events as exporters keep them: one on each line, as JSON or logfmt, behind any prefix."""

import re
from typing import Any

import orjson

from logmine.model.events import Event, Source
from logmine.run_report import RunReport
from logmine.schedulers.base import ReaderState
from logmine.schedulers.kubernetes.read.objects import KubeObject
from logmine.schedulers.kubernetes.read.prefixes import STORED_EVENT
from logmine.schedulers.kubernetes.read.reader import ObjectReader
from logmine.schedulers.shared.lenient import convert

_PAIR = re.compile(r'(?<!\S)(\w+)=(?:"((?:[^"\\]|\\.)*)"|([^\s"]*)(?!\S))')
_LOGFMT_START = re.compile(r"(?<![^\s\x03])name=\S+ kind=")
# Alloy leaves the namespace to a label of Loki, which stands before the line.
_NAMESPACE = re.compile(r'\bnamespace="?([a-z0-9-]+)')
_CUT_OFF = "what may be an Event of Kubernetes is cut off"


def _from_alloy(keys: dict[str, Any], namespace: str | None, time: str | None) -> dict[str, Any]:
    count = str(keys.get("count"))
    return {
        # Each update of one Event names the same version of its object.
        "metadata": {"name": f"{keys['name']}.{keys.get('objectRV')}"},
        "involvedObject": {"kind": keys["kind"], "name": keys["name"], "namespace": keys.get("namespace", namespace)},
        "reason": keys["reason"],
        "message": keys["msg"],
        "count": int(count) if re.fullmatch(r"[0-9]{1,9}", count) else None,
        "lastTimestamp": time,
    }


def _from_opentelemetry(keys: dict[str, Any], time: str | None) -> dict[str, Any]:
    count = str(keys.get("k8s.event.count"))
    about = {name: keys.get(f"k8s.object.{name}") for name in ("kind", "name", "uid")}
    return {
        "metadata": {"name": keys.get("k8s.event.name"), "uid": keys.get("k8s.event.uid")},
        "involvedObject": about | {"namespace": keys.get("k8s.namespace.name")},
        "reason": keys["k8s.event.reason"],
        "message": keys.get("body"),
        "count": int(count) if re.fullmatch(r"[0-9]{1,9}", count) else None,
        "lastTimestamp": time,
    }


def _keys_of(line: str) -> tuple[dict[str, Any], str]:
    """Return the keys of a line, and what stands before them."""
    if logfmt := _LOGFMT_START.search(line):
        pairs = _PAIR.findall(line[logfmt.start() :])
        keys = {key: re.sub(r"\\(.)", r"\1", quoted) or bare for key, quoted, bare in pairs}
        return keys, line[: logfmt.start()]
    start = line.find('{"')
    try:
        document: dict[str, Any] = orjson.loads(line[start:]) if start >= 0 else {}
    except orjson.JSONDecodeError:
        return {}, ""
    # eventrouter wraps the Event, and so does a watch.
    inner = document.get("event") or document.get("object")
    return inner if isinstance(inner, dict) else document, line[:start]


def read_stored_event(
    line: str, time: str | None, source: Source, reader_state: ReaderState, report: RunReport
) -> list[Event]:
    """Return the events of a line. `time` is that of its prefix, for the forms that have none of their own."""
    keys, prefix = _keys_of(line)
    if "k8s.event.reason" in keys:
        keys = _from_opentelemetry(keys, time)
    elif keys.keys() >= {"kind", "name", "reason", "msg"}:
        namespace = _NAMESPACE.search(prefix)
        keys = _from_alloy(keys, namespace and namespace[1], time)
    elif "involvedObject" not in keys and "regarding" not in keys:
        is_event = "FailedScheduling" in line and STORED_EVENT.search(line) and '"items"' not in line
        return [report.unreadable(source, _CUT_OFF)] if is_event else []
    objects = convert([keys | {"kind": "Event"}], list[KubeObject], report.odd_entry(source), "$(Event)")
    return report.with_notices(ObjectReader(reader_state, source, report).read((each, None) for each in objects))
