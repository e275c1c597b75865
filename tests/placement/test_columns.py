"""A matcher that is a copy of another, or has been changed in place, answers as a new one for the same hosts does."""

import random

import pytest
from msgspec.structs import replace

from logmine.answers.obstacles import Obstacles, obstacle_of
from logmine.model.hosts import Host, NodeResources
from logmine.model.pods import Expression, Manifest, PodContainer, PodSpec, PodTerm, Selector
from logmine.placement.matcher import Matcher
from logmine.schedulers.kubernetes.app import PodApp, Surroundings
from tests.kubernetes.objects import HOST, ZONE

NAMES = ("web", "db", "cache")


def empty_host(number):
    room = NodeResources({"*": {"cpus": 4.0, "pods": 110.0}}, {"*": ((1, 65535),)})
    return Host(f"n{number}", room, attributes={HOST: f"n{number}", ZONE: "abc"[number % 3]})


def random_app(rng):
    def terms(**keys):
        by_labels = Selector({"app": rng.choice(NAMES)})
        by_expression = Selector(None, (Expression("app", rng.choice(("In", "NotIn")), tuple(rng.sample(NAMES, 2))),))
        term = PodTerm(rng.choice((HOST, HOST, ZONE)), rng.choice((by_labels, by_labels, by_expression)), **keys)
        return (term,) if rng.random() < 0.4 else ()

    containers = (PodContainer("main", requests={"cpus": rng.choice((1.0, 2.5))}),)
    spec = PodSpec(containers, anti_affinity=terms(), spread=terms(max_skew=1))
    manifest = Manifest(spec, {"app": rng.choice(NAMES)})
    around = Surroundings(existing_anti_affinity=(HOST, ZONE))
    return PodApp(manifest=manifest, amounts={}, waiting=rng.choice((1, 2, 3)), surroundings=around).compiled()


def changed(rng, matcher, app):
    """Return the matcher after one change of any kind."""
    hosts, kind = matcher.hosts, rng.choice(("take", "take", "append", "rooms", "hosts", "more"))
    at = rng.randrange(len(hosts))
    if kind == "take":
        for index, count in matcher.place(app).counts.items():
            matcher.take(index, app.reserve(hosts[index].room, count))
    elif kind == "append":
        matcher.append(empty_host(len(hosts)))
    elif kind == "rooms":
        return matcher.with_rooms({at: empty_host(at).room}).with_rooms({0: hosts[1].room}).with_more([])
    elif kind == "hosts":
        return matcher.with_hosts({at: replace(hosts[at], hard_failures=frozenset(["AgentMaintenance"]))})
    else:
        return matcher.with_more([empty_host(len(hosts))])
    return matcher


@pytest.mark.parametrize("seed", range(25))
def test_changes_leave_nothing_stale(seed):
    rng = random.Random(seed)
    apps, matcher = [random_app(rng) for _ in range(4)], Matcher(map(empty_host, range(16)))
    for _ in range(15):
        matcher = changed(rng, matcher, rng.choice(apps))
        new, obstacles = Matcher(matcher.hosts), Obstacles(matcher)
        for app in rng.sample(apps, 2):
            assert matcher.place(app) == new.place(app)
            assert obstacles.of(app) == [obstacle_of(each) for each in new.failures(app)]


@pytest.mark.parametrize("seed", range(10))
def test_trying_a_few_hosts_first_places_as_many(seed):
    rng = random.Random(seed)
    matcher = Matcher(map(empty_host, range(90)))
    for app in (random_app(rng) for _ in range(30)):
        placement = matcher.place_quickly(app)
        assert placement.total == Matcher(matcher.hosts).place(app).total
        for index, count in placement.counts.items():
            matcher.take(index, app.reserve(matcher.hosts[index].room, count))
