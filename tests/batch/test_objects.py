"""Buckets as inputs and as the output directory. LOGMINE_TEST_S3 names a store to use in place of moto."""

import gzip
import io
import json
import os
import signal
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.batch.conftest import FILES
from tests.brokers import free_port
from tests.helpers import SAMPLES, facts, json_lines, record, run, wait_until
from tests.servers import serving
from tests.simulator import simulate
from tests.simulator.envelopes import render
from tests.stores import SECRET, Bucket, environment, moto

LOG = SAMPLES / "stuck-app.log"


@pytest.fixture(scope="module")
def endpoint():
    if address := os.environ.get("LOGMINE_TEST_S3"):
        yield address
    else:
        with moto() as address:
            yield address


@pytest.fixture
def bucket(endpoint, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in environment(endpoint).items():
        monkeypatch.setenv(name, value)
    return Bucket(endpoint)


@pytest.fixture
def logs(bucket, archive):
    """The archive's URL, and what its files give on disk, as if they had been there."""
    bucket.put_folder("logs", archive[0])
    return f"{bucket.url}/logs", archive[1].replace(bytes(archive[0]), f"{bucket.url}/logs".encode())


def one_error(done):
    [error] = [line for line in done.stderr.splitlines() if "error" in line]
    assert SECRET not in done.stderr
    return done.returncode, error


def test_a_prefix_is_read_as_a_directory_is(bucket, logs):
    url, expected = logs
    for key in ("logs/.hidden/syslog", "logs-old/syslog"):
        bucket.put(key, LOG.read_bytes())
    bucket.put("logs/empty/", b"")
    bucket.put("logs/notes.txt", b"nothing of ours\n")
    assert run(url, "--jobs", 1).stdout == run(f"{url}/", "--jobs", 2).stdout == run(url).stdout == expected
    assert run(f"{url}/syslog.*").stdout == expected
    assert len(json_lines(run(bucket.url).stdout)) == len(json_lines(expected)) + 12
    assert "cpus 4 → 2" in run("why", f"{bucket.url}/logs-old/syslog").stdout.decode()


def test_odd_names_and_archives(bucket):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.write(LOG, "marathon.log")
    for key, data in (("a b+c/[1]?é.gz", LOG.read_bytes()), ("bundle.zip", packed.getvalue())):
        bucket.put(key, data)
        assert facts(json_lines(run(f"{bucket.url}/{key}").stdout)) == facts(json_lines(run(LOG).stdout))


def test_a_listing_is_read_past_its_first_page(bucket):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: bucket.put(f"logs/.cache/{number}", b""), range(1_005)))
    bucket.put("logs/syslog", LOG.read_bytes())
    assert len(json_lines(run(f"{bucket.url}/logs").stdout)) == 12


