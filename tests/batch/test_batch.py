"""Work that is split gives what one process gives."""

import gzip
import json
import os
import re
import shutil
import signal
import subprocess
from concurrent.futures import CancelledError
from itertools import count, pairwise

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from logmine.batch.executors import InProcess, Workers
from logmine.batch.pieces import Piece, tapering
from logmine.batch.runner import Runner
from logmine.batch.survey import predict
from logmine.batch.worker import Job, abandoned_beside, run_job
from logmine.inputs.paths import File
from logmine.model.events import EVENT_TYPES, to_json_lines
from logmine.model.filters import Filter
from tests.batch.conftest import FILES
from tests.batch.test_same_answers import busy
from tests.brokers import read_topic
from tests.helpers import ROOT, Reading, ids, json_lines, record, run, wait_until
from tests.simulator import ERAS, simulate
from tests.simulator.envelopes import render

KUBE_LINE = (
    b'I1229 23:25:12.243701 1 schedule_one.go:1] "Unable to schedule pod; no fit" pod="a/b" '
    b'err="0/4 nodes are available: 4 Insufficient cpu."\n'
)


def in_pieces(directory, data, cuts, lead_in, mode="log"):
    (directory / "log").write_bytes(data)
    file = File("test", str(directory / "log"))
    bounds = pairwise([0, *cuts, len(data)])
    pieces = [Piece(file, start, end, False, end == len(data), mode=mode) for start, end in bounds]
    runner = Runner(pieces, "UTC", Filter(EVENT_TYPES), Workers(InProcess(), 3), directory, lead_in=lead_in)
    return b"".join(done.events.read_bytes()[: done.outcome.size] for done in runner.run()), runner.mispredictions


def line_ends(data):
    return [at + 1 for at, byte in enumerate(data[:-1]) if byte == 10]


@pytest.mark.parametrize("release", ERAS)
@settings(max_examples=12)
@given(st.integers(0, 99), st.sampled_from(["syslog", "short-indented", "json", "cri"]), st.randoms(), st.booleans())
def test_pieces_cut_at_random_give_the_serial_output(tmp_path_factory, release, seed, envelope, rng, long_lead_in):
    masters = simulate(release, seed), simulate(release, seed + 1, host="master2")
    data = render(sorted(masters[0].entries + masters[1].entries, key=lambda entry: entry.time), envelope)
    cuts = sorted(rng.sample(line_ends(data), 6))
    output, _ = in_pieces(tmp_path_factory.mktemp("pieces"), data, cuts, 1 << 18 if long_lead_in else 1)
    assert output == to_json_lines(Reading(data).typed)


@pytest.mark.parametrize("release", ERAS)
def test_the_first_pass_predicts_the_state_of_each_piece(release, tmp_path):
    """Enough cuts for some lead-ins to start inside a record."""
    data = render(simulate(release, rounds=60, agents=20).entries)
    assert in_pieces(tmp_path, data, even_cuts(data, 16), 1 << 15) == (to_json_lines(Reading(data).typed), 0)


