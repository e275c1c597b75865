"""One output: a stream, a file that is replaced when the run has finished, or one that a service appends to."""

import os
import stat
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import xxhash

from logmine.outputs.forms import Kind, sealed_page
from logmine.outputs.growing_file import GrowingFile
from logmine.outputs.own_files import Draft, check_ours, digest_of, holds_data, is_stream, note_state
from logmine.outputs.receipts import write_receipt
from logmine.storage.files import writing

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

_COMPRESSIONS = ("gz", "bz2", "xz", "zst")
# So much is written, and compressed, by a thread while the next block is read. Less is not worth the handing over.
_WORTH_A_THREAD = 1 << 16


def split_compression(name: str) -> tuple[str, str | None]:
    stem, dot, suffix = name.rpartition(".")
    return (stem, suffix.lower()) if dot and suffix.lower() in _COMPRESSIONS else (name, None)


class TextFile:
    """Writes one output. With `state` it is appended to. `header` starts each file, also after a rotation."""

    def __init__(
        self, name: str, kind: Kind, state: Path | None = None, compression: Any = None, header: bytes = b""
    ) -> None:
        self._name, self._kind, self._header = name, kind, header
        self._digest = xxhash.xxh3_64(header)
        self._display_name = "standard output" if name == "-" else name
        self._draft: Draft | None = None
        self._growing: GrowingFile | None = None
        self._has_data = False
        self._writer: ThreadPoolExecutor | None = None
        self._pending_write: Future[None] | None = None
        check_ours(name, kind, state)
        with writing(self._display_name):
            if state and not is_stream(name):
                note_state(name, state)
                self._growing = GrowingFile(name, header)
                return
            if is_stream(name):
                flags = os.O_WRONLY | os.O_APPEND
                self._raw: IO[bytes] = os.fdopen(os.dup(1) if name == "-" else os.open(name, flags), "wb")
            else:
                self._draft = Draft(name)
                self._raw = self._draft.file
            self._file: IO[bytes] = self._raw
            if compression:
                from xopen import xopen

                self._file = xopen(self._raw, "wb", format=compression, threads=0)
            if not (state and os.fstat(self._raw.fileno()).st_size):
                self._file.write(header)

    def mend_last_line(self, is_torn: Callable[[bytes], bool]) -> None:
        if self._growing:
            self._growing.mend_last_line(is_torn)

    def write(self, data: bytes) -> None:
        self._wait()
        self._has_data = self._has_data or bool(data)
        if self._growing:
            self._growing.write(data)
        else:
            self._write(data)

    def write_soon(self, data: bytes) -> None:
        """Write in a background thread if the data is large. A failure may then be raised by the next call."""
        if self._growing or len(data) < _WORTH_A_THREAD:
            self.write(data)
            return
        from concurrent.futures import ThreadPoolExecutor

        self._wait()
        self._has_data = True
        self._writer = self._writer or ThreadPoolExecutor(1)
        self._pending_write = self._writer.submit(self._write, data)

    def _write(self, data: bytes) -> None:
        with writing(self._display_name):
            self._file.write(data)
            self._raw.flush()
        if self._draft:
            self._digest.update(data)

    def _wait(self) -> None:
        pending_write, self._pending_write = self._pending_write, None
        if pending_write:
            pending_write.result()

    def go_live(self) -> None:
        """Put the file in place once it has something to show, since the input has no end to wait for."""
        draft = self._draft
        if draft and not draft.is_published and (self._has_data or not holds_data(Path(self._name))):
            self._wait()
            draft.publish()
            if self._file is self._raw:
                draft.close()
                self._growing = GrowingFile(self._name, self._header)

    def sync(self) -> None:
        self._wait()
        if self._growing:
            self._growing.write(b"")
            self._growing.sync()
        elif not self._draft and stat.S_ISREG(os.fstat(self._raw.fileno()).st_mode):
            with writing(self._display_name):
                os.fsync(self._raw.fileno())

    def finish(self, is_whole: bool = True) -> bool:
        """Put the result in place, and return False if the file keeps an older one.

        A part of a result is kept only where it replaces nothing.
        """
        self._wait()
        if self._growing:
            self.sync()
            return True
        with writing(self._display_name):
            if self._file is not self._raw:
                self._file.close()
            self._raw.flush()
        if not self._draft or self._draft.is_published:
            return True
        path = Path(self._name)
        digest = self._digest.hexdigest()
        if not is_whole and holds_data(path):
            return digest_of(path) == digest
        if is_whole or self._has_data:
            # Someone may have written to the file while the input was read.
            check_ours(self._name, self._kind)
            self._draft.publish()
            write_receipt(path, self._kind, digest)
        return True

    def close(self) -> None:
        """Release the file without raising. `write` or `finish` has raised any failure."""
        if self._writer:
            self._writer.shutdown()
        if self._growing:
            self._growing.close()
            return
        compressors = [] if self._file is self._raw else [self._file]
        for file in (*compressors, self._draft or self._raw):
            with suppress(OSError, ValueError):
                file.close()


def write_result(name: str, kind: Kind, pieces: Iterable[bytes], is_whole: bool = True) -> bool:
    """Write a whole file, and return what `TextFile.finish` does."""
    if kind == "page":
        pieces = [sealed_page(b"".join(pieces))]
    with closing(TextFile(name, kind, compression=split_compression(name)[1])) as file:
        for piece in pieces:
            file.write(piece)
        return file.finish(is_whole)
