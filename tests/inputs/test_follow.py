"""--follow and --state: rotation, half-written lines, and being killed."""

import gzip
import json
import os
import random
import resource
import shutil
import signal
import time
from contextlib import closing
from itertools import islice, pairwise

import pytest

from logmine.decoding import reading
from logmine.model.events import to_json_lines
from logmine.outputs.state_file import encode_state
from logmine.run_report import RunReport
from tests.brokers import read_topic
from tests.helpers import PATIENT_LOGMINE, Reading, facts, ids, run, wait_until, whole_lines
from tests.simulator import simulate
from tests.simulator.envelopes import render

LOG = render(simulate("1.6.590", rounds=12).entries)
EXPECTED = Reading(LOG).events


def parts_of(data, count, seed=0):
    cuts = sorted(random.Random(seed).sample(range(len(data)), count - 1))
    return [data[start:end] for start, end in pairwise([0, *cuts, len(data)])]


def whole_line_parts(data, count):
    lines = data.splitlines(keepends=True)
    return [b"".join(lines[len(lines) * n // count : len(lines) * (n + 1) // count]) for n in range(count)]


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


def rotate(path, how):
    """As logrotate does: older files move up, and are compressed from the second on."""
    older = sorted(path.parent.glob(f"{path.name}.*"), key=lambda each: -int(each.suffixes[1][1:]))
    for each in older:
        moved = each.rename(path.with_name(f"{path.name}.{int(each.suffixes[1][1:]) + 1}{''.join(each.suffixes[2:])}"))
        if moved.suffix != ".gz":
            packed = moved.with_name(f"{moved.name}.gz")
            packed.write_bytes(gzip.compress(moved.read_bytes()))
            shutil.copystat(moved, packed)
            moved.unlink()
    (shutil.copy if how == "copytruncate" else shutil.move)(path, f"{path}.1")
    path.write_bytes(b"")


@pytest.fixture
def files(tmp_path):
    log, output = tmp_path / "marathon.log", tmp_path / "events"
    return log, output, (log, "--type", "all", "--state", tmp_path / "state", "-o", output)


@pytest.mark.parametrize("how", ["rename", "copytruncate"])
def test_a_file_is_followed_from_before_it_exists_through_rotations(how, start, files):
    log, output, _ = files
    process = start(log, "--follow", "--type", "all", "-o", output, program=PATIENT_LOGMINE)
    assert b"waiting for it" in process.stderr.readline()
    for part in whole_line_parts(LOG, 3):
        *early, late = parts_of(part, 3)
        for piece in early:
            append(log, piece)
            time.sleep(0.25)
        append(log, late)
        rotate(log, how)
    wait_until(lambda: len(whole_lines(output)) >= len(EXPECTED))
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 0
    assert sorted(ids(whole_lines(output))) == sorted(ids(EXPECTED))


def test_a_run_resumes_at_any_byte_and_knows_a_file_by_content(files):
    log, output, flags = files
    for part in parts_of(LOG, 4):
        append(log, part)
        # Another inode with the same content.
        shutil.move(shutil.copy(log, f"{log}-copy"), log)
        assert run(*flags).returncode == 0
    assert "held nothing new" in run(*flags).stderr
    assert sorted(ids(whole_lines(output))) == sorted(ids(EXPECTED))


def test_what_a_run_leaves_open_is_written_once_the_file_stands_still(files):
    log, output, flags = files
    log.write_bytes(cut := LOG[: LOG.index(b"\n", LOG.rindex(b"NOT SATISFIED")) + 1])
    assert "waits for the next run" in run(*flags).stderr
    assert "waits" not in run(*flags).stderr
    assert sorted(ids(whole_lines(output))) == sorted(ids(Reading(cut).events))


def test_files_rotated_while_it_was_down_are_finished(files):
    log, output, flags = files
    first, *rest = whole_line_parts(LOG, 4)
    append(log, first)
    run(*flags)
    for part in rest:
        append(log, part)
        rotate(log, "rename")
    assert run(*flags).returncode == 0
    assert sorted(ids(whole_lines(output))) == sorted(ids(EXPECTED))


@pytest.mark.parametrize("batches", [1, 2])
def test_the_very_first_state_already_knows_the_file(batches, files, tmp_path):
    log, output, flags = files
    log.write_bytes(LOG)
    os.utime(log, (0, 0))
    first = reading.Reading(reading.Inputs([str(log)], "UTC"), RunReport(), reading.Progress())
    with closing(first.batches()) as source:
        output.write_bytes(b"".join(map(to_json_lines, islice(source, batches))))
        (tmp_path / "state").write_bytes(encode_state(first.progress()))
    rotate(log, "rename")
    run(*flags)
    assert ids(whole_lines(output)) == ids(EXPECTED)


def test_a_file_replaced_without_trace_is_a_warning(files):
    log, _, flags = files
    for part in whole_line_parts(LOG, 2):
        log.write_bytes(part)
        done = run(*flags)
    assert "was replaced" in done.stderr


def test_a_torn_last_event_is_mended(files):
    log, output, flags = files
    log.write_bytes(LOG)
    output.write_bytes(json.dumps(EXPECTED[-1], separators=(",", ":")).encode() + b'\n{"type":"rej')
    run(*flags)
    assert facts(whole_lines(output)) == facts([EXPECTED[-1], *EXPECTED])


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda state: state[: len(state) // 2], "is damaged"),
        (lambda state: b"", "is damaged"),
        (lambda state: state.replace(b'"line":', b'"line":1', 1), "is damaged"),
        (lambda state: state.replace(b'"version":2', b'"version":3'), "newer version"),
    ],
)
def test_a_bad_state_file_is_never_a_start_from_zero(damage, said, files):
    log, output, flags = files
    log.write_bytes(LOG)
    run(*flags)
    state = log.with_name("state")
    state.write_bytes(damaged := damage(state.read_bytes()))
    done = run(*flags)
    assert (done.returncode, state.read_bytes(), len(whole_lines(output))) == (1, damaged, len(EXPECTED))
    assert said in done.stderr


def test_a_state_file_serves_one_process(start, files):
    log, _, flags = files
    log.write_bytes(LOG)
    start(*flags, "--follow")
    wait_until(log.with_name("state").exists)
    done = run(*flags)
    assert done.returncode == 1
    assert "in use by another logmine" in done.stderr


def test_a_full_disk_leaves_the_state_file_as_it_was(files):
    log, output, flags = files
    first, second = whole_line_parts(LOG, 2)
    append(log, first)
    run(*flags)
    saved, room = log.with_name("state").read_bytes(), (output.stat().st_size + 100,) * 2
    append(log, second)
    assert run(*flags, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, room)).returncode == 1
    assert log.with_name("state").read_bytes() == saved


@pytest.mark.parametrize("to_kafka", [False, pytest.param(True, marks=pytest.mark.program)], ids=["file", "kafka"])
def test_twenty_kills_with_rotations_between_lose_nothing(to_kafka, start, files, request, topic):
    log, output, flags = files
    data, rng = render(simulate("1.6.590", rounds=200).entries), random.Random(20)
    broker = to_kafka and request.getfixturevalue("broker")
    flags = (*flags[:-2], "--kafka", broker, "--topic", topic) if to_kafka else flags
    state, saves = log.with_name("state"), set()
    for part in whole_line_parts(data, 20):
        process = start(*flags, "--follow", program=PATIENT_LOGMINE)
        for piece in parts_of(part, 4, rng.random()):
            append(log, piece)
            time.sleep(rng.uniform(0, 0.2))
        if rng.random() < 0.3:
            # On a slow machine too, some kills must come after a checkpoint.
            wait_until(lambda: state.exists() and state.read_bytes() not in saves)
        if rng.random() < 0.5:
            rotate(log, rng.choice(["rename", "copytruncate"]))
        assert process.poll() is None
        process.kill()
        process.wait()
        saves.add(state.exists() and state.read_bytes())
    assert run(*flags).returncode == 0
    events = [json.loads(each.value()) for each in read_topic(broker, topic)] if to_kafka else whole_lines(output)
    assert set(ids(events)) == set(ids(Reading(data).events))


def follow_until_all(start, output, flags, while_running=lambda: None):
    process = start(*flags, "--follow", program=PATIENT_LOGMINE)
    while_running()
    wait_until(lambda: len(whole_lines(output)) >= len(EXPECTED), 20)
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 0
    assert sorted(ids(whole_lines(output))) == sorted(ids(EXPECTED))


@pytest.mark.parametrize("whole_directory", [False, True], ids=["file", "directory"])
@pytest.mark.parametrize("recreated", [True, False])
def test_a_restart_between_a_rename_and_the_writers_reopening(recreated, whole_directory, start, files):
    log, output, flags = files
    flags = (log.parent, *flags[1:]) if whole_directory and recreated else flags
    first, second, third, fourth = whole_line_parts(LOG, 4)
    log.write_bytes(first)
    run(*flags)
    renamed = log.rename(f"{log}.1")
    append(renamed, second)
    if recreated:
        log.touch()
    before = len(whole_lines(output))

    def write_on():
        wait_until(lambda: len(whole_lines(output)) > before)
        time.sleep(0.5)
        append(renamed, third)
        append(log, fourth)

    follow_until_all(start, output, flags, write_on)


@pytest.mark.parametrize(
    "names",
    [
        ("marathon.log-1798319000", "marathon.log-1798319060"),
        ("marathon.log-31-12-2026.gz", "marathon.log-01-01-2027"),
        ("marathon.week52.old.gz", "marathon.week1.old"),
        ("before-the-upgrade.txt",),
    ],
    ids=lambda names: names[0],
)
def test_a_rotated_file_is_found_by_its_content_whatever_it_is_called(names, files):
    log, output, flags = files
    first, *later, last = whole_line_parts(LOG, len(names) + 2)
    log.with_name("marathon.log.other").write_bytes(render(simulate("1.1.7").entries))
    log.write_bytes(first)
    run(*flags)
    for age, (name, part) in enumerate(zip(names, later, strict=True)):
        data = log.read_bytes() + part
        log.with_name(name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        os.utime(log.with_name(name), (time.time() + age,) * 2)
        log.write_bytes(b"")
    log.write_bytes(last)
    assert "warning" not in run(*flags).stderr
    assert sorted(ids(whole_lines(output))) == sorted(ids(EXPECTED))


@pytest.mark.parametrize("hole", [50, 3 << 20])
def test_the_hole_that_copytruncate_leaves_spoils_no_line(hole, files):
    log, output, flags = files
    cut = LOG.rindex(b"\n", 0, LOG.index(b"NOT SATISFIED", len(LOG) // 2)) + 1
    log.write_bytes(LOG[:cut])
    run(*flags)
    rotate(log, "copytruncate")
    log.write_bytes(bytes(hole) + LOG[cut:])
    assert "warning" not in run(*flags).stderr
    assert facts(whole_lines(output)) == facts(EXPECTED)
    assert Reading(LOG[:cut], bytes(hole), LOG[cut:]).events == Reading(bytes(hole) + LOG).events == EXPECTED


def test_a_symlink_does_not_get_round_the_lock_and_stays_a_symlink(start, files):
    log, _, flags = files
    log.write_bytes(LOG)
    link = log.with_name("link")
    link.symlink_to("state")
    start(log, "--follow", "--state", link, "-o", os.devnull)
    wait_until(link.exists)
    assert "in use by another logmine" in run(*flags).stderr
    assert link.is_symlink()


@pytest.mark.parametrize("flag", ["--state", "--output-dir"])
def test_a_name_that_is_not_utf_8(flag, tmp_path):
    log = tmp_path / os.fsdecode(b"M\xe4rz.log")
    log.write_bytes(LOG)
    first, again = (run(log, flag, tmp_path / os.fsdecode(b"f\xfcr")) for _ in range(2))
    assert (first.returncode, again.returncode, again.stdout) == (0, 0, b"")
    assert ("1 of them from an earlier run" if flag == "--output-dir" else "nothing new") in again.stderr
