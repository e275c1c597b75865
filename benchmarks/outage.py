"""Memory while a gigabyte of log waits for a broker that has gone away."""

import re
import subprocess
import time
from contextlib import closing
from pathlib import Path

from tests.brokers import MockCluster

_UP_SECONDS = 2
_DOWN_SECONDS = 30


def peak_during_outage(logmine, log):
    """In MiB."""
    copies = [log] * (10**9 // log.stat().st_size + 1)
    with closing(MockCluster()) as broker, subprocess.Popen(["cat", *copies], stdout=subprocess.PIPE) as feeder:
        with subprocess.Popen([*logmine, *broker.flags], stdin=feeder.stdout) as export:
            time.sleep(_UP_SECONDS)
            broker.set_up(False)
            time.sleep(_DOWN_SECONDS)
            assert export.poll() is None and feeder.poll() is None, "the log was not kept waiting"
            status = Path(f"/proc/{export.pid}/status").read_text()
            export.kill()
        feeder.kill()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024
