"""What the answers cost beside writing the events."""

import os
import random
import re
import subprocess
import sys
import time
from itertools import islice
from pathlib import Path
from urllib.request import urlopen

import orjson

from benchmarks.timing import fresh, logmine, middle, ratio, timed
from benchmarks.workloads import agents, stuck_apps, workload
from tests.simulator import Marathon, api, render

_USUAL_BYTES = 100 * 10**6


def _peak(timings):
    return max(each.peak_mib for each in timings)


def _beside_events(command, directory, repeats):
    print(f"| Workload | Agents | {command} ÷ events | peak MiB |\n|---|--:|--:|--:|")
    for agent_count in (200, 2_000):
        for name in ("0.8", "1.1", "1.6", "1.9"):
            flags = (workload(directory, name, 100, agent_count), "--jobs", "1", "-o")
            pairs = [
                [timed(logmine(*each, *flags, fresh(directory / "ours"))) for each in ([command], [])]
                for _ in range(repeats)
            ]
            print(
                f"| {name} | {agent_count:,} | {ratio(pairs):.2f} | {_peak(each[0] for each in pairs):.0f} |",
                flush=True,
            )


def why(directory, repeats):
    _beside_events("why", directory, repeats)


def report(directory, repeats):
    _beside_events("report", directory, repeats)
    for name in ("1.6", "1.9"):
        logs = (workload(directory, name, megabytes) for megabytes in (100, 500))
        peaks = [timed(logmine("report", log, "--jobs", "1", "-o", os.devnull)).peak_mib for log in logs]
        print(f"{name}: report peaks at {peaks[0]:.0f} MiB for 100 MB, and {peaks[1]:.0f} MiB for 500 MB", flush=True)


def fit(directory, repeats):
    listing, answer = directory / "agents.json", directory / "fit.json"
    listing.write_bytes(api.saved(api.agent_list(agents(5_000, random.Random(1)))))
    reading = logmine(listing, "--type", "all", "-o", directory / "ours")
    for wants in (
        ("cpus=3.8", "mem=6000"),
        ("cpus=3", "mem=7500", "constraint=hostname:UNIQUE", "constraint=rack:GROUP_BY"),
    ):
        fitting = logmine(
            "fit", listing, "--json", "-o", answer, *(f"--set={each}" for each in (*wants, "instances=500"))
        )
        pairs = [(timed(fitting), timed(reading)) for _ in range(2 * repeats - 1)]
        [app] = orjson.loads(answer.read_bytes())["apps"]
        assert app["fixes"], "no fix was needed"
        print(
            f"{' '.join(wants)}: {app['places']} of 500 fit on 5,000 agents, with {len(app['fixes'])} fixes, in "
            f"{ratio(pairs):.2f}× the time of reading the list; peak {_peak(pair[0] for pair in pairs):.0f} MiB",
            flush=True,
        )


def crowded(directory, repeats):
    flags = (workload(directory, "1.9", 1, 2_000, 200), "-j", "1", "-o", os.devnull)
    pairs = [(timed(logmine("why", *flags)), timed(logmine(*flags))) for _ in range(repeats)]
    answers = [pair[0] for pair in pairs]
    print(
        f"200 apps on 2,000 agents: why takes {middle(answers):.0f} s, {ratio(pairs):.2f}× writing the events; "
        f"peak {_peak(answers):.0f} MiB"
    )


def page(directory, repeats):
    html, plain = (
        directory / "page.html",
        logmine("why", workload(directory, "1.9", 1, 2_000, 200), "-j", "1", "-o", os.devnull),
    )
    pairs = [(timed([*plain, "--html", html]), timed(plain)) for _ in range(repeats)]
    with_page, without = zip(*pairs, strict=True)
    print(
        f"2,000 agents and 200 apps: a page of {html.stat().st_size / 1e6:.1f} MB takes {ratio(pairs):.2f}× the time "
        f"({middle(without):.0f} s) and {_peak(with_page) / _peak(without):.2f}× the memory "
        f"({_peak(without):.0f} MiB) of why"
    )


def _coming_and_going(release):
    """Rounds of log. Every five minutes a new app comes, and the oldest of twelve is stopped."""
    marathon, apps = Marathon(release, agents(200, random.Random(1)), seed=1), stuck_apps()
    marathon.start()
    for app in islice(apps, 12):
        marathon.deploy(app)
    while True:
        marathon.run(churn=0.1)
        marathon.wait(300)
        marathon.stop(marathon.waiting[0])
        marathon.deploy(next(apps))
        yield render(marathon.entries)
        marathon.entries.clear()
        marathon.truth.clear()


def _get(url):
    with urlopen(url) as reply:
        return reply.read().decode()


def service(directory, repeats):
    for release in ("1.6.590", "1.9.109"):
        log = fresh(directory / "growing.log")
        log.touch()
        command = [sys.executable, "-m", "logmine", "why", "--follow", "--listen", "0", "-o", os.devnull, log]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process, log.open("ab", 0) as file:
            try:
                url = process.stderr.readline().split("listening on ")[1].strip().rstrip("/")
                sizes, rounds, apps = [], _coming_and_going(release), 0
                for times in (1, 2, 5, 10):
                    while file.tell() < times * _USUAL_BYTES:
                        file.write(next(rounds))
                        apps += 1
                        if apps % 3 == 0:
                            for path in ("/", "/why.json", "/metrics"):
                                _get(url + path)
                    before = None
                    while before != (
                        before := re.search(r"\nlogmine_events_delivered_total .*", _get(f"{url}/metrics"))[0]
                    ):
                        time.sleep(6)
                    status = Path(f"/proc/{process.pid}/status").read_text()
                    sizes.append(f"{int(re.search(r'VmHWM:.*?([0-9]+)', status)[1]) / 1024:.0f}")
            finally:
                process.kill()
        log.unlink()
        print(f"{release}: peak MiB after 0.1, 0.2, 0.5 and 1 GB, {apps} apps in all: {', '.join(sizes)}", flush=True)
