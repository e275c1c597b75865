"""No slip destroys a file, and a failed run leaves the last result."""

import os
import resource
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest

from tests.helpers import LOGMINE, PATIENT_LOGMINE, SAMPLES, ids, json_lines, rejections, run, wait_until, whole_lines
from tests.simulator import simulate
from tests.simulator.envelopes import render

LOG = (SAMPLES / "stuck-app.log").read_bytes()
LONG = render(simulate("1.1.7", rounds=30).entries)
HALF = LONG.index(b"\n", len(LONG) // 2) + 1
EXPECTED = set(ids(rejections(LONG)))


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("logs").mkdir()
    for name in ("a.log", "b.log", "logs/syslog", "logs/syslog.1"):
        Path(name).write_bytes(LOG)
    Path("ca.pem").write_text("a certificate\n")
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "why --html a.log b.log",
        "why -o a.log b.log",
        "-o a.log b.log",
        "--unparsed a.log b.log",
        "capacity --html a.log b.log",
        "--state s -o a.log b.log",
        "logs -o logs/syslog",
        "--ca-file ca.pem -o ca.pem https://127.0.0.1:1",
    ],
)
def test_a_file_that_is_no_output_is_never_replaced(here, command):
    before = contents(here)
    assert run(*command.split()).returncode == 2
    assert contents(here) == before


def test_an_input_is_not_appended_to(here):
    run("a.log", "-o", "e.jsonl")
    before = contents(here)
    with Path("e.jsonl").open("ab") as output:
        assert subprocess.run([*LOGMINE, "e.jsonl"], stdout=output, timeout=20).returncode == 2
    assert contents(here) == before


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ("a.log -o keep", "nofile -o keep"),
        ("a.log -o keep", "a.log -o keep --unparsed nodir/x"),
        ("capacity a.log --html keep", "capacity nofile --html keep"),
        ("why a.log -o keep", "why nofile -o keep"),
        ("a.log b.log -o keep", "a.log nofile -o keep"),
        ("a.log b.log -o keep", "a.log nofile -j 2 -o keep"),
        ("why a.log -o keep", "why a.log nofile -o keep"),
        ("report a.log --html keep", "report a.log nofile --html keep"),
        ("a.log -o keep", "ca.pem -o keep"),
        ("a.log -o keep.csv.gz", "- -o keep.csv.gz"),
        ("why a.log --html keep", "why ca.pem --html keep"),
        ("report a.log -o keep.csv", "report ca.pem -o keep.csv"),
    ],
)
def test_a_failed_run_leaves_the_last_result(here, good, bad):
    assert run(*good.split()).returncode == 0
    before = contents(here)
    assert run(*bad.split()).returncode == 1
    assert contents(here) == before
    assert run(*good.split()).returncode == 0


def test_a_full_disk_leaves_the_last_result(here):
    run("why", "--json", "-o", "keep", "a.log")
    before, limit = contents(here), partial(resource.setrlimit, resource.RLIMIT_FSIZE, (100, 100))
    assert run("why", "--json", "-o", "keep", "a.log", preexec_fn=limit).returncode == 1
    assert contents(here) == before


def test_an_interrupted_answer_is_not_written(here, start):
    run("why", "--json", "-o", "keep", "a.log")
    before = contents(here)
    process = start("why", "--json", "-o", "keep", stdin=subprocess.PIPE, bufsize=0)
    for _ in range(10):
        process.stdin.write(LONG)
    process.send_signal(signal.SIGINT)
    with suppress(BrokenPipeError):
        process.stdin.write(LONG)
    assert process.wait(30) == 130
    assert contents(here) == before


def test_replacing_keeps_the_mode_and_the_link_and_streams_are_written_to(here):
    run("why", "a.log", "--html", "page")
    Path("page").chmod(0o640)
    Path("link").symlink_to("page")
    assert run("why", SAMPLES / "queue.json", "--html", "link").returncode == 0
    assert (Path("link").is_symlink(), Path("page").stat().st_mode & 0o777) == (True, 0o640)
    for name in ("-", "/dev/stdout"):
        assert Path("page").read_bytes() in run("why", SAMPLES / "queue.json", "--html", name).stdout


def test_a_followed_answer_keeps_every_update(here, start):
    Path("live").write_bytes(LONG[:HALF])
    start("why", "--follow", "--json", "-o", "answers", "live")
    first = wait_until(lambda: whole_lines(Path("answers")))[0]
    with Path("live").open("ab") as log:
        log.write(LONG[HALF:])
    wait_until(lambda: len(whole_lines(Path("answers"))) > 1)
    assert whole_lines(Path("answers"))[0] == first


@pytest.mark.parametrize("way", ["create", "copytruncate"])
def test_the_output_of_a_service_can_be_rotated(here, start, way):
    log, output = Path("live"), Path("events")
    log.write_bytes(LONG[:HALF])
    process = start("--follow", log, "--state", "state", "-o", output)
    wait_until(lambda: whole_lines(output) and Path("state").exists())
    if way == "create":
        output.rename("events.1")
    else:
        shutil.copy(output, "events.1")
    output.write_bytes(b"")
    process.send_signal(signal.SIGHUP)
    with log.open("ab") as file:
        file.write(LONG[HALF:])
    wait_until(lambda: set(ids(whole_lines(output) + whole_lines(Path("events.1")))) == EXPECTED, 20)
    assert whole_lines(output) and process.poll() is None


def test_a_state_knows_its_output_and_filters(here):
    run("a.log", "--state", "s", "-o", "events")
    before = contents(here)
    for slip in ("b.log -o events", "a.log --state s -o events --app /typo", "a.log --state s"):
        assert run(*slip.split()).returncode == 2, slip
    assert contents(here) == before


def test_two_runs_never_share_an_output(here, start):
    start("--follow", "a.log", "-o", "events")
    wait_until(lambda: whole_lines(Path("events")))
    assert "another logmine" in run("b.log", "-o", "events").stderr


def test_a_first_run_with_a_state_reads_the_rotated_files(here):
    Path("live.1").write_bytes(LONG[:HALF])
    Path("live").write_bytes(LONG[HALF:])
    for name, age in (("live.1", 900), ("live", 600)):
        os.utime(name, (time.time() - age,) * 2)
    assert set(ids(json_lines(run("live", "--state", "s").stdout))) == EXPECTED


def test_a_whole_last_row_without_its_newline_stays(here):
    run("a.log", "--state", "s", "-o", "e.csv")
    rows = Path("e.csv").read_bytes()
    Path("e.csv").write_bytes(rows.rstrip())
    run("a.log", "--state", "s", "-o", "e.csv")
    assert Path("e.csv").read_bytes() == rows


def test_a_followed_folder_gets_the_files_that_come_later(here, start):
    start("--follow", "logs", "-o", "events")
    wait_until(lambda: whole_lines(Path("events")))
    Path("logs/marathon.log").write_bytes(LONG)
    wait_until(lambda: set(ids(whole_lines(Path("events")))) >= EXPECTED, 20)


def test_the_state_is_private_and_holds_no_password(here, start):
    Path("live").write_bytes(LOG + b"[2030-01-01 00:00:00,000] INFO Starting with --http_credentials a:SECRET\n more\n")
    start("--follow", "live", "--state", "s", "-o", "events", program=PATIENT_LOGMINE)
    wait_until(lambda: Path("s").exists() and b'"line":%d' % (LOG.count(b"\n") + 2) in Path("s").read_bytes())
    assert (b"SECRET" in Path("s").read_bytes(), Path("s").stat().st_mode & 0o777) == (False, 0o600)
