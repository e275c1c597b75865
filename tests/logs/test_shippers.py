"""The same log gives the same events, however it was shipped, stored or ordered."""

import json
import random
from datetime import timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

import logmine
from logmine.logs.shippers.entries import EntryReader
from logmine.logs.shippers.table import PATHS, WRAPPERS
from logmine.logs.shippers.times import read_time
from tests.helpers import Reading, facts, ids, json_lines, logmine_with, run
from tests.simulator import ERAS, Agent, App, Marathon, render, shippers, simulate
from tests.simulator.shippers import FORMS, beat, lines_of, ship

ENTRIES = simulate("1.1.7", seed=3, rounds=2).entries
DUMPS = simulate("0.10.1", seed=3, rounds=2, agents=3).entries
SECRET = "hunter2-token"


def plain(entries):
    return facts(Reading(render(entries, "bare")).events)


def notices(reading, what):
    return [each["message"] for each in reading.of("notice") if each["what"] == what]


@pytest.mark.parametrize("whole", [False, True], ids=["lines", "records"])
@pytest.mark.parametrize("release", ERAS)
def test_every_form_gives_the_events_of_the_plain_log(release, whole):
    entries = simulate(release, seed=3, rounds=2).entries
    expected = plain(entries)
    assert any(event["type"] == "rejection" for event in expected)
    for form in FORMS:
        reading = Reading(ship(entries, form, whole=whole))
        assert (form, reading.warnings) == (form, [])
        assert facts(reading.events) == expected, form


@pytest.mark.parametrize("form", FORMS)
def test_where_reads_end_changes_nothing(form):
    data = ship(DUMPS, form)
    ends = [0, *sorted(random.Random(form).sample(range(len(data)), 60)), len(data)]
    assert Reading(*(data[start:end] for start, end in pairwise(ends))).events == Reading(data).events


@pytest.mark.parametrize(
    "form",
    [
        *("filebeat", "filebeat-of-syslog", "filebeat-of-journal", "filebeat-syslog-input", "filebeat-syslog-parser"),
        *("syslog-ng", "elasticsearch-reply", "elasticsearch-fields", "esql", "kibana-csv", "loki-reply"),
    ],
)
def test_two_masters_are_kept_apart(form):
    masters = [simulate("0.10.1", seed, rounds=2, host=f"m{seed}").entries for seed in (1, 2)]
    lines = sorted((line for each in masters for line in lines_of(each)), key=lambda line: (line.time, line.offset))
    events = Reading(FORMS[form](lines)).events
    for seed, own in enumerate(masters, 1):
        assert facts(event for event in events if event["source"]["host"] == f"m{seed}") == plain(own)


@pytest.mark.parametrize("form", ["filebeat", "fluent-bit", "fluentd", "splunk", "opentelemetry", "cloudwatch"])
def test_a_late_shipper_is_no_time_zone(form):
    assert facts(Reading(ship(ENTRIES, form, delay=timedelta(hours=2))).events) == plain(ENTRIES)


def test_the_journals_own_time_gives_the_zone():
    data = ship(ENTRIES, "vector-of-journal", zone=ZoneInfo("Asia/Tokyo"))
    assert [each["time"] for each in Reading(data).events] == [each["time"] for each in plain(ENTRIES)]


def nested(path, value):
    for key in reversed(path.split(".")):
        value = {key: value}
    return value


@pytest.mark.parametrize(("name", "path"), [(name, path) for name, paths in PATHS.items() for path in paths])
def test_each_row_of_the_table_is_read_nested_flat_and_in_each_wrapper(name, path):
    given, expected = {"time": ("2020-03-14T09:30:00Z", 1584178200 * 10**9), "order": ("1,204", 1204)}.get(name, "xx")
    base = {} if name == "message" else {"line": "text"}
    for record in (base | {path: given}, base | nested(path, given)):
        for wrapped in (record, *({key: record} for key in WRAPPERS)):
            assert getattr(EntryReader().read(wrapped), name) == expected


@pytest.mark.parametrize(
    "spelling",
    [
        *(1584178200.25, 1584178200250, "1584178200250000", "1584178200250000000", "2020-03-14T10:30:00.25+01:00"),
        *("2020-03-14 09:30:00.250 UTC", "Mar 14, 2020 @ 10:30:00.250", "March 14th 2020, 10:30:00.250"),
    ],
)
def test_times(spelling):
    assert read_time(spelling, "Europe/Berlin") == 1584178200_250_000_000


@pytest.mark.parametrize("whole", [False, True], ids=["lines", "records"])
@pytest.mark.parametrize("release", ERAS)
def test_ties_in_no_order_and_with_no_offset_invent_nothing(release, whole):
    entries = simulate(release, seed=3, rounds=2).entries
    reply = shippers.elasticsearch(lines_of(entries, whole), source=lambda e: {"@timestamp": e.iso, "message": e.text})
    reading, truth = Reading(json.dumps(reply)), {each["id"]: each for each in plain(entries)}
    assert "cannot be known" in notices(reading, "incomplete")[0]
    for event in reading.of("rejection"):
        true = truth[event["id"]]
        assert event["app_id"] in (None, true["app_id"])
        assert event["hostname"] in (None, true["hostname"])
        assert set(event["reasons"]) <= set(true["reasons"])


