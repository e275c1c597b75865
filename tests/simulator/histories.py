"""Seeded clusters of each scheduler in which apps get stuck and come free, and which know what waits since when."""

import json
import random
from datetime import UTC, datetime, timedelta

from tests.kubernetes.objects import deployment, node, pod, spec_of
from tests.simulator.cluster import Agent, App
from tests.simulator.envelopes import render
from tests.simulator.marathon import Marathon

START = datetime(2024, 6, 1, 10, tzinfo=UTC)
NAMES = ("api", "etl", "web")


def _stamp(time):
    return f"{time:%Y-%m-%dT%H:%M:%SZ}"


def _nanoseconds(time):
    return int(time.timestamp()) * 10**9


class _History:
    """`waiting` has each stuck app's start and cause, by the id that logmine gives it."""

    def __init__(self, seed, prefix="n", start=START):
        self.rng, self.now = random.Random(seed), start
        self.hosts = [f"{prefix}{number}" for number in range(3)]
        self.waiting, self.running, self.cordoned = {}, {}, set()

    def step(self):
        """Let some minutes pass, in which one app gets stuck, starts or is deleted, or a node is cordoned or opened."""
        rng = self.rng
        self.now += timedelta(minutes=rng.choice((1, 4, 9)))
        app = self.app_id(rng.choice(NAMES))
        if rng.random() < 0.3:
            self.cordoned ^= {self.hosts[0]}
        elif app in self.waiting:
            started, _ = self.waiting.pop(app)
            if rng.random() < 0.6:
                self.running[app] = started, self.now
        else:
            self.running.pop(app, None)
            self.waiting[app] = self.now, rng.choice(self.causes)
        self.now += timedelta(minutes=1)

    def overdue(self, minutes=10):
        return {app for app, (start, _) in self.waiting.items() if self.now - start > timedelta(minutes=minutes)}


class KubernetesHistory(_History):
    suffix, causes = "json", ("too_big", "constraint")

    @staticmethod
    def app_id(name):
        return f"default/deployment/{name}"

    def _node(self, name):
        described = node(name, unschedulable=name in self.cordoned)
        described["status"]["conditions"] = [
            {"type": "Ready", "status": "True", "lastHeartbeatTime": _stamp(self.now - timedelta(seconds=5))}
        ]
        return described

    def _workload(self, app, created, spec, status):
        namespace, _, name = app.split("/")
        digest = "5f6d7c8b" + "bcdfghjklmnpqrstvwxz"[sum(name.encode()) % 20]
        own = pod(f"{name}-{digest}-x{created:%H%M}", spec, namespace, app=name, **{"pod-template-hash": digest})
        own["metadata"] |= {
            "uid": f"{self.hosts[0]}-{name}-{created:%d%H%M}",
            "creationTimestamp": _stamp(created),
            "ownerReferences": [{"kind": "ReplicaSet", "name": f"{name}-{digest}", "controller": True}],
        }
        owner = deployment({key: value for key, value in spec.items() if key != "nodeName"}, name=name)
        owner["metadata"]["namespace"] = namespace
        return [own | {"status": status}, owner]

    def _pending(self, app, created, cause):
        spec = spec_of("16") if cause == "too_big" else spec_of(nodeSelector={"pool": "moon"})
        said = "Insufficient cpu" if cause == "too_big" else "node(s) didn't match Pod's node affinity/selector"
        refused = {
            "type": "PodScheduled",
            "status": "False",
            "reason": "Unschedulable",
            "message": f"0/3 nodes are available: 3 {said}.",
            "lastTransitionTime": _stamp(created),
        }
        return self._workload(app, created, spec, {"phase": "Pending", "conditions": [refused]})

    def _running(self, app, created, bound):
        scheduled = {"type": "PodScheduled", "status": "True", "lastTransitionTime": _stamp(bound)}
        status = {"phase": "Running", "conditions": [scheduled]}
        return self._workload(app, created, spec_of(nodeName=self.hosts[1]), status)

    def objects(self):
        items = [self._node(name) for name in self.hosts]
        for app in ("kube-system/deployment/dns", "default/deployment/db"):
            items += self._running(app, START - timedelta(days=9), START - timedelta(days=9))
        for app, times in self.running.items():
            items += self._running(app, *times)
        for app, wait in self.waiting.items():
            items += self._pending(app, *wait)
        return sorted(items, key=lambda each: ("Node", "Pod", "Deployment").index(each["kind"]))

    def dump(self, without=None):
        """`without` is a kind of object."""
        items = [each for each in self.objects() if each["kind"] != without]
        return json.dumps({"apiVersion": "v1", "items": items, "kind": "List"}, indent=2).encode()


