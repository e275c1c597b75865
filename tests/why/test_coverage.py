"""Worked examples of what an input covers: each cluster has its own clock, and a gap is no cause."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from logmine.answers.clusters import Clusters, Present
from logmine.answers.why import diagnose
from logmine.model.time import instant
from tests.helpers import SAMPLES, Reading, run
from tests.simulator import Agent, App, Marathon, render

STUCK, KUBERNETES = SAMPLES / "stuck-app.log", SAMPLES / "kubernetes" / "cluster.yaml"
YUNIKORN = SAMPLES / "yunikorn" / "queue-quota.json"
THREE_DAYS = 3 * 86_400


def named(cluster, *inputs, stdin=b""):
    return run("--type", "all", "--cluster", cluster, *inputs, stdin=stdin).stdout


def why(data, *flags):
    done = run("why", "--json", "--fail-after", "10m", *flags, stdin=data)
    answer = json.loads(done.stdout)
    return done.returncode, {(app["cluster"], app["app_id"]): app for app in answer["apps"]}, answer["cannot_tell"]


def report(data, *flags):
    return json.loads(run("report", "--json", *flags, stdin=data).stdout)


def kube_events(*rows):
    """Each row is a pod, a time of the day, and whether the pod was bound."""
    items = [
        {
            "kind": "Event",
            "metadata": {"name": f"{pod}.{at}", "namespace": "shop", "uid": f"{pod}-{at}"},
            "involvedObject": {"kind": "Pod", "namespace": "shop", "name": pod, "uid": pod},
            "reason": "Scheduled" if is_bound else "FailedScheduling",
            "message": f"Successfully assigned shop/{pod} to n1"
            if is_bound
            else "0/3 nodes are available: 3 Insufficient cpu.",
            "source": {"component": "default-scheduler"},
            "lastTimestamp": f"2024-06-01T{at}:00Z",
        }
        for pod, at, is_bound in rows
    ]
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": items}).encode()


def short_of_cpus(release="1.9.109", **options):
    marathon = Marathon(release, [Agent("n1", cpus=1.0)], **options)
    marathon.start()
    marathon.deploy(App("/a", cpus=2.0))
    marathon.run(4, pause=60)
    return marathon


def test_a_later_event_of_another_cluster_withdraws_no_pod():
    a = named("a", stdin=kube_events(("web", "10:00", False), ("web", "10:20", False)))
    b = named("b", stdin=kube_events(("api", "12:00", True)))
    status, apps, _ = why(a + b)
    assert (status, apps["a", "shop/pod/web"]["state"], apps["a", "shop/pod/web"]["waited_seconds"]) == (
        3,
        "waiting",
        1200,
    )
    assert [(wait["outcome"], wait["seconds"]) for wait in report(a + b)["waits"] if wait["cluster"] == "a"] == [
        ("waiting", 1200)
    ]


def test_the_same_log_days_later_as_another_cluster_adds_no_time():
    a, b = named("a", STUCK), named("b", stdin=STUCK.read_bytes().replace(b"2020-03-14", b"2020-03-17"))
    alone, beside = (why(data)[1]["a", "/shop/api"] for data in (a, a + b))
    assert (beside, beside["cause"], round(beside["waited_seconds"])) == (alone, "resources_and_constraint", 241)
    assert [(wait["cluster"], round(wait["seconds"])) for wait in report(a + b)["waits"]] == [("a", 241), ("b", 241)]


def test_one_line_days_later_is_no_sign_that_no_offers_came():
    marathon = short_of_cpus()
    marathon.wait(THREE_DAYS)
    marathon.request()
    log = render(marathon.entries)
    (status, apps, doubts), found = why(log), report(log)
    assert (status, apps[None, "/a"]["cause"], round(apps[None, "/a"]["waited_seconds"])) == (4, "resources", 240)
    assert "loses sight of /a" in doubts[0]
    assert [(each["cause"], round(each["seconds"])) for each in found["causes"]] == [("resources", 240)]
    assert len(found["gaps"]) == 1


def test_a_wait_on_both_sides_of_a_hole_is_not_charged_for_the_hole():
    marathon = short_of_cpus()
    marathon.wait(THREE_DAYS)
    marathon.run(3, pause=60)
    log = render(marathon.entries)
    app, found = why(log)[1][None, "/a"], report(log)
    assert (app["cause"], round(app["waited_seconds"]), app["waiting_since_known"]) == ("resources", 120, False)
    assert [(each["cause"], round(each["seconds"]), each["outcome"]) for each in found["waits"]] == [
        ("resources", 240, "unknown"),
        ("resources", 120, "waiting"),
    ]


def test_another_schedulers_later_dump_moves_no_clock():
    apps = why(run("--type", "all", STUCK, KUBERNETES).stdout)[1]
    assert apps[None, "/shop/api"] == why(run("--type", "all", STUCK).stdout)[1][None, "/shop/api"]
    assert apps[None, "/shop/api"]["cause"] == "resources_and_constraint"


def causes_in_why_and_report(marathon):
    log = render(marathon.entries)
    [wait] = report(log)["waits"]
    return why(log)[1][None, "/a"]["cause"], wait["cause"]


@pytest.mark.parametrize("release", ["1.1.7", "1.4.13", "1.6.590", "1.9.109"])
def test_a_port_that_its_own_tasks_hold_is_one_cause(release):
    marathon = Marathon(release, [Agent(f"n{number}") for number in range(2)])
    marathon.start()
    marathon.deploy(App("/a", instances=3, cpus=0.1, fixed_ports=(31005,)))
    marathon.run(5, pause=60)
    assert causes_in_why_and_report(marathon) == ("own_tasks", "own_tasks")


def test_twelve_minutes_without_offers_are_one_cause():
    marathon = short_of_cpus()
    marathon.idle(720)
    assert causes_in_why_and_report(marathon) == ("no_offers", "no_offers")


def test_each_cluster_of_a_report_ends_at_its_own_time():
    y, k = named("y", YUNIKORN), named("k", KUBERNETES)
    waited = why(y + k)[1]["y", "etl"]["waited_seconds"]
    assert waited == why(y)[1]["y", "etl"]["waited_seconds"] == 960
    assert [wait["seconds"] for wait in report(y + k)["waits"] if wait["app_id"] == "etl"] == [waited]


def test_a_wait_that_a_pod_states_is_no_gap():
    found = report(KUBERNETES.read_bytes())
    [wait] = [each for each in found["waits"] if each["outcome"] == "waiting"]
    assert wait["seconds"] == 2400
    assert all(gap["end"] <= wait["start"] for gap in found["gaps"])


@pytest.mark.parametrize(("silences", "gaps"), [(3, 3), (20, 0)])
def test_a_log_that_is_often_silent_for_half_an_hour_is_only_a_quiet_one(silences, gaps):
    marathon = Marathon("1.9.109", [Agent("n1")])
    marathon.start()
    for _ in range(silences):
        marathon.wait(1800)
        marathon.request()
    assert len(report(render(marathon.entries))["gaps"]) == gaps


@pytest.mark.parametrize(("minutes", "waited"), [(8, 720), (600, 240)])
def test_a_followed_log_counts_the_present_only_while_its_scheduler_shows_signs_of_life(minutes, waited):
    marathon, clusters = short_of_cpus(), Clusters()
    clusters.add(Reading(render(marathon.entries)).typed)
    now = instant(f"{marathon.now + timedelta(minutes=minutes):%Y-%m-%dT%H:%M:%S}Z")
    diagnosis = diagnose(clusters, Present(now, is_followed=True))
    [app] = diagnosis.apps
    assert app.waited_seconds == pytest.approx(waited, abs=1)
    assert ("no sign of life" in " ".join(diagnosis.cannot_tell)) == (minutes == 600)
    assert app.cause == "resources"
    assert (diagnosis.as_of == now.text) == (minutes == 8)


@pytest.mark.parametrize(("until", "state"), [(50, "waiting"), (80, "gone")])
def test_a_pod_whose_event_is_not_renewed_for_an_hour_is_gone(until, state):
    """The scheduler renews a pending pod's event only twice an hour."""
    others = [(f"p{minute}", f"{10 + minute // 60}:{minute % 60:02}", True) for minute in range(5, until + 1, 5)]
    assert why(kube_events(("web", "10:00", False), *others))[1][None, "shop/pod/web"]["state"] == state


