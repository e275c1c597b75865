"""What brokers do that would lose events in silence, or hide its cause."""

import signal
import ssl
import sys

import pytest
import trustme
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from logmine.errors import SettingError
from logmine.inputs.kafka_client import read_settings
from tests.brokers import free_port, read_topic
from tests.helpers import SAMPLES, run, wait_until, whole_lines

LOG = SAMPLES / "stuck-app.log"
INVALID_RECORD = 87


def test_a_compacted_topic_is_refused(broker, topic):
    admin = AdminClient({"bootstrap.servers": broker})
    admin.create_topics([NewTopic(topic, 1, 1, config={"cleanup.policy": "compact"})])[topic].result()
    done = run(LOG, "--kafka", broker, "--topic", topic)
    assert (done.returncode, "is compacted" in done.stderr, read_topic(broker, topic)) == (1, True, [])


def test_a_refused_record_ends_the_run(mock):
    mock.fail_next_writes(*[INVALID_RECORD] * 1000)
    done = run(LOG, *mock.flags, "--kafka-timeout", 60)
    assert (done.returncode, "InvalidRecord" in done.stderr, "no progress" in done.stderr) == (1, True, False)


def test_retention_that_overtakes_a_reader_is_an_error(mock, start, tmp_path):
    producer, event = Producer({"bootstrap.servers": mock.address}), run(LOG).stdout.splitlines()[0]

    def send(count):
        for _ in range(count):
            producer.produce("t", event, partition=0)
        producer.flush()

    send(1)
    flags = ("--kafka-option", "api_version=2.3", "-o", tmp_path / "events")
    process = start("--follow", f"kafka://{mock.address}/t", *flags)
    wait_until(lambda: whole_lines(tmp_path / "events"))
    process.send_signal(signal.SIGSTOP)
    send(15_000)
    process.send_signal(signal.SIGCONT)
    wait_until(lambda: len(whole_lines(tmp_path / "events")) > 3000)
    process.terminate()
    assert b"deleted before they were read" in process.stderr.read() and process.wait() == 1


def test_an_advertised_listener_that_cannot_be_reached_is_named(mock):
    mock.advertise(port := free_port())
    assert f"advertises 127.0.0.1:{port}" in run(LOG, *mock.flags, "--kafka-timeout", 6).stderr


def test_a_list_of_revoked_certificates_is_loaded(tmp_path):
    trustme.CA().cert_pem.write_to_path(tmp_path / "crl.pem")
    settings = read_settings(["security_protocol=SSL", f"ssl_crlfile={tmp_path}/crl.pem"], None)
    assert settings["ssl_context"].verify_flags & ssl.VERIFY_CRL_CHECK_LEAF


def test_a_missing_package_for_kerberos_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "gssapi", None)
    with pytest.raises(SettingError, match="pip install gssapi"):
        read_settings(["security_protocol=SASL_PLAINTEXT", "sasl_mechanism=GSSAPI"], None)
