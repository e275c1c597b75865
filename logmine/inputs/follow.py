"""Following a file through rotation, and resuming it after a stop.

Both are one problem: given a checkpoint, find the file that holds its content now, wherever rotation has put it,
and read on from there through every newer file of the series.
"""

import os
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from copy import copy
from pathlib import Path

from xxhash import xxh3_128_hexdigest as _digest

from logmine.errors import InputError
from logmine.inputs.items import BLOCK, POLL_SECONDS, Ended, FileCheckpoint, InputItems, Opened, Paused, ReadPosition
from logmine.inputs.paths import File, archive_kind, printable
from logmine.inputs.rotation import neighbours, rotated_from
from logmine.inputs.streams import decompressed, open_nameless, reading
from logmine.run_report import RunReport

_SAMPLE = 1024
# No offer is open for longer, so a file that has stood still for this long is not in the middle of one.
_FRESH_SECONDS = 30
_ABSENCE_SECONDS = 2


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
        self.resumed: FileCheckpoint | None = None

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

    def head(self) -> bytes:
        """Return the first bytes, without moving the read position."""
        with suppress(InputError), reading(self.name):
            return self._read_at(0, _SAMPLE)
        return b""

    def resume_at(self, checkpoint: FileCheckpoint) -> bool:
        """Go to the checkpoint, if this is the file that it was made in."""
        with suppress(InputError), reading(self.name):
            # The head first: reaching the tail of a compressed file is slow.
            same_head = checkpoint.size and _digest(self._read_at(0, min(checkpoint.size, _SAMPLE))) == checkpoint.head
            if same_head and _digest(self._samples(checkpoint.size)[1]) == checkpoint.tail:
                self.size, self.resumed = checkpoint.position.offset, checkpoint
                self._head, self._tail = self._samples(self.size)
                return True
        return False

    def read(self) -> bytes | None:
        """Return the next bytes, or None if the file has been truncated under us."""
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

    def move(self, checkpoint: FileCheckpoint, finished: bool = False) -> None:
        checkpoint.modified_ns, checkpoint.size, checkpoint.finished = self.stat().st_mtime_ns, self.size, finished
        checkpoint.head, checkpoint.tail = _digest(self._head), _digest(self._tail)


class EarlierCheckpoints:
    """Indexes the checkpoints of all inputs by how their files begin, so that a renamed file finds its own."""

    def __init__(self, checkpoints: Mapping[str, FileCheckpoint]) -> None:
        self._by_head: defaultdict[str, list[tuple[str, FileCheckpoint]]] = defaultdict(list)
        for path, checkpoint in checkpoints.items():
            self._by_head[checkpoint.head].append((path, checkpoint))
        self._lengths = {min(checkpoint.size, _SAMPLE) for checkpoint in checkpoints.values()} - {0}

    def like(self, file: _OpenFile) -> list[tuple[str, FileCheckpoint]]:
        head = file.head() if self._lengths else b""
        return [pair for length in self._lengths for pair in self._by_head.get(_digest(head[:length]), ())]

    def paths_of(self, path: Path) -> list[str]:
        """Return the paths that this file had when checkpoints were made in it."""
        with suppress(OSError, InputError), ExitStack() as closing:
            if path.is_file():
                file = _OpenFile(path, path.name, closing)
                return [old for old, checkpoint in self.like(file) if file.resume_at(checkpoint)]
        return []


def holds(path: Path, checkpoint: FileCheckpoint) -> bool:
    """Say whether the checkpoint was made in this file, under whatever name."""
    with suppress(OSError, InputError), ExitStack() as closing:
        return path.is_file() and _OpenFile(path, path.name, closing).resume_at(checkpoint)
    return False


