"""Pods that a controller has not made, jobs that wait or have failed, and dumps that lack the kinds to show that."""

import json

import pytest

import logmine
from tests.helpers import run
from tests.kubernetes.dumps import (
    NOW,
    THEN,
    drain,
    event,
    fit,
    gate,
    listed,
    made,
    pending,
    ready,
    running,
    stored,
    why,
)
from tests.kubernetes.objects import deployment, spec_of
from tests.kubernetes.test_admission import BARE, limit_range, quota

NODES = ready("n1"), ready("n2")
WEB_RUNS = stored(spec_of()), running("web-1", "n1")
CRON, DB = "default/cronjob/etl", "default/statefulset/db"
FULL = quota({"pods": "1"}, {"pods": "1"})
TEMPLATE = {"template": {"metadata": {}, "spec": spec_of()}}


def with_kubelet(node):
    return node | {"status": node["status"] | {"nodeInfo": {"kubeletVersion": "v1.34.0"}}}


def inside(namespace, item):
    return item | {"metadata": item["metadata"] | {"namespace": namespace}}


@pytest.mark.parametrize("kind", ["StatefulSet", "DaemonSet", "Job"])
@pytest.mark.parametrize("others", [(*NODES, *WEB_RUNS), (with_kubelet(NODES[0]),), ()])
def test_a_pod_whose_workload_was_not_read_is_no_all_clear(kind, others):
    own = running("db-0", "n1", owner=(kind, "db"))
    status, answer = gate(*others, own)
    assert status == 4
    assert f"without the {kind.lower()}s, it does not show whether all pods of default/" in answer["cannot_tell"][0]
    assert gate(*others, own, event("Pulled", "done"))[0] == gate(*others, own, flags=["--complete"])[0] == 0


def test_the_workloads_of_one_namespace_say_nothing_of_anothers():
    other = running("api-1", "n1", owner=("ReplicaSet", "api"), namespace="crm")
    assert [gate(*NODES, *WEB_RUNS, *more)[0] for more in ([], [other])] == [0, 4]


@pytest.mark.parametrize(("namespaces", "fits"), [(["shop"], False), (["default"], True), (["shop", "crm"], True)])
def test_the_quotas_of_one_namespace_say_nothing_of_anothers(namespaces, fits):
    budget = made("PodDisruptionBudget", "b", spec={"selector": {"matchLabels": {"app": "none"}}})
    rules = [inside(name, each) for name in namespaces for each in (quota({"pods": "9"}), limit_range(), budget)]
    rules.append(made("Namespace", "default"))
    assert fit(deployment(spec_of()), *NODES, *rules, complete=False).all_fit == fits
    assert drain(*NODES, *WEB_RUNS, *rules, complete=False).all_fit == fits


@pytest.mark.parametrize(
    ("image", "filled_in", "written", "pods"),
    [
        ("example/app:1", "IfNotPresent", None, 0),
        ("example/app:1", "IfNotPresent", "Always", 1),
        ("example/app:1", "Always", None, 1),
        ("registry:5000/app", "Always", None, 0),
        ("example/app:latest", "Always", "IfNotPresent", 1),
        ("example/app@sha256:ab", "IfNotPresent", None, 0),
    ],
)
def test_a_changed_pull_policy_rolls(image, filled_in, written, pods):
    def spec(policy):
        return {"containers": [{"name": "main", "image": image} | ({"imagePullPolicy": policy} if policy else {})]}

    cluster = stored(spec(filled_in)), running("web-1", "n1", spec(filled_in))
    assert fit(deployment(spec(written)), *NODES, *cluster).apps[0].instances == pods


def half_made(spec):
    own = stored(spec, 2, {"replicas": 1, "updatedReplicas": 1}, name="db", kind="StatefulSet")
    return *NODES, own, running("db-0", "n1", spec, ("StatefulSet", "db"))


def test_with_no_event_the_quota_behind_a_missing_pod_is_found():
    app = why(*half_made(spec_of()), FULL, name=DB)
    assert (app.state, app.cause, app.instances_waiting) == ("waiting", "queue_quota", 1)
    assert app.verdict == "A quota holds it back: the ResourceQuota default/team allows no more pods (1 of 1 in use)."
    assert app.fixes[0].command.endswith("""-p '{"spec":{"hard":{"pods":"2"}}}'""")
    assert why(*half_made(spec_of(serviceAccountName="gone")), name=DB).cause == "admission"
    assert "has 1 pod still to make" in why(*half_made(spec_of()), name=DB).verdict


def cron_job():
    return made("CronJob", "etl", spec={"schedule": "@daily", "jobTemplate": {"spec": TEMPLATE}})


