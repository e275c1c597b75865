"""The controller and admission: what is made of a manifest before the scheduler sees a pod."""

import pytest

import logmine
from tests.kubernetes.dumps import WEB, event, fit, gate, made, pending, ready, running, stored, why
from tests.kubernetes.objects import container, deployment, spec_of

NODES = ready("n1"), ready("n2")
BARE = {"containers": [{"name": "main", "image": "example/app"}]}


def limit_range(kind="Container", **limit):
    return made("LimitRange", "bounds", spec={"limits": [{"type": kind, **limit}]})


def quota(hard, used=(), **spec):
    return made("ResourceQuota", "team", spec={"hard": hard, **spec}, status={"hard": hard, "used": dict(used)})


def namespace(level):
    return made("Namespace", "default", {"labels": {"pod-security.kubernetes.io/enforce": level}})


def limited(cpu, limit):
    return {"containers": [{"name": "main", "resources": {"requests": {"cpu": cpu}, "limits": {"cpu": limit}}}]}


BY_CLASS = {
    "scopeSelector": {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["top"]}]}
}
RECREATE = {"strategy": {"type": "Recreate"}}
TOP = made("PriorityClass", "top", value=100)


@pytest.mark.parametrize(
    ("spec", "objects", "places", "words"),
    [
        (BARE, [limit_range(defaultRequest={"cpu": "1500m"})], 4, None),
        (BARE, [limit_range(max={"cpu": "3"})], 2, None),
        (spec_of("2"), [limit_range(default={"cpu": "1"})], 0, "requests 2 cpu, above its limit of 1"),
        (spec_of("1"), [limit_range(min={"cpu": "2"})], 0, "to request at least 2 cpu"),
        (limited("1", "3"), [limit_range(maxLimitRequestRatio={"cpu": "2"})], 0, "at most 2 times its request"),
        (limited("1", "3"), [limit_range("Pod", max={"cpu": "2"})], 0, "a pod to have a limit of at most 2 cpu"),
        (limited("1", "2"), [quota({"limits.cpu": "5"})], 2, None),
        (spec_of("1"), [quota({"cpu": "5", "pods": "9"}, {"cpu": "2"})], 3, None),
        (spec_of("1"), [quota({"count/pods": "1"})], 1, None),
        (BARE, [quota({"requests.cpu": "5"})], 0, "every container to set requests.cpu"),
        (spec_of("1"), [quota({"pods": "0"}, scopes=["BestEffort"])], 6, None),
        (BARE, [quota({"pods": "0"}, scopes=["BestEffort"])], 0, None),
        (spec_of("1"), [quota({"pods": "2"}, **BY_CLASS), TOP], 6, None),
        (spec_of("1", priorityClassName="top"), [quota({"pods": "2"}, **BY_CLASS), TOP], 2, None),
        (spec_of("1"), [quota({"count/replicasets.apps": "3"}, {"count/replicasets.apps": "3"})], 0, "no more than 3"),
        (spec_of("1", priorityClassName="top"), [], 0, "the PriorityClass top does not exist"),
        (spec_of("1", serviceAccountName="runner"), [], 0, "the ServiceAccount runner does not exist"),
        (
            spec_of("1", runtimeClassName="vm"),
            [made("RuntimeClass", "vm", overhead={"podFixed": {"cpu": "1"}})],
            4,
            None,
        ),
        (spec_of("1", hostPID=True), [namespace("baseline")], 0, "baseline Pod Security, which forbids hostPID"),
        (spec_of("1"), [namespace("baseline")], 6, None),
        (spec_of("1"), [namespace("restricted")], 0, "allowPrivilegeEscalation"),
    ],
)
def test_admission_decides_how_many_of_six_are_made(spec, objects, places, words):
    [app] = fit(deployment(spec, 6), *NODES, *objects).apps
    assert (app.places, app.unchecked) == (places, ())
    if words:
        assert words in app.blockers[0].rules[0]


def test_the_manifests_own_objects_count():
    manifests = [deployment(spec_of(serviceAccountName="runner")), made("ServiceAccount", "runner")]
    assert fit(manifests, *NODES).all_fit


def test_a_dump_that_may_lack_a_kind_is_no_all_clear():
    assert fit(deployment(spec_of()), *NODES).all_fit
    answer = fit(deployment(spec_of()), *NODES, complete=False)
    assert answer.apps[0].unchecked == ("Admission",) and "--complete" in answer.cannot_tell[0]
    assert fit(
        deployment(spec_of()), *NODES, quota({"pods": "9"}), limit_range(), namespace("baseline"), complete=False
    ).all_fit


