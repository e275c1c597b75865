"""The answer does not depend on the order in which inputs are given."""

import random
from itertools import pairwise, permutations

import pytest

import logmine
from tests.helpers import run
from tests.replies import offer, queue
from tests.simulator import Agent, App, Marathon, render
from tests.simulator.api import saved

RELEASES = ["1.1.7", "1.6.590", "1.9.109"]


def placed_then_stuck(release, deployments=1):
    """Two logs. In the first /a is placed at once, and in the second, days later, it waits for over 20 minutes."""
    marathon = Marathon(release, [Agent("a", cpus=3, mem=10**6)], seed=1)
    marathon.start()
    for _ in range(deployments):
        marathon.deploy(App("/a", cpus=0.001, mem=1))
        marathon.run()
    earlier = render(marathon.entries)
    marathon.entries.clear()
    marathon.wait(3 * 86400)
    marathon.deploy(App("/a", cpus=4, mem=100))
    marathon.run(rounds=11, pause=120)
    return earlier, render(marathon.entries)


def waits_of(events):
    return {
        app.app_id: (app.state, app.waiting_since, app.waits, app.wait_stats) for app in logmine.explain(events).apps
    }


@pytest.mark.parametrize("release", RELEASES)
def test_an_earlier_log_that_comes_last_is_no_all_clear(release, tmp_path):
    earlier, later = placed_then_stuck(release)
    (tmp_path / "master1").write_bytes(later)
    (tmp_path / "master2").write_bytes(earlier)
    assert run("why", "--fail-after", "20m", tmp_path / "master1", tmp_path / "master2").returncode == 3
    assert run("why", "--fail-after", "20m", stdin=later + earlier).returncode == 3


@pytest.mark.parametrize("release", RELEASES)
def test_pieces_of_a_log_in_any_order_give_the_same_waits(release):
    events = list(logmine.parse(b"".join(placed_then_stuck(release, 5)), types="all", timezone="UTC"))
    expected = waits_of(events)
    assert (expected["/a"][0], len(expected["/a"][2])) == ("waiting", 6)
    starts = [at for at in range(1, len(events)) if events[at].time > max(each.time for each in events[:at])]
    for seed in range(5):
        cuts = [0, *sorted(random.Random(seed).sample(starts, 3)), len(events)]
        for pieces in permutations(events[start:end] for start, end in pairwise(cuts)):
            assert waits_of(event for piece in pieces for event in piece) == expected, seed


def test_a_long_history_is_counted_whole_and_leaves_the_present_wait_as_it_is():
    earlier, later = (
        list(logmine.parse(log, types="all", timezone="UTC")) for log in placed_then_stuck("1.1.7", deployments=300)
    )
    [alone], [together] = (logmine.explain(events).apps for events in (later, later + earlier))
    assert (together.state, together.waiting_since) == ("waiting", alone.waiting_since)
    assert together.wait_stats.count == 300


@pytest.mark.parametrize("dated", [True, False])
def test_an_earlier_log_does_not_end_the_wait_in_a_queue_reply(dated, tmp_path):
    reply = queue(offer("a", "InsufficientCpus", cpus=3)) if dated else {"queue": [{"app": {"id": "/a"}, "count": 1}]}
    (tmp_path / "queue").write_bytes(saved(reply))
    (tmp_path / "log").write_bytes(placed_then_stuck("1.1.7")[0])
    for inputs in permutations(tmp_path.iterdir()):
        [app] = logmine.explain(logmine.parse(inputs, types="all", timezone="UTC")).apps
        assert (app.state, app.waiting_since) == ("waiting", "2021-05-01T08:00:00.000Z" if dated else None)


def test_two_replies_days_apart_are_not_one_wait(tmp_path):
    for day in ("01", "04"):
        unused = offer(f"a{day}", "InsufficientCpus", cpus=3, at=f"2021-05-{day}T08:05:00.000Z")
        reply = queue(unused)
        reply["queue"][0]["since"] = f"2021-05-{day}T08:00:00.000Z"
        (tmp_path / day).write_bytes(saved(reply))
    for inputs in permutations(tmp_path.iterdir()):
        [app] = logmine.explain(logmine.parse(inputs, types="all")).apps
        assert (app.waited_seconds, app.waiting_since_known, app.cause) == (300, False, "resources")
        assert [wait.outcome for wait in app.waits] == ["unknown", "waiting"]


def test_a_queue_without_times_can_list_an_app_again():
    waiting, empty = {"queue": [{"app": {"id": "/a"}, "count": 1}]}, {"queue": []}
    for replies, state in (((waiting, empty), "gone"), ((waiting, empty, waiting), "waiting")):
        assert [app.state for app in logmine.explain(logmine.parse(saved(*replies), types="all")).apps] == [state]


def test_days_joined_newest_first_lay_no_shortage_on_an_app_of_another_day():
    marathon = Marathon("1.6.590", [Agent("a", cpus=1, mem=1000)], seed=1)
    marathon.start()
    marathon.deploy(old := App("/old", cpus=4, mem=100))
    marathon.entries.clear()
    marathon.run(rounds=3)
    monday = render(marathon.entries)
    marathon.stop(old)
    marathon.wait(86400)
    marathon.entries.clear()
    marathon.deploy(App("/new", cpus=8, mem=100))
    marathon.run(rounds=3)
    events = logmine.parse(render(marathon.entries) + monday, timezone="UTC")
    assert {(event.needs.cpus, event.app_id, event.app_candidates) for event in events} == {
        (8, "/new", ()),
        (4, None, ()),
    }


def test_a_missing_file_lays_no_shortage_on_an_app_that_waited_before_it(tmp_path):
    marathon = Marathon("1.6.590", [Agent("a", cpus=1, mem=1000)], seed=1)
    marathon.start()
    marathon.deploy(old := App("/old", cpus=4, mem=100))
    marathon.run(rounds=3)
    (tmp_path / "syslog.3").write_bytes(render(marathon.entries))
    marathon.stop(old)
    marathon.wait(86400)
    marathon.deploy(App("/new", cpus=8, mem=100))
    marathon.entries.clear()
    marathon.run(rounds=3)
    (tmp_path / "syslog.1").write_bytes(render(marathon.entries))
    events = logmine.parse(tmp_path, timezone="UTC")
    assert {(event.needs.cpus, event.app_id, event.app_candidates_complete) for event in events} == {
        (4, "/old", None),
        (8, None, False),
    }
