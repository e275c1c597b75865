"""Printed commands of a rarer form, run against a real control plane."""

import json

import logmine
from tests.helpers import wait_until
from tests.kubernetes import truth
from tests.kubernetes.api import make, of_kind
from tests.kubernetes.dumps import ready
from tests.kubernetes.judge import dump
from tests.kubernetes.objects import container, deployment, spec_of
from tests.kubernetes.plane import needs_a_plane

pytestmark = needs_a_plane


def start(cluster, namespace, *objects):
    cluster.clear()
    cluster.api.create(make("Namespace", namespace), make("ServiceAccount", "default", namespace), ready("n1"))
    cluster.api.create(*(each | {"metadata": each["metadata"] | {"namespace": namespace}} for each in objects))
    return cluster.settle()


def run_fix(cluster, objects, what):
    [app] = [
        each for each in logmine.explain(logmine.parse(dump(objects), types="all"), complete=True).apps if each.fixes
    ]
    done = cluster.shell(next(fix.command for fix in app.fixes if fix.changes[0].what == what))
    assert done.returncode == 0, done.stderr


def test_both_ports_of_a_pair_are_freed_and_all_ports_keep_their_names(cluster):
    ports = [{"containerPort": 53, "name": name.lower(), "protocol": name} for name in ("TCP", "UDP")]
    metrics = {"containerPort": 9153, "name": "metrics", "protocol": "TCP"}
    spec = {"containers": [container(ports=[*(each | {"hostPort": 53} for each in ports), metrics])]}
    run_fix(cluster, start(cluster, "dns", deployment(spec, 2)), "ports")
    objects = cluster.settle()
    [own] = of_kind(objects, "Deployment")
    assert own["spec"]["template"]["spec"]["containers"][0]["ports"] == [*ports, metrics]
    assert not truth.incomplete(objects)


def test_an_argo_rollout_gets_a_json_patch(cluster):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    definition = {
        "group": "argoproj.io",
        "scope": "Namespaced",
        "names": {"kind": "Rollout", "plural": "rollouts"},
        "versions": [{"name": "v1alpha1", "served": True, "storage": True, "schema": schema}],
    }
    route = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    cluster.api.client.post(route, json={"metadata": {"name": "rollouts.argoproj.io"}, "spec": definition})
    spec = spec_of(nodeSelector={"pool": "gone", "kubernetes.io/hostname": "n1"})
    spec["containers"].append({"name": "big", "image": "example/big", "resources": {"limits": {"cpu": "4"}}})
    rollout = deployment(spec, kind="Rollout") | {"apiVersion": "argoproj.io/v1alpha1"}
    # No controller of Argo runs, so the test makes the replica set.
    replicas = json.loads(json.dumps(deployment(spec, kind="ReplicaSet")))
    replicas["spec"]["template"]["metadata"]["labels"]["rollouts-pod-template-hash"] = "abc"
    owner = {"apiVersion": rollout["apiVersion"], "kind": "Rollout", "name": "web", "uid": "u", "controller": True}
    replicas["metadata"] = {"name": "web-abc", "ownerReferences": [owner]}
    objects = start(cluster, "argo", replicas)
    rollouts = "/apis/argoproj.io/v1alpha1/namespaces/argo/rollouts"
    wait_until(lambda: cluster.api.client.post(rollouts, json=rollout).is_success)
    run_fix(cluster, objects, "cpus")
    del spec["nodeSelector"]["pool"]
    spec["containers"][1]["resources"]["requests"] = {"cpu": "3"}
    assert cluster.api.client.get(f"{rollouts}/web").json()["spec"]["template"]["spec"] == spec
