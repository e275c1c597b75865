"""Every command prints the same bytes, wherever its input is cut and however many processes read it."""

import random
import subprocess
import sys
from itertools import islice

import pytest

from benchmarks.workloads import agents, stuck_apps
from tests.simulator import Marathon, api, render, simulate

# One Python runs all commands of a case, each in a fork. It reads in small blocks, and cuts pieces of random sizes.
_DRIVER = """
import os, random, sys
import logmine.inputs.items
logmine.inputs.items.BLOCK = 1 << 14
import logmine.batch.pieces, logmine.cli

seed, *inputs = sys.argv[1:]
rng = random.Random(seed)
def piece_size(bytes_left):
    with open(f"{number}.cuts", "a") as cuts:
        cuts.write(".")
    return rng.randrange(2_000, 150_000)
logmine.batch.pieces.tapering = lambda workers, total: piece_size
for number, command in enumerate(sys.stdin.read().splitlines()):
    for jobs in (1, 2 + number % 2):
        rng.random()
        if not os.fork():
            os.dup2(os.open(f"{number}.{min(jobs, 2)}", os.O_WRONLY | os.O_CREAT), 1)
            os.dup2(1, 2)
            sys.argv[1:] = [*command.split(), "--timezone", "UTC", "--jobs", str(jobs), *inputs]
            logmine.cli.main()
        with open(f"{number}.{min(jobs, 2)}.status", "w") as status:
            status.write(str(os.wait()[1]))
"""
COMMANDS = (
    "--type all",
    "--type all --format csv --cluster prod",
    "why --json --cluster prod",
    "why --verbose --html -",
    "report --json --app *",
    "report --verbose --html -",
    "capacity --json",
    "fit --json --set cpus=2 --set instances=30",
)


def busy(release, seed):
    """A log in which apps come, are mended and are stopped, and hosts join."""
    rng = random.Random(seed)
    hosts, apps = agents(12, rng), stuck_apps()
    marathon = Marathon(release, hosts[:4], seed)
    marathon.start()
    for app in islice(apps, 4):
        marathon.deploy(app)
    for number in range(24):
        marathon.agents = hosts[: 4 + number // 3]
        marathon.run(churn=0.3, pause=rng.choice((5, 5, 60, 900)))
        if marathon.waiting and rng.random() < 0.3:
            marathon.stop(rng.choice(marathon.waiting))
        if marathon.waiting and rng.random() < 0.2:
            rng.choice(marathon.waiting).cpus = 0.1
        if rng.random() < 0.5:
            marathon.deploy(next(apps))
    return marathon


@pytest.mark.parametrize(
    ("release", "seed"), [("0.8.2", 1), ("1.1.7", 2), ("1.6.590", 3), ("1.6.590", 4), ("1.9.109", 5), ("1.1.7", 11)]
)
def test_events_and_answers_do_not_depend_on_the_cuts(release, seed, tmp_path):
    marathon = busy(release, seed)
    others = simulate(release, seed, host="master2").entries if seed % 2 else []
    (tmp_path / "log").write_bytes(render(sorted(marathon.entries + others, key=lambda entry: entry.time)))
    (tmp_path / "lists").write_bytes(api.saved(api.agent_list(marathon.agents), api.queue(marathon)))
    inputs = ["log", "lists"] if seed % 2 else ["log"]
    assert (tmp_path / "log").stat().st_size > 300_000
    driver = [sys.executable, "-c", _DRIVER, str(seed), *inputs]
    subprocess.run(driver, input="\n".join(COMMANDS), text=True, cwd=tmp_path, check=True)
    for number, command in enumerate(COMMANDS):
        alone, split = ((tmp_path / f"{number}.{jobs}").read_bytes() for jobs in (1, 2))
        assert len(alone) > 500 and b"Traceback" not in alone, command
        assert alone == split, command
        assert len({(tmp_path / f"{number}.{jobs}.status").read_text() for jobs in (1, 2)}) == 1, command
        assert len((tmp_path / f"{number}.cuts").read_text()) > 2, command
