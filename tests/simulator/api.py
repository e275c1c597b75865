"""What Marathon and the Mesos master would answer about a simulated cluster."""

import json
from datetime import timedelta

from tests.simulator import wording
from tests.simulator.cluster import REASON_OF, check
from tests.simulator.marathon import APP_VERSION, SECRET


def stamp(time):
    return f"{time:%Y-%m-%dT%H:%M:%S}.{time.microsecond // 1000:03}Z"


def definition(app, with_tasks=False):
    tasks = [{"host": agent.host, "version": APP_VERSION, "state": "TASK_RUNNING"} for agent in app.running_on]
    return {
        "id": app.id,
        "cmd": f"run --key {SECRET}",
        "env": {"KEY": SECRET},
        "labels": {
            "KEY": SECRET,
            **({"GPU_SCHEDULING_BEHAVIOR": app.gpu_policy} if app.gpu_policy != "restricted" else {}),
        },
        **{name: getattr(app, name) for name in REASON_OF},
        "instances": app.instances,
        "constraints": [list(each) for each in app.constraints],
        "acceptedResourceRoles": list(app.roles),
        "requirePorts": bool(app.fixed_ports),
        "portDefinitions": [{"port": port} for port in app.fixed_ports],
        "versionInfo": {"lastConfigChangeAt": APP_VERSION},
        **({"tasks": tasks} if with_tasks else {}),
    }


def queue(marathon):
    """After a round in which every waiting app has refused every agent."""
    items = []
    for app in marathon.waiting:
        unused = [
            {
                "offer": wording.offer_json(f"m-O{number}", f"m-S{number}", agent),
                "reason": check(marathon.release, app, agent).reasons,
                "timestamp": stamp(marathon.now),
            }
            for number, agent in enumerate(marathon.agents)
        ]
        since = stamp(marathon.now - timedelta(hours=1))
        items.append({"app": definition(app), "count": app.missing, "since": since, "lastUnusedOffers": unused})
    return {"queue": items}


def agent_list(agents, totals=None):
    """`totals` are the same agents with nothing on them."""

    def resources(agent):
        spans = ", ".join(f"{begin}-{end}" for begin, end in agent.ports)
        return {**{name: getattr(agent, name) for name in REASON_OF}, "ports": f"[{spans}]"}

    slaves = []
    for number, (agent, total) in enumerate(zip(agents, totals or agents, strict=True)):
        taken = [
            port
            for a, b in total.ports
            for port in range(a, b + 1)
            if total.ports != agent.ports and not agent.has_port(port)
        ]
        used = {name: round(getattr(total, name) - getattr(agent, name), 3) for name in REASON_OF}
        slaves.append(
            {
                "id": f"m-S{number}",
                "hostname": agent.host,
                "active": not agent.maintenance,
                "attributes": agent.attributes,
                "resources": resources(total),
                "used_resources": {**used, "ports": f"[{', '.join(f'{port}-{port}' for port in taken)}]"},
                "reserved_resources": {} if agent.role == "*" else {agent.role: resources(total)},
            }
        )
    return {"slaves": slaves, "frameworks": [{"tasks": [{"labels": [{"key": "KEY", "value": SECRET}]}]}]}


def saved(*documents):
    return "\n".join(map(json.dumps, documents)).encode()
