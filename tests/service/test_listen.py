"""`--listen`."""

import socket
from contextlib import ExitStack

import httpx
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from logmine.model.events import Heartbeat, Rejection, Source
from logmine.run_report import RunReport
from logmine.service import metrics
from tests.helpers import SAMPLES, listening, run, wait_until
from tests.servers import serving
from tests.simulator.cluster import Agent, App
from tests.simulator.envelopes import render
from tests.simulator.marathon import Marathon

STUCK = SAMPLES / "stuck-app.log"


def samples(text, name):
    families = text_string_to_metric_families(text)
    return {tuple(s.labels.values()): s.value for family in families for s in family.samples if s.name == name}


def scraped(url, name):
    return samples(httpx.get(f"{url}/metrics").text, name)


def test_what_each_command_serves_on_loopback_and_only_to_read(start):
    (_, plain), (_, why) = (listening(start, *command, "--follow", STUCK) for command in ((), ("why",)))
    assert plain.startswith("http://127.0.0.1:")
    for url, statuses in ((plain, [200, 200, 404, 404]), (why, [200] * 4)):
        assert [httpx.get(url + path).status_code for path in ("/metrics", "/healthz", "/", "/why.json")] == statuses
    assert httpx.post(f"{why}/why.json").status_code == 405
    assert wait_until(lambda: httpx.get(f"{why}/why.json").json()["apps"])[0]["app_id"] == "/shop/api"
    wait_until(lambda: scraped(plain, "logmine_events_delivered_total") == {(): 12})


def test_health_follows_the_input_and_names_no_credentials(start):
    reply = [200, {"queue": []}]
    with serving(lambda *_: tuple(reply)) as marathon:
        _, url = listening(start, "-f", marathon.replace("//", "//ops:hunter2@") + "?key=hunter2", "--interval", "0.1")
        wait_until(lambda: scraped(url, "logmine_input_last_read_timestamp_seconds"))
        reply[:] = 503, b"Could not determine the current leader"
        wait_until(lambda: httpx.get(f"{url}/healthz").status_code == 503)
        said = httpx.get(f"{url}/healthz").text
        assert "no leader" in said and "hunter2" not in said + httpx.get(f"{url}/metrics").text
        assert scraped(url, "logmine_input_up") == {(marathon,): 0}
        reply[:] = 200, {"queue": []}
        wait_until(lambda: httpx.get(f"{url}/healthz").text == "ok\n")


def test_health_fails_while_the_broker_does_not_answer(start):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        _, url = listening(start, "-f", STUCK, "--kafka", f"127.0.0.1:{silent.getsockname()[1]}")
        wait_until(lambda: httpx.get(f"{url}/healthz").status_code == 503)
        assert httpx.get(f"{url}/healthz").text.startswith("delivery: waiting for Kafka")
        assert scraped(url, "logmine_events_pending")[()] > 0 == scraped(url, "logmine_events_delivered_total")[()]


def test_stuck_clients_stall_neither_the_reading_nor_other_clients(start, tmp_path):
    marathon = Marathon("1.9.109", [Agent(f"n{number}", cpus=1.0) for number in range(500)])
    marathon.deploy(App("/a", cpus=4.0))
    marathon.run()
    (log := tmp_path / "log").write_bytes(render(marathon.entries))
    _, url = listening(start, "why", "-f", log)
    wait_until(lambda: httpx.get(f"{url}/why.json").json()["apps"])
    with ExitStack() as stack:
        for request in (b"GET /why.json HTTP/1.1\r\n\r\n" * 30, b"GET /met") * 10:
            stack.enter_context(socket.create_connection(("127.0.0.1", httpx.URL(url).port))).sendall(request)
        marathon.entries.clear()
        marathon.run()
        with log.open("ab") as file:
            file.write(render(marathon.entries))
        wait_until(lambda: sum(scraped(url, "logmine_rejections_total").values()) == 1000)


def test_a_port_in_use_and_a_wrong_address_are_clear_errors():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = run("--listen", taken.getsockname()[1], STUCK)
    assert (done.returncode, done.stdout, done.stderr.endswith("Address already in use\n")) == (1, b"", True)
    assert run("--listen", "here", STUCK).returncode == 2


def test_series_are_capped_add_up_and_go_when_their_app_is_long_gone(monkeypatch):
    monkeypatch.setattr(metrics, "MAX_SERIES", 10)
    monkeypatch.setattr(metrics, "_SWEEP_SECONDS", -1)
    kept, keys = metrics.Metrics(RunReport(), list), {"source": Source("-"), "time": "2020-01-01T00:00:00.000Z"}
    kept.add([Rejection(id=str(number), app_id=f"/{number}", **keys) for number in range(50)] * 2)
    series = samples(generate_latest(kept).decode(), "logmine_rejections_total")
    assert (len(series), sum(series.values())) == (10, 50)
    kept.add([Heartbeat(id="h", app_id=None, **{**keys, "time": "2020-01-01T01:00:01.000Z"})])
    assert len(samples(generate_latest(kept).decode(), "logmine_rejections_total")) == 1
