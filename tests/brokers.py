"""Stand-ins for Apache Kafka on loopback, and an independent client to read them back with."""

import asyncio
import ctypes
import importlib.resources
import socket
import ssl
import struct
import subprocess
import threading
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import confluent_kafka

from tests.helpers import wait_until


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def noida(directory):
    """The address of a broker that keeps all that it is sent."""
    port, program = free_port(), importlib.resources.files("noida_db") / "noida-db"
    flags = ("--only", "kafka", "--host", "127.0.0.1", "--kafka-port", port, "--data-dir", directory)
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([str(program), "start", *map(str, flags)], **quiet) as process:
        try:
            wait_until(lambda: _is_listening(port))
            yield f"127.0.0.1:{port}"
        finally:
            process.kill()


class MockCluster:
    """librdkafka's mock broker, which can be told to fail. It keeps 5 MB a partition."""

    _PRODUCE = 0

    def __init__(self):
        package = Path(confluent_kafka.__file__).parent
        found = [*package.parent.glob("confluent_kafka.libs/librdkafka*"), *package.glob(".dylibs/librdkafka*")]
        self._library = library = ctypes.CDLL(str(found[0]))
        library.rd_kafka_new.restype = library.rd_kafka_mock_cluster_new.restype = ctypes.c_void_p
        library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
        complaint = ctypes.create_string_buffer(256)
        self._client = ctypes.c_void_p(library.rd_kafka_new(0, None, complaint, ctypes.c_size_t(len(complaint))))
        self._cluster = ctypes.c_void_p(library.rd_kafka_mock_cluster_new(self._client, 1))
        self.address = self._call("cluster_bootstraps").decode()
        self.flags = ("--kafka", self.address, "--kafka-option", "api_version=2.3")

    def _call(self, name, *args):
        return getattr(self._library, f"rd_kafka_mock_{name}")(self._cluster, *args)

    def set_up(self, up):
        self._call("broker_set_up" if up else "broker_set_down", 1)

    def delay_answers(self, milliseconds):
        self._call("broker_set_rtt", 1, milliseconds)

    def fail_next_writes(self, *codes):
        array = (ctypes.c_int * len(codes))(*codes)
        self._call("push_request_errors_array", self._PRODUCE, ctypes.c_size_t(len(codes)), array)

    def advertise(self, port):
        self._call("broker_set_host_port", 1, b"127.0.0.1", port)

    def close(self):
        self._call("cluster_destroy")
        self._library.rd_kafka_destroy(self._client)


def read_topic(address, topic="logmine.events"):
    """Every message that the topic holds now, each partition's in order."""
    settings = {"bootstrap.servers": address, "group.id": "test", "enable.auto.commit": False, "log_level": 0}
    settings |= {"enable.partition.eof": True, "fetch.wait.max.ms": 10}
    with closing(confluent_kafka.Consumer(settings)) as consumer:
        unfinished = set(consumer.list_topics(topic, timeout=30).topics[topic].partitions)
        start = confluent_kafka.OFFSET_BEGINNING
        consumer.assign([confluent_kafka.TopicPartition(topic, number, start) for number in unfinished])
        messages = []
        while unfinished:
            message = consumer.poll(30)
            if message.error():
                assert message.error().code() == confluent_kafka.KafkaError._PARTITION_EOF, message.error()
                unfinished.discard(message.partition())
            else:
                messages.append(message)
        return messages


_SASL_HANDSHAKE, _SASL_AUTHENTICATE, _API_VERSIONS, _LOGIN_FAILED = 17, 36, 18, 58


async def _frame(reader):
    return await reader.readexactly(int.from_bytes(await reader.readexactly(4)))


def _framed(data):
    return len(data).to_bytes(4) + data


async def _log_in(client, broker, password):
    """Plays a broker's part of SASL PLAIN, in the protocol of Kafka 2.3, and says whether the password was right."""
    while True:
        request = await _frame(client[0])
        key, version, serial = int.from_bytes(request[:2]), int.from_bytes(request[2:4]), request[4:8]
        if key == _SASL_HANDSHAKE:
            client[1].write(_framed(serial + struct.pack(">hih", 0, 1, 5) + b"PLAIN"))
        elif key == _SASL_AUTHENTICATE:
            right, said = request.endswith(b"\0" + password), b"Invalid username or password"
            outcome = struct.pack(">hh", 0, -1) if right else struct.pack(">hh", _LOGIN_FAILED, len(said)) + said
            client[1].write(_framed(serial + outcome + bytes(4 + 8 * (version > 0))))
            return right
        else:
            assert key == _API_VERSIONS
            broker[1].write(_framed(request))
            reply = await _frame(broker[0])
            login = struct.pack(">6h", _SASL_HANDSHAKE, 0, 1, _SASL_AUTHENTICATE, 0, 1)
            count = int.from_bytes(reply[6:10]) + 2
            client[1].write(_framed(reply[:6] + count.to_bytes(4) + login + reply[10:]))


@contextmanager
def proxy(address, certificate=None, password=None):
    """The port of a proxy in front of `address` that ends TLS, asks for a login, or both."""
    context = certificate and ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    if certificate:
        certificate.configure_cert(context)

    async def copy(reader, writer):
        with closing(writer), suppress(OSError):
            while data := await reader.read(1 << 16):
                writer.write(data)

    async def relay(client_reader, client_writer):
        broker_reader, broker_writer = await asyncio.open_connection(*address.split(":"))
        with closing(client_writer), closing(broker_writer), suppress(OSError, EOFError):
            if not password or await _log_in((client_reader, client_writer), (broker_reader, broker_writer), password):
                await asyncio.gather(copy(client_reader, broker_writer), copy(broker_reader, client_writer))

    with asyncio.Runner() as runner:
        server, stop = runner.run(asyncio.start_server(relay, "127.0.0.1", 0, ssl=context)), asyncio.Event()
        thread = threading.Thread(target=runner.run, args=[stop.wait()])
        thread.start()
        try:
            yield server.sockets[0].getsockname()[1]
        finally:
            runner.get_loop().call_soon_threadsafe(stop.set)
            thread.join()
            server.close()
