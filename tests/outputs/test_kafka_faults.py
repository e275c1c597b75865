"""What Apache Kafka does and the other test brokers do not: rights, compaction, transactions and topics made anew."""

import json
import random
from contextlib import closing

import pytest
from kafka.record import _crc32c, default_records
from msgspec.structs import replace

import logmine
from logmine.errors import InputError, OutputError
from logmine.inputs.items import Messages
from logmine.inputs.kafka_client import read_settings
from logmine.inputs.topic import TopicReader
from logmine.model.words import without_logins
from logmine.outputs.kafka import KafkaSink
from logmine.run_report import RunReport
from tests.fake_kafka import CORRUPT_MESSAGE, INVALID_RECORD, PRODUCER_RIGHTS, fake_kafka
from tests.helpers import SAMPLES, ids, run, wait_until

LOG = SAMPLES / "stuck-app.log"
EVENTS = list(logmine.parse(LOG))
VALUES = [b"%d" % number for number in range(20)]


@pytest.fixture
def kafka():
    with fake_kafka() as server:
        yield server


def writer(kafka, *options, report=None):
    return closing(KafkaSink(kafka.address, "t", read_settings(options, None), 20, report or RunReport()))


def deliver(sink, events=EVENTS):
    sink.write(events)
    sink.confirm()


def stored(topic):
    return [json.loads(record.value) for record in topic.records()]


class Reader:
    """Reads the topic `t` in this process, and keeps its checkpoint from one reading to the next."""

    def __init__(self, kafka, *options):
        self.url, self.settings = f"kafka://{kafka.address}/t", read_settings(options, None)
        self.offsets, self.topic_ids, self.values, self.warnings = {}, {}, [], []

    def _arrivals(self, follow):
        report = RunReport(lambda kind, text: self.warnings.append(text))
        for arrival in TopicReader(report, self.url, self.settings, self.offsets, self.topic_ids).read(follow, 20):
            if isinstance(arrival, Messages):
                self.values += [each.value for each in arrival.records]
            yield arrival

    def read(self):
        self.values = []
        list(self._arrivals(follow=False))
        return self.values

    def follow(self):
        self._following = self._arrivals(follow=True)
        return closing(self._following)

    def until(self, condition):
        def step():
            next(self._following)
            return condition()

        wait_until(step, 20)


def wait_for_requests(kafka, reader, name, count):
    kafka.requests.clear()
    reader.until(lambda: kafka.requests.count(name) >= count)


@pytest.mark.parametrize("options", [[], ["allow_auto_create_topics=true"], ["api_version=2.8"]])
def test_reading_a_misspelt_topic_does_not_create_it(options, kafka):
    with pytest.raises(InputError, match="the topic does not exist"):
        Reader(kafka, *options).read()
    assert kafka.topics == {}


def test_a_follower_waits_for_a_deleted_topic_and_does_not_bring_it_back(kafka):
    kafka.create("t", 3).partitions[2].write(VALUES[:5])
    reader = Reader(kafka)
    with reader.follow():
        reader.until(lambda: reader.values == VALUES[:5])
        with kafka.lock:
            del kafka.topics["t"]
        wait_for_requests(kafka, reader, "Metadata", 8)
        assert kafka.topics == {}
        kafka.create("t").partitions[0].write(VALUES[5:])
        reader.until(lambda: reader.values == VALUES)


def test_a_writer_creates_its_topic_unless_told_not_to(kafka):
    done = run(LOG, "--kafka", kafka.address, "--kafka-timeout", 1, "--kafka-option", "allow_auto_create_topics=no")
    assert (done.returncode, "not found" in done.stderr, kafka.topics) == (1, True, {})
    with writer(kafka) as sink:
        deliver(sink)
    assert len(stored(kafka.topics["t"])) == len(EVENTS)


@pytest.mark.parametrize(
    ("rights", "policy", "error"),
    [
        ({"Write", "DescribeConfigs"}, "compact", INVALID_RECORD),
        (PRODUCER_RIGHTS, "compact", INVALID_RECORD),
        ({"Write"}, "compact,delete", INVALID_RECORD),
        pytest.param(PRODUCER_RIGHTS, "compact", CORRUPT_MESSAGE, id="before Kafka 2.4"),
    ],
)
def test_a_compacted_topic_is_refused_whatever_the_writers_rights(rights, policy, error, kafka):
    kafka.rights, kafka.missing_key_error = rights, error
    topic = kafka.create("t", 3, policy)
    with writer(kafka, "acks=1") as sink, pytest.raises(OutputError, match="is compacted"):
        deliver(sink)
    assert topic.records() == []


def test_a_topic_that_the_broker_creates_compacted_is_refused(kafka):
    kafka.rights, kafka.default_policy = PRODUCER_RIGHTS, "compact"
    done = run(LOG, "--kafka", kafka.address, "--topic", "t")
    assert (done.returncode, "is compacted" in done.stderr, kafka.topics["t"].records()) == (1, True, [])


