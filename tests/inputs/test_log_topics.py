"""Topics that hold log lines, raw or in a shipper's JSON."""

import json
import os
import random
import shutil
import socket
import subprocess
import time
from collections import Counter

import confluent_kafka
import pytest

from tests.brokers import free_port, read_topic
from tests.fake_kafka import fake_kafka
from tests.helpers import Reading, facts, ids, json_lines, logmine_with, run, wait_until
from tests.simulator import render, simulate
from tests.simulator.shippers import FORMS, beat, lines_of

KILLS = int(os.environ.get("LOGMINE_TEST_KILLS", "3"))
RSYSLOG = shutil.which("rsyslogd", path=f"{os.environ['PATH']}:/usr/sbin")


def masters(rounds=2):
    """The entries of each of two masters, by host."""
    return {f"m{n}": simulate("0.10.1", n, rounds=rounds, host=f"m{n}", pid=900 + n).entries for n in (1, 2)}


def interleaved(logs):
    return sorted((line for each in logs.values() for line in lines_of(each)), key=lambda e: (e.time, e.offset))


def true_events(logs):
    return {event["id"]: event for each in logs.values() for event in facts(Reading(render(each, "bare")).events)}


def send(address, topic, messages):
    producer = confluent_kafka.Producer({"bootstrap.servers": address, "log_level": 0})
    for partition, key, value in messages:
        producer.produce(topic, value, key, partition=partition)
    assert producer.flush(30) == 0


def read(address, topic):
    done = run("--type", "all", f"kafka://{address}/{topic}")
    assert done.returncode == 0, done.stderr
    return {event["id"]: event for event in facts(json_lines(done.stdout))}, done.stderr


def assert_same(found, logs):
    """Both masters write the same first lines at the same time, and those events share their id."""
    true = true_events(logs)
    assert found.keys() == true.keys()
    assert [found[key] for key in true if true[key]["type"] == "rejection"] == [
        each for each in true.values() if each["type"] == "rejection"
    ]


@pytest.fixture
def kafka():
    with fake_kafka() as server:
        yield server


@pytest.mark.parametrize(
    "value",
    [lambda line: line.syslog, lambda line: json.dumps(beat(line)), lambda line: FORMS["vector"]([line])],
    ids=["syslog", "filebeat", "vector"],
)
def test_two_hosts_in_one_partition(value, kafka):
    logs = masters()
    kafka.create("t").partitions[0].write(value(line).encode() for line in interleaved(logs))
    found, said = read(kafka.address, "t")
    assert_same(found, logs)
    assert "warning" not in said


def test_bare_lines_are_kept_apart_by_their_key(broker, topic):
    logs = masters()
    send(broker, topic, ((0, line.host, line.text) for line in interleaved(logs)))
    assert_same(read(broker, topic)[0], logs)


def test_a_batch_of_opentelemetry_in_each_message(kafka):
    logs = masters()
    kafka.create("t").partitions[0].write(FORMS["opentelemetry"](interleaved(logs)).encode().splitlines())
    assert_same(read(kafka.address, "t")[0], logs)


def spread(kafka, logs, value):
    partitions, rng = kafka.create("t", 3).partitions, random.Random(1)
    chosen = [(rng.randrange(3), value(line).encode()) for line in interleaved(logs)]
    for number, partition in enumerate(partitions):
        partition.write(each for where, each in chosen if where == number)


def test_lines_that_are_spread_over_partitions_are_ordered_by_their_offsets(kafka):
    logs = {"m1": masters(rounds=1)["m1"]}
    spread(kafka, logs, lambda line: json.dumps(beat(line)))
    assert_same(read(kafka.address, "t")[0], logs)


def test_without_offsets_that_is_said_and_nothing_is_invented(kafka):
    logs = masters()
    spread(kafka, logs, lambda line: line.syslog)
    (found, said), true = read(kafka.address, "t"), true_events(logs)
    assert "the lines of m1 are spread over partitions" in said
    assert all(each == true[key] for key, each in found.items() if each["type"] != "notice")
    assert Counter(each.get("what") for each in found.values())["incomplete"] == 2


