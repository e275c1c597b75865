"""Events as flat CSV, for a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import msgspec
from msgspec.structs import asdict, astuple

from logmine.model.events import Event
from logmine.model.needs import Shortfall
from logmine.model.waits import PastWait
from logmine.model.words import amount, visible
from logmine.outputs.csv_columns import COLUMNS, HEADER, SCALARS
from logmine.outputs.event_file import EventFile
from logmine.outputs.forms import begins_a_row

# Where the decimal mark is a comma, a spreadsheet also starts a cell after a semicolon.
_FORMULA = re.compile(r"""(?:^|(?<=;))(?=[\s"]*+[-=+@\uff1d\uff0b\uff0d\uff20])""")


@lru_cache(maxsize=4096)
def _text(text: str) -> str:
    """Return text that is safe in a cell: with no control character, and with no start of a formula."""
    return _FORMULA.sub("'", visible(text))


def _item(item: object) -> str:
    if isinstance(item, Shortfall):
        return f"{item.resource} needs {amount(item.needed)} has {amount(item.offered)}"
    return str(item)


def _cell(value: Any) -> object:
    if isinstance(value, str):
        return _text(value)
    if isinstance(value, tuple):
        return _text("; ".join(map(_item, value)))
    if isinstance(value, dict):
        return _cell(tuple(f"{name} {amount(number)}" for name, number in value.items()))
    if isinstance(value, bool):
        return "true" if value else "false"
    return value


def _row(event: Event) -> Iterable[object]:
    keys = {"type": event.type, **asdict(event)}
    for group in ("source", "needs", "free", "total"):
        if inner := keys.get(group):
            inner = inner if type(inner) is dict else asdict(inner)
            keys |= {f"{group}_{key}": value for key, value in inner.items()}
    offer = keys.get("offer")
    if offer and event.type == "rejection":
        # An offer that was cut off proves nothing about its totals.
        keys |= {f"offered_{name}": None if offer.partial else offer.total(name) for name in SCALARS}
    return [None if value is None else _cell(value) for value in map(keys.get, COLUMNS)]


class CsvTable(EventFile):
    header = HEADER

    def write(self, events: list[Event]) -> None:
        text = io.StringIO()
        csv.writer(text).writerows(map(_row, events))
        self._file.write(text.getvalue().encode())

    @staticmethod
    def is_torn(line: bytes) -> bool:
        if not begins_a_row(line):
            return False
        try:
            return len(next(csv.reader([line.decode(errors="replace")], strict=True))) < len(COLUMNS)
        except csv.Error:
            return True


def as_rows(waits: Sequence[PastWait], kind: str) -> bytes:
    """Return a report's waits as JSON lines or as CSV."""
    if kind == "jsonl":
        return msgspec.json.Encoder().encode_lines(waits)
    text = io.StringIO()
    csv.writer(text).writerows([PastWait.__struct_fields__, *(map(_cell, astuple(each)) for each in waits)])
    return text.getvalue().encode()
