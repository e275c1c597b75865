"""Agents, apps, and the checks that Marathon makes of one against the other."""

import copy
import random
import re
from collections import Counter
from dataclasses import dataclass, field

REASON_OF = {
    "cpus": "InsufficientCpus",
    "mem": "InsufficientMemory",
    "disk": "InsufficientDisk",
    "gpus": "InsufficientGpus",
}


def version(release):
    return tuple(map(int, release.split(".")))


@dataclass
class Agent:
    host: str
    cpus: float = 8.0
    mem: float = 16384.0
    disk: float = 50000.0
    gpus: float = 0.0
    ports: list = field(default_factory=lambda: [(31000, 32000)])
    role: str = "*"
    attributes: dict = field(default_factory=dict)
    maintenance: bool = False
    # Beside the root disk: [type, path, size].
    disks: list = field(default_factory=list)
    remote: bool = False

    def scalars(self):
        """A resource that is used up is absent."""
        return {name: getattr(self, name) for name in REASON_OF if getattr(self, name) > 0}

    def has_port(self, port):
        return any(begin <= port <= end for begin, end in self.ports)

    def take_port(self, port):
        halves = (part for a, b in self.ports for part in ((a, min(b, port - 1)), (max(a, port + 1), b)))
        self.ports = [(a, b) for a, b in halves if a <= b]

    def value_of(self, name):
        return self.host if name == "hostname" else self.attributes.get(name)


@dataclass
class App:
    id: str
    cpus: float = 1.0
    mem: float = 512.0
    disk: float = 0.0
    gpus: float = 0.0
    instances: int = 1
    fixed_ports: tuple = ()
    constraints: tuple = ()
    roles: tuple = ("*",)
    gpu_policy: str = "restricted"
    running_on: list = field(default_factory=list)
    # Persistent ones, as (type, size).
    volumes: tuple = ()
    dynamic_ports: int = 0

    @property
    def safe_id(self):
        return self.id[1:].replace("/", "_")

    @property
    def missing(self):
        return self.instances - len(self.running_on)


@dataclass
class Outcome:
    # Resource to (needed, offered), for each that was compared.
    compared: dict
    short: list
    constraints: list
    missing_port: int | None
    wrong_role: bool
    maintenance: bool
    scarce: bool
    remote: bool = False

    @property
    def reasons(self):
        """In Marathon's own order, repeats included."""
        flags = (
            (self.wrong_role, ["UnfulfilledRole"]),
            (self.constraints, ["UnfulfilledConstraint"]),
            (self.maintenance, ["UnfulfilledConstraint", "AgentMaintenance"]),
            (self.scarce, ["DeclinedScarceResources"]),
            (self.missing_port, ["InsufficientPorts"]),
            (self.remote, ["RemoteRegion"]),
        )
        return [REASON_OF[name] for name in self.short] + [name for flag, names in flags if flag for name in names]


def _spreads_evenly(value, groups, taken, wanted):
    """GROUP_BY from 1.11."""
    if not taken[value]:
        return len(taken) < groups
    each, extra = wanted // groups, wanted % groups
    return taken[value] < each or (taken[value] == each and sum(max(n - each, 0) for n in taken.values()) < extra)


def _passes(constraint, agent, app, v):
    name, operator, wanted = (*constraint, None)[:3]
    value = agent.value_of(name)
    if value is None:
        return operator == "UNLIKE"
    taken = Counter(other.value_of(name) for other in app.running_on)
    if operator in ("UNIQUE", "MAX_PER"):
        return taken[value] < int(wanted or 1)
    if operator == "GROUP_BY" and v > (1, 10, 26):
        return _spreads_evenly(value, int(wanted), taken, app.instances)
    if operator == "GROUP_BY":
        return not taken[value] or (len(taken) >= int(wanted) and taken[value] == min(taken.values()))
    if operator in ("CLUSTER", "IS"):
        return value == wanted if wanted else set(taken) <= {value}
    return bool(re.fullmatch(wanted, value)) == (operator == "LIKE")


def _disks_left(app, agent):
    """The root disk and the others after one instance, or None if its volumes do not fit."""
    root, disks = agent.disk - app.disk, [list(each) for each in agent.disks]
    for kind, size in sorted(app.volumes, key=lambda volume: -volume[1]):
        fitting = [each for each in disks if each[0] == kind and each[2] >= size]
        if kind == "root":
            root -= size
        elif not fitting:
            return None
        elif kind == "mount":
            disks.remove(fitting[0])
        else:
            max(fitting, key=lambda each: each[2])[2] -= size
    return (root, disks) if root >= 0 else None


