"""Following a file through rotation, and resuming it after a stop.

Both are one problem: given a mark, find the file that holds the marked content now, wherever rotation has put it,
and read on from there through every newer file of the series.
"""

import os
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

from xxhash import xxh3_128_hexdigest as _digest

from logmine.decoding.decoder import BLOCK, Decoder
from logmine.errors import InputError
from logmine.inputs.paths import File, archive_kind
from logmine.inputs.progress import POLL_SECONDS, Batches, FileMark
from logmine.inputs.rotation import rotated_from
from logmine.inputs.streams import decompressed, open_nameless, reading
from logmine.marathon.attempts import OFFER_LIFE

_SAMPLE = 1024


class _OpenFile:
    """Keeps the first and the latest bytes read, by which the file is known."""

    def __init__(self, path: Path, name: str, closing: ExitStack) -> None:
        self.name = name
        self._raw = closing.enter_context(open_nameless(path))
        with reading(name):
            self._stream = decompressed(self._raw)
        self.plain = self._stream is self._raw
        self.size = 0
        self._head = self._tail = b""
        self.resumed: FileMark | None = None

    def stat(self) -> os.stat_result:
        return os.fstat(self._raw.fileno())

    def _read_at(self, offset: int, count: int) -> bytes:
        if self.plain:
            return os.pread(self._raw.fileno(), count, offset)
        self._stream.seek(offset)
        return bytes(self._stream.read(count))

    def _samples(self, size: int) -> tuple[bytes, bytes]:
        count = min(size, _SAMPLE)
        return self._read_at(0, count), self._read_at(size - count, count)

    def resume_at(self, mark: FileMark) -> bool:
        """Go to the mark, if this is the file that it was made in."""
        with suppress(InputError), reading(self.name):
            # The head first: reaching the tail of a compressed file is slow.
            same_head = mark.size and _digest(self._read_at(0, min(mark.size, _SAMPLE))) == mark.head
            if same_head and _digest(self._samples(mark.size)[1]) == mark.tail:
                self.size, self.resumed = mark.place.offset, mark
                self._head, self._tail = self._samples(self.size)
                return True
        return False

    def read(self) -> bytes | None:
        """The next bytes, or None if the file has been truncated under us."""
        with reading(self.name):
            data = self._read_at(self.size, BLOCK)
            if self.plain and self._samples(self.size) != (self._head, self._tail):
                return None
        if not self.size and archive_kind(data):
            raise InputError(f"{self.name}: an archive can be neither followed nor resumed; use --output-dir")
        self.size += len(data)
        self._head = (self._head + data[:_SAMPLE])[:_SAMPLE]
        self._tail = (self._tail + data[-_SAMPLE:])[-_SAMPLE:]
        return data

    def mark(self, decoder: Decoder, finished: bool = False) -> FileMark:
        head, tail = _digest(self._head), _digest(self._tail)
        return FileMark(self.stat().st_mtime_ns, self.size, head, tail, decoder.place(), finished)


def holds(file: File, mark: FileMark) -> bool:
    """Whether the mark was made in this file, under whatever name."""
    with suppress(OSError, InputError), ExitStack() as closing:
        return Path(file.path).is_file() and _OpenFile(Path(file.path), file.name, closing).resume_at(mark)
    return False


