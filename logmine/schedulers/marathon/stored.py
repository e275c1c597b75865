"""Converts the sets of releases in a saved state: in memory they are bit masks, and in a state file names."""

from collections.abc import Callable
from typing import Any

from logmine.schedulers.marathon import releases

# What the bits of a set of releases stood for in version 1.
_PERIODS_1 = (
    *((0, 7, 0), (0, 7, 1), (0, 8, 2), (0, 9, 0), (0, 9, 2), (0, 11, 0), (0, 13, 0), (0, 16, 0)),
    *((1, 2, 0), (1, 3, 0), (1, 4, 0), (1, 5, 0), (1, 6, 0), (1, 8, 0), (1, 9, 0)),
)


def _convert_releases(decoder: dict[str, Any], kind: type, convert: Callable[[Any], object]) -> None:
    """Convert, in place, each `releases` value of this type in the log reader's state."""
    pending = [decoder["log"]]
    while pending:
        value = pending.pop()
        if isinstance(value, dict) and type(value.get("releases")) is kind:
            value["releases"] = convert(value["releases"])
        if isinstance(value, dict):
            pending += value.values()
        elif isinstance(value, list | tuple):
            pending += value


def to_stored(decoder: dict[str, Any]) -> None:
    _convert_releases(decoder, int, releases.to_names)


def from_stored(decoder: dict[str, Any], version: int) -> None:
    if version == 1:
        decoder["documents"]["marathon"] = decoder["documents"].pop("queue")
        _convert_releases(decoder, int, lambda bits: releases.to_names(bits, _PERIODS_1))
    _convert_releases(decoder, list, releases.from_names)