def run_of(number, status, created=THEN, **spec):
    metadata = {"creationTimestamp": created, "ownerReferences": [{"kind": "CronJob", "name": "etl"}]}
    return made("Job", f"etl-2862000{number}", metadata, spec=TEMPLATE | spec, status=status)


def ended(how, at=NOW):
    return {"conditions": [{"type": how, "status": "True", "reason": "DeadlineExceeded", "lastTransitionTime": at}]}


@pytest.mark.parametrize(
    ("objects", "status", "cause"),
    [
        ([run_of(1, {"startTime": THEN}), FULL], 3, "queue_quota"),
        ([run_of(1, {}, suspend=True)], 3, "suspended"),
        ([run_of(1, {"startTime": THEN})], 4, None),
        ([run_of(1, ended("Failed"))], 4, "gone"),
        ([run_of(1, ended("Failed")), run_of(2, ended("Complete"), NOW), FULL], 0, None),
    ],
)
def test_a_cron_job_is_judged_by_its_jobs(objects, status, cause):
    found, answer = gate(*NODES, cron_job(), *objects, flags=["--complete"])
    assert (found, {app["app_id"]: app["cause"] for app in answer["apps"]}.get(CRON)) == (status, cause)


def test_a_cron_job_without_its_jobs_is_no_all_clear():
    assert "without the jobs" in gate(*NODES, cron_job())[1]["cannot_tell"][0]


def test_a_watch_forgets_a_deleted_job():
    job = run_of(1, {}, suspend=True)
    changes = [listed(*NODES), {"type": "ADDED", "object": job}, {"type": "DELETED", "object": job}]
    watches = ["\n".join(map(json.dumps, changes[:count])).encode() for count in (2, 3)]
    apps = [json.loads(run("why", "--json", stdin=watch).stdout)["apps"] for watch in watches]
    assert [CRON in [app["app_id"] for app in each] for each in apps] == [True, False]


@pytest.mark.parametrize(
    ("status", "missing"),
    [({"active": 1}, True), ({"active": 3}, False), ({"active": 1, "succeeded": 4}, False)],
)
def test_a_job_wants_no_more_pods_than_it_has_left_to_complete(status, missing):
    job = made("Job", "j", spec=TEMPLATE | {"parallelism": 3, "completions": 5}, status={"startTime": THEN, **status})
    own = running("j-1", "n1", owner=("Job", "j"))
    assert why(*NODES, job, own, FULL, name="default/job/j").is_stuck == missing


@pytest.mark.parametrize(
    ("at", "flags", "status"),
    [(NOW, [], 4), ("2024-05-01T10:00:00Z", [], 0), ("2024-05-01T10:00:00Z", ["--app", "job/j"], 4)],
)
def test_a_failed_job_is_named_and_is_a_doubt_if_it_is_recent_or_asked_about(at, flags, status):
    found, answer = gate(*NODES, made("Job", "j", spec=TEMPLATE, status=ended("Failed", at)), flags=flags)
    [verdict] = [app["verdict"] for app in answer["apps"] if app["app_id"] == "default/job/j"]
    assert found == status
    assert verdict == f"It waits no more: the job failed at {at[:10]} {at[11:19]} UTC (DeadlineExceeded)."


def test_a_cron_job_that_cannot_make_its_job_says_so_whatever_its_earlier_jobs_did():
    said = 'Error creating job: jobs.batch "etl-28620002" is forbidden: exceeded quota: team, requested: x=1'
    objects = cron_job(), run_of(1, ended("Complete", THEN)), event("FailedCreate", said, "etl", "CronJob")
    assert "could not create its job (exceeded quota: team" in why(*NODES, *objects, name=CRON).verdict


def test_a_fix_of_a_cron_job_does_not_promise_to_start_the_job_that_waits():
    stuck = pending(spec_of("5"), owner=("Job", "etl-28620001"))
    fix = why(*NODES, cron_job(), stuck, name=CRON).fixes[0]
    assert (fix.unchecked, "so delete that" in fix.how) == (("Start",), True)


@pytest.mark.parametrize(
    ("spec", "hard", "resources", "raised"),
    [
        (spec_of(), {"limits.cpu": "9"}, {"limits": {"cpu": "1"}}, []),
        (spec_of(), {"limits.cpu": "1"}, {"limits": {"cpu": "1"}}, [{"limits.cpu": 2}]),
        (BARE, {"cpu": "9", "limits.memory": "9Gi"}, {"requests": {"cpu": "100m"}, "limits": {"memory": "128Mi"}}, []),
    ],
)
def test_a_fix_sets_what_a_quota_insists_on(spec, hard, resources, raised):
    said = 'Error creating: pods "web-x" is forbidden: failed quota: team: must specify limits.cpu for: main'
    refused = event("FailedCreate", said, "web-5f6d7c8b9", "ReplicaSet")
    fix = why(*NODES, stored(spec, 2, {"unavailableReplicas": 2}), quota(hard), refused).fixes[0]
    assert fix.patch.body["spec"]["template"]["spec"]["containers"] == [{"name": "main", "resources": resources}]
    assert (fix.places, [each.to for each in fix.changes if each.what == "quota"]) == (2, raised)
    assert fix.unchecked == ()


