"""Following a systemd unit by running journalctl."""

import fnmatch
import os
import re
import subprocess
import time
from collections.abc import Generator
from contextlib import suppress
from tempfile import TemporaryFile

from logmine.errors import InputError, cause_of
from logmine.inputs.items import BLOCK, InputItems, JournalCheckpoint, Opened
from logmine.inputs.streams import wait_for
from logmine.run_report import RunReport

_CURSOR = re.compile(rb'[{,] ?"__CURSOR" ?: ?"([^"]+)"')
_SUPPRESSED = "MESSAGE_ID=a596d6fe7bfa4994828e72309e95d61e"
_NOTICE_SECONDS = 10


def read_journal(report: RunReport, name: str, unit: str, checkpoint: JournalCheckpoint) -> InputItems:
    """Yield a unit's entries. --follow shows only the last boot, so a run without it catches up first."""
    yield Opened(name, checkpoint=checkpoint, resumed=True)
    notices_due = 0.0
    for follow in (False, True):
        # --after-cursor would skip an unread entry if the cursor's own is gone, or is of another boot.
        start = f"--cursor={checkpoint.cursor}" if checkpoint.cursor else "--since=@1"
        flags = [f"--unit={unit}", "--output=json", "--all", "--lines=all", "--no-pager", start]
        if follow:
            flags.append("--follow")
        read_before, unfinished = checkpoint.cursor, bytearray()
        for data in _journalctl(report, flags):
            if time.monotonic() > notices_due:
                _warn_of_suppression(report, name, unit, checkpoint)
                notices_due = time.monotonic() + _NOTICE_SECONDS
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
                said = "the journal no longer has the last entry that was read; entries after it may be lost"
                report.warn("vacuumed", f"{name}: {said}")
            if cursors:
                read_before, checkpoint.cursor = "", cursors[-1]
            yield bytes(entries)


def _warn_of_suppression(report: RunReport, name: str, unit: str, checkpoint: JournalCheckpoint) -> None:
    """Warn of messages that journald dropped. In systemd 219, --unit does not show journald's notice of that."""
    start = [f"--after-cursor={checkpoint.notice_cursor}"] if checkpoint.notice_cursor else []
    replies = _journalctl(RunReport(), ["--output=json", "--lines=all", "--no-pager", *start, _SUPPRESSED])
    with suppress(InputError):
        for entry in b"".join(data for data in replies if isinstance(data, bytes)).splitlines():
            if cursor := _CURSOR.search(entry):
                checkpoint.notice_cursor = cursor[1].decode(errors="replace")
            notice = re.search(rb'Suppressed (\d+) messages from [^"]*/([^"/]+)"', entry)
            of_unit = notice[2].decode(errors="replace") if notice else ""
            if notice and any(fnmatch.fnmatch(of_unit, unit + end) for end in ("", ".service")):
                advice = "raise RateLimitBurst= in journald.conf"
                report.warn("suppressed", f"{name}: journald dropped {int(notice[1]):,} of its messages; {advice}")


def _entry_of(cursor: str) -> set[str]:
    """Return the parts of a cursor that stay the same when its entry is moved from /run to /var."""
    return {part for part in cursor.split(";") if not part.startswith(("s=", "i="))}


def _journalctl(report: RunReport, flags: list[str]) -> Generator[bytes | float, None, None]:
    with TemporaryFile() as stderr:
        try:
            # In a session of its own, so that Ctrl-C reaches logmine alone, which then stops it.
            process = subprocess.Popen(
                ["journalctl", *flags], stdout=subprocess.PIPE, stderr=stderr, start_new_session=True
            )
        except OSError as error:
            raise InputError(f"cannot run journalctl: {cause_of(error)}") from error
        assert process.stdout
        heard = 0
        with process:
            try:
                while True:
                    for waited in wait_for(process.stdout):
                        if said := os.pread(stderr.fileno(), 1000, heard):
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
            said = os.pread(stderr.fileno(), 1000, 0)
            raise InputError(f"journalctl ended with status {process.returncode}: {_one_line(said)}")


def _one_line(said: bytes) -> str:
    return " ".join(said.decode(errors="replace").split())
