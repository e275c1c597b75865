"""JSON below a log is not read, and that is said."""

import json

import pytest

from tests.helpers import SAMPLES, Reading, run
from tests.simulator import Agent, App, Marathon, render

REPLIES = {name: json.loads((SAMPLES / name).read_text()) for name in ("queue.json", "agents.json", "tasks.json")}
REPLIES["a dump"] = json.loads((SAMPLES / "yunikorn" / "taint.json").read_text())
REPLIES["a list of applications"] = [{"applicationID": "etl", "applicationState": "Accepted"}]
REPLIES["dcos marathon debug list"] = [{"app": {"id": "/web"}, "count": 1}]


def all_clear():
    marathon = Marathon("1.9.109", [Agent("n1", cpus=4.0)])
    marathon.start()
    marathon.deploy(App("/web", cpus=1.0))
    marathon.run(2)
    return render(marathon.entries)


@pytest.mark.parametrize("indent", [None, 2, 4])
@pytest.mark.parametrize("name", REPLIES)
def test_a_reply_is_named_once_with_its_line_wherever_the_reads_end(name, indent):
    log, reply = all_clear(), json.dumps(REPLIES[name], indent=indent).encode() + b"\n"
    data, line = log + reply * 2, log.count(b"\n") + 1
    for reading in (Reading(data), Reading(*data.splitlines(keepends=True))):
        assert reading.warnings == [f"test:{line}: JSON that follows a log is not read; give it as an input of its own"]
        assert [each["source"]["line"] for each in reading.of("notice") if each["what"] == "incomplete"] == [line]


def test_it_gives_no_all_clear():
    below = ((SAMPLES / "queue.json").read_bytes(), run(SAMPLES / "stuck-app.log").stdout, b'{"level":"info"}\n', b"")
    assert [run("why", "--fail-after", "1m", stdin=all_clear() + each).returncode for each in below] == [4, 4, 0, 0]
