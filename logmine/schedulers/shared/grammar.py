"""Loading and running the lark grammars. lark is imported on first use, because it is much of the start-up time."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from operator import itemgetter
from pathlib import Path
from pkgutil import get_data
from typing import TYPE_CHECKING, Any, NamedTuple

from logmine.cache import BoundedCache

if TYPE_CHECKING:
    from lark import Lark


class _Recipe(NamedTuple):
    """Makes a result from the literals of one text. Each step picks its children from the values, and adds one."""

    tokens: list[Any]
    steps: list[tuple[Callable[[Any], Any], Callable[[list[Any]], Any]]]


class Unreadable(Exception):
    """Text does not follow its grammar."""


def grammar_text(name: str) -> str:
    return (get_data("logmine.grammars", name) or b"").decode()


def _named(rule: str, children: Sequence[Any]) -> tuple[str, Sequence[Any]]:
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
        """Return the path of lark's cached tables, or False if there is no place for them.

        lark checks that the tables are this grammar's. They are a pickle, so they stay out of the shared /tmp.
        """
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
        """Yield the tokens of a text, as far as it follows the grammar."""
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
        self._recipes = BoundedCache(self._recipe_of_shape, weigh=lambda key: 20 * sum(map(len, key)))

    def parse(self, start: str, text: str) -> Any:
        parts = self._literals.split(text)
        literals = parts[1::2]
        parts[1::2] = ['""' if each[0] == '"' else "0.0" if "." in each else "0" for each in literals]
        recipe = self._recipes[start, *parts]
        if recipe is None:
            recipe = self._recipe(self._grammar.tree(start, text), {})
            literals = []
        values = literals + recipe.tokens
        for build, pick in recipe.steps:
            values.append(build(pick(values)))
        return values[-1]

    def _recipe_of_shape(self, key: tuple[str, ...]) -> _Recipe | None:
        """Return the recipe for a shape, or None unless each stand-in is a whole token of its tree."""
        start, *parts = key
        slots = {}
        end = 0
        for index, part in enumerate(parts):
            end += len(part)
            if index % 2:
                slots[end - len(part), end] = index // 2
        recipe = self._recipe(self._grammar.tree(start, "".join(parts)), slots)
        return None if slots else recipe

    def _recipe(self, tree: Any, slots: dict[tuple[int, int], int]) -> _Recipe:
        """Compile a tree into a recipe, and remove the slots that it uses from `slots`."""
        rules = list(tree.iter_subtrees())
        recipe = _Recipe([], [])
        count = len(slots)
        places = {}
        for token in (child for rule in rules for child in rule.children if child is None or isinstance(child, str)):
            slot = slots.pop((token.start_pos, token.end_pos), None) if token else None  # type: ignore[attr-defined]
            places[id(token)] = count + len(recipe.tokens) if slot is None else slot
            recipe.tokens.append(token)
        for place, rule in enumerate(rules, count + len(recipe.tokens)):
            places[id(rule)] = place
            at = [places[id(child)] for child in rule.children]
            # With one index, itemgetter gives no sequence.
            pick = itemgetter(*at) if len(at) > 1 else itemgetter(slice(at[0], at[0] + 1) if at else slice(0))
            name = str(rule.data)
            build = self._builders.get(name) or partial(_named, name)
            recipe.steps.append((build, pick))
        return recipe
