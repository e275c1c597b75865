"""A shipper's lines are grouped by who wrote them."""

import json

import pytest

from logmine.logs.shippers.entries import EntryReader
from logmine.logs.shippers.table import WRITER_PATHS
from tests.helpers import Reading, facts
from tests.logs.test_shippers import DUMPS, ENTRIES, nested, plain
from tests.simulator import simulate
from tests.simulator.shippers import json_lines, lines_of


def origin(record):
    return EntryReader().read({"line": "text"} | record).origin


@pytest.mark.parametrize(
    ("live", "rotated"),
    [
        *(("m-1.log", f"m-1.log{end}") for end in (".1", ".2.gz", "-20200314", ".2020-03-14", ".20200314-093000")),
        *(("m-1.log", f"m-1{date}.log") for date in ("-2020-03-14", ".2020-03-14.0", "_20200314")),
        *(("syslog", "syslog.1"), ("messages", "messages-20200314"), ("stdout", "stdout.1")),
    ],
)
def test_a_rotated_file_has_the_writer_of_the_live_one(live, rotated):
    assert origin({"path": f"/var/log/{live}"}) == origin({"path": f"/var/log/{rotated}"})


@pytest.mark.parametrize(
    "name",
    [
        "m-{}.log",
        "10.0.0.{}.log",
        "10.0.0.{}",
        "m_{}",
        "m-{}.log.1",
        "m-{}-20200314.log",
        "m.log.10.0.0.{}",
        "808{}.log",
    ],
)
def test_another_number_names_another_writer(name):
    assert origin({"path": "/var/log/" + name.format(1)}) != origin({"path": "/var/log/" + name.format(2)})


def test_long_paths_that_differ_at_their_start_are_apart():
    assert origin({"path": "/a/" + "x" * 300}) != origin({"path": "/b/" + "x" * 300})


@pytest.mark.parametrize("path", WRITER_PATHS)
def test_each_name_of_a_writer_counts_beside_the_others(path):
    shared = {"host": "node", "ident": "java"}
    assert origin(shared | {path: "a"}) != origin(shared | {path: "b"})
    assert origin(shared | nested(path, "a")) != origin(shared | nested(path, "b"))


WRITERS = {
    "files": lambda n: {"path": f"/var/log/remote/10.0.0.{n}.log"},
    "loki": lambda n: {"labels": {"job": "marathon", "pod": f"m-{n}"}},
    "any label of loki": lambda n: {"labels": {"job": "marathon", "replica": str(n)}},
    "containers": lambda n: {"kubernetes": {"host": "node", "pod_name": "p", "container_name": f"c{n}"}},
    "zap's keys": lambda n: {"pod": f"m-{n}"},
}


@pytest.mark.parametrize("form", WRITERS)
def test_two_writers_of_one_host_keep_their_own_rejections(form):
    masters = [simulate("0.10.1", seed, rounds=2).entries for seed in (1, 2)]
    numbered = [(line, n) for n, each in enumerate(masters) for line in lines_of(each)]
    numbered.sort(key=lambda pair: (pair[0].time, pair[0].offset))
    reading = Reading(json_lines({"ts": line.iso, "msg": line.text} | WRITERS[form](n) for line, n in numbered))
    expected = [event for each in masters for event in plain(each) if event["type"] == "rejection"]
    assert expected
    assert sorted(facts(reading.of("rejection")), key=str) == sorted(expected, key=str)


def test_labels_that_differ_within_a_record_do_not_cut_it():
    records = (
        {"labels": {"pod": "m", "level": str(n % 2), "detected_level": str(n % 3)}, "line": line.text}
        for n, line in enumerate(lines_of(DUMPS))
    )
    assert facts(Reading(json_lines(records)).events) == plain(DUMPS)


@pytest.mark.parametrize("label", ["trace_id", "severity_text", "observed_timestamp", "__stream_shard__", "__error__"])
def test_a_label_about_the_line_names_no_writer(label):
    assert origin({"labels": {label: "a"}}) == origin({"labels": {label: "b"}})


def test_a_label_that_was_parsed_from_the_line_names_no_writer():
    one, other = ({"labels": {"log": text}, "line": json.dumps({"log": text})} for text in "ab")
    assert origin(one) == origin(other)


def test_a_label_can_name_a_rotated_file():
    assert origin({"labels": {"log_file_name": "m.log"}}) == origin({"labels": {"log_file_name": "m.log.1"}})


def test_logclis_batches_that_lack_their_common_labels_are_named():
    def warnings(common):
        records = [
            {"labels": {"host": "m"} if n < 50 else common, "line": line.text, "timestamp": line.iso}
            for n, line in enumerate(reversed(lines_of(DUMPS)))
        ]
        return Reading(json_lines(records)).warnings

    assert any("--include-common-labels" in each for each in warnings({}))
    assert warnings({"host": "m"}) == []


PIECES = {
    "cri": lambda text, is_last: {"log": text, "logtag": "F" if is_last else "P"},
    "docker": lambda text, is_last: {"log": text + "\n" if is_last else text, "time": "2016-05-02T10:15:00Z"},
    "fluentd": lambda text, is_last: {"log": text, "partial_last": json.dumps(is_last)},
    "journald": lambda text, is_last: {"MESSAGE": text} | ({} if is_last else {"CONTAINER_PARTIAL_MESSAGE": "true"}),
}


@pytest.mark.parametrize("form", PIECES)
@pytest.mark.parametrize("spelling", ["text", "syslog"])
def test_the_pieces_of_a_long_line_are_joined(form, spelling):
    records = []
    for line in lines_of(ENTRIES):
        text = getattr(line, spelling)
        for at in range(0, len(text), 110):
            records.append({"stream": "stdout"} | PIECES[form](text[at : at + 110], at + 110 >= len(text)))
            records.append({"stream": "stderr", "log": "another writer"})
    data = json_lines(records)
    for reading in (Reading(data), Reading(*data.splitlines(keepends=True))):
        assert (facts(reading.events), reading.warnings) == (plain(ENTRIES), [])
