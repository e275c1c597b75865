"""A log that begins while apps already wait."""

import pytest

from logmine.model.events import Dequeued
from tests.helpers import Reading, record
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


def test_a_scale_check_does_not_end_such_a_wait():
    marathon, _ = after_the_start("1.9.109")
    check = record("Already running 1 instances of /web. Not scaling.", "mesosphere.marathon.SchedulerActions")
    assert ends(render(marathon.entries, "bare") + check.encode()) == []
