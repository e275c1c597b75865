"""Takes the log entry out of one record of a shipper, by the table."""

import re
from collections.abc import Iterator
from datetime import tzinfo
from hashlib import blake2b
from typing import Any

import orjson
from msgspec import Struct

from logmine.cache import BoundedCache
from logmine.logs.envelopes import READ_AT, read_envelope, shipped_origin, shipped_prefix
from logmine.logs.layouts import LOGSTASH_KEYS, logstash_record
from logmine.logs.patterns import lazy_pattern
from logmine.logs.shippers.field_paths import FieldPath, Record, all_values, first_value, paths_in
from logmine.logs.shippers.table import (
    LINE_LABEL_WORDS,
    NO_FIELDS,
    PARTIAL_FLAGS,
    PATHS,
    SCHEDULER_KEYS,
    STORE_WRAPPERS,
    STRUCTURED,
    WRAPPERS,
    WRITER_PATHS,
    Fields,
)
from logmine.logs.shippers.times import EARLIEST, read_time
from logmine.model.time import SECOND

# Stands in for a journal entry whose MESSAGE journalctl left out, so that the framer can warn with a line number.
OMITTED_MESSAGE = "[null blob data]"
# That of Marathon, of Akka or of klog.
LOG_HEADER = lazy_pattern(
    r"\[\d{4}-\d\d-\d\d \d\d:\d\d:\d\d[,.]\d{3}\] |\] \[akka://|[IWEF]\d{4} \d\d:\d\d:\d\d\.\d{6} "
)
LOG_TEXT = lazy_pattern(rf"{LOG_HEADER.pattern}|\d nodes are available")

_DEEPEST = 6
_LONGEST_STREAM = 170
_DOCKER_KEYS = {"log", "stream", "time", "attrs"}
_EVENT_KEYS = {"schema", "type", "id"}
# What rotation adds to a file's name. Any other number, as in `master-1.log` or `10.0.0.1.log`, names a writer.
_ROTATION = lazy_pattern(
    r"""(?x)
    (?: [._-]20\d\d[._-]?(?:0\d|1[0-2])[._-]?[0-3]\d                    # a date,
        (?:[T_-]\d\d(?:[.-]?\d\d){1,4})? (?:\.\d{1,3})?                 # with a time or a count
        (?=(?:\.log)?(?:\.gz)?$)
      | (?<=\.log)[._-]\d+ (?=(?:\.gz)?$)
      | (?:(?<=syslog)|(?<=messages)|(?<=stdout|stderr)|(?<=\.out|\.err|\.txt)|(?<=\.json))\.\d+ (?=(?:\.gz)?$)
    )
    """
)
_SCHEDULER_MESSAGE = lazy_pattern(r"Unable to schedule |Successfully bound pod to node|pod \S+ is bound successfully")
_SYSLOG_TAG = lazy_pattern(r"(.*)\[(\d+)\]:?")
_PLAIN_PATH = lazy_pattern(r"[\w@.$ -]{1,100}")


class Entry(Struct, gc=False):
    """One message, and what its shipper says of it."""

    message: str
    time: int | None = None
    # The time is that of the writing. A shipper's own is often that of the reading, which can be hours later.
    is_exact: bool = False
    host: Any = None
    stream: Any = None
    pid: Any = None
    namespace: Any = None
    # The names of its pod, its container and the like.
    writer: tuple[Any, ...] = ()
    order: int | None = None
    # The line goes on in the next entry.
    is_partial: bool = False
    is_from_store: bool = False
    is_search_hit: bool = False

    @property
    def origin(self) -> str:
        return _ORIGINS[self.host, self.stream, self.pid, self.namespace, self.writer]

    def as_line(self) -> str:
        """Return the entry as one line for the framer. Newlines become `#012`, as rsyslog writes them."""
        message = self.message
        if "\n" in message or "\r" in message or "\0" in message:
            message = _one_line(message)
        time = self.time
        if time and not self.is_exact:
            time -= time % SECOND
        key = time, self.is_exact, self.is_partial, self.host, self.stream, self.pid, self.namespace, self.writer
        return _PREFIXES[key] + message


def _without_rotation(name: str) -> str:
    """Return the name of the live file, which has the same writer as a rotated one."""
    return _ROTATION.sub("", name).removesuffix(".gz") if "/" in name or ".log" in name else name


