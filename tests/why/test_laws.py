"""The laws of answers, on seeded histories of each scheduler. docs/architecture.md states them."""

import json
import random
from datetime import datetime, timedelta
from functools import partial

import pytest

from tests.helpers import json_lines, run
from tests.simulator.histories import HISTORIES, START, KubernetesHistory, MarathonHistory, YunikornHistory, saved

OLD_MARATHONS = {release: partial(MarathonHistory, release=release) for release in ("1.1.7", "1.6.590")}
KINDS = HISTORIES | OLD_MARATHONS
STEPS = 12
EAST = ("--cluster", "east")


@pytest.fixture(params=[(kind, seed) for kind in KINDS for seed in (1, 2)], ids=lambda each: f"{each[0]}-{each[1]}")
def case(request, tmp_path):
    """A history that ends with an app waiting, and its files."""
    kind, seed = request.param
    history = KINDS[kind](seed)
    paths = saved(history, tmp_path, STEPS)
    while not history.waiting:
        paths += saved(history, tmp_path, 1, f"more{len(paths)}")
    return history, paths


def ask(command, *args):
    return json.loads(run(command, "--json", *args).stdout)


def without_sources(value):
    if isinstance(value, dict):
        return {key: without_sources(each) for key, each in value.items() if key not in ("source", "sources")}
    return list(map(without_sources, value)) if isinstance(value, list) else value


def answers(*args):
    """All that `why` and `report` say of the cluster `east`."""
    apps, waits = ask("why", *args)["apps"], ask("report", *args)["waits"]
    return without_sources([[each for each in found if each["cluster"] == "east"] for found in (apps, waits)])


def save_events(path, *args):
    assert run("--type", "all", "-o", path, *args).returncode == 0
    return path


def gate(*args, stdin=b""):
    return run("why", "--fail-after", "10m", *args, stdin=stdin).returncode


def test_the_waits_are_the_true_ones_with_one_cause_in_why_and_report(case):
    history, paths = case
    apps, waits = answers(*EAST, *paths)
    waiting = {app["app_id"]: app for app in apps if app["state"] == "waiting" and app["app_id"]}
    assert waiting.keys() == history.waiting.keys()
    for name, (start, cause) in history.waiting.items():
        assert waiting[name]["waited_seconds"] == pytest.approx((history.now - start).total_seconds(), abs=6)
        assert waiting[name]["cause"] == cause
    assert {wait["app_id"]: wait["cause"] for wait in waits if wait["outcome"] == "waiting"} == {
        name: app["cause"] for name, app in waiting.items()
    }


def test_why_at_a_time_answers_as_the_input_up_to_then_does(case):
    _, paths = case
    then = ask("why", *paths[:6])
    again = ask("why", "--at", then["as_of"], *paths)
    keys = "app_id", "cause", "waited_seconds"
    stuck = [
        [[app[key] for key in keys] for app in each["apps"] if app["state"] == "waiting"] for each in (then, again)
    ]
    assert stuck[0] == stuck[1]


def test_an_input_its_saved_events_and_its_archive_agree(case, tmp_path):
    _, paths = case
    run("--type", "all", *EAST, *paths, "--output-dir", tmp_path / "archive")
    expected = answers(*EAST, *paths)
    assert answers(save_events(tmp_path / "events.jsonl", *EAST, *paths)) == expected
    assert answers(tmp_path / "archive") == expected


def test_an_input_given_twice_or_in_another_order_changes_nothing(case, tmp_path):
    history, paths = case
    halves = [save_events(tmp_path / f"{at}.jsonl", *EAST, *paths[at : at + 6]) for at in range(0, len(paths), 6)]
    whole = save_events(tmp_path / "whole.jsonl", *EAST, *paths)
    assert answers(whole, whole) == answers(whole)
    assert answers(*reversed(halves)) == answers(*halves)
    if history.suffix == "json":
        assert answers(*EAST, *history.rng.sample(paths, len(paths))) == answers(whole)


def test_where_a_file_of_events_is_cut_changes_nothing(case, tmp_path):
    history, paths = case
    whole = save_events(tmp_path / "whole.jsonl", *EAST, *paths)
    lines = whole.read_bytes().splitlines(keepends=True)
    cut = history.rng.randrange(len(lines))
    (tmp_path / "a.jsonl").write_bytes(b"".join(lines[:cut]))
    (tmp_path / "b.jsonl").write_bytes(b"".join(lines[cut:]))
    assert answers(tmp_path / "a.jsonl", tmp_path / "b.jsonl") == answers(whole)


@pytest.mark.parametrize("other", HISTORIES)
def test_another_cluster_changes_nothing(case, other, tmp_path):
    _, paths = case
    east = save_events(tmp_path / "east.jsonl", *EAST, *paths)
    neighbour = saved(HISTORIES[other](7, "w", START + timedelta(days=2)), tmp_path, 3, "west")
    west = save_events(tmp_path / "west.jsonl", "--cluster", "west", *neighbour)
    assert answers(east, west) == answers(east)


@pytest.mark.parametrize("kind", [KubernetesHistory, YunikornHistory])
def test_dumps_of_two_clusters_stay_apart_without_names(kind, tmp_path):
    first, later = kind(1), kind(2, "w", START + timedelta(days=2))
    paths = saved(first, tmp_path, STEPS) + saved(later, tmp_path, STEPS, "later")
    waiting = [app["app_id"] for app in ask("why", *paths)["apps"] if app["state"] == "waiting"]
    assert first.waiting and sorted(waiting) == sorted([*first.waiting, *later.waiting])


