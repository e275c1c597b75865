"""Directories, rotated series, and zip and tar files."""

import gzip
import io
import lzma
import os
import pty
import tarfile
import zipfile
from contextlib import suppress
from itertools import pairwise

import pytest

from tests.helpers import facts, json_lines, rejections, run
from tests.simulator import simulate
from tests.simulator.envelopes import render

LOG = render(simulate("0.8.2").entries)
EXPECTED = facts(rejections(LOG))
SERIES = {
    "numbers": ("syslog.10.gz", "syslog.2.xz", "syslog.1", "syslog"),
    "dates": ("messages-20151231.gz", "messages-20160101.xz", "messages-20160502", "messages"),
    "logback": (
        "marathon.2016-05-01.9.log.gz",
        "marathon.2016-05-01.10.log",
        "marathon.2016-05-02.log",
        "marathon.log",
    ),
}
JUNK = {"core.bin": bytes(range(256)) * 40, "state.json": b'{"flags": {}}', "notes.txt": "UTF-16".encode("utf-16")}


def rotated(names=SERIES["numbers"]):
    """Cut between the lines of an offer."""
    cuts = [LOG.index(b"\n", LOG.index(b"scalar {", len(LOG) * quarter // 4)) + 1 for quarter in (1, 2, 3)]
    packers = {"gz": gzip.compress, "xz": lzma.compress}
    spans = zip(names, pairwise([0, *cuts, len(LOG)]), strict=True)
    return dict(sorted((name, packers.get(name[-2:], bytes)(LOG[start:end])) for name, (start, end) in spans))


def write(directory, files):
    for name, data in files.items():
        (directory / name).write_bytes(data)


def pack(path, files):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in files.items():
                archive.writestr(f"10.0.0.1_master/{name}", data)
        return path
    with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(f"10.0.0.1_master/{name}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return path


@pytest.mark.parametrize("series", SERIES)
def test_a_series_is_read_oldest_first_and_an_attempt_can_span_two_files(series, tmp_path):
    write(tmp_path, rotated(SERIES[series]))
    for inputs in ([tmp_path], sorted(tmp_path.iterdir())):
        events = json_lines(run(*inputs).stdout)
        assert facts(events) == EXPECTED
        assert [*dict.fromkeys(e["source"]["input"] for e in events)] == [str(tmp_path / n) for n in SERIES[series]]


@pytest.mark.parametrize("name", ["bundle.zip", "bundle.tar", "bundle.tar.gz"])
def test_an_archive_is_read_in_place_and_other_members_are_skipped(name, tmp_path):
    done = run(pack(tmp_path / name, JUNK | rotated()))
    events = json_lines(done.stdout)
    assert (done.returncode, facts(events)) == (0, EXPECTED)
    assert events[0]["source"]["input"] == f"{tmp_path / name}!10.0.0.1_master/syslog.10.gz"


@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize("name", ["a.zip", "a.tar", "a.tar.gz", "a.gz"])
def test_a_broken_file_is_reported_and_the_rest_is_done(name, jobs, tmp_path):
    whole = gzip.compress(os.urandom(9000)) if name == "a.gz" else pack(tmp_path / name, JUNK).read_bytes()
    write(tmp_path, {name: whole[: len(whole) // 2], **rotated()})
    done = run(tmp_path, "--jobs", jobs)
    assert (done.returncode, facts(json_lines(done.stdout))) == (1, EXPECTED)
    assert f"error: {tmp_path / name}" in done.stderr


def test_an_output_inside_the_directory_is_not_read_back(tmp_path):
    write(tmp_path, rotated())
    for _ in range(2):
        run(tmp_path, "-o", tmp_path / "events.jsonl")
    assert facts(json_lines((tmp_path / "events.jsonl").read_bytes())) == EXPECTED


def test_a_terminal_shows_progress_with_rate_and_time_left(start, tmp_path):
    (tmp_path / "log").write_bytes(LOG + b"May  2 10:15:00 master1 cron[1]: done\n" * 300_000)
    ours, terminal = pty.openpty()
    start(tmp_path / "log", "-o", tmp_path / "events", stderr=terminal, env={"TERM": "xterm", "COLUMNS": "100"})
    os.close(terminal)
    shown = b""
    with suppress(OSError):
        while more := os.read(ours, 1 << 16):
            shown += more
    os.close(ours)
    assert b"B/s" in shown and b"0:00:00" in shown
