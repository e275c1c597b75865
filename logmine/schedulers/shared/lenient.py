"""From JSON values to typed ones, so that one odd value costs only the entry that holds it."""

import itertools
from collections.abc import Callable
from functools import cache
from typing import Any, get_args, get_origin

import msgspec
from msgspec import Struct

from logmine.errors import InputError


class Entry(Struct, rename="camel"):
    """A member of a list that means as much without the others."""


MOST_ENTRIES = 200_000
_MOST_ODD_ENTRIES = 1_000


def convert(value: Any, kind: Any, on_odd: Callable[[str], object], path: str = "$") -> Any:
    """Leaves odd entries out, and tells `on_odd` of each. Any other odd value is a msgspec.ValidationError."""
    lists = value.values() if isinstance(value, dict) else [value]
    if any(isinstance(each, list) and len(each) > MOST_ENTRIES for each in lists):
        raise InputError(f"a list of the JSON is past the limit of {MOST_ENTRIES:,} entries")
    odd = itertools.count(1)

    def tell(why: str) -> None:
        if next(odd) > _MOST_ODD_ENTRIES:
            raise InputError(f"the JSON is past the limit of {_MOST_ODD_ENTRIES:,} entries of an unexpected shape")
        on_odd(why)

    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError:
        return _converted(_sifted(_tidied(value), kind, tell, path), kind, path)


def _converted(value: Any, kind: Any, path: str) -> Any:
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        what, _, where = str(error).partition(" - at `$")
        raise msgspec.ValidationError(f"{what} - at `{path}{where or '`'}") from None


def _tidied(value: Any) -> Any:
    """null is as good as absent. orjson reads a number past 64 bits as a float, and other writers make 4.0 of 4."""
    if isinstance(value, dict):
        return {key: _tidied(each) for key, each in value.items() if each is not None}
    if isinstance(value, list):
        return list(map(_tidied, value))
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1e30 else value


@cache
def _fields(kind: type[Struct]) -> dict[str, Any]:
    return {field.encode_name: field.type for field in msgspec.structs.fields(kind)}


def _sifted(value: Any, kind: Any, on_odd: Callable[[str], object], path: str) -> Any:
    for option in (kind, *get_args(kind)):
        if isinstance(value, dict) and isinstance(option, type) and issubclass(option, Struct):
            fields = _fields(option)
            return {key: _sifted(value[key], fields[key], on_odd, f"{path}.{key}") for key in value if key in fields}
        if isinstance(value, list) and get_origin(option) is list:
            [member], kept = get_args(option), []
            for index, each in enumerate(value):
                each = _sifted(each, member, on_odd, f"{path}[{index}]")
                try:
                    if isinstance(member, type) and issubclass(member, Entry):
                        _converted(each, member, f"{path}[{index}]")
                    kept.append(each)
                except msgspec.ValidationError as error:
                    on_odd(str(error))
            return kept
    return value
