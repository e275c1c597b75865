"""Log entries as bytes: in their release's layout, inside any envelope."""

import json
import struct
from datetime import UTC

from tests.simulator.cluster import version

_COLOURS = {"INFO": 34, "WARN": 31, "DEBUG": 39}


def layout(entry, zone=UTC):
    v, local = version(entry.release), entry.time.astimezone(zone)
    clock, milliseconds = f"{local:%H:%M:%S}", f"{local.microsecond // 1000:03}"
    if entry.from_actor and v < (0, 12):
        stamp = f"{local:%m/%d/%Y} {clock}.{milliseconds}"
        return f"[{entry.level}] [{stamp}] [{entry.thread}] [akka://marathon/user/a] {entry.message}"
    level = entry.level if v < (1, 4) else f"{entry.level:5}"
    if (1, 5) <= v < (1, 7, 149):
        level = f"\x1b[{_COLOURS[entry.level]}m{level}\x1b[0;39m"
    author = f"{entry.logger}:{47 if v < (0, 13) else entry.thread}"
    return f"[{local.date()} {clock},{milliseconds}] {level} {entry.message} ({author})"


def _escaped(text):
    return text.replace("\x1b", "#033").replace("\t", "#011").replace("\n", "#012")


def _each_line(prefix, escape=lambda text: text):
    def wrap(entry, text):
        start = prefix(entry, entry.time)
        return "".join(f"{start}{escape(line)}\n" for line in text.split("\n"))

    return wrap


def _tag(entry):
    return f"{entry.host} marathon[{entry.pid}]: "


def _traditional(time):
    return f"{time:%b} {time.day:2} {time:%H:%M:%S}"


def _indented(entry, text):
    prefix = f"{entry.time:%b %d %H:%M:%S} {_tag(entry)}"
    return prefix + text.replace("\n", "\n" + " " * len(prefix)) + "\n"


def journal_fields(entry, message):
    microseconds = round(entry.time.timestamp() * 1000) * 1000
    return {
        "__CURSOR": f"s=0;t={microseconds:x}",
        "__REALTIME_TIMESTAMP": str(microseconds),
        "__MONOTONIC_TIMESTAMP": str(microseconds % 10**11),
        "_BOOT_ID": "1" * 32,
        "_HOSTNAME": entry.host,
        "SYSLOG_IDENTIFIER": "marathon.sh",
        "_SYSTEMD_UNIT": "marathon.service",
        "_PID": str(entry.pid),
        "MESSAGE": message,
    }


def _journal_json(start="", split=True):
    def wrap(entry, text):
        messages = (list(part.encode()) if "\x1b" in part else part for part in (text.split("\n") if split else [text]))
        return "".join(f"{start}{json.dumps(journal_fields(entry, message))}\n" for message in messages)

    return wrap


def export_entry(entry, text):
    fields = journal_fields(entry, None)
    head = "".join(f"{key}={value}\n" for key, value in fields.items() if value).encode()
    return head + b"MESSAGE\n" + struct.pack("<Q", len(text.encode())) + text.encode() + b"\n\n"


def _chunks(text):
    """Container runtimes cut long lines."""
    for line in text.split("\n"):
        pieces = [line[start : start + 300] for start in range(0, len(line) or 1, 300)]
        yield from ((piece, number == len(pieces)) for number, piece in enumerate(pieces, 1))


def _docker(entry, text):
    time = f"{entry.time:%Y-%m-%dT%H:%M:%S.%f}000Z"
    return "".join(
        json.dumps({"log": piece + "\n" * last, "stream": "stdout", "time": time}) + "\n"
        for piece, last in _chunks(text)
    )


def _cri(entry, text):
    return "".join(
        f"{entry.time:%Y-%m-%dT%H:%M:%S.%f}000Z stdout {'PF'[last]} {piece}\n" for piece, last in _chunks(text)
    )


def _logstash(entry, text):
    stamp = entry.time.isoformat(timespec="milliseconds")
    thread = entry.thread if version(entry.release) >= (0, 13) else "47"
    fields = {
        "@timestamp": stamp,
        "message": entry.message,
        "logger_name": entry.logger,
        "thread_name": thread,
        "level": entry.level,
    }
    return json.dumps(fields) + "\n"


ENVELOPES = {
    "bare": _each_line(lambda e, t: ""),
    "syslog": _each_line(lambda e, t: f"{_traditional(t)} {_tag(e)}", _escaped),
    "syslog-no-pid": _each_line(lambda e, t: f"{_traditional(t)} {e.host} java: ", _escaped),
    "syslog-no-host": _each_line(lambda e, t: f"{_traditional(t)} marathon[{e.pid}]: "),
    "syslog-one-entry": lambda e, text: f"{_traditional(e.time)} {_tag(e)}{_escaped(text)}\n",
    "rfc3339": _each_line(lambda e, t: f"{t.isoformat(timespec='microseconds')} {_tag(e)}", _escaped),
    "rfc5424": _each_line(lambda e, t: f"<30>1 {t.isoformat()} {e.host} marathon {e.pid} - -  ", _escaped),
    "tag-only": _each_line(lambda e, t: f"marathon[{e.pid}]: "),
    "short-indented": _indented,
    "short-iso": _each_line(lambda e, t: f"{t:%Y-%m-%dT%H:%M:%S%z} {_tag(e)}"),
    "short-full": _each_line(lambda e, t: f"{t:%a %Y-%m-%d %H:%M:%S} UTC {e.host} marathon.service[{e.pid}]: "),
    "short-monotonic": _each_line(lambda e, t: f"[{t.timestamp() % 9999:12.6f}] {_tag(e)}"),
    "short-unix": _each_line(lambda e, t: f"{t.timestamp():.6f} {_tag(e)}"),
    "json": _journal_json(),
    "json-seq": _journal_json("\x1e", split=False),
    "export": export_entry,
    "docker": _docker,
    "cri": _cri,
    "docker-timestamps": _each_line(lambda e, t: f"{t:%Y-%m-%dT%H:%M:%S.%f}000Z "),
    "compose": _each_line(lambda e, t: "\x1b[36mmarathon_1  |\x1b[0m "),
    "supervisord": lambda e, text: "platform_1 | marathon stdout | " + text.replace("\n", "\nplatform_1 | ") + "\n",
    "dcos": _each_line(lambda e, t: f"{t:%Y-%m-%d %H:%M:%S.%f} +0000 UTC "),
    "dcos-short": _each_line(lambda e, t: f"{t:%Y-%m-%d %H:%M:%S}: "),
    "quoted": _each_line(lambda e, t: "> "),
    "logstash": _logstash,
}


def render(entries, envelope="syslog", zone=UTC):
    """`zone` is the JVM's; the envelope's clock is in UTC."""
    wrapped = (ENVELOPES[envelope](entry, layout(entry, zone)) for entry in entries)
    return b"".join(each if isinstance(each, bytes) else each.encode() for each in wrapped)
