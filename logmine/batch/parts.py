"""An archive's part files and its manifest. Each change leaves them usable if the run is killed right after it."""

import os
import re
import time
from bisect import bisect_left
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from logmine.batch.part_index import PartIndex
from logmine.batch.receipts import Receipt, Receipts, Spans
from logmine.model.time import ends_of
from logmine.storage.files import AnyPath, sizes_in, write_whole
from logmine.storage.manifest import NAME, Manifest, Part, loss_of

PART = re.compile(r"part-(\d{6})\.jsonl")
NOTES = ".logmine"
SPOOL = f"{NOTES}/spool"
_ID = re.compile(rb'"id":"([^"]*)"')
_TIME = re.compile(rb'"time":"([^"]+)"')
_TYPE = re.compile(rb'^\{"type":"(\w+)"', re.MULTILINE)
_PARTS_IN_MEMORY = 4


class _Removal(Struct):
    """A part and its receipts as they are once some lines are gone. It is written first, so a rerun can finish it."""

    part: Part
    receipts: dict[str, Receipt]


class Parts:
    """The part files of one archive, as its manifest and its receipts list them."""

    def __init__(self, directory: AnyPath, manifest: Manifest, receipts: Receipts) -> None:
        self._directory, self.manifest, self._receipts = directory, manifest, receipts
        self._removal = directory / NOTES / "removal.json"
        self.by_name = {part.part: part for part in manifest.parts}
        self._sizes = {name: size for name, size in sizes_in(directory).items() if PART.fullmatch(name)}
        self._ids: dict[str, dict[str, int]] = {}
        self._manifest_due: float | None = None
        self.touched: set[str] = set()
        self._finish_removal()
        self._take_in_unlisted()
        # The parts that have lost events since the manifest was written.
        self.damaged = {name for name, part in self.by_name.items() if not self._is_whole(part)}
        self._index = PartIndex()
        for part in self.by_name.values():
            self._index.add(part)
        taken = (int(found[1]) for found in map(PART.fullmatch, (*self.by_name, *self._sizes)) if found)
        self._next_number = max(taken, default=-1) + 1

    def _finish_removal(self) -> None:
        """Finish a removal of lines that a killed run left half done."""
        if self._removal.exists():
            removal = msgspec.json.decode(self._removal.read_bytes(), type=_Removal)
            if self._sizes.get(removal.part.part, 0) == removal.part.bytes:
                self._note_removal(removal)
            self._removal.unlink(missing_ok=True)

    def _take_in_unlisted(self) -> None:
        """Add the parts that a killed run wrote after its last manifest."""
        for receipt in self._receipts.by_name.values():
            part = receipt.part
            if part and part.part in self._sizes:
                listed = self.by_name.setdefault(part.part, part)
                if listed.bytes != self._sizes[part.part] == part.bytes and part.events >= listed.events:
                    self.by_name[part.part] = part
        for name in (f"part-{number}.jsonl" for number in self._receipts.unreadable):
            if name in self._sizes:
                self.by_name.setdefault(name, Part(name, "", 0, 0, 0, 0))

    def _is_whole(self, part: Part) -> bool:
        if part.part not in self._sizes:
            return False
        if self._sizes[part.part] == part.bytes:
            return True
        # A killed run may have improved its events.
        count = len(self.lines(part.part))
        if count < part.events:
            return False
        part.events, part.bytes = count, self._sizes[part.part]
        return True

    def has(self, spans: Spans) -> bool:
        """Return whether all these lines are there."""
        return all(
            name in self.by_name and name not in self.damaged and own[-1][1] <= self.by_name[name].events
            for name, own in spans.items()
            if own
        )

    def present(self) -> list[Part]:
        return [part for part in self.by_name.values() if part.part in self._sizes]

    def losses(self) -> Iterator[str]:
        """Yield a message for each part that has lost events which no input has given back."""
        for name in sorted(self.damaged & self.by_name.keys()):
            yield loss_of(self.by_name[name], self._directory, is_missing=name not in self._sizes)

    def next_name(self) -> str:
        self._next_number += 1
        return f"part-{self._next_number - 1:06}.jsonl"

    def near(self, first: str | None, last: str | None, zone: str) -> list[Part]:
        """Return the parts that are there and may hold events of these times, oldest first."""
        return [self.by_name[name] for name in sorted(set(self._index.near(first, last, zone))) if self._is_there(name)]

    def of_input(self, head: str, start: int, zone: str) -> list[Part]:
        return [self.by_name[name] for name in self._index.of_input(head, start, zone) if name in self.by_name]

    def _is_there(self, name: str) -> bool:
        return name in self.by_name and name in self._sizes

    def lines(self, name: str) -> list[bytes]:
        """Return a part's whole lines, or none if its file is missing."""
        lines = (self._directory / name).read_bytes().splitlines(keepends=True) if name in self._sizes else []
        return lines if not lines or lines[-1].endswith(b"\n") else lines[:-1]

    def types(self) -> set[str]:
        """Return the types of all stored events."""
        contents = ((self._directory / part.part).read_bytes() for part in self.present())
        return {name.decode() for content in contents for name in set(_TYPE.findall(content))}

    def line_of_id(self, part: Part) -> dict[str, int]:
        """Return the line of each event. A part of version 1 is read once in full, which shows its times."""
        if part.part not in self._ids or part.zone is None:
            lines = self.lines(part.part)
            if part.zone is None:
                times = [time.decode() for time in _TIME.findall(b"".join(lines))]
                part.first, part.last = (each.text for each in ends_of(times))
                part.events = len(lines)
                part.zone = "" if len(times) == len(lines) else None
                self._index.add(part)
            self.remember_ids(part.part, [found[1].decode() if found else "" for found in map(_ID.search, lines)])
        return self._ids[part.part]

    def remember_ids(self, name: str, ids: list[str]) -> None:
        self._ids[name] = {each: number for number, each in enumerate(ids)}
        if len(self._ids) > _PARTS_IN_MEMORY:
            del self._ids[next(iter(self._ids))]

    def put(self, part: Part, spooled: AnyPath) -> None:
        """Move a spooled file into place as this part."""
        if isinstance(spooled, Path):
            with spooled.open("rb") as file:
                os.fsync(file.fileno())
        move(spooled, self._directory / part.part)
        self.by_name[part.part] = part
        self._index.add(part)
        self._sizes[part.part] = part.bytes
        self._ids.pop(part.part, None)
        self.touched.add(part.part)

    def rewrite(self, part: Part, lines: list[bytes]) -> None:
        aside = self._directory / SPOOL / part.part
        data = b"".join(lines)
        aside.write_bytes(data)
        self.put(replace(part, events=len(lines), bytes=len(data)), aside)

    def remove_lines(self, name: str, numbers: Collection[int]) -> None:
        """Drop these lines, or the whole part if no other is left, and renumber the lines of its receipts."""
        kept = [line for number, line in enumerate(self.lines(name)) if number not in numbers]
        dropped = sorted(numbers)
        receipts = {
            key: _renumbered(receipt, name, dropped)
            for key, receipt in self._receipts.by_name.items()
            if name in receipt.lines or (receipt.part and receipt.part.part == name)
        }
        removal = _Removal(replace(self.by_name[name], events=len(kept), bytes=sum(map(len, kept))), receipts)
        write_whole(self._removal, msgspec.json.encode(removal))
        if kept:
            self.rewrite(removal.part, kept)
        else:
            (self._directory / name).unlink(missing_ok=True)
            self._sizes.pop(name, None)
        self._note_removal(removal)
        self._removal.unlink(missing_ok=True)

    def _note_removal(self, removal: _Removal) -> None:
        name = removal.part.part
        if removal.part.events:
            self.by_name[name] = removal.part
        else:
            self.by_name.pop(name, None)
        for key, receipt in removal.receipts.items():
            if receipt.part and receipt.part.part == name:
                receipt.part = self.by_name.get(name)
            self._receipts.write(key, receipt)
        self.write_manifest(complete=False)

    def note_change(self) -> None:
        """Stop saying that the batch is complete before the first part changes, and keep the list of parts fresh."""
        if self._manifest_due is None or time.monotonic() > self._manifest_due:
            self.write_manifest(complete=False)

    def write_manifest(self, complete: bool) -> None:
        started = time.monotonic()
        manifest = replace(self.manifest, complete=complete, parts=[part for _, part in sorted(self.by_name.items())])
        if complete and not any(part.events for part in manifest.parts):
            # An archive that holds no event yet binds no filter.
            manifest.filters = None
        write_whole(self._directory / NAME, msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
        # A list of thousands of parts takes a while to write, and that must stay a small part of the work.
        self._manifest_due = time.monotonic() + max(1, 50 * (time.monotonic() - started))


def _renumbered(receipt: Receipt, part: str, dropped: list[int]) -> Receipt:
    """Return a receipt with its line numbers as they are once these lines of a part are dropped."""

    def shifted(spans: Spans) -> Spans:
        own = [(a - bisect_left(dropped, a), b - bisect_left(dropped, b)) for a, b in spans.get(part, ())]
        moved = spans | {part: [(first, end) for first, end in own if first < end]}
        return {name: each for name, each in moved.items() if each}

    return replace(
        receipt,
        lines=shifted(receipt.lines),
        provisional=shifted(receipt.provisional),
        flushed=shifted(receipt.flushed),
    )


def move(source: AnyPath, target: Any) -> None:
    """Rename a file. Both are on disk, or both in a store."""
    source.replace(target)
