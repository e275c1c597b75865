"""How the cost of each command grows with its input."""

import os
import shutil
import sys

from benchmarks.clusters import Size, cluster, kubernetes, marathon, yunikorn
from benchmarks.timing import fresh, logmine, middle, ratio, timed
from tests.helpers import SAMPLES

_FIRST_HOST = {marathon: "agent001.example", yunikorn: "w1", kubernetes: "n1"}


def _commands(make, size):
    return {
        "events": ["--type", "all"],
        "why": ["why", "--json"],
        "fit": ["fit", "--json", "--set=cpus=3.5", "--set=mem=512", f"--set=instances={size.instances * 50}"],
        "fit --without": ["fit", "--json", "--without", _FIRST_HOST[make]],
        "capacity": ["capacity", "--json"],
        "report": ["report", "--json"],
    }


def _quickest(directory, make, size, name, repeats):
    command = logmine(*_commands(make, size)[name], cluster(directory, make, size), "-j", "1", "-o", os.devnull)
    return min(timed(command).seconds for _ in range(repeats))


def growth(directory, repeats):
    print("| Scheduler | Command | Seconds | " + " | ".join(Size._fields) + " |\n|---|---|--:|" + "--:|" * 4)
    base = Size()
    for make in _FIRST_HOST:
        for name in _commands(make, base):
            before = _quickest(directory, make, base, name, repeats)
            grown = (base._replace(**{field: 10 * value}) for field, value in base._asdict().items())
            ratios = (_quickest(directory, make, size, name, min(repeats, 2)) / before for size in grown)
            print(
                f"| {make.__name__} | {name} | {before:.1f} | {' | '.join(f'{each:.1f}' for each in ratios)} |",
                flush=True,
            )


def waiting(directory, repeats):
    for make, size in (
        (marathon, Size(1, 50, 500, 3)),
        (yunikorn, Size(1, 300, 500, 3)),
        (kubernetes, Size(1, 50, 500, 3)),
    ):
        few, many = (
            _quickest(directory, make, each, "capacity", repeats) for each in (size, size._replace(apps=10 * size.apps))
        )
        print(
            f"capacity, {make.__name__}: {size.apps} apps take {few:.1f} s; ten times as many, {many / few:.1f}×",
            flush=True,
        )


def files(directory, repeats):
    log, seconds = (SAMPLES / "stuck-app.log").read_text(), []
    for count in (200, 2_000):
        shutil.rmtree(folder := directory / "files", ignore_errors=True)
        folder.mkdir()
        for number in range(count):
            (folder / f"master{number}x.log").write_text(log.replace("master1", f"master{number}"))
        command = logmine(folder, "--state", fresh(directory / "state"), "-o", fresh(directory / "appended.jsonl"))
        seconds.append([timed(command).seconds for _ in range(2)])
    for run, few, many in zip(("a first run", "the next"), *seconds, strict=True):
        print(f"--state, {run}: 200 files take {few:.1f} s, and 2,000 take {many / few:.1f}× that", flush=True)


def largest(directory, repeats):
    path = cluster(directory, kubernetes, Size(1, 200, 5_000, 3), 30)
    loading = [sys.executable, "-c", "import json, sys; json.load(open(sys.argv[1]))", path]
    pairs = [(timed(logmine("why", path, "-o", os.devnull)), timed(loading)) for _ in range(repeats)]
    ours, theirs = zip(*pairs, strict=True)
    print(
        f"5,000 nodes, 150,000 pods and 200 stuck workloads, {path.stat().st_size / 1e6:.0f} MB: why takes "
        f"{middle(ours):.1f} s, {ratio(pairs):.2f}× json.load, "
        f"and {ours[0].peak_mib:.0f} MiB against {theirs[0].peak_mib:.0f}"
    )
