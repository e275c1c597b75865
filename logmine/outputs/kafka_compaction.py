"""Finds out whether a topic is compacted, with no more than the right to write to it."""

from typing import Any

from kafka import TopicPartition, errors
from kafka.admin import ConfigResourceType
from kafka.protocol.admin import DescribeConfigsRequest
from kafka.protocol.metadata import ApiVersionsRequest
from kafka.protocol.producer import ProduceRequest
from kafka.record.default_records import DefaultRecordBatchBuilder

# Kafka's answers to a record without a key on a compacted topic: from 2.4, and before.
_KEY_REQUIRED = (errors.InvalidRecordError, errors.CorruptRecordError)


async def is_compacted(manager: Any, partition: TopicPartition, value: bytes, headers: list[tuple[str, bytes]]) -> bool:
    """Reads the topic's cleanup.policy, or probes the topic with the given record if the broker will not tell."""
    leader = manager.cluster.leader_for_partition(partition)
    if leader is None or leader < 0:
        raise errors.LeaderNotAvailableError(partition.topic)
    versions = await manager.send(ApiVersionsRequest(version=0), leader)
    if not any(each.api_key == DescribeConfigsRequest.API_KEY for each in versions.api_keys):
        # This is not Apache Kafka, so a probe would tell nothing.
        return False
    resource = DescribeConfigsRequest.DescribeConfigsResource(
        resource_type=ConfigResourceType.TOPIC, resource_name=partition.topic, configuration_keys=["cleanup.policy"]
    )
    response = await manager.send(DescribeConfigsRequest(resources=[resource]), leader)
    [result] = response.results
    if not result.error_code:
        return any(each.name == "cleanup.policy" and "compact" in (each.value or "") for each in result.configs)
    error = errors.for_code(result.error_code)
    if issubclass(error, errors.RetriableError):
        raise error(partition.topic)
    return await _requires_keys(manager, leader, partition, _probe(value, headers))


class _ProbeBuilder(DefaultRecordBatchBuilder):  # type: ignore[misc]
    def _get_attributes(self, include_compression_type: bool = True) -> int:
        return int(self.TIMESTAMP_TYPE_MASK)


def _probe(value: bytes, headers: list[tuple[str, bytes]]) -> bytes:
    """A batch that Kafka always refuses, and whose refusal shows whether the topic is compacted.

    Its record has no key, and it is marked LogAppendTime, which only a broker may do. Kafka's LogValidator checks the
    key first, and only on a compacted topic. The record is a real event, so a broker that does store it holds a repeat.
    """
    builder = _ProbeBuilder(
        magic=2,
        compression_type=0,
        is_transactional=False,
        producer_id=-1,
        producer_epoch=-1,
        base_sequence=-1,
        batch_size=0,
    )
    builder.append(0, timestamp=None, key=None, value=value, headers=headers)
    return bytes(builder.build())


async def _requires_keys(manager: Any, leader: int, partition: TopicPartition, probe: bytes) -> bool:
    data = ProduceRequest.TopicProduceData.PartitionProduceData(index=partition.partition, records=probe)
    request = ProduceRequest(
        transactional_id=None,
        acks=1,
        timeout_ms=manager.config["request_timeout_ms"],
        topic_data=[ProduceRequest.TopicProduceData(name=partition.topic, partition_data=[data])],
        max_version=9,
    )
    response = await manager.send(request, leader)
    result = response.responses[0].partition_responses[0]
    error = errors.for_code(result.error_code)
    if error in (errors.InvalidTimestampError, errors.NoError):
        return False
    # From 2.4 the broker says what is wrong with the record, which a plugin may refuse for a reason of its own.
    reason = " ".join(each.batch_index_error_message or "" for each in result.record_errors)
    if error in _KEY_REQUIRED and (not reason or "compact" in reason.lower()):
        return True
    raise error(reason or partition.topic)
