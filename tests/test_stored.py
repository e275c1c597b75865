"""What releases 1.0 to 1.2 wrote opens, whole, and resumes."""

import json
import shutil
import zlib
from datetime import timedelta

import jsonschema
import pytest

from logmine.model.events import json_schema
from tests.helpers import ROOT, SAMPLES, Reading, facts, ids, json_lines, run, wait_until, whole_lines
from tests.journals import append_to_journal, needs_journal, path_with_journal
from tests.servers import Yunikorn, serving
from tests.simulator import simulate
from tests.simulator.envelopes import render
from tests.simulator.histories import START, YunikornHistory

STORED = ROOT / "tests" / "stored"


def holds(new, old):
    """A later release can add keys."""
    if isinstance(old, dict):
        return all(holds(new[key], value) for key, value in old.items())
    return len(new) == len(old) and all(map(holds, new, old)) if isinstance(old, list) else new == old


def waiting(source):
    apps = json.loads(run("why", "--json", source).stdout)["apps"]
    return {app["app_id"]: app["cause"] for app in apps if app["state"] == "waiting"}


@pytest.mark.parametrize("name", ["events-1.jsonl", "events-1-of-1.1.jsonl", "events-1-of-1.2.jsonl"])
def test_events_read_back_whole_and_are_explained(name):
    stored = json_lines((STORED / name).read_bytes())
    assert len({event["type"] for event in stored}) >= 7
    assert holds(json_lines(run("--type", "all", "--strict", STORED / name).stdout), stored)
    apps = json.loads(run("why", "--json", STORED / name).stdout)["apps"]
    assert {app["app_id"] for app in apps} >= {event["app_id"] for event in stored if event["type"] != "definition"} - {
        None
    }


@pytest.mark.parametrize("name", ["batch-1", "batch-1-of-1.1"])
def test_a_batch_folder_is_read_and_goes_on_with_a_new_input(tmp_path, name):
    folder = shutil.copytree(STORED / name, tmp_path / "events")
    stored = json_lines(b"".join(part.read_bytes() for part in sorted(folder.glob("part-*"))))
    assert holds(json_lines(run("--type", "all", folder).stdout), stored)
    logs = [f"samples/eras/marathon-{release}.log" for release in ("1.1.7", "1.9.109", "1.6.590")]
    assert run("--type", "all", *logs, "--output-dir", folder, cwd=ROOT).returncode == 0
    now = json_lines(b"".join(part.read_bytes() for part in sorted(folder.glob("part-*"))))
    direct = json_lines(run("--type", "all", *logs, cwd=ROOT).stdout)
    # The old release took the second log, four years on, for a restart of the first one's Marathon. Its events stay.
    by_id = {event["id"]: event for event in now}
    assert len(by_id) == len(now) and by_id.keys() == {*ids(direct), *ids(stored)}
    assert all(by_id[event["id"]] == event for event in direct if event["id"] not in ids(stored))
    assert holds([event for event in now if event["id"] in ids(stored)], stored)


def test_an_archive_of_dumps_that_were_stored_as_differences_is_read_and_goes_on(tmp_path):
    """It holds a Marathon log, four dumps of Kubernetes and three of YuniKorn, in the last of which `api` waits."""
    folder = shutil.copytree(STORED / "batch-2", tmp_path / "events")
    stored = json_lines(b"".join(part.read_bytes() for part in sorted(folder.glob("part-*"))))
    assert holds(json_lines(run("--type", "all", "--strict", folder).stdout), stored)
    assert waiting(folder) == {"/shop/search": "resources", "/shop/proxy": "fixed_port", "api": "queue_quota"}
    idle = YunikornHistory(1, "y", START + timedelta(minutes=20))
    (tmp_path / "idle.json").write_bytes(idle.dump())
    assert run("--type", "all", tmp_path / "idle.json", "--output-dir", folder).returncode == 0
    assert waiting(folder) == {"/shop/search": "resources", "/shop/proxy": "fixed_port"}
    assert holds(json_lines(run("--type", "all", folder).stdout)[: len(stored)], stored)


@pytest.mark.parametrize("name", ["batch-1", "batch-1-of-1.1"])
def test_a_slip_of_type_does_not_bind_an_archive_that_noted_no_filters(tmp_path, name):
    folder, log = shutil.copytree(STORED / name, tmp_path / "events"), SAMPLES / "stuck-app.log"
    assert run(log, "--output-dir", folder).returncode == 2
    assert run("--type", "all", log, "--output-dir", folder).returncode == 0


@pytest.mark.parametrize("name", ["state-1.json", "state-2.json", "state-2-of-1.2.json"])
def test_the_state_of_a_file_resumes(tmp_path, name):
    """It was saved after 29 lines of this sample, then at another path, with two offers open."""
    sample = SAMPLES / "eras" / "marathon-1.6.590.log"
    shutil.copy(STORED / name, tmp_path / "state")
    done = run(sample, "--state", tmp_path / "state", "--type", "all")
    whole = run(sample, "--type", "all").stdout.splitlines()
    rest = [json.loads(line) for line in done.stdout.splitlines()]
    assert 0 < len(rest) < len(whole)
    assert facts(rest) == facts(map(json.loads, whole[-len(rest) :]))


def test_the_state_of_a_server_resumes(tmp_path):
    """It was saved after four records, from another port."""
    server, stored = Yunikorn(), json.loads((STORED / "state-1-server.json").read_text())
    record = {
        "type": 1,
        "referenceID": "etl",
        "timestampNano": 1717236000123456789,
        "message": "Not enough queue quota",
    }
    server.records = [{**record, "objectID": f"k{number}"} for number in range(6)]
    with serving(server) as url:
        [then] = stored["progress"]["servers"]
        progress = json.dumps(stored["progress"]).replace(then, url)
        stored |= {"checksum": zlib.crc32(progress.encode()), "progress": json.loads(progress)}
        (tmp_path / "state").write_text(json.dumps(stored))
        assert [event["ask"] for event in json_lines(run(url, "--state", tmp_path / "state").stdout)] == ["k4", "k5"]


@needs_journal
def test_the_state_of_a_journal_resumes(start, tmp_path):
    """It was saved after the first half of these entries."""
    entries, output = simulate("1.6.590", seed=3, rounds=2).entries, tmp_path / "events"
    append_to_journal(journal := tmp_path / "j.journal", entries)
    shutil.copy(STORED / "state-1-journal.json", tmp_path / "state")
    flags = ("--journal", "marathon", "--type", "all", "--state", tmp_path / "state", "-o", output)
    start(*flags, env=path_with_journal(journal))
    whole = Reading(render(entries)).events
    wait_until(lambda: whole[-1]["id"] in ids(whole_lines(output)))
    rest = whole_lines(output)
    assert len([event for event in whole[: -len(rest)] if event["type"] != "notice"]) == 26
    assert facts(rest) == facts(whole[-len(rest) :])


def test_stored_events_still_follow_the_schema():
    validator = jsonschema.Draft202012Validator(json_schema())
    for event in json_lines((STORED / "events-1.jsonl").read_bytes()):
        validator.validate(event)
