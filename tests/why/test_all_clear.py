"""No false all-clear, and no false alarm."""

import json

import pytest

from tests.helpers import MATCHER, explain, record, run
from tests.replies import agent, offer, queue
from tests.simulator.api import saved

LAUNCHER = "mesosphere.marathon.core.launchqueue.impl.TaskLauncherActor"
SHORT = "Offer [m-O{}]. Considering resources {}with roles {{*}}. Not all basic resources satisfied: {}"


def line(at, message, logger=LAUNCHER, day="2021-06-07"):
    return record(message, logger, stamp=f"{day} {at},000")


def refused(
    at, app="/a", results="cpus NOT SATISFIED (8.0 > 4.0)", reasons="InsufficientCpus", day="2021-06-07", how=""
):
    number = at.replace(":", "") + day[:4]
    said = [
        f"Matching offer m-O{number} and need to launch 1 tasks.",
        *[SHORT.format(number, how, results)] * bool(results),
        f"Did not match offer m-O{number} for run spec {app}. Reasons: List({reasons})",
        f"Finished processing m-O{number} from h1. Matched 0 ops after 1 passes. First 10: cpus(*) 4.0; disk(*) 4096.0",
    ]
    return "".join(line(at, each, day=day) for each in said)


def started(at, app="/a"):
    return line(at, f"Started instanceLaunchActor for {app} with initial count 1")


def alive(first, last):
    """The lines of an idle Marathon between these minutes of the day."""
    times = (f"{minute // 60:02}:{minute % 60:02}:00" for minute in range(first, last + 1, 5))
    return "".join(line(at, "Reconciling", "mesosphere.marathon.SchedulerActions") for at in times)


def gate(data, *flags):
    done = run("why", "--json", "--fail-after", "10m", *flags, stdin=data if isinstance(data, bytes) else data.encode())
    return done.returncode, {app["app_id"]: app for app in json.loads(done.stdout)["apps"]}


DONE = started("10:00:00") + line("10:00:01", "No tasks left to launch. Stop receiving offers for /a")
CRASHES = "".join(
    line(f"10:00:{n}0", "Increasing delay. Task launch delay for [/a - v] is set to 2 seconds")
    + line(f"10:00:{n}3", f"Request LaunchTask for instance 'a.instance-{n}'. 0 instancesToLaunch")
    + line(f"10:00:{n}3", "No tasks left to launch. Stop receiving offers for /a")
    for n in range(4)
)
ASKING = "".join(line(f"10:{n}0:00", "Role 'main' explicitly revived") for n in range(1, 4))
UNREADABLE = line("10:00:02", "Offer [m-O1]. It was of no use", MATCHER)


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (DONE, 0),
        (saved({"queue": []}), 0),
        (saved(queue(offer("h1", "InsufficientCpus"), count=0)), 0),
        (DONE + UNREADABLE, 4),
        (DONE + ASKING, 4),
        (CRASHES, 4),
        (CRASHES + alive(605, 660), 0),
        (CRASHES + alive(660, 660), 4),
    ],
    ids=[
        "placed",
        "empty queue",
        "count 0",
        "unreadable",
        "asking for offers",
        "crash loop",
        "crashes long ago",
        "gap",
    ],
)
def test_an_input_and_its_saved_events_give_one_status(data, status):
    events = run("--type", "all", stdin=data if isinstance(data, bytes) else data.encode()).stdout
    assert (gate(data)[0], gate(events)[0]) == (status, status)


def test_an_unknown_scheduler_and_an_unfinished_batch(tmp_path):
    events = run("--type", "all", stdin=DONE.encode()).stdout
    assert gate(events + events.replace(b'"marathon"', b'"other"'))[0] == 4
    (tmp_path / "log").write_text(DONE)
    run(tmp_path / "log", "--type", "all", "--output-dir", parts := tmp_path / "parts")
    assert gate(b"", parts)[0] == 0
    manifest = parts / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"complete": true', '"complete": false'))
    assert gate(b"", parts)[0] == 4


def test_times_are_compared_as_instants():
    events = run(
        "--type", "all", stdin=(DONE + started("10:00:02") + alive(605, 625) + refused("10:30:00")).encode()
    ).stdout
    assert gate(events.replace(b"10:00:01.000Z", b"10:00:01Z").replace(b"10:00:02.000Z", b"10:00:01.500Z"))[0] == 3


