"""An archive's receipts, which record each piece that was read and the lines that hold its events."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import msgspec
from msgspec import Struct, field

from logmine.batch.worker import Outcome
from logmine.storage.files import AnyPath, sizes_in, write_whole
from logmine.storage.manifest import Part

# By part: each span is a first line, and the one after the last.
Spans = dict[str, list[tuple[int, int]]]
# A part's name and a line in it.
Line = tuple[str, int]


class Receipt(Struct):
    """The record of one piece that was read: what it was, how it went, and which lines hold its events."""

    job: str
    path: str
    # When the file was last modified, or the version of the object.
    version: str
    start_state: bytes
    last: bool
    outcome: Outcome
    lines: Spans
    # The part that its new events went to. It is noted here before it is written, so a crash leaves no stranger.
    part: Part | None
    start: int
    # Among its lines: those that a longer reading of the same file replaces, and those of attempts that were open.
    provisional: Spans = field(default_factory=dict)
    flushed: Spans = field(default_factory=dict)
    # The earlier readings of the same file, until their provisional lines have been dropped.
    replaces: list[str] = field(default_factory=list)
    # Later receipts have higher ones.
    serial: int = 0


def as_spans(lines: Iterable[Line]) -> Spans:
    spans: Spans = {}
    for part, number in sorted(lines):
        own = spans.setdefault(part, [])
        if own and own[-1][1] >= number:
            own[-1] = own[-1][0], number + 1
        else:
            own.append((number, number + 1))
    return spans


def lines_in(spans: Spans) -> set[Line]:
    return {(part, number) for part, own in spans.items() for span in own for number in range(*span)}


def holds(spans: Spans, line: Line) -> bool:
    return any(first <= line[1] < end for first, end in spans.get(line[0], ()))


class Receipts:
    """The receipts in one folder, by name."""

    def __init__(self, folder: AnyPath) -> None:
        self._folder = folder
        self.by_name: dict[str, Receipt] = {}
        # By a job's key, and then by the file's version and by its checksum.
        self._by_job: defaultdict[str, defaultdict[str | None, set[str]]] = defaultdict(lambda: defaultdict(set))
        # The receipts of version 1, which are named by the number of their part, and any that are damaged.
        self.unreadable: list[str] = []
        self.last_serial = 0
        for name, _, kind in (file.rpartition(".") for file in sorted(sizes_in(folder))):
            if kind != "receipt":
                continue
            try:
                self._index(name, msgspec.json.decode((folder / f"{name}.receipt").read_bytes(), type=Receipt))
            except (msgspec.DecodeError, UnicodeDecodeError):
                self.unreadable.append(name)

    def _index(self, name: str, receipt: Receipt) -> None:
        for mark in (receipt.version, receipt.outcome.checksum):
            self._by_job[receipt.job][mark].add(name)
        self.by_name[name] = receipt
        self.last_serial = max(self.last_serial, receipt.serial)

    def of_job(self, job: str, version: str, checksum: Callable[[], str | None]) -> Iterator[tuple[str, Receipt]]:
        """Yield those with this key whose file had this version, and then those with this checksum, oldest first."""
        for mark in (lambda: version, checksum) if job in self._by_job else ():
            names = [name for name in self._by_job[job].get(mark() or "", ()) if name in self.by_name]
            for name in sorted(names, key=lambda name: self.by_name[name].serial):
                yield name, self.by_name[name]

    def unparsed(self, name: str) -> AnyPath:
        """Return the file with the records that this reading could not read."""
        return self._folder / f"{name}.unparsed"

    def write(self, name: str, receipt: Receipt) -> None:
        write_whole(self._folder / f"{name}.receipt", msgspec.json.encode(receipt))
        self._index(name, receipt)

    def forget(self, names: Iterable[str]) -> None:
        for name in [name for name in names if name in self.by_name]:
            (self._folder / f"{name}.receipt").unlink(missing_ok=True)
            if self.by_name.pop(name).outcome.totals.unreadable:
                self.unparsed(name).unlink(missing_ok=True)