def _origin(key: tuple[Any, ...]) -> str:
    host, stream, pid, namespace = (None if each in (None, "-") else str(each) for each in key[:4])
    if host and host.startswith("/"):
        host = None
    if stream and (tagged := _SYSLOG_TAG.fullmatch(stream)):
        stream, pid = tagged[1], pid or tagged[2]
    names = [_without_rotation(str(name)) for name in key[4] if name != key[1]]
    stream = stream and _without_rotation(stream)
    if names or len(stream or "") > _LONGEST_STREAM:
        # A prefix has little room, and the names only have to differ.
        stream = blake2b(ascii((stream, names)).encode(), digest_size=8).hexdigest()
    if namespace:
        stream = f"namespace={namespace},{stream}"
    return shipped_origin(host, stream, pid)


def _prefix(key: tuple[Any, ...]) -> str:
    time, is_exact, is_partial = key[:3]
    if not time or time < EARLIEST:
        stamp = "-"
    elif is_exact:
        stamp = f"{time // SECOND}.{time % SECOND // 1000:06}"
    else:
        stamp = f"{READ_AT}{time // SECOND}"
    return shipped_prefix(stamp, _ORIGINS[key[3:]], is_partial)


_ORIGINS = BoundedCache(_origin, weigh=lambda key: len(str(key)))
_PREFIXES = BoundedCache(_prefix, weigh=lambda key: len(str(key)))


def _names_writer(label: str) -> bool:
    return LINE_LABEL_WORDS.isdisjoint(re.split(r"[\W_]+", label.lower()))


_NAMES_WRITER = BoundedCache(_names_writer)


def _writer_labels(labels: Any, line: str) -> tuple[str, ...]:
    """Return those of Loki's labels that name the writer. A query's `| json` makes labels of the line's own keys."""
    if type(labels) is not dict:
        return ()
    names = [name for name in labels if _NAMES_WRITER[name]]
    if line[:1] == "{":
        names = [name for name in names if f'"{name}":' not in line]
    return tuple([f"{name}={labels[name]}" for name in sorted(names)])


def _one_line(message: str) -> str:
    first, *others = message.replace("\0", "").rstrip("\r\n").replace("\r", "").split("\n")
    # A multi-line rule over a syslog file leaves each line its own prefix.
    if others and read_envelope(first).stamp and read_envelope(others[0]).stamp:
        others = [line[read_envelope(line).end :] for line in others]
    return "#012".join([first, *others])


def _as_order(value: str | float) -> int | None:
    # Kibana groups the digits.
    digits = re.sub(r"[,\s]", "", str(value)).removesuffix(".0")
    return int(digits) if digits.isdecimal() and len(digits) < 19 else None


class _Shape:
    """The rows of the table that apply to records with one set of keys."""

    def __init__(self, keys: tuple[str, ...], fields: Fields) -> None:
        def paths(name: str) -> list[FieldPath]:
            given = getattr(fields, name, None)
            return paths_in(keys, [given] if given else PATHS[name])

        present = set(keys)
        self.message, self.time, self.host, self.pid = map(paths, ("message", "time", "host", "pid"))
        self.stream, self.namespace, self.order = map(paths, ("stream", "namespace", "order"))
        self.wrappers = [key for key in WRAPPERS if key in present]
        self.is_structured = any(each <= present for each in STRUCTURED)
        self.may_be_scheduler = present >= SCHEDULER_KEYS
        self.is_logstash = present >= LOGSTASH_KEYS
        self.is_docker = {"log", "time", "stream"} <= present <= _DOCKER_KEYS
        # Docker's own file has nothing but its stream.
        self.writer = [] if self.is_docker else paths_in(keys, WRITER_PATHS)
        self.is_journal = "__REALTIME_TIMESTAMP" in present
        self.is_from_store = not present.isdisjoint(STORE_WRAPPERS)
        self.has_labels = "labels" in present
        self.flag = next((key for key in PARTIAL_FLAGS if key in present), None)
        self.is_plain = not (self.is_logstash or self.is_docker or self.is_journal or self.flag)
        if "result" in present and not fields.order:
            # Splunk's offset counts the rows of the export.
            self.order = []
        if present >= _EVENT_KEYS:
            self.message, self.wrappers = [], []


