"""Reading a Kafka topic, with no consumer group and no commits."""

import time
from collections import deque
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from typing import Any

from kafka import KafkaConsumer, TopicPartition, errors
from msgspec import Struct

from logmine.errors import InputError, SettingError
from logmine.inputs.background import TICK_SECONDS, in_background
from logmine.inputs.items import POLL_SECONDS, InputItems, Message, Messages
from logmine.inputs.kafka_client import Diagnostics, brokers_of, checked_topic
from logmine.inputs.kafka_patches import Consumer
from logmine.run_report import RunReport

_BUFFERED_RECORDS = 2_000
_DEFAULTS = {
    "isolation_level": "read_committed",
    "fetch_max_bytes": 8 << 20,
    "fetch_max_wait_ms": 100,
    "max_poll_records": _BUFFERED_RECORDS,
    "metadata_max_age_ms": 30_000,
    "reconnect_backoff_max_ms": 1000,
}
# A consumer polls a broker that is down without a word, so an idle one asks it something this often.
_PROBE_SECONDS = 5.0
# A broker that has not answered for this long counts as failing.
_SILENCE_SECONDS = 15.0


class _Batch(Struct):
    """Records, and the checkpoint after them."""

    records: list[Any]
    offsets: dict[int, int]
    topic_id: str
    # The broker has nothing more for now.
    caught_up: bool


