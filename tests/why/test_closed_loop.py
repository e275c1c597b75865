"""Apply each fix to a simulated cluster, and match again with the simulator's own matcher."""

import copy

import pytest

from tests.helpers import explain
from tests.simulator import ERAS, api, check, render
from tests.simulator.stuck import applied, loosest, outcomes, stuck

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
