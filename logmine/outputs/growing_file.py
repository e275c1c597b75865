"""A file that is appended to while logrotate may rename, compress or truncate it."""

import os
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from logmine.errors import InputError
from logmine.inputs.rotation import rotated_from
from logmine.inputs.streams import decompressed, open_nameless, reading
from logmine.outputs.own_files import is_same_file, open_locked
from logmine.outputs.receipts import remove_receipt
from logmine.storage.files import writing

# logrotate creates the next file a moment after it renames the last, and moves one that it finds in its way aside.
_CREATE_SECONDS = 1.0
# What was written this recently can be written again, if a truncation took it.
_RECENT_SECONDS = 60
_RECENT_BYTES = 8 << 20


class GrowingFile:
    """Appends to a file by its name. A write is made again, to the new file, if the name has moved on meanwhile."""

    def __init__(self, name: str, header: bytes = b"") -> None:
        self._name, self._path, self._header = name, Path(name), header
        # When each write was made, where it ended, and its bytes.
        self._recent: deque[tuple[float, int, bytes]] = deque()
        self._open()

    def _open(self) -> None:
        with writing(self._name):
            self._file = os.fdopen(open_locked(self._path, self._name, os.O_RDWR | os.O_CREAT | os.O_APPEND), "a+b")
        # It is about to grow past what a receipt records.
        remove_receipt(self._path)
        self._start_over()

    def _start_over(self) -> None:
        self._size = self._size_now()
        self._recent_bytes = 0
        self._recent.clear()

    def _size_now(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    def mend_last_line(self, is_torn: Callable[[bytes], bool]) -> None:
        """Drop a torn last line, or end a whole one. A torn line was never confirmed, so it will come again."""
        with writing(self._name):
            if self._size and os.pread(self._file.fileno(), 1, self._size - 1) != b"\n":
                start = max(self._size - 2 * _RECENT_BYTES, 0)
                last = os.pread(self._file.fileno(), self._size - start, start).rpartition(b"\n")[2]
                if is_torn(last):
                    self._file.truncate(self._size - len(last))
                else:
                    self._file.write(b"\r\n" if self._header and not last.endswith(b"\r") else b"\n")
                    self._file.flush()
                self._start_over()

    def write(self, data: bytes) -> None:
        with writing(self._name):
            data = self._follow_rotation() + data
            while data or (self._header and not self._size):
                self._append(data)
                data = self._follow_rotation(unsure=data)

    def _append(self, data: bytes) -> None:
        self._size += self._file.write(data if self._size else self._header + data)
        self._file.flush()
        recent = self._recent
        now = time.monotonic()
        recent.append((now, self._size, data))
        self._recent_bytes += len(data)
        while len(recent) > 1 and (self._recent_bytes > _RECENT_BYTES or recent[0][0] < now - _RECENT_SECONDS):
            self._recent_bytes -= len(recent.popleft()[2])

    def _follow_rotation(self, unsure: bytes = b"") -> bytes:
        """Follow a rotation or a truncation, and return what must be written again.

        `unsure` was the last write, which a compression may have missed.
        """
        if not is_same_file(self._path, self._file.fileno()):
            self.sync()
            self.close()
            deadline = time.monotonic() + _CREATE_SECONDS
            while not self._path.exists() and time.monotonic() < deadline:
                time.sleep(0.01)
            self._open()
            return unsure
        if self._size_now() < self._size:
            copied = self._copied_size()
            missed = b"".join(data for _, end, data in self._recent if end > copied)
            self._start_over()
            return missed
        return b""

    def _copied_size(self) -> int:
        """Return the size of the copy that copytruncate made, or 0 if it is not found. It may end in mid-line."""
        with suppress(InputError, IndexError), reading(self._name):
            _, end, data = self._recent[0]
            for copy in rotated_from(self._path)[-1:]:
                with open_nameless(copy) as raw:
                    stream = decompressed(raw)
                    stream.seek(end - len(data))
                    if stream.read(len(data)) == data:
                        return end + len(stream.read(2 * _RECENT_BYTES))
        return 0

    def sync(self) -> None:
        with writing(self._name):
            os.fsync(self._file.fileno())

    def close(self) -> None:
        with suppress(OSError):
            self._file.close()
