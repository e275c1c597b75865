"""Reading one stream of bytes to its end, compressed or not."""

import os
import select
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from logmine.decoding.decoder import BLOCK, Decoder
from logmine.errors import InputError, cause_of
from logmine.inputs.progress import POLL_SECONDS, Batches


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Name the input in any failure to read it. Wrap reads alone: each decompressor has exceptions of its own."""
    try:
        yield
    except EOFError as error:
        raise InputError(f"{name}: the archive is cut off before its end") from error
    except Exception as error:
        damaged = "" if getattr(error, "errno", None) else "the archive is damaged: "
        raise InputError(f"{name}: {damaged}{cause_of(error)}") from error


def open_nameless(path: Path) -> IO[bytes]:
    """xopen trusts a file's extension over its content, so it is not told the name."""
    return os.fdopen(os.open(path, os.O_RDONLY), "rb")


def decompressed(raw: IO[bytes]) -> Any:
    from xopen import xopen

    return xopen(raw, "rb", threads=0)


def read_blocks(stream: Any, name: str) -> Iterator[bytes]:
    """Up to the damage, if there is any."""
    read = getattr(stream, "read1", stream.read)
    while True:
        with reading(name):
            block = read(BLOCK)
        if not block:
            return
        yield block


def decode_to_end(decoder: Decoder, batches: Batches) -> Batches:
    """Even a broken input gives its last, unfinished line."""
    try:
        yield from batches
    except InputError:
        yield decoder.end_input()
        raise
    yield decoder.end_input()


def read_stream(decoder: Decoder, stream: Any, name: str, found: bool = False) -> Batches:
    decoder.start(name, found)
    return decode_to_end(decoder, (decoder.feed(block) for block in read_blocks(stream, name)))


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


def read_open_file(decoder: Decoder, file: IO[bytes], name: str) -> Batches:
    """Standard input and its like, which may stay open and fall silent."""
    live = is_pipe(file)
    if live:
        _widen(file)
        yield from wait_for(file)
    with reading(name):
        stream = decompressed(file)

    def batches() -> Batches:
        for block in read_blocks(stream, name):
            yield decoder.feed(block)
            # A decompressor can hold data back, so only a plain pipe shows its silence.
            if live and stream is file:
                yield from wait_for(file)

    decoder.start(name)
    yield from decode_to_end(decoder, batches())


def _widen(pipe: IO[bytes]) -> None:
    """A roomy pipe lets the writer run ahead, so that reads are full."""
    import fcntl

    with suppress(OSError, AttributeError):
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 16 * BLOCK)
