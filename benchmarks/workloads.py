"""Seeded syslog files from the simulator, with apps that never fit."""

import itertools
import random
from pathlib import Path

from tests.simulator import Agent, App, Marathon, render

# Release, share of the agents that change each round, share of the bytes from other daemons.
WORKLOADS = {
    "0.8": ("0.8.1", 0.1, 0.0),
    "1.1": ("1.1.7", 0.1, 0.0),
    "1.6": ("1.6.590", 0.1, 0.0),
    "1.9": ("1.9.109", 0.1, 0.0),
    "foreign": ("1.1.7", 0.1, 0.95),
    "worst": ("1.1.7", 1.0, 0.0),
}
ERAS = ("0.8", "1.1", "1.6", "1.9")
_FOREIGN = (
    "mesos-master[701]: I0502 10:15:30.{n:06} 702 master.cpp:5324] Sending {k} offers to framework 7d1c-0 (marathon)",
    "mesos-master[701]: I0502 10:15:30.{n:06} 705 master.cpp:3641] Processing DECLINE call for offers: [ 7d1c-O{n} ]",
    "zookeeper[640]: 2016-05-02 10:15:30,{k:03} - INFO  [NIOServer] - Accepted socket connection from /10.0.0.{k}:{n}",
    "sshd[{n}]: Accepted publickey for deploy from 10.0.0.{k} port {n} ssh2",
    "kernel: [{n}.{k:06}] docker0: port {k}(veth{n:x}) entered forwarding state",
    'dockerd[512]: time="2016-05-02T10:15:30.{n:06}Z" level=info msg="GET /v1.21/containers/{n:x}/json"',
)


def agents(count, rng):
    return [
        Agent(
            f"agent{number:03}.example",
            cpus=rng.randrange(1, 40) / 10,
            mem=float(rng.randrange(256, 9000)),
            disk=float(rng.randrange(1000, 90000)),
            ports=[(31000, 31000 + number % 300), (31400, 32000)],
            attributes={"rack": f"r{number % 8}"},
        )
        for number in range(count)
    ]


def stuck_apps():
    """Without end, in dozens. Each dozen has a folder and sizes of its own."""
    for dozen in itertools.count():
        shop, more = f"/shop{dozen or ''}", float(dozen)
        yield from (App(f"{shop}/cpu-{number}", cpus=4.0 + number, mem=1024 + more) for number in range(5))
        yield from (App(f"{shop}/mem-{number}", cpus=0.5, mem=12000 + 1000 * number + more) for number in range(3))
        for number in range(2):
            yield App(
                f"{shop}/rack-{number}", cpus=0.1, mem=128 + more, constraints=(("rack", "CLUSTER", f"x{number}"),)
            )
        yield from (App(f"{shop}/port-{port}", cpus=0.1, mem=64 + more, fixed_ports=(port,)) for port in (80, 443))


def _diluted(data, share, rng):
    """Other daemons write in bursts, inside Marathon's records too."""
    owed = 0
    for line in data.splitlines(keepends=True):
        yield line
        owed += len(line) * share / (1 - share)
        burst = rng.random() < 0.2
        while burst and owed > 0:
            said = rng.choice(_FOREIGN).format(n=rng.randrange(10**5), k=rng.randrange(250))
            yield (other := line[:24] + f"{said}\n".encode())
            owed -= len(other)


def workload(directory: Path, name: str, megabytes: int, agent_count: int = 200, app_count: int = 12) -> Path:
    """Whole rounds of offers, up to at least that size."""
    size = "" if (agent_count, app_count) == (200, 12) else f"-{agent_count}x{app_count}"
    path = directory / f"{name}-{megabytes}{size}.log"
    if not path.exists():
        release, churn, foreign = WORKLOADS[name]
        rng = random.Random(1)
        marathon = Marathon(release, agents(agent_count, rng), seed=1)
        marathon.start()
        for app in itertools.islice(stuck_apps(), app_count):
            marathon.deploy(app)
        unfinished = path.with_suffix(".tmp")
        with unfinished.open("wb") as file:
            while file.tell() < megabytes * 10**6:
                marathon.run(churn=churn)
                data = render(marathon.entries)
                file.writelines(_diluted(data, foreign, rng) if foreign else [data])
                marathon.entries.clear()
                marathon.truth.clear()
        unfinished.rename(path)
    return path