def test_the_check_for_compaction_leaves_nothing_in_an_ordinary_topic(kafka):
    kafka.rights, topic = {"Write"}, kafka.create("t", 3)
    with writer(kafka) as sink:
        deliver(sink)
    sent = [(event.app_id.encode(), event.to_json()) for event in EVENTS]
    held = [(record.key, record.value) for record in topic.records()]
    assert sorted(held, key=lambda pair: pair[0]) == sorted(sent, key=lambda pair: pair[0])


def test_a_broker_that_stores_the_probe_holds_a_repeat_beside_its_original(kafka, monkeypatch):
    kafka.rights, topic = {"Write"}, kafka.create("t", 16)
    monkeypatch.setattr(kafka, "_validate", lambda *_: 0)
    with writer(kafka) as sink:
        deliver(sink, EVENTS[:1])
    [partition] = [each for each in topic.partitions if each.batches]
    assert [record.value for record in partition.records()] == [EVENTS[0].to_json()] * 2


def test_a_record_that_is_invalid_for_another_reason_is_not_blamed_on_compaction(kafka, monkeypatch):
    kafka.rights, kafka.invalid_record_reason = PRODUCER_RIGHTS, "it has no schema"
    monkeypatch.setattr(kafka, "_validate", lambda *_: INVALID_RECORD)
    with writer(kafka) as sink, pytest.raises(OutputError, match=r"the broker refused them.*it has no schema"):
        deliver(sink)


def test_a_first_event_that_is_too_large_does_not_hide_compaction(kafka):
    kafka.rights, kafka.max_batch_bytes = {"Write"}, 10_000
    kafka.create("t", policy="compact")
    with writer(kafka) as sink, pytest.raises(OutputError, match="is compacted"):
        deliver(sink, [replace(EVENTS[0], message="x" * 20_000)])


@pytest.mark.parametrize("has_topic_ids", [True, False])
def test_a_writer_goes_on_in_a_topic_that_was_made_anew_with_fewer_partitions(has_topic_ids, kafka):
    kafka.has_topic_ids, old, warnings = has_topic_ids, kafka.create("t", 16), []
    with writer(kafka, report=RunReport(lambda kind, text: warnings.append(kind))) as sink:
        deliver(sink)
        assert any(partition.batches for partition in old.partitions[1:])
        new = kafka.create("t", 1)
        deliver(sink)
    assert set(ids(stored(new))) == {event.id for event in EVENTS}
    assert warnings == ["made anew"]


def test_a_topic_that_was_made_anew_is_checked_for_compaction_again(kafka):
    kafka.rights = PRODUCER_RIGHTS
    kafka.create("t")
    with writer(kafka, "metadata_max_age_ms=100") as sink:
        deliver(sink)
        new = kafka.create("t", policy="compact")
        wait_until(lambda: sink._producer.topic_was_replaced)
        with pytest.raises(OutputError, match="is compacted"):
            deliver(sink)
    assert new.records() == []


@pytest.mark.parametrize("has_topic_ids", [True, False])
@pytest.mark.parametrize("partitions", [1, 3])
@pytest.mark.parametrize("moment", ["right after a fetch", "while it is idle"])
def test_a_follower_reads_a_topic_that_was_made_anew_at_once(moment, partitions, has_topic_ids, kafka):
    """Right after a fetch the client still has a leader epoch, and the broker answers that the log was truncated."""

    def make_anew():
        with kafka.lock:
            kafka.create("t").partitions[0].write(VALUES[15:])

    kafka.has_topic_ids = has_topic_ids
    kafka.create("t", partitions).partitions[0].write(VALUES[:15])
    if moment == "right after a fetch":
        kafka.after_fetch = make_anew
    reader = Reader(kafka)
    with reader.follow():
        if moment == "while it is idle":
            reader.until(lambda: reader.values)
            wait_for_requests(kafka, reader, "Fetch", 15)
            make_anew()
        reader.until(lambda: reader.values == VALUES)
    assert len(reader.warnings) == 1


def test_a_resumed_reader_starts_over_in_a_longer_topic_that_was_made_anew(kafka):
    reader = Reader(kafka)
    for count in (5, 20):
        kafka.create("t").partitions[0].write(VALUES[:count])
        assert reader.read() == VALUES[:count]
    assert ["made anew" in each for each in reader.warnings] == [True]


def test_a_follower_goes_back_to_where_the_log_was_cut(kafka):
    [partition] = kafka.create("t").partitions
    partition.write(VALUES[:10])

    def cut():
        partition.elect_unclean_leader(end=4)
        partition.write(VALUES[10:])

    kafka.after_fetch, reader = cut, Reader(kafka)
    with reader.follow():
        reader.until(lambda: reader.values == VALUES)
    assert ["reading again from offset 4" in each for each in reader.warnings] == [True]


