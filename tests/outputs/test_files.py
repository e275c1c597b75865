"""The name of an output decides what is written to it."""

import bz2
import csv
import gzip
import io
import json
import lzma
import re
import shlex
import shutil

import duckdb
import pytest
from backports import zstd

import logmine
from logmine.outputs.csv_columns import COLUMNS
from tests.helpers import ROOT, SAMPLES, facts, json_lines, run
from tests.simulator import render, simulate

LOG = SAMPLES / "stuck-app.log"
ERA = SAMPLES / "eras" / "marathon-1.6.590.log"
EVERY_TYPE = (
    ROOT / "tests/stored/events-1.jsonl",
    SAMPLES / "yunikorn",
    SAMPLES / "agents.json",
    SAMPLES / "app.json",
    "--type",
    "all",
)


def rows(data):
    return list(csv.DictReader(io.StringIO(data.decode(), newline=""), strict=True))


@pytest.mark.parametrize(("suffix", "codec"), [("gz", gzip), ("bz2", bz2), ("xz", lzma), ("ZST", zstd)])
def test_a_suffix_compresses(suffix, codec, tmp_path):
    for kind in ("jsonl", "csv"):
        output = tmp_path / f"events.{kind}.{suffix}"
        assert run(LOG, "-o", output).returncode == 0
        assert codec.decompress(output.read_bytes()) == run(LOG, "--format", kind).stdout
    run("why", "--json", LOG, "-o", output := tmp_path / f"why.json.{suffix}")
    assert codec.decompress(output.read_bytes()) == run("why", "--json", LOG).stdout


def test_a_full_disk_under_a_compressed_file_is_an_error(tmp_path):
    (tmp_path / "events.gz").symlink_to("/dev/full")
    done = run(LOG, "-o", tmp_path / "events.gz")
    assert (done.returncode, "No space left" in done.stderr) == (1, True)


def test_csv_has_a_row_for_each_event_of_any_type():
    events, table = json_lines(run(*EVERY_TYPE).stdout), run(*EVERY_TYPE, "--format", "csv").stdout
    assert len({event["type"] for event in events}) == 9
    assert [(row["type"], row["id"]) for row in rows(table)] == [(event["type"], event["id"]) for event in events]
    rare = {"cluster": "a", "other_needs": {"fpga": 1}, "free": {"gpus": 1}, "total": {"gpus": 2}}
    rare["last_offer_at"] = "2016-05-02T10:15:30Z"
    full = rows(
        run(
            "--type", "all", "--format", "csv", stdin="".join(json.dumps(e | rare) + "\n" for e in events).encode()
        ).stdout
    )
    assert [column for column in COLUMNS if not any(row[column] for row in rows(table) + full)] == []
    assert run(*EVERY_TYPE, "--format", "csv", "--jobs", 2).stdout == table


def test_a_row_is_flat():
    row = rows(run(LOG, "--reason", "InsufficientCpus", "--format", "csv").stdout)[0]
    expected = {
        "app_id": "/shop/api",
        "hostname": "b1.example",
        "shortfalls": "cpus needs 4 has 2",
        "needs_cpus": "4.0",
        "offered_cpus": "2.0",
        "needs_roles": "*",
        "constraints": "",
        "truncated": "false",
        "source_line": "38",
    }
    assert {column: row[column] for column in expected} == expected


def test_the_manual_names_every_column():
    section = (ROOT / "docs" / "events.md").read_text().split("## CSV")[1].split("\n## ")[0]
    named = re.findall(r"`([a-z_]+)`", "".join(line.split("|")[1] for line in section.splitlines() if line[:1] == "|"))
    assert named == list(COLUMNS)


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        *((text, f"'{text}") for text in ("=1+1", "+A1", "-2", "@SUM(A1)", "  =A1", "\uff1dA1", '"=A1"')),
        ("a;=A1", "a;'=A1"),
        ("\t=A1", "\\t=A1"),
        ("a\r\n=A1", "a\\r\\n=A1"),
        ('a-b, "c"', 'a-b, "c"'),
    ],
)
def test_log_text_never_becomes_a_formula(text, cell):
    event = json_lines(run(LOG).stdout)[0] | {"app_id": text, "message": text, "app_candidates": [text]}
    [row] = rows(run("--format", "csv", stdin=json.dumps(event).encode()).stdout)
    assert (row["app_id"], row["message"], row["app_candidates"]) == (cell,) * 3