@pytest.mark.parametrize("release", ["1.1.7", "1.6.590", "1.9.109"])
def test_a_crash_loop_is_waiting_time(release):
    marathon = Marathon(release, [Agent("n1", cpus=8.0)])
    marathon.start()
    marathon.deploy(app := App("/a", cpus=0.1))
    for _ in range(8):
        marathon.run(pause=1)
        marathon.wait(5)
        marathon.crash(app)
        marathon.wait(85)
        marathon.resume(app)
    log = render(marathon.entries)
    status, apps, _ = why(log)
    assert (status, apps[None, "/a"]["cause"]) == (3, "crash_loop")
    assert [(wait["cause"], round(wait["seconds"])) for wait in report(log)["waits"]] == [
        ("none", 1),
        ("crash_loop", 722),
    ]


@pytest.mark.parametrize("release", ["1.4.13", "1.5.15", "1.6.590", "1.7.236"])
def test_one_wait_is_one_row_though_rejections_name_no_app(release):
    marathon = Marathon(release, [Agent(f"n{number}", cpus=1.0) for number in range(3)])
    marathon.start()
    for number in range(3):
        marathon.deploy(App(f"/app{number}", cpus=2.0 + number))
    marathon.run(10, pause=60)
    assert sorted(str(wait["app_id"]) for wait in report(render(marathon.entries))["waits"]) == [
        f"/app{number}" for number in range(3)
    ]


