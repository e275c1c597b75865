"""`why --alertmanager`, with a real Alertmanager."""

import json
import socket
import subprocess
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import httpx
import pytest

from logmine.cli.alerts import _name_of_inputs
from tests.helpers import LOGMINE, listening, logmine_with, run, wait_until
from tests.replies import HOSTILE, offer, queue
from tests.servers import serving
from tests.service.alertmanager import needs_alertmanager
from tests.simulator import Agent, App, Marathon, render

STUCK, BLIND = {"alertname": "AppStuck"}, {"alertname": "LogmineBlind"}
EAGER = logmine_with("logmine.service.alertmanager", "RESEND_SECONDS", 0.3)


class Log:
    """A log in which /shop/api has waited for twelve minutes, and /shop/new for two."""

    def __init__(self, path):
        self.path = path
        self.marathon = Marathon("1.9.109", [Agent("n1", cpus=3.0)], start=datetime.now(UTC) - timedelta(minutes=13))
        self.marathon.start()
        self.marathon.deploy(App("/shop/api", cpus=4.0))
        self.marathon.run(10, pause=60)
        self.marathon.deploy(App("/shop/new", cpus=9.0))
        self.marathon.run(2, pause=60)
        self.write()

    def write(self):
        with self.path.open("ab") as file:
            file.write(render(self.marathon.entries))
        self.marathon.entries.clear()

    def place(self):
        self.marathon.waiting[0].cpus = 3.0
        self.marathon.run()
        self.write()


@pytest.fixture
def log(tmp_path):
    return Log(tmp_path / "log")


@pytest.fixture
def watch(start, alertmanager):
    def start_watching(*args, program=LOGMINE):
        return listening(start, "why", "--follow", "--alertmanager", alertmanager.url, *args, program=program)

    return start_watching


def has_answered_again(url):
    """Waits for a few more answers, by which time an alert would have been sent."""
    with_apps = set()
    wait_until(lambda: with_apps.add(httpx.get(f"{url}/why.json").json()["as_of"]) or len(with_apps) > 3)


@needs_alertmanager
def test_an_alert_arrives_with_its_answer_and_resolves_when_the_app_is_placed(alertmanager, watch, log):
    _, url = watch(log.path, "--cluster", "prod")
    [alert] = wait_until(lambda: alertmanager.heard("firing"))
    names = {"cluster": "prod", "scheduler": "marathon", "app": "/shop/api", "group": "/shop"}
    assert alert["labels"] == {**STUCK, **names, "severity": "critical", "source": "logmine"}
    wait_until(lambda: httpx.get(f"{url}/why.json").json()["apps"][0]["fixes"])
    app, said = httpx.get(f"{url}/why.json").json()["apps"][0], alert["annotations"]
    assert (said["cause"], said["verdict"], said["command"]) == (
        "resources",
        app["verdict"],
        app["fixes"][0]["command"],
    )
    assert said["fix"].startswith("cpus 4 → 3 (starts 1 of 1") and said["command"] in said["description"]
    assert said["link"] == alert["generatorURL"] == f"{url}/#app:prod:/shop/api"
    assert 'id="app:prod:/shop/api"' in httpx.get(url).text
    log.place()
    wait_until(lambda: alertmanager.heard("resolved", app="/shop/api"))
    assert alertmanager.firing() == []


@needs_alertmanager
def test_neither_a_lost_input_nor_a_restart_resolves_it(alertmanager, watch, log):
    flags = log.path, "--app", "/shop/api", "--alert-after", "1s"
    process, _ = watch(*flags)
    wait_until(lambda: alertmanager.heard("firing", **STUCK))
    log.path.rename(away := log.path.with_name("away"))
    [blind] = wait_until(lambda: alertmanager.heard("firing", **BLIND))
    assert "does not exist" in blind["annotations"]["description"]
    wait_until(lambda: "not confirmed since" in alertmanager.firing(**STUCK)[0]["annotations"]["summary"])
    process.terminate()
    process.wait()
    # The next run begins with a new log, which does not mention the app.
    log.marathon.log("INFO", "Starting scheduler actor", "mesosphere.marathon.MarathonSchedulerActor")
    log.write()
    process, url = watch(*flags)
    wait_until(lambda: alertmanager.heard("resolved", **BLIND))
    has_answered_again(url)
    assert len(alertmanager.firing(**STUCK)) == 1 and not alertmanager.heard("resolved", **STUCK)
    process.kill()
    away.rename(log.path)
    log.place()
    watch(*flags)
    wait_until(lambda: alertmanager.heard("resolved", **STUCK))


@needs_alertmanager
def test_a_queue_that_lacks_the_app_resolves_an_earlier_runs_alert_and_no_other_clusters(alertmanager, watch):
    replies = {name: queue(offer("n1", "InsufficientCpus", cpus=1)) for name in ("east", "west")}
    with serving(lambda path, *_: (200, replies[path.split("/")[1]])) as url:
        inputs = {name: f"{url}/{name}/v2/queue" for name in replies}
        runs = [watch(each)[0] for each in inputs.values()]
        wait_until(lambda: len(alertmanager.firing(**STUCK)) == 2)
        for process in runs:
            process.kill()
        replies["east"] = {"queue": []}
        _, own = watch(inputs["east"])
        wait_until(lambda: alertmanager.heard("resolved", cluster=inputs["east"]))
        has_answered_again(own)
        assert [each["labels"]["cluster"] for each in alertmanager.firing()] == [inputs["west"]]


