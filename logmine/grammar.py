"""Loading the lark grammars. lark itself is imported on first use, because it is most of the start-up time."""

from collections.abc import Callable, Mapping
from functools import cached_property
from pkgutil import get_data
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lark import Lark


class Unreadable(Exception):
    """Text does not follow its grammar."""


def grammar_text(name: str) -> str:
    return (get_data("logmine.grammars", f"{name}.lark") or b"").decode()


class Grammar:
    """An LALR parser, built once, whose rules' results are made by `builders` as it parses."""

    def __init__(self, text: str, starts: list[str], builders: Mapping[str, Callable[[Any], Any]] | None = None):
        self._text = text
        self._starts = starts
        self._builders = builders

    @cached_property
    def lark(self) -> "Lark":
        from lark import Lark

        transformer = SimpleNamespace(**self._builders) if self._builders else None
        return Lark(self._text, parser="lalr", start=self._starts, transformer=transformer)

    def parse(self, start: str, text: str) -> Any:
        from lark import UnexpectedInput

        try:
            return self.lark.parse(text, start)
        except UnexpectedInput:
            raise Unreadable from None
