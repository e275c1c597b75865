"""A kafka-python producer that keeps order. It uses kafka-python's private parts."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from kafka import KafkaProducer, TopicPartition, errors
from kafka.partitioner import murmur2

from logmine.inputs.kafka_patches import network_client
from logmine.outputs.kafka_compaction import is_compacted

Headers = list[tuple[str, bytes]]


class OrderedProducer:
    """Stops at its first failed record. kafka-python would go on to the next batch, which would overtake the resend."""

    def __init__(self, settings: Mapping[str, Any], topic: str) -> None:
        self.failure: Exception | None = None
        self.topic_was_replaced = False
        self._topic = topic
        self._topic_id = None
        self._partition_count = 0
        self._producer = KafkaProducer(**settings, kafka_client=network_client)
        self._cluster = self._producer._metadata
        self._sender = self._producer._sender
        # One batch of a partition at a time. Left alone, this holds only with idempotence.
        self._sender.config["guarantee_message_order"] = True
        self._cluster.add_listener(self._watch_topic)

    def check_compaction(self, value: bytes, key: bytes | None, headers: Headers) -> Any:
        """A future of whether the topic is compacted. The record is the next one that will be sent."""
        numbers = sorted(self._producer.partitions_for(self._topic))
        # Kafka's default partitioner, so that a repeat of the record stays in order with its app.
        number = numbers[(murmur2(key or b"") & 0x7FFFFFFF) % len(numbers)]
        manager = self._sender._client._manager
        future = manager.call_soon(is_compacted, manager, TopicPartition(self._topic, number), value, headers)
        return future.add_errback(lambda _: self._cluster.request_update())

    def send(self, value: bytes, key: bytes | None, headers: Headers) -> Any:
        """The record's future. With no timestamp given, it gets the present one, and retention counts from now."""
        try:
            return self._producer.send(self._topic, value, key, headers).add_errback(self._stop)
        except (ValueError, TypeError):
            # kafka-python's partitioner raises these if the topic is deleted during the call.
            if self._cluster.partitions_for_topic(self._topic):
                raise
            raise errors.UnknownTopicOrPartitionError(self._topic) from None

    def brokers(self) -> list[Any]:
        return list(self._cluster.brokers())

    def close(self) -> None:
        # close() raises while records are pending, and leaves the producer running.
        self._sender.force_close()
        self._sender.join(2)
        with suppress(errors.KafkaError):
            self._producer.close(0)
        self._producer._closed = True

    def _watch_topic(self, cluster: Any) -> None:
        """Stops if the topic was made anew: records would wait for ever for a partition that it no longer has."""
        numbers, topic_id = cluster.partitions_for_topic(self._topic), cluster.topic_id(self._topic)
        if not numbers:
            return
        has_new_id = self._topic_id and topic_id and topic_id != self._topic_id
        if has_new_id or len(numbers) < self._partition_count:
            self.topic_was_replaced = True
            self._stop(errors.StaleMetadata("the topic was made anew"))
        self._topic_id, self._partition_count = topic_id or self._topic_id, len(numbers)

    def _stop(self, error: Exception) -> None:
        # The sender's thread calls this before it takes the next batch. Later errors only say that it has stopped.
        if self.failure is None:
            self.failure = _unwrapped(error)
            self._sender.force_close()


def _unwrapped(error: Exception) -> Exception:
    """kafka-python gives a refused request for a producer id as a plain KafkaError, with the cause in its text."""
    if type(error) is errors.KafkaError and errors.ClusterAuthorizationFailedError.__name__ in str(error):
        error = errors.ClusterAuthorizationFailedError()
    return error
