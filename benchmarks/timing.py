"""Running a command, and comparing runs."""

import os
import subprocess
import sys
import time
from statistics import median
from typing import NamedTuple

# The kernel counts a child's peak memory from its parent's size at the fork, so a small process starts it.
_MEASURE = """import os, sys
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss, usage.ru_utime + usage.ru_stime)
sys.exit(os.waitstatus_to_exitcode(status) not in (0, 3, 4))"""


def logmine(*command):
    return [sys.executable, "-m", "logmine", *command, "--quiet", "--timezone", "UTC"]


class Timing(NamedTuple):
    seconds: float
    peak_mib: float
    cpu_seconds: float


def timed(command, piped=None, env=None):
    feeder = subprocess.Popen(["cat", piped or os.devnull], stdout=subprocess.PIPE)
    started = time.perf_counter()
    with feeder:
        measure = [sys.executable, "-S", "-c", _MEASURE, *map(str, command)]
        done = subprocess.run(
            measure, stdin=feeder.stdout, stdout=subprocess.PIPE, env={**os.environ, **(env or {})}, check=True
        )
    peak, cpu = map(float, done.stdout.split()[-2:])
    return Timing(time.perf_counter() - started, peak / 1024, cpu)


def fresh(path):
    path.unlink(missing_ok=True)
    return path


def count_lines(path):
    with path.open("rb") as lines:
        return sum(1 for _ in lines)


def middle(timings):
    return median(each.seconds for each in timings)


def ratio(pairs):
    return median(first.seconds / second.seconds for first, second in pairs)
