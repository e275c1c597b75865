"""Small replies of Marathon, Mesos and YuniKorn, for worked examples."""

import json

from tests.helpers import SAMPLES

NOON = "2021-05-04T12:00:00.000Z"
T = 1_717_236_000_000_000_000


def offer(host, *reasons, at=NOON, role="*", ports=(31000, 32000), attributes=(), **amounts):
    scalars = [{"name": n, "role": role, "scalar": v} for n, v in {"cpus": 8, "mem": 8192, **amounts}.items() if v]
    resources = [*scalars, {"name": "ports", "role": role, "ranges": [{"begin": ports[0], "end": ports[1]}]}]
    named = [{"name": name, "text": text} for name, text in dict(attributes).items()]
    described = {"id": f"m-O-{host}", "agentId": host, "hostname": host, "resources": resources, "attributes": named}
    return {"offer": described, "reason": list(reasons), "timestamp": at}


def queue(*offers, count=1, summary=None, **app):
    app = {"id": "/a", "cpus": 4, "mem": 512, "instances": count, "acceptedResourceRoles": ["*"], **app}
    item = {"app": app, "count": count, "since": "2021-05-01T08:00:00.000Z", "lastUnusedOffers": list(offers)}
    return {"queue": [{**item, "processedOffersSummary": summary}]}


def agent(host, cpus=4, mem=8192, used=(0, 0), ports="[31000-32000]", gpus=0, **keys):
    resources = {"cpus": cpus, "mem": mem, "disk": 10000, "gpus": gpus, "ports": ports}
    return {
        "id": host,
        "hostname": host,
        "resources": resources,
        "used_resources": {"cpus": used[0], "mem": used[1]},
        **keys,
    }


def dump(pods=1, message="Not enough queue quota", app="etl", nodes=(10, 8), queue=(12, 11), at=T + 10**12, prefix="w"):
    """Pods of 4 cpus, nodes of 16 with so many free, and a queue with a maximum and a use."""
    log = [{"message": message, "lastOccurrence": at - 1, "count": 9400}] * bool(message)
    ask = {"requestTime": T, "resource": {"vcore": 4000}, "allocationLog": log}
    asks = [{"allocationKey": f"{app}-{number}", **ask} for number in range(pods)]
    listed = [
        {
            "nodeID": f"{prefix}{n}",
            "capacity": {"vcore": 16000},
            "available": {"vcore": free * 1000},
            "schedulable": True,
        }
        for n, free in enumerate(nodes, 1)
    ]
    leaf = {
        "queuename": "root.batch",
        "maxResource": {"vcore": queue[0] * 1000},
        "allocatedResource": {"vcore": queue[1] * 1000},
    }
    return {
        "timestamp": at,
        "applications": [{"applicationID": app, "queueName": "root.batch", "requests": asks}] * bool(pods),
        "nodes": [{"nodesInfo": listed}],
        "queues": [{"queuename": "root", "children": [leaf]}],
    }


HOSTILE = "[bold]\x1b[2J<img src=x onerror=alert(1)>\u202e</script>"


def hostile_queue():
    queue = json.loads((SAMPLES / "queue.json").read_text())
    item = queue["queue"][0]
    item["app"] |= {"id": f"/{HOSTILE}", "constraints": [[HOSTILE, "LIKE", HOSTILE]]}
    item["lastUnusedOffers"][2]["reason"].append("UnfulfilledConstraint")
    for unused in item["lastUnusedOffers"]:
        unused["offer"]["hostname"] += HOSTILE
    return json.dumps(queue).encode()
