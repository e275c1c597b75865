"""The manual's examples run, and it names every key."""

import doctest
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import chdir, suppress
from pathlib import Path

import httpx
import msgspec
import pytest

import logmine
from logmine.model.diagnosis import Diagnosis
from logmine.model.events import json_schema
from logmine.model.plans import Fit, Headroom
from logmine.model.pods import Manifest
from logmine.model.reasons import CATEGORY
from logmine.model.time import instant
from logmine.model.waits import WaitReport
from logmine.service.alerts import stuck_alert
from tests.brokers import free_port, read_topic
from tests.helpers import ROOT, SAMPLES, json_lines, run, wait_until
from tests.servers import serving

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, language):
    found = re.findall(rf"^```{language}\n(.*?)^```$", text_of(page), re.MULTILINE | re.DOTALL)
    assert found
    return found


WITH_OUTPUT = ("README.md", "docs/incident.md", "docs/kubernetes.md", "docs/planning.md")


@pytest.mark.parametrize(
    "block", [each for page in WITH_OUTPUT for each in blocks(page, "console")], ids=lambda block: block.split("\n")[0]
)
def test_a_command_prints_what_it_shows(block):
    command, _, shown = block.removeprefix("$ ").partition("\n")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "COLUMNS": "80"}
    done = subprocess.run(command, shell=True, cwd=ROOT, env=environment, capture_output=True, encoding="utf-8")
    read = json.loads if shown.startswith("{") else str
    assert (read(done.stdout), done.stderr) == (read(shown), "")


USES = [line for each in blocks("README.md", "sh") if "venv" not in each for line in each.splitlines()]


@pytest.mark.parametrize("line", USES)
def test_each_use_in_the_readme_works(line, broker, topic, tmp_path):
    """The servers, the logs, journalctl and kubectl are stand-ins."""
    log, replies = (
        SAMPLES / "stuck-app.log",
        {"/v2/queue": "queue.json", "/master/slaves": "agents.json", "/v2/apps": "tasks.json"},
    )
    entries = [
        {"MESSAGE": each.partition(": ")[2], "__CURSOR": f"s=1;i={n}"}
        for n, each in enumerate(log.read_text().splitlines())
    ]
    (journal := tmp_path / "journal").write_text("".join(f"{json.dumps(each)}\n" for each in entries))
    for name, path in (("journalctl", journal), ("kubectl", SAMPLES / "kubernetes" / "pending-pod.txt")):
        (tmp_path / name).write_text(f"#!/bin/sh\ncat {path}\ncase $* in *--follow*) exec sleep 60; esac\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "samples").symlink_to(SAMPLES)

    def answer(path, *_):
        server, _, route = path[1:].partition("/")
        is_own = (server == "mesos") == route.startswith("master")
        return (200, (SAMPLES / replies[f"/{route}"]).read_bytes()) if is_own and f"/{route}" in replies else None

    with serving(answer) as url:
        stand_ins = {
            "http://marathon.example:8080": f"{url}/marathon",
            "http://mesos.example:5050": f"{url}/mesos",
            "/var/log/syslog": log,
            "/archive/logs": SAMPLES / "eras",
            "broker:9092": f"{broker} --topic {topic}",
            "9464": (port := free_port()),
        }
        command = re.sub("|".join(stand_ins), lambda found: str(stand_ins[found[0]]), line)
        path = os.pathsep.join(map(str, (tmp_path, Path(sys.executable).parent, os.environ["PATH"])))
        options = {"cwd": tmp_path, "env": {**os.environ, "PATH": path}, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, shell=True, start_new_session=True, **options) as process:
            try:
                if "--listen" in line:
                    wait_until(lambda: "/shop/" in process.stdout.readline())
                    assert "logmine_app_waiting_seconds{" in httpx.get(f"http://127.0.0.1:{port}/metrics").text
                elif "--journal" in line:
                    wait_until(lambda: (tmp_path / "logmine.state").exists() and read_topic(broker, topic))
                else:
                    said = process.communicate()[0] or any(tmp_path.glob("events*"))
                    assert said and process.returncode in ((3, 4) if " fit " in line else (0,))
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)


def test_the_python_in_the_readme_gives_what_it_shows(monkeypatch):
    monkeypatch.chdir(ROOT)
    [block] = blocks("README.md", "pycon")
    failed, attempted = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(block, {}, "README", None, 0))
    assert attempted and not failed


