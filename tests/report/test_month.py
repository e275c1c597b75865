"""A simulated month, whose waits are known."""

import csv
import io
import json
from collections import Counter
from datetime import datetime, timedelta
from functools import cache

import pytest

import logmine
from tests.helpers import run
from tests.simulator import Agent, App, Marathon, render
from tests.simulator.month import START, Month


@cache
def month(release, days=4):
    """Most tests take a month's waits in a few days, which is quicker."""
    simulated = Month(release, days=days)
    return simulated, render(simulated.marathon.entries)


def report(*args, stdin=b""):
    done = run("report", "--json", *args, stdin=stdin)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def of(entries, **keys):
    return logmine.report(render(entries), timezone="UTC", **keys).to_dict()


def assert_true(found, simulated, since=START, until=None):
    until = until or simulated.marathon.now
    truth = [each for each in simulated.waits if each.start < until and (each.end or until) > since]
    assert len(truth) > 20
    assert [(each["app_id"], each["cause"], each["outcome"]) for each in found["waits"]] == [
        (each.app, each.cause, each.outcome) for each in truth
    ]
    lengths = [(min(each.end or until, until) - max(each.start, since)).total_seconds() for each in truth]
    assert [each["seconds"] for each in found["waits"]] == pytest.approx(lengths, abs=0.1)
    for ranking in ("apps", "causes", "days"):
        assert sum(each["seconds"] for each in found[ranking]) == pytest.approx(sum(lengths), abs=5)


@pytest.mark.parametrize(
    ("release", "days"), [("0.15.3", 4), ("1.1.7", 4), ("1.4.13", 4), ("1.6.590", 4), ("1.9.109", 30)]
)
def test_every_wait_has_its_length_and_cause(release, days):
    simulated, log = month(release, days)
    found = report(stdin=log)
    assert_true(found, simulated)
    assert (found["gaps"], len(found["days"])) == ([], days)
    assert {each["hostname"]: each["rejections"] for each in found["hosts"]} == Counter(
        each.host for each in simulated.marathon.truth
    )


@pytest.mark.parametrize("release", ["1.6.590", "1.9.109"])
def test_a_period_cuts_the_waits_at_its_ends(release):
    simulated, log = month(release)
    long = [each for each in simulated.waits if each.end and each.end - each.start > timedelta(hours=5)]
    since, until = long[2].start + timedelta(hours=1), long[-3].start + timedelta(hours=2)
    found = report("--since", since.isoformat(), "--until", until.isoformat(), stdin=log)
    assert_true(found, simulated, since, until)
    assert sum(each["rejections"] for each in found["hosts"]) == sum(
        since <= each.time <= until for each in simulated.marathon.truth
    )


@pytest.mark.parametrize("release", ["1.6.590", "1.9.109"])
def test_jobs_saved_events_and_parts_in_any_order_give_the_same(release, tmp_path):
    simulated, log = month(release)
    (path := tmp_path / "log").write_bytes(log)
    expected = report(path, "--jobs", 1)
    assert report(path, "--jobs", 2) == expected
    lines = run("--type", "all", path).stdout.splitlines(keepends=True)
    assert report(stdin=b"".join(lines)) == expected
    run("--type", "all", path, "--output-dir", tmp_path / "parts")
    assert report(tmp_path / "parts") == expected
    half = len(lines) // 2
    assert_true(report(stdin=b"".join(lines[half:] + lines[:half])), simulated)
    assert report(stdin=b"".join(lines + lines))["hosts"] == expected["hosts"]


def test_rejections_alone_give_each_wait_from_its_first_to_its_last():
    simulated, log = month("1.9.109")
    found = report(stdin=run(stdin=log).stdout)
    assert "only rejections" in found["notes"][0] and found["gaps"]
    assert Counter((each["app_id"], each["cause"]) for each in found["waits"]).keys() == {
        (each.app, each.cause) for each in simulated.waits
    }
    assert len(simulated.waits) - 3 <= len(found["waits"]) <= len(simulated.waits)
    assert not any(each["start_known"] for each in found["waits"])