def test_a_large_plain_object_is_cut_into_parts(bucket):
    filler = b"May  2 10:15:00 master1 cron[1]: " + b"x" * 990 + b"\n"
    lines = render(simulate("1.1.7").entries).splitlines(keepends=True)
    bucket.put("log", (filler * (20_000 // len(lines) + 1)).join(lines))
    run(f"{bucket.url}/log", "--output-dir", f"{bucket.url}/out", "--jobs", 2)
    assert len(bucket.parts("out")) == 2
    assert b"".join(bucket.parts("out")) == run(f"{bucket.url}/log", "--jobs", 1).stdout != b""


def test_a_rerun_does_only_what_is_missing_or_changed(bucket, logs):
    def reused():
        """The output lies inside the input, and is not read back."""
        done = run(bucket.url, "--output-dir", f"{bucket.url}/out")
        assert b"".join(bucket.parts("out")) == run(logs[0]).stdout
        assert json.loads(bucket.get("out/manifest.json"))["complete"]
        return int(done.stderr.split(" parts, ")[1].split()[0])

    assert (reused(), reused()) == (0, FILES)
    bucket.delete("out/part-000003.jsonl")
    newest = gzip.decompress(bucket.get("logs/syslog.1.gz"))
    bucket.put("logs/syslog.1.gz", gzip.compress(newest.replace(b"node1.", b"other.")))
    assert reused() == FILES - 2
    kept = bucket.parts("out")
    bucket.delete("logs/syslog.1.gz")
    assert (run(bucket.url, "--output-dir", f"{bucket.url}/out").returncode, bucket.parts("out")) == (0, kept)
    assert run(f"{bucket.url}/out").stdout == b"".join(bucket.parts("out"))


def test_unreadable_records_and_broken_objects_are_told_again_by_a_rerun(bucket, tmp_path):
    bucket.put("logs/a", record("Offer [O1]. Something new is wrong").encode())
    bucket.put("logs/b.gz", gzip.compress(LOG.read_bytes())[:-100])
    for _ in range(2):
        done = run(f"{bucket.url}/logs", "--output-dir", f"{bucket.url}/out", "--unparsed", tmp_path / "unparsed")
        assert one_error(done) == (1, f"logmine: error: {bucket.url}/logs/b.gz: the archive is cut off before its end")
        assert "Something new" in (tmp_path / "unparsed").read_text()
        assert not json.loads(bucket.get("out/manifest.json"))["complete"]


def test_two_dask_workers_give_the_serial_output_also_after_kills(bucket, logs, dask_cluster, start):
    (url, expected), (address, client, worker) = logs, dask_cluster
    assert run(url, "--output-dir", f"{bucket.url}/clean", "--scheduler", address).returncode == 0
    clean = bucket.parts("clean")
    assert (len(clean), b"".join(clean)) == (FILES, expected)

    command = (url, "--output-dir", f"{bucket.url}/out", "--scheduler", address)
    process = start(*command)
    wait_until(lambda: bucket.keys("out/part-000002"))
    process.kill()
    process.wait()
    wait_until(lambda: not any(client.processing().values()))
    left = bucket.parts("out")
    assert left == clean[: len(left)] != clean
    assert not json.loads(bucket.get("out/manifest.json"))["complete"]

    # A stopped worker holds on to the piece that it is given, so it is sure to die in mid-run.
    [its_address] = [name for name, pid in client.run(os.getpid).items() if pid == worker.pid]
    worker.send_signal(signal.SIGSTOP)
    process = start(*command)
    wait_until(lambda: client.processing()[its_address])
    worker.kill()
    assert process.wait(90) == 0
    assert int(process.stderr.read().split(b" parts, ")[1].split()[0]) >= 2
    assert (bucket.parts("out"), bucket.keys("out/.logmine/spool")) == (clean, [])


def test_a_missing_bucket_or_prefix_is_one_error_and_harms_no_part(bucket):
    run(LOG, "--output-dir", f"{bucket.url}/out")
    before = bucket.keys(), bucket.parts("out")
    for flags, said in (
        ((f"{bucket.url}-not/logs", "--output-dir", f"{bucket.url}/out"), "bucket does not exist"),
        ((f"{bucket.url}/logs",), "there is no such object, and none under it"),
        ((LOG, "--output-dir", f"{bucket.url}-not/out"), "bucket does not exist"),
    ):
        status, error = one_error(run(*flags))
        assert (status, said in error) == (1, True), error
    assert (bucket.keys(), bucket.parts("out")) == before


def test_a_refused_or_absent_key_or_a_store_that_is_down_is_one_error(bucket):
    with moto(checks_keys=True) as strict:
        for flags in (
            (bucket.url,),
            (LOG, "--output-dir", bucket.url),
            (bucket.url, "--output-dir", f"{bucket.url}/o"),
        ):
            status, error = one_error(run(*flags, env=environment(strict)))
            assert (status, "the store refused the key" in error) == (1, True), error
    status, error = one_error(run(bucket.url, env={"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}))
    assert (status, "no credentials were found" in error) == (1, True), error
    down = environment(f"http://127.0.0.1:{free_port()}") | {"AWS_MAX_ATTEMPTS": "1"}
    status, error = one_error(run(bucket.url, env=down))
    assert (status, "Could not connect" in error) == (1, True), error


def test_a_missing_extra_is_named():
    without = "import sys, logmine.cli; sys.modules['s3fs'] = None; logmine.cli.main()"
    done = subprocess.run([sys.executable, "-c", without, "s3://logs"], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n"), "pip install '.[s3]'" in done.stderr) == (2, 1, True)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ((f"s3://key:{SECRET}@logs/a",), "holds no credentials"),
        (("s3:///a",), "needs a bucket"),
        (("s3://logs", "--follow"), "cannot be followed"),
        (("s3://logs/a", "--output-dir", "s3://logs/a/"), "is an input"),
    ],
)
def test_wrong_usage(flags, said, bucket):
    status, error = one_error(run(*flags))
    assert (status, said in error) == (2, True), error


def test_a_named_object_is_read_also_beside_a_prefix_of_its_name_and_glacier_is_named(bucket):
    bucket.put("x", LOG.read_bytes())
    bucket.put("x/notes.txt", b"nothing of ours\n")
    assert len(json_lines(run(f"{bucket.url}/x").stdout)) == 12
    bucket.client.put_object(Bucket=bucket.name, Key="cold", Body=LOG.read_bytes(), StorageClass="GLACIER")
    assert "restore it first" in run(f"{bucket.url}/cold").stderr


def test_a_named_object_needs_no_right_to_list(monkeypatch):
    log = LOG.read_bytes()
    with serving(lambda path, *_: (200, log, {"Content-Length": len(log)}) if path == "/b/x" else (403, b"")) as url:
        assert len(json_lines(run("s3://b/x", env=environment(url)).stdout)) == 12