@pytest.mark.program
def test_the_python_examples_pass_mypy(tmp_path):
    api = pytest.importorskip("mypy.api", reason="mypy comes with the lint extra")
    [block], [planning] = blocks("README.md", "pycon"), blocks("docs/planning.md", "python")
    code = "".join(example.source for example in doctest.DocTestParser().get_examples(block)) + planning
    command = ["--strict", "--config-file", os.devnull, "--follow-imports", "silent", "--cache-dir", str(tmp_path)]
    with chdir(ROOT):
        said, _, status = api.run([*command, "-c", code])
    assert status == 0, said


def test_the_planning_example_runs(capsys):
    with chdir(ROOT):
        exec(*blocks("docs/planning.md", "python"))
    assert capsys.readouterr().out.startswith("True [('/shop/checkout', 10)]\n{'cpus': 27.5,")


def test_the_consumer_prints_each_rejection_once(broker, topic):
    logs = [SAMPLES / "stuck-app.log", SAMPLES / "stuck-app.log", SAMPLES / "queue.json"]
    for log in logs:
        run(log, "--type", "all", "--kafka", broker, "--topic", topic)
    expected = [f"{e['app_id']} {e['hostname']} {e['reasons']}\n" for e in json_lines(run(*logs[1:]).stdout)]
    [code] = blocks("docs/live.md", "python")
    code = code.replace("broker:9092", broker).replace("logmine.events", topic)
    consumer = subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True)
    with consumer:
        printed = [consumer.stdout.readline() for _ in expected]
        consumer.kill()
    assert sorted(printed) == sorted(expected)


def keys_of(schema, *leaving_out):
    definitions = {name: each for name, each in schema["$defs"].items() if name not in leaving_out}
    return {key for each in definitions.values() for key in each["properties"]}


def undescribed(names, page):
    return {name for name in names if not re.search(f'[`"]{name}[`"]', text_of(page))}


def test_every_key_and_reason_is_described():
    as_in_marathons_json = ("Resource", "Attribute", "Range", "Reservation", "Disk", "Maintenance", "FunnelStep")
    as_in_kubernetes = ("Expression", "Selector", "NodeTerm", "PodTerm", "Toleration", "HostPort", "PodContainer")
    manifest_keys = keys_of(msgspec.json.schema(Manifest), *as_in_kubernetes)
    assert undescribed(manifest_keys, "docs/kubernetes-events.md") == set()
    event_keys = keys_of(json_schema(), *as_in_marathons_json, *as_in_kubernetes, "Manifest", "PodSpec")
    assert undescribed(undescribed({*event_keys, *CATEGORY}, "docs/events.md"), "docs/kubernetes-events.md") == set()
    why_keys = keys_of(msgspec.json.schema(Diagnosis))
    assert undescribed(why_keys - event_keys, "docs/why.md") == set()
    planning_keys = keys_of(msgspec.json.schema(Fit)) | keys_of(msgspec.json.schema(Headroom))
    assert undescribed(planning_keys - event_keys - why_keys, "docs/planning.md") == set()
    assert undescribed(keys_of(msgspec.json.schema(WaitReport), "Source"), "docs/report.md") == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r'(?:\]\(|src=")(?!https:)([^)"]+)', text_of(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            headings = re.findall("^#+ (.*)", text_of(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], link


def test_the_incident_starts_from_the_alert_that_is_sent():
    [app] = logmine.explain(logmine.parse(SAMPLES / "stuck-app.log", types="all", timezone="UTC")).apps
    app.cluster = "production"
    sent = stuck_alert(app, "production", "https://logmine.example/", instant(app.waiting_since)).annotations
    [shown] = blocks("docs/incident.md", "text")
    pattern = ".*".join(re.escape(" ".join(part.split())) for part in shown.split("…"))
    assert re.fullmatch(pattern, " ".join(f"{sent['summary']} {sent['description']}".split()))


@pytest.mark.skipif(not shutil.which("amtool"), reason="needs Debian's prometheus-alertmanager package")
@pytest.mark.parametrize(("group", "receiver"), [("/shop", "shop"), ("/shop/eu", "shop"), ("/shopping", "platform")])
def test_alertmanager_routes_by_the_manuals_configuration(group, receiver, tmp_path):
    (config := tmp_path / "config.yml").write_text(*blocks("docs/alerts.md", "yaml"))
    routed = subprocess.check_output(
        ["amtool", "config", "routes", "test", f"--config.file={config}", f"group={group}"]
    )
    assert routed.decode().strip() == receiver
