"""An excerpt of a log that is read as well as the log itself."""

import json

import pytest

from tests.helpers import json_lines, run
from tests.simulator import Agent, App, Marathon, render


@pytest.fixture
def logs(tmp_path):
    """A log in which one app waits for 40 minutes and a second joins it, and an excerpt of their first minutes."""
    marathon = Marathon("1.9.109", [Agent("node1", cpus=4)], 1)
    marathon.start()
    marathon.deploy(App("/first", cpus=8))
    marathon.run(2, pause=60)
    start = len(marathon.entries)
    marathon.deploy(App("/second", cpus=8))
    marathon.run(2, pause=60)
    end = len(marathon.entries)
    marathon.run(36, pause=60)
    (tmp_path / "whole").write_bytes(render(marathon.entries))
    (tmp_path / "excerpt").write_bytes(render(marathon.entries[start:end]))
    return tmp_path / "whole", tmp_path / "excerpt"


def causes(*inputs):
    return [(each["cause"], each["seconds"]) for each in json.loads(run("report", "--json", *inputs).stdout)["causes"]]


def test_its_end_is_not_taken_for_the_end_of_the_offers(logs):
    whole, excerpt = logs
    assert [cause for cause, _ in causes(whole)] == ["resources"]
    assert causes(whole, excerpt) == causes(excerpt, whole) == causes(whole)


def test_it_does_not_make_an_archive_forget_when_a_wait_began(logs, tmp_path):
    for log in logs:
        run(log, "--type", "all", "--output-dir", tmp_path / "archive")
    queued = json_lines(run(tmp_path / "archive", "--type", "queued").stdout)
    assert [(each["app_id"], each["start_known"]) for each in queued] == [("/first", True), ("/second", True)]