def test_missing_days_are_a_gap_and_end_the_wait_that_was_open():
    simulated, _ = month("1.9.109", 30)
    cut = next(each for each in simulated.waits if each.end - each.start > timedelta(hours=5))
    start, end = cut.start + timedelta(hours=1), cut.start + timedelta(days=3)
    found = of([each for each in simulated.marathon.entries if not start < each.time < end], until="2016-06-03T00:00Z")
    times = [[datetime.fromisoformat(gap[key]) for key in ("start", "end")] for gap in found["gaps"]]
    assert len(times) == 2 and abs(times[0][0] - start) < timedelta(minutes=5) > abs(times[0][1] - end)
    assert found["gaps"][1]["end"] == "2016-06-03T00:00:00.000Z"
    days = {each["date"]: each["gap_seconds"] for each in found["days"]}
    assert f"{start + timedelta(days=1):%F}" not in days and days[f"{start:%F}"] > 0 and "2016-06-02" not in days
    wait = next(each for each in found["waits"] if each["start"].startswith(f"{cut.start:%FT%H:%M}"))
    assert (wait["outcome"], wait["cause"], wait["seconds"]) == ("unknown", cut.cause, pytest.approx(3600, abs=300))


def test_the_waits_as_csv(tmp_path):
    simulated, log = month("1.9.109")
    for _ in range(2):
        assert run("report", "-o", tmp_path / "waits.csv", stdin=log).returncode == 0
    rows = list(csv.DictReader(io.StringIO((tmp_path / "waits.csv").read_text())))
    assert [(row["app_id"], row["cause"]) for row in rows] == [(each.app, each.cause) for each in simulated.waits]


def incident(release):
    marathon = Marathon(release, [Agent(f"n{n}", cpus=4.0, attributes={"rack": "r1"}) for n in range(3)])
    marathon.start()
    marathon.deploy(app := App("/api", cpus=1.0, constraints=(("rack", "CLUSTER", "moon"),)))
    marathon.run(5, pause=60)
    app.constraints, app.cpus = (), 8.0
    marathon.run(20, pause=60)
    marathon.lose_leadership()
    marathon.wait(5)
    marathon.host, marathon.pid = "master2", 934
    marathon.start()
    marathon.deploy(app)
    marathon.run(3, pause=60)
    app.cpus = 2.0
    marathon.run()
    marathon.crash(app)
    return marathon


@pytest.mark.parametrize("release", ["1.1.7", "1.9.109"])
def test_the_timeline_has_each_change_with_its_line(release):
    log = render(incident(release).entries)
    found = report("--app", "/api", stdin=log)
    [wait] = found["waits"]
    assert (wait["cause"], wait["outcome"], round(wait["seconds"])) == ("resources", "placed", 28 * 60 + 10)
    steps = [(each["what"], each["detail"].partition(":")[0]) for each in found["timeline"]]
    expected = [
        ("queued", "1 instance"),
        ("cause", "constraint"),
        ("cause", "resources"),
        ("leader", "Marathon lost its leadership"),
        ("leader", "master2 was elected"),
        ("backoff", "for 1m 30s"),
    ]
    assert [step for step in dict.fromkeys(steps) if step in expected] == expected
    assert ("definition", "cpus 1 → 8") in steps or release != "1.1.7"
    lines = log.decode().splitlines()
    at = {
        each["detail"].partition(":")[0] or each["what"]: lines[each["source"]["line"] - 1]
        for each in found["timeline"]
    }
    assert "cpus NOT SATISFIED (8.0 > 4.0)" in at["resources"] and "Increasing delay" in at["for 1m 30s"]
    assert "Timeline of /api" in run("report", "--app", "/api", stdin=log).stdout.decode()


def test_a_wait_without_offers_has_that_cause():
    marathon = Marathon("1.9.109", [Agent("n1", cpus=1.0)])
    marathon.start()
    marathon.deploy(App("/a", cpus=2.0))
    marathon.run(2)
    for _ in range(30):
        marathon.wait(120)
        marathon.request()
    assert [(each["cause"], each["end"]) for each in of(marathon.entries)["waits"]] == [("no_offers", None)]
