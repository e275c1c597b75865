"""Takes events out of an archive at the end of a run: those that were outdated, and those that are pruned."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import pairwise

from msgspec.structs import replace

from logmine.batch.parts import Parts
from logmine.batch.receipts import Line, Receipts, holds, lines_in
from logmine.model.words import counted


class Cleanup:
    """Drops lines and receipts from an archive.

    `used` are this run's receipts in its order, and `stale` those whose lines are not all there.
    """

    def __init__(self, parts: Parts, receipts: Receipts, used: list[str], stale: Collection[str]) -> None:
        self._parts, self._receipts, self._used, self._stale = parts, receipts, used, stale

    def drop_outdated(self) -> None:
        self._receipts.forget([name for name in self._stale if not self._names_a_lost_part(name)])
        self._drop_replaced()
        self._drop_continued()

    def _names_a_lost_part(self, name: str) -> bool:
        return not self._parts.damaged.isdisjoint(self._receipts.by_name[name].lines)

    def _drop_replaced(self) -> None:
        """Drop the provisional events of each reading that a later one has taken in."""
        receipts = self._receipts.by_name
        for name in {old for each in receipts.values() for old in each.replaces}.difference(self._used):
            if name in receipts and name not in self._stale:
                self._drop_unless_held(lines_in(receipts[name].provisional), name)
            self._receipts.forget([name])

    def _drop_continued(self) -> None:
        """Drop what was written of open attempts at the end of a log, once the next file has finished them."""
        for name, following in pairwise(self._used):
            receipt = self._receipts.by_name[name]
            if receipt.flushed and self._receipts.by_name[following].start_state == receipt.outcome.end_state:
                self._receipts.write(name, replace(receipt, last=False))
                self._drop_unless_held(lines_in(receipt.flushed), name)
                self._receipts.write(name, replace(self._receipts.by_name[name], flushed={}))

    def _drop_unless_held(self, lines: set[Line], owner: str) -> None:
        """Drop those of the owner's lines that no other reading has given too."""
        parts = {part for part, _ in lines}
        for name, receipt in self._receipts.by_name.items():
            if name != owner and name not in self._stale and not parts.isdisjoint(receipt.lines):
                lines = {line for line in lines if not holds(receipt.lines, line)}
        for part, numbers in _by_part(lines).items():
            self._parts.remove_lines(part, numbers)

    def prune(self) -> Iterator[str]:
        """Drop the events that no input of this run gives."""
        self._parts.write_manifest(complete=False)
        self._receipts.forget(self._receipts.by_name.keys() - set(self._used))
        wanted: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
        for receipt in self._receipts.by_name.values():
            for name, spans in receipt.lines.items():
                wanted[name] += spans
        noted = {receipt.part.part for receipt in self._receipts.by_name.values() if receipt.part}
        for part in list(self._parts.by_name.values()):
            count = part.events if part.zone is not None else max(part.events, len(self._parts.lines(part.part)))
            unwanted = set(range(count)).difference(*(range(*span) for span in wanted[part.part]))
            if unwanted or not (count or part.part in noted):
                self._parts.remove_lines(part.part, unwanted)
                self._parts.damaged.discard(part.part)
                yield f"pruned {counted(len(unwanted), 'event')} of {part.input} from {part.part}"

    def forget_outgrown(self) -> None:
        """Forget the receipts that a growing log leaves behind at each run."""
        logs = {name: each for name, each in self._receipts.by_name.items() if not each.outcome.is_dump}
        used = set(self._used)
        current = {(each.outcome.head, each.start) for name, each in logs.items() if name in used}
        unused = {name: each for name, each in logs.items() if name not in used}
        self._receipts.forget(name for name, each in unused.items() if (each.outcome.head, each.start) in current)


def _by_part(lines: Iterable[Line]) -> dict[str, set[int]]:
    numbers = defaultdict(set)
    for part, number in lines:
        numbers[part].add(number)
    return numbers