@pytest.mark.parametrize(
    ("spec", "path"),
    [
        ({"containers": [{"name": "c", "resources": {"request": {"cpu": "30"}}}]}, "containers.resources.request"),
        (spec_of(nodeselector={"a": "b"}), "nodeselector"),
        (spec_of(volumes=[{"name": "v", "iscsi": {}}]), "volumes.iscsi"),
    ],
)
def test_a_field_that_cannot_be_judged_is_named(spec, path):
    answer = fit(deployment(spec), *NODES)
    assert answer.apps[0].unchecked == ("UnknownField",) and path in answer.cannot_tell[0]


def test_a_workload_of_an_unknown_kind_is_a_doubt_and_another_custom_resource_is_none():
    rollout = deployment(spec_of("30"), name="big", kind="Rollout") | {"apiVersion": "argoproj.io/v1alpha1"}
    monitor = made("ServiceMonitor", "web", spec={"endpoints": []}) | {"apiVersion": "monitoring.coreos.com/v1"}
    assert "the Rollout big" in fit([deployment(spec_of()), rollout], *NODES).cannot_tell[0]
    assert not fit(rollout, *NODES).all_fit
    assert fit([deployment(spec_of()), monitor], *NODES).all_fit
    with pytest.raises(logmine.InputError, match="negative"):
        fit(deployment(spec_of("-3")), *NODES)


def test_a_manifest_with_no_namespace_goes_where_it_is_told():
    in_shop = quota({"pods": "1"})
    in_shop["metadata"]["namespace"] = "shop"
    apps = [fit(deployment(spec_of(), 2), *NODES, in_shop, namespace=name).apps[0] for name in (None, "shop")]
    assert [(app.app_id, app.places) for app in apps] == [(WEB, 2), ("shop/deployment/web", 1)]


TWO = running("web-1", "n1"), running("web-2", "n2"), stored(spec_of(), 2)


def test_a_manifest_with_no_replicas_keeps_the_clusters():
    manifest = deployment(spec_of("2"))
    del manifest["spec"]["replicas"]
    assert fit(manifest, *NODES, *TWO).apps[0].instances == 2


def test_a_changed_limit_rolls_and_a_full_quota_stops_that():
    assert fit(deployment(spec_of(), 2), *NODES, *TWO).apps[0].instances == 0
    changed = spec_of()
    changed["containers"][0]["resources"]["limits"] = {"memory": "2Gi"}
    full = quota({"requests.cpu": "2"}, {"requests.cpu": "2"})
    [app] = fit(deployment(changed, 2), *NODES, *TWO, full).apps
    assert (app.instances, app.places) == (2, 0)
    assert app.fixes[0].how == "raise the ResourceQuota default/team: set requests.cpu to 3"
    assert fit(deployment(changed, 2, strategy={"rollingUpdate": {"maxUnavailable": 1}}), *NODES, *TWO, full).all_fit


def test_a_sidecar_that_the_running_pods_were_given_is_carried_over():
    meshed = spec_of()
    meshed["containers"].append(container("proxy", "500m"))
    [app] = fit(deployment(spec_of("2")), *NODES, running("web-1", "n1", meshed), stored(spec_of())).apps
    assert app.needs.cpus == 2.5
    marked = made("Namespace", "default", {"labels": {"istio-injection": "enabled"}})
    assert "sidecar" in fit(deployment(spec_of()), *NODES, marked).cannot_tell[0]


@pytest.mark.parametrize(
    ("strategy", "rolled"), [({}, 3), ({"rollingUpdate": {"partition": 2}}, 1), ({"type": "OnDelete"}, 0)]
)
def test_a_stateful_set_rolls_only_the_pods_that_its_strategy_replaces(strategy, rolled):
    pods = [running(f"web-{number}", "n1", owner=("StatefulSet", "web")) for number in range(3)]
    manifest = deployment(spec_of("500m"), 3, kind="StatefulSet", updateStrategy=strategy)
    assert fit(manifest, *NODES, *pods, stored(spec_of(), 3, kind="StatefulSet")).apps[0].instances == rolled


@pytest.mark.parametrize(("surge", "places"), [(0, 1), (1, 0)])
def test_a_daemon_with_a_surge_must_fit_beside_its_old_pod(surge, places):
    old = running("web-1", "n1", spec_of("3"), ("DaemonSet", "web"))
    manifest = deployment(spec_of("2"), kind="DaemonSet", updateStrategy={"rollingUpdate": {"maxSurge": surge}})
    assert fit(manifest, ready("n1"), old).apps[0].places == places


