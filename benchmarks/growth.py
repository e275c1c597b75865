"""How the cost of each command grows with its input."""

import os
import shutil
import sys
from datetime import datetime, timedelta

from benchmarks.clusters import Size, cluster, kubernetes, kubernetes_with_rules, marathon, yunikorn, zones
from benchmarks.timing import fresh, logmine, middle, ratio, timed
from tests.helpers import SAMPLES

_DRAINED = {marathon: "agent001.example", yunikorn: "w1", kubernetes: "n1", kubernetes_with_rules: "zone=a"}


def _commands(make, size):
    return {
        "events": ["--type", "all"],
        "why": ["why", "--json"],
        "fit": ["fit", "--json", "--set=cpus=3.5", "--set=mem=512", f"--set=instances={size.instances * 50}"],
        "fit --without": ["fit", "--json", "--complete", "--without", _DRAINED[make]],
        "capacity": ["capacity", "--json"],
        "report": ["report", "--json"],
    }


def _quickest(directory, make, size, name, repeats):
    command = logmine(*_commands(make, size)[name], cluster(directory, make, size), "-j", "1", "-o", os.devnull)
    return min(timed(command).seconds for _ in range(repeats))


def growth(directory, repeats):
    print("| Scheduler | Command | Seconds | " + " | ".join(Size._fields) + " |\n|---|---|--:|" + "--:|" * 4)
    base = Size()
    for make in _DRAINED:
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


def drain(directory, repeats):
    print("| Rules | Room | 30 nodes, s | 300 over 30 | 1,000 nodes, s | over why |\n|---|---|" + "--:|" * 4)
    for room, millicpus, kinds in (
        ("for all", 600, ["anti-affinity"]),
        ("for all", 600, ["spread by zone", "spread by host"]),
        ("for a third", 1_200, ["anti-affinity"]),
    ):
        paths = [cluster(directory, zones, Size(hosts=hosts), millicpus, *kinds) for hosts in (30, 300, 1_000)]
        commands = [("fit", "--without", "zone=a", path) for path in paths] + [("why", paths[-1])]
        rounds = [[timed(logmine(*each, "--complete", "-o", os.devnull)) for each in commands] for _ in range(repeats)]
        small, medium, large, why = zip(*rounds, strict=True)
        print(
            f"| {', '.join(kinds)} | {room} | {middle(small):.1f} | {ratio(zip(medium, small, strict=True)):.1f} "
            f"| {middle(large):.1f} | {ratio(zip(large, why, strict=True)):.1f} |",
            flush=True,
        )


def _log_in_pieces(folder, count):
    """Write one master's log as so many files, each with one refused offer."""
    lines = (SAMPLES / "stuck-app.log").read_text().splitlines(keepends=True)
    start = next(at for at, line in enumerate(lines) if "Start processing offer" in line)
    end = next(at for at, line in enumerate(lines) if "Finished processing" in line)
    offer = "".join(lines[start : end + 1])
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for number in range(count):
        at = datetime(2020, 3, 14, 10) + timedelta(seconds=number)
        text = offer.replace("09:30:01", f"{at:%T}").replace("bea973-O1", f"bea973-O{number + 1}")
        (folder / f"master-{number:05}.log").write_text(text)
    return folder


def archive(directory, repeats):
    def run(folder):
        shutil.rmtree(output := directory / "archive", ignore_errors=True)
        timing = timed(logmine(folder, "--jobs", "1", "--output-dir", output))
        assert any(output.iterdir()), "nothing was archived"
        return timing

    few, many = (_log_in_pieces(directory / f"pieces-{count}", count) for count in (150, 1_500))
    pairs = [(run(many), run(few)) for _ in range(repeats)]
    seconds = middle(pair[1] for pair in pairs)
    print(f"--output-dir: 150 files take {seconds:.1f} s, and 1,500 take {ratio(pairs):.1f}× that", flush=True)


def period(directory, repeats):
    plain = logmine("report", SAMPLES / "stuck-app.log", "-o", os.devnull)
    pairs = [(timed([*plain, "--until", "9999-12-31"]), timed(plain)) for _ in range(repeats)]
    peaks = [max(each.peak_mib for each in timings) for timings in zip(*pairs, strict=True)]
    print(
        f"report --until 9999-12-31 takes {ratio(pairs):.2f}× as long as without, "
        f"and {peaks[0]:.0f} MiB against {peaks[1]:.0f}"
    )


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
