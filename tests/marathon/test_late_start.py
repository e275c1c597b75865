"""A log that begins while apps already wait."""

import json

import pytest

from logmine.model.events import Dequeued
from logmine.run_report import RunReport
from logmine.schedulers.marathon.join.log import MarathonLog
from logmine.schedulers.marathon.why.agents import STALE_SECONDS
from tests.helpers import Reading, record, run
from tests.simulator import ERAS, Agent, App, Marathon, render


def after_the_start(release):
    """Return a Marathon whose log has lost the start of its app's wait, and that app."""
    marathon, app = Marathon(release, [Agent("node1", cpus=4)], 1), App("/web", fixed_ports=(80,))
    marathon.start()
    marathon.deploy(app)
    marathon.run()
    marathon.entries.clear()
    marathon.run(2)
    return marathon, app


def ends(data):
    return [(each.app_id, each.cause) for each in Reading(data).typed if isinstance(each, Dequeued)]


@pytest.mark.parametrize("release", ERAS)
def test_a_stop_ends_the_wait_that_rejections_have_shown(release):
    marathon, app = after_the_start(release)
    marathon.stop(app)
    assert ends(render(marathon.entries)) == [("/web", "stopped")]


@pytest.mark.parametrize("release", ERAS)
def test_so_does_the_loss_of_leadership(release):
    marathon, _ = after_the_start(release)
    marathon.lose_leadership()
    assert ends(render(marathon.entries)) == [("/web", "leadership_lost")]


@pytest.mark.parametrize("release", ERAS)
def test_the_stop_of_an_app_that_has_been_placed_ends_no_wait(release):
    marathon, app = after_the_start(release)
    app.fixed_ports = ()
    marathon.run()
    # The simulator stops only apps that it holds as waiting.
    marathon.waiting.append(app)
    marathon.stop(app)
    assert ("/web", "stopped") not in ends(render(marathon.entries))


def with_room_for_one(release, instances):
    """Return a Marathon that has just placed one instance of an app, and whose log lacks the start of that wait."""
    marathon, app = Marathon(release, [Agent("node1", cpus=2)], 1), App("/web", cpus=4, instances=instances)
    marathon.start()
    marathon.deploy(app)
    marathon.run()
    marathon.entries.clear()
    marathon.run(2, pause=60)
    marathon.agents.append(Agent("node2", cpus=4))
    marathon.run(pause=0)
    return marathon


# At the level INFO, 0.9.1 logs no shortage at all.
@pytest.mark.parametrize("release", [each for each in ERAS if each != "0.9.1"])
def test_one_launch_of_three_is_no_all_clear(release):
    assert run("why", "--fail-after", "1h", stdin=render(with_room_for_one(release, 3).entries)).returncode == 4


@pytest.mark.parametrize("release", ["0.8.2", "1.1.7", "1.9.109"])
def test_the_last_launch_and_later_offers_are_an_all_clear_and_end_the_wait_in_a_report(release):
    marathon = with_room_for_one(release, 1)
    marathon.run(3, pause=60)
    log = render(marathon.entries)
    assert run("why", "--fail-after", "1h", stdin=log).returncode == 0
    [wait] = json.loads(run("report", "--json", stdin=log).stdout)["waits"]
    assert (wait["outcome"], round(wait["seconds"])) == ("placed", 60)


@pytest.mark.parametrize(("count", "state", "waiting"), [(1, "placed", 0), (3, "waiting", 2)])
def test_a_launch_that_counts_the_instances_settles_whether_it_is_the_last(count, state, waiting):
    marathon, _ = after_the_start("1.1.7")
    task, status = "web.5bc8fbbc-bde5-c099-4164-d8399f767c45", f"{count} tasksToLaunch, 0 in flight, 0 confirmed."
    marathon.log("INFO", f"Request Launch for task '{task}', version 'v'. {status}", "mesosphere.marathon.Launcher")
    answer = json.loads(run("why", "--json", stdin=render(marathon.entries)).stdout)
    assert [(app["state"], app["instances_waiting"]) for app in answer["apps"]] == [(state, waiting)]
    assert not [doubt for doubt in answer["cannot_tell"] if "every instance" in doubt]


@pytest.mark.parametrize(("minutes", "status"), [(7, 4), (STALE_SECONDS // 60 + 2, 0)])
def test_offers_that_pass_unnamed_rejections_by_are_no_part_of_their_wait(minutes, status):
    marathon, app = Marathon("1.6.590", [Agent("node1", cpus=2)], 1), App("/web", cpus=4)
    marathon.start()
    marathon.deploy(app)
    marathon.entries.clear()
    marathon.run(5, pause=60)
    marathon.stop(app)
    marathon.run(minutes, pause=60)
    assert run("why", "--fail-after", "10m", stdin=render(marathon.entries)).returncode == status


def scale_check(marathon):
    marathon.log("INFO", "Already running 1 instances of /web. Not scaling.", "mesosphere.marathon.SchedulerActions")


@pytest.mark.parametrize(("release", "cause"), [("0.8.2", "launched"), ("1.1.7", "stopped"), ("1.9.109", "stopped")])
def test_a_scale_check_ends_such_a_wait_only_where_no_other_message_would(release, cause):
    marathon, app = after_the_start(release)
    scale_check(marathon)
    marathon.stop(app)
    assert ends(render(marathon.entries)) == [("/web", cause)]


@pytest.mark.parametrize(("pause", "causes"), [(0, ["stopped"]), (5, ["stopped", "leadership_lost"])])
def test_a_rejection_after_the_end_shows_another_wait_unless_it_comes_at_once(pause, causes):
    marathon, app = after_the_start("1.9.109")
    marathon.stop(app)
    marathon.waiting.append(app)
    marathon.run(pause=pause)
    marathon.lose_leadership()
    assert [cause for _, cause in ends(render(marathon.entries))] == causes


def test_the_state_does_not_depend_on_which_app_was_rejected_first():
    def state(*apps):
        log = MarathonLog("UTC", RunReport())
        said = (f"Did not match offer m-O1 for run spec {app}. Reasons: List(InsufficientCpus)" for app in apps)
        log.feed("".join(record(each, "mesosphere.marathon.TaskLauncherActor") for each in said), "test", 0)
        [process] = log.state(2).processes.values()
        return list(process.rejected_apps)

    assert state("/b", "/a") == state("/a", "/b") == ["/a", "/b"]
