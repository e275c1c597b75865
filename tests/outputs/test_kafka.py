import json
import signal
import subprocess
import time
from contextlib import closing

import confluent_kafka
import pytest
import trustme
from confluent_kafka.admin import AdminClient, NewPartitions

import logmine
from logmine import SettingError
from logmine.inputs.kafka_client import read_settings
from logmine.outputs.kafka import KafkaSink
from logmine.run_report import RunReport
from tests.brokers import free_port, proxy, read_topic
from tests.helpers import (
    PATIENT_LOGMINE,
    SAMPLES,
    ids,
    json_lines,
    logmine_with,
    rejections,
    run,
    wait_until,
    whole_lines,
)
from tests.simulator import simulate
from tests.simulator.cluster import Agent, App
from tests.simulator.envelopes import render
from tests.simulator.marathon import Marathon

SMALL = SAMPLES / "stuck-app.log"
LOG = render(simulate("1.1.7", rounds=30).entries)
HALVES = LOG[: LOG.index(b"\n", len(LOG) // 2) + 1], LOG[LOG.index(b"\n", len(LOG) // 2) + 1 :]


def events_in(address, topic="logmine.events"):
    return [json.loads(message.value()) for message in read_topic(address, topic)]


def first_arrivals(address):
    return {event["id"]: event for event in events_in(address)}.values()


def by_app(events):
    return sorted(events, key=lambda event: event["app_id"] or "")


def test_the_topic_holds_what_stdout_gives(broker, topic):
    began = time.time() * 1000
    done = run("--kafka", broker, "--topic", topic, "--type", "all", "-o", "-", stdin=LOG)
    assert done.returncode == 0
    messages = read_topic(broker, topic)
    assert sorted(message.value() for message in messages) == sorted(done.stdout.splitlines())
    events = [json.loads(message.value()) for message in messages]
    assert by_app(each for each in events if each["app_id"]) == by_app(
        each for each in json_lines(done.stdout) if each["app_id"]
    )
    for message, event in zip(messages, events, strict=True):
        assert message.key() == (event["app_id"] and event["app_id"].encode())
        assert message.timestamp()[1] >= began
        assert {name: value.decode() for name, value in message.headers()} == {
            "ce_specversion": "1.0",
            "ce_id": event["id"],
            "ce_type": f"logmine.{event['type']}",
            "ce_source": "/logmine/marathon",
            "ce_time": event["time"],
            "content-type": "application/json",
        }


def test_an_unnamed_rejection_is_keyed_by_its_offer_and_workers_serve_kafka(broker, topic):
    done = run(SAMPLES / "eras" / "marathon-1.6.590.log", SMALL, "--kafka", broker, "--topic", topic, "--jobs", 2)
    assert (done.returncode, done.stdout) == (0, b"")
    keyed = [(message.key().decode(), json.loads(message.value())) for message in read_topic(broker, topic)]
    assert len(keyed) == 18
    assert [key == event["offer_id"] for key, event in keyed if event["app_id"] is None] == [True, True]


def test_a_topic_is_an_input_and_foreign_messages_but_not_tombstones_are_unreadable(broker, topic):
    sent = run(SMALL, "--kafka", broker, "--topic", topic, "--type", "all", "-o", "-").stdout
    stranger = confluent_kafka.Producer({"bootstrap.servers": broker})
    for value in (b"password=opensesame", b'{"hello": 1}', None):
        stranger.produce(topic, value)
    assert stranger.flush(30) == 0
    url = f"kafka://{broker}/{topic}"
    done = run(url, "--type", "all")
    read = [line for line in done.stdout.splitlines() if b'"what":"unreadable"' not in line]
    assert (done.returncode, sorted(read), done.stdout.count(b"\n") - len(read)) == (0, sorted(sent.splitlines()), 2)
    assert "2 unreadable" in done.stderr and "opensesame" not in done.stderr + done.stdout.decode()
    from_topic, from_log = (json.loads(run("why", "--json", source).stdout) for source in (url, SMALL))
    [doubt] = from_topic["cannot_tell"]
    assert (from_topic | {"cannot_tell": []}, doubt.startswith("2 records")) == (from_log, True)


def test_a_followed_topic_goes_on_and_state_keeps_its_place(broker, topic, start, tmp_path):
    export, output = ("--kafka", broker, "--topic", topic), tmp_path / "events"
    reading = (f"kafka://{broker}/{topic}", "--state", tmp_path / "state", "-o", output)
    run(SMALL, *export)
    assert run(*reading).returncode == 0
    start(*reading, "--follow")
    run(SAMPLES / "queue.json", *export)
    wait_until(lambda: len(whole_lines(output)) >= 15)
    assert sorted(ids(whole_lines(output))) == sorted(ids(events_in(broker, topic)))


def await_all(futures):
    for future in futures.values():
        future.result(30)


def test_a_resumed_topic_tells_of_what_was_deleted_and_of_a_new_start(broker, topic, tmp_path):
    admin, export = AdminClient({"bootstrap.servers": broker}), ("--kafka", broker, "--topic", topic)
    reading = (f"kafka://{broker}/{topic}", "--state", tmp_path / "state")
    run(SMALL, *export)
    count = len(json_lines(run(*reading).stdout))
    run(SMALL, *export)
    await_all(admin.delete_records([confluent_kafka.TopicPartition(topic, 0, count + 2)]))
    resumed = run(*reading)
    assert len(json_lines(resumed.stdout)) == count - 2
    assert "2 messages were deleted before they were read" in resumed.stderr
    await_all(admin.delete_topics([topic]))
    run(SMALL, *export)
    anew = run(*reading)
    assert len(json_lines(anew.stdout)) == count
    # The first is said of a broker that has topic ids, and the second of one that has none.
    assert "made anew; reading it from its start" in anew.stderr or "reading it all again" in anew.stderr


def test_a_followed_topic_is_read_in_its_new_partitions_too(broker, topic, start, tmp_path):
    admin, export = AdminClient({"bootstrap.servers": broker}), ("--kafka", broker, "--topic", topic)
    output, soon = tmp_path / "events", ("--kafka-option", "metadata_max_age_ms=500")
    run(SMALL, *export)
    start(f"kafka://{broker}/{topic}", "--follow", "-o", output, *soon)
    wait_until(lambda: whole_lines(output))
    await_all(admin.create_partitions([NewPartitions(topic, 8)]))
    run(*export, stdin=LOG)
    assert len({message.partition() for message in read_topic(broker, topic)}) > 1
    expected = sorted(ids(events_in(broker, topic)))
    wait_until(lambda: len(whole_lines(output)) >= len(expected))
    assert sorted(ids(whole_lines(output))) == expected


def test_each_app_stays_in_order_over_several_partitions(mock):
    printed = json_lines(run(*mock.flags, "-o", "-", stdin=LOG).stdout)
    assert len({message.partition() for message in read_topic(mock.address)}) > 1
    assert by_app(events_in(mock.address)) == by_app(printed)
    read_back = run(f"kafka://{mock.address}/logmine.events", *mock.flags[2:])
    assert by_app(json_lines(read_back.stdout)) == by_app(printed)


FAULTS = {
    "down": (lambda mock: mock.set_up(False), lambda mock: mock.set_up(True)),
    "hung": (lambda mock: mock.delay_answers(60_000), lambda mock: mock.delay_answers(0)),
    "retriable errors": (lambda mock: mock.fail_next_writes(6, 7, 19, 19), lambda mock: None),
    "errors that fail a batch": (lambda mock: mock.fail_next_writes(45, 59), lambda mock: None),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_mid_stream_loses_nothing(fault, mock, start):
    begin, end = FAULTS[fault]
    flags = (*mock.flags, "--kafka-option", "request_timeout_ms=400")
    process = start(*flags, program=PATIENT_LOGMINE, stdin=subprocess.PIPE)
    process.stdin.write(HALVES[0])
    wait_until(lambda: events_in(mock.address))
    begin(mock)
    process.stdin.write(HALVES[1])
    process.stdin.close()
    time.sleep(1)
    end(mock)
    assert process.wait(60) == 0
    assert ids(by_app(first_arrivals(mock.address))) == ids(by_app(rejections(LOG)))


@pytest.mark.parametrize("option", ["acks=all", "acks=1", "enable_idempotence=false", "retries=0"])
@pytest.mark.parametrize("error", [19, 45, 10], ids=["retriable", "fails its batch", "too large"])
def test_no_batch_overtakes_one_that_failed(error, option, mock):
    events = list(logmine.parse(SMALL))
    settings = read_settings(["api_version=2.3", "batch_size=1", option], None)
    mock.delay_answers(10)
    mock.fail_next_writes(0, error)
    with closing(KafkaSink(mock.address, "logmine.events", settings, 60, RunReport())) as sink:
        sink.write(events)
        # As while the next block of log is being parsed, only the producer's own thread sees the failure.
        wait_until(
            lambda: not sink._producer or all(each.future.is_done for each in sink._sent) or sink._producer.failure
        )
        sink.confirm()
    assert ids(by_app(first_arrivals(mock.address))) == ids(by_app(rejections(SMALL.read_bytes())))


def test_a_broker_that_goes_down_for_good_is_one_message(mock, start, tmp_path):
    flags = ("--kafka-timeout", 1.5, "--quiet", "-o", tmp_path / "events")
    process = start(*mock.flags, *flags, stdin=subprocess.PIPE, bufsize=0)
    process.stdin.write(SMALL.read_bytes())
    wait_until(lambda: len(events_in(mock.address)) == 12)
    mock.set_up(False)
    process.stdin.write((SAMPLES / "eras" / "marathon-1.1.7.log").read_bytes())
    process.stdin.close()
    assert process.wait(60) == 1
    [message] = process.stderr.read().decode().splitlines()
    assert f"6 events were not delivered to logmine.events at {mock.address}: no progress for 1.5 s" in message


def test_a_broker_that_was_never_there_is_one_message_without_the_password():
    security = ("security_protocol=sasl_plaintext", "sasl_mechanism=PLAIN", "sasl_plain_username=ops")
    done = run(
        *(SMALL, "--kafka", f"127.0.0.1:{free_port()}", "--kafka-timeout", 0.5),
        *(f"--kafka-option={each}" for each in (*security, "bootstrap_timeout_ms=300")),
        env={"LOGMINE_KAFKA_PASSWORD": "opensesame"},
    )
    [message] = done.stderr.splitlines()
    assert done.returncode == 1
    assert "12 events were not delivered" in message and "opensesame" not in message


def test_a_refused_write_ends_the_run_at_once(mock):
    mock.fail_next_writes(29)
    done = run(SMALL, *mock.flags)
    assert done.returncode == 1
    assert "TopicAuthorizationFailed" in done.stderr


def test_sigterm_drains_first(mock, start, tmp_path):
    mock.delay_answers(200)
    process = start(*mock.flags, "-o", tmp_path / "events", stdin=subprocess.PIPE, bufsize=0)
    process.stdin.write(SMALL.read_bytes())
    wait_until(lambda: len(whole_lines(tmp_path / "events")) == 12)
    process.send_signal(signal.SIGTERM)
    process.wait(60)
    mock.delay_answers(0)
    assert len(events_in(mock.address)) == 12


def log_with_one_huge_offer():
    huge = Agent("huge.example", cpus=1.0, attributes={"notes": "x" * 20_000})
    marathon = Marathon("1.1.7", [Agent("a.example", cpus=1.0), huge, Agent("b.example", cpus=1.0)], parallel_offers=1)
    marathon.deploy(App("/big", cpus=2.0))
    marathon.run()
    return render(marathon.entries)


@pytest.mark.parametrize("limit", ["the client's", "the broker's"])
def test_an_event_that_is_too_large_loses_its_offer_and_blocks_nothing(limit, mock):
    if limit == "the broker's":
        mock.fail_next_writes(0, 10)
    option = "batch_size=1" if limit == "the broker's" else "max_request_size=10000"
    done = run(*mock.flags, "--kafka-option", option, stdin=log_with_one_huge_offer())
    assert done.returncode == 0
    assert "too large for Kafka" in done.stderr
    events = {event["hostname"]: (event["shortened"], bool(event["offer"])) for event in events_in(mock.address)}
    assert events == {"a.example": (False, True), "huge.example": (True, False), "b.example": (False, True)}


def test_tls(mock, tmp_path):
    authority, config = trustme.CA(), tmp_path / "kafka.properties"
    config.write_text(f"\ufeff# TLS\r\nsecurity.protocol = ssl\r\nssl.ca.location={tmp_path / 'ca.pem'}\r\n")
    with proxy(mock.address, authority.issue_cert("127.0.0.1")) as port:
        mock.advertise(port)
        flags = (SMALL, "--kafka", f"127.0.0.1:{port}", *mock.flags[2:], "--kafka-config", config)
        trustme.CA().cert_pem.write_to_path(tmp_path / "ca.pem")
        untrusted = run(*flags, "--kafka-timeout", 0.5, "--kafka-option", "max_block_ms=1000")
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        assert run(*flags).returncode == 0
    assert untrusted.returncode == 1
    assert "certificate" in untrusted.stderr.lower()
    mock.advertise(int(mock.address.rpartition(":")[2]))
    assert len(events_in(mock.address)) == 12


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["security_protocol=SSLL"], "must be one of"),
        (["ssl_cafile=ca.pem"], "security_protocol is PLAINTEXT"),
        (["security_protocol=SSL", "ssl_cafile=absent.pem"], "no file absent.pem"),
        (["security_protocol=SSL", f"ssl_cafile={SMALL}"], "cannot load"),
        (["security_protocol=SASL_SSL"], "needs a sasl_mechanism"),
        (["security_protocol=SASL_SSL", "sasl_mechanism=PLAIN", "sasl_plain_password=opensesame"], "plain_username"),
        (["lingerms=5"], "did you mean linger_ms"),
        (["linger_ms=opensesame"], "must be a number"),
        (["api_version=0.10"], "at least 0.11"),
        (["client_dns_lookup=default"], "must be use_all_dns_ips or"),
        (["isolation_level=serializable"], "must be read_committed or read_uncommitted"),
        (["group.id=ops"], "group_id cannot be set"),
        (["batch_size=0.5"], "must be a whole number"),
        (["request_timeout_ms=-1"], "not negative"),
        (["sasl_plain_password opensesame"], "KEY=VALUE"),
    ],
)
def test_settings_are_checked_before_connecting(options, said):
    with pytest.raises(SettingError, match=said) as raised:
        read_settings(options, None)
    assert "opensesame" not in str(raised.value)


