"""Servers that are slow, or that send something else than was hoped for."""

import gzip
import lzma
import signal
import threading
import time

import pytest

import logmine
from logmine.inputs import http
from tests.helpers import SAMPLES, facts, json_lines, rejections, run, wait_until, whole_lines
from tests.servers import serving

LOG = (SAMPLES / "stuck-app.log").read_bytes()
QUEUE = (SAMPLES / "queue.json").read_bytes()


def only(route, body):
    return lambda path, *_: (200, body()) if path == route else None


def drip(began):
    began.set()
    while True:
        yield b" "
        time.sleep(0.05)


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lzma.compress])
def test_a_log_at_a_url_can_be_compressed(pack):
    with serving(only("/logs/a", lambda: pack(LOG))) as url:
        assert facts(json_lines(run(f"{url}/logs/a").stdout)) == facts(rejections(LOG))


def test_a_compressed_log_that_is_cut_off_fails():
    with serving(only("/logs/a", lambda: gzip.compress(LOG)[:-200])) as url:
        done = run(f"{url}/logs/a")
    assert (done.returncode, "cut off" in done.stderr) == (1, True)


@pytest.mark.parametrize("route", ["/v2/queue", "/logs/a"])
def test_a_body_that_drips_has_a_deadline(route, monkeypatch):
    monkeypatch.setattr(http, "TIMEOUT", 0.5)
    with (
        serving(only(route, lambda: drip(threading.Event()))) as url,
        pytest.raises(logmine.InputError, match="trickle"),
    ):
        list(logmine.parse(url + route))


def test_the_first_ctrl_c_ends_a_request(start):
    began = threading.Event()
    with serving(only("/v2/queue", lambda: drip(began))) as url:
        process = start(url)
        assert began.wait(60)
        process.send_signal(signal.SIGINT)
        assert process.wait(10) == 130


@pytest.mark.parametrize("route", ["", "/v2/queue"])
def test_cut_json_before_the_first_good_reply_is_tried_again(route, start, tmp_path):
    replies = [QUEUE[:900], b""]
    with serving(only("/v2/queue", lambda: replies.pop(0) if replies else QUEUE)) as url:
        start(url + route, "--follow", "--interval", "0.05", "-o", tmp_path / "events")
        assert len(wait_until(lambda: whole_lines(tmp_path / "events"), 20)) == 3