def check(release, app, agent):
    """Only the checks that this release gets to can fail."""
    v = version(release)
    usable = agent.role in app.roles or v <= (0, 9, 1)
    offered = agent.scalars() if usable else {}
    names = (
        ("cpus", "disk", "mem") if v < (0, 16) else ("cpus", "mem", "gpus", "disk") if v >= (1, 4) else tuple(REASON_OF)
    )
    compared = {
        name: (getattr(app, name), offered.get(name, 0.0)) for name in names if getattr(app, name) or v < (0, 16)
    }
    short = [name for name, (needed, have) in compared.items() if needed > have]
    short += ["disk"] * bool(app.volumes and "disk" not in short and not (usable and _disks_left(app, agent)))
    constraints = [each for each in app.constraints if not _passes(each, agent, app, v)]
    port = next((port for port in app.fixed_ports if not (usable and agent.has_port(port))), None)
    port = port or (-1 if app.dynamic_ports > sum(b - a + 1 for a, b in agent.ports) else None)
    maintenance = agent.maintenance and v >= (1, 6)
    scarce = v >= (1, 5, 7) and agent.gpus > 0 and not app.gpus and app.gpu_policy == "restricted"
    if v >= (1, 4):
        port = None if short or constraints or maintenance or scarce else port
    elif v >= (1, 3):
        constraints, port = [] if short else constraints, None if short or constraints else port
    elif release != "0.8.2":
        constraints, port = [] if short or port else constraints, None if short else port
    return Outcome(compared, short, constraints, port, not usable, maintenance, scarce, agent.remote and v >= (1, 6))


def launch(app, agent):
    if app.volumes:
        root, agent.disks = _disks_left(app, agent)
        agent.disk = root + app.disk
    for _ in range(app.dynamic_ports):
        agent.take_port(agent.ports[-1][1])
    for name in REASON_OF:
        setattr(agent, name, round(getattr(agent, name) - getattr(app, name), 3))
    for port in app.fixed_ports:
        agent.take_port(port)


def settle(release, apps, agents, seed=None, per_offer=None):
    """Offers go round until no app takes one. Gives each app's new instances, and changes nothing."""
    apps, agents = copy.deepcopy((apps, agents))
    rng, started, before = random.Random(seed), Counter(), None
    while before != (before := started.total()):
        for agent in agents if seed is None else rng.sample(agents, len(agents)):
            asking, taken = list(apps) if seed is None else rng.sample(apps, len(apps)), 0
            while asking and taken != per_offer:
                app = asking.pop(0)
                if app.missing > 0 and not check(release, app, agent).reasons:
                    launch(app, agent)
                    app.running_on.append(agent)
                    started[app.id] += 1
                    asking.append(app)
                    taken += 1
    return [started[app.id] for app in apps]


def random_cluster(release, seed, agents, apps):
    rng, v = random.Random(seed), version(release)
    cluster = [
        Agent(
            f"node{number}.example",
            cpus=rng.choice((0.0, 0.5, 1.5, 2.0, 3.9, 8.0)),
            mem=float(rng.randrange(256, 9000)),
            disk=float(rng.randrange(1000, 90000)),
            gpus=float(v >= (1, 3) and rng.random() < 0.15),
            ports=[(8080, 8080)] * (rng.random() < 0.3) + [(31000, 31499), (31503, 32000)],
            role="edge" if v >= (0, 9, 2) and rng.random() < 0.15 else "*",
            attributes={"rack": f"r{number % 3}", "site": 'Zürich "north"'},
            maintenance=v >= (1, 6) and rng.random() < 0.1,
        )
        for number in range(agents)
    ]
    constraints = (
        (),
        (),
        (("hostname", "UNIQUE"),),
        (("rack", "LIKE", r"r\d(?<!0)"), ("hostname", "UNIQUE")),
        (("rack", "CLUSTER", "r2"),),
    )
    wanted = [
        App(
            f"/team{number % 2}/app.v{number}",
            cpus=rng.choice((0.25, 1.0, 2.0, 4.0, 16.0)),
            mem=float(rng.choice((128, 1024, 6000)) + number),
            disk=rng.choice((0.0, 0.0, 20000.0)),
            instances=rng.choice((1, 2, 5)),
            fixed_ports=rng.choice(((), (), (8080, 31001))),
            constraints=rng.choice(constraints),
        )
        for number in range(apps)
    ]
    return cluster, wanted
