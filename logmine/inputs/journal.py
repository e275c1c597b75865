"""Following a systemd unit by running journalctl."""

import os
import re
import subprocess
from tempfile import TemporaryFile

from logmine.decoding.decoder import BLOCK, Decoder, Place
from logmine.errors import InputError, cause_of
from logmine.inputs.progress import Batches, JournalMark
from logmine.inputs.streams import wait_for
from logmine.logs.lines import MAX_LINE

_CURSOR = re.compile(rb'[{,] ?"__CURSOR" ?: ?"([^"]+)"')


def read_journal(decoder: Decoder, unit: str, marks: dict[str, JournalMark]) -> Batches:
    name, mark = f"journal:{unit}", marks.get(unit)
    # Without a place to start from, --follow shows ten lines of this boot.
    start = f"--after-cursor={mark.cursor}" if mark else "--since=@1"
    command = ["journalctl", f"--unit={unit}", "--output=json", "--all", "--follow", "--lines=all", "--no-pager", start]
    decoder.resume(name, Place(line=mark.line if mark else 0, mode="log"))
    with TemporaryFile() as complaints:
        try:
            # In a session of its own, so that Ctrl-C reaches logmine alone, which then stops it.
            process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=complaints, start_new_session=True)
        except OSError as error:
            raise InputError(f"cannot run journalctl: {cause_of(error)}") from error
        assert process.stdout
        unfinished, heard = b"", 0
        with process:
            try:
                while True:
                    for waited in wait_for(process.stdout):
                        if said := os.pread(complaints.fileno(), 1000, heard):
                            heard += len(said)
                            decoder.report.warn("journalctl", f"journalctl says: {_one_line(said)}")
                        yield waited
                    if not (data := os.read(process.stdout.fileno(), BLOCK)):
                        break
                    events = decoder.feed(data)
                    entries, _, unfinished = (unfinished[-MAX_LINE:] + data).rpartition(b"\n")
                    if cursors := _CURSOR.findall(entries):
                        marks[unit] = JournalMark(cursors[-1].decode(errors="replace"), decoder.place().line)
                    yield events
            except GeneratorExit:
                process.terminate()
                raise
        if process.returncode:
            said = os.pread(complaints.fileno(), 1000, 0)
            raise InputError(f"journalctl ended with status {process.returncode}: {_one_line(said)}")


def _one_line(said: bytes) -> str:
    return " ".join(said.decode(errors="replace").split())
