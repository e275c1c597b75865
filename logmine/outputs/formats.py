"""Which kind of file an output's name asks for, and what cannot be written."""

import shlex
from collections.abc import Callable
from functools import partial
from pathlib import Path

from logmine.errors import SettingError
from logmine.outputs.csv_columns import HEADER
from logmine.outputs.forms import begins_an_event
from logmine.outputs.json_lines import JsonLines
from logmine.outputs.own_files import check_ours
from logmine.outputs.sink import Sink
from logmine.outputs.text_file import split_compression
from logmine.storage.files import writing

FORMATS = ("jsonl", "csv")


def parquet_command(name: str) -> str:
    """Return a shell command that converts events.jsonl to a Parquet file of this name."""
    quoted = name.replace("'", "''")
    query = f"COPY (FROM read_json('events.jsonl', sample_size = -1)) TO '{quoted}' (FORMAT parquet)"
    return "duckdb -c " + (f'"{query}"' if not {*'"$`\\!'} & {*query} else shlex.quote(query))


def file_opener(name: str, asked: str | None, state: Path | None) -> Callable[[], Sink]:
    """Return a function that opens this output, or raise SettingError before anything is written.

    `asked` is a format that was given, and overrules the name.
    """
    stem, compression = split_compression(name)
    kind = asked or next((each for each in ("csv", "parquet") if stem.lower().endswith(f".{each}")), "jsonl")
    start = _start_of(Path(name)) if state and name != "-" else b""
    if start and begins_an_event(start) and (compression or kind != "jsonl"):
        step = "rename it to a name that ends in .jsonl, and give that to -o with the same --state"
        raise SettingError(f"{name} holds plain JSON lines, which this run would not write; {step}")
    if kind == "parquet":
        raise SettingError(f"logmine writes no Parquet; give -o events.jsonl, then run: {parquet_command(stem)}")
    if state and compression:
        raise SettingError(f"--state cannot append to a compressed file, which a crash would spoil; give -o {stem}")
    _check_appending(name, start, kind)
    check_ours(name, "events", state)
    if kind == "jsonl":
        return partial(JsonLines, name, state, compression)
    from logmine.outputs.csv_table import CsvTable

    return partial(CsvTable, name, state, compression)


def _start_of(path: Path) -> bytes:
    with writing(path):
        if not path.is_file():
            return b""
        with path.open("rb") as file:
            return file.read(len(HEADER))


def _check_appending(path: str, start: bytes, kind: str) -> None:
    if kind == "csv" and not HEADER.startswith(start):
        raise SettingError(f"--state would append CSV to {path}, which does not start with logmine's columns")
    if kind == "jsonl" and start == HEADER:
        raise SettingError(f"--state would append JSON lines to {path}, which is CSV; add --format csv")