class TopicReader:
    """Reads one topic. `offsets` and `ids` are the checkpoint, which moves only as records are handed on."""

    def __init__(
        self, report: RunReport, url: str, settings: Mapping[str, Any], offsets: dict[int, int], ids: dict[str, str]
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
        # The position of the fetching thread, which is ahead of the checkpoint.
        self._next = dict(offsets)
        self._topic_id = ids.get(url, "")
        # For each partition whose log was cut back, the first offset that differs from what was read.
        self._truncated_at: dict[int, int] = {}

    def read(self, follow: bool, timeout: float | None) -> InputItems:
        name, heard_at, idle, warned = self._name, time.monotonic(), False, False
        with closing(in_background(self._batches(follow))) as batches:
            for batch in batches:
                if refusal := self._diagnostics.refusal:
                    raise InputError(f"{name}: the broker refused the login ({self._diagnostics.cause(refusal)})")
                if batch is not None:
                    self._report.reached(name)
                    yield self._hand_on(batch)
                    heard_at, idle, warned = time.monotonic(), batch.caught_up, False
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

    def _hand_on(self, batch: _Batch) -> Messages:
        self._offsets.clear()
        self._offsets.update(batch.offsets)
        if batch.topic_id:
            self._ids[self._name] = batch.topic_id
        # A record without a value is a tombstone, which only marks its key as deleted.
        records = [each for each in batch.records if each.value is not None]
        return Messages(self._name, [Message(each.partition, each.offset, each.value, each.key) for each in records])

    def _batches(self, follow: bool) -> Generator[_Batch | None, None, None]:
        """Fetch batches, in a thread of its own. A new consumer is started whenever the topic has changed."""
        given = {key: value for key, value in self._settings.items() if key in KafkaConsumer.DEFAULT_CONFIG}
        while True:
            consumer = None
            try:
                consumer = Consumer(bootstrap_servers=self._brokers, **(_DEFAULTS | given))
                partitions = yield from self._find_partitions(consumer, follow)
                if (yield from self._consume(consumer, partitions, follow)):
                    return
            except errors.OffsetOutOfRangeError:
                # The next consumer counts what is gone.
                continue
            except errors.LogTruncationError as error:
                for partition, divergence in error.divergent_offsets.items():
                    # Without an id it may as well be a new topic, so all is read again.
                    is_known = divergence and self._topic_id
                    self._truncated_at[partition.partition] = divergence.offset if is_known else 0
            except errors.TopicAuthorizationFailedError:
                raise InputError(f"{self._name}: this user lacks the Read permission on the topic") from None
            except (errors.KafkaConfigurationError, ValueError) as error:
                raise SettingError(self._diagnostics.cause(error)) from None
            except errors.UnsupportedCodecError as error:
                codec = next((each for each in ("snappy", "lz4", "zstd") if each in str(error)), "")
                advice = f"it is compressed with {codec}, which needs: pip install 'kafka-python[{codec}]'"
                raise InputError(f"{self._name}: {advice if codec else error}") from None
            except errors.KafkaError as error:
                if not error.retriable:
                    raise InputError(f"{self._name}: {self._diagnostics.cause(error)}") from None
                self._error = error
                time.sleep(POLL_SECONDS)
                yield None
            finally:
                if consumer:
                    consumer.close(autocommit=False, timeout_ms=3_000)

    def _find_partitions(self, consumer: Consumer, follow: bool) -> Generator[None, None, list[Any]]:
        """Return the topic's partitions. A follower waits for a topic that does not exist."""
        while True:
            consumer.refresh_metadata(self._topic)
            self._diagnostics.brokers = consumer.cluster.brokers()
            if numbers := consumer.cluster.partitions_for_topic(self._topic):
                return [TopicPartition(self._topic, number) for number in sorted(numbers)]
            if self._topic in consumer.cluster.unauthorized_topics:
                raise errors.TopicAuthorizationFailedError(self._topic)
            if not follow:
                raise InputError(f"{self._name}: the topic does not exist")
            self._error = InputError("the topic does not exist")
            time.sleep(POLL_SECONDS)
            yield None

    def _seek(self, consumer: Consumer, partitions: list[Any], follow: bool) -> dict[Any, int]:
        """Moves to where reading goes on in each partition, and returns where each ends now."""
        topic_id = str(consumer.cluster.topic_id(self._topic) or "")
        has_new_id = topic_id and self._topic_id and topic_id != self._topic_id
        # Without ids, only a lost partition shows that it is another topic.
        if has_new_id or (not topic_id and max(self._next, default=0) >= len(partitions)):
            self._report.warn("made anew", f"{self._name}: the topic was made anew; reading it from its start")
            self._next.clear()
            self._truncated_at.clear()
        self._topic_id = topic_id or self._topic_id
        consumer.assign(partitions)
        highs = consumer.high_watermarks(partitions)
        ends = consumer.end_offsets(partitions)
        for partition, first in consumer.beginning_offsets(partitions).items():
            number = partition.partition
            self._next[number] = self._start(number, first, max(highs[partition], ends[partition]))
            consumer.seek(partition, self._next[number])
            if not follow and ends[partition] < highs[partition]:
                why = f"a transaction is still open at offset {ends[partition]}, so what follows it is not read"
                self._report.warn("open transaction", f"{self._name}[{number}]: {why}")
        return ends

    def _start(self, partition: int, first: int, end: int) -> int:
        where, wanted = f"{self._name}[{partition}]", self._next.get(partition, first)
        if partition in self._truncated_at:
            wanted = max(first, min(wanted, end, self._truncated_at.pop(partition)))
            self._report.warn("truncated", f"{where}: the broker cut its log back; reading again from offset {wanted}")
        elif wanted < first:
            self._report.fail(InputError(f"{where}: {first - wanted:,} messages were deleted before they were read"))
        elif wanted > end:
            self._report.warn("made anew", f"{where}: it is shorter than what was read of it; reading it all again")
        return wanted if first <= wanted <= end else first

    def _consume(self, consumer: Consumer, partitions: list[Any], follow: bool) -> Generator[_Batch | None, None, bool]:
        """Returns True at the end of the topic, and False if the topic has changed."""
        ends = self._seek(consumer, partitions, follow)
        buffers: dict[Any, deque[Any]] = {partition: deque() for partition in partitions}
        behind, probe_due = set(partitions), 0.0
        while follow or behind:
            consumer.resume(*partitions)
            consumer.pause(*(each for each in partitions if len(buffers[each]) > _BUFFERED_RECORDS))
            fetched = consumer.poll(timeout_ms=POLL_SECONDS * 1000)
            if self._has_changed(consumer, partitions):
                return False
            for partition, records in fetched.items():
                buffers[partition] += [record for record in records if follow or record.offset < ends[partition]]
            positions = {each: consumer.next_offset(each) for each in partitions}
            behind = {each for each in behind if positions[each] < ends[each]}
            merged = list(_merged(buffers, behind))
            has_moved = self._advance(buffers, positions, None if follow else ends)
            if merged or has_moved or not (follow or behind):
                # A busy topic is never silent, and its reader must still learn that it has caught up.
                at_end = all((consumer.highwater(each) or 0) <= positions[each] for each in partitions)
                probe_due = 0.0
                yield self._batch(merged, caught_up=follow and not behind and at_end)
            elif follow and not behind and time.monotonic() > probe_due:
                consumer.refresh_metadata(self._topic)
                if self._has_changed(consumer, partitions):
                    return False
                probe_due = time.monotonic() + _PROBE_SECONDS
                yield self._probe(consumer, partitions)
            else:
                yield None
        return True

    def _has_changed(self, consumer: Consumer, partitions: list[Any]) -> bool:
        """Say whether the topic was deleted, made anew or given more partitions."""
        numbers = consumer.cluster.partitions_for_topic(self._topic) or ()
        topic_id = str(consumer.cluster.topic_id(self._topic) or self._topic_id)
        return len(numbers) != len(partitions) or topic_id != self._topic_id

    def _advance(self, buffers: dict[Any, deque[Any]], positions: dict[Any, int], ends: dict[Any, int] | None) -> bool:
        """Moves past all that is not buffered, aborted records and transaction markers too. Says whether it moved."""
        before = dict(self._next)
        for partition, buffer in buffers.items():
            offset = buffer[0].offset if buffer else positions[partition]
            if ends:
                offset = min(offset, ends[partition])
            self._next[partition.partition] = max(offset, before[partition.partition])
        return self._next != before

    def _probe(self, consumer: Consumer, partitions: list[Any]) -> _Batch | None:
        """Return an empty batch, if the leader of each partition answers."""
        try:
            consumer.end_offsets(partitions)
        except errors.LeaderNotAvailableError as error:
            # The other partitions can still be read.
            self._error = error
            return None
        self._error = None
        return self._batch([], caught_up=True)

    def _batch(self, records: list[Any], caught_up: bool) -> _Batch:
        return _Batch(records, dict(self._next), self._topic_id, caught_up)


def _merged(buffers: dict[Any, deque[Any]], behind: set[Any]) -> Iterator[Any]:
    """Yield records in the order of sending, as far as it is known: a partition that is behind may hold older ones."""
    while all(buffers[partition] for partition in behind) and (ready := list(filter(None, buffers.values()))):
        yield min(ready, key=lambda buffer: buffer[0].timestamp).popleft()
