"""Tells logmine's outputs by their content. Data must have its form in every line, and prose carries a checksum."""

import re
import zlib
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain
from typing import Any, Literal, get_args

import msgspec
from msgspec import Raw

from logmine.model.events import EVENT_TYPES, AnyEvent
from logmine.outputs.csv_columns import COLUMNS

Kind = Literal["events", "answer", "page", "unparsed"]

_SIGNATURE = b"Written by logmine.\n"
_TEXT_SEAL = b"Checksum %08x\n" + _SIGNATURE
_PAGE_SEAL = b"\n<!-- Written by logmine. Checksum %08x -->\n"
# Before pages had a checksum. All that can be known of one is that its frame is whole.
_UNSEALED_PAGE = re.compile(
    rb'<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n<meta name="viewport" [^\n]*\n'
    rb'<meta http-equiv="Content-Security-Policy" [^\n]*\n<title>logmine [^\n]*\n<style>[^<]*</style>\n</head>\n'
    rb"<body>\s*<header>\n.*</script>\n</body>\n</html>",
    re.DOTALL,
)
_UNPARSED = re.compile(
    rb"# .*: (?:what may be a rejection |a rejection is cut off|a damaged line that|left out an entry of the JSON"
    rb"|the JSON (?:is broken|is of an unknown kind|is a server's error|is past the limit)"
    rb"|the JSON has (?:an unexpected shape|resources in a form)"
    rb"|this is not a logmine event|the event has a newer)"
)
_EVENT_STARTS = [b'{"type":"%s","schema":1,"id":"' % name.encode() for name in EVENT_TYPES]
_ROW_STARTS = tuple(b"%s," % name.encode() for name in EVENT_TYPES)
_QUOTED = re.compile(rb'"[^"]*"')
# No line of data is as long, but a whole answer in JSON can be.
_LONGEST_LINE = 16 << 20
_LARGEST_TEXT = 256 << 20


def sealed_text(text: bytes) -> bytes:
    """Return a text with the checksum and signature that mark it as logmine's."""
    return text + _TEXT_SEAL % zlib.crc32(text)


def sealed_page(page: bytes) -> bytes:
    """Return a page with the checksum and signature that mark it as logmine's."""
    return page + _PAGE_SEAL % zlib.crc32(page)


def begins_an_event(line: bytes) -> bool:
    """Return whether this can be the start of a JSON line, torn at any byte."""
    return _begins(line.strip(b"\0"), _EVENT_STARTS)


def begins_a_row(line: bytes) -> bool:
    """Return whether this can be the start of a CSV row of events or of their header, torn at any byte."""
    return _begins(line.strip(b"\0"), [*_ROW_STARTS, b"type,id,"])


def _begins(line: bytes, starts: Sequence[bytes]) -> bool:
    return any(start.startswith(line[: len(start)]) for start in starts)


def head_of(blocks: Iterator[bytes]) -> bytes:
    """Return the first block with content. copytruncate can leave NUL bytes before it."""
    return next((block.lstrip(b"\0") for block in blocks if block.strip(b"\0")), b"")


def kind_by_start(head: bytes) -> Kind | None:
    """Return the kind of output that starts like this. That is enough before appending, which destroys nothing."""
    if begins_an_event(head) or head.startswith(",".join(COLUMNS[:6]).encode()):
        return "events"
    return "unparsed" if _UNPARSED.match(head) else None


def kind_by_content(blocks: Iterator[bytes]) -> Kind | None:
    """Return the kind of output that all of this is, if it is one."""
    head = head_of(blocks)
    blocks = chain([head], blocks)
    if kind_by_start(head) == "unparsed":
        # The records in it can be any text.
        return "unparsed"
    if kind_by_start(head) == "events":
        is_whole = _is_table(blocks) if head.startswith(b"type,") else _is_events(blocks)
        return "events" if is_whole else None
    if re.match(rb'\{\s*"(?:schema|cluster)":|cluster,app_id,', head):
        return "answer" if _is_answer(b"".join(blocks)) else None
    text = bytearray()
    for block in blocks:
        text += block
        if len(text) > _LARGEST_TEXT:
            return None
    if _is_sealed(text, _TEXT_SEAL):
        return "answer"
    return "page" if _is_sealed(text, _PAGE_SEAL) or _UNSEALED_PAGE.fullmatch(text) else None


def _is_sealed(text: bytearray, seal: bytes) -> bool:
    body = text[: -len(seal % 0)]
    return text.endswith(seal % zlib.crc32(body))


def _whole_lines(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Yield the same bytes, cut at line ends. Only the last piece can lack its newline."""
    rest = b""
    for block in blocks:
        lines, newline, rest = (rest + block).rpartition(b"\n")
        if newline:
            yield lines + newline
        if len(rest) > _LONGEST_LINE:
            break
    if rest:
        yield rest


@cache
def _decoder(keys: tuple[str, ...], required: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
    """Return a decoder for objects that have no other keys. It does not look into the values."""
    fields: list[Any] = [(key, Raw) if key in required else (key, Raw, Raw()) for key in dict.fromkeys(keys)]
    form = msgspec.defstruct("Form", fields, kw_only=True, forbid_unknown_fields=True, gc=False)
    return msgspec.json.Decoder(form)


def _is_json(data: bytes, keys: tuple[str, ...], required: tuple[str, ...]) -> bool:
    try:
        _decoder(keys, required).decode_lines(data)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return False
    return True


def _is_events(blocks: Iterator[bytes]) -> bool:
    keys = ("type", *(key for each in get_args(AnyEvent) for key in each.__struct_fields__))
    for lines in _whole_lines(blocks):
        # A crash can tear the last line.
        is_torn = not lines.endswith(b"\n") and begins_an_event(lines)
        if not (is_torn or _is_json(lines, keys, ("type", "schema", "id", "source"))):
            return False
    return True


def _is_table(blocks: Iterator[bytes]) -> bool:
    rows = (row for lines in _whole_lines(blocks) for row in lines.splitlines(keepends=True))
    columns = tuple(next(rows).rstrip().decode(errors="replace").split(","))
    # A release only ever adds columns at the end.
    if columns != COLUMNS[: len(columns)]:
        return False
    for row in rows:
        is_torn = not row.endswith(b"\n") and _cells(row) < len(columns)
        if not (begins_a_row(row) and (is_torn or _cells(row) == len(columns))):
            return False
    return True


def _cells(row: bytes) -> int:
    return _QUOTED.sub(b"", row).count(b",") + 1


def _is_answer(data: bytes) -> bool:
    """Return whether this is an answer in JSON, the updates of a followed one, or the rows of a report."""
    from logmine.model.diagnosis import Diagnosis  # noqa: PLC0415
    from logmine.model.plans import Fit, Headroom  # noqa: PLC0415
    from logmine.model.waits import PastWait, WaitReport  # noqa: PLC0415

    wait_keys = PastWait.__struct_fields__
    if data.startswith(b"cluster,"):
        header, *rows = data.splitlines()
        columns = tuple(header.decode(errors="replace").split(","))
        is_header = "start_known" in columns and set(columns) <= set(wait_keys)
        return is_header and all(_cells(row) == len(columns) for row in rows)
    if _is_json(data, wait_keys, ("app_id", "seconds", "start_known")):
        return True
    answers = (Diagnosis, Fit, Headroom, WaitReport)
    return any(_is_json(data, each.__struct_fields__, ("schema", "notes")) for each in answers)
