"""From a pod to its claim, to the claim's class or volume, and to the nodes that can have that."""

import pytest

from tests.kubernetes.dumps import drain, event, fit, made, pending, ready, running, stored, why
from tests.kubernetes.objects import HOST, ZONE, deployment, spec_of

NODES = ready("n1"), ready("n2", zone="b")
DRIVER = "disk.example.com"
UNBOUND = "0/2 nodes are available: pod has unbound immediate PersistentVolumeClaims."


def using(name="data", cpu="1"):
    return spec_of(cpu, volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": name}}])


def wanted(storage_class="fast", mode="ReadWriteOnce"):
    return {"storageClassName": storage_class, "accessModes": [mode], "resources": {"requests": {"storage": "1Gi"}}}


def claim(name="data", volume=None, annotations=None, **keys):
    return made(
        "PersistentVolumeClaim", name, {"annotations": annotations}, spec={**wanted(**keys), "volumeName": volume}
    )


def volume(name, key, value, claimed_by=None, size="2Gi", **spec):
    terms = [{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]
    spec |= {"storageClassName": "fast", "accessModes": ["ReadWriteOnce"], "capacity": {"storage": size}}
    spec |= {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}
    if claimed_by:
        spec["claimRef"] = {"namespace": "default", "name": claimed_by}
    return made("PersistentVolume", name, spec=spec)


def storage_class(provisioner=DRIVER, **keys):
    return made("StorageClass", "fast", provisioner=provisioner, volumeBindingMode="WaitForFirstConsumer", **keys)


def drivers(most=None):
    own = {"name": DRIVER, "allocatable": {"count": most}}
    return [made("CSINode", name, spec={"drivers": [own]}) for name in ("n1", "n2")]


LOCAL = storage_class("kubernetes.io/no-provisioner")
CHOSEN = {"volume.kubernetes.io/selected-node": "n1"}


@pytest.mark.parametrize(
    ("objects", "words"),
    [
        ([], "its claim data does not exist"),
        ([claim()], "names the storage class fast, which does not exist"),
        ([claim(storage_class=None)], "has no storage class"),
        ([claim(), LOCAL, volume("small", HOST, "n1", size="500Mi")], "finds no free volume of the class fast"),
        ([claim(volume="pv"), volume("pv", ZONE, "c", "data")], "is in the zone c, which rules out n1 and n2"),
        ([claim(annotations=CHOSEN), storage_class()], f"waits for {DRIVER} to make a volume"),
        (
            [
                claim(annotations=CHOSEN),
                storage_class(),
                event("ProvisioningFailed", "no funds", "data", "PersistentVolumeClaim"),
            ],
            "(“no funds”)",
        ),
        (
            [
                claim(volume="pv", mode="ReadWriteOncePod"),
                volume("pv", ZONE, "a", "data"),
                running("old", "n1", using(), ("Job", "x")),
            ],
            "the pod old on n1 holds the claim data",
        ),
    ],
)
def test_why_names_what_is_wrong_with_the_claim_and_offers_no_cut(objects, words):
    app = why(*NODES, pending(using(), UNBOUND), stored(using()), *objects)
    assert (app.cause, words in app.verdict) == ("volume", True), app.verdict
    assert [each.what for fix in app.fixes for each in fix.changes] == []


def test_a_fix_counts_only_on_the_nodes_of_the_volume():
    taken = [running(f"db-{name}", name, spec_of(cpu), ("Job", name)) for name, cpu in (("n1", "3"), ("n2", "2500m"))]
    app = why(
        *NODES,
        *taken,
        pending(using(cpu="2")),
        stored(using(cpu="2")),
        claim(volume="pv"),
        volume("pv", ZONE, "a", "data"),
    )
    assert (app.cause, app.fixes[0].changes[0].to, app.fixes[0].hosts) == ("resources", 1, ["n1"])
    assert "is in the zone a, which rules out n2" in app.verdict


def stateful(replicas, cpu="1"):
    return deployment(
        spec_of(cpu), replicas, kind="StatefulSet", volumeClaimTemplates=[{"metadata": {"name": "v"}, "spec": wanted()}]
    )


ONLY_IN_B = [{"matchLabelExpressions": [{"key": ZONE, "values": ["b"]}]}]
STORAGE_QUOTA = made(
    "ResourceQuota", "team", status={"hard": {"fast.storageclass.storage.k8s.io/requests.storage": "3Gi"}}
)


@pytest.mark.parametrize(
    ("objects", "places", "unchecked"),
    [
        ([], 0, ()),
        ([LOCAL, volume("a", HOST, "n1"), volume("b", HOST, "n2"), volume("c", HOST, "n2", "other")], 2, ()),
        ([storage_class(), *drivers()], 6, ()),
        ([storage_class(), *drivers(most=2)], 4, ()),
        ([storage_class(allowedTopologies=ONLY_IN_B), *drivers()], 4, ()),
        ([storage_class(), *drivers(), STORAGE_QUOTA], 3, ()),
        ([storage_class()], 6, ("VolumeUnavailable",)),
        ([storage_class(), *drivers(), claim("v-web-0", "pv"), volume("pv", ZONE, "gone", "v-web-0")], 5, ()),
    ],
)
def test_each_pod_of_a_stateful_set_needs_a_volume_of_its_own(objects, places, unchecked):
    [app] = fit(stateful(6), *NODES, *objects).apps
    assert (app.places, app.unchecked) == (places, unchecked)


def test_without_the_kinds_a_claim_is_unchecked_and_a_manifests_own_claim_is_followed():
    assert "VolumeUnavailable" in fit(deployment(using()), *NODES, complete=False).apps[0].unchecked
    assert fit([deployment(using()), claim()], *NODES, storage_class(), *drivers()).all_fit


def test_two_pods_that_must_attach_one_volume_are_a_doubt():
    objects = claim(volume="pv"), volume("pv", ZONE, "a", "data", csi={"driver": DRIVER}), *drivers()
    assert [fit(deployment(using(), count), *NODES, *objects).all_fit for count in (1, 2)] == [True, False]


@pytest.mark.parametrize(("others", "hosts"), [([], []), ([ready("n3", "2")], ["n3"])])
def test_a_drain_moves_a_pod_only_within_its_volumes_zone(others, hosts):
    [app] = drain(
        *NODES, *others, running("web-1", "n1", using()), claim(volume="pv"), volume("pv", ZONE, "a", "data")
    ).apps
    assert ([each.hostname for each in app.hosts], app.unchecked) == (hosts, ())


def test_a_claim_that_a_later_limit_range_forbids_cannot_be_bound():
    limits = made("LimitRange", "l", spec={"limits": [{"type": "PersistentVolumeClaim", "max": {"storage": "1Mi"}}]})
    [app] = fit(deployment(using()), *NODES, storage_class(), *drivers(), claim(), limits).apps
    assert (app.places, "cannot be bound, since the LimitRange l" in app.blockers[0].rules[0]) == (0, True)
    assert fit(deployment(using()), *NODES, claim(volume="pv"), volume("pv", ZONE, "a", "data"), limits).all_fit
