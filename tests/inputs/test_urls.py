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
from tests.replies import agent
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


PASSWORD, HEADER = {"Authorization": "Basic b3BzOnNlc2FtZQ=="}, {"X-Token": "t0ken"}
BASIC = (401, b"", {"WWW-Authenticate": 'basic realm="Mesosphere, Inc", charset=UTF-8'})
AGENTS = {"slaves": [agent("a")]}


class Guarded:
    """Gives `refusal` to a request that lacks any of `needs`, and keeps the secrets that each request held."""

    def __init__(self, needs=(), refusal=None, reply=(200, QUEUE)):
        self.needs, self.refusal, self.reply, self.seen = dict(needs), refusal, reply, []

    def __call__(self, path, query, headers):
        self.seen.append({name: headers[name] for name in (*PASSWORD, *HEADER) if name in headers})
        return self.reply if self.needs.items() <= self.seen[-1].items() else self.refusal


@pytest.fixture
def secrets(monkeypatch):
    monkeypatch.setenv("LOGMINE_HTTP_USER", "ops")
    monkeypatch.setenv("LOGMINE_HTTP_PASSWORD", "sesame")
    monkeypatch.setenv("LOGMINE_HTTP_HEADER", "X-Token: t0ken")


@pytest.mark.parametrize(
    ("refusal", "needs"),
    [
        (BASIC, PASSWORD),
        ((401, b"", {"WWW-Authenticate": 'Bearer realm="a, basic b"'}), HEADER),
        ((401, b"", {"WWW-Authenticate": "Negotiate, Basic realm=a"}), PASSWORD | HEADER),
        ((401, b""), PASSWORD | HEADER),
        ((403, b""), HEADER),
    ],
)
def test_among_several_hosts_each_gets_only_what_it_asks_for(refusal, needs, secrets):
    asking, silent = Guarded(needs, refusal), Guarded()
    with serving(asking) as first, serving(silent) as second:
        assert run(f"{first}/v2/queue", f"{second}/v2/queue").returncode == 0
    assert (asking.seen, silent.seen) == ([{}, needs], [{}])


def test_a_missing_route_asks_for_nothing(secrets):
    missing = Guarded(HEADER)
    with serving(Guarded()) as first, serving(missing) as second:
        assert run(first, second).returncode == 1
    assert missing.seen and not any(missing.seen)


def test_the_only_host_and_a_user_in_a_url_need_not_ask(secrets):
    alone, named, other = Guarded(), Guarded(), Guarded()
    with serving(alone) as first, serving(named) as second, serving(other) as third:
        run(f"{first}/v2/queue", f"{first}/a/v2/queue")
        run(second.replace("//", "//ops@") + "/v2/queue", f"{third}/v2/queue")
    assert (alone.seen, named.seen, other.seen) == ([PASSWORD | HEADER] * 2, [PASSWORD], [{}])


def test_the_host_of_a_definition_is_another_host(secrets):
    files, mesos = Guarded(reply=(200, {"id": "/a", "cpus": 1})), Guarded(reply=(200, AGENTS))
    with serving(files) as first, serving(mesos) as second:
        assert run("fit", "--definition", f"{first}/app.json", f"{second}/master/slaves").returncode == 0
    assert not any(files.seen + mesos.seen)


@pytest.mark.parametrize(("status", "gets"), [(307, PASSWORD), (302, {})])
def test_after_a_redirect_only_a_leader_gets_what_it_asks_for(status, gets, secrets):
    target = Guarded(PASSWORD, BASIC, (200, AGENTS))
    with (
        serving(target) as elsewhere,
        serving(Guarded()) as other,
        serving(lambda path, *_: (status, b"", {"Location": elsewhere + path})) as master,
    ):
        run(f"{master}/master/slaves", f"{other}/v2/queue")
    assert (target.seen[0], target.seen[-1]) == ({}, gets)


def test_a_followed_host_asks_once(secrets, start, tmp_path):
    asking, silent = Guarded(PASSWORD, BASIC), Guarded()
    with serving(asking) as first, serving(silent) as second:
        start(first, second, "--follow", "--interval", "0.05", "-o", tmp_path / "events")
        wait_until(lambda: len(asking.seen) > 3 and len(silent.seen) > 3)
    assert asking.seen[:4] == [{}, PASSWORD, PASSWORD, PASSWORD] and not any(silent.seen)