class EntryReader:
    def __init__(self, fields: Fields = NO_FIELDS, zone: str | tzinfo | None = None) -> None:
        self._shapes: BoundedCache[tuple[str, ...], _Shape] = BoundedCache(
            lambda keys: _Shape(keys, fields), weigh=lambda keys: sum(map(len, keys))
        )
        self._times: BoundedCache[Any, int | None] = BoundedCache(
            lambda value: read_time(value, zone), weigh=lambda value: len(str(value))
        )

    def is_header(self, columns: list[str], is_first: bool) -> bool:
        """Say whether these are the columns of a log. Below a first line, prose could name a message alone."""
        shape = self._shapes[tuple(columns)]
        has_message = any(not below for _, below, _ in shape.message)
        return has_message and (is_first or bool(shape.time or shape.host))

    def read(self, record: Record, depth: int = 0) -> Entry | None:
        """Return the record's entry, or None if it has no message."""
        shape = self._shapes[tuple(record)]
        is_structured = shape.is_structured or (shape.may_be_scheduler and _SCHEDULER_MESSAGE.match(str(record["msg"])))
        message = _dump(record) if is_structured else first_value(record, shape.message, (str,), None)
        if message is None:
            entry = self._inner(record, shape, depth)
        elif message[:2] == '{"' and not is_structured:
            entry = self._nested(message, depth)
        else:
            entry = Entry(message)
        if entry is None:
            return None
        if entry.time is None and (value := first_value(record, shape.time)):
            entry.time, entry.is_exact = self._times[value], shape.is_journal or shape.is_docker
        if shape.host and entry.host is None:
            entry.host = first_value(record, shape.host)
        if shape.stream:
            # Docker's stream is only `stdout`, and the file around it tells the containers apart.
            entry.stream = (
                first_value(record, shape.stream) if entry.stream in (None, "stdout", "stderr") else entry.stream
            )
        if shape.writer and not is_structured:
            entry.writer += all_values(record, shape.writer)
        if shape.has_labels and not is_structured:
            entry.writer += _writer_labels(record["labels"], message or "")
        if shape.pid and entry.pid is None:
            entry.pid = first_value(record, shape.pid)
        if shape.namespace:
            entry.namespace = first_value(record, shape.namespace)
        if shape.order and entry.order is None and (order := first_value(record, shape.order)) is not None:
            entry.order = order if type(order) is int and 0 <= order < 2**63 else _as_order(order)
        if not shape.is_plain:
            _apply_layout(entry, record, shape)
        return entry

    def _inner(self, record: Record, shape: _Shape, depth: int) -> Entry | None:
        for key in shape.wrappers if depth < _DEEPEST else ():
            inner = record[key]
            if key == "_source" and type(inner) is type(record.get("fields")) is dict:
                # A search can ask for some keys of the source, and for others as fields.
                inner = record["fields"] | inner
            if type(inner) is dict and (entry := self.read(inner, depth + 1)):
                entry.is_from_store |= shape.is_from_store
                entry.is_search_hit |= "_source" in record or "_index" in record
                return entry
        if shape.is_journal:
            return Entry(OMITTED_MESSAGE if "MESSAGE" in record else "")
        return None

    def _nested(self, message: str, depth: int) -> Entry:
        """Read a message that is JSON again, such as a line of Docker's file that Filebeat has shipped."""
        try:
            inner = self.read(orjson.loads(message), depth + 1) if depth < _DEEPEST else None
        except orjson.JSONDecodeError:
            inner = None
        return inner or Entry(message)


def _dump(record: Record) -> str | None:
    try:
        return orjson.dumps(record).decode()
    except orjson.JSONEncodeError:
        return None


def _apply_layout(entry: Entry, record: Record, shape: _Shape) -> None:
    if shape.is_docker:
        entry.is_partial = not str(record["log"]).endswith("\n")
    elif shape.flag:
        entry.is_partial = record[shape.flag] == PARTIAL_FLAGS[shape.flag]
    elif shape.is_logstash and not LOG_HEADER.search(entry.message, 0, 100):
        entry.message, entry.is_exact, entry.stream = logstash_record(record), True, "logback"


def _texts(value: Any, path: str, depth: int = 0) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict) and depth < _DEEPEST:
        for key, each in value.items():
            yield from _texts(each, f"{path}.{key}" if path else str(key), depth + 1)
    elif isinstance(value, list) and depth < _DEEPEST:
        for each in value[:1000]:
            yield from _texts(each, path, depth + 1)


def field_advice(document: Any) -> str | None:
    """Return the --field to try, if a value in the document looks like a line of a log."""
    for path, text in _texts(document, ""):
        if LOG_TEXT.search(text, 0, 1000) and _PLAIN_PATH.fullmatch(path):
            flag = f"'message={path}'" if re.search("[ $]", path) else f"message={path}"
            return f"{path} looks like a log, so try --field {flag}"
    return None