@pytest.mark.parametrize(
    ("zone", "days"), [("UTC", {"2016-05-02": 240}), ("Europe/Berlin", {"2016-05-02": 120, "2016-05-03": 120})]
)
def test_a_report_takes_its_days_from_the_time_zone(zone, days, tmp_path):
    events = named("a", stdin=render(short_of_cpus(start=datetime(2016, 5, 2, 21, 58, tzinfo=UTC)).entries))
    found = report(events, "--timezone", zone, "--html", tmp_path / "page.html")
    assert (found["timezone"], {day["date"]: round(day["seconds"]) for day in found["days"]}) == (zone, days)
    assert all(f'title="{day}: ' in (tmp_path / "page.html").read_text() for day in days)


def test_a_release_that_logs_no_shortage_is_not_said_to_make_no_offers():
    marathon = short_of_cpus("0.9.1")
    marathon.deploy(App("/small", cpus=0.1))
    marathon.run(8, pause=60)
    log = render(marathon.entries)
    [wait] = [each for each in report(log)["waits"] if each["app_id"] == "/a"]
    assert (why(log)[1][None, "/a"]["cause"], wait["cause"]) == ("unknown", "unknown")


def test_a_report_tells_apart_the_short_hosts_that_a_constraint_would_let_in():
    racks = [("n1", 4.0, "r1"), ("n2", 0.9, "r1"), ("n3", 0.5, "r2")]
    marathon = Marathon("1.1.7", [Agent(name, cpus=cpus, attributes={"rack": rack}) for name, cpus, rack in racks])
    marathon.start()
    marathon.deploy(App("/a", cpus=1.0, constraints=(("rack", "CLUSTER", "r2"),)))
    marathon.run(5, pause=60)
    assert causes_in_why_and_report(marathon) == ("resources_and_constraint", "resources_and_constraint")


@pytest.mark.parametrize("whole", [YUNIKORN, SAMPLES / "queue.json"])
def test_a_reply_that_is_cut_off_fails_its_directory(whole, tmp_path):
    (tmp_path / "a.json").write_bytes(whole.read_bytes())
    (tmp_path / "b.json").write_bytes(whole.read_bytes()[:900])
    done = run("why", "--json", tmp_path)
    assert done.returncode == 1
    assert "b.json:1: the JSON is broken" in json.loads(done.stdout)["cannot_tell"][0]
