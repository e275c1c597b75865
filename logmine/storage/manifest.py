"""The manifest of an archive: its parts, its filters, and whether it is complete."""

from collections.abc import Iterator, Mapping

import msgspec
from msgspec import Struct

from logmine.errors import OutputError
from logmine.model.filters import Typed
from logmine.storage.files import AnyPath

NAME = "manifest.json"
FORMAT = "logmine-batch"
VERSION = 2
_LARGEST = 256 << 20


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
    # Version 1 noted no filters. These are the types of events that such an archive was found to hold.
    types: list[str] | msgspec.UnsetType = msgspec.UNSET


def read_manifest(path: AnyPath) -> Manifest:
    """Return the manifest at this path, or an empty one if there is none."""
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


def loss_of(part: Part, folder: object, is_missing: bool) -> str:
    """Return the message for a part that has lost events."""
    what = "is missing" if is_missing else "is cut off"
    return (
        f"{folder}/{part.part} {what}, and held events of {part.input}; "
        f"restore it from a copy, or give them up by deleting its entry in {NAME}"
    )


def lost_parts(folder: AnyPath, sizes: Mapping[str, int]) -> Iterator[str]:
    """Yield a message for each part that a folder's manifest lists and that its files lack, if it is an archive."""
    if not 0 < sizes.get(NAME, 0) < _LARGEST:
        return
    try:
        manifest = read_manifest(folder / NAME)
    except (OutputError, OSError):
        # It is someone else's, or reading it as an input will say what is wrong.
        return
    compressed = {name.rpartition(".")[0] for name in sizes}
    for part in manifest.parts:
        if part.part not in sizes and part.part not in compressed:
            yield loss_of(part, folder, is_missing=True)
        elif manifest.complete and sizes.get(part.part, part.bytes) < part.bytes:
            yield loss_of(part, folder, is_missing=False)
