"""Records that are cut out of a block whole are those that its lines give one by one."""

from random import Random

from hypothesis import example, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from logmine.logs.framer import Framer
from logmine.logs.state import FramerState
from logmine.run_report import RunReport
from logmine.schedulers.marathon.syntax.wordings import VOCABULARY
from tests.simulator import ERAS, simulate
from tests.simulator.envelopes import render

# Each looks like a part of a header, of a suffix or of what stands for an offer's id.
DAMAGE = (
    " ",
    ")",
    " (",
    "\n",
    "#012",
    "?",
    "] ",
    "[0m",
    "#033[0m ",
    "\n:12,345] X ",
    "[2016-05-02 10:15:30,123] INFO ",
)


def whole(records):
    """The two ways can differ in how much of an indentation they keep, which no grammar reads."""
    return [replace(record, message=" ".join(record.text.split()), key=None) for record in records]


@settings(max_examples=150)
@example("0.8.2", "syslog", 16283)
@given(st.sampled_from(ERAS), st.sampled_from(["syslog", "cri", "short-indented"]), st.integers(0, 99_999))
def test_damaged_logs_are_framed_alike_both_ways(release, envelope, seed):
    rng = Random(seed)
    text = render(simulate(release, rng.randrange(99), rounds=1, agents=2, apps=3).entries, envelope).decode()
    for _ in range(rng.choice([0, 5, 40])):
        at = rng.randrange(len(text) - 1)
        text = text[:at] + rng.choice(DAMAGE) + text[at:]
    fast, slow = (Framer(VOCABULARY, "UTC", RunReport(), FramerState()) for _ in range(2))
    slow._input = "log"
    for number, line in enumerate(text.split("\n")[:-1], 1):
        slow._line(line, number)
    by_line = slow.flush()
    assert not any(record.key for record in by_line)
    assert whole(fast.feed(text, "log", 0) + fast.flush()) == whole(by_line) != []
