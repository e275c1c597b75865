"""A store's CSV export, as its lines arrive."""

import csv
import re
from collections.abc import Callable, Iterator

from logmine.logs.lines import MAX_LINE, LineCutter
from logmine.logs.patterns import lazy_pattern

_LONGEST_ROW = 4 * MAX_LINE
_COLUMN = lazy_pattern(r"(?:[@_]*[A-Za-z][\w@.:/()#{} -]{0,99})?")


def read_header(line: str) -> tuple[str, list[str]] | None:
    """Return the delimiter and the columns, if the line can be a header."""
    line = line.lstrip("\ufeff").strip("\r\n")
    delimiter = max(",;\t|", key=line.count)
    try:
        columns = [each.strip() for each in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
    except csv.Error:
        return None
    return (delimiter, columns) if any(columns) and all(map(_COLUMN.fullmatch, columns)) else None


def _is_filler(cells: list[str]) -> bool:
    """Say whether a row is blank, or the fence around a paste."""
    text = "".join(cells).strip()
    return not text or text in ("```", "~~~")


class CsvRows:
    """Holds back a row whose quoted field goes on in lines that have not come yet."""

    def __init__(self, delimiter: str, columns: list[str]) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_ROW))
        self._delimiter, self._columns = delimiter, columns
        self._named = max(number for number, name in enumerate(columns, 1) if name)
        self._held: list[str] = []

    @property
    def held_lines(self) -> int:
        return len(self._held)

    def feed(self, text: str, line: int, at_end: bool = False) -> Iterator[tuple[int, dict[str, str] | None]]:
        """Yield each row with its line, and None for a broken one. `line` lines came before the text."""
        lines, line = self._held + re.findall(r".*\n|.+", text), line - len(self._held)
        self._held, at = [], 0
        while at < len(lines):
            start = at
            reader = csv.reader(map(lines.__getitem__, range(at, len(lines))), delimiter=self._delimiter, strict=True)
            try:
                for cells in reader:
                    if not (_is_filler(cells) or self._is_header(cells)):
                        if len(cells) < self._named or any(cells[len(self._columns) :]):
                            break
                        yield line + at + 1, dict(zip(self._columns, cells, strict=False))
                    at = start + reader.line_num
            except csv.Error as error:
                if "end of data" in str(error) and not at_end and sum(map(len, lines[at:])) < _LONGEST_ROW:
                    self._held = lines[at:]
                    return
            if at < len(lines):
                # A row that lost its closing quote has run on into the next ones, so only its first line is dropped.
                yield line + at + 1, None
                at += 1

    def _is_header(self, cells: list[str]) -> bool:
        """Say whether the row repeats the header, as in exports that were joined."""
        return cells[-1] == self._columns[-1] and cells[1:] == self._columns[1:]


class RowCutter(LineCutter):
    """Counts the lines of an unfinished row as held, so that a checkpoint lies between two rows."""

    def __init__(self, rows: CsvRows, on_long: Callable[[], object], skipping: bool = False) -> None:
        super().__init__(on_long, skipping)
        self._rows = rows
        # The sizes of the last lines in bytes, which decoding can change.
        self._sizes: list[int] = []

    @property
    def held(self) -> int:
        return super().held + sum(self._row_sizes())

    def feed(self, data: bytes) -> str:
        raw = self._held + data
        text = super().feed(data)
        lines = raw[: len(raw) - super().held].splitlines(keepends=True)
        self._sizes = self._row_sizes() + [len(line) for line in lines if line.endswith((b"\n", b"\r"))]
        return text

    def _row_sizes(self) -> list[int]:
        return self._sizes[-self._rows.held_lines :] if self._rows.held_lines else []
