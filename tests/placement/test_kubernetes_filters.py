"""Worked examples of each Kubernetes filter. The counts follow from the Kubernetes documentation of each rule."""

import pytest

from tests.kubernetes.objects import HOST, REQUIRED, ZONE, container, node, spec_of, term
from tests.placement.pods import fit, running

DEDICATED = {"key": "dedicated", "value": "db", "effect": "NoSchedule"}


def zones(**cpus):
    """One node for each keyword, in the zone that its name starts with."""
    return [node(name, str(cpu), "64Gi", {ZONE: name[0]}) for name, cpu in cpus.items()]


def spread(skew=1, key=ZONE, when="DoNotSchedule", app="db", **keys):
    return {"topologySpreadConstraints": [term(app, key, maxSkew=skew, whenUnsatisfiable=when, **keys)]}


def own_spread(skew=1, **keys):
    return spread(skew, app="web", **keys)


def affinity(kind, *terms):
    return {"affinity": {kind: {REQUIRED: list(terms)}}}


def node_affinity(*terms):
    own = [{"matchExpressions": [{"key": k, "operator": op, "values": list(v)} for k, op, *v in t]} for t in terms]
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": own}}}}


def port(**keys):
    return {"containers": [container(ports=[{"containerPort": 80, "hostPort": 80, **keys}])]}


def tainted(**keys):
    return [node("a", taints=[DEDICATED | keys]), node("b", "1")]


LABELLED = [node(name, "1", labels={"gen": gen}) for name, gen in (("a", "1"), ("b", "2"), ("c", "3"))]
LABELLED.append(node("d", "1"))
# Zone b has room for one pod.
UNEVEN = zones(a=16, b=1)
TAINTED_ZONE = [*zones(a=16), node("b", labels={ZONE: "b"}, taints=[DEDICATED])]
TWO_ZONES = zones(a1=2, a2=2, b1=2)
KEEPS_WEB_AWAY = affinity("podAntiAffinity", term("web", ZONE))

# The nodes, the pods on them, the spec of pods of one cpu, and how many of 12 fit.
CASES = {
    "cordon": ([node("a", unschedulable=True), node("b", "1")], [], {}, 1),
    "cordon, tolerated": ([node("a", unschedulable=True)], [], {"tolerations": [{"operator": "Exists"}]}, 4),
    "taint": (tainted(), [], {}, 1),
    "taint, only preferred": (tainted(effect="PreferNoSchedule"), [], {}, 5),
    "taint, tolerated": (tainted(), [], {"tolerations": [DEDICATED]}, 5),
    "taint, any value": (tainted(), [], {"tolerations": [{"key": "dedicated", "operator": "Exists"}]}, 5),
    "taint, another value": (tainted(value="ci"), [], {"tolerations": [DEDICATED]}, 1),
    "taint, another effect": (tainted(effect="NoExecute"), [], {"tolerations": [DEDICATED]}, 1),
    "selector": (LABELLED, [], {"nodeSelector": {"gen": "2"}}, 1),
    "In": (LABELLED, [], node_affinity([("gen", "In", "1", "2")]), 2),
    "NotIn takes a node without the label": (LABELLED, [], node_affinity([("gen", "NotIn", "1")]), 3),
    "Exists": (LABELLED, [], node_affinity([("gen", "Exists")]), 3),
    "DoesNotExist": (LABELLED, [], node_affinity([("gen", "DoesNotExist")]), 1),
    "Gt": (LABELLED, [], node_affinity([("gen", "Gt", "2")]), 1),
    "Lt": (LABELLED, [], node_affinity([("gen", "Lt", "3")]), 2),
    "all of one term": (LABELLED, [], node_affinity([("gen", "Gt", "1"), ("gen", "Lt", "3")]), 1),
    "any of two terms": (LABELLED, [], node_affinity([("gen", "In", "1")], [("gen", "In", "3")]), 2),
    "an empty term": (LABELLED, [], node_affinity([]), 0),
    "host port": (TWO_ZONES, [], port(), 3),
    "host port, taken": (TWO_ZONES, [running("a1", **port())], port(), 2),
    "host port, another protocol": (TWO_ZONES, [running("a1", **port(protocol="UDP"))], port(), 3),
    "host port, another address": (TWO_ZONES, [running("a1", **port(hostIP="10.0.0.1"))], port(hostIP="10.0.0.2"), 3),
    "host port, every address": (TWO_ZONES, [running("a1", **port(hostIP="10.0.0.1"))], port(), 2),
    "cpu in use": ([node("a")], [running("a", "db", cpu="1001m")], {}, 2),
    "number of pods": ([node("a", more={"pods": "2"})], [], {}, 2),
    "init container": ([node("a")], [], {"initContainers": [container("setup", "2")]}, 2),
    "sidecar": ([node("a")], [], {"initContainers": [container("proxy", "300m", restartPolicy="Always")]}, 3),
    "maxSkew 1": (UNEVEN, [], own_spread(1), 3),
    "maxSkew 2": (UNEVEN, [], own_spread(2), 4),
    "maxSkew 3": (UNEVEN, [], own_spread(3), 5),
    "spread, only preferred": (UNEVEN, [], own_spread(when="ScheduleAnyway"), 12),
    "spread counts running pods": (UNEVEN, [running("a")], own_spread(), 2),
    "spread leaves out other namespaces": (UNEVEN, [running("a", namespace="other")], own_spread(), 3),
    "spread of other pods, at maxSkew": (UNEVEN, [running("a", "db")], spread(), 12),
    "spread of other pods, past maxSkew": (UNEVEN, [running("a", "db"), running("a", "db")], spread(), 1),
    "spread skips a node without the key": ([*UNEVEN, node("c")], [], own_spread(), 3),
    "minDomains not reached": (zones(a=16, b=16), [], own_spread(2, minDomains=3), 4),
    "minDomains reached": (zones(a=16, b=16), [], own_spread(2, minDomains=2), 12),
    "a tainted zone counts": (TAINTED_ZONE, [], own_spread(), 1),
    "a tainted zone, honoured": (TAINTED_ZONE, [], own_spread(nodeTaintsPolicy="Honor"), 12),
    "an unselected zone is left out": (UNEVEN, [], own_spread() | {"nodeSelector": {ZONE: "a"}}, 12),
    "an unselected zone counts": (
        UNEVEN,
        [],
        own_spread(nodeAffinityPolicy="Ignore") | {"nodeSelector": {ZONE: "a"}},
        1,
    ),
    "affinity": (TWO_ZONES, [running("a1", "db")], affinity("podAffinity", term("db", ZONE)), 3),
    "affinity to no pod": (TWO_ZONES, [], affinity("podAffinity", term("db", ZONE)), 0),
    "affinity to itself": (TWO_ZONES, [], affinity("podAffinity", term("web", HOST)), 2),
    "anti-affinity by node": (TWO_ZONES, [], affinity("podAntiAffinity", term("web", HOST)), 3),
    "anti-affinity by zone": (TWO_ZONES, [], KEEPS_WEB_AWAY, 2),
    "anti-affinity on nodes without the key": ([node("a"), node("b")], [], KEEPS_WEB_AWAY, 8),
    "anti-affinity to others": (TWO_ZONES, [running("a1", "db")], affinity("podAntiAffinity", term("db", ZONE)), 2),
    "a running pod's anti-affinity": (TWO_ZONES, [running("a1", "db", **KEEPS_WEB_AWAY)], {}, 2),
    "that of another namespace": (TWO_ZONES, [running("a1", "db", "other", **KEEPS_WEB_AWAY)], {}, 5),
}


