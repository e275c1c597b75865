"""The search for fixes, against trying every set of edits."""

import random
from itertools import product

import pytest

from logmine.model.hosts import Host, NodeResources
from logmine.model.needs import Constraint
from logmine.placement.edits import Edit, Severity, edited
from logmine.placement.matcher import Matcher
from logmine.placement.resources import ResourceFilter
from logmine.placement.search import candidate_edits, find_fixes
from logmine.schedulers.marathon.app import MarathonApp

PORTS = {"*": ((31000, 31010),), "edge": ((80, 90), (31000, 31010))}
RULES = [
    Constraint("hostname", "UNIQUE"),
    Constraint("rack", "GROUP_BY", "3"),
    Constraint("rack", "MAX_PER", "1"),
    Constraint("rack", "UNLIKE", "r1"),
    Constraint("tier", "LIKE", "prdo"),
    Constraint("tier", "CLUSTER", "test"),
]
LEAST = {"cpus": [0.01], "mem": [16], "gpus": [1]}


def random_host(rng, name):
    free = {"cpus": [0.3, 1, 1.5, 2, 2.5, 3, 4, 8], "mem": [100, 300, 512, 700, 1024, 4096], "gpus": [0, 0, 1, 2, 3]}
    amounts = {rng.choice(["*", "*", "*", "edge"]): {name: rng.choice(each) for name, each in free.items()}}
    attributes = {"rack": rng.choice(["r1", "r2", "r3"]), "tier": rng.choice(["prod", "test"])}
    return Host(name, NodeResources(amounts, PORTS), attributes=attributes)


def random_app(rng):
    return MarathonApp(
        amounts={"cpus": rng.randint(1, 4), "mem": rng.choice([256, 512, 1024]), "gpus": rng.choice([0, 0, 1, 3])},
        waiting=rng.choice([1, 1, 2, 3, 6]),
        roles=("*",),
        constraints=tuple(rng.sample(RULES, rng.randint(0, 2))),
        ports=rng.choice([(), (), (80,), (31000,)]),
        gpu_restricted=rng.random() < 0.5,
    )


def rank(edits, places, app):
    severities = sorted((edit.severity for edit in edits), reverse=True)
    return places < app.waiting, any(edit.is_deep for edit in edits), len(edits), severities, -places


def every_set(app, matcher):
    choices = candidate_edits(app, matcher)
    for name, need in app.amounts.items():
        half = -(-need // 2) if name == "gpus" else need / 2
        choices.append(
            [Edit(ResourceFilter(), name, need, to, Severity.AMOUNT) for to in {half, *LEAST[name]} if to < need]
        )
    return (set(filter(None, edits)) for edits in product(*([None, *each] for each in choices)))


@pytest.mark.parametrize("first_seed", [900, 1000, 1400])
def test_a_best_fix_of_up_to_four_changes_is_found_and_no_change_is_needless(first_seed):
    compared = 0
    for seed in range(first_seed, first_seed + 100):
        rng = random.Random(seed)
        app, matcher = random_app(rng), Matcher([random_host(rng, f"h{n}") for n in range(rng.randint(1, 6))])
        counts = {frozenset(edits): matcher.place(edited(app, edits)).total for edits in every_set(app, matcher)}
        best = min((rank(edits, n, app) for edits, n in counts.items() if n > counts[frozenset()]), default=None)
        found = find_fixes(app, matcher)
        assert bool(found) == bool(best), seed
        for fix in found:
            assert all(matcher.place(edited(app, {*fix.edits} - {e})).total < fix.places for e in fix.edits), seed
        if best and best[2] <= 4:
            assert rank(found[0].edits, found[0].places, app) == best, seed
            compared += 1
    assert compared > 50


def test_a_fix_of_many_changes_still_corrects_and_relaxes_before_it_drops():
    room = NodeResources({"edge": {"cpus": 4, "mem": 1024, "disk": 100}}, {"edge": ((31000, 31010),)})
    host = Host("a", room, attributes={"tier": "prod", "rack": "r1"})
    rules = Constraint("hostname", "UNIQUE"), Constraint("tier", "LIKE", "prdo"), Constraint("rack", "UNIQUE")
    app = MarathonApp(
        amounts={"cpus": 4, "mem": 1024, "disk": 100}, waiting=2, roles=("*",), constraints=rules, ports=(80,)
    )
    best = find_fixes(app, Matcher([host]))[0]
    assert best.places == 2
    assert list(map(str, best.app.constraints)) == ["hostname MAX_PER 2", "tier LIKE prod", "rack MAX_PER 2"]