def test_filters_only_choose_what_is_shown(case):
    history, paths = case
    name = min(history.waiting)
    everything, one = ask("why", *paths), ask("why", "--app", name, *paths)
    assert [app for app in one["apps"] if app["app_id"]] == [app for app in everything["apps"] if app["app_id"] == name]
    assert all(queue in everything["queues"] for queue in one["queues"])
    everything, one = ask("report", *paths), ask("report", "--app", name, *paths)
    assert one["waits"] == [wait for wait in everything["waits"] if wait["app_id"] == name]
    assert one["gaps"] == everything["gaps"]


@pytest.mark.parametrize("release", ["0.10.1", "1.1.7", "1.6.590", "1.9.109"])
@pytest.mark.parametrize("seed", [1, 2])
def test_a_hole_in_a_log_is_no_cause_and_no_waiting_time(release, seed, tmp_path):
    paths = saved(MarathonHistory(seed, release=release), tmp_path, 20)
    holed = [*paths[:5], *paths[15:]]
    whole, report = ask("report", *paths), ask("report", *holed)
    [gap] = report["gaps"]
    since, start, end, until = map(datetime.fromisoformat, (report["since"], gap["start"], gap["end"], report["until"]))
    assert {wait["cause"] for wait in report["waits"]} <= {wait["cause"] for wait in whole["waits"]} | {"unknown"}
    assert max(app["seconds"] for app in report["apps"]) <= ((start - since) + (until - end)).total_seconds() + 0.01
    inside = ask("why", "--at", (start + (end - start) / 2).isoformat(), *holed)
    assert "has a gap" in " ".join(inside["cannot_tell"])
    assert "no_offers" not in {app["cause"] for app in inside["apps"]}


@pytest.mark.parametrize("kind", [KubernetesHistory, YunikornHistory])
@pytest.mark.parametrize("seed", [1, 2])
def test_a_wait_that_a_dump_states_needs_no_dumps_before_it(kind, seed, tmp_path):
    history = kind(seed)
    paths = saved(history, tmp_path, STEPS)
    whole, holed = (ask("report", *each)["waits"] for each in (paths, [paths[0], paths[-1]]))
    still_open = [
        {(wait["app_id"], wait["start"], wait["seconds"]) for wait in waits if wait["outcome"] == "waiting"}
        for waits in (whole, holed)
    ]
    assert still_open[0] == still_open[1] and len(still_open[0]) == len(history.waiting)


def stuck_history(kind, seed):
    """A history in which an app has waited for more than ten minutes, and all that it has saved."""
    history, saved_so_far = kind(seed), []
    while not history.overdue(11):
        history.step()
        saved_so_far.append(history.dump())
    return history, saved_so_far


@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize(
    ("kind", "parts"),
    [(KubernetesHistory, ("Node", "Pod", "Deployment")), (YunikornHistory, ("nodes", "queues", "applications"))],
)
def test_a_dump_that_is_cut_or_lacks_a_kind_is_no_all_clear(kind, parts, seed):
    history, [*_, dump] = stuck_history(kind, seed)
    assert gate(stdin=dump) == 3
    assert 0 not in {gate(stdin=history.dump(without=part)) for part in parts}
    assert 0 not in {gate(stdin=dump[: history.rng.randrange(1, len(dump))]) for _ in range(4)}
    events = run("--type", "all", stdin=dump).stdout.splitlines(keepends=True)
    assert 0 not in {gate(stdin=b"".join(events[:end])) for end in range(len(events))}
    for dropped in {event["type"] for event in json_lines(b"".join(events))}:
        assert gate(stdin=b"".join(line for line in events if json.loads(line)["type"] != dropped)) != 0, dropped


@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize("release", ["1.1.7", "1.6.590", "1.9.109"])
def test_a_log_that_is_cut_is_an_all_clear_only_if_all_was_well_at_its_end(release, seed):
    history, logs = stuck_history(partial(MarathonHistory, release=release), seed)
    log, rng = b"".join(logs), random.Random(seed)
    assert gate(stdin=log) == 3
    began = min(start for start, _ in history.waiting.values())
    for _ in range(6):
        done = run("why", "--json", "--fail-after", "10m", stdin=log[: rng.randrange(len(log) // 2, len(log))])
        ends_at = datetime.fromisoformat(json.loads(done.stdout)["as_of"])
        assert done.returncode != 0 or ends_at - began <= timedelta(minutes=10, seconds=1)
    # Without its start, the log cannot show that the wait is short.
    assert 0 not in {gate(stdin=log[rng.randrange(len(log) // 2, len(log)) :]) for _ in range(6)}
    events = run("--type", "all", stdin=log).stdout.splitlines(keepends=True)
    for dropped in {event["type"] for event in json_lines(b"".join(events))}:
        assert gate(stdin=b"".join(line for line in events if json.loads(line)["type"] != dropped)) != 0, dropped


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_healthy_cluster_that_is_read_whole_is_an_all_clear(kind, seed, tmp_path):
    history = KINDS[kind](seed)
    paths = saved(history, tmp_path, 3)
    while history.waiting:
        paths += saved(history, tmp_path, 1, f"more{len(paths):03}")
    assert gate(*paths) == 0
    if history.suffix == "json":
        assert gate(paths[-1]) == 0