class Follower:
    """`earlier`: the marks of every input at start-up. `alone`: this file's rotated ones are no inputs themselves."""

    def __init__(
        self, decoder: Decoder, file: File, marks: dict[str, FileMark], earlier: Iterable[FileMark], alone: bool
    ) -> None:
        self._decoder = decoder
        self._file = file
        self._path = Path(file.path)
        self._marks = marks
        self._earlier = list(earlier)
        self._alone = alone
        self.leaves_open = False

    def read(self, follow: bool, growing: bool) -> Batches:
        """`growing`: a last line without a newline may be half written."""
        if not self._path.exists():
            if not follow and self._file.path not in self._marks:
                raise InputError(f"{self._file.name}: No such file or directory")
            self._decoder.report.warn("absent", f"{self._file.name} does not exist yet" + "; waiting for it" * follow)
        self._marks.setdefault(self._file.path, FileMark(time.time_ns(), finished=True))
        while True:
            with ExitStack() as closing:
                listing = self._listing()
                try:
                    rotated, live = self._open_series(closing)
                except FileNotFoundError:
                    continue
                except OSError as error:
                    raise InputError(f"{self._file.name}: {error.strerror}") from error
                if listing != self._listing():
                    continue
                self._earlier = []
                for file in rotated:
                    yield from self._read_file(file, live=False, follow=False)
                if live:
                    yield from self._read_file(live, live=growing and live.plain, follow=follow, listing=listing)
            if not follow or (live and not live.plain):
                return
            # From here on, rotation can bring files that were no inputs.
            self._alone = True
            while not self._path.exists():
                time.sleep(POLL_SECONDS)
                yield POLL_SECONDS

    def _listing(self) -> list[tuple[Path, int]] | None:
        """Changes when the series rotates."""
        try:
            return [(path, path.stat().st_ino) for path in rotated_from(self._path)] if self._alone else []
        except FileNotFoundError:
            return None

    def _open_series(self, closing: ExitStack) -> tuple[list[_OpenFile], _OpenFile | None]:
        mark = self._marks[self._file.path]
        live = _OpenFile(self._path, self._file.name, closing) if self._path.exists() else None
        if live and any(map(live.resume_at, (mark, *self._earlier))):
            return [], live
        newer: list[_OpenFile] = []
        for path in reversed(rotated_from(self._path) if self._alone else []):
            file = _OpenFile(path, str(Path(self._file.name).with_name(path.name)), closing)
            if file.resume_at(mark):
                return [file, *newer], live
            if mark.size or file.stat().st_mtime_ns > mark.modified_ns:
                newer.insert(0, file)
        if self._alone and not mark.finished:
            self._decoder.report.warn(
                "replaced",
                f"{self._file.name} was replaced, and no rotated file holds what was read of it; "
                "anything that it got after that is lost",
            )
        return [file for file in newer if file.stat().st_mtime_ns > mark.modified_ns], live

    def _read_file(self, file: _OpenFile, live: bool, follow: bool, listing: object = None) -> Batches:
        """Until its first byte is read, the mark stays at the end of the file before."""
        decoder, started = self._decoder, file.resumed is not None
        if file.resumed:
            decoder.resume(file.name, file.resumed.place)
            self._marks[self._file.path] = file.resumed
        while True:
            replaced = not live or self._is_replaced(file)
            data = file.read()
            # An empty file has no content to show that it was rotated.
            if data is None or (follow and not started and listing != self._listing()):
                return
            if data:
                if not started:
                    decoder.start(file.name, self._file.found)
                    started = True
                events = decoder.feed(data)
                self._marks[self._file.path] = file.mark(decoder)
                yield events
            elif replaced:
                if started:
                    events = decoder.end_input()
                    self._marks[self._file.path] = file.mark(decoder, finished=True)
                    yield events
                return
            elif follow:
                time.sleep(POLL_SECONDS)
                yield POLL_SECONDS
            else:
                if started:
                    self._leave(file)
                return

    def _leave(self, file: _OpenFile) -> None:
        """A file that is being written ends anywhere. The next run then has the rest of what is open."""
        decoder = self._decoder
        has_grown = file.size > (file.resumed.size if file.resumed else 0)
        is_fresh = time.time() - file.stat().st_mtime < OFFER_LIFE
        half_a_line = decoder.place().offset < file.size
        self.leaves_open = has_grown and is_fresh and (half_a_line or decoder.log.expects_more())
        if half_a_line or self.leaves_open:
            what = "line" if half_a_line else "attempt"
            decoder.report.warn("unfinished", f"{file.name}: its last {what} is unfinished, and waits for the next run")

    def _is_replaced(self, file: _OpenFile) -> bool:
        """The writer has moved on only once the new file holds something."""
        try:
            current = self._path.stat()
        except FileNotFoundError:
            return False
        return current.st_size > 0 and not os.path.samestat(current, file.stat())
