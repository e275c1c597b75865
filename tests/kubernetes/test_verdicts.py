"""Which nodes a verdict names for what, and the fixes for pods that need devices."""

import pytest

from tests.kubernetes.dumps import fit, pending, ready, running, stored, why
from tests.kubernetes.objects import ZONE, deployment, spec_of, term
from tests.kubernetes.test_admission import quota
from tests.kubernetes.test_stages import down

PLAIN = [ready(f"n{number}", "2") for number in range(3)]


def with_device(cpu, device):
    spec = spec_of(cpu)
    spec["containers"][0]["resources"]["limits"] = {device: "1"}
    return spec


@pytest.mark.parametrize("device", ["nvidia.com/gpu", "amd.com/gpu"])
@pytest.mark.parametrize("is_taken", [False, True])
def test_a_pod_with_a_gpu_is_told_what_the_nodes_with_gpus_lack(device, is_taken):
    other = with_device("1", device) if is_taken else spec_of("6")
    others = running("big", "g1", other, ("Job", "big")), running("small", "g1", spec_of("0"), ("Job", "small"))
    own = with_device("4", device)
    app = why(*PLAIN, ready("g1", "8", more={device: "1"}), *others, pending(own), stored(own))
    lack = f"{device} (needs 1, none free)" if is_taken else "cpu (needs 4, at most 2 free on g1)"
    assert app.verdict == f"Short of resources: g1 has too little {lack}; n0, n1 and n2 have no {device}."
    cuts = [] if is_taken else ["cpu request of container main 4 → 2"]
    assert [fix.how for fix in app.fixes] == [*cuts, "add 1 node like g1", "free room on g1: move or stop default/big"]


def test_room_is_freed_of_pods_that_need_no_gpu_if_that_is_enough():
    gpu = "nvidia.com/gpu"
    others = running("a", "g1", with_device("3", gpu), ("Job", "a")), running("b", "g1", spec_of("3"), ("Job", "b"))
    fixes = fit(deployment(with_device("4", gpu)), ready("g1", "8", more={gpu: "2"}), *others).apps[0].fixes
    assert (fixes[-1].changes[0].what, fixes[-1].changes[0].to) == ("free_room", ["default/b"])


def test_each_node_is_named_for_what_it_lacks():
    nodes = ready("a", "1"), ready("b", memory="512Mi"), ready("c", more={"pods": "1"})
    assert why(*nodes, running("x", "c", owner=("Job", "x")), pending(spec_of("2"))).verdict.partition(": ")[2] == (
        "a has too little cpu (needs 2, at most 1 free on a); "
        "b has too little memory (needs 1Gi, at most 512Mi free on b); "
        "c has the most pods that the kubelet allows."
    )


def test_a_node_that_is_not_selected_is_not_named_for_being_down_or_cordoned():
    nodes = ready("b1", "1", zone="b"), down("a1"), ready("a2", unschedulable=True)
    verdict = why(*nodes, pending(spec_of("2", nodeSelector={ZONE: "b"}))).verdict
    assert verdict.endswith(f"; nodeSelector {ZONE}=b rules out a1 and a2.")
    assert why(*nodes, pending(spec_of("2", nodeSelector={ZONE: "a"}))).cause == "node_unhealthy"


def test_a_second_obstacle_has_a_sentence_of_its_own():
    verdict = why(ready("n1"), pending(spec_of("5")), quota({"cpu": "1"}, {"cpu": "6"})).verdict
    assert "in use). Besides that, it is too big" in verdict


def tainted(name, value):
    return ready(name, taints=[{"key": "sla", "value": value, "effect": "NoSchedule"}])


@pytest.mark.parametrize("count", [3, 30])
@pytest.mark.parametrize(("operator", "value", "nodes"), [("Lt", "1", ["n0"]), ("Equal", "1", ["n1"]), ("Gt", "x", [])])
def test_a_toleration_takes_the_values_that_it_names(count, operator, value, nodes):
    spec = spec_of("4", tolerations=[{"key": "sla", "operator": operator, "value": value}])
    [app] = fit(deployment(spec, 2), *(tainted(f"n{each}", str(each)) for each in range(count))).apps
    assert [each.hostname for each in app.hosts] == nodes


def test_a_comparing_toleration_is_unchecked_in_a_manifest_since_it_needs_a_feature_gate():
    spec = spec_of(tolerations=[{"key": "sla", "operator": "Gt", "value": "900"}])
    answer = fit(deployment(spec), tainted("low", "900"), tainted("high", "950"))
    assert (answer.apps[0].hosts[0].hostname, answer.apps[0].unchecked) == ("high", ("UnknownField",))
    assert "tolerations.operator" in answer.cannot_tell[0]


@pytest.mark.parametrize(("policy", "places"), [("Ignore", 2), ("Honor", 4)])
def test_a_spread_that_honours_taints_leaves_out_a_zone_that_is_down(policy, places):
    spread = term("web", ZONE, maxSkew=1, whenUnsatisfiable="DoNotSchedule", nodeTaintsPolicy=policy)
    nodes = down("a1"), ready("b1", zone="b"), ready("c1", zone="c")
    [app] = fit(deployment(spec_of(topologySpreadConstraints=[spread]), 4), *nodes).apps
    assert app.places == places
    assert any(fix.how.startswith("set nodeTaintsPolicy") for fix in app.fixes) == (policy == "Ignore")


def test_a_count_of_nodes_that_cannot_allocate_a_claim_is_a_sentence():
    stuck = pending(spec_of(), "0/3 nodes are available: 3 cannot allocate all claims.")
    assert "says that 3 nodes cannot allocate all claims" in why(*PLAIN, stuck).verdict


def test_a_device_that_no_node_has_is_named_once():
    verdict = why(*PLAIN, pending(with_device("1", "amd.com/gpu"))).verdict
    assert verdict == "It is too big for any node, even an empty one: n0, n1 and n2 have no amd.com/gpu."