@pytest.mark.parametrize(("nodes", "pods", "keys", "places"), CASES.values(), ids=CASES)
def test_each_rule(nodes, pods, keys, places):
    assert fit(nodes, spec_of(**keys), 12, pods).places == places


def test_a_topology_key_is_a_label_even_if_it_is_called_hostname():
    nodes = [node(name, labels={"hostname": "shared"}) for name in "ab"]
    assert fit(nodes, spec_of(**affinity("podAntiAffinity", term("web", "hostname"))), 2).places == 1


@pytest.mark.parametrize(
    ("keys", "name"),
    [
        ({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}, "VolumeUnavailable"),
        ({"resourceClaims": [{"name": "gpu"}]}, "DeviceClaimUnavailable"),
        (
            affinity("podAntiAffinity", term("db", HOST, namespaceSelector={"matchLabels": {"team": "a"}})),
            "UnfulfilledConstraint",
        ),
    ],
)
def test_an_unknown_check_lets_the_pod_in_and_is_named(keys, name):
    app = fit([node("a")], spec_of(**keys), complete=False)
    assert (app.places, app.unchecked) == (1, (name, "Admission"))


def test_maxskew_is_raised_no_further_than_it_must_be():
    [fix] = (
        each for each in fit(UNEVEN, spec_of(**own_spread()), 6).fixes if "maxSkew of" in each.how and each.places == 6
    )
    assert fix.how == f"raise maxSkew of the spread by {ZONE} from 1 to 4"
    [change] = fix.changes
    assert (change.from_, change.to) == tuple(f"{ZONE} SPREAD app=web in default, maxSkew {n}" for n in (1, 4))
    assert fix.patch.body["spec"]["template"]["spec"]["topologySpreadConstraints"][0]["maxSkew"] == 4


def test_the_edits_of_several_filters_share_one_patch():
    spec = spec_of() | {"containers": [container(cpu="2", ports=[{"containerPort": 80, "hostPort": 80}])]}
    [fix] = (each for each in fit([node("a", "2")], spec, 2).fixes if len(each.changes) == 2)
    assert fix.patch.body["spec"]["template"]["spec"]["containers"] == [
        {"name": "main", "resources": {"requests": {"cpu": "1"}}, "ports": [{"containerPort": 80, "hostPort": None}]}
    ]


def test_a_node_that_has_its_daemon_is_not_shown_as_having_room():
    nodes = [*zones(a=4), node("b", "500m", labels={ZONE: "b"})]
    app = fit(nodes, spec_of(**spread(5)), kind="DaemonSet")
    assert app.places == 1 and all(each.reasons for each in app.blockers)


def gpus(name, count):
    return container(name) | {"resources": {"limits": {"nvidia.com/gpu": str(count)}}}


@pytest.mark.parametrize(
    ("containers", "on_node", "cuts"),
    [([gpus("a", 1)], 0, []), ([gpus("a", 1), gpus("b", 1)], 1, []), ([gpus("a", 2)], 1, [1])],
)
def test_no_fix_takes_a_containers_only_gpu(containers, on_node, cuts):
    app = fit([node("a", more={"nvidia.com/gpu": str(on_node)})], spec_of() | {"containers": containers})
    assert app.places == 0
    assert [change.to for fix in app.fixes for change in fix.changes if change.what == "gpus"] == cuts


def test_a_gpu_pod_on_nodes_without_gpus_is_told_to_add_some():
    [fix] = fit([node("a")], spec_of() | {"containers": [gpus("a", 1)]}, 2).fixes
    assert (fix.how, fix.places) == ("add 2 nodes like a, but with at least 1 nvidia.com/gpu", 2)
    assert fix.changes[0].to == {"count": 2, "at_least": {"gpus": 1}}
