"""What `logmine.parse` takes, and what the package exports."""

import json

import pytest

import logmine
from tests.helpers import SAMPLES, facts

LOG, QUEUE = SAMPLES / "stuck-app.log", SAMPLES / "queue.json"


def read(source):
    return facts(event.to_dict() for event in logmine.parse(source, types="all"))


def test_paths_text_lines_documents_and_events_are_all_read():
    log, queue = read(LOG), read(QUEUE)
    assert log and queue
    assert read([LOG, QUEUE]) == read((str(LOG), str(QUEUE))) == read(iter([LOG, str(QUEUE)]))
    assert sorted(map(str, read([LOG, QUEUE]))) == sorted(map(str, log + queue))
    assert read(LOG.read_text()) == read(LOG.read_text().splitlines()) == read(logmine.parse(LOG, types="all")) == log
    document = json.loads(QUEUE.read_text())
    assert read(document) == read(document["queue"]) == read(json.dumps(document)) == queue


@pytest.mark.parametrize(
    ("source", "said"),
    [
        (7, "pass a path or URL"),
        ([7], "pass a path or URL"),
        ({"a": 1}, "unknown kind"),
        (["absent.log"], "No such file"),
        ("x" * 5000, "too long"),
    ],
)
def test_anything_else_says_what_is_wrong(source, said):
    with pytest.raises(logmine.LogmineError, match=said):
        read(source)


def test_explain_refuses_what_are_not_events():
    with pytest.raises(logmine.SettingError, match="takes events"):
        logmine.explain(str(LOG))


def test_the_diagnosis_and_its_parts_are_exported():
    report = logmine.explain(logmine.parse(LOG, types="all"))
    [app] = report.apps
    parts = (report, app, app.fixes[0], app.fixes[0].changes[0], app.agents[0], app.needs)
    assert [type(part) for part in parts] == [getattr(logmine, type(part).__name__) for part in parts]
    assert all(getattr(logmine, name) for name in logmine.__all__)
