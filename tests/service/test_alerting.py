"""When an alert fires and when it resolves, on a clock that the test moves."""

import io
from datetime import timedelta

import pytest
from msgspec.structs import replace

import logmine
from logmine.answers.clusters import LIVE, Clusters, Present
from logmine.answers.why import diagnose_each
from logmine.cluster.state import Detail
from logmine.model.filters import Filter
from logmine.model.time import SECOND, instant, instant_at
from logmine.run_report import RunReport
from logmine.service.alerting import Alerter, AlertSettings
from tests.replies import offer, queue
from tests.simulator import Agent, App, Marathon, render


class Recorder:
    """Stands for an Alertmanager."""

    def __init__(self):
        self.alerts = {}

    def send(self, alerts):
        self.alerts |= {alert.key: alert for alert in alerts}

    def earlier_alerts(self):
        return [each for each in self.alerts.values() if not each.resolved_at]


class Watched:
    def __init__(self, release="1.9.109", wanted=Filter()):  # noqa: B008
        self.marathon, self._wanted, self._recorder = Marathon(release, [Agent("n1", cpus=3.0)]), wanted, Recorder()
        self.restart()
        self.marathon.start()
        self.app = App("/a", cpus=4.0)
        self.marathon.deploy(self.app)
        self.marathon.run(11, pause=60)

    def restart(self):
        """The next run reads only what is logged from now on."""
        self._log = b""
        self.marathon.entries.clear()
        self._alerter = Alerter(AlertSettings(600, "prod", self._wanted), RunReport(), [self._recorder])

    def said(self, app="/a"):
        return next(each.annotations for each in self._recorder.alerts.values() if each.labels.get("app") == app)

    def firing(self, silent_for=0, is_followed=True, lasting=15):
        """The apps whose alerts fire once the log has been as it is now for `lasting` seconds."""
        self._log += render(self.marathon.entries)
        self.marathon.entries.clear()
        clusters = Clusters(retention=LIVE)
        clusters.add(logmine.parse(io.BytesIO(self._log), types="all", timezone="UTC"))
        now = instant_at(int((self.marathon.now + timedelta(seconds=silent_for)).timestamp()) * SECOND)
        for later in (0, lasting):
            present = Present(now.later(later), is_followed=is_followed)
            self._alerter.update(diagnose_each(clusters, present, Detail()), clusters, present)
        return {each.labels.get("app", "blind") for each in self._recorder.earlier_alerts()}


def test_nothing_fires_while_old_input_is_read():
    watched = Watched()
    assert (watched.firing(is_followed=False), watched.firing()) == (set(), {"/a"})


def test_a_silent_scheduler_is_blindness_and_resolves_nothing():
    watched = Watched()
    assert [watched.firing(silent_for=seconds) for seconds in (0, 700, 86_400)] == [{"/a"}, *[{"/a", "blind"}] * 2]
    # After the gap, the wait is a new one, and short.
    watched.marathon.wait(86_400)
    watched.marathon.run()
    assert watched.firing() == {"/a"}


def test_a_wait_that_a_filter_no_longer_shows_is_not_over():
    watched = Watched(wanted=Filter(reasons=("InsufficientCpus",)))
    assert watched.firing() == {"/a"}
    watched.restart()
    watched.app.cpus, watched.app.mem = 1.0, 10**6
    watched.marathon.run(70, pause=60)
    assert watched.firing() == {"/a"}


def test_a_change_of_leader_is_blindness_and_resolves_nothing():
    watched = Watched()
    watched.firing()
    watched.marathon.lose_leadership()
    watched.marathon.idle(1_800)
    assert watched.firing() == {"/a", "blind"}


def test_a_stopped_app_resolves():
    watched = Watched()
    watched.firing()
    watched.marathon.stop(watched.app)
    assert watched.firing() == set()


@pytest.mark.parametrize(("minutes", "firing"), [(30, {"/a"}), (65, set())])
def test_a_log_that_never_mentions_the_app_must_show_an_hour_of_work(minutes, firing):
    watched = Watched(wanted=Filter(apps=("/a",)))
    watched.firing()
    watched.marathon.stop(watched.app)
    watched.restart()
    watched.marathon.deploy(App("/other", cpus=9.0))
    watched.marathon.run(minutes, pause=60)
    assert watched.firing() == firing


