"""Worked examples of each rule, through `fit`."""

import pytest

import logmine
from logmine.schedulers.marathon.java_regex import matches
from tests.replies import agent, offer, queue

RACKS = {"a1": "a", "a2": "a", "b1": "b", "c1": "c"}
CLUSTER = {
    "slaves": [
        agent(host, attributes={"rack": rack, "gen": 2.0 if rack == "a" else 2.5}) for host, rack in RACKS.items()
    ]
}


def fit(cluster=CLUSTER, **settings):
    [app] = logmine.fit(cluster, **settings).apps
    return app


@pytest.mark.parametrize(
    ("constraint", "release", "places"),
    [
        ("hostname:UNIQUE", "1.11", 4),
        ("rack:UNIQUE", "1.11", 3),
        ("rack:MAX_PER:2", "1.11", 6),
        ("@hostname:MAX_PER:3", "1.6", 12),
        ("@hostname:MAX_PER:3", "1.5", 0),
        ("rack:CLUSTER:a", "1.11", 8),
        ("rack:CLUSTER", "1.11", 4),
        ("rack:LIKE:[ab]", "1.11", 12),
        ("hostname:LIKE:a", "1.11", 0),
        (r"hostname:LIKE:\Qa\E\p{Digit}", "1.11", 8),
        ("rack:UNLIKE:a", "1.11", 8),
        ("row:UNLIKE:a", "1.11", 16),
        ("row:UNIQUE", "1.11", 0),
        ("gen:IS:2.000", "1.11", 8),
        ("gen:CLUSTER:2.0", "1.11", 0),
        ("gen:LIKE:2", "1.2", 8),
        ("gen:LIKE:2", "1.1", 0),
        ("rack:GROUP_BY:3", "1.10.26", 13),
        ("rack:GROUP_BY:inf", "1.10.26", 3),
        ("rack:GROUP_BY:3", "1.11", 15),
    ],
)
def test_each_operator(constraint, release, places):
    assert fit(cpus=1, instances=20, constraint=constraint, release=release).places == places


@pytest.mark.parametrize(("release", "places"), [({"release": "1.10.26"}, 1), ({"release": "1.11"}, 3), ({}, 1)])
def test_both_rules_for_group_by_and_the_smaller_if_the_release_is_unknown(release, places):
    one_rack = {"slaves": [agent("a", cpus=16, attributes={"rack": "a"}), agent("b", cpus=0, attributes={"rack": "b"})]}
    app = fit(one_rack, instances=6, constraint="rack GROUP_BY 2", **release)
    assert (app.places, any("release is unknown" in note for note in app.notes)) == (places, not release)


def test_group_by_without_a_number_places_nothing_from_1_11():
    assert fit(constraint="rack:GROUP_BY", release="1.11").places == 0
    assert fit(constraint="rack:GROUP_BY").unchecked == ("UnfulfilledConstraint",)
    assert fit(constraint="rack:GROUP_BY", release="1.9").unchecked == ()


def test_equal_is_enough_and_each_instance_takes_its_ports():
    assert fit({"slaves": [agent("a", cpus=0.3)]}, cpus=0.1, instances=5).places == 3
    assert fit(instances=9, ports=[31000]).places == 4
    assert fit({"slaves": [agent("a", ports="[1-5]")]}, cpus=0.1, instances=9, ports=[0, 0]).places == 2
    assert fit(ports=[80]).blockers[0].missing_ports == (80,)


def test_only_accepted_roles_count_and_before_0_9_2_one_entry_must_do():
    split = {"slaves": [agent("a", reserved_resources={"shop": {"cpus": 2}})]}
    assert [
        fit(split, cpus=3, **keys).places for keys in ({}, {"roles": "*,shop"}, {"roles": "*,shop", "release": "0.9.1"})
    ] == [0, 1, 0]
    assert fit(split, cpus=3).fixes[-1].unchecked == ("UnfulfilledRole",)


def test_a_remote_region_needs_a_constraint_on_the_fault_domain():
    def domain(region):
        return {"fault_domain": {"region": {"name": region}, "zone": {"name": f"{region}-1"}}}

    agents = {"slaves": [agent("near", cpus=1, domain=domain("eu")), agent("far", domain=domain("us"))]}
    state = {**agents, "domain": domain("eu")}
    assert {each.hostname: each.reasons for each in fit(state, cpus=2).blockers}["far"] == ("RemoteRegion",)
    assert fit(state, cpus=2, constraint="@region:IS:us").places == fit(state, cpus=2, release="1.5").places == 1
    assert fit(agents, cpus=2).unchecked == ("RemoteRegion",)


def test_the_gpu_policy():
    gpus = {"slaves": [agent("a", gpus=1)]}
    assert [fit(gpus, **keys).places for keys in ({"cpus": 1}, {"gpus": 1}, {"release": "1.7"})] == [0, 1, 1]
    assert (
        fit(gpus, definition={"id": "/a", "cpus": 1, "labels": {"GPU_SCHEDULING_BEHAVIOR": "unrestricted"}}).places == 1
    )


@pytest.mark.parametrize(
    "pattern", ["(a|a)+b", "(a*)*b", "((a{900}){900}){900}", "(?:a|aa)+(?<!a)", "(" * 3000, "a{2,1}", "[a"]
)
def test_a_pattern_that_cannot_be_judged_in_time_is_never_a_match(pattern):
    assert not matches(pattern, "a" * 200)
    hosts = [offer("a" * 60 + str(number), "UnfulfilledConstraint") for number in range(200)]
    [app] = logmine.explain(logmine.parse(queue(*hosts, constraints=[["hostname", "LIKE", pattern]]), types="all")).apps
    assert app.cause == "constraint"


def test_a_pattern_that_is_not_understood_is_unchecked():
    assert fit(constraint=r"rack:LIKE:\p{javaLowerCase}").unchecked == ("UnfulfilledConstraint",)