def test_a_fraction_of_a_millisecond_can_linger(mock):
    assert run(SMALL, *mock.flags, "--kafka-option", "linger_ms=0.5").returncode == 0
    assert len(events_in(mock.address)) == 12


def test_a_broker_that_takes_two_seconds_to_answer_gets_everything(mock):
    mock.delay_answers(2000)
    assert run(SMALL, *mock.flags, "--kafka-timeout", 60).returncode == 0
    mock.delay_answers(0)
    assert len(events_in(mock.address)) == 12


def test_a_slow_broker_is_read(mock):
    run(SMALL, *mock.flags)
    mock.delay_answers(600)
    assert len(json_lines(run(f"kafka://{mock.address}/logmine.events", *mock.flags[2:]).stdout)) == 12


@pytest.mark.parametrize("protocol", ["SASL_PLAINTEXT", "SASL_SSL"])
def test_a_login_is_accepted_or_ends_even_a_live_run(protocol, mock, tmp_path):
    authority, options = trustme.CA(), [f"security_protocol={protocol}", "sasl_mechanism=PLAIN", "api_version=2.3"]
    certificate = protocol == "SASL_SSL" and authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    options += [f"ssl_cafile={tmp_path / 'ca.pem'}"] * bool(certificate)
    flags = [f"--kafka-option={each}" for each in (*options, "sasl_plain_username=ops")]
    with proxy(mock.address, certificate or None, b"opensesame") as port:
        mock.advertise(port)
        writing, reading = (SMALL, "--kafka", f"127.0.0.1:{port}"), (f"kafka://127.0.0.1:{port}/logmine.events",)
        for args in (writing, reading):
            refused = run(*args, *flags, "--follow", env={"LOGMINE_KAFKA_PASSWORD": "closesesame"})
            assert refused.returncode == 1
            assert "refused the login" in refused.stderr and "closesesame" not in refused.stderr
        accepted = [run(*args, *flags, env={"LOGMINE_KAFKA_PASSWORD": "opensesame"}) for args in (writing, reading)]
    assert [(done.returncode, len(json_lines(done.stdout))) for done in accepted] == [(0, 0), (0, 12)]


@pytest.mark.parametrize("codec", ["snappy", "lz4"])
def test_a_compressed_topic_names_what_to_install(codec, mock, start):
    writer = confluent_kafka.Producer({"bootstrap.servers": mock.address, "compression.type": codec})
    writer.produce("packed", b" " * 5000 + run(SMALL).stdout.splitlines()[0])
    assert writer.flush(30) == 0
    without_codec = logmine_with("kafka.codec", f"has_{codec}", "lambda: False")
    process = start(f"kafka://{mock.address}/packed", *mock.flags[2:], program=without_codec)
    assert process.wait(60) == 1
    assert f"pip install 'kafka-python[{codec}]'".encode() in process.stderr.read()
