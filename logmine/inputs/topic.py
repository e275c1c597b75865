"""Reading logmine's events back from a Kafka topic, with no consumer group and no commits."""

import time
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

from logmine.decoding.decoder import Decoder
from logmine.errors import InputError, SettingError
from logmine.events import Event
from logmine.inputs.progress import POLL_SECONDS, Batches
from logmine.kafka_client import Diagnostics, brokers_of, checked_topic

_BUFFERED_RECORDS = 2_000
_CONNECT_MS = 3_000


class TopicReader:
    def __init__(
        self,
        decoder: Decoder,
        url: str,
        settings: Mapping[str, Any],
        timeout: float | None,
        offsets: dict[str, dict[int, int]],
    ) -> None:
        brokers, _, topic = url.removeprefix("kafka://").partition("/")
        self._brokers = brokers_of(brokers)
        if not topic:
            raise SettingError("a topic is given as kafka://HOST:PORT/TOPIC")
        self._topic = checked_topic(topic)
        self._decoder = decoder
        self._name = url
        self._settings = settings
        self._timeout = timeout
        self._offsets = offsets.setdefault(url, {})
        self._diagnostics = Diagnostics(settings)
        self._heard_at = time.monotonic()

    def read(self, follow: bool) -> Batches:
        from kafka import KafkaConsumer
        from kafka.errors import KafkaConfigurationError, KafkaError, KafkaTimeoutError

        own = {"bootstrap_timeout_ms": _CONNECT_MS, "fetch_max_bytes": 8 << 20, "fetch_max_wait_ms": 100}
        own |= {"reconnect_backoff_max_ms": 1000, "max_poll_records": _BUFFERED_RECORDS}
        given = {key: value for key, value in self._settings.items() if key in KafkaConsumer.DEFAULT_CONFIG}
        self._heard_at = time.monotonic()
        while True:
            consumer = None
            try:
                consumer = KafkaConsumer(
                    bootstrap_servers=self._brokers,
                    enable_auto_commit=False,
                    auto_offset_reset="earliest",
                    allow_auto_create_topics=False,
                    **(own | given),
                )
                yield from self._consume(consumer, follow)
                return
            except KafkaConfigurationError as error:
                raise SettingError(self._diagnostics.cause(error)) from None
            except KafkaError as error:
                if not isinstance(error, KafkaTimeoutError) and "Connection" not in type(error).__name__:
                    raise InputError(f"{self._name}: {self._diagnostics.cause(error)}") from None
                self._check_patience(error)
                self._decoder.report.warn("topic", f"{self._name}: {self._diagnostics.cause(error)}; trying again", 1)
                yield POLL_SECONDS
            finally:
                if consumer:
                    consumer.close(autocommit=False, timeout_ms=_CONNECT_MS)

    def _check_patience(self, error: Exception | None = None) -> None:
        if self._timeout is not None and time.monotonic() - self._heard_at > self._timeout:
            raise InputError(f"{self._name}: no progress for {self._timeout:g} s: {self._diagnostics.cause(error)}")

    def _consume(self, consumer: Any, follow: bool) -> Batches:
        from kafka import TopicPartition

        while not (numbers := consumer.partitions_for_topic(self._topic)):
            if not follow:
                raise InputError(f"{self._name}: the topic does not exist")
            time.sleep(POLL_SECONDS)
            yield POLL_SECONDS
        partitions = [TopicPartition(self._topic, number) for number in sorted(numbers)]
        consumer.assign(partitions)
        ends = consumer.end_offsets(partitions, timeout_ms=10 * _CONNECT_MS)
        for partition, first in consumer.beginning_offsets(partitions, timeout_ms=10 * _CONNECT_MS).items():
            consumer.seek(partition, max(first, self._offsets.get(partition.partition, 0)))
        buffers: dict[Any, deque[Any]] = {partition: deque() for partition in partitions}
        behind = set(partitions)
        while follow or behind:
            consumer.resume(*partitions)
            consumer.pause(*(each for each in partitions if len(buffers[each]) > _BUFFERED_RECORDS))
            fetched = consumer.poll(timeout_ms=POLL_SECONDS * 1000)
            for partition, records in fetched.items():
                buffers[partition] += [record for record in records if follow or record.offset < ends[partition]]
            behind = {each for each in behind if (consumer.position(each, _CONNECT_MS) or 0) < ends[each]}
            if fetched or not behind:
                self._heard_at = time.monotonic()
            self._check_patience()
            yield list(self._merged(buffers, behind)) or (0.0 if fetched else POLL_SECONDS)

    def _merged(self, buffers: dict[Any, deque[Any]], behind: set[Any]) -> Iterator[Event]:
        """In the order of sending, as far as it can be known: a partition that is behind may yet hold older ones."""
        while all(buffers[partition] for partition in behind) and (ready := list(filter(None, buffers.values()))):
            record = min(ready, key=lambda buffer: buffer[0].timestamp).popleft()
            self._offsets[record.partition] = record.offset + 1
            self._decoder.report.tally.lines += 1
            where = f"{self._name}[{record.partition}]@{record.offset}"
            yield from self._decoder.read_event(record.value or b"", where)
