"""Finds where a JSON document ends, as its bytes arrive. The items of a large list go to its reader on the way."""

import mmap
import re
from tempfile import SpooledTemporaryFile
from typing import Protocol, runtime_checkable

from logmine.inputs.items import MAX_DEPTH, MAX_DOCUMENT
from logmine.logs.patterns import lazy_pattern
from logmine.schedulers.base import LargeReader
from logmine.schedulers.registry import SCHEDULERS

_LONGEST_OPEN_LINE = 1 << 16
# An empty object costs a hundred times its size in memory, and no real reply is made of them.
_FEW_OBJECTS = 200_000
_SMALLEST_OBJECT = 16

_TAIL = 64
_LARGE = 4 << 20
_LARGEST_LIST = 8 << 30
# If this much of a list has not been taken, it is broken or oddly laid out, and the rest is parsed at its end.
_MOST_UNTAKEN = 2 * _LARGE
_DEPTH_OF_ITEMS = 2
_AS_BRACES = bytes.maketrans(b"[]", b"{}")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'{}[]"'))
_NO_BREAK_SPACE = "\u00a0".encode()
_CURLY_QUOTE = "\u201c".encode()

OPENING = re.compile(
    rb'(?:\xef\xbb\xbf)?[ \t\x1e%b]*+(?:data: )?(?=(?:\{|\[++)[ \t%b]*+(?:["{}\]\r\n]|%b|\Z))'
    % (_NO_BREAK_SPACE, _NO_BREAK_SPACE, _CURLY_QUOTE)
)
_STRING_BODY = rb'(?:[^"\\\n]++|\\[^\n])*+'
_UP_TO_BRACKET = lazy_pattern(rb'(?:[\s\d,:.+\-Eaeflnrstu]++|"' + _STRING_BODY + rb'")*+')
_OPENS_ITEM = lazy_pattern(rb'(\s*)\{\s*"\w+"')
_STRING_TO_END = lazy_pattern(rb'"' + _STRING_BODY + rb"(\\?)\Z")


class Broken(Exception):
    """The bytes stopped being JSON at `at`, an index into the last piece."""

    def __init__(self, why: str, at: int) -> None:
        super().__init__(why)
        self.at = at


class TooDeep(Broken):
    pass


class Torn(Broken):
    pass


class TooLarge(Exception):
    pass


@runtime_checkable
class ItemReader(Protocol):
    """A reader of a large list that takes items as they stream in. It is then given the document without them."""

    # The offset just after the list's opening bracket, or None if the document's head does not show it.
    items_start: int | None

    def take_items(self, text: bytes) -> bool:
        """Take the next items, which have commas between them. Return False if the text is not whole items."""


def _new_spool() -> "SpooledTemporaryFile[bytes]":
    # On disk past a few megabytes, so that refusing a huge document takes no memory.
    return SpooledTemporaryFile(4 << 20)


