"""Follows dotted paths into a record, whose keys can be nested, flat or a mix of both."""

from collections.abc import Iterable
from typing import Any

Record = dict[str, Any]
# A key of the record, the keys below it, and those as one key.
FieldPath = tuple[str, tuple[str, ...], str]


def paths_in(keys: Iterable[str], paths: Iterable[str]) -> list[FieldPath]:
    """Return those of the paths that a record with these keys can have."""
    found: list[FieldPath] = []
    for path in paths:
        for key in keys:
            if path == key:
                found.append((key, (), ""))
            elif path.startswith(f"{key}."):
                rest = path[len(key) + 1 :]
                found.append((key, tuple(rest.split(".")), rest))
    return found


def _below(value: Any, keys: tuple[str, ...]) -> Any:
    """Follow keys into nested objects, any of which may have dots in its own keys."""
    if not keys:
        return value
    if isinstance(value, dict):
        for count in range(1, len(keys) + 1):
            found = _below(value.get(".".join(keys[:count])), keys[count:]) if value else None
            if found is not None:
                return found
    return None


def first_value(
    record: Record, paths: list[FieldPath], kinds: tuple[type, ...] = (str, int, float), empty: Any = ""
) -> Any:
    """Return the first value of one of these types."""
    for key, below, dotted in paths:
        value = record[key]
        if below:
            # Most paths are absent, and this finds that out quickly.
            if type(value) is not dict or not (below[0] in value or dotted in value or len(below) > 2):
                continue
            try:
                for name in below:
                    value = value[name]
            except (KeyError, TypeError):
                value = _below(record[key], below)
        if type(value) is list:
            value = _from_list(value)
        if type(value) in kinds and value != empty:
            return value
    return None


def all_values(record: Record, paths: list[FieldPath]) -> tuple[Any, ...]:
    """Return the value of each path that has one."""
    return tuple([value for path in paths if (value := first_value(record, [path])) is not None])


def _from_list(values: list[Any]) -> Any:
    """Read the journal's raw bytes, or the last value of a field that has several."""
    if len(values) > 1 and all(type(each) is int and 0 <= each < 256 for each in values):
        return bytes(values).decode(errors="replace")
    last = values[-1] if values else None
    return _from_list(last) if type(last) is list and last and type(last[0]) is int else last
