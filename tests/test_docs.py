"""The manual's examples run, and it names every key."""

import doctest
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from logmine.events import json_schema
from logmine.reasons import CATEGORY
from logmine.why.model import Diagnosis
from tests.helpers import ROOT, SAMPLES, json_lines, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, language):
    found = re.findall(rf"^```{language}\n(.*?)^```$", text_of(page), re.MULTILINE | re.DOTALL)
    assert found
    return found


@pytest.mark.parametrize("block", blocks("README.md", "console"), ids=lambda block: block.split("\n")[0])
def test_a_command_in_the_readme_prints_what_it_shows(block):
    command, _, shown = block.removeprefix("$ ").partition("\n")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "COLUMNS": "80"}
    done = subprocess.run(command, shell=True, cwd=ROOT, env=environment, capture_output=True, encoding="utf-8")
    read = json.loads if shown.startswith("{") else str
    assert (read(done.stdout), done.stderr) == (read(shown), "")


def test_the_python_in_the_readme_gives_what_it_shows(monkeypatch):
    monkeypatch.chdir(ROOT)
    [block] = blocks("README.md", "pycon")
    failed, attempted = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(block, {}, "README", None, 0))
    assert attempted and not failed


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
    event_keys = keys_of(json_schema(), *as_in_marathons_json)
    assert undescribed({*event_keys, *CATEGORY}, "docs/events.md") == set()
    assert undescribed(keys_of(msgspec.json.schema(Diagnosis)) - event_keys, "docs/why.md") == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r'(?:\]\(|src=")(?!https:)([^)"]+)', text_of(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            headings = re.findall("^#+ (.*)", text_of(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], link
