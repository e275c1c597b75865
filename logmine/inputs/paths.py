"""Files on disk or in an object store: directories, rotated series, and zip and tar archives."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

from msgspec import Struct

from logmine.errors import InputError, cause_of
from logmine.inputs.items import BLOCK, InputItems, Opened
from logmine.inputs.rotation import oldest_first, series_and_age
from logmine.inputs.streams import as_stream, decompressed, open_nameless, read_blocks, read_open_file, reading
from logmine.run_report import RunReport
from logmine.storage.files import AnyPath
from logmine.storage.objects import Listed, ObjectPath, is_object, object_at

_Member = tuple[str, Callable[[], IO[bytes] | None]]


class File(Struct, frozen=True):
    name: str
    # Absolute, for workers that start in another directory.
    path: str
    # It lay in a directory, and was not asked for by name.
    found: bool = False
    # Of an object: its size and version when it was listed.
    listed: tuple[int, str] | None = None

    @property
    def key(self) -> str:
        """Return the path in a form that JSON can hold."""
        return os.fsencode(self.path).decode(errors="backslashreplace")

    def size(self) -> int:
        if self.listed:
            return self.listed[0]
        return Path(self.path).stat().st_size if os.path.isfile(self.path) else 0  # noqa: PTH113

    def open(self, skips: bool = False) -> IO[bytes]:
        """Open the file. `skips` means that only a little is read at each position."""
        with reading(self.name):
            if not self.listed:
                return open_nameless(Path(self.path))
            return ObjectPath(self.path).open("rb", BLOCK) if skips else ObjectPath(self.path).open("rb")


def printable(name: str) -> str:
    """Return a file's name as valid UTF-8, which JSON needs."""
    return os.fsencode(name).decode(errors="replace")


def list_files(names: Iterable[str], report: RunReport, ours: Collection[AnyPath] = ()) -> list[File]:
    """List every file to read, each series oldest first. `ours` are this run's outputs, which are left out."""

    def fail(error: OSError) -> None:
        report.fail(InputError(f"{error.filename}: {cause_of(error)}"))

    files = []
    for name in names:
        if is_object(name):
            files += _list_objects(object_at(name), report, ours)
            continue
        # pathlib raises for a name that is too long, or in a closed directory; opening it says so in better words.
        if not os.path.lexists(name) and re.match(r"(?:\w+:/+)?[^/:]*:.*@", name):
            report.fail(InputError("an input has a login, and is no file; a URL starts with http:// or https://"))
            continue
        if not os.path.isdir(name):  # noqa: PTH112
            files.append(File(printable(name), str(Path(name).absolute())))
            continue
        for folder, folders, entries in os.walk(name, onerror=fail):
            folders[:] = sorted(each for each in folders if each[0] != "." and Path(folder, each).resolve() not in ours)
            for path in (Path(folder, entry) for entry in sorted(entries) if entry[0] != "."):
                if path.is_file() and not _is_ours(path, ours):
                    files.append(File(printable(str(path)), str(path.absolute()), found=True))
    _check_archives(files, report)
    return oldest_first(files, lambda file: file.name)


def _check_archives(files: list[File], report: RunReport) -> None:
    """Report each part that is lost from an output directory among the inputs."""
    for manifest in (file for file in files if file.found and file.path.endswith("/manifest.json")):
        from logmine.storage.manifest import lost_parts

        folder = manifest.name.rpartition("/")[0]
        sizes = {name: file.size() for file in files for at, _, name in [file.name.rpartition("/")] if at == folder}
        for loss in lost_parts(
            ObjectPath(manifest.path.rpartition("/")[0]) if manifest.listed else Path(folder), sizes
        ):
            report.fail(InputError(loss))


def _is_ours(path: Path, ours: Collection[AnyPath]) -> bool:
    """Say whether this is an output of this run, or what that has been rotated into."""
    path = path.resolve()
    if path in ours:
        return True
    if path.with_name(series_and_age(path.name)[0]) not in ours:
        return False
    with suppress(InputError), reading(path.name), open_nameless(path) as raw:
        return bool(decompressed(raw).read(9).startswith((b'{"type":"', b"type,id,", b"# ")))
    return False


def _list_objects(top: ObjectPath, report: RunReport, ours: Collection[AnyPath]) -> list[File]:
    """List objects as a directory is walked: a folder's own before those of its folders, and no hidden ones."""
    listing: dict[ObjectPath, Listed] = {}
    try:
        listing |= top.itself()
        try:
            listing |= top.below()
        except PermissionError:
            if not listing:
                raise
        if not listing:
            raise FileNotFoundError("there is no such object, and none under it")
    except OSError as error:
        report.fail(InputError(f"{top}: {cause_of(error)}"))
        return []
    written = tuple(f"{each.path}/" for each in ours if isinstance(each, ObjectPath))
    named = len(top.path.removesuffix("*")) - top.path.endswith("/*")
    return [
        File(str(each), each.path, each != top, (listing[each].st_size, listing[each].version))
        for each in sorted(listing, key=lambda each: (each.path.split("/")[:-1], each.name))
        if "/." not in each.path[named:] and not each.path.startswith(written)
    ]


def archive_kind(head: bytes) -> str | None:
    return "zip" if head.startswith((b"PK\x03\x04", b"PK\x05\x06")) else "tar" if head[257:262] == b"ustar" else None


def read_file(report: RunReport, file: File, on_bytes: Callable[[int], object] = lambda count: None) -> InputItems:
    """Yield one file or archive. A failure is reported, not raised, so that the other files are still read."""
    try:
        with file.open() as raw:
            if not raw.seekable():
                yield from read_open_file(raw, file.name)
                return
            position = 0
            for item in _read_seekable(report, raw, file):
                yield item
                reached = max(raw.tell(), position)
                on_bytes(reached - position)
                position = reached
    except InputError as error:
        report.fail(error)


def _read_seekable(report: RunReport, raw: IO[bytes], file: File) -> InputItems:
    with reading(file.name):
        stream = decompressed(raw)
        kind = archive_kind(stream.peek(512))
    if kind is None:
        yield from as_stream(Opened(file.name, file.found), read_blocks(stream, file.name))
        return
    for member, open_member in (_zip_members if kind == "zip" else _tar_members)(stream, file.name):
        name = f"{file.name}!{printable(member)}"
        try:
            with reading(name):
                content = open_member()
                inner = content and decompressed(content)
            yield from as_stream(Opened(name, found=True), read_blocks(inner, name))
        except InputError as error:
            report.fail(error)


def _zip_members(stream: Any, name: str) -> Iterator[_Member]:
    from zipfile import ZipFile

    with reading(name):
        archive = ZipFile(stream)
    for member in oldest_first(archive.infolist(), lambda each: each.filename):
        if not member.is_dir():
            yield member.filename, partial(archive.open, member)


def _tar_members(stream: Any, name: str) -> Iterator[_Member]:
    import tarfile

    with reading(name):
        archive = tarfile.open(fileobj=stream, mode="r:")  # noqa: SIM115
    members, damage = [], None
    try:
        with reading(name):
            for member in archive:
                members.append(member)
            # tarfile takes a missing or damaged header for the end. The real end is a block of zeros.
            stream.seek(archive.offset)
            if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise EOFError
    except InputError as error:
        damage = error
    for member in oldest_first(members, lambda each: each.name):
        if member.isfile():
            yield member.name, partial(archive.extractfile, member)
    if damage:
        raise damage
