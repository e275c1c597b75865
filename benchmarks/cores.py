"""What a second core gives."""

import filecmp
import os
import subprocess
import time
from statistics import median

from benchmarks.timing import fresh, logmine, ratio, timed
from benchmarks.workloads import ERAS, workload

_COMMANDS = {"events": (), "why": ("why",), "report": ("report",)}


def _speed_up(command, log, directory, repeats):
    outputs = directory / "ours", directory / "theirs"
    pairs = [
        [timed(logmine(*command, log, "--jobs", count, "-o", fresh(output))) for count, output in enumerate(outputs, 1)]
        for _ in range(repeats)
    ]
    assert filecmp.cmp(*outputs, shallow=False), "the outputs differ"
    more_work = median(two.cpu_seconds / one.cpu_seconds for one, two in pairs)
    return f"{ratio(pairs):.2f} ({more_work:.2f})"


def jobs(directory, repeats):
    print("--jobs 2 is so many times as fast as --jobs 1 on 500 MB, and takes (so many) times the processor time:")
    print(f"| Workload | {' | '.join(_COMMANDS)} |\n|---" + "|--:" * len(_COMMANDS) + "|")
    for name in ERAS:
        log = workload(directory, name, 500)
        print(
            f"| {name} | {' | '.join(_speed_up(each, log, directory, repeats) for each in _COMMANDS.values())} |",
            flush=True,
        )


def _side_by_side(command, count):
    started = time.perf_counter()
    for process in [subprocess.Popen(list(map(str, command))) for _ in range(count)]:
        assert process.wait() == 0
    return time.perf_counter() - started


def ceiling(directory, repeats):
    """Two cores that share a cache or a physical core do less than twice the work of one."""
    command = logmine("why", workload(directory, "1.6", 100), "--jobs", "1", "-o", os.devnull)
    gain = median(2 * _side_by_side(command, 1) / _side_by_side(command, 2) for _ in range(repeats))
    print(f"two separate runs at once do {gain:.2f}× the work of one in the same time")
