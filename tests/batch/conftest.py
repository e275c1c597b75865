import gzip
import subprocess
import sys
from itertools import pairwise

import pytest

from tests.helpers import run
from tests.simulator import simulate
from tests.simulator.envelopes import render

FILES = 12


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """A rotated series that is cut in mid-record, and the events of one run over it."""
    directory = tmp_path_factory.mktemp("archive")
    lines = render(simulate("1.6.590", rounds=40, agents=30).entries).splitlines(keepends=True)
    for number, (start, end) in enumerate(pairwise(len(lines) * n // FILES for n in range(FILES + 1))):
        (directory / f"syslog.{FILES - number}.gz").write_bytes(gzip.compress(b"".join(lines[start:end])))
    return directory, run(directory, "--jobs", 1).stdout


@pytest.fixture
def dask_cluster(tmp_path):
    """The address of a scheduler with two worker processes, a client of it, and one of the workers."""
    from distributed import Client

    local = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    # The scheduler chooses its own port, since one that was free a moment ago may be taken.
    where = ("--scheduler-file", tmp_path / "dask.json")
    worker = ("worker", *where, "--no-nanny", "--nthreads", "1", "--local-directory", tmp_path)
    # Their stderr is the test's, so that pytest shows it with a failure.
    processes = [
        subprocess.Popen([sys.executable, "-m", "dask", *map(str, command), *local])
        for command in (("scheduler", "--port", 0, *where), worker, worker)
    ]
    try:
        with Client(scheduler_file=str(where[1]), timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
            yield client.scheduler.address, client, processes[1]
    finally:
        for process in processes:
            process.kill()
            process.wait()
