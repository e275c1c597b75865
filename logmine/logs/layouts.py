"""Rewrites JSON envelopes and Marathon's rarer layouts as plain syslog text, line for line.

That leaves the framer one layout to know. Newlines inside an entry become `#012`, as rsyslog writes them.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any

import orjson
from stringzilla import contains

# Stands in for a journal entry whose MESSAGE journalctl left out, so that the framer can warn with a line number.
OMITTED_MESSAGE = "[null blob data]"

_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
# What web pages and mail programs make of a paste. Marathon writes such characters in its dumps as octal escapes.
_TYPOGRAPHY = {"\u00a0": " ", "\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"'}
_JSON_LINE = re.compile(r'\n[ \t\x1e\ufeff]*+(?:data: )?(\{ ?".*)')
_PREFIXED_LOGSTASH = re.compile(r'\{"@timestamp".*')
_AKKA = re.compile(
    r"\[(INFO|WARN|DEBUG|ERROR)(?:ING)?\] \[(\d\d)/(\d\d)/(\d{4}) (\d\d:\d\d:\d\d)\.(\d{3})\] "
    r"\[[^\]\n]{1,200}\] \[akka[^\]\n]{0,500}\] (.*)(\n?)"
)


def _one_line(text: str) -> str:
    return text.rstrip("\r\n").replace("\r", "").replace("\n", "#012")


def as_typed(text: str) -> str:
    for typeset, plain in () if text.isascii() else _TYPOGRAPHY.items():
        text = text.replace(typeset, plain)
    return _COLOUR.sub("", text) if "\x1b" in text else text


def _journal_text(value: Any) -> str:
    if isinstance(value, list):  # raw bytes, or the values of a field that was given twice
        if all(type(item) is int and 0 <= item < 256 for item in value):
            return bytes(value).decode(errors="replace")
        return _journal_text(value[-1])
    return OMITTED_MESSAGE if value is None else str(value)


def journal_line(entry: Mapping[str, Any]) -> str:
    def first(*names: str) -> str:
        return next((re.sub(r"[\s:\[\]]", "_", _journal_text(entry[name])) for name in names if entry.get(name)), "")

    if "MESSAGE" not in entry:
        return ""
    microseconds = first("__REALTIME_TIMESTAMP")
    stamp = f"{microseconds[:-6]}.{microseconds[-6:]}" if len(microseconds) >= 15 else "[0.000000]"
    host, tag, pid = first("_HOSTNAME"), first("SYSLOG_IDENTIFIER", "_COMM"), first("_PID", "SYSLOG_PID")
    message = _one_line(_journal_text(entry["MESSAGE"]))
    return f"{stamp} {host or '-'} {tag or 'unknown'}{f'[{pid}]' if pid else ''}: {message}"


def _docker_line(entry: Mapping[str, Any]) -> str:
    text = str(entry["log"])
    flag = "F" if text.endswith("\n") else "P"
    return _one_line(f"{entry['time']} {entry.get('stream', 'stdout')} {flag} {text}")


def _logstash_record(entry: Mapping[str, Any]) -> str:
    stamp = str(entry["@timestamp"])
    milliseconds = re.match(r"\.(\d{1,3})", stamp[19:])
    header = f"[{stamp[:10]} {stamp[11:19]},{milliseconds[1] if milliseconds else '':0<3}] {entry.get('level', 'INFO')}"
    return _one_line(f"{header} {entry['message']} ({entry['logger_name']}:{entry.get('thread_name', 0)})")


def _logstash_line(entry: Mapping[str, Any]) -> str:
    return _one_line(f"{entry['@timestamp']} {entry.get('HOSTNAME', '-')} marathon: {_logstash_record(entry)}")


_LOGSTASH_KEYS = {"@timestamp", "message", "logger_name"}
# A JSON envelope is known by its keys. To support another, add a row.
_JSON_ENVELOPES: tuple[tuple[set[str], Callable[[Mapping[str, Any]], str]], ...] = (
    ({"__REALTIME_TIMESTAMP"}, journal_line),
    ({"MESSAGE"}, journal_line),
    ({"log", "time"}, _docker_line),
    (_LOGSTASH_KEYS, _logstash_line),
)


def is_log_entry(document: object) -> bool:
    return isinstance(document, dict) and any(keys <= document.keys() for keys, _ in _JSON_ENVELOPES)


_TELLING_KEYS = [f'"{min(keys)}"' for keys, _ in _JSON_ENVELOPES]


def _may_hold_entries(text: str) -> bool:
    return any(contains(text, key) for key in _TELLING_KEYS)


def _load(text: str) -> dict[str, Any]:
    try:
        entry: dict[str, Any] = orjson.loads(text)
    except orjson.JSONDecodeError:
        return {}
    return entry


def _unwrap(match: re.Match[str]) -> str:
    entry = _load(match[1])
    for keys, rewrite in _JSON_ENVELOPES:
        if keys <= entry.keys():
            try:
                return "\n" + rewrite(entry)
            except RecursionError:
                break
    # Spoiling the header keeps a broken entry, escapes and all, from passing for a record with a strange prefix.
    return match[0] if entry or not _may_hold_entries(match[0]) else match[0].replace("] ", "]\t")


def _unwrap_logstash(match: re.Match[str]) -> str:
    entry = _load(match[0])
    return _logstash_record(entry) if entry.keys() >= _LOGSTASH_KEYS else match[0]


def _from_akka(match: re.Match[str]) -> str:
    level, month, day, year, clock, milliseconds, message, newline = match.groups()
    suffix = " (akka.actor:0)\n" if newline else ""
    return f"[{year}-{month}-{day} {clock},{milliseconds}] {level} {message.rstrip()}{suffix}"


def to_plain_layout(text: str) -> str:
    # Each rewriting is a slow pass, so a fast search comes first.
    if contains(text, '{"') or contains(text, '{ "'):
        if _may_hold_entries(text):
            text = _JSON_LINE.sub(_unwrap, "\n" + text)[1:]
        if contains(text, '{"@timestamp"'):
            text = _PREFIXED_LOGSTASH.sub(_unwrap_logstash, text)
    text = as_typed(text)
    return _AKKA.sub(_from_akka, text) if contains(text, "] [akka") else text
