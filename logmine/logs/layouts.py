"""Rewrites Marathon's rarer layouts as its usual one, line for line, so that the framer has one to know."""

import re
from collections.abc import Mapping
from typing import Any

import orjson
from stringzilla import contains

from logmine.logs.patterns import lazy_pattern

LOGSTASH_KEYS = {"@timestamp", "message", "logger_name"}

_COLOUR = lazy_pattern(r"\x1b\[[\d;]*[mK]")
# What web pages and mail programs make of a paste. Marathon writes such characters in its dumps as octal escapes.
_TYPOGRAPHY = {"\u00a0": " ", "\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"'}
_PREFIXED_LOGSTASH = lazy_pattern(r'\{"@timestamp".*')
_AKKA = lazy_pattern(
    r"\[(INFO|WARN|DEBUG|ERROR)(?:ING)?\] \[(\d\d)/(\d\d)/(\d{4}) (\d\d:\d\d:\d\d)\.(\d{3})\] "
    r"\[[^\]\n]{1,200}\] \[akka[^\]\n]{0,500}\] (.*)(\n?)"
)


def as_typed(text: str) -> str:
    for typeset, plain in () if text.isascii() else _TYPOGRAPHY.items():
        text = text.replace(typeset, plain)
    return _COLOUR.sub("", text) if "\x1b" in text else text


def logstash_record(entry: Mapping[str, Any]) -> str:
    """Return the record that Marathon wrote in its logstash layout."""
    stamp = str(entry["@timestamp"])
    milliseconds = re.match(r"\.(\d{1,3})", stamp[19:])
    header = f"[{stamp[:10]} {stamp[11:19]},{milliseconds[1] if milliseconds else '':0<3}] {entry.get('level', 'INFO')}"
    return f"{header} {entry['message']} ({entry['logger_name']}:{entry.get('thread_name', 0)})"


def _from_logstash(match: re.Match[str]) -> str:
    try:
        entry = orjson.loads(match[0])
    except orjson.JSONDecodeError:
        return match[0]
    if not entry.keys() >= LOGSTASH_KEYS:
        return match[0]
    return logstash_record(entry).replace("\r", "").replace("\n", "#012")


def _from_akka(match: re.Match[str]) -> str:
    level, month, day, year, clock, milliseconds, message, newline = match.groups()
    suffix = " (akka.actor:0)\n" if newline else ""
    return f"[{year}-{month}-{day} {clock},{milliseconds}] {level} {message.rstrip()}{suffix}"


def to_plain_layout(text: str, has_json: bool) -> str:
    # Each rewriting is a slow pass, so a fast search comes first.
    if has_json and contains(text, '{"@timestamp"'):
        text = _PREFIXED_LOGSTASH.sub(_from_logstash, text)
    text = as_typed(text)
    return _AKKA.sub(_from_akka, text) if contains(text, "] [akka") else text