def test_fit_names_the_quota_that_stops_the_next_pod():
    [app] = logmine.fit(listed(*NODES, quota({"cpu": "2"})), definition=deployment(spec_of(), 3), complete=True).apps
    assert app.notes == ["For one more, the ResourceQuota default/team leaves too little cpu (needs 1, 2 of 2 in use)."]


def daemons(*nodes):
    return [running(f"web-{name}", name, owner=("DaemonSet", "web")) for name in nodes]


def test_a_daemons_rollout_puts_no_second_pod_on_a_node_in_place_of_a_full_one():
    [app] = fit(deployment(spec_of("600m"), kind="DaemonSet"), *NODES, ready("n3", "500m"), *daemons("n1", "n2")).apps
    assert ([each.instances for each in app.hosts], app.instances) == ([1, 1], 3)


@pytest.mark.parametrize(("most", "places"), [("3", 2), ("2", 0)])
def test_a_daemons_surge_needs_a_quota_with_room_for_one_more_pod(most, places):
    manifest = deployment(spec_of("2"), kind="DaemonSet", updateStrategy={"rollingUpdate": {"maxSurge": 1}})
    assert fit(manifest, *NODES, *daemons("n1", "n2"), quota({"pods": most}, {"pods": "2"})).apps[0].places == places


def test_a_pending_pod_of_the_present_template_stands_for_the_workload_though_an_old_one_is_newer():
    old, new = pending(spec_of("9"), name="web-old"), pending(spec_of("5"), name="web-new")
    old["metadata"]["creationTimestamp"] = NOW
    new["metadata"]["labels"]["pod-template-hash"] = "6f6d7c8b9"
    new["metadata"]["ownerReferences"][0]["name"] = "web-6f6d7c8b9"
    assert why(*NODES, old, new, stored(spec_of("5"))).needs.cpus == 5


@pytest.mark.parametrize(("updated", "cause"), [(0, "admission"), (2, "none")])
def test_a_daemon_whose_surge_pod_is_refused_waits_though_every_node_has_an_old_one(updated, cause):
    status = {"desiredNumberScheduled": 2, "currentNumberScheduled": 2, "updatedNumberScheduled": updated}
    own = stored(spec_of(), 1, status, kind="DaemonSet", updateStrategy={"rollingUpdate": {"maxSurge": 1}})
    refused = event("FailedCreate", 'Error creating: pods "web-" is forbidden: no', "web", "DaemonSet")
    assert why(*NODES, *daemons("n1", "n2"), own, refused, name="default/daemonset/web").cause == cause


def test_a_cron_job_that_makes_suspended_jobs_is_a_doubt_in_fit_and_no_wait_until_it_has_one():
    own = made("CronJob", "etl", spec={"schedule": "@daily", "jobTemplate": {"spec": TEMPLATE | {"suspend": True}}})
    assert fit(own, *NODES).apps[0].unchecked == ("Suspended",)
    assert gate(*NODES, own, flags=["--complete"])[0] == 0


def test_a_pending_pod_of_an_older_template_gets_no_fix_that_would_undo_the_newer_one():
    pulling = {"containerStatuses": [{"name": "main", "state": {"waiting": {"reason": "ImagePullBackOff"}}}]}
    for status, cause in (({"phase": "Pending", **pulling}, "image_pull"), ({}, "too_big")):
        new = running("web-new", "n1", spec_of("1"), status=status, creationTimestamp="2024-06-01T10:30:00Z")
        new["metadata"]["labels"]["pod-template-hash"] = "7c9d8b7f6"
        new["metadata"]["ownerReferences"][0]["name"] = "web-7c9d8b7f6"
        app = why(ready("n1"), stored(spec_of("1")), pending(spec_of("6")), new)
        assert (app.cause, app.fixes) == (cause, []) and "older template" in app.verdict


def test_a_new_pod_that_a_webhook_has_enlarged_is_not_taken_for_an_old_one():
    old = running("web-old", "n1", spec_of("1"), creationTimestamp="2024-06-01T09:00:00Z")
    old["metadata"]["labels"]["pod-template-hash"] = "7c9d8b7f6"
    old["metadata"]["ownerReferences"][0]["name"] = "web-7c9d8b7f6"
    app = why(ready("n1"), stored(spec_of("1")), pending(spec_of("6")), old)
    assert (app.cause, "older template" in app.verdict) == ("too_big", False)