@needs_alertmanager
def test_an_alertmanager_that_was_down_or_has_forgotten_gets_the_alerts(alertmanager, watch, log):
    alertmanager.stop()
    _, url = watch(log.path, program=EAGER)
    wait_until(lambda: "alerts: " in httpx.get(f"{url}/healthz").text and httpx.get(f"{url}/why.json").json()["apps"])
    assert f'logmine_alertmanager_up{{alertmanager="{alertmanager.url}"}} 0.0' in httpx.get(f"{url}/metrics").text
    for _ in range(2):
        alertmanager.start()
        wait_until(lambda: alertmanager.firing(app="/shop/api"))
        wait_until(lambda: httpx.get(f"{url}/healthz").status_code == 200)
        alertmanager.stop()


@needs_alertmanager
def test_odd_text_in_a_name_stays_text(alertmanager, watch):
    name = f'/a{HOSTILE}{{{{ .Labels }}}}"\n$(true)'
    reply = [queue(offer("n1", "InsufficientCpus", cpus=1), id=name)]
    with serving(lambda *_: (200, reply[0])) as url:
        process, own = watch(f"{url}/v2/queue")
        [alert] = wait_until(lambda: alertmanager.heard("firing"))
        assert alert["labels"]["app"] == name.replace("\x1b", "\\x1b").replace("\u202e", "\\u202e").replace("\n", "\\n")
        assert all(text.isprintable() for key, text in alert["annotations"].items() if key != "description")
        assert f'id="{alert["generatorURL"].partition("#")[2]}"' in httpx.get(own).text
        process.kill()
        reply[0] = {"queue": []}
        watch(f"{url}/v2/queue")
        wait_until(lambda: alertmanager.heard("resolved", app=alert["labels"]["app"]))


@needs_alertmanager
def test_a_pipe_that_ends_is_blindness(alertmanager, start, log):
    flags = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
    process = start("why", "--follow", "--alertmanager", alertmanager.url, **flags)
    process.stdin.write(log.path.read_bytes())
    process.stdin.flush()
    wait_until(lambda: alertmanager.firing(**STUCK))
    process.stdin.close()
    process.wait()
    assert {each["labels"]["alertname"] for each in alertmanager.firing()} == {"AppStuck", "LogmineBlind"}


@needs_alertmanager
def test_a_start_that_fails_sends_nothing(alertmanager, log):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = run("why", "--follow", log.path, "--alertmanager", alertmanager.url, "--listen", taken.getsockname()[1])
    assert (done.returncode, alertmanager.firing()) == (1, [])


@needs_alertmanager
def test_the_label_does_not_depend_on_which_of_two_masters_answers(alertmanager, watch):
    up = {"one": False, "two": True}
    stuck = queue(offer("n1", "InsufficientCpus", cpus=1))
    with serving(lambda path, *_: (200, stuck) if up[path.split("/")[1]] else (503, b"")) as url:
        _, own = watch(*(f"{url}/{name}/v2/queue" for name in up), "--interval", 0.2)
        wait_until(lambda: alertmanager.firing(**STUCK))
        up["one"] = True
        wait_until(lambda: httpx.get(f"{own}/healthz").is_success)
        has_answered_again(own)
        assert [each["labels"]["cluster"] for each in alertmanager.firing(**STUCK)] == [f"{url}/one/v2/queue"]


def test_an_alertmanager_that_hangs_holds_nothing_up_and_its_password_is_not_shown(start, log):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"http://ops:hunter2@127.0.0.1:{silent.getsockname()[1]}"
        process, url = listening(start, "why", "--follow", log.path, "--alertmanager", address)
        wait_until(lambda: httpx.get(f"{url}/why.json").json()["apps"])
        log.place()
        wait_until(lambda: "placed" in {app["state"] for app in httpx.get(f"{url}/why.json").json()["apps"]})
    wait_until(lambda: "alerts: " in httpx.get(f"{url}/healthz").text)
    said = json.dumps([httpx.get(f"{url}/{each}").text for each in ("healthz", "metrics", "")])
    process.terminate()
    said += process.stderr.read().decode()
    assert "alerts are not delivered" in said and "hunter2" not in said


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (("--alertmanager", "http://127.0.0.1:9"), "needs --follow or --journal"),
        (("--follow", "--alert-after", "5m"), "--alert-after needs --alertmanager"),
        (("--follow", "--alertmanager", "localhost:9"), "takes a URL"),
        (("--follow", "--alertmanager", "http://127.0.0..1:9"), "takes a URL"),
        (("--follow", "--alertmanager", "http://localhost:9/abc@127.0.0.1"), "in the password as %2F"),
        (("--follow", "--alertmanager", "http://u:p@127.0.0.1/abc@127.0.0.1"), "in the password as %2F"),
        (("--follow", "--alertmanager", "http://127.0.0.1:9", "--external-url", "javascript:x"), "takes a URL"),
    ],
)
def test_wrong_usage_is_named(flags, said, log):
    done = run("why", *flags, log.path)
    assert (done.returncode, said in done.stderr) == (2, True)


@pytest.mark.parametrize("url", ["http://ops:se@cret@m1:8080/", "http://m1:8080/?user=ops@corp&token=secret"])
def test_the_label_of_a_cluster_has_no_login_or_query(url):
    assert _name_of_inputs(SimpleNamespace(names=[url])) == "http://m1:8080/"


def test_the_variable_of_a_service_does_not_disturb_a_single_answer(log):
    done = run("why", log.path, env={"LOGMINE_ALERTMANAGER": "http://127.0.0.1:9"})
    assert (done.returncode, "alerts" in done.stderr) == (0, False)
