"""Reading logmine's events back from a Kafka topic, with no consumer group and no commits."""

import time
from collections import deque
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, suppress
from typing import Any

from kafka import KafkaConsumer, TopicPartition, errors

from logmine.errors import InputError, SettingError
from logmine.inputs.arrivals import POLL_SECONDS, Arrivals, Messages
from logmine.inputs.background import TICK_SECONDS, in_background
from logmine.inputs.kafka_client import Diagnostics, brokers_of, checked_topic
from logmine.run_report import Report

_BUFFERED_RECORDS = 2_000
_ANSWER_MS = 30_000
# A consumer polls a broker that is down without a word, so an idle one asks it something this often.
_PROBE_SECONDS = 5.0
# A broker that has not answered for this long counts as failing.
_SILENCE_SECONDS = 15.0


class TopicReader:
    def __init__(
        self, report: Report, url: str, settings: Mapping[str, Any], offsets: dict[int, int], ids: dict[str, str]
    ) -> None:
        self._ids = ids
        brokers, _, topic = url.removeprefix("kafka://").partition("/")
        self._brokers = brokers_of(brokers)
        if not topic:
            raise SettingError("a topic is given as kafka://HOST:PORT/TOPIC")
        self._topic = checked_topic(topic)
        self._report = report
        self._name = url
        self._settings = settings
        self._offsets = offsets
        self._diagnostics = Diagnostics(settings)
        self._error: Exception | None = None

    def read(self, follow: bool, timeout: float | None) -> Arrivals:
        name, heard_at, idle, warned = self._name, time.monotonic(), False, False
        with closing(in_background(self._answers(follow, dict(self._offsets)))) as answers:
            for records in answers:
                if refusal := self._diagnostics.refusal:
                    raise InputError(f"{name}: the broker refused the login ({self._diagnostics.cause(refusal)})")
                if records is not None:
                    self._report.reached(name)
                    for record in records:
                        self._offsets[record.partition] = record.offset + 1
                    yield Messages(name, [(each.partition, each.offset, each.value or b"") for each in records])
                    heard_at, idle, warned = time.monotonic(), not records, False
                    if idle:
                        yield 0.0
                    continue
                silent, cause = time.monotonic() - heard_at, self._diagnostics.cause(self._error)
                if timeout is not None and silent > timeout and not (idle and silent < _SILENCE_SECONDS):
                    raise InputError(f"{name}: no progress for {timeout:g} s: {cause}")
                if silent > _SILENCE_SECONDS and not warned:
                    self._report.retrying(name, InputError(f"{name}: {cause}"))
                    warned = True
                yield TICK_SECONDS if idle or warned else None

    def _answers(self, follow: bool, offsets: dict[int, int]) -> Generator[list[Any] | None, None, None]:
        """Runs in a thread of its own. An empty list: the broker has nothing more for now."""
        own = {"fetch_max_bytes": 8 << 20, "fetch_max_wait_ms": 100, "metadata_max_age_ms": 30_000}
        own |= {"reconnect_backoff_max_ms": 1000, "max_poll_records": _BUFFERED_RECORDS}
        given = {key: value for key, value in self._settings.items() if key in KafkaConsumer.DEFAULT_CONFIG}
        while True:
            consumer = None
            try:
                consumer = KafkaConsumer(
                    bootstrap_servers=self._brokers,
                    enable_auto_commit=False,
                    auto_offset_reset="none",
                    allow_auto_create_topics=False,
                    **(own | given),
                )
                yield from self._consume(consumer, follow, offsets)
                if not follow:
                    return
            except errors.OffsetOutOfRangeError:
                # The next consumer counts what is gone.
                continue
            except (errors.KafkaConfigurationError, ValueError) as error:
                raise SettingError(self._diagnostics.cause(error)) from None
            except errors.UnsupportedCodecError as error:
                codec = next((each for each in ("snappy", "lz4", "zstd") if each in str(error)), "")
                advice = f"it is compressed with {codec}, which needs: pip install 'kafka-python[{codec}]'"
                raise InputError(f"{self._name}: {advice if codec else error}") from None
            except errors.KafkaError as error:
                if not isinstance(error, errors.KafkaTimeoutError) and "Connection" not in type(error).__name__:
                    raise InputError(f"{self._name}: {self._diagnostics.cause(error)}") from None
                self._error = error
                time.sleep(POLL_SECONDS)
                yield None
            finally:
                if consumer:
                    consumer.close(autocommit=False, timeout_ms=3_000)

    def _consume(self, consumer: Any, follow: bool, offsets: dict[int, int]) -> Iterator[list[Any] | None]:
        """A followed topic is left only when it has got more partitions, or was made anew."""
        cluster = consumer._cluster
        while not (numbers := consumer.partitions_for_topic(self._topic)):
            # A list of all topics leaves out those that the user may not see, so ask for this one.
            consumer.assign([TopicPartition(self._topic, 0)])
            with suppress(
                errors.KafkaTimeoutError, errors.UnknownTopicOrPartitionError, errors.TopicAuthorizationFailedError
            ):
                consumer.end_offsets([TopicPartition(self._topic, 0)], timeout_ms=1000)
            if self._topic in cluster.unauthorized_topics:
                raise InputError(f"{self._name}: this user lacks the Describe and Read permissions on the topic")
            if not follow:
                raise InputError(f"{self._name}: the topic does not exist")
            self._error = InputError("the topic does not exist")
            time.sleep(POLL_SECONDS)
            yield None
        partitions = [TopicPartition(self._topic, number) for number in sorted(numbers)]
        consumer.assign(partitions)
        self._diagnostics.brokers, identity = cluster.brokers(), str(cluster.topic_id(self._topic) or "")
        if identity and self._ids.get(self._name, identity) != identity:
            self._report.warn("made anew", f"{self._name}: the topic was made anew; reading it from its start")
            offsets.clear()
            self._offsets.clear()
        if identity:
            self._ids[self._name] = identity
        ends = consumer.end_offsets(partitions, timeout_ms=_ANSWER_MS)
        for partition, first in consumer.beginning_offsets(partitions, timeout_ms=_ANSWER_MS).items():
            number = partition.partition
            offsets[number] = self._start(number, offsets.get(number, first), first, ends[partition])
            consumer.seek(partition, offsets[number])
        buffers: dict[Any, deque[Any]] = {partition: deque() for partition in partitions}
        behind, probe_due = set(partitions), 0.0
        while follow or behind:
            is_new = str(cluster.topic_id(self._topic) or identity) != identity
            if follow and (is_new or consumer.partitions_for_topic(self._topic) - numbers):
                return
            consumer.resume(*partitions)
            consumer.pause(*(each for each in partitions if len(buffers[each]) > _BUFFERED_RECORDS))
            fetched = consumer.poll(timeout_ms=POLL_SECONDS * 1000)
            for partition, records in fetched.items():
                buffers[partition] += [record for record in records if follow or record.offset < ends[partition]]
            behind = {each for each in behind if (consumer.position(each, _ANSWER_MS) or 0) < ends[each]}
            if merged := list(_merged(buffers, behind)):
                offsets |= {record.partition: record.offset + 1 for record in merged}
                probe_due = 0.0
                yield merged
                # A busy topic is never silent, and its reader must still learn that it has caught up.
                at_end = ((consumer.highwater(each) or 0) <= offsets[each.partition] for each in partitions)
                if follow and not behind and all(at_end):
                    yield []
            elif follow and not behind and time.monotonic() > probe_due:
                consumer.end_offsets(partitions, timeout_ms=_ANSWER_MS)
                self._error, probe_due = None, time.monotonic() + _PROBE_SECONDS
                yield []
            else:
                yield None

    def _start(self, partition: int, wanted: int, first: int, end: int) -> int:
        where = f"{self._name}[{partition}]"
        if wanted < first:
            self._report.fail(InputError(f"{where}: {first - wanted:,} messages were deleted before they were read"))
            self._offsets[partition] = first
        elif wanted > end:
            self._report.warn("made anew", f"{where}: it is shorter than what was read of it; reading it all again")
            self._offsets[partition] = first
        return wanted if first <= wanted <= end else first


def _merged(buffers: dict[Any, deque[Any]], behind: set[Any]) -> Iterator[Any]:
    """In the order of sending, as far as it can be known: a partition that is behind may yet hold older ones."""
    while all(buffers[partition] for partition in behind) and (ready := list(filter(None, buffers.values()))):
        yield min(ready, key=lambda buffer: buffer[0].timestamp).popleft()
