"""Seeded clusters with an app that cannot start in full, and the changes that a fix makes to it."""

import copy
import dataclasses
import random
import re

from tests.simulator.cluster import REASON_OF, Agent, App, settle, version
from tests.simulator.marathon import Marathon

_CONSTRAINTS = (
    ((0, 7), ("hostname", "UNIQUE")),
    ((0, 7), ("rack", "UNIQUE")),
    ((0, 7), ("rack", "CLUSTER", "r1")),
    ((0, 7), ("rack", "CLUSTER")),
    ((0, 7), ("rack", "GROUP_BY", "2")),
    ((0, 7), ("rack", "GROUP_BY", "3")),
    ((0, 7), ("rack", "UNLIKE", "r[01]")),
    ((0, 7), ("storage", "LIKE", "nvme|ssd")),
    ((0, 7), ("storage", "LIKE", "nvem")),
    ((1, 2), ("rack", "MAX_PER", "2")),
    ((1, 2), ("hostname", "MAX_PER", "2")),
    ((1, 6), ("storage", "IS", "hdd")),
)


def random_agents(rng, v):
    return [
        Agent(
            f"n{number}",
            cpus=rng.choice((0.0, 0.3, 1.0, 1.5, 2.0, 3.9, 8.0)),
            mem=float(rng.randrange(256, 9000)),
            disk=float(rng.randrange(1000, 40000)),
            gpus=float(v >= (1, 3) and rng.random() < 0.15),
            ports=[(8080, 8080)] * (rng.random() < 0.4) + [(31000, 32000)],
            role="edge" if v >= (0, 9, 2) and rng.random() < 0.15 else "*",
            attributes={"rack": f"r{rng.randrange(3)}"}
            | ({"storage": rng.choice(("nvme", "hdd"))} if rng.random() < 0.8 else {}),
            maintenance=v >= (1, 6) and rng.random() < 0.08,
        )
        for number in range(rng.randrange(2, 9))
    ]


def random_app(rng, v, name="/a"):
    constraints = rng.sample([each for first, each in _CONSTRAINTS if v >= first], rng.choice((0, 1, 1, 2)))
    return App(
        name,
        cpus=rng.choice((0.5, 1.0, 2.0, 4.0, 16.0)),
        mem=float(rng.choice((128, 1024, 6000))),
        disk=rng.choice((0.0, 0.0, 20000.0)),
        gpus=float(v >= (1, 3) and rng.random() < 0.1),
        instances=rng.choice((1, 2, 3, 5, 10)),
        fixed_ports=rng.choice(((), (), (), (8080,))),
        constraints=tuple({each[0]: each for each in constraints}.values()),
    )


def stuck(release, seed):
    """A Marathon whose one app has placed what it can, and has then refused every agent."""
    rng = random.Random(f"{release} {seed}")
    while True:
        marathon = Marathon(release, random_agents(rng, version(release)), seed)
        marathon.totals = copy.deepcopy(marathon.agents)
        marathon.start()
        marathon.deploy(random_app(rng, marathon.v))
        launches = None
        while launches != (launches := len(marathon.launches)):
            marathon.run()
        if marathon.waiting:
            return marathon


def patched(app, body):
    """What Marathon makes of a PATCH: each key is replaced whole."""
    fixed = copy.copy(app)
    for key, value in body.items():
        if key == "constraints":
            fixed.constraints = tuple(map(tuple, value))
        elif key == "requirePorts":
            fixed.fixed_ports, fixed.dynamic_ports = (), app.dynamic_ports + len(app.fixed_ports)
        elif key == "acceptedResourceRoles":
            fixed.roles = tuple(value)
        else:
            assert key in REASON_OF and (value or key not in ("cpus", "mem"))
            setattr(fixed, key, value)
    return fixed


def added(fix, marathon):
    """The empty agents that a fix asks for."""
    changes = {change["what"]: change["to"] for change in fix["changes"]}
    larger = changes.get("larger_hosts", {})
    count = larger.get("count") or changes.get("hosts")
    if not count:
        return []
    names = re.findall(r"n\d+", fix["how"])
    kinds = [next(each for each in marathon.totals if each.host == name) for name in names]
    return [
        dataclasses.replace(
            copy.deepcopy(kinds[n % len(kinds)]), host=f"new{n}", maintenance=False, **larger.get("at_least", {})
        )
        for n in range(count)
    ]


def applied(fix, app):
    """By its patch. A log shows too little of a definition for some patches, and Marathon takes none for a label."""
    if fix.get("patch"):
        assert fix["patch"]["target"] == f"/v2/apps{app.id}"
        return patched(app, fix["patch"]["body"])
    fixed = copy.copy(app)
    for change in fix["changes"]:
        what, old, new = change["what"], change["from"], change["to"]
        if what == "constraint":
            kept = [each for each in fixed.constraints if old is not None and " ".join(each) != old]
            fixed.constraints = (*kept, *([tuple(new.split(" "))] if new else []))
        elif what == "ports":
            fixed.fixed_ports = tuple(port for port in fixed.fixed_ports if port not in old)
        elif what not in ("hosts", "larger_hosts"):
            assert new or what not in ("cpus", "mem", "disk", "gpus")
            setattr(fixed, what, tuple(new or ("*", "edge")) if what == "roles" else new)
    return fixed


def outcomes(release, app, agents):
    """How many instances start, over orders of the offers that Mesos could choose."""
    return {settle(release, [app], agents, seed, per_offer)[0] for seed in range(8) for per_offer in (1, None)}


def loosest(app):
    """The app with every change that a fix may make. None takes all of a resource away."""
    keys = {"cpus": 0.01, "mem": 16.0, "disk": min(app.disk, 16.0), "gpus": min(app.gpus, 1.0)}
    keys |= {"roles": ("*", "edge"), "gpu_policy": "unrestricted"}
    return App(app.id, instances=app.instances, running_on=app.running_on, **keys)