class YunikornHistory(_History):
    suffix, causes = "json", ("too_big", "queue_quota")

    @staticmethod
    def app_id(name):
        return name

    def _pending(self, app, created, cause):
        is_big = cause == "too_big"
        refused = {"message": "Not enough queue quota", "lastOccurrence": _nanoseconds(self.now) - 1, "count": 40}
        ask = {
            "allocationKey": f"{app}-{created:%d%H%M}",
            "requestTime": _nanoseconds(created),
            "resource": {"vcore": 64000 if is_big else 4000},
            "allocationLog": [] if is_big else [refused],
        }
        return {"applicationID": app, "queueName": "root.open" if is_big else "root.full", "requests": [ask]}

    def dump(self, without=None):
        """`without` is a key of the state dump."""
        room = {"capacity": {"vcore": 16000}, "available": {"vcore": 10000}}
        nodes = [{"nodeID": name, **room, "schedulable": name not in self.cordoned} for name in self.hosts]
        full = {"queuename": "root.full", "maxResource": {"vcore": 12000}, "allocatedResource": {"vcore": 11000}}
        applications = [self._pending(app, *wait) for app, wait in self.waiting.items()]
        pending = {"vcore": sum(each["requests"][0]["resource"]["vcore"] for each in applications)}
        state = {
            "timestamp": _nanoseconds(self.now),
            "nodes": [{"nodesInfo": nodes}],
            "queues": [
                {"queuename": "root", "pendingResource": pending, "children": [full, {"queuename": "root.open"}]}
            ],
            "applications": applications,
        }
        # YuniKorn leaves an empty list out.
        return json.dumps({key: value for key, value in state.items() if value and key != without}, indent=2).encode()


class MarathonHistory(_History):
    suffix, causes = "log", ("resources", "constraint")

    def __init__(self, seed, prefix="n", start=START, release="1.9.109"):
        super().__init__(seed, prefix, start)
        agents = [Agent(name, attributes={"rack": name}) for name in self.hosts]
        self.marathon = Marathon(release, agents, seed, start=start, host=f"{prefix}-master")
        self.marathon.start()
        self._apps, self._dumped = {}, 0

    @staticmethod
    def app_id(name):
        return f"/{name}"

    def step(self):
        before = dict(self.waiting)
        super().step()
        marathon = self.marathon
        while marathon.now < self.now - timedelta(minutes=3):
            marathon.run(pause=115)
        marathon.now = self.now - timedelta(minutes=1)
        for name in before.keys() - self.waiting.keys():
            if name in self.running:
                self._apps[name].cpus, self._apps[name].constraints = 0.1, ()
            else:
                marathon.stop(self._apps[name])
        for name in self.waiting.keys() - before.keys():
            is_big = self.waiting[name][1] == "resources"
            needs = {"cpus": 16.0} if is_big else {"cpus": 0.5, "constraints": (("rack", "CLUSTER", "moon"),)}
            self._apps[name] = App(name, mem=100.0 + NAMES.index(name[1:]), **needs)
            marathon.deploy(self._apps[name])
        marathon.run(pause=1)
        marathon.run(pause=58)

    def dump(self):
        """Return what it has logged since the last call."""
        entries, self._dumped = self.marathon.entries[self._dumped :], len(self.marathon.entries)
        return render(entries)


HISTORIES = {"marathon": MarathonHistory, "kubernetes": KubernetesHistory, "yunikorn": YunikornHistory}


def saved(history, folder, steps, name="dump"):
    """Let a history run, and return the files that were saved after each step."""
    folder.mkdir(exist_ok=True)
    paths = [folder / f"{name}-{number:02}.{history.suffix}" for number in range(steps)]
    for path in paths:
        history.step()
        path.write_bytes(history.dump())
    return paths
