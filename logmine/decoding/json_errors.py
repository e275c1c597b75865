"""Reports the JSON of one input that could not be used.

An error waits until the input has shown what it is, since JSON above a log is only part of a paste.
"""

import re

from logmine.decoding.sniffing import ENOUGH_TO_TELL, Unsupported
from logmine.decoding.unwrapping import Unwrapper
from logmine.errors import InputError
from logmine.model.events import Source
from logmine.schedulers.registry import SCHEDULERS

_MOST_DEFERRED = 1_000
# So many documents in a row, with a log in one of their fields, are a shipper's.
_MOST_UNKNOWN_RECORDS = 20


def _is_reply(head: bytes) -> bool:
    """Return whether JSON that starts like this is a scheduler's."""
    text = head[:ENOUGH_TO_TELL].decode(errors="replace")
    return any(
        each.large_reader(head) or re.match(rf"[\[\s]*\{{\s*(?:{each.reply_start})", text)
        for each in SCHEDULERS.values()
    )


class JsonErrors:
    def __init__(self, unwrapper: Unwrapper) -> None:
        self._unwrapper, self._name, self._report = unwrapper, unwrapper.name, unwrapper.report
        # The input lay in a directory or an archive, and may be nothing of ours.
        self.is_found = False
        # The line of each document that could not be used, and why.
        self.deferred: list[tuple[int, str]] = []
        # What is read as text below a broken dump is the rest of that dump, and does not excuse it.
        self.broke_in_dump = False

    def note_broken(self, head: bytes) -> None:
        """Take note of how a broken document began."""
        self.broke_in_dump |= _is_reply(head)

    def add(self, line: int, why: str, mode: str, now: bool) -> None:
        """Report an error, or defer it. `mode` is what the input has shown itself to be."""
        if mode == "documents" and self._unwrapper.entries and not now:
            self._unwrapper.fail(Source(self._name, line), why)
        elif (now and not self.is_found) or mode == "documents":
            self._report.fail(InputError(f"{self._name}:{line}: {why}"))
        elif len(self.deferred) < _MOST_DEFERRED:
            self.deferred.append((line, why))
            # A followed input has no end at which to say this, and its checkpoint must not move on.
            if "--field" in why and len(self.deferred) >= _MOST_UNKNOWN_RECORDS and mode == "new":
                self.deferred.clear()
                raise Unsupported(f"{self._name}:{line}: {why}")

    def report_as_records(self) -> None:
        """Count each deferred error as a shipper's record that could not be unwrapped."""
        for line, why in self.deferred:
            self._unwrapper.fail(Source(self._name, line), why)
        self.deferred.clear()

    def report_as_documents(self) -> None:
        """Fail the input, if any error was deferred."""
        if self.deferred:
            self._report.fail(self._most_useful())
            self.deferred.clear()

    def report_at_end(self, is_undecided: bool, is_text_output: bool) -> None:
        """Report what is still deferred, unless the rest of the input excuses it."""
        if self.deferred and (is_undecided or (is_text_output and self.broke_in_dump)):
            error = self._most_useful()
            if self.broke_in_dump or not self.is_found:
                self._report.fail(error)
            elif "--field" in str(error) or (self._name.endswith(".json") and "is broken" in str(error)):
                self._report.warn("skipped", f"{error}; skipped")
        self.deferred.clear()

    def _most_useful(self) -> InputError:
        """Return the first error, or a later one that can name a remedy."""
        line, why = next((each for each in self.deferred if "--field" in each[1]), self.deferred[0])
        return InputError(f"{self._name}:{line}: {why}")
