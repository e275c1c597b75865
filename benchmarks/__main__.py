"""python -m benchmarks [NAME...]: every ratio is of two runs side by side."""

import argparse
import compileall
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import logmine as package
from benchmarks.answers import crowded, fit, page, report, service, why
from benchmarks.cores import ceiling, jobs
from benchmarks.growth import archive, drain, files, growth, largest, period, waiting
from benchmarks.outage import peak_during_outage
from benchmarks.shipped import filebeat, newest_first
from benchmarks.timing import count_lines, fresh, logmine, middle, ratio, timed
from benchmarks.workloads import ERAS, workload
from tests.brokers import noida
from tests.helpers import SAMPLES

LOGMINE = logmine()


def _against(yardstick, directory, log, repeats):
    """Rounds of three runs: logmine on one core, syslog-ng, and logmine on two."""
    ours, theirs = directory / "ours.jsonl", directory / "theirs.jsonl"
    rounds = [
        (
            timed([*LOGMINE, "--jobs", "1", "-o", fresh(ours)], log),
            timed(yardstick, log, {"OUT": str(fresh(theirs))}),
            timed([*LOGMINE, log, "--jobs", "2", "-o", fresh(ours)]),
        )
        for _ in range(repeats)
    ]
    assert count_lines(theirs), "syslog-ng wrote nothing"
    return rounds


def speed(directory, repeats):
    program = shutil.which("syslog-ng", path=f"{os.environ['PATH']}:/usr/sbin") or sys.exit(
        "install syslog-ng-core first"
    )
    files = ("-R", directory / "persist", "-p", directory / "pid", "-c", directory / "ctl")
    yardstick = [program, "-F", "--no-caps", "-f", Path(__file__).with_name("syslog-ng.conf"), *files]
    print("| Workload | MB | one core | two cores | MB/s on one core | syslog-ng MB/s | peak MiB |")
    print("|---" + "|--:" * 6 + "|")
    for name in (*ERAS, "foreign", "worst"):
        # Marathon's share of a small foreign log is one round of offers, so that would mostly measure start-up.
        log = workload(directory, name, 500 if name == "foreign" else 200)
        one, theirs, two = zip(*_against(yardstick, directory, log, repeats), strict=True)
        megabytes = log.stat().st_size / 1e6
        ratios = " | ".join(f"{ratio(zip(ours, theirs, strict=True)):.2f}" for ours in (one, two))
        rates = " | ".join(f"{megabytes / middle(each):.0f}" for each in (one, theirs))
        print(
            f"| {name} | {megabytes:.0f} | {ratios} | {rates} | {max(each.peak_mib for each in one):.0f} |", flush=True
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
            ceiling,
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
            drain,
            archive,
            period,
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
