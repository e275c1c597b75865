"""Manifests, drains and clusters that look well at a glance, and fixes that would look right."""

import pytest

import logmine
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
from tests.kubernetes.objects import HOST, container, deployment, spec_of
from tests.kubernetes.test_volumes import LOCAL, claim, drivers, storage_class, using, volume, wanted

NODES = ready("n1"), ready("n2")
HERE = {"namespace": "default"}
DB, OF_DB = "default/statefulset/db", ("StatefulSet", "db")
EBS = "ebs.csi.aws.com"
NO_DOWNTIME = {"strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}


def quota(hard, used=None):
    return made(
        "ResourceQuota", "q", HERE, spec={"hard": hard}, **({"status": {"hard": hard, "used": used}} if used else {})
    )


def with_label(pod, key, value):
    pod["metadata"]["labels"][key] = value
    return pod


def stateful(spec, revision="new", replicas=1, **keys):
    status = {"replicas": replicas, "updatedReplicas": 0, "updateRevision": revision}
    return stored(spec, replicas, status, name="db", kind="StatefulSet", **keys)


def of_revision(pod, revision):
    return with_label(pod, "controller-revision-hash", revision)


def refusal(answer):
    [app] = answer.apps
    assert app.places == 0
    return app.blockers[0].rules[0]


def test_applying_a_stuck_rollout_again_is_still_stuck():
    new = with_label(pending(spec_of("64"), name="web-new"), "pod-template-hash", "6f6d7c8b9")
    new["metadata"]["ownerReferences"][0]["name"] = "web-6f6d7c8b9"
    cluster = (
        stored(spec_of("64"), 2, {"replicas": 3, "updatedReplicas": 1}),
        running("a", "n1"),
        running("b", "n2"),
        new,
    )
    [app] = fit(deployment(spec_of("64"), 2), *NODES, *cluster).apps
    assert (app.places, app.instances) == (0, 2)


@pytest.mark.parametrize(
    ("added", "pods"), [({}, 0), ({"automountServiceAccountToken": False}, 2), ({"hostPID": False}, 0)]
)
def test_a_field_set_to_false_rolls_if_the_server_keeps_it(added, pods):
    full = [running(f"web-{name}", name, spec_of("3")) for name in ("n1", "n2")]
    before = stored(spec_of("3"), 2, {"replicas": 2, "updatedReplicas": 2}, **NO_DOWNTIME)
    assert fit(deployment(spec_of("3", **added), 2, **NO_DOWNTIME), *NODES, before, *full).apps[0].instances == pods


def test_an_autoscaler_of_the_manifest_sets_the_least_count():
    scaler = made(
        "HorizontalPodAutoscaler",
        "web",
        spec={"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "minReplicas": 20},
    )
    [app] = fit([deployment(spec_of("2")), scaler], *NODES).apps
    assert (app.places, app.instances) == (4, 20)


@pytest.mark.parametrize(
    ("limit", "words"),
    [
        (quota({"requests.storage": "500Mi"}), "allows no more than 500Mi of requests.storage"),
        (
            made(
                "LimitRange", "l", HERE, spec={"limits": [{"type": "PersistentVolumeClaim", "max": {"storage": "1Mi"}}]}
            ),
            "does not allow a claim of 1Gi",
        ),
    ],
)
def test_a_claim_of_the_manifest_must_pass_admission(limit, words):
    assert words in refusal(fit([claim(), deployment(using())], *NODES, storage_class(), *drivers(), limit))


def test_a_new_quota_counts_the_pods_that_run():
    answer = fit(
        [quota({"requests.cpu": "4"}), deployment(spec_of("1"), 2)], *NODES, running("db-0", "n1", spec_of("3"), OF_DB)
    )
    assert answer.apps[0].places == 1


def test_a_cron_job_needs_room_for_its_job():
    template = {"spec": {"template": {"metadata": {}, "spec": spec_of()}}}
    cron = made("CronJob", "c", spec={"schedule": "@daily", "jobTemplate": template})
    assert "count/jobs.batch" in refusal(fit(cron, *NODES, quota({"count/jobs.batch": "0"})))


def test_a_selector_must_match_its_template_and_cannot_change():
    manifest = deployment(spec_of())
    manifest["spec"]["selector"] = {"matchLabels": {"app": "web", "tier": "front"}}
    assert "does not match" in refusal(fit(manifest, *NODES))
    manifest["spec"]["template"]["metadata"]["labels"]["tier"] = "front"
    assert fit(manifest, *NODES).apps[0].places == 1
    assert "cannot change" in refusal(fit(manifest, *NODES, stored(spec_of())))


def test_a_namespace_that_is_not_listed_is_a_doubt():
    cluster = *NODES, made("Namespace", "default"), made("Namespace", "shop")
    assert "no namespace shpo" in fit(deployment(spec_of()), *cluster, namespace="shpo").cannot_tell[0]
    assert not fit(deployment(spec_of()), *cluster, namespace="shop").cannot_tell


def test_a_sealed_secret_makes_no_pods():
    sealed = made("SealedSecret", "s", spec={"template": {"metadata": {"name": "s"}}}) | {
        "apiVersion": "bitnami.com/v1alpha1"
    }
    assert not fit([deployment(spec_of()), sealed], *NODES).cannot_tell


def test_a_free_volume_is_not_promised_twice():
    templates = [{"metadata": {"name": "d"}, "spec": wanted()}]
    sets = [deployment(spec_of(), 1, name, "StatefulSet", volumeClaimTemplates=templates) for name in "ab"]
    cluster = *NODES, LOCAL, volume("only", HOST, "n1")
    assert not fit(sets[0], *cluster).cannot_tell
    assert fit(sets, *cluster).cannot_tell
    both = spec_of(volumes=[{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in "ab"])
    assert fit([claim("a"), claim("b"), deployment(both)], *cluster).cannot_tell


def test_a_claim_cannot_name_the_volume_of_another():
    answer = fit([claim(volume="v"), deployment(using())], *NODES, LOCAL, volume("v", HOST, "n1", "other"))
    assert "is for the claim default/other" in refusal(answer)


@pytest.mark.parametrize("disk", [{"csi": {"driver": EBS}}, {"awsElasticBlockStore": {"volumeID": "x"}}])
def test_a_disk_that_another_workload_has_attached_is_a_doubt(disk):
    installed = [made("CSINode", name, spec={"drivers": [{"name": EBS}]}) for name in ("n1", "n2")]
    cluster = *NODES, storage_class(), *installed, claim(volume="v"), made("PersistentVolume", "v", spec=disk)
    assert not fit(deployment(using()), *cluster).cannot_tell
    assert DB in fit(deployment(using()), *cluster, running("db-0", "n1", using(), OF_DB)).cannot_tell[0]


def test_a_budget_is_named_when_a_manifest_is_judged_without_a_node():
    spec, status = {"selector": {"matchLabels": {"app": "web"}}}, {"currentHealthy": 1, "desiredHealthy": 1}
    budget = made("PodDisruptionBudget", "b", HERE, spec=spec, status=status)
    answer = fit(deployment(spec_of(), name="new"), *NODES, running("web-1", "n1"), budget, without="n1")
    assert "PodDisruptionBudget default/b allows no eviction" in answer.cannot_tell[0]


@pytest.mark.parametrize(("most", "places"), [("2", 1), ("1", 0)])
def test_an_evicted_pod_is_not_made_again_under_an_overdrawn_quota(most, places):
    cluster = running("a", "n1"), running("b", "n2"), quota({"requests.cpu": most}, {"requests.cpu": "2"})
    assert drain(*NODES, *cluster).apps[0].places == places


@pytest.mark.parametrize(("revision", "places"), [("old", 0), ("new", 1)])
def test_an_evicted_pod_of_a_stateful_set_comes_back_with_the_present_template(revision, places):
    own = stateful(spec_of("9"), updateStrategy={"type": "OnDelete"})
    assert drain(*NODES, own, of_revision(running("db-0", "n1", owner=OF_DB), revision)).apps[0].places == places


def test_a_repaired_stateful_set_needs_only_its_pod_deleted():
    cluster = *NODES, stateful(spec_of("1")), of_revision(pending(spec_of("9"), name="db-0", owner=OF_DB), "old")
    assert [fix.command for fix in why(*cluster, name=DB).fixes] == ["kubectl delete pod db-0 -n default --wait=false"]
    assert "delete its pending pod" in fit(deployment(spec_of("1"), 1, "db", "StatefulSet"), *cluster).cannot_tell[0]


def test_a_pod_below_the_partition_gets_no_command():
    own = stateful(spec_of("5"), updateStrategy={"rollingUpdate": {"partition": 1}})
    fix = why(*NODES, own, pending(spec_of("5"), name="db-0", owner=OF_DB), name=DB).fixes[0]
    assert (fix.command, fix.unchecked) == (None, ("UpgradeRoom",))
    assert "lower its partition" in fix.how


def test_a_request_above_its_limit_is_cut_to_the_limit():
    main = container(cpu="500m")
    main["resources"]["limits"] = {"cpu": "200m"}
    assert fit(deployment({"containers": [main]}), *NODES).apps[0].fixes[0].changes[0].to == 0.2


WAITS = {"state": {"waiting": {"reason": "PodInitializing"}}}


@pytest.mark.parametrize(
    ("statuses", "status"),
    [
        ({}, 3),
        ({"initContainerStatuses": [WAITS], "containerStatuses": [WAITS]}, 3),
        ({"initContainerStatuses": [{"state": {"running": {}}}], "containerStatuses": [WAITS]}, 4),
    ],
)
def test_a_pod_waits_while_none_of_its_containers_has_started(statuses, status):
    node = ready("n1")
    node["status"]["nodeInfo"] = {"kubeletVersion": "v1.34.0"}
    pod = running("web-1", "n1", status={"phase": "Pending", **statuses})
    assert gate(node, stored(spec_of()), pod, flags=["--complete"])[0] == status


REFUSED = event(
    "FailedCreate", "Error creating: exceeded quota: q, requested: pods=1, used: pods=1, limited: pods=1", "j", "Job"
)


@pytest.mark.parametrize(
    ("conditions", "events", "status"),
    [
        ([], [], 4),
        ([], [REFUSED | {"count": 9, "firstTimestamp": THEN}], 3),
        ([{"type": "Failed", "status": "True"}], [REFUSED], 0),
    ],
)
def test_a_job_without_pods_waits_from_its_first_refusal_until_it_fails(conditions, events, status):
    spec = {"template": {"metadata": {}, "spec": spec_of()}}
    job = made("Job", "j", HERE, spec=spec, status={"startTime": THEN, "conditions": conditions})
    assert gate(*NODES, job, *events, flags=["--complete"])[0] == status


@pytest.mark.parametrize("said", ["--secret_key=MARK", "AccountKey=MARK", "secretkey=MARK", "redis://:MARK@db:6379"])
def test_a_password_in_a_message_of_the_kubelet_is_left_out(said):
    found = logmine.parse(listed(event("FailedMount", f"MountVolume.SetUp failed: {said} and more")), types="all")
    [message] = [each.message for each in found if each.type == "message"]
    assert "MARK" not in message
    assert message.endswith("and more")


@pytest.mark.parametrize(("unavailable", "unchecked"), [(2, ()), (3, ("UpgradeRoom",))])
def test_an_older_replica_set_without_pods_can_take_a_raised_quota(unavailable, unchecked):
    own = stored(spec_of(), 2, {"unavailableReplicas": unavailable})
    refused = event("FailedCreate", REFUSED["message"], "web-5f6d7c8b9", "ReplicaSet")
    fix = why(*NODES, own, refused, quota({"pods": "0"})).fixes[0]
    assert (fix.changes[0].what, fix.unchecked) == ("quota", unchecked)


def test_an_event_in_the_last_second_of_a_list_does_not_outlive_its_pod():
    said = "0/2 nodes are available: 2 Insufficient cpu."
    late = event("FailedScheduling", said, "web-5f6d7c8b9-x2x2x", at=NOW.replace("Z", ".500000Z"))
    assert why(*NODES, running("web-1", "n1"), late).state == "placed"


SHARED_DISK = storage_class(), claim(volume="v"), made("PersistentVolume", "v", spec={"csi": {"driver": EBS}})
ATTACHERS = [made("CSINode", name, spec={"drivers": [{"name": EBS}]}) for name in ("n1", "n2", "n3")]


def test_a_drain_and_a_fix_see_a_holder_of_the_disk_on_a_third_node():
    cluster = *NODES, ready("n3", "1"), *SHARED_DISK, *ATTACHERS
    holder = running("db-0", "n3", using(), OF_DB)
    moving = running("web-1", "n1", using())
    assert [drain(*cluster, moving, *more).apps[0].unchecked for more in ([], [holder])] == [(), ("VolumeUnavailable",)]
    fix = why(*cluster, holder, pending(using(cpu="5")), stored(using(cpu="5"))).fixes[0]
    assert (fix.hosts, fix.unchecked) == (["n1", "n2"], ("VolumeUnavailable",))


def test_two_workloads_of_a_manifest_that_share_a_disk_are_a_doubt():
    both = [deployment(using(cpu="3"), name=name) for name in "ab"]
    [doubt] = fit(both, *NODES, *SHARED_DISK, *ATTACHERS).cannot_tell
    assert "shares a claim with default/deployment/a" in doubt


def test_each_app_gets_its_own_advice():
    both = [deployment(spec_of(**{f"slip_{name}": 1}), name=name) for name in "ab"]
    first, second = fit(both, *NODES).cannot_tell
    assert "check slip_a for" in first and "check slip_b for" in second