def test_old_rejections_alone_are_no_wait():
    others = "".join(refused(f"08:{minute:02}:00", "/b") for minute in range(5, 21, 5))
    status, apps = gate(run(stdin=(refused("08:00:00") + others).encode()).stdout)
    assert (status, apps["/a"]["state"], apps["/b"]["state"]) == (3, "gone", "waiting")
    status, apps = gate(run(stdin=(refused("08:00:00") + refused("10:00:00", "/b")).encode()).stdout)
    assert (status, apps["/a"]["state"], apps["/a"]["is_confirmed"]) == (4, "waiting", False)


@pytest.mark.parametrize("day", ["2011-06-07", "2031-06-07"])
@pytest.mark.parametrize("place", [0, 1, 2])
def test_one_line_with_a_wrong_year_moves_no_clock(day, place):
    parts = [started("10:00:00") + refused("10:00:30"), refused("10:02:00")]
    parts.insert(place, line("10:01:00", "Need to scale /a from 0 up to 1 instances", day=day))
    assert gate("".join(parts))[1]["/a"]["waited_seconds"] == 120


def test_until_answers_as_of_then():
    log = started("10:00:00") + alive(605, 615) + refused("10:20:00") + alive(625, 655)
    log += line("11:00:00", "Stopped InstanceLauncherActor for /a.")
    assert (gate(log)[0], gate(log, "--until", "2021-06-07T10:21Z")[0]) == (0, 3)


def test_needs_that_changed_in_mid_wait_are_unknown():
    log = started("10:00:00") + refused("10:00:01") + refused("10:03:00", results="", reasons="UnfulfilledConstraint")
    app = gate(log)[1]["/a"]
    assert (app["needs"]["cpus"], [c["what"] for fix in app["fixes"] for c in fix["changes"]]) == (None, ["constraint"])


def test_a_resident_apps_line_gives_no_size_to_cut():
    disk = "disk including volumes NOT SATISFIED ... could not satisfy request disk:path:9000:[] with offered resources"
    results = f"cpus SATISFIED (1.0 <= 1.0), {disk} disk:path:4000.0:/mnt/fast ssd;disk:path:10.0:/b"
    app = gate(started("10:00:00") + refused("10:00:01", "/a", results, "InsufficientDisk", how="to reserve "))[1]["/a"]
    assert (app["cause"], app["needs"]["disk"], app["fixes"]) == ("volume", None, [])
    assert app["agents"][0]["shortfalls"] == [{"resource": "disk", "needed": 9000, "offered": 4000, "volume": "path"}]


def test_a_queue_does_not_add_disks_up():
    refusal = offer("a", "InsufficientDisk", disk=1024)
    refusal["offer"]["resources"].append({"name": "disk", "role": "*", "scalar": 6000})
    [fix] = explain(saved(queue(refusal, disk=2000)))["/a"]["fixes"]
    assert (fix["changes"][0]["to"], fix["unchecked"]) == (1024, ["InsufficientDisk"])


def test_a_host_that_came_back_under_a_new_id_is_one_host():
    old, new = (offer("a", "InsufficientCpus", cpus=3, at=f"2021-05-04T12:0{n}:00.000Z") for n in range(2))
    old["offer"] |= {"agentId": "before", "id": "m-O0"}
    assert {
        fix["changes"][0]["to"] * fix["places"] for fix in explain(saved(queue(old, new, count=2)))["/a"]["fixes"]
    } == {3}


def test_a_port_in_another_role_is_kept_and_only_the_apps_own_role_is_proposed():
    offers = (
        offer("a", "InsufficientPorts"),
        offer("gate", "UnfulfilledRole", "InsufficientCpus", "InsufficientMemory", role="edge", ports=(1, 99)),
    )
    keys = {"requirePorts": True, "portDefinitions": [{"port": 80}]}
    app = explain(saved(queue(*offers, **keys)))["/a"]
    assert (app["fixes"][0]["patch"]["body"], "gate offers the port 80 in the role edge" in app["verdict"]) == (
        {"acceptedResourceRoles": ["*", "edge"]},
        True,
    )
    assert [
        fix["changes"][0]["what"] for fix in explain(saved(queue(*offers, role="shop", **keys)))["/a"]["fixes"]
    ] == ["ports"]


def test_an_app_larger_than_any_agent_does_not_make_the_cluster_full():
    reply = queue(cpus=24, summary={"processedOffersCount": 0})
    assert explain(saved(reply, {"slaves": [agent("a", cpus=16)]}))["/a"]["cause"] == "too_big"
