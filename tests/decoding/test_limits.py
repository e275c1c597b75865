"""Past each limit there is a message that names it, and the good records after it come out."""

import pytest

from logmine.decoding import scanner
from logmine.logs.framer import MAX_RECORD, MAX_REPEATS, MAX_STREAMS
from logmine.logs.lines import MAX_LINE
from logmine.schedulers.marathon.join import attempts
from logmine.schedulers.marathon.join.launch_queue import MAX_APPS
from logmine.schedulers.marathon.join.log import MAX_PROCESSES
from tests.helpers import SAMPLES, Reading, facts, record

GOOD = (SAMPLES / "eras" / "marathon-1.1.7.log").read_text()
SHORT = "Offer [{}]. Considering resources with roles {{*}}. Not all basic resources satisfied: cpus not in offer"
CLOSER = "Offer [O1]. Insufficient resources for [/a] (need cpus=1.0, mem=1.0, disk=0.0, ports=(), available in offer:"


def prefix(pid):
    return f"Mar 14 09:29:00 other marathon[{pid}]: "


def said(message, pid=1):
    return record(message, stamp="2016-03-14 09:29:00,000", prefix=prefix(pid))


def unfinished(message, pid=1):
    return said(message, pid).rpartition(" (")[0] + "\n"


def shortages(offers, processes=1):
    return "".join(said(SHORT.format(f"O{offer}"), number % processes) for number, offer in enumerate(offers))


# The input, the message, and how many rejections it holds.
PAST_A_LIMIT = {
    "line": lambda: ("x" * (MAX_LINE + 1) + "\n", "limit of 1 MiB", 0),
    "JSON line": lambda: (said("Hello") + '{"MESSAGE":"' + "x" * MAX_LINE + '"}\n', "limit of 1 MiB", 0),
    "record": lambda: (unfinished(CLOSER) + f'{prefix(1)}name: "{"x" * 1000}"\n' * (MAX_RECORD // 1000), "4 MiB", 1),
    "dump nesting": lambda: (said(CLOSER + " a {" * 20_000 + " }" * 20_000), "limit of 64 levels", 0),
    "JSON nesting": lambda: ('{"a":' * 20_000 + "\n", "limit of 64 levels", 0),
    "streams": lambda: (
        "".join(unfinished(CLOSER, pid) for pid in range(MAX_STREAMS + 1)),
        "256 streams",
        MAX_STREAMS + 1,
    ),
    "repeats": lambda: (
        prefix(1) + "message repeated 99999 times: [ " + record(SHORT.format("O1")).replace("\n", "]\n"),
        "only 100 of the repeats",
        MAX_REPEATS,
    ),
    "offers": lambda: (shortages(range(12_000), processes=100), "10,000 offers", 12_000),
    "attempts on one offer": lambda: (shortages([1] * 5_100), "5,000 attempts", 5_100),
    "processes": lambda: (shortages(range(MAX_PROCESSES + 1), MAX_PROCESSES + 1), "1,000 Marathon", MAX_PROCESSES + 1),
    "apps": lambda: (
        "".join(said(f"Need to scale /app{number} from 0 up to 1 instances") for number in range(MAX_APPS + 1)),
        "10,000 apps",
        0,
    ),
}


def check(bad, message, count):
    reading = Reading(bad + GOOD)
    assert any(message in warning for warning in reading.warnings), reading.warnings
    found = reading.of("rejection")
    good = [event for event in found if event["source"]["host"] == "master1"]
    assert facts(good) == facts(Reading(GOOD).of("rejection")) != []
    assert len(found) - len(good) == count


@pytest.mark.parametrize("what", PAST_A_LIMIT)
def test_past_a_limit(what):
    check(*PAST_A_LIMIT[what]())


def test_too_many_attempts_over_all_offers(monkeypatch):
    monkeypatch.setattr(attempts, "MAX_OPEN_ATTEMPTS", 1_000)
    check(shortages([*range(40)] * 40), "1,000 attempts are open", 1_600)


def test_a_document_that_is_too_large(monkeypatch):
    monkeypatch.setattr(scanner, "MAX_DOCUMENT", 100_000)
    check('{"queue":["' + "x" * 200_000 + '"]}\n', "limit of 256 MiB", 0)


def test_a_line_at_the_limit_is_read():
    padded = said(SHORT.format("O1").replace("cpus", "{}cpus"))
    reading = Reading(padded.replace("{}cpus", " " * (MAX_LINE - len(padded) + 3) + "cpus"))
    assert ([event["offer_id"] for event in reading.of("rejection")], reading.warnings) == (["O1"], [])