def test_a_template_that_names_its_node_passes_a_taint():
    assert fit(deployment(spec_of(nodeName="n1")), ready("n1", taints=[{"key": "a", "effect": "NoSchedule"}])).all_fit


def refused(message):
    failure = {
        "type": "ReplicaFailure",
        "status": "True",
        "message": message,
        "lastTransitionTime": "2024-06-01T10:00:00Z",
    }
    return stored(spec_of(), 2, {"replicas": 2, "conditions": [failure]})


def test_a_rollout_that_a_quota_stops_waits_though_its_old_pods_run():
    said = 'pods "web-x" is forbidden: exceeded quota: team, requested: cpu=1, used: cpu=2, limited: cpu=2'
    status, answer = gate(*NODES, *TWO[:2], refused(said), quota({"cpu": "2"}, {"cpu": "2"}))
    [app, _] = answer["apps"]
    assert (status, app["cause"], app["instances_waiting"]) == (3, "queue_quota", 2)
    assert (
        app["fixes"][0]["command"]
        == """kubectl patch resourcequota/team -n default -p '{"spec":{"hard":{"cpu":"3"}}}'"""
    )


def test_a_refusal_that_only_mentions_a_quota_is_of_admission_and_shows_no_value_of_env():
    said = 'Pod "quota-x" is invalid: spec.containers[0].env[0].valueFrom: Invalid value: "hunter2": bad'
    app = why(*NODES, *TWO[:2], refused(said))
    assert (app.cause, "hunter2" in app.verdict, app.fixes) == ("admission", False, [])


def test_the_events_of_a_deleted_workload_are_no_wait():
    left = event("FailedCreate", "exceeded quota: team", "old-5f6d7c8b9", "ReplicaSet", "2024-06-01T10:30:00Z")
    assert gate(*NODES, *TWO, left)[0] == 0


def test_no_fix_cuts_below_the_limit_range_or_drops_what_a_runtime_class_adds():
    taken = [running(f"db-{name}", name, spec_of("2500m"), ("StatefulSet", "db")) for name in ("n1", "n2")]
    for least, cuts in (("1", [1.5]), ("2", [])):
        app = why(*NODES, *taken, pending(spec_of("2")), limit_range(min={"cpu": least}), stored(spec_of("2")))
        assert [each.to for fix in app.fixes for each in fix.changes if each.what == "cpus"] == cuts
    runtime = made("RuntimeClass", "vm", scheduling={"nodeSelector": {"vm": "yes"}})
    assert (
        why(
            *NODES, runtime, pending(spec_of(runtimeClassName="vm", nodeSelector={"vm": "yes"})), stored(spec_of())
        ).fixes
        == []
    )


def test_pending_pods_hold_their_share_of_a_quota_until_the_rollout_drops_them():
    pods = [pending(spec_of("5"), name=f"web-{number}") for number in range(2)]
    objects = *NODES, *pods, stored(spec_of("5"), 2), quota({"cpu": "10"}, {"cpu": "10"})
    assert [fit(deployment(spec_of(), 2, **keys), *objects).apps[0].places for keys in ({}, RECREATE)] == [0, 2]


def test_no_fix_changes_a_template_for_which_no_replica_set_could_be_made():
    full = quota({"count/replicasets.apps": "1"}, {"count/replicasets.apps": "1"})
    app = why(*NODES, pending(spec_of("5")), stored(spec_of("5")), full)
    assert [fix.changes[0].what for fix in app.fixes] == ["larger_hosts"]


def test_a_suspended_job_and_a_paused_rollout_wait():
    job = made(
        "Job", "etl", {"creationTimestamp": "2024-06-01T10:00:00Z"}, spec={"suspend": True, "template": {"spec": BARE}}
    )
    app = why(*NODES, job, name="default/job/etl")
    assert (app.cause, app.waited_seconds) == ("suspended", 3600)
    assert why(*NODES, *TWO[:2], stored(spec_of(), 2, {"replicas": 2}, paused=True)).cause == "suspended"
    assert fit(deployment(spec_of(), paused=True), *NODES).apps[0].unchecked == ("Suspended",)
    status, answer = gate(*NODES, *TWO[:2], stored(spec_of(), 2, {"replicas": 3, "updatedReplicas": 2}))
    assert (status, answer["cannot_tell"]) == (4, [f"{WEB} has a rollout that has not finished"])