def test_rejections_that_name_no_app_alert_only_if_their_apps_do_not():
    watched = Watched("1.6.590")
    assert watched.firing() == {"/a"}
    watched = Watched("1.6.590")
    watched.restart()
    watched.marathon.run(12, pause=60)
    assert watched.firing() == {"unnamed (4 cpus, 512 MiB mem)"}


def test_old_lines_that_are_still_coming_fire_nothing():
    assert Watched().firing(silent_for=86_400, lasting=2) == set()


@pytest.mark.parametrize(("gain", "firing"), [(0, {"/a", "blind"}), (60, set())])
def test_a_busy_log_that_lags_alerts_unless_it_is_catching_up(gain, firing):
    watched = Watched()
    for number in range(8):
        watched.marathon.run(1, pause=3 + gain)
        found = watched.firing(silent_for=3_600 - number * gain, lasting=0)
    assert found == firing


def test_a_wait_that_seems_over_for_a_moment_keeps_its_alert():
    watched = Watched()
    watched.firing()
    watched.marathon.stop(watched.app)
    assert watched.firing(lasting=2) == {"/a"}


def test_a_wait_that_a_living_input_lost_sight_of_long_ago_starts_no_alert():
    watched = Watched()
    watched.marathon.waiting.clear()
    watched.marathon.wait(3 * 86_400)
    watched.marathon.idle(600)
    assert watched.firing() == set()


def test_an_app_in_a_crash_loop_keeps_its_alert_while_it_has_room():
    watched = Watched()
    watched.firing()
    watched.app.cpus = 0.1
    for _ in range(3):
        watched.marathon.run()
        watched.marathon.crash(watched.app)
        watched.marathon.wait(90)
        watched.marathon.resume(watched.app)
    watched.marathon.run()
    assert not watched.marathon.waiting and watched.firing() == {"/a"}


def test_after_a_restart_an_alert_keeps_its_start_and_says_whether_it_is_confirmed():
    watched = Watched()
    watched.firing()
    summary = watched.said()["summary"]
    watched.restart()
    watched.firing()
    assert watched.said()["summary"].startswith(f"{summary}, not confirmed since logmine restarted")
    watched.marathon.run(pause=60)
    watched.firing()
    assert watched.said()["summary"] == summary


def test_an_app_whose_rejections_have_no_name_is_told_of_those_that_may_be_its_own():
    watched = Watched("1.6.590")
    watched.restart()
    watched.marathon.waiting.clear()
    for app in (App("/b", cpus=5.0), App("/c", cpus=6.0)):
        watched.marathon.deploy(app)
    watched.marathon.run(11, pause=60)
    assert watched.firing() == {"/b", "/c"}
    assert "those of unnamed (5 cpus, 512 MiB mem): Short of resources" in watched.said("/b")["description"]


def polled(replies):
    """Whether an alert fires after each reply, of which one comes every 30 seconds. None is a failure."""
    recorder, clusters = Recorder(), Clusters(retention=LIVE)
    alerter = Alerter(AlertSettings(600, "prod", Filter()), RunReport(), [recorder])
    name, answered = "http://scheduler.example", None
    for number, reply in enumerate(replies):
        now = instant("2024-06-01T11:00:00Z").later(30 * number)
        if reply is not None:
            answered = now
            events = [
                replace(each, source=replace(each.source, input=name)) for each in logmine.parse(reply, types="all")
            ]
            clusters = Clusters(retention=LIVE)
            clusters.add(events)
        present = Present(now, {name: answered}, is_followed=True, failing=[name] if reply is None else [])
        alerter.update(diagnose_each(clusters, present, Detail()), clusters, present)
        yield any(each.key[0] == "AppStuck" for each in recorder.earlier_alerts())


def test_an_empty_queue_is_believed_later_if_the_server_was_away_or_the_app_backed_off():
    stuck, empty = queue(offer("n1", "InsufficientCpus", cpus=1)), {"queue": []}
    backing_off = {"queue": [queue()["queue"][0] | {"delay": {"timeLeftSeconds": 60, "overdue": False}}]}
    assert list(polled([stuck, stuck, *[empty] * 5])).count(True) == 3
    assert list(polled([stuck, None, *[empty] * 5])).count(True) == 6
    assert list(polled([backing_off, backing_off, *[empty] * 5])).count(True) == 6
