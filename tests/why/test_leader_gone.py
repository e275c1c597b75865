"""The log of a master shows what waits only while that master leads."""

import pytest

from tests.helpers import record, run

SERVICE = "mesosphere.marathon.MarathonSchedulerService"
ELECTED, DEFEATED = "As new leader running the driver", "Lost leadership"
OFFER = "Finished processing m-O1 from h1. Matched 0 ops after 1 passes. First 10: cpus(*) 4.0; disk(*) 4096.0"
BANNER = "Starting Marathon 1.9.109/2a1b3c4d with --master zk://zk/mesos"


def line(minute, message, host="master1"):
    prefix = f"Jun  7 10:{minute:02}:00 {host} marathon[1]: "
    return record(message, SERVICE, stamp=f"2021-06-07 10:{minute:02}:00,000", prefix=prefix)


@pytest.mark.parametrize(
    ("changes", "status"),
    [
        ([], 0),
        ([line(3, DEFEATED)], 4),
        ([line(3, BANNER)], 4),
        ([line(3, BANNER), line(4, ELECTED)], 0),
        ([line(3, DEFEATED), line(4, ELECTED, "master2")], 0),
        ([line(3, ELECTED, "master2"), line(4, DEFEATED)], 0),
        ([line(3, DEFEATED), line(4, OFFER, "master2"), line(5, OFFER, "master2")], 0),
        ([line(3, BANNER, "master2")], 0),
    ],
)
def test_an_all_clear_needs_a_leader_at_the_end(changes, status):
    idle = [line(minute, "Syncing tasks for all apps") for minute in range(5, 30, 5)]
    done = run(
        "why", "--fail-after", "10m", stdin="".join([line(0, ELECTED), line(1, OFFER), *changes, *idle]).encode()
    )
    assert (done.returncode, "leader was gone at 2021-06-07 10:03" in done.stderr) == (status, status == 4)
