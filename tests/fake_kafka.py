"""A broker on loopback that answers as the source of Apache Kafka 3.8 does, where the other test brokers cannot.

It has ACLs, topic ids, leader epochs, transactions and Kafka's checks of a record. It speaks through kafka-python's
message classes, so it shows nothing about the encoding.
"""

import socket
import socketserver
import struct
import threading
import time
import uuid
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from kafka.protocol import admin, consumer, metadata, producer, sasl
from kafka.record import MemoryRecords
from kafka.record.default_records import DefaultRecordBatchBuilder

OUT_OF_RANGE, CORRUPT_MESSAGE, UNKNOWN_TOPIC, TOO_LARGE, TOPIC_DENIED, CLUSTER_DENIED = 1, 2, 3, 10, 29, 31
INVALID_TIMESTAMP, UNSUPPORTED_VERSION, LOGIN_FAILED, INVALID_RECORD = 32, 35, 58, 87
PRODUCER_RIGHTS = {"Write", "Describe", "Create"}
_READ_COMMITTED, _EARLIEST = 1, -2

# For each API key: its module, its name, and the newest version that is served.
_APIS = {
    0: (producer, "Produce", 9),
    1: (consumer, "Fetch", 12),
    2: (consumer, "ListOffsets", 7),
    3: (metadata, "Metadata", 12),
    17: (sasl, "SaslHandshake", 1),
    18: (metadata, "ApiVersions", 3),
    22: (producer, "InitProducerId", 4),
    23: (consumer, "OffsetForLeaderEpoch", 4),
    32: (admin, "DescribeConfigs", 4),
    36: (sasl, "SaslAuthenticate", 2),
}


class _MarkerBuilder(DefaultRecordBatchBuilder):
    def _get_attributes(self, include_compression_type=True):
        return self.TRANSACTIONAL_MASK | self.CONTROL_MASK


def _batch(records, producer_id=-1, builder=DefaultRecordBatchBuilder):
    batch = builder(2, 0, producer_id >= 0, producer_id, 0, 0, 1 << 20)
    for offset, (key, value) in enumerate(records):
        batch.append(offset, None, key, value, [])
    return bytes(batch.build())


@dataclass
class Partition:
    # The first offset, leader epoch and bytes of each batch.
    batches: list = field(default_factory=list)
    start: int = 0
    end: int = 0
    epoch: int = 0
    leader: int = 1
    aborted: list = field(default_factory=list)
    open_at: int | None = None

    def append(self, data):
        base = self.end
        self.batches.append((base, self.epoch, struct.pack(">q4si", base, data[8:12], self.epoch) + data[16:]))
        self.end += int.from_bytes(data[23:27]) + 1
        return base

    def write(self, values):
        for value in values:
            self.append(_batch([(None, value)]))

    def transaction(self, values, outcome):
        first = self.append(_batch([(None, value) for value in values], producer_id=7))
        if outcome == "open":
            self.open_at = first
            return
        marker = struct.pack(">hh", 0, outcome == "commit"), bytes(6)
        last = self.append(_batch([marker], producer_id=7, builder=_MarkerBuilder))
        if outcome == "abort":
            self.aborted.append((first, last))

    def elect_unclean_leader(self, end):
        self.batches = [batch for batch in self.batches if batch[0] < end]
        self.end, self.epoch = end, self.epoch + 1

    def visible_end(self, isolation_level):
        return self.open_at if isolation_level == _READ_COMMITTED and self.open_at is not None else self.end

    def end_of_epoch(self, epoch):
        return next((base for base, later, _ in self.batches if later > epoch), self.end)

    def records(self):
        return [record for _, _, data in self.batches for record in MemoryRecords(data).next_batch()]


@dataclass
class Topic:
    partitions: list
    policy: str
    id: uuid.UUID = field(default_factory=uuid.uuid4)

    def records(self):
        return [record for partition in self.partitions for record in partition.records()]


