"""`journalctl -o export` to lines. Its binary fields can hold newlines, so it cannot be cut by lines."""

from collections.abc import Callable

from logmine.logs.lines import MAX_LINE
from logmine.logs.shippers.entries import EntryReader

SIGNATURES = (b"__CURSOR=", b"__REALTIME_TIMESTAMP=")
_MAX_ENTRY = 4 * MAX_LINE


class ExportCutter:
    """The counterpart of LineCutter: each entry becomes one line, padded so that line numbers stay true."""

    def __init__(self, on_long: Callable[[], object], skipping: bool = False) -> None:
        self._on_long = on_long
        self._reader = EntryReader()
        self._held = b""
        self.skipping = skipping

    @property
    def held(self) -> int:
        return len(self._held)

    def feed(self, data: bytes) -> str:
        data = self._held + data
        lines = []
        start = 0
        if self.skipping:
            resume = data.find(b"\n\n__")
            self.skipping = resume < 0
            start = max(len(data) - 3, 0) if self.skipping else resume + 2
            lines.append("\n" * data.count(b"\n", 0, start))
        while not self.skipping and (entry := _read_entry(data, start)):
            fields, end = entry
            lines.append(self._line(fields) + "\n" * data.count(b"\n", start, end))
            start = end
        self._held = data[start:]
        if len(self._held) > _MAX_ENTRY:
            self._on_long()
            self.skipping = True
        return "".join(lines)

    def rest(self) -> str:
        held, self._held, self.skipping = self._held, b"", False
        entry = _read_entry(held + b"\n\n", 0)
        return self._line(entry[0]) if entry else ""

    def _line(self, fields: dict[str, str]) -> str:
        entry = self._reader.read(fields) if "MESSAGE" in fields else None
        return entry.as_line() if entry else ""


def _read_entry(data: bytes, at: int) -> tuple[dict[str, str], int] | None:
    """Return the fields of the entry at `at` and its end, or None until all of it is there."""
    fields: dict[str, str] = {}
    while (line_end := data.find(b"\n", at)) >= 0:
        line, at = data[at:line_end].rstrip(b"\r"), line_end + 1
        if not line:
            return fields, at
        name, equals, value = line.partition(b"=")
        if not equals and not name.startswith(b"-- "):
            end = at + 8 + int.from_bytes(data[at : at + 8], "little")
            if end >= len(data):
                return None
            value, at = data[at + 8 : end], end + 1
        fields[name.decode(errors="replace")] = value.decode(errors="replace")
    return None
