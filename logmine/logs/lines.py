"""Bytes, as reads deliver them, to text that ends with a whole line."""

from collections.abc import Callable

MAX_LINE = 1 << 20


class LineCutter:
    """Holds back a half-written line, and replaces one past the limit by an empty line."""

    def __init__(self, on_long: Callable[[], object], skipping: bool = False) -> None:
        self._on_long = on_long
        self._held = b""
        self.skipping = skipping

    @property
    def held(self) -> int:
        return len(self._held)

    def feed(self, data: bytes) -> str:
        """Return the whole lines so far. `data` is at most MAX_LINE long, so only its first can be past the limit."""
        # copytruncate and crashes leave runs of NULs, which can be longer than any line.
        data = (self._held + data).lstrip(b"\0")
        # A final CR may be half of a CRLF.
        end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
        if self.skipping or len(data) > MAX_LINE:
            first_end = min((at for at in (data.find(b"\n"), data.find(b"\r")) if at >= 0), default=len(data))
            if self.skipping or first_end > MAX_LINE:
                if not self.skipping:
                    self._on_long()
                self.skipping = end == 0
                data, end = data[first_end:], max(end - first_end, 0)
        self._held = data[end:].lstrip(b"\0")
        return _decode(memoryview(data)[:end])

    def rest(self) -> str:
        """Return the last line of an input that does not end with a newline."""
        held, self._held, self.skipping = self._held, b"", False
        return _decode(held)


def _decode(data: bytes | memoryview) -> str:
    text = str(data, errors="replace")
    # `in` is several times faster than a `replace` that finds nothing.
    text = text.replace("\0", "") if "\0" in text else text
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
