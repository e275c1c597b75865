"""Seeded inputs of any size for each scheduler."""

import copy
import random
from itertools import islice
from typing import NamedTuple

import orjson

from benchmarks.workloads import agents, stuck_apps
from tests.kubernetes.objects import HOST, REQUIRED, ZONE, deployment, node, pod, spec_of, term
from tests.replies import T, dump
from tests.simulator import App, Marathon, api, render

_MADE = "2024-06-01T10:00:00Z"
_DRIVER = "disk.example.com"


class Size(NamedTuple):
    # Rounds of offers, dumps, or tries of each pod.
    log: int = 2
    apps: int = 20
    hosts: int = 200
    # That wait, of each app.
    instances: int = 10


def marathon(size):
    """The agent list, what runs, and a log."""
    hosts = agents(size.hosts, random.Random(1))
    totals, running = copy.deepcopy(hosts), [App(f"/run{n}", cpus=0.1, mem=16.0) for n in range(size.apps)]
    for number, total in enumerate(totals):
        total.cpus, total.mem = 16.0, 32768.0
        running[number % size.apps].running_on.append(total)
    simulated = Marathon("1.9.109", hosts, seed=1)
    simulated.start()
    for number, app in enumerate(islice(stuck_apps(), size.apps)):
        app.instances, app.mem = size.instances, app.mem + number / 100
        simulated.deploy(app)
    for app in running:
        app.instances = len(app.running_on)
    simulated.run(size.log, churn=0.1)
    lists = api.agent_list(hosts, totals), {"apps": [api.definition(each, with_tasks=True) for each in running]}
    return api.saved(*lists) + b"\n" + render(simulated.entries)


def yunikorn(size):
    dumps, rng = [], random.Random(1)
    for number in range(size.log):
        at = T + (number + 1) * 10**11
        dumps.append(state := dump(0, nodes=[rng.randrange(4) for _ in range(size.hosts)], queue=(10**6, 0), at=at))
        for app in range(size.apps):
            state["applications"] += dump(size.instances, "", f"app{app}", nodes=(), at=at)["applications"]
            for ask in state["applications"][-1]["requests"]:
                ask["resource"] = {"vcore": 4000 + app}
    return api.saved(*dumps)


def _replica(owner, number, spec, status):
    made = pod(name := f"{owner}-5f6d7c8b9-{number:05}", spec, app=owner, **{"pod-template-hash": "5f6d7c8b9"})
    made["metadata"] |= {
        "uid": f"uid-{name}",
        "creationTimestamp": _MADE,
        "ownerReferences": [
            {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"{owner}-5f6d7c8b9", "controller": True}
        ],
    }
    return made | {"status": status}


def _running(owner, number, host, cpu):
    kinds = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
    conditions = [
        {"type": each, "status": "True", "lastProbeTime": None, "lastTransitionTime": _MADE} for each in kinds
    ]
    container = {
        "name": "main",
        "ready": True,
        "restartCount": 0,
        "image": "example/app",
        "state": {"running": {"startedAt": _MADE}},
    }
    status = {"phase": "Running", "conditions": conditions, "containerStatuses": [container], "podIP": "10.1.2.3"}
    return _replica(owner, number, spec_of(cpu, "256Mi", nodeName=host, restartPolicy="Always"), status)


def _nodes(count):
    return [node(f"n{n}", "16", "64Gi", {ZONE: "abc"[n % 3], "pool": "general"}) for n in range(count)]


def _listed(items):
    return orjson.dumps({"apiVersion": "v1", "items": items, "kind": "List"}, option=orjson.OPT_INDENT_2)


def _rule(kind, app):
    """The part of a pod's spec that has one kind of rule."""
    spread = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    return {
        "misspelt": {"nodeSelector": {"pool": "genral"}},
        "anti-affinity": {"affinity": {"podAntiAffinity": {REQUIRED: [term(app, HOST)]}}},
        "spread by zone": {"topologySpreadConstraints": [term(app, ZONE, **spread)]},
        "spread by host": {"topologySpreadConstraints": [term(app, HOST, **spread)]},
        "volume": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": app}}]},
    }.get(kind, {})


def _refused(hosts):
    return {
        "type": "PodScheduled",
        "status": "False",
        "reason": "Unschedulable",
        "message": f"0/{hosts} nodes are available: {hosts} Insufficient cpu.",
        "lastTransitionTime": _MADE,
    }


