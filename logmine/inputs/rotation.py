"""Which files a log has been rotated into, and their order."""

import os
import re
import time
from bisect import bisect_left
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import chain, takewhile
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

_ROTATED = re.compile(
    r"(?P<stem>.+?)"
    r"(?:[._-](?P<date>(?:19|20)\d\d-?[01]\d-?[0-3]\d[\d._T-]*?|\d{10}(?:\d{3})?)|\.(?P<number>\d{1,4}))?"
    r"(?P<extension>\.log)?(?:\.(?:gz|bz2|xz|zst))?",
    re.DOTALL,
)


_SETTLED_NANOSECONDS = 2 * 10**9
_PACKED = re.compile(r"\.(?:gz|bz2|xz|zst)$")


def series_and_age(name: str) -> tuple[str, tuple[int, ...]]:
    """Return the name of the live file, and a key that sorts its series oldest first."""
    match = _ROTATED.fullmatch(name)
    if not match:
        return name, (2,)
    series = match["stem"] + (match["extension"] or "")
    if match["date"]:
        return series, (0, *map(int, re.findall(r"\d+", match["date"])))
    return series, (1, -int(match["number"])) if match["number"] else (2,)


def uncompressed_name(name: str) -> str:
    return _PACKED.sub("", name)


def oldest_first(items: Iterable[T], name: Callable[[T], str] = str) -> list[T]:
    """Sort each series oldest first, and put it where its first file was given."""
    by_series: dict[str, list[T]] = {}
    for item in items:
        by_series.setdefault(series_and_age(name(item))[0], []).append(item)
    in_order = (sorted(series, key=lambda item: series_and_age(name(item))[1]) for series in by_series.values())
    return list(chain.from_iterable(in_order))


@lru_cache(maxsize=8)
def _settled_names(folder: Path, changed_at: int) -> list[str]:
    return sorted(os.listdir(folder))  # noqa: PTH208


def _names_in(folder: Path) -> list[str]:
    """List a folder. The list is cached once the folder has stood still for longer than any clock's tick."""
    with suppress(OSError):
        if time.time_ns() - (changed_at := folder.stat().st_ctime_ns) > _SETTLED_NANOSECONDS:
            return _settled_names(folder, changed_at)
        return sorted(os.listdir(folder))  # noqa: PTH208
    return []


def neighbours(path: Path, prefix: str = "") -> list[Path]:
    """List the other files of a log's directory that begin with `prefix`, those named after it first."""
    names = _names_in(path.parent)
    beside = set(takewhile(lambda name: name.startswith(prefix), names[bisect_left(names, prefix) :])) - {path.name}
    # While a file is being compressed both exist, and only the plain one is whole.
    plain = {name for name in beside if not _PACKED.search(name)}
    whole = [name for name in beside if name in plain or _PACKED.sub("", name) not in plain]
    return [path.with_name(name) for name in sorted(whole, key=lambda name: (not name.startswith(path.stem), name))]


def rotated_from(path: Path, like: Path | None = None) -> list[Path]:
    """List the earlier files of a live log, oldest first. `like` is known to be one, whatever it is called."""
    shapes = [re.escape(path.name) + r"[._-]\d[\d._T:-]*"]
    if like:
        name = _PACKED.sub("", like.name)
        stem = path.stem if name.startswith(path.stem) else name
        shapes.append(re.escape(stem) + re.sub(r"\d+", r"\\d+", re.escape(name.removeprefix(stem))))
    ages: dict[Path, tuple[int, ...] | None] = {}
    for sibling in neighbours(path, "" if like else path.stem):
        series, age = series_and_age(sibling.name)
        if series == path.name and age != (2,):
            ages[sibling] = age
        elif re.fullmatch("|".join(shapes), _PACKED.sub("", sibling.name)) and sibling.is_file():
            ages[sibling] = None
    by_name = None not in ages.values()
    return sorted(ages, key=lambda each: (0 if by_name else each.stat().st_mtime_ns, ages[each] or ()))
