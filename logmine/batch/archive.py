"""An output directory, which gives the same answers as one reading of everything that was put into it.

An event of a log is a fact with an id: it is stored once, and a later reading can improve it. A dump is a state, which
can come back: each is stored whole, in the order in which the dumps came. What was made of the unfinished end of a file
is provisional, and gives way to a reading of the rest. Otherwise only `prune` takes events away.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

import msgspec
from msgspec.structs import replace

import logmine
from logmine.batch.binding import bind_filters
from logmine.batch.cleanup import Cleanup
from logmine.batch.merging import better
from logmine.batch.part_index import zone_margin
from logmine.batch.parts import NOTES, PART, SPOOL, Parts, move
from logmine.batch.pieces import HEAD_BYTES, Piece, checksum, digest_of_start, head_of
from logmine.batch.receipts import Line, Receipt, Receipts, as_spans, lines_in
from logmine.batch.worker import Job, Outcome, unparsed_beside
from logmine.decoding.decoder import DecoderState
from logmine.errors import SettingError
from logmine.inputs.paths import File
from logmine.inputs.rotation import uncompressed_name
from logmine.model.events import event_id
from logmine.model.filters import Typed
from logmine.model.time import ends_of, to_nanoseconds
from logmine.storage.files import AnyPath, locked, remove_leftovers, sizes_in, writing
from logmine.storage.manifest import NAME, Part, read_manifest
from logmine.storage.objects import ObjectPath


def check_inputs(directory: AnyPath, files: Sequence[File], prunes: bool) -> None:
    for file in files:
        path = ObjectPath(file.path) if file.listed else Path(file.path).resolve()
        if path == directory.resolve() / path.name and (PART.fullmatch(path.name) or path.name == NAME):
            raise SettingError(f"{file.name} is in the output directory, and cannot be an input too")
    if prunes and not any(file.size() for file in files):
        raise SettingError(f"the inputs hold no data, so --prune would empty {directory}; is the right one mounted?")


def _key(job: Job) -> str:
    """Return a digest of all that decides a piece's events, apart from its content and what came before it."""
    where = f"{job.piece.start} {job.piece.end} {job.piece.whole}"
    where = " ".join([where, *job.piece.fields.as_flags()])
    return event_id(f"{logmine.__version__}  {_zone(job)} {job.filter} {job.cluster} {where}")


def _zone(job: Job) -> str:
    return job.zone or " ".join(time.tzname)


def _version(file: File) -> str:
    """Return what tells whether a file has changed: its time of modification, or an object's version."""
    with suppress(OSError):
        return file.listed[1] if file.listed else str(Path(file.path).stat().st_mtime_ns)
    return ""


def _overlaps(part: Part, outcome: Outcome, zone: str) -> bool:
    """Return whether the part can hold some of the same events."""
    first, last, start, end = map(to_nanoseconds, (part.first, part.last, outcome.first, outcome.last))
    if part.zone is None:
        return True
    if first is None or last is None or start is None or end is None:
        return first is None and start is None and part.events > 0
    margin = zone_margin(part.zone, zone)
    return first <= end + margin and start - margin <= last


def _documents_in(state: bytes) -> object:
    return msgspec.json.decode(state, type=DecoderState).documents