class DocumentScanner:
    def __init__(self, first_line: bytes) -> None:
        self._spool = _new_spool()
        self._depth = self._objects = 0
        self._reopen = b""
        self._from_web_page = False
        # What was fed of the current line, to be read again if the document breaks in it. None if that is too long.
        self.open_line: bytes | None = b""
        # In JSON lines, an object that is still open when the next begins was torn.
        self._one_line = first_line.startswith(b"{") and len(first_line.strip()) > 1
        self.head = self._tail = b""
        # Of a document that has turned out to be large, and of a kind that is read as it lies.
        self.reader: LargeReader | None = None
        # How many bytes of the last piece the reader has taken.
        self._taken = 0
        self.size = 0
        self.newlines = 0

    def feed(self, data: bytes) -> int | None:
        """Return how many of these bytes end the document, or None if it goes on."""
        shift = len(self._reopen)
        text, at, self._reopen = self._reopen + data, 0, b""
        self._objects += data.count(b"{")
        if self._objects > _FEW_OBJECTS + self.size // _SMALLEST_OBJECT:
            self.close()
            self.newlines += data.count(b"\n")
            raise TooLarge(f"one object for each {_SMALLEST_OBJECT} bytes")
        if self.reader and isinstance(self.reader, ItemReader):
            self._taken = self._hand_over_items(self.reader, data)
        if self._taken:
            self._depth, at = _DEPTH_OF_ITEMS, self._taken + shift
        if self.reader and self._passes(text[at:]):
            at = len(text)
        while (at := _UP_TO_BRACKET.match(text, at).end()) < len(text):  # type: ignore[union-attr]
            character = text[at : at + 1]
            if character in b"{[":
                starts_line = text[at - 1 : at] == b"\n" if at else self.newlines > 0 and self.open_line == b""
                if self._one_line and starts_line and character == b"{" and not self._is_in_list(text, at):
                    raise Torn("it is cut off", at - shift)
                self._depth += 1
                if self._depth > MAX_DEPTH:
                    raise TooDeep(f"it is nested past the limit of {MAX_DEPTH} levels", at - shift)
            elif character in b"}]":
                self._depth -= 1
                if not self._depth:
                    self._keep(data[: at + 1 - shift])
                    return at + 1 - shift
            elif unfinished := _STRING_TO_END.match(text, at):
                self._reopen = b'"' + unfinished[1]
                break
            elif character in _NO_BREAK_SPACE:
                # Outside a string, so a paste put it there. A read can end between its two bytes.
                self._from_web_page = True
            elif character == _CURLY_QUOTE[:1]:
                raise Broken("it has a curly quote or another typeset mark; copy it as plain text", at - shift)
            else:
                raise Broken("it is cut off, or has other text inside", max(at - shift, 0))
            at += 1
        _, newline, tail = data.rpartition(b"\n")
        begun = b"" if newline else self.open_line
        self.open_line = None if begun is None or len(begun) > _LONGEST_OPEN_LINE else begun + tail
        self._keep(data)
        return None

    def _hand_over_items(self, reader: ItemReader, data: bytes) -> int:
        """Give the reader the items that end in this piece, and return how many of its bytes that used.

        An item most likely begins as the first one does. The reader refuses a cut at any other place.
        """
        start = reader.items_start
        if start is None or self._spool.tell() > _MOST_UNTAKEN:
            return 0
        opening = _OPENS_ITEM.match(self.head, start)
        if not opening:
            return 0
        # With no line breaks, Python's own JSON has a space after each comma.
        comma = max(data.rfind(b"}," + opening[0]), -1 if opening[1] else data.rfind(b"}, " + opening[0])) + 1
        if not comma:
            return 0
        self._spool.seek(start)
        if not reader.take_items(self._spool.read() + data[:comma]):
            return 0
        self._spool.close()
        self._spool = _new_spool()
        self._spool.write(self.head[:start])
        return comma + 1

    def _is_in_list(self, text: bytes, at: int) -> bool:
        """Say whether an item of a list may begin here."""
        before = self._tail + text[max(at - _TAIL, 0) : at]
        return before.rstrip().endswith((b"[", b"},"))

    def _passes(self, text: bytes) -> bool:
        """Skip a whole block if the document cannot end in it. What is wrong inside is left to the parser."""
        plain = text.replace(b"\\\\", b"").replace(b'\\"', b"") if b"\\" in text else text
        parts = plain.translate(_AS_BRACES, _NOT_STRUCTURE).replace(b'""', b"").split(b'"')
        braces, before = b"".join(parts[::2]), b""
        while braces != before:
            braces, before = braces.replace(b"{}", b""), braces
        if (closed := braces.count(b"}")) >= self._depth or len(braces) > 2 * MAX_DEPTH:
            return False
        self._depth += len(braces) - 2 * closed
        if len(parts) % 2 == 0:
            self._reopen = b'"\\' if plain.endswith(b"\\") else b'"'
        return True

    def _keep(self, data: bytes) -> None:
        self.size += len(data)
        self.newlines += data.count(b"\n")
        self._tail = (self._tail + data[-_TAIL:])[-_TAIL:]
        self.head = self.head if len(self.head) > 200 else self.head + data[:1000]
        if self.size > _LARGE >= self.size - len(data):
            self.reader = next(filter(None, (each.large_reader(self.head) for each in SCHEDULERS.values())), None)
        if self.size > (_LARGEST_LIST if self.reader else MAX_DOCUMENT):
            self.close()
            raise TooLarge("8 GiB" if self.reader else "256 MiB")
        self._spool.write(data[self._taken :])
        self._taken = 0

    def take(self) -> bytes:
        with self._spool:
            self._spool.seek(0)
            raw = self._spool.read()
        return raw.replace(_NO_BREAK_SPACE, b" ") if self._from_web_page else raw

    def mapped(self) -> mmap.mmap:
        """Map what the reader has not taken into memory. The map is closed once nothing refers to it."""
        with self._spool:
            self._spool.flush()
            return mmap.mmap(self._spool.fileno(), 0, access=mmap.ACCESS_READ)

    def close(self) -> None:
        self._spool.close()
