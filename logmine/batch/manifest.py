"""What an archive notes of itself: the manifest of its parts, and a receipt for each piece that was read."""

import msgspec
from msgspec import Struct

from logmine.batch.worker import Outcome
from logmine.errors import OutputError
from logmine.model.filters import Typed
from logmine.storage.files import AnyPath

FORMAT = "logmine-batch"
VERSION = 2


class Part(Struct):
    part: str
    input: str
    start: int
    end: int
    events: int
    bytes: int
    # The times of its events, and the zone that they were read in. Version 1 noted neither.
    first: str | None = None
    last: str | None = None
    zone: str | None = None
    # A digest of the start of its input, which outlives a renaming or a compression.
    head: str = ""


class Manifest(Struct):
    format: str
    version: int
    complete: bool = False
    filters: Typed | None = None
    parts: list[Part] = []


class Receipt(Struct):
    job: str
    path: str
    # When the file was last modified, or the version of the object.
    version: str
    start_state: bytes
    last: bool
    outcome: Outcome
    # The lines that hold its events, by part.
    lines: dict[str, list[tuple[int, int]]]
    # The part that its new events went to. It is noted here before it is written, so a crash leaves no stranger.
    part: Part | None
    start: int


def read_manifest(path: AnyPath) -> Manifest:
    if not path.exists():
        return Manifest(FORMAT, VERSION)
    try:
        manifest = msgspec.json.decode(path.read_bytes(), type=Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError):
        manifest = None
    if manifest is None or manifest.format != FORMAT:
        raise OutputError(f"{path} is damaged, or is not logmine's; delete it, or choose another directory")
    if manifest.version > VERSION:
        raise OutputError(f"{path} is of a newer version ({manifest.version}); upgrade logmine")
    manifest.version = VERSION
    return manifest


def read_receipt(path: AnyPath) -> Receipt | None:
    """None for a damaged one, or one of version 1. Its piece is then read again."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=Receipt)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
