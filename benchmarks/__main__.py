"""python -m benchmarks [NAME...]: every ratio is of two runs side by side."""

import argparse
import compileall
import filecmp
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import logmine as package
from benchmarks.answers import crowded, fit, page, report, service, why
from benchmarks.growth import files, growth, largest, waiting
from benchmarks.outage import peak_during_outage
from benchmarks.shipped import filebeat, newest_first
from benchmarks.timing import count_lines, fresh, logmine, middle, ratio, timed
from benchmarks.workloads import WORKLOADS, workload
from tests.brokers import noida
from tests.helpers import SAMPLES

LOGMINE = logmine()


def speed(directory, repeats):
    program = shutil.which("syslog-ng", path=f"{os.environ['PATH']}:/usr/sbin") or sys.exit(
        "install syslog-ng-core first"
    )
    files = ("-R", directory / "persist", "-p", directory / "pid", "-c", directory / "ctl")
    yardstick = [program, "-F", "--no-caps", "-f", Path(__file__).with_name("syslog-ng.conf"), *files]
    print("| Workload | MB | wall time | processor time | logmine MB/s | syslog-ng MB/s | events/s | peak MiB |")
    print("|---" + "|--:" * 7 + "|")
    # Marathon's share of a small foreign log is one round of offers, so that mostly measures start-up.
    for name, size in (*((name, 100) for name in WORKLOADS), ("foreign", 500)):
        log, ours, theirs = workload(directory, name, size), directory / "ours.jsonl", directory / "theirs.jsonl"
        pairs = [
            (
                timed([*LOGMINE, "--jobs", "1", "-o", fresh(ours)], log),
                timed(yardstick, log, {"OUT": str(fresh(theirs))}),
            )
            for _ in range(repeats)
        ]
        assert count_lines(theirs), "syslog-ng wrote nothing"
        megabytes, (mine, other) = log.stat().st_size / 1e6, zip(*pairs, strict=True)
        rates = f"{megabytes / middle(mine):.0f} | {megabytes / middle(other):.0f}"
        rates += f" | {count_lines(ours) / middle(mine):,.0f}"
        ratios = f"{ratio(pairs):.2f} | {median(a.cpu_seconds / b.cpu_seconds for a, b in pairs):.2f}"
        print(
            f"| {name} | {megabytes:.0f} | {ratios} | {rates} | {max(each.peak_mib for each in mine):.0f} |", flush=True
        )


def jobs(directory, repeats):
    for name in ("1.1", "1.9"):
        log, outputs = workload(directory, name, 500), (directory / "ours.jsonl", directory / "theirs.jsonl")
        pairs = [
            [timed([*LOGMINE, log, "--jobs", n, "-o", fresh(out)]) for n, out in enumerate(outputs, 1)]
            for _ in range(repeats)
        ]
        assert filecmp.cmp(*outputs, shallow=False), "the outputs differ"
        peak = max(timing.peak_mib for pair in pairs for timing in pair)
        print(
            f"{name}, 500 MB: --jobs 2 is {ratio(pairs):.2f}× as fast as --jobs 1; largest process {peak:.0f} MiB",
            flush=True,
        )


def scaling(directory, repeats):
    for name in ("1.1", "1.9", "worst"):
        logs = [workload(directory, name, megabytes) for megabytes in (500, 50)]
        pairs = [[timed([*LOGMINE, log, "--jobs", "1", "-o", os.devnull]) for log in logs] for _ in range(repeats)]
        growth, peak = logs[0].stat().st_size / logs[1].stat().st_size, max(pair[0].peak_mib for pair in pairs)
        print(f"{name}: {growth:.1f}× the input takes {ratio(pairs):.1f}× as long; peak {peak:.0f} MiB", flush=True)


def startup(directory, repeats):
    for name, piped in (("an empty input", None), ("a log of 129 lines", SAMPLES / "stuck-app.log")):
        pairs = [
            (timed([*LOGMINE, "-o", os.devnull], piped), timed([sys.executable, "-c", ""])) for _ in range(4 * repeats)
        ]
        print(f"{name} takes {middle(pair[0] for pair in pairs):.2f} s, {ratio(pairs):.1f}× a bare interpreter")


def kafka(directory, repeats):
    log, events = workload(directory, "1.6", 50), directory / "ours.jsonl"
    timed([*LOGMINE, log, "-o", events])
    ratios, rates, count = [], [], count_lines(events)
    for _ in range(repeats):
        with tempfile.TemporaryDirectory(dir=directory) as data, noida(data) as address:
            bare = subprocess.run(
                [sys.executable, "-m", "benchmarks.bare_producer", address, events],
                capture_output=True,
                check=True,
            )
            export = timed([*LOGMINE, log, "--jobs", "1", "--kafka", address])
        ratios.append(float(bare.stdout) / export.seconds)
        rates.append(count / export.seconds)
    print(f"log to Kafka: {median(rates):,.0f} events/s, {median(ratios):.0%} of a bare kafka-python loop")


def outage(directory, repeats):
    peak = peak_during_outage(LOGMINE, workload(directory, "1.6", 50))
    print(f"1 GB of log behind a broker that is down: peak {peak:.0f} MiB")


def main():
    benchmarks = {
        each.__name__: each
        for each in (
            speed,
            startup,
            jobs,
            scaling,
            kafka,
            outage,
            why,
            crowded,
            report,
            fit,
            page,
            service,
            growth,
            waiting,
            files,
            largest,
            filebeat,
            newest_first,
        )
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(benchmarks)}; default: all")
    parser.add_argument(
        "--directory", type=Path, default=Path(tempfile.gettempdir(), "logmine-benchmarks"), help="keeps the workloads"
    )
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    # As pip does when it installs.
    compileall.compile_dir(Path(package.__file__).parent, quiet=1)
    arguments.directory.mkdir(exist_ok=True)
    for name in arguments.names or benchmarks:
        benchmarks[name](arguments.directory.absolute(), arguments.repeats)


main()
