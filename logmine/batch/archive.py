"""An output directory. It outlives the logs: a run adds and improves events, and only `prune` takes any away."""

import os
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

import logmine
from logmine.batch.manifest import FORMAT, VERSION, Manifest, Part, Receipt, read_manifest, read_receipt
from logmine.batch.merging import as_spans, better, stored_keys
from logmine.batch.pieces import Piece, checksum, head_of
from logmine.batch.worker import Job, Outcome, unparsed_beside
from logmine.errors import SettingError
from logmine.inputs.paths import File
from logmine.model.events import event_id
from logmine.model.filters import Typed, check_same_filters
from logmine.model.time import SECOND, ends_of, to_nanoseconds
from logmine.model.words import counted
from logmine.storage.files import AnyPath, locked, remove_leftovers, sizes_in, write_whole, writing
from logmine.storage.objects import ObjectPath

_SPOOL = ".logmine/spool"
_PART = re.compile(r"part-(\d{6})\.jsonl")
_WIDEST_ZONE_GAP = 26 * 3600 * SECOND
_PARTS_IN_MEMORY = 4


def check_inputs(directory: AnyPath, files: Sequence[File], prunes: bool) -> None:
    for file in files:
        path = ObjectPath(file.path) if file.listed else Path(file.path).resolve()
        if path == directory.resolve() / path.name and (_PART.fullmatch(path.name) or path.name == "manifest.json"):
            raise SettingError(f"{file.name} is in the output directory, and cannot be an input too")
    if prunes and not files:
        raise SettingError(f"the inputs hold no file, so --prune would empty {directory}; is the right one mounted?")


def _key(job: Job) -> str:
    """All but the content and the start that decides a piece's events. Without a zone, a job takes this machine's."""
    where = f"{job.piece.start} {job.piece.end} {job.piece.whole}"
    return event_id(f"{logmine.__version__}  {_zone(job)} {job.filter} {job.cluster} {where}")


def _zone(job: Job) -> str:
    return job.zone or " ".join(time.tzname)


def _version(file: File) -> str:
    with suppress(OSError):
        return file.listed[1] if file.listed else str(Path(file.path).stat().st_mtime_ns)
    return ""


def _overlaps(part: Part, outcome: Outcome, zone: str) -> bool:
    """Only such a part can hold the same events."""
    first, last, start, end = map(to_nanoseconds, (part.first, part.last, outcome.first, outcome.last))
    if part.zone is None or (part.head == outcome.head and outcome.has_timeless):
        return True
    if first is None or last is None or start is None or end is None:
        return first is None and start is None and part.events > 0 and not outcome.has_timeless
    margin = 0 if part.zone == zone else _WIDEST_ZONE_GAP
    return first <= end + margin and start - margin <= last