def even_cuts(data, pieces):
    return [data.index(b"\n", len(data) * number // pieces) + 1 for number in range(1, pieces)]


@pytest.fixture
def small_blocks(monkeypatch):
    """A piece then has many blocks, and those before its lead-in are thinned."""
    monkeypatch.setattr("logmine.batch.pieces.BLOCK", 1 << 13)


@pytest.mark.parametrize("release", ["0.8.2", "1.1.7", "1.6.590", "1.9.109"])
@pytest.mark.parametrize(("envelope", "newline"), [("syslog", b"\n"), ("bare", b"\r\n"), ("json", b"\n")])
def test_waits_and_launches_in_thinned_blocks_are_predicted(release, envelope, newline, small_blocks, tmp_path):
    data = render(busy(release, 1).entries, envelope).replace(b"\n", newline)
    mode = "shipped" if envelope == "json" else "log"
    assert in_pieces(tmp_path, data, even_cuts(data, 3), 1 << 17, mode) == (to_json_lines(Reading(data).typed), 0)


def test_a_standby_master_that_speaks_once_is_predicted(small_blocks, tmp_path):
    leader, standby = busy("1.1.7", 1).entries, simulate("1.1.7", host="master2").entries[0]
    standby.time = leader[40].time
    data = render([*leader[:40], standby, *leader[40:]])
    data = data.replace(b"Starting Marathon", b"Serving Marathon")
    assert in_pieces(tmp_path, data, even_cuts(data, 3), 1 << 17) == (to_json_lines(Reading(data).typed), 0)


def test_other_daemons_lines_do_not_fill_the_lead_in(small_blocks, tmp_path):
    filler = (b"May  2 10:15:00 master1 cron[1]: " + b"x" * 200 + b"\n") * 50
    data = filler.join(render([each]) for each in simulate("1.1.7", rounds=12, agents=12).entries)
    assert in_pieces(tmp_path, data, even_cuts(data, 4), 1 << 16) == (to_json_lines(Reading(data).typed), 0)


def test_the_last_offer_before_a_long_silence_is_predicted(small_blocks, tmp_path):
    marathon = simulate("1.9.109", rounds=20, agents=20)
    for _ in range(3000):
        marathon.log("INFO", "Syncing tasks for all apps", "mesosphere.marathon.SchedulerActions")
    data = render(marathon.entries)
    cuts = [data.index(b"\n", len(data) - 1000) + 1]
    assert in_pieces(tmp_path, data, cuts, 1 << 15) == (to_json_lines(Reading(data).typed), 0)


def test_the_apps_that_wait_when_a_log_begins_are_predicted(small_blocks, tmp_path):
    data = render(simulate("1.9.109", rounds=40, agents=20, apps=12).entries[3000:])
    assert in_pieces(tmp_path, data, even_cuts(data, 3), 1 << 16) == (to_json_lines(Reading(data).typed), 0)


def test_the_log_of_kube_scheduler_is_predicted(tmp_path):
    data = KUBE_LINE * 100
    output, mispredictions = in_pieces(tmp_path, data, even_cuts(data, 4), 1 << 10)
    assert (output.count(b"\n"), mispredictions) == (100, 0)


def test_the_events_of_two_schedulers_in_one_log_do_not_depend_on_the_cuts(tmp_path):
    entries = simulate("1.1.7").entries
    data = KUBE_LINE.join(render(entries[start : start + 7]) for start in range(0, len(entries), 7))
    whole, _ = in_pieces(tmp_path, data, [], 1 << 15)
    assert whole.count(b'"scheduler":"kubernetes"') == (len(entries) - 1) // 7
    assert in_pieces(tmp_path, data, even_cuts(data, 5), 1 << 15)[0] == whole


def test_a_worker_stops_at_a_piece_that_is_abandoned(tmp_path):
    (tmp_path / "log").write_bytes(data := render(simulate("1.1.7").entries))
    piece = Piece(File("test", str(tmp_path / "log")), 0, len(data), False)
    job, output = Job(piece, b"{}", True, "UTC", Filter(EVENT_TYPES)), tmp_path / "piece.events"
    abandoned_beside(output).touch()
    with pytest.raises(CancelledError):
        run_job(job, output, "lines")
    assert output.read_bytes() == b""


def test_an_input_that_defies_prediction_is_seldom_predicted(tmp_path, monkeypatch):
    monkeypatch.setattr("logmine.batch.runner.predict", lambda state, *_: state)
    data = render(simulate("1.1.7", rounds=20, agents=20).entries)
    assert in_pieces(tmp_path, data, even_cuts(data, 40), 1 << 15) == (to_json_lines(Reading(data).typed), 6)


def test_mispredictions_that_do_not_follow_each_other_leave_all_workers_busy(tmp_path, monkeypatch):
    predicted, turns = set(), count()

    def wrong_at_times(state, survey, zone):
        predicted.add(state)
        return predict(state, survey, zone) if next(turns) % 8 else state

    monkeypatch.setattr("logmine.batch.runner.predict", wrong_at_times)
    data = render(simulate("1.1.7", rounds=60, agents=20).entries)
    output, mispredictions = in_pieces(tmp_path, data, even_cuts(data, 40), 1 << 15)
    assert (output, mispredictions > 3) == (to_json_lines(Reading(data).typed), True)
    # A piece that is run alone is not predicted.
    assert len(predicted) >= 39


@pytest.mark.parametrize(
    ("left_mib", "workers", "piece_mib"),
    [(9000, 2, 6), (8990, 2, 30), (5000, 2, 64), (240, 16, 10), (120, 2, 40), (1, 2, 6)],
)
def test_pieces_are_large_except_at_the_start_and_the_end(left_mib, workers, piece_mib):
    assert tapering(workers, 9000 << 20)(left_mib << 20) >> 20 == piece_mib


def parts(directory):
    return {path.name: path.read_bytes() for path in sorted(directory.glob("part-*"))}


def joined(directory):
    return b"".join(parts(directory).values())


def test_one_large_file_is_split_by_default_and_gives_the_same_bytes(tmp_path):
    filler = b"May  2 10:15:00 master1 cron[1]: " + b"x" * 990 + b"\n"
    lines = render(simulate("1.1.7").entries).splitlines(keepends=True)
    (tmp_path / "log").write_bytes((filler * (34_000 // len(lines) + 1)).join(lines))
    serial = run(tmp_path / "log", "--jobs", 1)
    default = run(tmp_path / "log")
    run(tmp_path / "log", "--output-dir", tmp_path / "out")
    assert serial.stdout == default.stdout == joined(tmp_path / "out") != b""
    assert (default.stderr, len(parts(tmp_path / "out"))) == (serial.stderr, 3)


def test_jobs_serve_stdout_why_and_kafka(archive, broker, topic):
    logs, expected = archive
    assert run(logs, "--jobs", 2).stdout == expected
    assert run("why", "--json", logs, "--jobs", 2).stdout == run("why", "--json", logs, "--jobs", 1).stdout
    assert run(logs, "--jobs", 2, "--kafka", broker, "--topic", topic).returncode == 0
    assert sorted(message.value() for message in read_topic(broker, topic)) == sorted(expected.splitlines())


def test_a_rerun_does_only_what_is_missing_or_changed(archive, tmp_path):
    logs, out = shutil.copytree(archive[0], tmp_path / "logs"), tmp_path / "out"

    def reused(*flags):
        done = run(logs, "--output-dir", out, *flags)
        # What the last log left half told, the next one had finished.
        assert flags or joined(out) == run(logs).stdout
        return int(done.stderr.split(" parts, ")[1].split()[0])

    assert (reused(), reused()) == (0, FILES)
    (out / "part-000003.jsonl").unlink()
    os.utime(logs / "syslog.9.gz")
    assert reused() == FILES - 1
    newest = logs / "syslog.1.gz"
    newest.write_bytes(gzip.compress(gzip.decompress(newest.read_bytes()).replace(b"node1.", b"other.")))
    assert reused() == FILES - 1
    kept = parts(out)
    newest.unlink()
    assert (run(logs, "--output-dir", out).returncode, parts(out)) == (0, kept)
    before = joined(out)
    assert reused("--prune") >= FILES - 2 and len(joined(out)) < len(before)
    assert set(ids(json_lines(joined(out)))) == set(ids(json_lines(run(logs).stdout)))


def test_the_manifest_lists_the_parts_and_duckdb_reads_them(archive, tmp_path):
    run(archive[0], "--output-dir", tmp_path)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    assert manifest["complete"]
    assert {each["part"]: each["events"] for each in manifest["parts"]} == {
        name: data.count(b"\n") for name, data in parts(tmp_path).items()
    }
    query = (ROOT / "docs" / "batch.md").read_text().split("```sql\n")[1].split("```")[0]
    rows = duckdb.connect().sql(query.replace("events/", f"{tmp_path}/")).fetchall()
    assert sum(row[-1] for row in rows) == sum(len(event["reasons"]) for event in json_lines(archive[1]))


def test_a_stored_manifest_opens_and_a_newer_or_foreign_one_is_refused(archive, tmp_path):
    stored = (ROOT / "tests" / "stored" / "batch-1" / "manifest.json").read_text()
    for text, said in ((stored.replace('"version": 1', '"version": 3'), "newer version"), ("{}", "not logmine's")):
        (tmp_path / "manifest.json").write_text(text)
        done = run(archive[0], "--output-dir", tmp_path)
        assert (done.returncode, said in done.stderr, parts(tmp_path)) == (1, True, {})
    shutil.copytree(ROOT / "tests" / "stored" / "batch-1", tmp_path, dirs_exist_ok=True)
    assert run(archive[0], "--type", "all", "--output-dir", tmp_path).returncode == 0


def test_a_batch_that_is_killed_and_run_again_gives_the_same_parts(archive, start, tmp_path):
    logs, clean, out = archive[0], tmp_path / "clean", tmp_path / "out"
    run(logs, "--output-dir", clean)
    process = start(logs, "--output-dir", out, "--jobs", 2)
    wait_until((out / "part-000001.jsonl").exists)
    process.kill()
    process.wait()
    assert len(parts(out)) < FILES
    assert run(logs, "--output-dir", out, "--jobs", 2).returncode == 0
    assert parts(out) == parts(clean)
    assert (out / "manifest.json").read_text() == (clean / "manifest.json").read_text()


def test_a_run_that_is_killed_leaves_no_pieces_in_the_temporary_directory(archive, start, tmp_path):
    # Nobody reads the pipe, so the run cannot end by itself.
    process = start(archive[0], "--jobs", 2, env={"TMPDIR": str(tmp_path)}, stdout=subprocess.PIPE)
    wait_until(lambda: list(tmp_path.glob("logmine-*/*.events")))
    process.kill()
    wait_until(lambda: not list(tmp_path.iterdir()))


def test_unreadable_records_are_reported_in_the_order_of_their_lines(tmp_path):
    unknown = record("Offer [m-O1]. It was of no use", prefix="marathon[1]: ")
    (tmp_path / "log").write_text(f"{unknown}marathon[1]: xx Conflicting constraints are: [field\n{unknown}")
    run(tmp_path / "log", "--unparsed", tmp_path / "unparsed")
    assert re.findall(r"^# \S+:(\d+): ", (tmp_path / "unparsed").read_text(), re.MULTILINE) == ["1", "2", "3"]


def test_dask_gives_the_same_parts_also_when_a_worker_is_killed(archive, dask_cluster, start, tmp_path):
    (address, client, worker), logs = dask_cluster, archive[0]
    run(logs, "--output-dir", tmp_path / "local")
    assert run(logs, "--output-dir", tmp_path / "dask", "--scheduler", address).returncode == 0
    assert parts(tmp_path / "dask") == parts(tmp_path / "local")

    # A stopped worker holds on to the piece that it is given, so it is sure to die in mid-run.
    [its_address] = [name for name, pid in client.run(os.getpid).items() if pid == worker.pid]
    worker.send_signal(signal.SIGSTOP)
    process = start(logs, "--output-dir", tmp_path / "harmed", "--scheduler", address)
    wait_until(lambda: client.processing()[its_address])
    worker.kill()
    assert process.wait(60) == 0
    assert parts(tmp_path / "harmed") == parts(tmp_path / "local")
