"""Apply each fix to a simulated cluster, and match again with the simulator's own matcher."""

import copy
import random

import pytest

import logmine
from tests.helpers import explain
from tests.simulator import ERAS, api, check, render
from tests.simulator.cluster import version
from tests.simulator.stuck import applied, loosest, outcomes, random_agents, random_app, stuck

WAIVED = {
    "UnfulfilledConstraint": ("constraints", ()),
    "InsufficientPorts": ("fixed_ports", ()),
    "DeclinedScarceResources": ("gpu_policy", "unrestricted"),
    "UnfulfilledRole": ("roles", ("*", "edge")),
    "InsufficientCpus": ("cpus", 0),
    "InsufficientMemory": ("mem", 0),
    "InsufficientDisk": ("disk", 0),
}


@pytest.mark.parametrize("with_tasks", [False, True])
@pytest.mark.parametrize("release", ["1.6.590", "1.11.23"])
def test_from_a_queue_reply_places_is_exact_and_the_best_fix_starts_all(release, with_tasks):
    exact = total = 0
    for seed in range(40):
        marathon = stuck(release, seed)
        [app], agents = marathon.waiting, marathon.agents
        tasks = [{"apps": [api.definition(app, with_tasks=True)]}] * with_tasks
        found = explain(api.saved(api.queue(marathon), *tasks))["/a"]
        assert found["instances_waiting"] == app.missing
        if outcomes(release, loosest(app), agents) == {app.missing}:
            assert outcomes(release, applied(found["fixes"][0], app), agents) == {app.missing}, seed
        for fix in found["fixes"]:
            assert fix["patch"] or "gpu_policy" in [change["what"] for change in fix["changes"]], (seed, fix)
            started = min(outcomes(release, applied(fix, app), agents))
            exact, total = exact + (fix["places"] == started), total + 1
            # The reply shows neither the release nor, without the tasks, how the running instances are spread.
            by_release = fix["places"] < started and any("1.10.26" in note for note in found["notes"])
            by_spread = app.running_on and not with_tasks and "UnfulfilledConstraint" in fix["unchecked"]
            assert fix["places"] == started or by_release or by_spread, (seed, fix)
    assert exact / total > 0.98


@pytest.mark.parametrize("release", ["1.11.23"])
def test_no_change_of_a_fix_is_needless(release):
    tried = 0
    for seed in range(40):
        marathon = stuck(release, seed)
        [app] = marathon.waiting
        found = explain(api.saved(api.queue(marathon), {"apps": [api.definition(app, with_tasks=True)]}))["/a"]
        for fix in found["fixes"] if "GROUP_BY" not in str(app.constraints) else ():
            for change in fix["changes"]:
                rest = {"changes": [each for each in fix["changes"] if each is not change]}
                assert min(outcomes(release, applied(rest, app), marathon.agents)) < fix["places"], (seed, fix)
                tried += len(fix["changes"]) > 1
    assert tried > 20


@pytest.mark.parametrize("release", [*ERAS, "1.3.14", "1.4.13", "1.11.23"])
def test_from_a_log_a_fix_fails_only_for_what_it_left_unchecked(release):
    tried = 0
    for seed in range(25):
        marathon = stuck(release, seed)
        [app], agents = marathon.waiting, marathon.agents
        for fix in explain(render(marathon.entries))["/a"]["fixes"]:
            fixed, tried = applied(fix, app), tried + 1
            for agent in (agent for agent in agents if agent.host in fix["hosts"]):
                assert set(check(release, fixed, agent).reasons) <= set(fix["unchecked"]), (seed, fix)
            waived = copy.copy(fixed)
            for name in WAIVED.keys() & fix["unchecked"]:
                setattr(waived, *WAIVED[name])
            assert min(outcomes(release, waived, agents)) >= fix["places"], (seed, fix)
    assert tried > 5


@pytest.mark.parametrize("first_seed", [0, 100])
def test_disks_regions_reservations_and_default_ports(first_seed):
    patches = 0
    for seed in range(first_seed, first_seed + 100):
        rng, release = random.Random(seed), "1.11.23"
        agents, app = random_agents(rng, version(release)), random_app(rng, version(release))
        for agent in agents:
            agent.remote, agent.ports = rng.random() < 0.2, [*agent.ports[:-1], (31000, 31000 + rng.randrange(4))]
            agent.disks = [
                [rng.choice(("path", "mount")), f"/mnt/d {n}", rng.choice((1000, 6000))]
                for n in range(rng.randrange(4))
            ]
        app.volumes = tuple(
            (rng.choice(("root", "path", "mount")), rng.choice((500, 3000))) for _ in range(rng.randrange(3))
        )
        app.cpus, app.fixed_ports = min(app.cpus, 2.0), ()
        definition = api.definition(app) | {"role": "edge"}
        if rng.random() < 0.5:
            # A bridge with no mappings gets one, with a free host port.
            definition["networks"], app.dynamic_ports = [{"mode": "container/bridge"}], 1
            definition.setdefault("container", {})
        [found] = logmine.fit(
            api.operator_agents(agents), definition=definition, release=release, region="home"
        ).to_dict()["apps"]
        assert (
            found["places"] == min(outcomes(release, app, agents)) or "UnfulfilledConstraint" in found["unchecked"]
        ), seed
        for fix in (fix for fix in found["fixes"] if fix["patch"] and not fix["unchecked"]):
            assert fix["places"] == min(outcomes(release, applied(fix, app), agents)), (seed, fix)
            patches += 1
    assert patches > 40