class FakeKafka(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.lock = threading.RLock()
        self.topics = {}
        self.rights = {*PRODUCER_RIGHTS, "Read", "DescribeConfigs"}
        self.default_policy = "delete"
        self.max_batch_bytes = 1 << 20
        self.missing_key_error = INVALID_RECORD
        self.invalid_record_reason = "Compacted topic cannot accept message without key"
        self.has_topic_ids = True
        self.requests = []
        # Called once, right after the next fetch that finds records.
        self.after_fetch = None

    def create(self, name, partitions=1, policy=None):
        self.topics[name] = Topic([Partition() for _ in range(partitions)], policy or self.default_policy)
        return self.topics[name]

    def _find(self, name, number, right):
        """An error code, and the partition if there is no error."""
        if not self._may(right):
            return TOPIC_DENIED, None
        if name not in self.topics or number >= len(self.topics[name].partitions):
            return UNKNOWN_TOPIC, None
        return 0, self.topics[name].partitions[number]

    def _may(self, right):
        return right in self.rights or (right == "Describe" and bool(self.rights & {"Read", "Write"}))

    def ApiVersions(self, request):
        keys = [{"api_key": key, "min_version": 0, "max_version": newest} for key, (_, _, newest) in _APIS.items()]
        return {"error_code": UNSUPPORTED_VERSION if request.API_VERSION > 3 else 0, "api_keys": keys}

    def SaslHandshake(self, request):
        return {"mechanisms": ["PLAIN", "SCRAM-SHA-512"]}

    def SaslAuthenticate(self, request):
        return {"error_code": LOGIN_FAILED, "error_message": "Authentication failed: Invalid username or password"}

    def InitProducerId(self, request):
        return {"error_code": 0 if self._may("Write") else CLUSTER_DENIED, "producer_id": 1, "producer_epoch": 0}

    def Metadata(self, request):
        names = list(self.topics) if request.topics is None else [each.name for each in request.topics]
        topics = [self._describe(name, request.allow_auto_topic_creation) for name in names]
        broker = {"node_id": 1, "host": "127.0.0.1", "port": self.server_address[1]}
        return {"brokers": [broker], "cluster_id": "fake", "controller_id": 1, "topics": topics}

    def _describe(self, name, may_create):
        error, _ = self._find(name, 0, "Describe")
        if error == UNKNOWN_TOPIC and may_create:
            if self._may("Create"):
                # The topic is made in the background, so this reply does not hold it yet.
                self.create(name)
            else:
                error = TOPIC_DENIED
        if error:
            return {"error_code": error, "name": name}
        topic = self.topics[name]
        partitions = [
            {"partition_index": number, "leader_id": each.leader, "leader_epoch": each.epoch, "replica_nodes": [1]}
            for number, each in enumerate(topic.partitions)
        ]
        return {"name": name, "topic_id": topic.id if self.has_topic_ids else None, "partitions": partitions}

    def DescribeConfigs(self, request):
        [resource] = request.resources
        error, _ = self._find(resource.resource_name, 0, "DescribeConfigs")
        configs = [] if error else [{"name": "cleanup.policy", "value": self.topics[resource.resource_name].policy}]
        result = {"error_code": error, "resource_type": 2, "resource_name": resource.resource_name, "configs": configs}
        return {"results": [result]}

    def Produce(self, request):
        [topic] = request.topic_data
        results = [self._append(topic.name, each.index, bytes(each.records)) for each in topic.partition_data]
        return {"responses": [{"name": topic.name, "partition_responses": results}]}

    def _append(self, name, number, data):
        error, partition = self._find(name, number, "Write")
        error = error or self._validate(self.topics[name], data)
        result = {"index": number, "error_code": error, "base_offset": -1 if error else partition.append(data)}
        if error == INVALID_RECORD:
            result["record_errors"] = [{"batch_index": 0, "batch_index_error_message": self.invalid_record_reason}]
        return result

    def _validate(self, topic, data):
        """In the order of Kafka's UnifiedLog and LogValidator."""
        batch = MemoryRecords(data).next_batch()
        if len(data) > self.max_batch_bytes:
            return TOO_LARGE
        assert batch.validate_crc()
        errors = set()
        for record in batch:
            if "compact" in topic.policy and record.key is None:
                errors.add(self.missing_key_error)
            elif batch.timestamp_type == batch.LOG_APPEND_TIME:
                errors.add(INVALID_TIMESTAMP)
        return INVALID_TIMESTAMP if INVALID_TIMESTAMP in errors else max(errors, default=0)

    def ListOffsets(self, request):
        [topic], results = request.topics, []
        for asked in topic.partitions:
            error, partition = self._find(topic.name, asked.partition_index, "Describe")
            results.append({"partition_index": asked.partition_index, "error_code": error, "offset": -1})
            if partition:
                end = partition.visible_end(request.isolation_level)
                results[-1]["offset"] = partition.start if asked.timestamp == _EARLIEST else end
        return {"topics": [{"name": topic.name, "partitions": results}]}

    def OffsetForLeaderEpoch(self, request):
        [topic], results = request.topics, []
        for asked in topic.partitions:
            error, partition = self._find(topic.topic, asked.partition, "Describe")
            results.append({"partition": asked.partition, "error_code": error, "leader_epoch": -1, "end_offset": -1})
            if partition and asked.leader_epoch <= partition.epoch:
                results[-1] |= {
                    "leader_epoch": asked.leader_epoch,
                    "end_offset": partition.end_of_epoch(asked.leader_epoch),
                }
        return {"topics": [{"topic": topic.topic, "partitions": results}]}

    def Fetch(self, request):
        [topic] = request.topics
        results = [self._read(topic.topic, asked, request.isolation_level) for asked in topic.partitions]
        if self.after_fetch and any(result["records"] for result in results):
            self.after_fetch()
            self.after_fetch = None
        return {"responses": [{"topic": topic.topic, "partitions": results}]}

    def _read(self, name, asked, isolation_level):
        error, partition = self._find(name, asked.partition, "Read")
        result, offset = {"partition_index": asked.partition, "error_code": error, "records": b""}, asked.fetch_offset
        if error:
            return result
        epoch = asked.last_fetched_epoch
        if epoch >= 0 and (end := partition.end_of_epoch(epoch)) < offset:
            return result | {"diverging_epoch": {"epoch": epoch, "end_offset": end}}
        if not partition.start <= offset <= partition.end:
            return result | {"error_code": OUT_OF_RANGE}
        end = partition.visible_end(isolation_level)
        records = b"".join(data for base, _, data in partition.batches if offset <= base < end)
        aborted = [{"producer_id": 7, "first_offset": first} for first, last in partition.aborted if last >= offset]
        return result | {"high_watermark": partition.end, "records": records, "aborted_transactions": aborted}


def _message(kind, fields):
    """A message or one of its structs, from dicts. A field that is not given has its default."""
    values = {}
    for spec in kind._struct._fields:
        if spec.name not in fields:
            continue
        value = fields[spec.name]
        if isinstance(value, dict):
            value = _message(getattr(kind, spec.type_str), value)
        elif isinstance(value, list):
            value = [_message(getattr(kind, spec.type_str), each) if isinstance(each, dict) else each for each in value]
        values[spec.name] = value
    return kind(**values)


class _Connection(socketserver.StreamRequestHandler):
    def handle(self):
        with suppress(OSError):
            while size := int.from_bytes(self.rfile.read(4)):
                name, reply = self._answer(self.rfile.read(size))
                if name == "SaslAuthenticate":
                    # Kafka hangs up right after a refusal. Corked, the reply and the hang-up always arrive together.
                    self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
                    self.request.sendall(reply)
                    return
                if name == "Fetch":
                    time.sleep(0.02)
                self.request.sendall(reply)

    def _answer(self, data):
        key, version, correlation_id = struct.unpack(">hhi", data[:8])
        module, name, newest = _APIS[key]
        request = getattr(module, f"{name}Request").decode(data, version=version, header=True)
        with self.server.lock:
            response = _message(getattr(module, f"{name}Response"), getattr(self.server, name)(request))
            self.server.requests.append(name)
        response.API_VERSION = version if version <= newest else 0
        response.with_header(correlation_id)
        return name, response.encode(header=True, framed=True)


@contextmanager
def fake_kafka():
    with FakeKafka() as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
