"""Converts JSON values to typed ones, so that one odd value costs only the entry that holds it."""

import itertools
from collections.abc import Callable
from functools import cache
from typing import Any, get_args, get_origin

import msgspec
from msgspec import Struct

from logmine.errors import InputError


class Entry(Struct, rename="camel"):
    """A member of a list that can be left out without changing what the others mean."""


MOST_ENTRIES = 200_000
_MOST_ODD_ENTRIES = 1_000


def convert(value: Any, kind: Any, on_odd: Callable[[str], object], path: str = "$") -> Any:
    """Convert a value to `kind`, leaving odd entries out and telling `on_odd` of each.

    Any other odd value raises msgspec.ValidationError.
    """
    lists = value.values() if isinstance(value, dict) else [value]
    if any(isinstance(each, list) and len(each) > MOST_ENTRIES for each in lists):
        raise InputError(f"a list of the JSON is past the limit of {MOST_ENTRIES:,} entries")
    odd = itertools.count(1)

    def report_odd(why: str) -> None:
        if next(odd) > _MOST_ODD_ENTRIES:
            raise InputError(f"the JSON is past the limit of {_MOST_ODD_ENTRIES:,} entries of an unexpected shape")
        on_odd(why)

    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError:
        return _convert_at(_without_odd_entries(_normalized(value), kind, report_odd, path), kind, path)


def _convert_at(value: Any, kind: Any, path: str) -> Any:
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        what, _, where = str(error).partition(" - at `$")
        raise msgspec.ValidationError(f"{what} - at `{path}{where or '`'}") from None


def _normalized(value: Any) -> Any:
    """Return a value without its nulls, and with whole floats as integers.

    orjson reads a number past 64 bits as a float, and other writers make 4.0 of 4.
    """
    if isinstance(value, dict):
        return {key: _normalized(each) for key, each in value.items() if each is not None}
    if isinstance(value, list):
        return list(map(_normalized, value))
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1e30 else value


@cache
def _fields(kind: type[Struct]) -> dict[str, Any]:
    return {field.encode_name: field.type for field in msgspec.structs.fields(kind)}


def _without_odd_entries(value: Any, kind: Any, on_odd: Callable[[str], object], path: str) -> Any:
    for option in (kind, *get_args(kind)):
        if isinstance(value, dict) and isinstance(option, type) and issubclass(option, Struct):
            fields = _fields(option)
            return {
                key: _without_odd_entries(value[key], fields[key], on_odd, f"{path}.{key}")
                for key in value
                if key in fields
            }
        if isinstance(value, list) and get_origin(option) is list:
            [member] = get_args(option)
            kept = []
            for index, each in enumerate(value):
                each = _without_odd_entries(each, member, on_odd, f"{path}[{index}]")
                try:
                    if isinstance(member, type) and issubclass(member, Entry):
                        _convert_at(each, member, f"{path}[{index}]")
                    kept.append(each)
                except msgspec.ValidationError as error:
                    on_odd(str(error))
            return kept
    return value
