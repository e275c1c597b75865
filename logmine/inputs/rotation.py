"""The order of rotated logs, from their names."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

_ROTATED = re.compile(
    r"(?P<stem>.+?)"
    r"(?:[._-](?P<date>(?:19|20)\d\d-?[01]\d-?[0-3]\d[\d._T-]*?)|\.(?P<number>\d{1,4}))?"
    r"(?P<extension>\.log)?(?:\.(?:gz|bz2|xz|zst))?",
    re.DOTALL,
)


def series_and_age(name: str) -> tuple[str, tuple[int, ...]]:
    """The name of the live file, and a key that sorts its series oldest first."""
    match = _ROTATED.fullmatch(name)
    if not match:
        return name, (2,)
    series = match["stem"] + (match["extension"] or "")
    if match["date"]:
        return series, (0, *map(int, re.findall(r"\d+", match["date"])))
    return series, (1, -int(match["number"])) if match["number"] else (2,)


def oldest_first(items: Iterable[T], name: Callable[[T], str] = str) -> list[T]:
    """Each series stands where its first file was given."""
    by_series: dict[str, list[T]] = {}
    for item in items:
        by_series.setdefault(series_and_age(name(item))[0], []).append(item)
    return [
        item for series in by_series.values() for item in sorted(series, key=lambda it: series_and_age(name(it))[1])
    ]


def rotated_from(path: Path) -> list[Path]:
    """The earlier files of a live log, oldest first."""
    by_age: dict[tuple[int, ...], Path] = {}
    # While a file is being compressed both exist, and the plain one sorts first.
    for sibling in sorted(path.parent.glob("*")):
        series, age = series_and_age(sibling.name)
        if series == path.name != sibling.name and age != (2,):
            by_age.setdefault(age, sibling)
    return [by_age[age] for age in sorted(by_age)]
