"""Small objects, and seeded clusters that have every rule in them."""

import random

ZONE, HOST = "topology.kubernetes.io/zone", "kubernetes.io/hostname"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
SECRET = "made-up-password"


def node(name, cpu="4", memory="8Gi", labels=(), more=(), **spec):
    room = {"cpu": cpu, "memory": memory, "pods": "110", **dict(more)}
    metadata = {"name": name, "labels": {HOST: name, **dict(labels)}}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": metadata,
        "spec": spec,
        "status": {"allocatable": room, "capacity": room},
    }


def container(name="main", cpu="1", memory="1Gi", **keys):
    secrets = {"env": [{"name": "KEY", "value": SECRET}], "args": [SECRET]}
    return {
        "name": name,
        "image": "example/app",
        "resources": {"requests": {"cpu": cpu, "memory": memory}},
        **secrets,
        **keys,
    }


def spec_of(cpu="1", memory="1Gi", **keys):
    return {"containers": [container(cpu=cpu, memory=memory)], "terminationGracePeriodSeconds": 0, **keys}


def pod(name, spec, namespace="default", **labels):
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": namespace, "labels": labels},
        "spec": spec,
    }


def deployment(spec, replicas=1, name="web", kind="Deployment", **keys):
    template = {"metadata": {"labels": {"app": name}}, "spec": spec}
    own = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template, **keys}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": own}


def term(app, key, **keys):
    return {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key, **keys}


def _random_node(rng, name):
    labels = {ZONE: rng.choice("abc")} if rng.random() < 0.9 else {}
    labels |= {"pool": rng.choice(("general", "general", "batch")), "generation": str(rng.randrange(1, 6))}
    taints = [
        {"key": "dedicated", "value": "db", "effect": rng.choice(("NoSchedule", "NoExecute", "PreferNoSchedule"))}
    ]
    more = {"pods": rng.choice(("2", "110", "110")), **({"nvidia.com/gpu": "2"} if rng.random() < 0.3 else {})}
    sizes = rng.choice(("2", "4", "4", "3500m")), rng.choice(("8Gi", "8Gi", "4G"))
    return node(name, *sizes, labels, more, taints=taints * (rng.random() < 0.25), unschedulable=rng.random() < 0.12)


def _port(rng):
    return {
        "containerPort": 8080,
        "hostPort": 8080,
        "protocol": rng.choice(("TCP", "TCP", "UDP")),
        **rng.choice(({}, {"hostIP": "10.0.0.1"}, {"hostIP": "10.0.0.2"})),
    }


def _running(rng, name, on):
    spec = spec_of(
        rng.choice(("250m", "1", "1500m")),
        rng.choice(("512Mi", "2Gi")),
        nodeName=on,
        tolerations=[{"operator": "Exists"}],
    )
    if rng.random() < 0.2:
        spec["containers"][0]["ports"] = [_port(rng)]
    if rng.random() < 0.12:
        spec["affinity"] = {"podAntiAffinity": {REQUIRED: [term("web", rng.choice((HOST, HOST, ZONE)))]}}
    return pod(name, spec, rng.choice(("default", "default", "other")), app=rng.choice(("db", "cache")))


def _expression(rng):
    return rng.choice(
        (
            {"key": ZONE, "operator": rng.choice(("In", "NotIn")), "values": rng.sample("abc", rng.choice((1, 2)))},
            {"key": "generation", "operator": rng.choice(("Gt", "Lt")), "values": ["3"]},
            {"key": ZONE, "operator": "Exists"},
        )
    )


def _spread(rng, key):
    keys = {"minDomains": 3} if rng.random() < 0.2 else {}
    keys |= rng.choice(
        (
            {},
            {},
            {"nodeTaintsPolicy": "Honor"},
            {"nodeAffinityPolicy": "Ignore"},
            {"matchLabelKeys": ["pod-template-hash"]},
        )
    )
    hard = (
        {"whenUnsatisfiable": "DoNotSchedule", **keys}
        if rng.random() < 0.85
        else {"whenUnsatisfiable": "ScheduleAnyway"}
    )
    return term("web", key, maxSkew=rng.choice((1, 1, 2)), **hard)


def _random_spec(rng):
    def sometimes(share):
        return rng.random() < share

    spec, affinity = spec_of(rng.choice(("300m", "1", "1", "2", "2500m")), rng.choice(("1e9", "1Gi", "3Gi"))), {}
    main = spec["containers"][0]
    if sometimes(0.15):
        main["resources"] = {
            "limits": main["resources"]["requests"] | ({"nvidia.com/gpu": "1"} if sometimes(0.4) else {})
        }
    spec["containers"] += [container("helper", "200m", "128Mi")] * sometimes(0.2)
    sidecar = [container("proxy", "250m", "256Mi", restartPolicy="Always")] * sometimes(0.15)
    spec["initContainers"] = sidecar + [container("setup", "1500m", "512Mi")] * sometimes(0.15)
    if sometimes(0.06) and "limits" not in main["resources"]:
        spec["resources"] = {"requests": {"cpu": "3"}}
    if sometimes(0.18):
        main["ports"] = [{"containerPort": 8080}] if (on_host := sometimes(0.3)) else [_port(rng)]
        spec["hostNetwork"] = on_host
    if sometimes(0.25):
        spec["nodeSelector"] = {"pool": rng.choice(("general", "general", "genral"))}
    if sometimes(0.25):
        terms = [
            {"matchExpressions": [_expression(rng) for _ in range(rng.choice((1, 2)))]}
            for _ in range(rng.choice((1, 2)))
        ]
        if sometimes(0.3):
            terms[0]["matchFields"] = [{"key": "metadata.name", "operator": "NotIn", "values": ["n0"]}]
        affinity["nodeAffinity"] = {REQUIRED: {"nodeSelectorTerms": terms}}
    if sometimes(0.25):
        spec["tolerations"] = [
            rng.choice(
                (
                    {"key": "dedicated", "value": "db"},
                    {"key": "dedicated", "operator": "Exists", "effect": "NoSchedule"},
                    {"operator": "Exists"},
                )
            )
        ]
    if sometimes(0.25):
        affinity["podAntiAffinity"] = {
            REQUIRED: [
                term(
                    rng.choice(("web", "web", "db")),
                    rng.choice((HOST, ZONE)),
                    **rng.choice(({}, {"namespaces": ["default", "other"]})),
                )
            ]
        }
    if sometimes(0.18):
        affinity["podAffinity"] = {
            REQUIRED: [
                term(
                    rng.choice(("web", "cache")),
                    rng.choice((HOST, ZONE)),
                    **rng.choice(({}, {"namespaceSelector": {}})),
                )
            ]
        }
    if sometimes(0.3):
        spec["topologySpreadConstraints"] = [
            _spread(rng, key) for key in rng.choice(([ZONE], [ZONE], [HOST], [ZONE, HOST]))
        ]
    return spec | {"affinity": affinity}


def random_case(seed):
    """Nodes, the pods that run on them, and a deployment."""
    rng = random.Random(seed)
    nodes = [_random_node(rng, f"n{number}") for number in range(rng.randrange(2, 7))]
    running = [
        _running(rng, f"p{number}", rng.choice(nodes)["metadata"]["name"]) for number in range(rng.randrange(1, 7))
    ]
    strategy = rng.choice(
        ({"type": "Recreate"}, {"type": "Recreate"}, {}, {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}})
    )
    return nodes, running, deployment(_random_spec(rng), rng.choice((1, 2, 3, 5, 8)), strategy=strategy)
