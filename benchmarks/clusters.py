"""Seeded inputs of any size for each scheduler, in which every app waits."""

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


def kubernetes(size, pods_on_each=3):
    """Full nodes, and workloads that are too large, misspell a label, or keep their pods apart."""
    rng = random.Random(1)
    items = [node(f"n{n}", "16", "64Gi", {ZONE: "abc"[n % 3], "pool": "general"}) for n in range(size.hosts)]
    count, cpu = size.hosts * pods_on_each, 14_000 // pods_on_each
    for owner in range(count // 30):
        own = f"{cpu + rng.randrange(cpu // 8)}m"
        items += [_running(f"run{owner}", n, f"n{(owner * 30 + n) % size.hosts}", own) for n in range(30)]
    said = f"0/{size.hosts} nodes are available: {size.hosts} Insufficient cpu."
    refused = {
        "type": "PodScheduled",
        "status": "False",
        "reason": "Unschedulable",
        "message": said,
        "lastTransitionTime": _MADE,
    }
    for app in range(size.apps):
        name = f"app{app}"
        rules = (
            {},
            {"nodeSelector": {"pool": "genral"}},
            {"affinity": {"podAntiAffinity": {REQUIRED: [term(name, HOST)]}}},
            {"topologySpreadConstraints": [term(name, ZONE, maxSkew=1, whenUnsatisfiable="DoNotSchedule")]},
        )
        items.append(deployment(spec := spec_of(f"{2500 + app}m", **rules[app % 4]), size.instances, name))
        for number in range(size.instances):
            items.append(made := _replica(name, number, spec, {"phase": "Pending", "conditions": [refused]}))
            about = {"kind": "Pod", "namespace": "default", **{key: made["metadata"][key] for key in ("name", "uid")}}
            for turn in range(size.log):
                keys = {"involvedObject": about, "reason": "FailedScheduling", "message": said}
                metadata = {"name": f"{about['name']}.{turn}", "uid": f"{about['uid']}.{turn}", "namespace": "default"}
                at = f"2024-06-01T10:{turn % 60:02}:30Z"
                items.append({"apiVersion": "v1", "kind": "Event", "metadata": metadata, "lastTimestamp": at, **keys})
    return orjson.dumps({"apiVersion": "v1", "items": items, "kind": "List"}, option=orjson.OPT_INDENT_2)


def cluster(directory, make, size, *more):
    path = directory / "-".join(map(str, (make.__name__, *size, *more)))
    if not path.exists():
        path.write_bytes(make(size, *more))
    return path