class Archive:
    """Stores the outputs of pieces in a directory, and finds the pieces that an earlier run has read."""

    def __init__(self, directory: AnyPath, prunes: bool) -> None:
        self._directory, self._prunes = directory, prunes
        self.spool = directory / SPOOL
        self._receipts = Receipts(directory / NOTES)
        self.parts = Parts(directory, read_manifest(directory / NAME), self._receipts)
        self._versions: dict[str, str] = {}
        # The receipts of this run, in its order.
        self._used: dict[str, None] = {}
        self._extended: set[str] = set()
        # A dump's receipt stands for one file. This has that file's path.
        self._claimed: dict[str, str] = {}
        # Those whose lines are not all there, through a kill or a loss. They only name the part to restore.
        self._stale = {name for name, each in self._receipts.by_name.items() if not self.parts.has(each.lines)}
        self._by_head: defaultdict[str, list[str]] = defaultdict(list)
        self._dumps: dict[str, Receipt] = {}
        self._dumps_by_version: defaultdict[str, list[str]] = defaultdict(list)
        for name, receipt in sorted(self._receipts.by_name.items(), key=lambda pair: pair[1].serial):
            self._index(name, receipt)
        # By path, the receipt of the dump that was there last, before this run.
        self._last_dump = {uncompressed_name(each.path): name for name, each in self._dumps.items()}

    def _index(self, name: str, receipt: Receipt) -> None:
        if receipt.outcome.is_dump:
            self._dumps[name] = receipt
            self._dumps_by_version[receipt.version].append(name)
        elif receipt.provisional:
            # A file that is shorter than a head gets another as it grows.
            self._by_head[receipt.outcome.head if receipt.outcome.reached >= HEAD_BYTES else ""].append(name)

    def unparsed(self, receipt: str) -> AnyPath:
        return self._receipts.unparsed(receipt)

    def find(self, job: Job, follows_new_events: bool) -> tuple[str, Outcome] | None:
        """Return an earlier reading of the same bytes, under any name. What came before it may have expired since."""
        file = job.piece.file
        digest = cache(lambda: checksum(job.piece))
        # Noted before the piece is read, so that a change meanwhile shows in the next run.
        version = self._versions.setdefault(file.path, _version(file))
        for name, receipt in self._receipts.of_job(_key(job), version, digest):
            outcome = receipt.outcome
            if name in self._stale or outcome.failures or (job.last and not receipt.last):
                continue
            if outcome.is_dump and not self._is_same_file(name, file):
                continue
            if receipt.start_state != job.start_state:
                # A document can leave out what an earlier one has told, and pruning may drop that one.
                depends_on_others = self._prunes and _documents_in(receipt.start_state) != _documents_in(
                    job.start_state
                )
                if follows_new_events or depends_on_others:
                    continue
            unchanged = receipt.version == version and (file.listed or receipt.path == file.key)
            if unchanged or (not file.listed and outcome.checksum == digest()):
                if outcome.is_dump:
                    self._claimed[name] = file.path
                return name, outcome
        return None

    def _is_same_file(self, name: str, file: File) -> bool:
        """Return whether a dump with this receipt's content is that dump, and not a state that has come back."""
        receipt = self._dumps[name]
        path = uncompressed_name(file.key)
        if self._claimed.get(name, file.path) != file.path:
            return False
        if uncompressed_name(receipt.path) == path and self._last_dump.get(path) == name:
            return True
        # Renaming and compressing keep a file's time. An object's version depends on its content alone.
        return not file.listed and receipt.version == self._versions[file.path]

    def state_before(self, piece: Piece) -> bytes | None:
        """Return what was open when this input began, as learnt from a log that may be gone."""
        receipts = self._receipts.by_name.values()
        head = head_of(piece.file) if receipts else None
        starts = (each.start_state for each in receipts if (each.outcome.head, each.start) == (head, 0))
        state = max(starts, key=len, default=None)
        if state is None:
            return None
        known = msgspec.json.decode(state, type=DecoderState)
        return msgspec.json.encode(replace(known, documents={})) if known.documents else state

    def reuse(self, name: str, job: Job) -> None:
        """Count an earlier reading as part of this run, and note where its dump is now."""
        self._used[name] = None
        file = job.piece.file
        receipt = self._receipts.by_name[name]
        now = file.key, self._versions[file.path]
        if receipt.outcome.is_dump and (receipt.path, receipt.version) != now:
            with writing(self._directory):
                moved = replace(receipt, path=now[0], version=now[1], serial=self._receipts.last_serial + 1)
                self._receipts.write(name, moved)

    def store(self, job: Job, outcome: Outcome, spooled: AnyPath) -> str:
        """Take in a worker's file, and return the name of its receipt. Each step leaves every stored event in place."""
        self.parts.note_change()
        ids = outcome.ids.split("\n")[:-1]
        outcome = replace(outcome, ids="")
        with writing(self._directory):
            earlier = self._earlier_readings(job.piece.file, outcome)
            places, fresh = self._merge(ids, outcome, _zone(job), spooled, earlier)
            part = self._part_for(job, outcome, earlier) if fresh or not places else None
            old = self.parts.lines(part.part) if part else []
            if part:
                if old or len(fresh) < len(ids):
                    lines = spooled.read_bytes().splitlines(keepends=True)
                    spooled.write_bytes(b"".join([*old, *(lines[index] for index in fresh)]))
                part.events = len(old) + len(fresh)
                part.bytes = spooled.stat().st_size
                places |= {index: (part.part, number) for number, index in enumerate(fresh, len(old))}
            name = self._write_receipt(job, outcome, ids, places, part, earlier)
            if outcome.totals.unreadable:
                move(unparsed_beside(spooled), self.unparsed(name))
            if not part:
                spooled.unlink()
                return name
            self.parts.put(part, spooled)
            self.parts.damaged.discard(part.part)
            self._extended.add(part.part)
            if not old:
                self.parts.remember_ids(part.part, [ids[index] for index in fresh])
        return name

    def _earlier_readings(self, file: File, outcome: Outcome) -> list[str]:
        """Return the receipts of readings of this file that the new one takes in whole."""
        if outcome.failures and not outcome.is_dump:
            return []
        names = [*self._by_head[outcome.head], *self._by_head[""]]
        if outcome.is_dump:
            alike = (
                self._last_dump.get(uncompressed_name(file.key)),
                *self._dumps_by_version[self._versions[file.path]],
            )
            names += [name for name in dict.fromkeys(alike) if name and self._is_same_file(name, file)]
        digest_up_to = cache(lambda size: digest_of_start(file, size)[1])
        found = []
        for name in names:
            if name in self._used or name not in self._receipts.by_name:
                continue
            old = self._receipts.by_name[name].outcome
            if old.is_dump:
                is_taken_in = old.reached <= outcome.reached and digest_up_to(old.reached) == old.content
            else:
                has_grown = 0 < old.reached < outcome.reached
                is_taken_in = has_grown and (old.head == outcome.head or digest_up_to(old.reached) == old.head)
            if is_taken_in:
                found.append(name)
        return found

    def _merge(
        self, ids: list[str], outcome: Outcome, zone: str, spooled: AnyPath, earlier: list[str]
    ) -> tuple[dict[int, Line], list[int]]:
        """Improve the events that are stored already. Return the line of each by its index, and the others' indices."""
        places: dict[int, Line] = {}
        fresh = {each: index for index, each in enumerate(ids) if each}
        new_lines = cache(lambda: spooled.read_bytes().splitlines(keepends=True))
        outdated = {line for name in earlier for line in lines_in(self._receipts.by_name[name].provisional)}
        for part in self.parts.near(outcome.first, outcome.last, zone) if fresh else ():
            stored = self.parts.line_of_id(part) if fresh and _overlaps(part, outcome, zone) else {}
            shared = stored.keys() & fresh.keys()
            if shared:
                lines = self.parts.lines(part.part)
                improved = list(lines)
                for each in shared:
                    index = fresh.pop(each)
                    number = stored[each]
                    places[index] = part.part, number
                    new = new_lines()[index]
                    improved[number] = new if places[index] in outdated else better(lines[number], new)
                if improved != lines or part.part in self.parts.damaged:
                    self.parts.rewrite(_widened(part, outcome), improved)
        return places, [index for index, each in enumerate(ids) if not each or fresh.get(each) == index]

    def _part_for(self, job: Job, outcome: Outcome, earlier: list[str]) -> Part:
        """Return the part for new events. A file that has grown goes on in its own, and a deleted part comes back."""
        piece, zone = job.piece, _zone(job)
        if outcome.is_dump:
            noted = (self._receipts.by_name[name].part for name in earlier)
            own = [self.parts.by_name[part.part] for part in noted if part and part.part in self.parts.by_name]
        else:
            own = self.parts.of_input(outcome.head, piece.start, zone)
        for part in own:
            if part.part not in self._extended:
                return replace(_widened(part, outcome), input=piece.file.name, end=max(part.end, piece.end))
        where = piece.file.name, piece.start, piece.end
        return Part(self.parts.next_name(), *where, 0, 0, outcome.first, outcome.last, zone, outcome.head)

    def _write_receipt(
        self, job: Job, outcome: Outcome, ids: list[str], places: dict[int, Line], part: Part | None, earlier: list[str]
    ) -> str:
        file = job.piece.file
        key = _key(job)
        serial = self._receipts.last_serial + 1
        version = self._versions[file.path]
        content_key = version if file.listed else outcome.checksum
        name = event_id(f"{key} {serial if outcome.is_dump else content_key}")
        same = self._receipts.by_name.get(name)
        provisional = [line for index, line in places.items() if index >= outcome.settled or not ids[index]]
        receipt = Receipt(
            job=key,
            path=file.key,
            version=version,
            start_state=job.start_state,
            last=job.last,
            outcome=outcome,
            lines=as_spans(places.values()),
            part=part or (same.part if same else None),
            start=job.piece.start,
            provisional=as_spans(provisional),
            flushed=as_spans(line for index, line in places.items() if index >= outcome.unflushed),
            replaces=[*earlier, *(same.replaces if same else ())],
            serial=serial,
        )
        self._receipts.write(name, receipt)
        self._index(name, receipt)
        self._stale.discard(name)
        self._used[name] = None
        if outcome.is_dump:
            self._claimed |= dict.fromkeys((name, *earlier), file.path)
        return name

    def finish(self, complete: bool) -> Iterator[str]:
        """Drop what has been outdated, prune if that was asked for, and write the manifest. Yield what was pruned."""
        with writing(self._directory):
            cleanup = Cleanup(self.parts, self._receipts, list(self._used), self._stale)
            cleanup.drop_outdated()
            if self._prunes and complete:
                yield from cleanup.prune()
            if complete:
                cleanup.forget_outgrown()
            self.parts.write_manifest(complete and not self.parts.damaged)


def _widened(part: Part, outcome: Outcome) -> Part:
    """Return the part with its times widened to take in an outcome's."""
    first, last = ends_of((part.first, part.last, outcome.first, outcome.last))
    return replace(part, first=first.text, last=last.text)


@contextmanager
def open_archive(directory: AnyPath, filters: Typed, prunes: bool) -> Iterator[Archive]:
    """Open and lock an archive. An object store has no lock that a killed run would let go of."""
    spool = directory / SPOOL

    def clear_spool() -> None:
        for name in sizes_in(spool):
            (spool / name).unlink(missing_ok=True)

    with ExitStack() as stack:
        with writing(directory):
            read_manifest(directory / NAME)
            if isinstance(directory, Path):
                (directory / SPOOL).mkdir(parents=True, exist_ok=True)
                stack.enter_context(locked(directory / NOTES / "lock", f"the directory {directory}"))
                remove_leftovers(directory, NAME)
            clear_spool()
            archive = Archive(directory.resolve(), prunes)
            bind_filters(archive.parts, filters, str(directory), prunes)
        try:
            yield archive
        finally:
            with suppress(OSError):
                clear_spool()