def test_a_follower_outlasts_a_partition_without_a_leader(kafka):
    offline, other = kafka.create("t", 2).partitions
    offline.leader = -1
    other.write(VALUES)
    reader = Reader(kafka)
    with reader.follow():
        wait_for_requests(kafka, reader, "ListOffsets", 2)
        offline.leader = 1
        reader.until(lambda: reader.values == VALUES)


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_a_wrong_password_is_named_though_the_broker_hangs_up_at_once(mechanism, kafka):
    options = ["security_protocol=SASL_PLAINTEXT", f"sasl_mechanism={mechanism}"]
    options += ["sasl_plain_username=ops", "sasl_plain_password=closesesame"]
    with writer(kafka, *options) as sink, pytest.raises(OutputError, match=r"refused the login.*Invalid username"):
        deliver(sink)
    with pytest.raises(InputError, match=r"refused the login.*Invalid username"):
        Reader(kafka, *options).read()


@pytest.mark.parametrize("rights", [set(), {"Read"}, {"Read", "DescribeConfigs"}])
def test_a_writer_without_write_ends_at_once(rights, kafka):
    kafka.rights = rights
    kafka.create("t")
    with writer(kafka) as sink, pytest.raises(OutputError, match="lacks the Write permission"):
        deliver(sink)


@pytest.mark.parametrize("rights", [set(), PRODUCER_RIGHTS])
def test_a_reader_needs_read_and_no_more(rights, kafka):
    kafka.create("t").partitions[0].write(VALUES)
    kafka.rights = rights
    with pytest.raises(InputError, match="lacks the Read permission"):
        Reader(kafka).read()
    kafka.rights = {"Read"}
    assert Reader(kafka).read() == VALUES


def test_aborted_transactions_are_not_read_unless_asked_for(kafka):
    [partition] = kafka.create("t").partitions
    for start, outcome in ((0, "commit"), (5, "abort"), (10, "commit"), (15, "abort")):
        partition.transaction(VALUES[start : start + 5], outcome)
    assert Reader(kafka).read() == VALUES[:5] + VALUES[10:15]
    assert Reader(kafka, "isolation.level=read_uncommitted").read() == VALUES


def test_aborted_records_that_expire_do_not_count_as_lost(kafka):
    [partition] = kafka.create("t").partitions
    partition.transaction(VALUES[:5], "commit")
    partition.transaction(VALUES[5:10], "abort")
    reader = Reader(kafka)
    assert reader.read() == VALUES[:5]
    partition.start = partition.end
    partition.write(VALUES[10:])
    assert (reader.read(), reader.warnings) == (VALUES[10:], [])


def test_an_open_transaction_that_hides_later_events_is_named(kafka):
    [partition] = kafka.create("t").partitions
    partition.write(VALUES[:5])
    partition.transaction(VALUES[5:10], "open")
    partition.write(VALUES[10:])
    reader = Reader(kafka)
    assert reader.read() == VALUES[:5]
    assert ["still open at offset 5" in each for each in reader.warnings] == [True]


def test_a_consumers_setting_does_not_trouble_a_writer(kafka):
    with writer(kafka, "isolation_level=read_committed", "fetch_max_bytes=100000") as sink:
        deliver(sink)
    assert len(kafka.topics["t"].records()) == len(EVENTS)


def test_an_unreadable_message_is_named_by_its_offset(kafka):
    kafka.create("t").partitions[0].write([EVENTS[0].to_json(), b"foreign"])
    assert f"kafka://{kafka.address}/t[0]@1: " in run(f"kafka://{kafka.address}/t").stderr


@pytest.mark.parametrize(
    "text",
    [
        "kafka://host:9092/topic[0]@5",
        "warning: kafka://a:9092,[::1]:9093/logmine.events[12]@500: this is not JSON",
        "kube://admin@prod",
        "'kube://system:admin@prod': forbidden",
        "kube://arn:aws:eks:eu-1:1:cluster/x",
        "kube://arn:aws:iam::1:user/jo@example.com",
    ],
)
def test_what_only_looks_like_a_login_is_not_masked(text):
    assert without_logins(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "kafka://ops:sesame@host:9092/topic",
        "kafka://ops:sesame@host:9092/topic[0]@5",
        "kafka://ops:12/sesame[0]@10.0.0.1:9092/topic",
        "kafka://ops:12/sesame[0]@5@host/topic",
        "http://ops:12/sesame[0]@5",
        "kafka://host:9092/topic[0]@5 and http://ops:sesame@host",
        "kube://prod ops:sesame@host",
        "kube://https://ops:sesame@host",
        "kube://ops:sesame@host:6443",
    ],
)
def test_a_password_is_masked_wherever_it_is(text):
    assert "sesame" not in without_logins(text) and "ops:***@" in without_logins(text)


def test_checksums_are_computed_in_c_without_an_extra():
    data = bytearray(random.Random(1).randbytes(5000))
    assert default_records.calc_crc32c(memoryview(data)) == _crc32c.crc(data)
    assert default_records.calc_crc32c.__module__ == "logmine.inputs.kafka_patches"