class Archive:
    def __init__(self, directory: AnyPath, filters: Typed) -> None:
        self._directory, self._notes = directory, directory / ".logmine"
        self.spool = directory / _SPOOL
        self._manifest = read_manifest(directory / "manifest.json")
        check_same_filters(self._manifest.filters, filters, str(directory), "choose another directory")
        self._filters = filters
        self._sizes = {name: size for name, size in sizes_in(directory).items() if _PART.fullmatch(name)}
        self._receipts: dict[str, Receipt] = {}
        self._by_job: defaultdict[str, list[str]] = defaultdict(list)
        self._parts = {part.part: part for part in self._manifest.parts}
        for name in sorted(sizes_in(self._notes)):
            self._load(name)
        self._versions: dict[str, str] = {}
        self._keys: dict[str, dict[str, int]] = {}
        self._used: set[str] = set()
        self._touched: set[str] = set()
        self._extended: set[str] = set()
        self._manifest_written_at: float | None = None

    def _load(self, note: str) -> None:
        stem, _, kind = note.rpartition(".")
        if kind != "receipt":
            return
        if receipt := read_receipt(self._notes / note):
            self._receipts[stem] = receipt
            self._by_job[receipt.job].append(stem)
            part = receipt.part
            if part and (part.part not in self._parts or self._sizes.get(part.part) != self._parts[part.part].bytes):
                self._parts[part.part] = part
        elif (name := f"part-{stem}.jsonl") in self._sizes:
            # Version 1 was killed before its manifest had this part.
            self._parts.setdefault(name, Part(name, "", 0, 0, 0, 0))

    @property
    def count(self) -> int:
        return len(self._parts.keys() & self._sizes.keys())

    @property
    def untouched(self) -> int:
        return self.count - len(self._touched & self._sizes.keys())

    def unparsed(self, receipt: str) -> AnyPath:
        return self._notes / f"{receipt}.unparsed"

    def find(self, job: Job, follows_new_events: bool) -> tuple[str, Outcome] | None:
        """An earlier reading of the same bytes, under any name. What came before it may have expired since."""
        file, digest = job.piece.file, cache(lambda: checksum(job.piece))
        # Noted before the piece is read, so that a change meanwhile shows in the next run.
        version = self._versions.setdefault(file.path, _version(file))
        for name in self._by_job[_key(job)]:
            receipt = self._receipts[name]
            usable = not receipt.outcome.failures and (receipt.last or not job.last)
            if not usable or (follows_new_events and receipt.start_state != job.start_state):
                continue
            intact = all(
                part in self._parts and self._sizes.get(part) == self._parts[part].bytes for part in receipt.lines
            )
            unchanged = receipt.version == version and (file.listed or receipt.path == file.key)
            if intact and (unchanged or (not file.listed and receipt.outcome.checksum == digest())):
                return name, receipt.outcome
        return None

    def state_before(self, piece: Piece) -> bytes | None:
        """What was open when this input began, as learnt from a log that may be gone."""
        head = head_of(piece.file) if self._receipts else None
        starts = (each.start_state for each in self._receipts.values() if (each.outcome.head, each.start) == (head, 0))
        return max(starts, key=len, default=None)

    def reuse(self, receipt: str) -> None:
        self._used.add(receipt)

    def store(self, job: Job, outcome: Outcome, spooled: AnyPath) -> str:
        """Take in a worker's file, and name the receipt. Each step leaves every stored event in place."""
        # Before the first part changes, the manifest stops saying that the batch is complete.
        if self._manifest_written_at is None or time.monotonic() - self._manifest_written_at > 1:
            self._write_manifest(complete=False)
        keys, outcome = outcome.keys.split("\n")[:-1], replace(outcome, keys="")
        with writing(self._directory):
            held, fresh = self._merge(keys, outcome, _zone(job), spooled)
            part = self._part_for(job, outcome) if fresh or not held else None
            if part:
                old = self._lines(part.part)
                if old or len(fresh) < len(keys):
                    lines = spooled.read_bytes().splitlines(keepends=True)
                    spooled.write_bytes(b"".join([*old, *(lines[index] for index in fresh)]))
                part.events, part.bytes = len(old) + len(fresh), spooled.stat().st_size
                held.setdefault(part.part, []).extend(range(len(old), part.events))
            name = self._write_receipt(job, outcome, {each: as_spans(lines) for each, lines in held.items()}, part)
            if outcome.totals.unreadable:
                _move(unparsed_beside(spooled), self.unparsed(name))
            if part:
                self._put(part, spooled)
                self._extended.add(part.part)
                if not old:
                    self._remember(part.part, [keys[index] for index in fresh])
            else:
                spooled.unlink()
        return name

    def _merge(
        self, keys: list[str], outcome: Outcome, zone: str, spooled: AnyPath
    ) -> tuple[dict[str, list[int]], list[int]]:
        """Improves the events that are stored already. Gives their lines by part, and the indices of the others."""
        held: dict[str, list[int]] = {}
        fresh = {key: index for index, key in enumerate(keys)}
        new_lines = cache(lambda: spooled.read_bytes().splitlines(keepends=True))
        for part in [each for each in self._parts.values() if each.part in self._sizes]:
            stored = self._keys_in(part, outcome.head) if fresh and _overlaps(part, outcome, zone) else {}
            if shared := stored.keys() & fresh.keys():
                lines = self._lines(part.part)
                improved = list(lines)
                for key in shared:
                    improved[stored[key]] = better(lines[stored[key]], new_lines()[fresh.pop(key)])
                held[part.part] = [stored[key] for key in shared]
                if improved != lines or self._sizes[part.part] != part.bytes:
                    self._rewrite(_widened(part, outcome), improved)
        return held, [index for index, key in enumerate(keys) if key in fresh]

    def _part_for(self, job: Job, outcome: Outcome) -> Part:
        """A file that has grown goes on in its part, and a part that was deleted comes back under its name."""
        piece, zone = job.piece, _zone(job)
        for part in self._parts.values():
            is_own = (part.head, part.start, part.zone) == (outcome.head, piece.start, zone) and part.head
            if is_own and part.part not in self._extended:
                return replace(_widened(part, outcome), input=piece.file.name, end=max(part.end, piece.end))
        taken = max((int(name[5:11]) for name in (*self._parts, *self._sizes) if _PART.fullmatch(name)), default=-1)
        where = piece.file.name, piece.start, piece.end
        return Part(f"part-{taken + 1:06}.jsonl", *where, 0, 0, outcome.first, outcome.last, zone, outcome.head)

    def _write_receipt(
        self, job: Job, outcome: Outcome, lines: dict[str, list[tuple[int, int]]], part: Part | None
    ) -> str:
        file, key = job.piece.file, _key(job)
        version = self._versions[file.path]
        name = event_id(f"{key} {version if file.listed else outcome.checksum}")
        earlier = self._receipts.get(name)
        part = part or (earlier.part if earlier else None)
        receipt = Receipt(key, file.key, version, job.start_state, job.last, outcome, lines, part, job.piece.start)
        write_whole(self._notes / f"{name}.receipt", msgspec.json.encode(receipt))
        self._receipts[name] = receipt
        self._by_job[key].append(name)
        self._used.add(name)
        return name

    def _lines(self, name: str) -> list[bytes]:
        lines = (self._directory / name).read_bytes().splitlines(keepends=True) if name in self._sizes else []
        return lines if not lines or lines[-1].endswith(b"\n") else lines[:-1]

    def _keys_in(self, part: Part, head: str) -> dict[str, int]:
        """The line of each event. A part of version 1 is read once in full, which shows its times."""
        if part.part not in self._keys or part.zone is None:
            lines = self._lines(part.part)
            if part.zone is None:
                times = [time.decode() for time in re.findall(rb'"time":"([^"]+)"', b"".join(lines))]
                part.first, part.last = (each.text for each in ends_of(times))
                part.events, part.zone = len(lines), "" if len(times) == len(lines) else None
            self._remember(part.part, stored_keys(lines, part.head or head))
        return self._keys[part.part]

    def _remember(self, name: str, keys: list[str]) -> None:
        self._keys[name] = {key: index for index, key in enumerate(keys)}
        if len(self._keys) > _PARTS_IN_MEMORY:
            del self._keys[next(iter(self._keys))]

    def _put(self, part: Part, spooled: AnyPath) -> None:
        if isinstance(spooled, Path):
            with spooled.open("rb") as file:
                os.fsync(file.fileno())
        _move(spooled, self._directory / part.part)
        self._parts[part.part], self._sizes[part.part] = part, part.bytes
        self._keys.pop(part.part, None)
        self._touched.add(part.part)

    def _rewrite(self, part: Part, lines: list[bytes]) -> None:
        (aside := self.spool / part.part).write_bytes(data := b"".join(lines))
        self._put(replace(part, events=len(lines), bytes=len(data)), aside)

    def prune(self) -> Iterator[str]:
        """Drop the events that no input of this run gives, and say which."""
        wanted: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
        for receipt in map(self._receipts.__getitem__, self._used):
            for name, spans in receipt.lines.items():
                wanted[name] += spans
        with writing(self._directory):
            self._write_manifest(complete=False)
            self._forget(self._receipts.keys() - self._used)
            for part in list(self._parts.values()):
                numbers = sorted({number for span in wanted.get(part.part, ()) for number in range(*span)})
                if part.part in wanted and len(numbers) >= part.events:
                    continue
                # Their line numbers are about to change.
                self._forget([name for name, receipt in self._receipts.items() if part.part in receipt.lines])
                if numbers:
                    lines = self._lines(part.part)
                    self._rewrite(part, [lines[number] for number in numbers])
                else:
                    (self._directory / part.part).unlink(missing_ok=True)
                    del self._parts[part.part]
                yield f"pruned {counted(part.events - len(numbers), 'event')} of {part.input} from {part.part}"

    def _forget(self, receipts: Iterable[str]) -> None:
        for name in list(receipts):
            (self._notes / f"{name}.receipt").unlink(missing_ok=True)
            if self._receipts.pop(name).outcome.totals.unreadable:
                self.unparsed(name).unlink(missing_ok=True)

    def finish(self, complete: bool) -> None:
        self._write_manifest(complete)
        # A file that grows leaves a receipt behind at each run.
        current = {(each.outcome.head, each.start) for name, each in self._receipts.items() if name in self._used}
        unused = {name: each for name, each in self._receipts.items() if name not in self._used and complete}
        with writing(self._directory):
            self._forget(name for name, each in unused.items() if (each.outcome.head, each.start) in current)

    def _write_manifest(self, complete: bool) -> None:
        parts = [part for name, part in sorted(self._parts.items()) if name in self._sizes or not complete]
        # An archive that holds no event yet binds no filter.
        filters = self._filters if any(part.events for part in parts) or not complete else None
        manifest = msgspec.json.encode(Manifest(FORMAT, VERSION, complete, filters, parts))
        write_whole(self._directory / "manifest.json", msgspec.json.format(manifest) + b"\n")
        self._manifest_written_at = time.monotonic()


def _widened(part: Part, outcome: Outcome) -> Part:
    first, last = ends_of((part.first, part.last, outcome.first, outcome.last))
    return replace(part, first=first.text, last=last.text)


def _move(source: AnyPath, target: Any) -> None:
    """Both are on disk, or both in a store."""
    source.replace(target)


@contextmanager
def open_archive(directory: AnyPath, filters: Typed) -> Iterator[Archive]:
    """A store has no lock that a killed run would let go of."""
    spool = directory / _SPOOL

    def clear_spool() -> None:
        for name in sizes_in(spool):
            (spool / name).unlink(missing_ok=True)

    with ExitStack() as stack:
        with writing(directory):
            read_manifest(directory / "manifest.json")
            if isinstance(directory, Path):
                (directory / _SPOOL).mkdir(parents=True, exist_ok=True)
                stack.enter_context(locked(directory / ".logmine/lock", f"the directory {directory}"))
                remove_leftovers(directory, "manifest.json")
            clear_spool()
            archive = Archive(directory.resolve(), filters)
        try:
            yield archive
        finally:
            with suppress(OSError):
                clear_spool()
