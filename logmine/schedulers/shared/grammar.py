"""Loading and running the lark grammars. lark is imported on first use, because it is much of the start-up time."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from operator import itemgetter
from pathlib import Path
from pkgutil import get_data
from typing import TYPE_CHECKING, Any

from logmine.memo import Memo

if TYPE_CHECKING:
    from lark import Lark

# Makes a rule's result from the literals of one text.
_Recipe = Callable[[list[str]], Any]


class Unreadable(Exception):
    """Text does not follow its grammar."""


def grammar_text(name: str) -> str:
    return (get_data("logmine.grammars", name) or b"").decode()


def _named(rule: str, children: list[Any]) -> tuple[str, list[Any]]:
    return rule, children


class Grammar:
    """An LALR parser, built once, that gives lark's trees."""

    def __init__(self, text: str, starts: list[str]) -> None:
        self._text = text
        self._starts = starts

    @cached_property
    def lark(self) -> "Lark":
        from lark import Lark

        return Lark(self._text, parser="lalr", start=self._starts, cache=self._cache_file())

    def _cache_file(self) -> str | bool:
        """lark checks that its tables are this grammar's. They are a pickle, so they stay out of the shared /tmp."""
        try:
            directory = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "logmine")
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        except (OSError, RuntimeError):
            return False
        return str(directory / f"{'-'.join(self._starts[:2])}.tables")

    def literals(self) -> dict[str, str]:
        return {each.name: each.pattern.value for each in self.lark.terminals if each.pattern.type == "str"}

    def tree(self, start: str, text: str) -> Any:
        from lark import UnexpectedInput

        try:
            return self.lark.parse(text, start)
        except UnexpectedInput:
            raise Unreadable from None

    def tokens(self, start: str, text: str) -> Iterator[Any]:
        """As far as the text follows the grammar."""
        from lark import UnexpectedInput

        with suppress(UnexpectedInput):
            yield from self.lark.parse_interactive(text, start).iter_parse()


class Reader:
    """Parses text to values: `builders` make each rule's result from its children.

    Texts mostly differ only in their numbers and strings. `literals` matches those; they are swapped for stand-ins,
    the shape that remains is parsed once, and its tree is filled in for each text.
    """

    def __init__(self, grammar: Grammar, builders: Mapping[str, Callable[[Any], Any]], literals: str = "(?!)") -> None:
        self._grammar = grammar
        self._builders = builders
        self._literals = re.compile(f"({literals})")
        self._recipes = Memo(self._recipe_of_shape, weigh=lambda key: 20 * sum(map(len, key)))

    def parse(self, start: str, text: str) -> Any:
        parts = self._literals.split(text)
        literals = parts[1::2]
        parts[1::2] = ['""' if each[0] == '"' else "0.0" if "." in each else "0" for each in literals]
        recipe = self._recipes[start, *parts]
        return recipe(literals) if recipe else self._recipe(self._grammar.tree(start, text), {})([])

    def _recipe_of_shape(self, key: tuple[str, ...]) -> _Recipe | None:
        """None unless each stand-in is a whole token of the tree."""
        start, *parts = key
        slots, end = {}, 0
        for index, part in enumerate(parts):
            end += len(part)
            if index % 2:
                slots[end - len(part), end] = index // 2
        recipe = self._recipe(self._grammar.tree(start, "".join(parts)), slots)
        return None if slots else recipe

    def _recipe(self, node: Any, slots: dict[tuple[int, int], int]) -> _Recipe:
        if node is None or isinstance(node, str):
            slot = slots.pop((node.start_pos, node.end_pos), None) if node else None  # type: ignore[attr-defined]
            return (lambda _: node) if slot is None else itemgetter(slot)
        children = [self._recipe(child, slots) for child in node.children]
        rule = str(node.data)
        build = self._builders.get(rule) or partial(_named, rule)
        return lambda literals: build([child(literals) for child in children])