def test_a_search_engines_ties_are_trusted_if_their_lines_show_an_order():
    hits = ({"_source": {"@timestamp": each.iso, "message": each.text}} for each in lines_of(DUMPS))
    assert facts(Reading(shippers.json_lines(hits)).events) == plain(DUMPS)


def test_ties_can_run_forward_in_an_export_that_is_newest_first():
    lines = sorted(lines_of(DUMPS), key=lambda line: line.time, reverse=True)
    assert facts(Reading(FORMS["kibana-csv"](lines[::-1])).events) == plain(DUMPS)


def healthy():
    marathon = Marathon("1.9.109", [Agent("n1", cpus=4.0)])
    marathon.start()
    marathon.deploy(App("/web", cpus=1.0))
    marathon.run(2)
    return lines_of(marathon.entries)


def gate(text):
    return run("why", "--fail-after", "1m", stdin=text.encode()).returncode


def test_a_first_page_gives_no_all_clear_and_all_the_pages_do():
    lines = healthy()
    pages = [json.dumps(shippers.elasticsearch(each, total=len(lines))) for each in (lines[:1], lines[1:])]
    assert gate(json.dumps(shippers.elasticsearch(lines))) == gate("\n".join(pages)) == 0
    assert gate(json.dumps(shippers.elasticsearch(lines, total=9000))) == 4
    first = json.dumps(shippers.cloudwatch(lines) | {"nextToken": SECRET})
    assert (gate(json.dumps(shippers.cloudwatch(lines))), gate(first)) == (0, 4)
    saved = run("--type", "all", stdin=first.encode()).stdout.decode()
    assert gate(saved) == 4
    assert SECRET not in saved


@pytest.mark.parametrize(("form", "count"), [("loki-reply", 100), ("logcli", 30)])
def test_as_many_lines_as_lokis_limit_may_be_a_part(form, count):
    lines = lines_of(simulate("1.9.109", rounds=9).entries)
    assert "usual limit" in notices(Reading(FORMS[form](lines[-count:])), "incomplete")[0]
    assert not notices(Reading(FORMS[form](lines[-count - 1 :])), "incomplete")


@pytest.mark.parametrize("form", ["filebeat", "splunk", "opentelemetry"])
@pytest.mark.parametrize("at", [0, 2])
@pytest.mark.parametrize("bad", [f'{{"token": "{SECRET}", "message": "[2016', f'{{"token": "{SECRET}"}}'])
def test_a_bad_record_is_named_and_costs_no_other(form, at, bad, tmp_path):
    lines = ship(DUMPS, form).decode().splitlines()
    lines.insert(at, bad)
    done = run("--type", "all", "--unparsed", tmp_path / "bad", stdin="\n".join(lines).encode())
    assert done.returncode == 0
    assert "1 unreadable" in done.stderr
    assert f"-:{at + 1}:" in done.stderr
    assert [each for each in facts(json_lines(done.stdout)) if each.get("what") != "unreadable"] == plain(DUMPS)
    assert SECRET not in done.stdout.decode() + done.stderr + (tmp_path / "bad").read_text()


def test_a_first_record_that_lost_its_start_is_counted():
    data = ship(DUMPS, "filebeat")
    reading = Reading(data[30 : data.index(b"\n") + 1] + data)
    assert reading.warnings == ["test:1: the JSON is broken: its start is cut off"]
    assert facts(reading.events[1:]) == plain(DUMPS)


@pytest.mark.parametrize("form", ["logcli", "splunk"])
@pytest.mark.parametrize("count", [1, 5, 30, 300])
def test_a_pause_in_an_export_that_is_newest_first_changes_nothing(form, count):
    lines = ship(DUMPS, form).splitlines(keepends=True)
    assert facts(Reading(b"".join(lines[:count]), None, b"".join(lines[count:])).events) == plain(DUMPS)


def test_a_pasted_csv_file():
    text = ship(ENTRIES, "kibana-csv").decode()
    assert facts(Reading(f"Here it is:\n```\n{text}  \n```\n").events) == plain(ENTRIES)


def test_a_csv_row_that_lost_its_end_costs_no_other():
    rows = ship(ENTRIES, "kibana-csv").decode().splitlines(keepends=True)
    reading = Reading("".join([*rows[:5], '"May 2, 2016 @ 10:15:00.000","m1","cut\n', *rows[5:]]))
    assert reading.warnings == ["test:6: the row is cut off, or does not fit the header"]
    assert facts(reading.events[:-1]) == plain(ENTRIES)


