"""What the first pass keeps of a log."""

import pytest

from logmine.batch.thinning import Thinner
from tests.simulator import ERAS, render, simulate


def through(data, lead_in, block=1 << 16):
    thinner = Thinner(lead_in)
    thin = b"".join(thinner.add(data[start : start + block]) for start in range(0, len(data), block))
    return thin, thinner.take_lead_in()


@pytest.mark.parametrize("release", ERAS)
def test_most_bytes_go_and_no_line_does(release):
    data = render(simulate(release, rounds=60, agents=20).entries)
    thin, lead_in = through(data, 1 << 12)
    assert data.endswith(lead_in)
    assert (thin + lead_in).count(b"\n") == data.count(b"\n")
    assert 0 < len(thin) < (len(data) - len(lead_in)) / 5


def test_a_log_without_records_is_not_held_whole():
    line = b"May  2 10:15:00 master1 cron[1]: " + b"x" * 990 + b"\n"
    assert len(through(line * 12_000, 1 << 17)[1]) < 5 << 20
