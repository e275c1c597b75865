"""python -m benchmarks.soak: kills a following logmine again and again, under the real logrotate.

logrotate rotates the log and the output. The writer never pauses, and reopens its file when told to.
 In the end the events are compared with those
of one reading of all that was written.
"""

import argparse
import gzip
import os
import random
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import orjson

import logmine
from tests.simulator import render, simulate

MODES = {"create": "create", "compress": "create\ncompress"}
_LOGMINE = [sys.executable, "-m", "logmine", "--quiet", "--timezone", "UTC", "--type", "all"]


def write(log, whole, stop):
    """The pause before reopening is a daemon's: it goes on writing to the renamed file."""
    marathon, request = simulate("1.6.590"), log.with_name("reopen")
    file = log.open("ab", buffering=0)
    with whole.open("wb") as copy:
        while not stop.is_set():
            marathon.run(churn=0.3)
            for line in render(marathon.entries).splitlines(keepends=True):
                file.write(line)
                copy.write(line)
                if request.exists():
                    file.close()
                    file = log.open("ab", buffering=0)
                    request.unlink()
                time.sleep(0.002)
            marathon.entries.clear()
    file.close()


def rotate(log, mode, stop, rotations):
    program = shutil.which("logrotate", path=f"{os.environ['PATH']}:/usr/sbin") or sys.exit("install logrotate first")
    request, config = log.with_name("reopen"), log.with_name("logrotate.conf")
    script = f"sleep 0.3; touch {request}; while [ -e {request} ]; do sleep 0.01; done"
    config.write_text(
        f"{log} {{\nrotate 5000\n{MODES[mode]}\npostrotate\n{script}\nendscript\n}}\n"
        f"{log.with_name('events')} {{\nrotate 5000\nmissingok\nnotifempty\n{MODES[mode]}\n}}\n"
    )
    while not stop.wait(random.uniform(0.2, 3)):
        subprocess.run([program, "--force", "--state", log.with_name("status"), config], check=True)
        rotations.append(time.time())


def soak(directory, mode, kills):
    log, whole, output = directory / "marathon.log", directory / ".whole", directory / "events"
    command = [*_LOGMINE, log, "--state", directory / "state", "-o", output]
    stops, rotations = (threading.Event(), threading.Event()), []
    threads = (
        threading.Thread(target=rotate, args=(log, mode, stops[0], rotations)),
        threading.Thread(target=write, args=(log, whole, stops[1])),
    )
    log.touch()
    subprocess.run(command, check=True)
    for thread in threads:
        thread.start()
    try:
        for _ in range(kills):
            with subprocess.Popen([*command, "--follow"]) as process:
                time.sleep(random.uniform(0.1, 1.8))
                assert process.poll() is None, "logmine ended by itself"
                process.kill()
    finally:
        for stop, thread in zip(stops, threads, strict=True):
            stop.set()
            thread.join()
    # The second run writes what the first left open in a file that had just grown.
    for _ in range(2):
        subprocess.run(command, check=True)

    def facts(event):
        return orjson.dumps({**event, "source": None})

    expected = {facts(event.to_dict()) for event in logmine.parse(whole, types="all", timezone="UTC")}
    outputs = [(gzip.decompress if p.suffix == ".gz" else bytes)(p.read_bytes()) for p in directory.glob("events*")]
    found, torn, lines = set(), 0, [line for data in outputs for line in data.splitlines()]
    for line in lines:
        try:
            found.add(facts(orjson.loads(line)))
        except orjson.JSONDecodeError:
            torn += 1
    lost, invented = len(expected - found), len(found - expected)
    print(
        f"{mode}: {kills} kills, {len(rotations)} rotations, {len(expected):,} events, "
        f"{len(lines) - len(found) - torn:,} repeats: {lost} lost, {invented} invented, {torn} torn",
        flush=True,
    )
    return lost + invented + torn


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modes", nargs="*", help=f"any of {', '.join(MODES)}; default: both")
    parser.add_argument("--kills", type=int, default=1000, help="in each mode")
    arguments, faults = parser.parse_args(), 0
    for mode in arguments.modes or MODES:
        with tempfile.TemporaryDirectory() as directory:
            faults += soak(Path(directory), mode, arguments.kills)
    sys.exit(faults > 0)


main()
