"""Whether other apps that are placed first can leave one without room."""

import random
from itertools import combinations_with_replacement

import pytest

from logmine.model.hosts import Host, NodeResources
from logmine.placement.app import App
from logmine.placement.crowding import Crowding
from logmine.placement.matcher import Matcher
from tests.kubernetes.dumps import drain, ready, running
from tests.kubernetes.objects import HOST, REQUIRED, ZONE, spec_of, term


@pytest.mark.parametrize("seed", range(150))
def test_the_answer_is_that_of_trying_every_placement_of_the_rivals(seed):
    rng = random.Random(seed)
    free = [rng.randrange(9) for _ in range(4)]
    need, size, places, count = rng.randrange(1, 4), rng.randrange(1, 4), rng.randrange(1, 5), rng.randrange(1, 6)
    free[0] = max(free[0], need, size)
    matcher = Matcher([Host(f"n{n}", NodeResources({"*": {"cpus": cpus}})) for n, cpus in enumerate(free)])
    app, rival = App(amounts={"cpus": need}, waiting=places), App(amounts={"cpus": size}, waiting=count)
    fewest = min(
        sum(max(cpus - size * taken.count(n), 0) // need for n, cpus in enumerate(free))
        for taken in combinations_with_replacement(range(4), count)
    )
    assert Crowding([app, rival], matcher).may_be_crowded_out(app, places) == (fewest < places)


def spread(key):
    return {"topologySpreadConstraints": [term("web", key, maxSkew=1, whenUnsatisfiable="DoNotSchedule")]}


APART = {"affinity": {"podAntiAffinity": {REQUIRED: [term("web", ZONE)]}}}


@pytest.mark.parametrize("rule", [spread(ZONE), spread(HOST), APART])
@pytest.mark.parametrize(
    ("others", "unchecked"),
    [
        ([ready("small", "2", "b")], ("OfferOrder",)),
        ([ready("small", "3", "b")], ()),
    ],
)
def test_room_in_one_domain_does_not_make_up_for_another_that_a_rival_can_fill(rule, others, unchecked):
    web = [running(f"web-{n}", "n1", spec_of("2", **rule)) for n in range(2)]
    rival = running("cache-0", "n1", spec_of("1"), ("ReplicaSet", "cache"))
    app = drain(ready("n1", "8"), ready("large", "64", "c"), *others, *web, rival).apps[0]
    assert (app.instances, app.places, app.unchecked) == (2, 2, unchecked)


@pytest.mark.parametrize("rule", [spread(ZONE), spread(HOST), APART])
def test_a_domain_may_be_lost_if_enough_others_remain(rule):
    web = [running(f"web-{n}", "n1", spec_of("2", **rule)) for n in range(2)]
    rival = running("cache-0", "n1", spec_of("1"), ("ReplicaSet", "cache"))
    app = drain(ready("n1", "8"), *(ready(zone, "2", zone) for zone in "bcd"), *web, rival).apps[0]
    assert (app.instances, app.places, app.unchecked) == (2, 2, ())


@pytest.mark.parametrize(("zones", "unchecked"), [("bbcc", ()), ("bccc", ("OfferOrder",))])
def test_under_two_spreads_each_zone_needs_a_spare_node(zones, unchecked):
    both = [*spread(ZONE)["topologySpreadConstraints"], *spread(HOST)["topologySpreadConstraints"]]
    web = [running(f"web-{n}", "n1", spec_of("2", topologySpreadConstraints=both)) for n in range(2)]
    rival = running("cache-0", "n1", spec_of("1"), ("ReplicaSet", "cache"))
    others = [ready(f"other{n}", "2", zone) for n, zone in enumerate(zones)]
    app = drain(ready("n1", "8"), *others, *web, rival).apps[0]
    assert (app.instances, app.places, app.unchecked) == (2, 2, unchecked)
