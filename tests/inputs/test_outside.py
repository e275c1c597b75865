"""Secrets, limits, and what servers and proxies really do."""

import base64
import gzip
import itertools
import socket
import subprocess
from contextlib import ExitStack

import httpx

from logmine.schedulers.marathon.java_regex import matches
from tests.brokers import free_port
from tests.helpers import SAMPLES, json_lines, listening, run, wait_until
from tests.replies import agent
from tests.servers import Yunikorn, serving

QUEUE = (SAMPLES / "queue.json").read_bytes()
AGENTS = {"slaves": [agent("a1")]}


def marathon(seen):
    def answer(path, query, headers):
        seen.append(headers.get("Authorization"))
        return (200, QUEUE) if path.endswith("/v2/queue") else None

    return answer


def test_a_login_is_never_printed():
    assert "SECRET" not in run("bob:SECRET@host:1").stderr
    with serving(lambda path, query, headers: (500, f"you sent {headers['Authorization']}".encode())) as url:
        done = run(url.replace("//", "//bob:SECRET@"))
    assert "500" in done.stderr and base64.b64encode(b"bob:SECRET").decode() not in done.stderr


def test_the_token_of_dcos_goes_only_to_its_cluster_and_yields_to_a_login():
    with serving(marathon(seen := [])) as url, serving(marathon(seen)) as other:
        env = {"DCOS_ACS_TOKEN": "T", "DCOS_URL": url}
        for target in (url, other, url.replace("//", "//a:b@")):
            run(f"{target}/v2/queue", env=env)
        run(f"{url}/v2/queue", env=env | {"HTTP_PROXY": other, "http_proxy": other, "NO_PROXY": "", "no_proxy": ""})
    assert seen == ["token=T", None, "Basic YTpi", None]


def test_a_redirect_with_an_endless_body_is_followed_unread():
    endless = (302, itertools.repeat(b"x" * 1000), {"Location": "/new"})
    with serving(lambda path, *_: (200, QUEUE) if path == "/new" else endless) as url:
        assert run(f"{url}/v2/queue").stdout.count(b"\n") == run(SAMPLES / "queue.json").stdout.count(b"\n")


def test_what_is_packed_twice_is_refused():
    with serving(lambda *_: (200, gzip.compress(gzip.compress(QUEUE)), {"Content-Encoding": "gzip, gzip"})) as url:
        assert "encoded in a way that was not asked for" in run(f"{url}/v2/queue").stderr


def test_bombs_are_refused():
    assert matches("(?x)(a{9999}) {9999}", "a") is None
    done = run(stdin=gzip.compress(b'{"slaves":[' + b"{}," * 10**7 + b"{}]}"))
    assert (done.returncode, "past the limit" in done.stderr) == (1, True)


def test_a_service_on_loopback_answers_only_to_its_own_names_and_outlasts_idle_clients(start):
    _, url = listening(start, "why", "--follow", SAMPLES / "stuck-app.log")
    assert httpx.get(f"{url}/why.json", headers={"Host": "rebound.example"}).status_code == 403
    with ExitStack() as stack:
        for _ in range(500):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", httpx.URL(url).port)))
            client.sendall(b"GET / HTTP/1.1\r\n")
        assert httpx.get(f"{url}/healthz").text == "ok\n"


def test_a_mesos_master_hands_the_login_on_to_its_leader():
    with (
        serving(lambda path, query, headers: (200, AGENTS) if headers["Authorization"] else (401, b"")) as leader,
        serving(lambda path, *_: (307, b"", {"Location": leader.removeprefix("http:") + path})) as standby,
    ):
        assert b'"a1"' in run("--type", "all", standby.replace("//", "//a:b@") + "/master/slaves").stdout


def test_the_old_route_of_mesos_and_the_base_url_of_dcos():
    routes = {"/state.json": AGENTS, "/service/marathon/v2/queue": QUEUE}
    with serving(lambda path, *_: (200, routes[path]) if path in routes else None) as url:
        assert b'"a1"' in run("--type", "all", f"{url}/state.json").stdout
        assert b"InsufficientCpus" in run(url).stdout


def test_the_header_file_is_read_again(start, tmp_path):
    (headers := tmp_path / "headers").write_text("Authorization: token=old\n")
    with serving(marathon(seen := [])) as url:
        start("--follow", "--interval", "0.1", "--header-file", headers, url, stdout=subprocess.DEVNULL)
        wait_until(lambda: seen)
        headers.write_text("Authorization: token=new\n")
        wait_until(lambda: "token=new" in seen, 20)


def test_proxy_settings_give_no_traceback():
    with serving(marathon([])) as url:
        socks = f"socks5://127.0.0.1:{free_port()}"
        unset = dict.fromkeys(("no_proxy", "NO_PROXY", "http_proxy", "HTTP_PROXY"), "")
        assert run(url, env=unset | {"all_proxy": socks}).returncode == 1
        assert run(url, env={"all_proxy": socks, "no_proxy": "fd00::/8,[::1],127.0.0.0/8"}).returncode == 0


def test_a_busy_yunikorn_with_a_full_buffer_is_read():
    server = Yunikorn(room=100, page=1000)

    def busy(*request):
        record = {"type": 1, "referenceID": "etl", "timestampNano": 1, "message": "Not enough queue quota"}
        server.records += [{**record, "objectID": f"k{len(server.records) + n}"} for n in range(2)]
        return server(*request)

    for _ in range(100):
        busy("/", {}, {})
    with serving(busy) as url:
        done = run(url)
    assert done.returncode == 0 and len(json_lines(done.stdout)) > 70
