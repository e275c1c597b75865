"""What every filter must do, and what it takes to add one."""

import pytest
from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.needs import Constraint, Shortfall
from logmine.model.pods import Manifest, PodSpec
from logmine.placement.app import App, NodeFailure
from logmine.placement.resources import ResourceFilter
from logmine.schedulers.kubernetes.app import PodApp
from logmine.schedulers.marathon.app import MarathonApp
from tests.helpers import ROOT
from tests.kubernetes.objects import node, spec_of
from tests.placement.new_filter import PodOs
from tests.placement.pods import fit, why

PLAIN = App(amounts={})
MARATHON = MarathonApp(amounts={}, roles=("*",))
POD = PodApp(amounts={}, manifest=Manifest(PodSpec()))
CPU = (Shortfall("cpus", 2, 1.5),)


def failure(*reasons, **keys):
    return NodeFailure("n1", frozenset(reasons), **keys)


def broken(*parts):
    return failure(reason.CONSTRAINT, constraints=(Constraint(*parts),))


def first(app, *failures):
    """The cause and the words of the first filter that refuses."""
    found = next(each for each in app.filters if each.refuses(app, failures[0]))
    return found.cause, found.describe(app, failures)


@pytest.mark.parametrize(
    ("app", "failed", "cause", "words"),
    [
        (PLAIN, broken("hostname", "IS", "n2"), "constraint", "it must run on n2, which rules out n1"),
        (PLAIN, failure(reason.MAINTENANCE, reason.CPUS), "resources", "n1 has too little cpus"),
        (PLAIN, failure(reason.NODE_RESERVED), "node_reserved", "n1 is reserved for other applications"),
        (PLAIN, broken("gpu", "TAINT", "yes"), "taint", "n1 has the taint gpu=yes"),
        (PLAIN, broken("pod", "ANTI_AFFINITY"), "constraint", "its pod anti-affinity rules out n1"),
        (POD, failure(reason.MAINTENANCE, reason.CPUS), "cordoned", "n1 is cordoned"),
        (POD, broken("*", "TAINT"), "taint", "n1 has a taint that it does not tolerate"),
        (POD, broken("node", "AFFINITY"), "constraint", "its node affinity rules out n1"),
        (POD, broken("topology", "SPREAD"), "constraint", "its topology spread rules out n1"),
        (POD, failure(reason.PORTS), "fixed_port", "a host port that it needs is taken on n1"),
        (POD, failure(reason.MEMORY), "resources", "n1 has too little memory"),
        (
            POD,
            failure(reason.CPUS, short=CPU),
            "resources",
            "n1 has too little cpu (needs 2, at most 1500m free on n1)",
        ),
        (POD, failure(reason.VOLUME), "volume", "its volumes are not available on n1"),
        (MARATHON, failure(reason.ROLE, reason.CPUS), "role", "n1 has nothing in the roles that it accepts (*)"),
        (MARATHON, broken("rack", "GROUP_BY", "2"), "constraint", "the constraint rack GROUP_BY 2 rules out n1"),
        (MARATHON, failure(reason.CONSTRAINT), "constraint", "a placement constraint rules out n1"),
        (MARATHON, failure(reason.PORTS), "resources", "n1 cannot give it the ports that it needs"),
        (MARATHON, failure(reason.PORTS, missing_ports=(80,)), "fixed_port", "the fixed port 80 is not free on n1"),
        (MARATHON, failure(reason.SCARCE), "gpu_policy", "n1 is kept for apps that ask for GPUs"),
    ],
)
def test_the_first_filter_that_refuses_gives_the_cause_and_the_words(app, failed, cause, words):
    assert first(app, failed) == (cause, words)


def test_memory_in_decimal_units_is_worded_without_noise():
    short = Shortfall("mem", round(5e9 / 2**20, 9), round(4e9 / 2**20, 3))
    words = first(POD, failure(reason.MEMORY, short=(short,)))[1]
    assert words == "n1 has too little memory (needs 5G, at most 3814Mi free on n1)"


@pytest.mark.parametrize(
    ("names", "words"),
    [
        (["a", "b", "c"], "a, b and c are"),
        (["a", "b", "c", "d", "e"], "a, b, c and 2 more are"),
        (["", "", ""], "3 hosts are"),
        ([""], "1 host is"),
        ([None], "the offers seen are"),
    ],
)
def test_three_hosts_are_named_and_the_rest_are_counted(names, words):
    failures = [replace(failure(reason.INACTIVE), host=name) for name in names]
    assert first(MARATHON, *failures)[1] == f"{words} inactive"


@pytest.mark.parametrize("app", [PLAIN, MARATHON, POD])
def test_every_filter_has_a_documented_cause_and_claims_no_node_that_fits(app):
    documented = (ROOT / "docs/why.md").read_text()
    for each in app.filters:
        assert f"`{each.cause}`" in documented
        assert not each.refuses(app, failure())


def test_a_new_filter_takes_one_file_and_one_line(monkeypatch):
    nodes = [node("a", labels={"kubernetes.io/os": "windows"})]
    spec = spec_of(tolerations=[{"key": "linux-only", "operator": "Exists"}])
    assert fit(nodes, spec).places == 1
    monkeypatch.setattr(PodApp, "filters", (*PodApp.filters, PodOs()))

    app = why(nodes, spec)
    assert app.cause == "constraint"
    assert "its need for linux rules out a" in app.verdict
    assert list(map(str, app.agents[0].constraints)) == ["os NEEDS linux"]
    [fix] = app.fixes
    assert (fix.how, fix.places) == ("drop its need for linux", 1)
    assert fix.command.startswith("kubectl patch deployment/web") and '"tolerations":[]' in fix.command
    assert fit(nodes, spec).blockers[0].rules == ("its need for linux",)


def test_hosts_without_free_gpus_are_named_apart_from_those_that_lack_something_else():
    def short(host, resource, needed, offered):
        return NodeFailure(host, frozenset([reason.short_of(resource)]), (Shortfall(resource, needed, offered),))

    failures = [short("plain", "gpus", 1, 0), short("gpu", "cpus", 4, 2)]
    assert ResourceFilter().describe(App(amounts={"cpus": 4, "gpus": 1}), failures) == (
        "gpu has too little cpus (needs 4, at most 2 free on gpu); plain has too little gpus (needs 1, none free)"
    )
