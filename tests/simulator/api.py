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
    volumes = [{"persistent": {"type": kind, "size": size}} for kind, size in app.volumes]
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
        **({"container": {"volumes": volumes}} if volumes else {}),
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


def operator_agents(agents):
    """GET_AGENTS, which tells disks apart, for agents with nothing on them. The master is in the region `home`."""

    def entries(agent):
        found = [{"name": name, "scalar": {"value": value}} for name, value in agent.scalars().items()]
        found += [{"name": "ports", "ranges": {"range": [{"begin": a, "end": b} for a, b in agent.ports]}}]
        for kind, path, size in agent.disks:
            found.append(
                {
                    "name": "disk",
                    "scalar": {"value": size},
                    "disk": {"source": {"type": kind.upper(), kind: {"root": path}}},
                }
            )
        # Labels of the operator's own hide nothing.
        held = {"reservations": [{"role": agent.role, "labels": {"labels": [{"key": "team", "value": "a"}]}}]}
        return [each | held if agent.role != "*" else each for each in found]

    def info(agent):
        domain = {"fault_domain": {"region": {"name": "away" if agent.remote else "home"}}}
        attributes = [{"name": name, "text": {"value": value}} for name, value in agent.attributes.items()]
        return {"id": {"value": agent.host}, "hostname": agent.host, "domain": domain, "attributes": attributes}

    listed = [
        {"agent_info": info(each), "total_resources": entries(each), "active": not each.maintenance} for each in agents
    ]
    return {"type": "GET_AGENTS", "get_agents": {"agents": listed}}
