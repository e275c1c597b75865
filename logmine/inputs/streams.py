"""Reading one stream of bytes to its end, compressed or not."""

import fcntl
import io
import os
import re
import select
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from logmine.errors import InputError, cause_of
from logmine.inputs.items import BLOCK, POLL_SECONDS, Ended, InputItem, InputItems, Opened

# The most that Linux gives an ordinary user.
_PIPE_BYTES = 1 << 20
_PLAIN = re.compile(rb"(?!BZh)[ -~\s]{4}|\Z")


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Name the input in any failure to read it. Wrap reads alone: each decompressor has exceptions of its own."""
    try:
        yield
    except InputError:
        raise
    except EOFError as error:
        raise InputError(f"{name}: the archive is cut off before its end") from error
    except Exception as error:
        damaged = "" if getattr(error, "errno", None) else "the archive is damaged: "
        raise InputError(f"{name}: {damaged}{cause_of(error)}") from error


def open_nameless(path: Path) -> IO[bytes]:
    """Open a file without its name, since xopen trusts an extension over the content."""
    return os.fdopen(os.open(path, os.O_RDONLY), "rb")


def decompressed(raw: IO[bytes]) -> Any:
    # xopen is slow to load, and no compressed stream begins with plain text, or is empty.
    if isinstance(raw, io.BufferedReader) and _PLAIN.match(raw.peek(4)):
        return raw
    from xopen import xopen

    return xopen(raw, "rb", threads=0)


def read_blocks(stream: Any, name: str) -> Iterator[bytes]:
    """Yield the blocks of a stream, up to any damage."""
    read = getattr(stream, "read1", stream.read)
    while True:
        with reading(name):
            block = read(BLOCK)
        if not block:
            return
        yield block


def as_stream(opened: Opened, blocks: Iterable[InputItem]) -> InputItems:
    """Yield the start, the blocks and the end. Even a broken stream ends, and so gives its unfinished line."""
    yield opened
    try:
        for block in blocks:
            yield block
            if opened.refused:
                return
    except InputError:
        yield Ended(broken=True)
        raise
    yield Ended()


def is_pipe(file: IO[bytes]) -> bool:
    try:
        return os.name == "posix" and not stat.S_ISREG(os.fstat(file.fileno()).st_mode)
    except (OSError, AttributeError):
        return False


def wait_for(pipe: IO[bytes]) -> Iterator[float]:
    while not select.select([pipe], [], [], 0)[0]:
        started = time.monotonic()
        select.select([pipe], [], [], POLL_SECONDS)
        yield time.monotonic() - started


def read_open_file(file: IO[bytes], name: str) -> InputItems:
    """Yield standard input or its like, which may stay open and fall silent."""
    live = is_pipe(file)
    if live:
        _widen(file)
        yield from wait_for(file)
    with reading(name):
        stream = decompressed(file)

    def blocks() -> InputItems:
        for block in read_blocks(stream, name):
            yield block
            # A decompressor can hold data back, so only a plain pipe shows its silence.
            if live and stream is file:
                yield from wait_for(file)

    yield from as_stream(Opened(name), blocks())


def _widen(pipe: IO[bytes]) -> None:
    """Enlarge a pipe's buffer, so that the writer runs ahead and reads are full."""
    with suppress(OSError, AttributeError):
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
