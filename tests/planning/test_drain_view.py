"""A drain on one screen."""

import json

from tests.helpers import run
from tests.planning.test_drain import cluster, running
from tests.replies import agent
from tests.simulator.api import saved

VOLUME = {"volumes": [{"containerPath": "d", "persistent": {"size": 10}}]}


def racks(apps, others):
    """A rack of 40 hosts that runs these apps, and so many empty hosts in another."""
    own = [f"agent-{number:03}.rack-one.example" for number in range(40)]
    defined = [running(name, cpus, *own[at % 20 :: 20], **keys) for at, (name, cpus, keys) in enumerate(apps)]

    def used(host):
        there = [app for app in defined if {"host": host, "state": "TASK_RUNNING"} in app["tasks"]]
        return sum(app["cpus"] for app in there), 64 * len(there)

    hosts = [agent(host, 16, used=used(host), attributes={"rack": "one"}) for host in own]
    hosts += [agent(f"other-{number}.example", 16, attributes={"rack": "two"}) for number in range(others)]
    return saved({"slaves": hosts}, {"apps": defined})


def drain(data, *flags):
    done = run("fit", "-q", "--without", "rack=one", *flags, stdin=data)
    return done.returncode, done.stdout.decode()


APPS = [(f"/team-{number % 7}/service-{number}", 1 + number % 3, {}) for number in range(80)]


def test_a_rack_of_40_hosts_fits_in_40_lines_and_the_added_hosts_take_all_that_lacks_room():
    data = racks(APPS, others=10)
    status, said = drain(data)
    answer = json.loads(drain(data, "--json")[1])
    stranded, more = sum(app["instances"] - app["places"] for app in answer["apps"]), answer["more_agents"]["count"]
    assert (status, said.splitlines()[0]) == (3, f"No: {stranded} of the 160 instances on 40 hosts cannot move.")
    assert len(said.splitlines()) <= 40 < len(drain(data, "--verbose")[1].splitlines())
    # They need 318 cpus, and ten hosts have 160.
    assert f"add {more} hosts like" in " ".join(said.split()) and more in (10, 11)
    assert all(
        app["places"] == app["instances"] for app in json.loads(drain(racks(APPS, 10 + more), "--json")[1])["apps"]
    )


def test_what_no_host_would_help_comes_first_with_its_remedy():
    pinned = {"constraints": [["rack", "CLUSTER", "one"]]}
    _, said = drain(racks([*APPS, ("/db", 1, {"container": VOLUME}), ("/tied", 1, pinned)], others=10))
    lines, words = said.splitlines(), " ".join(said.split())
    assert len(lines) <= 40 and lines[4].split()[0] == "/db"
    assert "For /db: save its data" in words and "For /tied: relax the constraint rack CLUSTER one" in words


def test_one_doubt_about_many_apps_is_said_once():
    status, said = drain(racks(APPS, others=20))
    assert (status, said.splitlines()[0]) == (4, "Cannot tell whether the 160 instances on 40 hosts can move.")
    assert said.count("Cannot tell:") == 1 and len(said.splitlines()) < 10


def test_a_yes_is_one_line_and_verbose_says_where():
    data = cluster(running("/web", 1, "a", "a"))
    brief, verbose = (run("fit", "-q", "--without", "a", *flags, stdin=data).stdout.decode() for flags in ((), ["-v"]))
    assert brief.splitlines()[0] == verbose.splitlines()[0] == "Yes: the 2 instances on a can move."
    assert "/web" in verbose and "/web" not in brief