def _waiting(size, name, spec):
    """A deployment, its pending pods, and an event for each try of each."""
    refused, items = _refused(size.hosts), [deployment(spec, size.instances, name)]
    for number in range(size.instances):
        items.append(made := _replica(name, number, spec, {"phase": "Pending", "conditions": [refused]}))
        about = {"kind": "Pod", "namespace": "default", **{key: made["metadata"][key] for key in ("name", "uid")}}
        for turn in range(size.log):
            keys = {"involvedObject": about, "reason": "FailedScheduling", "message": refused["message"]}
            metadata = {"name": f"{about['name']}.{turn}", "uid": f"{about['uid']}.{turn}", "namespace": "default"}
            at = f"2024-06-01T10:{turn % 60:02}:30Z"
            items.append({"apiVersion": "v1", "kind": "Event", "metadata": metadata, "lastTimestamp": at, **keys})
    return items


def kubernetes(size, pods_on_each=3):
    """Full nodes, and workloads that are too large, misspell a label, or keep their pods apart."""
    rng = random.Random(1)
    items = _nodes(size.hosts)
    count, cpu = size.hosts * pods_on_each, 14_000 // pods_on_each
    for owner in range(count // 30):
        own = f"{cpu + rng.randrange(cpu // 8)}m"
        items += [_running(f"run{owner}", n, f"n{(owner * 30 + n) % size.hosts}", own) for n in range(30)]
    for app in range(size.apps):
        rule = _rule(("none", "misspelt", "anti-affinity", "spread by zone")[app % 4], f"app{app}")
        items += _waiting(size, f"app{app}", spec_of(f"{2500 + app}m", **rule))
    return _listed(items)


def _volume(name, zones):
    """A claim, and its volume in these zones."""
    where = {"nodeSelectorTerms": [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": zones}]}]}
    shared = {"accessModes": ["ReadWriteMany"], "storageClassName": "fast"}
    claim = {**shared, "volumeName": name, "resources": {"requests": {"storage": "1Gi"}}}
    volume = {**shared, "capacity": {"storage": "1Gi"}, "csi": {"driver": _DRIVER}, "nodeAffinity": {"required": where}}
    own = {"name": name, "namespace": "default"}
    return [
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": own, "spec": claim},
        {
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": name},
            "spec": volume | {"claimRef": own},
        },
    ]


def _workloads(hosts, pods_on_each, millicpus, kinds):
    """Workloads of five running pods in 200 sizes, which have these kinds of rule in turn."""
    items = []
    for number in range(hosts * pods_on_each // 5):
        name, kind = f"run{number}", kinds[number % len(kinds)]
        for replica in range(5):
            at, claim = (number * 5 + replica) % hosts, f"{name}-{replica}"
            items.append(made := _running(name, replica, f"n{at}", f"{millicpus + number % 200}m"))
            made["spec"] |= _rule(kind, claim if kind == "volume" else name)
            if kind == "volume":
                items += _volume(claim, ["abc"[at % 3], "abc"[(at + 1) % 3]])
    return items


def _job(name, spec, hosts):
    """A job, and its one pending pod."""
    made = pod(f"{name}-x2x2x", spec, **{"job-name": name})
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "controller": True}
    made["metadata"] |= {"uid": f"uid-{name}", "creationTimestamp": _MADE, "ownerReferences": [owner]}
    made["status"] = {"phase": "Pending", "conditions": [_refused(hosts)]}
    metadata = {"name": name, "namespace": "default"}
    return [{"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": {"spec": spec}}}, made]


def kubernetes_with_rules(size):
    """Running and pending pods with anti-affinity, spread and volumes, and five pending jobs for each app.

    What runs in one zone has room in the other two. The pending pods are larger than what any node has free.
    """
    kinds = ("anti-affinity", "spread by zone", "spread by host", "volume")
    items = _nodes(size.hosts) + _workloads(size.hosts, 5, 1_400, kinds)
    drivers = {"drivers": [{"name": _DRIVER, "allocatable": {"count": 25}}]}
    for number in range(size.hosts):
        metadata = {"name": f"n{number}"}
        items.append({"apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": metadata, "spec": drivers})
    for app in range(size.apps):
        name, kind = f"app{app}", kinds[app % len(kinds)]
        items += _waiting(size, name, spec_of(f"{10_000 + app}m", **_rule(kind, name)))
        if kind == "volume":
            items += _volume(name, ["b"])
        for job in range(5):
            items += _job(f"job{app}-{job}", spec_of(f"{10 + job}", restartPolicy="Never"), size.hosts)
    return _listed(items)


def zones(size, millicpus, *kinds):
    """Three zones with ten running pods on each node, and nothing pending."""
    return _listed(_nodes(size.hosts) + _workloads(size.hosts, 10, millicpus, kinds))


def cluster(directory, make, size, *more):
    path = directory / "-".join(map(str, (make.__name__, *size, *more)))
    if not path.exists():
        path.write_bytes(make(size, *more))
    return path