def test_an_input_in_which_nothing_can_be_read_fails():
    assert run(stdin=b'@timestamp,host,message\n"cut\n').returncode == 1
    assert run(stdin=b'{"a": 1}\n{"a": 2}\n').returncode == 1


ODD = [{"at": {"ms": each.milliseconds}, "box": each.host, "data": {"text": each.text}} for each in lines_of(DUMPS)]


@pytest.mark.parametrize(
    ("text", "path"),
    [
        (shippers.json_lines(ODD), "data.text"),
        (json.dumps({"rows": ODD}, indent=1), "rows.data.text"),
        (shippers.as_csv(("when", "what"), ((1, each["data"]["text"]) for each in ODD)), "what"),
    ],
    ids=["lines", "reply", "csv"],
)
def test_the_refusal_names_the_field_that_reads_it(text, path):
    refused = run(stdin=text.encode())
    assert (refused.returncode, refused.stdout) == (1, b"")
    assert f"try --field message={path}" in refused.stderr
    done = run("--type", "all", "--field", f"message={path}", stdin=text.encode())
    assert facts(json_lines(done.stdout)) == plain(DUMPS)


def test_a_run_that_lacks_its_field_does_not_move_the_state(tmp_path):
    (tmp_path / "log").write_text(shippers.json_lines(ODD))
    flags = "--type", "all", tmp_path / "log", "--state", tmp_path / "state"
    assert run(*flags).returncode == 1
    found = b"".join(run(*flags, "--field", "message=data.text").stdout for _ in range(2))
    assert facts(json_lines(found)) == plain(DUMPS)


def test_fields_from_python():
    fields = {"message": "data.text", "host": "box", "time": "at.ms"}
    events = list(logmine.parse(ODD[::-1], types="all", timezone="UTC", fields=fields))
    assert facts(each.to_dict() for each in events) == plain(DUMPS)
    assert {each.source.host for each in events} == {DUMPS[0].host}
    with pytest.raises(logmine.SettingError):
        logmine.parse(ODD, fields={"msg": "a"})


@pytest.mark.parametrize("form", ["filebeat", "odd", "elasticdump", "logcli", "kibana-csv", "tac", "opentelemetry"])
def test_jobs_an_archive_and_a_state_file_give_the_events_of_one_process(form, tmp_path, start):
    entries, log = simulate("0.10.1", rounds=6).entries, tmp_path / "log"
    odd = shippers.json_lines({"text": each.text, **beat(each), "message": 1} for each in lines_of(entries))
    log.write_bytes(odd.encode() if form == "odd" else ship(entries, form))
    flags = ["--type", "all", log, *(["--field", "message=text"] if form == "odd" else [])]
    alone = run(*flags).stdout
    assert facts(json_lines(alone)) == plain(entries)
    small = logmine_with("logmine.batch.pieces", "PIECE_BYTES", log.stat().st_size // 5)
    assert start(*flags, "--jobs", "2", "-o", tmp_path / "out", program=small).wait() == 0
    assert (tmp_path / "out").read_bytes() == alone
    assert start(*flags, "--output-dir", tmp_path / "parts", program=small).wait() == 0
    assert ids(json_lines(run("--type", "all", tmp_path / "parts").stdout)) == ids(json_lines(alone))
    resumed = b"".join(run(*flags, "--state", tmp_path / "state").stdout for _ in range(3))
    assert ids(json_lines(resumed)) == ids(json_lines(alone))


@pytest.mark.parametrize("form", ["elasticdump", "logcli", "splunk"])
@pytest.mark.parametrize("is_above", [True, False])
def test_plain_lines_beside_an_export_are_read(form, is_above):
    line = b"[2016-05-02 09:29:00,001] INFO Need to scale /other/x from 0 up to 2 instances "
    line += b"(mesosphere.marathon.SchedulerActions:47)\n"
    export = ship(DUMPS, form)
    reading = Reading(line + export if is_above else export + line)
    assert [each["app_id"] for each in reading.of("queued")].count("/other/x") == 1
    assert facts(reading.of("rejection")) == [each for each in plain(DUMPS) if each["type"] == "rejection"]


def test_plain_records_below_an_export_keep_their_order():
    other = simulate("0.10.1", seed=4, rounds=2).entries
    reading = Reading(ship(DUMPS, "elasticdump"), render(other, "bare"))
    assert ids(reading.of("rejection")) == ids(e for e in plain(DUMPS) + plain(other) if e["type"] == "rejection")


@pytest.mark.parametrize(("form", "warns"), [("elasticdump", True), ("logcli", True), ("filebeat", False)])
def test_an_export_that_comes_too_late_to_be_put_in_order_is_named(form, warns):
    reading = Reading(render(simulate("1.1.7", rounds=9).entries, "bare"), ship(ENTRIES, form))
    assert any("not put in order" in each for each in notices(reading, "incomplete")) == warns