class Follower:
    """Reads one file and those that it is rotated into.

    `earlier` has the checkpoints of every input at start-up. `alone` means that the rotated files are no inputs.
    """

    def __init__(
        self,
        report: RunReport,
        file: File,
        checkpoints: dict[str, FileCheckpoint],
        earlier: EarlierCheckpoints | None,
        alone: bool,
    ) -> None:
        self._report = report
        self._file = file
        self._path = Path(file.path)
        self._checkpoints = checkpoints
        self._earlier = earlier
        self._alone = alone
        self._refused = False
        self._seen_at = time.monotonic()

    def read(self, follow: bool, growing: bool, from_oldest: bool) -> InputItems:
        """Yield the file from its checkpoint.

        If it is `growing`, a last line without a newline may be half written. `from_oldest` starts a first run at the
        oldest rotated file.
        """
        name = self._file.name
        if not self._path.exists():
            if not follow and self._file.key not in self._checkpoints:
                raise InputError(f"{name}: No such file or directory")
            waiting = "; waiting for it" if follow else ""
            self._report.warn("absent", f"{name} does not exist yet{waiting}")
        self._checkpoints.setdefault(
            self._file.key, FileCheckpoint(0 if from_oldest else time.time_ns(), finished=True)
        )
        while True:
            with ExitStack() as closing:
                listing = self._listing()
                try:
                    rotated, live = self._open_series(closing)
                except FileNotFoundError:
                    continue
                except OSError as error:
                    raise InputError(f"{name}: {error.strerror}") from error
                if listing is None or listing != self._listing():
                    continue
                self._earlier = None
                files = [*rotated, live] if live else rotated
                # Until its successor holds something, the writer may still have a renamed file open.
                last_written = next((file for file in reversed(files) if file.stat().st_size), None)
                for file in files:
                    is_open = growing and file.plain and file in (last_written, live)
                    yield from self._read_file(file, is_open, follow, listing, renamed=file is not live)
                    if is_open or self._refused:
                        break
            if not follow or self._refused or (live and not live.plain):
                return
            # From here on, rotation can bring files that were no inputs.
            self._alone = True
            while not self._path.exists() and listing == self._listing():
                self._report.lost(name, f"{name} does not exist")
                time.sleep(POLL_SECONDS)
                yield POLL_SECONDS
            self._report.reached(name)

    def _listing(self) -> list[tuple[Path, int]] | None:
        """List the rotated files, to notice when the series rotates."""
        try:
            return [(path, path.stat().st_ino) for path in rotated_from(self._path)] if self._alone else []
        except FileNotFoundError:
            return None

    def _open_series(self, closing: ExitStack) -> tuple[list[_OpenFile], _OpenFile | None]:
        def open_beside(path: Path) -> _OpenFile:
            return _OpenFile(path, str(Path(self._file.name).with_name(printable(path.name))), closing)

        checkpoint = self._checkpoints[self._file.key]
        live = _OpenFile(self._path, self._file.name, closing) if self._path.exists() else None
        earlier = [each for _, each in self._earlier.like(live)] if live and self._earlier else []
        furthest_first = sorted((checkpoint, *earlier), key=lambda each: -each.size)
        if (live and any(map(live.resume_at, furthest_first))) or not self._alone:
            return [], live
        series = rotated_from(self._path)
        if checkpoint.size and not any(holds(path, checkpoint) for path in reversed(series)):
            moved = next((path for path in neighbours(self._path) if holds(path, checkpoint)), None)
            series = rotated_from(self._path, like=moved)
        newer: list[_OpenFile] = []
        for file in map(open_beside, reversed(series)):
            if file.resume_at(checkpoint):
                return [file, *newer], live
            if checkpoint.size or file.stat().st_mtime_ns > checkpoint.modified_ns:
                newer.insert(0, file)
        # A rotation in mid-search proves nothing.
        if not checkpoint.finished and not any(holds(path, checkpoint) for path in neighbours(self._path)):
            said = "no file beside it holds what was read of it; anything that it got after that is lost"
            self._report.warn("replaced", f"{self._file.name} was replaced, and {said}")
        return [file for file in newer if file.stat().st_mtime_ns > checkpoint.modified_ns], live

    def _read_file(self, file: _OpenFile, is_open: bool, follow: bool, listing: object, renamed: bool) -> InputItems:
        """Yield one file. Until its first line is read, the checkpoint stays at the end of the file before."""
        opened = checkpoint = None
        size_before = file.resumed.size if file.resumed else 0
        if file.resumed:
            checkpoint = self._checkpoints[self._file.key] = copy(file.resumed)
            yield (opened := Opened(file.name, checkpoint=checkpoint, resumed=True))
        while not self._refused:
            complete = not is_open or self._is_replaced(file)
            data = file.read()
            # A file that was empty has no content to show that it was rotated.
            if data is None or (follow and is_open and not opened and listing != self._listing()):
                return
            # copytruncate leaves a hole if the writer does not append, and all holes look alike.
            if data and (opened or data.strip(b"\0")):
                checkpoint = self._checkpoints[self._file.key] = checkpoint or FileCheckpoint(
                    0, position=ReadPosition(file.size - len(data))
                )
                file.move(checkpoint)
                if not opened:
                    yield (opened := Opened(file.name, self._file.found, checkpoint))
                self._seen_at = time.monotonic()
                yield data
                self._refused = opened.refused
            elif data:
                yield None
            elif complete:
                if checkpoint:
                    file.move(checkpoint, finished=True)
                    yield Ended()
                return
            elif not follow:
                if opened:
                    fresh = file.size > size_before and time.time() - file.stat().st_mtime < _FRESH_SECONDS
                    yield Paused(file.size, fresh)
                return
            elif renamed and listing != self._listing():
                return
            else:
                self._note_presence()
                time.sleep(POLL_SECONDS)
                yield POLL_SECONDS

    def _note_presence(self) -> None:
        """Report a deleted file, which would only seem quiet. Rotation takes the name away just for a moment."""
        name, now = self._file.name, time.monotonic()
        if self._path.exists():
            self._seen_at = now
            self._report.reached(name)
        elif now - self._seen_at > _ABSENCE_SECONDS:
            self._report.lost(name, f"{name} does not exist")

    def _is_replaced(self, file: _OpenFile) -> bool:
        """Say whether the writer has moved on, which shows only once the new file holds something."""
        try:
            current = self._path.stat()
        except FileNotFoundError:
            return False
        return current.st_size > 0 and not os.path.samestat(current, file.stat())
