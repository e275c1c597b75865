"""Cutting files into pieces, and reading one."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import IO

from msgspec import Struct
from xxhash import xxh3_128, xxh3_128_hexdigest

from logmine.decoding.decoder import Decoder
from logmine.decoding.splitter import Splitter
from logmine.errors import InputError
from logmine.inputs.items import BLOCK, Mode, ReadPosition
from logmine.inputs.paths import File, archive_kind, read_file
from logmine.inputs.streams import decompressed, reading
from logmine.logs.shippers.table import NO_FIELDS, Fields
from logmine.model.events import Event
from logmine.run_report import RunReport

# Fixed, so that the parts of a batch do not depend on how many workers made them.
PIECE_BYTES = 16 << 20
_SMALLEST_PIECE = 6 << 20
_LARGEST_PIECE = 64 << 20
HEAD_BYTES = 1024

# Gives the size of the next piece from the number of bytes that are left to read.
PieceSize = Callable[[int], int]


class Piece(Struct, frozen=True):
    file: File
    start: int
    end: int
    # A compressed file, an archive or a JSON document cannot be entered in the middle.
    whole: bool
    ends_file: bool = True
    fields: Fields = NO_FIELDS
    # What the start of the file has shown it to be.
    mode: Mode = "log"


def tapering(workers: int, total: int) -> PieceSize:
    """Return the sizes of pieces for a run that keeps no parts, and reads `total` bytes.

    A worker's caches are stale at the start of each piece, so large ones are faster. The first ones are small, so that
    output starts soon and a wrong prediction wastes little. So are the last, so that all workers end together.
    """

    def size(bytes_left: int) -> int:
        # The bytes read multiply with each round of the workers, so few pieces are small.
        rising = 6 * (total - bytes_left) // workers
        # A round takes at most two thirds of what is left.
        falling = bytes_left * 2 // 3 // workers
        return max(min(rising, falling, _LARGEST_PIECE), _SMALLEST_PIECE)

    return size


def plan(files: Sequence[File], piece_size: PieceSize | None = None, fields: Fields = NO_FIELDS) -> list[Piece]:
    """Cut files into pieces, by default of about PIECE_BYTES."""
    pieces, sizes = [], [file.size() for file in files]
    bytes_left = sum(sizes)
    for file, size in zip(files, sizes, strict=True):
        offsets, offset = [], 0
        while (offset := offset + (piece_size(bytes_left - offset) if piece_size else PIECE_BYTES)) < size:
            offsets.append(offset)
        cuts, mode = _cuts(file, size, offsets, fields) if offsets else ([], "log")
        for start, end in pairwise([0, *cuts, size]):
            pieces.append(Piece(file, start, end, not cuts, end == size, fields, mode))
        bytes_left -= size
    return pieces


def _cuts(file: File, size: int, offsets: Sequence[int], fields: Fields) -> tuple[list[int], Mode]:
    """Return the offset after the first newline past each of these, and the file's mode."""
    cuts: list[int] = []
    try:
        with reading(file.name), file.open(skips=True) as raw:
            log_start, mode = _log_begins_by(raw, fields) if decompressed(raw) is raw else (None, "log")
            for offset in offsets if log_start else ():
                if offset >= max([log_start or 0, *cuts[-1:]]):
                    raw.seek(offset)
                    while (line := raw.readline(BLOCK)) and not line.endswith(b"\n"):
                        pass
                    cuts.append(raw.tell())
    except InputError:
        # Reading it as a whole will report the fault.
        return [], "log"
    return [cut for cut in cuts if cut < size], mode


def _log_begins_by(raw: IO[bytes], fields: Fields) -> tuple[int | None, Mode]:
    """Return an offset by which the file has shown itself to be a log that is oldest first, and its mode."""
    decoder = Decoder("UTC", RunReport(), fields=fields)
    if archive_kind(raw.read(512)):
        return None, "log"
    raw.seek(0)
    while raw.tell() < 20 * BLOCK and (line := raw.readline(BLOCK)):
        decoder.feed(line)
        if decoder.position().mode in ("log", "shipped"):
            return raw.tell(), decoder.position().mode
        if decoder.is_in_long_document or decoder.is_reordering:
            break
    return None, "log"


def _blocks(piece: Piece) -> Iterator[bytes]:
    with piece.file.open() as raw:
        raw.seek(piece.start)
        for offset in range(piece.start, piece.end, BLOCK):
            with reading(piece.file.name):
                block = raw.read(min(BLOCK, piece.end - offset))
            yield block


def checksum(piece: Piece) -> str | None:
    """Return a digest of a piece's bytes, or None if it is unreadable or is an object, which has a version."""
    if piece.file.listed:
        return None
    digest = xxh3_128()
    try:
        for block in _blocks(piece):
            digest.update(block)
    except InputError:
        return None
    return digest.hexdigest()


def head_of(file: File) -> str:
    """Return a digest of a file's start, which stays the same when it grows, is renamed or is compressed."""
    with suppress(InputError), reading(file.name), file.open(skips=True) as raw:
        stream = decompressed(raw)
        start = stream.read(HEAD_BYTES)
        # The replies of a server start alike, and do not grow.
        if re.match(rb'\s*(?:\[\s*)?\{\s*"(?!type"|__|log")', start):
            start += stream.read(PIECE_BYTES)
        return xxh3_128_hexdigest(start)
    return ""


def digest_of_start(file: File, size: int | None = None) -> tuple[int, str]:
    """Return the length and the digest of a file's content up to `size`, once it is decompressed."""
    digest = xxh3_128()
    length = 0
    with suppress(InputError), reading(file.name), file.open() as raw:
        stream = decompressed(raw)
        while block := stream.read(BLOCK if size is None else min(BLOCK, size - length)):
            digest.update(block)
            length += len(block)
    return length, digest.hexdigest()


def read_piece(decoder: Splitter, piece: Piece) -> Iterator[list[Event]]:
    if piece.whole:
        try:
            for item in read_file(decoder.report, piece.file):
                yield from decoder.take(item)
        except InputError as error:
            decoder.report.fail(error)
        return
    if piece.start:
        decoder.resume(piece.file.name, ReadPosition(piece.start, decoder.position().line, piece.mode))
    else:
        decoder.start(piece.file.name, piece.file.found)
    try:
        yield from map(decoder.feed, _blocks(piece))
    except InputError as error:
        decoder.report.fail(error)
    if piece.ends_file:
        yield decoder.end_input()
    else:
        yield from decoder.release()
