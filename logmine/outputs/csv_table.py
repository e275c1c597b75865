"""Events as flat CSV, for a spreadsheet. docs/events.md describes the columns."""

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
from logmine.outputs.event_file import EventFile

_SCALARS = ("cpus", "mem", "disk", "gpus")
# People append to these files, so a released column keeps its place.
COLUMNS = (
    *("type", "id", "time", "scheduler", "cluster", "app_id", "hostname"),
    *("reasons", "categories", "shortfalls", "missing_ports", "constraints", "unchecked", "inferred"),
    *(f"needs_{name}" for name in (*_SCALARS, "ports", "dynamic_ports", "roles")),
    "other_needs",
    *(f"{side}_{name}" for side in ("offered", "free", "total") for name in _SCALARS),
    *("app_candidates", "app_candidates_complete", "offer_id", "agent_id", "partition", "queue", "pod"),
    *("message", "count", "instances", "wait_seconds", "delay_seconds", "cause", "last_offer_at", "truncated"),
    *("source_input", "source_line", "source_host", "source_pid"),
)
HEADER = ",".join(COLUMNS).encode() + b"\r\n"
# Where the decimal mark is a comma, a spreadsheet also starts a cell after a semicolon.
_FORMULA = re.compile(r"""(?:^|(?<=;))(?=[\s"]*+[-=+@\uff1d\uff0b\uff0d\uff20])""")


@lru_cache(maxsize=4096)
def _text(text: str) -> str:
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
        keys |= {f"offered_{name}": None if offer.partial else offer.total(name) for name in _SCALARS}
    return [None if value is None else _cell(value) for value in map(keys.get, COLUMNS)]


class CsvTable(EventFile):
    header = HEADER

    def write(self, events: list[Event]) -> None:
        text = io.StringIO()
        csv.writer(text).writerows(map(_row, events))
        self._file.write(text.getvalue().encode())

    @staticmethod
    def is_torn(line: bytes) -> bool:
        try:
            return len(next(csv.reader([line.decode(errors="replace")], strict=True))) < len(COLUMNS)
        except csv.Error:
            return True


def as_rows(waits: Sequence[PastWait], kind: str) -> bytes:
    if kind == "jsonl":
        return msgspec.json.Encoder().encode_lines(waits)
    text = io.StringIO()
    csv.writer(text).writerows([PastWait.__struct_fields__, *(map(_cell, astuple(each)) for each in waits)])
    return text.getvalue().encode()
