"""Protobuf text to plain values, for grammars/protobuf.lark."""

import codecs
import math
import re
from collections.abc import Callable
from functools import reduce
from typing import Any, TypeVar

from logmine.inputs.items import MAX_DEPTH
from logmine.schedulers.shared.grammar import Grammar, Reader, Unreadable, grammar_text

T = TypeVar("T")

_BOUNDARY = re.compile(r'"(?:[^"\\]++|\\.)*+("?)|[{}]')
# A whole field that is nested no deeper than an offer's resources are. It spares a step for each brace.
_INSIDE = r'[^{}"]*+(?:(?:"[^"\\]*+"|%s)[^{}"]*+)*+'
_BRACED = reduce(lambda inner, _: r"\{" + _INSIDE % inner + r"\}", range(4), "(?!)")
_PLAIN_FIELD = re.compile(rf'[^{{}}"]*+(?:"[^"\\]*+"|{_BRACED})')
_ESCAPE = re.compile(rb"\\(?:[0-3][0-7]{2}|[abfnrtv\\'\"])")


class TooDeep(Unreadable):
    """Nesting is past MAX_DEPTH."""


class Message(list[tuple[str, Any]]):
    """A protobuf message's fields, in order. A field that is absent or of another type is read as None."""

    def all(self, name: str, kind: type[T]) -> list[T]:
        return [value for key, value in self if key == name and isinstance(value, kind)]

    def get(self, path: str, kind: type[T]) -> T | None:
        name, _, deeper = path.partition(".")
        for key, value in self:
            if key == name:
                if deeper:
                    return value.get(deeper, kind) if isinstance(value, Message) else None
                return value if isinstance(value, kind) else None
        return None

    def number(self, path: str) -> float | None:
        value = self.get(path, object)
        return float(value) if isinstance(value, int | float) and math.isfinite(value) else None


def _string(token: str) -> str:
    text = token[1:-1]
    if "\\" not in text:
        return text
    # Octal escapes stand for the bytes of UTF-8.
    raw = _ESCAPE.sub(lambda escape: codecs.decode(escape[0], "unicode_escape").encode("latin-1"), text.encode())
    return raw.decode(errors="replace")


def _number(token: str) -> int | float:
    if "x" in token:
        return int(token, 16)
    return int(token) if token.lstrip("-").isdigit() else float(token)


def _field(read: Callable[[Any], object]) -> Callable[[list[Any]], tuple[str, object]]:
    return lambda children: (str(children[0]), read(children[1]))


_GRAMMAR = Reader(
    Grammar(grammar_text("protobuf.lark"), ["fields", "constraint_list"]),
    {
        "fields": Message,
        "string_field": _field(_string),
        "number_field": _field(_number),
        "word_field": _field(str),
        "message_field": _field(lambda message: message),
        "constraint_list": list,
    },
    literals=r'"(?:[^"\\]++|\\.)*+"|(?<=: )[0-9]{1,19}(?:\.[0-9]+)?(?![\w.])',
)


def parse_fields(text: str) -> Message:
    fields: Message = _GRAMMAR.parse("fields", text)
    return fields


def parse_constraint_list(text: str) -> list[Message]:
    split_fields(text)
    constraints: list[Message] = _GRAMMAR.parse("constraint_list", text)
    return constraints


def split_fields(text: str) -> tuple[list[str], str]:
    """Cut after each top-level field that ends in a brace or a quote, so that each can be cached alone."""
    pieces = []
    depth = start = 0
    while plain := _PLAIN_FIELD.match(text, start):
        pieces.append(plain[0])
        start = plain.end()
    for match in _BOUNDARY.finditer(text, start):
        if match[0] == "{":
            depth += 1
            if depth > MAX_DEPTH:
                raise TooDeep
            continue
        if match[0] == "}":
            depth -= 1
        if depth == 0 and match[1] != "":
            pieces.append(text[start : match.end()])
            start = match.end()
    return pieces, text[start:]
