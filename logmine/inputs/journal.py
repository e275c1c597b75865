"""Following a systemd unit by running journalctl."""

import os
import re
import subprocess
from collections.abc import Generator
from tempfile import TemporaryFile

from logmine.errors import InputError, cause_of
from logmine.inputs.arrivals import BLOCK, Arrivals, JournalMark, Opened
from logmine.inputs.streams import wait_for
from logmine.support.report import Report

_CURSOR = re.compile(rb'[{,] ?"__CURSOR" ?: ?"([^"]+)"')


def read_journal(report: Report, name: str, unit: str, mark: JournalMark) -> Arrivals:
    """--follow shows only the last boot, so a run without it catches up first."""
    yield Opened(name, mark=mark, resumed=True)
    for follow in (False, True):
        # --after-cursor would skip an unread entry if the cursor's own is gone, or is of another boot.
        start = f"--cursor={mark.cursor}" if mark.cursor else "--since=@1"
        flags = [f"--unit={unit}", "--output=json", "--all", "--lines=all", "--no-pager", start]
        read_before, unfinished = mark.cursor, bytearray()
        for data in _journalctl(report, [*flags, *["--follow"] * follow]):
            if not isinstance(data, bytes):
                yield data if follow else None
                continue
            unfinished += data
            if b"\n" not in data:
                continue
            entries, _, unfinished = unfinished.rpartition(b"\n")
            cursors = [cursor.decode(errors="replace") for cursor in _CURSOR.findall(entries)]
            entries += b"\n"
            if read_before and cursors and _entry_of(cursors[0]) == _entry_of(read_before):
                entries = entries.partition(b"\n")[2]
            elif read_before and cursors and not follow:
                report.warn(
                    "vacuumed",
                    f"{name}: the journal no longer has the last entry that was read; entries after it may be lost",
                )
            if cursors:
                read_before, mark.cursor = "", cursors[-1]
            yield bytes(entries)


def _entry_of(cursor: str) -> set[str]:
    """An entry gets a new sequence number when it is moved from /run to /var."""
    return {part for part in cursor.split(";") if not part.startswith(("s=", "i="))}


def _journalctl(report: Report, flags: list[str]) -> Generator[bytes | float, None, None]:
    with TemporaryFile() as complaints:
        try:
            # In a session of its own, so that Ctrl-C reaches logmine alone, which then stops it.
            process = subprocess.Popen(
                ["journalctl", *flags], stdout=subprocess.PIPE, stderr=complaints, start_new_session=True
            )
        except OSError as error:
            raise InputError(f"cannot run journalctl: {cause_of(error)}") from error
        assert process.stdout
        heard = 0
        with process:
            try:
                while True:
                    for waited in wait_for(process.stdout):
                        if said := os.pread(complaints.fileno(), 1000, heard):
                            heard += len(said)
                            report.warn("journalctl", f"journalctl says: {_one_line(said)}")
                        yield waited
                    if not (data := os.read(process.stdout.fileno(), BLOCK)):
                        break
                    yield data
            except GeneratorExit:
                process.terminate()
                raise
        if process.returncode:
            said = os.pread(complaints.fileno(), 1000, 0)
            raise InputError(f"journalctl ended with status {process.returncode}: {_one_line(said)}")


def _one_line(said: bytes) -> str:
    return " ".join(said.decode(errors="replace").split())