def test_csv_is_not_taken_for_a_log():
    done = run(stdin=run(LOG, "--format", "csv").stdout)
    assert (done.returncode, "is not read back" in done.stderr) == (1, True)


def test_csv_resumes_with_one_header_and_no_torn_row(tmp_path):
    log, output, lines = tmp_path / "log", tmp_path / "events.csv", LOG.read_bytes().splitlines(keepends=True)
    log.write_bytes(b"".join(lines[: len(lines) // 2]))
    run(log, "--state", tmp_path / "state", "-o", output)
    assert 0 < len(rows(output.read_bytes())) < 12
    output.write_bytes(output.read_bytes() + b'rejection,57d3,"a, b')
    log.write_bytes(b"".join(lines))
    run(log, "--state", tmp_path / "state", "-o", output)
    assert output.read_bytes() == run(log, "--format", "csv").stdout


def test_parquet_is_refused_with_a_line_that_makes_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = run(LOG, "-o", "it's.parquet")
    assert (done.returncode, list(tmp_path.iterdir())) == (2, [])
    run(*EVERY_TYPE, "-o", "events.jsonl")
    program, flag, query = shlex.split(done.stderr.split("then run: ")[1])
    assert (program, flag) == ("duckdb", "-c")
    duckdb.connect().sql(query)
    assert len(duckdb.connect().read_parquet("it's.parquet")) == len(run(*EVERY_TYPE).stdout.splitlines())


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (("--state", "state", "-o", "events.jsonl.gz"), "cannot append to a compressed file"),
        (("--state", "state", "-o", "events.csv.zst"), "cannot append to a compressed file"),
        (("--state", "state", "-o", "other.csv"), "does not start with logmine's columns"),
        (("--state", "state", "-o", "table"), "add --format csv"),
        (("--format", "csv", "--output-dir", "out"), "parts and Kafka messages are JSON"),
        (("-o", "s3://bucket/events.jsonl"), "only --output-dir"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(flags, said, tmp_path):
    before = {"other.csv": b"a,b\n", "table": run(LOG, "--format", "csv").stdout}
    for name, data in before.items():
        (tmp_path / name).write_bytes(data)
    done = run(LOG, *flags, cwd=tmp_path)
    assert (done.returncode, said in done.stderr) == (2, True)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("name", ["events.jsonl.gz", "events.csv", "events.parquet"])
def test_json_lines_under_another_name_are_refused_with_a_step_that_works(name, tmp_path):
    """Release 1.0 wrote JSON lines under any name."""
    for state in ("state", "reference"):
        shutil.copy(ROOT / "tests" / "stored" / "state-1.json", tmp_path / state)
    rest = run(ERA, "--state", tmp_path / "reference").stdout
    written = b"".join(run(ERA).stdout.splitlines(keepends=True)[:3])
    (tmp_path / name).write_bytes(written)
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    done = run(ERA, "--state", "state", "-o", name, cwd=tmp_path)
    assert (done.returncode, "rename it to a name that ends in .jsonl" in done.stderr) == (2, True)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before
    (tmp_path / name).rename(tmp_path / "events.jsonl")
    assert run(ERA, "--state", "state", "-o", "events.jsonl", cwd=tmp_path).returncode == 0
    assert (tmp_path / "events.jsonl").read_bytes() == written + rest != written


@pytest.mark.parametrize("name", ["events.jsonl", "events.jsonl.gz"])
def test_blocks_that_a_thread_writes_stay_in_order_and_their_failure_is_told(name, tmp_path):
    log = render(simulate("1.6.590", rounds=12, agents=60, apps=8).entries)
    expected = b"".join(event.to_json() + b"\n" for event in logmine.parse(io.BytesIO(log), timezone="UTC"))
    assert len(expected) > 1 << 20
    run("-o", tmp_path / name, stdin=log)
    written = (tmp_path / name).read_bytes()
    assert facts(json_lines(gzip.decompress(written) if name.endswith("gz") else written)) == facts(
        json_lines(expected)
    )
    (full := tmp_path / f"full-{name}").symlink_to("/dev/full")
    done = run("-o", full, stdin=log[: 1 << 17])
    assert (done.returncode, done.stderr) == (1, f"logmine: error: cannot write {full}: No space left on device\n")
