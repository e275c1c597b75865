"""Seeded cases that combine rollouts, admission, volumes, sick nodes, preemption, jobs, slow pods and drains."""

import random
from copy import deepcopy

from tests.kubernetes.api import make, name_of
from tests.kubernetes.kubelet import (
    CORDON,
    DRIVER,
    MISSING_SECRET,
    NO_NETWORK,
    SILENT_DRIVER,
    SLOW_TO_END,
    SLOW_TO_RESIZE,
    now,
    only_on,
)
from tests.kubernetes.objects import HOST, REQUIRED, ZONE, node, term

# A node's trouble: the condition that shows it, and the taints that the node controller would set.
TROUBLES = {
    "not-ready": ("Ready", "False", ("NoSchedule", "NoExecute")),
    "unreachable": ("Ready", "Unknown", ("NoSchedule", "NoExecute")),
    "disk-pressure": ("DiskPressure", "True", ("NoSchedule",)),
    "memory-pressure": ("MemoryPressure", "True", ("NoSchedule",)),
}
RESTRICTED = {
    "runAsNonRoot": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


def _pod_spec(cpu, memory="256Mi", **keys):
    resources = {"requests": {"cpu": cpu, "memory": memory}}
    return {"containers": [{"name": "main", "image": "example/app:1", "resources": resources}], **keys}


def _workload(kind, name, namespace, spec, **keys):
    template = {"metadata": {"labels": {"app": name}}, "spec": spec}
    return make(kind, name, namespace, spec={"selector": {"matchLabels": {"app": name}}, "template": template, **keys})


class Case:
    """A cluster, and a manifest to apply to it or a node to drain.

    The cluster is made in three steps, and settles after each: `base`, then the workloads in `running`, then `late`,
    which has the rules that came after those workloads had started. `tags` names what was drawn.
    """

    def __init__(self, seed):
        self.seed, self._rng = seed, random.Random(seed)
        self.namespace, self._other = f"shop-{seed}", f"infra-{seed}"
        self.base, self.running, self.late, self.manifest, self.tags = [], [], [], [], []
        self.is_drain = self._draws("drain", 0.25)
        # A job's template cannot change, and it replaces an evicted pod only after a back-off.
        jobs = [] if self.is_drain else ["Job", "CronJob"]
        self._kind = self._pick("kind", ["Deployment"] * 5 + ["StatefulSet"] * 3 + ["DaemonSet", *jobs])
        self._is_update = self.is_drain or (self._kind not in jobs and self._draws("update", 0.55))
        self._security = None
        if self._draws("pod-security", 0.15):
            self._security = self._pick("enforce", ["baseline", "restricted"])
        self._add_namespaces()
        self._add_nodes()
        self._add_neighbours()
        self.workload = self._draw_workload()
        self._add_volumes()
        self._add_limits()
        self._add_quota()
        self._add_classes()
        if self._is_update:
            self.running.append(deepcopy(self.workload))
        if self.is_drain:
            self._add_budgets()
        else:
            self._change_workload()
            if self._kind in jobs:
                self._make_it_a_job()
            self.manifest.append(self.workload)
        self.names_namespace = not self._draws("no-namespace", 0.3)

    @property
    def cannot_start(self):
        """No dump shows secrets or free addresses, so their lack is known only once a new pod has a node."""
        return "missing-secret" in self.tags or "no-network" in self.tags

    def choose(self, options):
        return self._rng.choice(options)

    def _chance(self, share):
        return self._rng.random() < share

    def _draws(self, tag, share):
        is_drawn = self._chance(share)
        if is_drawn:
            self.tags.append(tag)
        return is_drawn

    def _pick(self, tag, options):
        picked = self.choose(options)
        self.tags.append(f"{tag}={picked}")
        return picked

    @property
    def _spec(self):
        return self.workload["spec"]["template"]["spec"]

    def _add_rule(self, rule):
        (self.late if self._chance(0.5) else self.base).append(rule)

    def _add_namespaces(self):
        labels = {"team": "shop"}
        if self._security:
            labels["pod-security.kubernetes.io/enforce"] = self._security
        for name, its_labels in ((self.namespace, labels), (self._other, {"team": "infra"})):
            self.base += [
                make("Namespace", name, metadata={"labels": its_labels}),
                make("ServiceAccount", "default", name),
            ]

    def _add_nodes(self):
        self._nodes = [f"n{number}" for number in range(self.choose((2, 3, 3, 4)))]
        attachable = self.choose((1, 2)) if self._draws("attach-limit", 0.25) else 16
        for name in self._nodes:
            labels = {ZONE: self.choose("aab"), "pool": self.choose(("general", "general", "batch"))}
            made = node(name, self.choose(("2", "4", "4")), "8Gi", labels, taints=[])
            conditions = {"Ready": "True", "DiskPressure": "False", "MemoryPressure": "False"}
            if name != "n0":
                self._spoil(made["spec"], conditions)
            made["status"]["conditions"] = [
                {"type": key, "status": value, "lastHeartbeatTime": now(), "lastTransitionTime": now()}
                for key, value in conditions.items()
            ]
            driver = {"name": DRIVER, "nodeID": name, "topologyKeys": [ZONE], "allocatable": {"count": attachable}}
            self.base += [made, make("CSINode", name, spec={"drivers": [driver]})]

    def _spoil(self, spec, conditions):
        if self._chance(0.12):
            trouble = self._pick("sick", list(TROUBLES))
            key, conditions[key], effects = TROUBLES[trouble]
            spec["taints"] += [{"key": f"node.kubernetes.io/{trouble}", "effect": effect} for effect in effects]
        elif self._draws("cordon", 0.1):
            spec["unschedulable"] = True
            spec["taints"].append(CORDON)
        elif self._draws("taint", 0.1):
            spec["taints"].append({"key": "dedicated", "value": "db", "effect": "NoSchedule"})

    def _add_neighbours(self):
        if self._draws("daemons", 0.3):
            self.running.append(_workload("DaemonSet", "agent", self._other, _pod_spec(self.choose(("200m", "500m")))))
        if self._chance(0.75):
            spec = _pod_spec(self.choose(("500m", "1", "1500m")))
            if self._draws("shunned", 0.12):
                selector = {"matchLabels": {"team": self.choose(("shop", "shop", "none"))}}
                spec["affinity"] = {"podAntiAffinity": {REQUIRED: [term("web", HOST, namespaceSelector=selector)]}}
            self.running.append(_workload("Deployment", "db", self._other, spec, replicas=self.choose((1, 2, 3))))
        if self._draws("bare-pod", 0.1):
            spec = _pod_spec("500m", nodeName="n0")
            self.running.insert(0, make("Pod", "debug", self._other, {"labels": {"app": "debug"}}, spec=spec))
        for name, annotation, share in (("ending", SLOW_TO_END, 0.15), ("shrinking", SLOW_TO_RESIZE, 0.08)):
            if self._draws(name, share):
                metadata = {"labels": {"app": name}, "annotations": {annotation: ""}}
                spec = _pod_spec(self.choose(("1", "2")), nodeName="n0")
                self.running.insert(0, make("Pod", name, self._other, metadata, spec=spec))

    def _draw_workload(self):
        spec = _pod_spec(self.choose(("250m", "500m", "500m", "1", "1500m")), self.choose(("256Mi", "1Gi")))
        main = spec["containers"][0]
        if self._draws("no-requests", 0.12):
            main["resources"] = {}
        elif self._draws("limits", 0.4):
            main["resources"]["limits"] = {"cpu": "2", "memory": "1Gi"}
        if self._security == "restricted":
            main["securityContext"] = RESTRICTED
        elif not self._security and self._draws("host-port", 0.08):
            main["ports"] = [{"containerPort": 8080, "hostPort": 8080}]
        if self._draws("selector", 0.12):
            spec["nodeSelector"] = {"pool": "general"}
        if self._kind != "DaemonSet":
            self._add_placement(spec)
        return _workload(self._kind, "web", self.namespace, spec, **self._draw_strategy())

    def _add_placement(self, spec):
        if self._draws("apart", 0.12):
            spec["affinity"] = {"podAntiAffinity": {REQUIRED: [term("web", HOST)]}}
        elif self._draws("namespace-selector", 0.12):
            selector = {"matchLabels": {"team": self.choose(("infra", "infra", "none"))}}
            rule = self.choose(("podAffinity", "podAntiAffinity"))
            spec["affinity"] = {rule: {REQUIRED: [term("db", HOST, namespaceSelector=selector)]}}
        elif self._draws("spread", 0.1):
            keys = {"whenUnsatisfiable": "DoNotSchedule", "nodeTaintsPolicy": self._pick("taints", ["Ignore", "Honor"])}
            spec["topologySpreadConstraints"] = [term("web", ZONE, maxSkew=1, **keys)]

    def _draw_strategy(self):
        if self._kind == "DaemonSet":
            if self._draws("daemon-surge", 0.5):
                return {"updateStrategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}
            return {}
        keys = {"replicas": self.choose((1, 2, 2, 3, 4))}
        if self._kind in ("Job", "CronJob"):
            return keys
        if self._kind == "StatefulSet":
            keys |= {"serviceName": "web", "podManagementPolicy": self._pick("order", ["Parallel", "OrderedReady"])}
            if self._draws("partition", 0.3):
                keys["updateStrategy"] = {"rollingUpdate": {"partition": self.choose((1, 2))}}
            return keys
        strategies = {
            "default": {},
            "Recreate": {"type": "Recreate"},
            "surge": {"rollingUpdate": {"maxSurge": self.choose((1, "100%")), "maxUnavailable": 0}},
            "unavailable": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": self.choose((1, "50%"))}},
        }
        return keys | {"strategy": strategies[self._pick("strategy", list(strategies))]}

    def _add_volumes(self):
        if not self._chance({"StatefulSet": 0.75, "DaemonSet": 0}.get(self._kind, 0.25)):
            return
        ways = ["late", "late", "immediate", "default", "local", "local", "zonal"]
        if not self._is_update:
            ways += ["missing", "no-default", "silent"]
        way = self._pick("volume", ways)
        mode = "ReadWriteOncePod" if self._draws("once-pod", 0.2) else "ReadWriteOnce"
        claim = {"accessModes": [mode], "resources": {"requests": {"storage": "10Gi"}}}
        if way not in ("default", "no-default"):
            claim["storageClassName"] = "disk"
        self._add_storage(way, mode)
        self._spec["containers"][0]["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
        if self._kind == "StatefulSet":
            self.workload["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": claim}]
            return
        self._spec["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
        if self._chance(0.8):
            self.workload["spec"]["replicas"] = 1
        is_new = not self._is_update and self._draws("claim-in-manifest", 0.5)
        (self.manifest if is_new else self.running).append(
            make("PersistentVolumeClaim", "data", self.namespace, spec=claim)
        )

    def _add_storage(self, way, mode):
        is_static = way in ("local", "zonal")
        provisioner = SILENT_DRIVER if way == "silent" else DRIVER
        is_immediate = way == "immediate" or (way in ("silent", "zonal") and self._draws("binds-at-once", 0.5))
        storage_class = make(
            "StorageClass",
            "standard" if way == "missing" else "disk",
            provisioner="kubernetes.io/no-provisioner" if is_static else provisioner,
            volumeBindingMode="Immediate" if is_immediate else "WaitForFirstConsumer",
        )
        if way == "default":
            storage_class["metadata"]["annotations"] = {"storageclass.kubernetes.io/is-default-class": "true"}
        if not is_static and self._draws("allowed-zone", 0.3):
            storage_class["allowedTopologies"] = [
                {"matchLabelExpressions": [{"key": ZONE, "values": [self.choose("ab")]}]}
            ]
        self.base.append(storage_class)
        for number in range(self.choose((1, 2, 3, 4, 5)) if is_static else 0):
            size = self.choose(("10Gi", "10Gi", "20Gi", "5Gi"))
            spec = {"accessModes": [mode], "capacity": {"storage": size}, "storageClassName": "disk"}
            if way == "local":
                spec |= {"local": {"path": f"/disk{number}"}, "nodeAffinity": only_on(HOST, self.choose(self._nodes))}
            else:
                source = {"driver": DRIVER, "volumeHandle": f"disk{number}"}
                spec |= {"csi": source, "nodeAffinity": only_on(ZONE, self.choose("aaabbc"))}
            self.base.append(make("PersistentVolume", f"disk{number}", spec=spec))

    def _add_limits(self):
        if not self._chance(0.25):
            return
        ranges = {
            "defaults": {"defaultRequest": {"cpu": self.choose(("250m", "1500m")), "memory": "256Mi"}},
            "default-limit": {"default": {"cpu": self.choose(("1", "2")), "memory": "1Gi"}},
            "min": {"min": {"cpu": self.choose(("250m", "500m", "1"))}},
            "max": {"max": {"cpu": self.choose(("1", "2"))}},
            "ratio": {"maxLimitRequestRatio": {"cpu": "4"}, "default": {"cpu": "2"}},
            "pod": {"type": "Pod", "max": {"memory": self.choose(("512Mi", "2Gi"))}},
            "claim": {"type": "PersistentVolumeClaim", "max": {"storage": self.choose(("5Gi", "50Gi"))}},
        }
        limit = {"type": "Container"} | ranges[self._pick("limit-range", list(ranges))]
        self._add_rule(make("LimitRange", "bounds", self.namespace, spec={"limits": [limit]}))

    def _add_quota(self):
        if not self._chance(0.33):
            return
        amounts = {
            "requests.cpu": ("1", "2", "4", "8"),
            "memory": ("1Gi", "2Gi", "6Gi"),
            "limits.cpu": ("4", "8", "12"),
            "limits.memory": ("2Gi", "4Gi", "8Gi"),
            "pods": ("2", "3", "6"),
            "count/pods": ("2", "4"),
            "count/replicasets.apps": ("1", "5"),
            "requests.storage": ("15Gi", "50Gi"),
            "persistentvolumeclaims": ("1", "4"),
            "disk.storageclass.storage.k8s.io/requests.storage": ("20Gi",),
        }
        key = self._pick("quota", [*amounts, "requests.cpu", "pods"])
        spec = {"hard": {key: self.choose(amounts[key])}}
        if key in ("requests.cpu", "limits.cpu", "limits.memory", "pods") and self._chance(0.35):
            scope = self._pick("scope", ["NotBestEffort", "NotTerminating", "Terminating", "PriorityClass"])
            if scope == "PriorityClass":
                spec["scopeSelector"] = {
                    "matchExpressions": [{"scopeName": scope, "operator": "In", "values": ["high"]}]
                }
            else:
                spec["scopes"] = [scope]
        self._add_rule(make("ResourceQuota", "budget", self.namespace, spec=spec))

    def _add_classes(self):
        if self._chance(0.2):
            policy = self._pick("priority", ["PreemptLowerPriority", "PreemptLowerPriority", "Never"])
            self.base.append(make("PriorityClass", "high", value=1000, preemptionPolicy=policy))
            self._spec["priorityClassName"] = "high"
            if self._draws("crowded", 0.6):
                filler = _workload("Deployment", "batch", self._other, _pod_spec("1500m"), replicas=len(self._nodes))
                self.running.append(filler)
        if self._draws("runtime-class", 0.12):
            runtime = make("RuntimeClass", "sandbox", handler="sandbox", overhead={"podFixed": {"cpu": "500m"}})
            if self._draws("runtime-selector", 0.5):
                runtime["scheduling"] = {"nodeSelector": {"pool": "general"}}
            self.base.append(runtime)
            self._spec["runtimeClassName"] = "sandbox"
        if self._draws("account", 0.15):
            self.base.append(make("ServiceAccount", "web", self.namespace))
            self._spec["serviceAccountName"] = "web"

    def _add_budgets(self):
        budgets = [("minAvailable", value) for value in (1, 2, "50%", "100%")]
        budgets += [("maxUnavailable", value) for value in (0, 1, 1, "25%")]
        for workload in self.running:
            if workload["kind"] in ("Deployment", "StatefulSet") and self._chance(0.45):
                key, value = self._pick("budget", budgets)
                spec = {"selector": workload["spec"]["selector"], key: value}
                self.late.append(
                    make("PodDisruptionBudget", name_of(workload), workload["metadata"]["namespace"], spec=spec)
                )

    def _change_workload(self):
        own, main = self.workload["spec"], self._spec["containers"][0]
        if not self._draws("same-image", 0.15):
            main["image"] = "example/app:2"
        if "requests" in main["resources"] and self._draws("resized", 0.35):
            main["resources"]["requests"]["cpu"] = self.choose(("250m", "1", "2"))
        if "replicas" in own and self._draws("no-replicas", 0.15):
            del own["replicas"]
        elif "replicas" in own and "volumes" not in self._spec and self._draws("scaled", 0.35):
            own["replicas"] = self.choose((1, 3, 5, 6))
        if self._kind == "Deployment" and self._draws("paused", 0.06):
            own["paused"] = True
        if self._security and self._draws("privileged", 0.35):
            main["securityContext"] = {"privileged": True}
        for field in ("serviceAccountName", "priorityClassName", "runtimeClassName", "schedulerName"):
            if self._draws(f"unknown-{field}", 0.025):
                self._spec[field] = "unknown"
        if self._draws("missing-secret", 0.03):
            self._spec.setdefault("volumes", []).append({"name": "key", "secret": {"secretName": MISSING_SECRET}})
            main.setdefault("volumeMounts", []).append({"name": "key", "mountPath": "/key"})
        if self._draws("no-network", 0.04):
            own["template"]["metadata"]["annotations"] = {NO_NETWORK: ""}

    def _make_it_a_job(self):
        own = self.workload["spec"]
        self._spec["restartPolicy"] = "Never"
        job = {"template": own["template"], "parallelism": own.get("replicas", 1), "completions": self.choose((2, 9))}
        if self._draws("suspended", 0.1):
            job["suspend"] = True
        self.workload["spec"] = job if self._kind == "Job" else {"schedule": "@yearly", "jobTemplate": {"spec": job}}