def test_a_message_that_cannot_be_unwrapped_is_named_and_a_topic_of_those_fails(kafka):
    partition, url = kafka.create("t").partitions[0], f"kafka://{kafka.address}/t"
    partition.write([b'{"token": "hunter2"}'])
    assert run(url).returncode == 1
    logs = masters()
    partition.write(line.syslog.encode() for line in interleaved(logs))
    found, said = read(kafka.address, "t")
    assert "t[0]@0: the record has no field" in said
    assert "hunter2" not in said
    assert_same({key: each for key, each in found.items() if each.get("what") != "unreadable"}, logs)


def test_the_topic_that_is_read_is_not_written(kafka):
    done = run(f"kafka://{kafka.address}/t", "--kafka", kafka.address.replace("127.0.0.1", "localhost"), "--topic", "t")
    assert (done.returncode, "is an input" in done.stderr, kafka.requests) == (2, True, [])


def test_topic_to_topic_through_kills(broker, topic, start, tmp_path):
    logs, rng, state = masters(rounds=2 * KILLS), random.Random(1), tmp_path / "state"
    messages = [(0, line.host, json.dumps(beat(line))) for line in interleaved(logs)]
    flags = f"kafka://{broker}/{topic}", "--type", "all", "--kafka", broker, "--topic", f"{topic}-out", "--state", state
    eager = logmine_with(
        "logmine.decoding.decoder", "QUIET_SECONDS", "2000; logmine.cli.run._CHECKPOINT_SECONDS = 0.05"
    )
    share = len(messages) // (2 * KILLS) + 1
    shares = (messages[at : at + share] for at in range(0, len(messages), share))
    for _ in range(KILLS):
        before = state.read_bytes() if state.exists() else b""
        send(broker, topic, next(shares, []))
        process = start(*flags, "--follow", program=eager)
        wait_until(
            lambda before=before: state.exists() and b'"streams":{"' in (now := state.read_bytes()) and now != before
        )
        send(broker, topic, next(shares, []))
        time.sleep(rng.random() * 0.3)
        process.kill()
        process.wait()
    assert run(*flags).returncode == 0
    written = [json.loads(message.value()) for message in read_topic(broker, f"{topic}-out")]
    assert_same(dict(zip(ids(written), facts(written), strict=True)), logs)


@pytest.mark.skipif(not RSYSLOG, reason="needs rsyslogd with omkafka")
@pytest.mark.parametrize(
    "template",
    [
        'type="string" string="%jsonmesg%"',
        'type="string" string="{\\"@timestamp\\":\\"%timereported:::date-rfc3339%\\",\\"host\\":\\"%hostname%\\",'
        '\\"syslogtag\\":\\"%syslogtag:::json%\\",\\"message\\":\\"%msg:::json%\\"}"',
    ],
    ids=["jsonmesg", "a template"],
)
def test_rsyslog_ships_two_masters(template, broker, topic, tmp_path):
    logs, port = masters(), free_port()
    (tmp_path / "conf").write_text(f"""
        module(load="imtcp") module(load="omkafka")
        input(type="imtcp" address="127.0.0.1" port="{port}" ruleset="out")
        template(name="json" {template})
        template(name="host" type="string" string="%hostname%")
        ruleset(name="out") {{
          action(type="omkafka" broker="{broker}" topic="{topic}" template="json" dynaKey="on" key="host")
        }}""")
    lines = interleaved(logs)
    send(broker, topic, [(0, None, None)])

    def connect():
        try:
            return socket.create_connection(("127.0.0.1", port))
        except ConnectionRefusedError:
            return None

    with subprocess.Popen([RSYSLOG, "-n", "-f", tmp_path / "conf", "-i", tmp_path / "pid"]) as rsyslog:
        try:
            with wait_until(connect) as connection:
                connection.sendall("".join(f"<30>{line.syslog}\n" for line in lines).encode())
            wait_until(lambda: len(read_topic(broker, topic)) > len(lines), 20)
        finally:
            rsyslog.terminate()
    found, said = read(broker, topic)
    assert_same(found, logs)
    assert "warning" not in said
