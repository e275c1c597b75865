"""Events to a Kafka topic, at least once.

kafka-python neither bounds its buffer nor raises for a failed record nor keeps its own deadline, and one refusal
can end a producer. So every event stays here until its own result is in, and a producer that fails is replaced.
"""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from kafka import KafkaProducer, codec, errors
from msgspec import Struct
from msgspec.structs import replace

from logmine.errors import OutputError, SettingError
from logmine.inputs.background import in_background
from logmine.inputs.kafka_client import Diagnostics, brokers_of, checked_topic
from logmine.model.events import Event, Rejection
from logmine.outputs.kafka_producer import Headers, OrderedProducer
from logmine.outputs.sink import Sink
from logmine.run_report import RunReport

MAX_UNACKNOWLEDGED_BYTES = 8 << 20
# How long a run without a timeout goes on trying once it has been told to stop.
_GRACE_SECONDS = 10.0
_STALL_SECONDS = 10.0
_WAIT_SECONDS = 0.1
_DEFAULTS: dict[str, Any] = {
    "client_id": "logmine",
    "acks": -1,
    "linger_ms": 20,
    "batch_size": 262_144,
    "metrics_enabled": False,
    "reconnect_backoff_max_ms": 2_000,
    # Records never expire: the deadline is ours. Calls that block return soon, so that we can keep it.
    "delivery_timeout_ms": 2**31 - 1,
    "max_block_ms": 500,
    "metadata_max_age_ms": 30_000,
}
_TOO_LARGE = (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError)
_FINAL = (
    errors.TopicAuthorizationFailedError,
    errors.ClusterAuthorizationFailedError,
    errors.SaslAuthenticationFailedError,
    errors.UnsupportedSaslMechanismError,
    errors.InvalidTopicError,
    errors.InvalidRecordError,
    errors.UnsupportedVersionError,
)
_MISSING_RIGHTS = {
    errors.TopicAuthorizationFailedError: "this user lacks the Write permission on the topic, or Create if it is new",
    errors.ClusterAuthorizationFailedError: (
        "this user lacks the Write permission on the topic, or before Kafka 2.8 IdempotentWrite on the cluster"
    ),
}


class _Message(Struct):
    event: Event
    value: bytes
    future: Any = None


def key_of(event: Event) -> bytes | None:
    """One app's events share a partition, and so stay in order."""
    key = event.app_id or getattr(event, "offer_id", None)
    return key.encode() if key else None


def headers_of(event: Event) -> Headers:
    """CloudEvents' binary mode. Consumers drop repeats by source and id, so the source names no file."""
    headers = [
        ("ce_specversion", b"1.0"),
        ("ce_id", event.id.encode()),
        ("ce_type", f"logmine.{event.type}".encode()),
        ("ce_source", f"/logmine/{quote(event.scheduler)}".encode()),
        ("content-type", b"application/json"),
    ]
    if event.time:
        headers.append(("ce_time", event.time.encode()))
    return headers


def producer_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    settings = _DEFAULTS | {key: value for key, value in given.items() if key in KafkaProducer.DEFAULT_CONFIG}
    # Lowering one of these alone is a mistake to kafka-python.
    if "request_timeout_ms" not in given:
        settings["request_timeout_ms"] = max(min(30_000, settings["delivery_timeout_ms"] - settings["linger_ms"]), 1)
    if settings["acks"] != -1:
        settings.setdefault("enable_idempotence", False)
    compression = settings.get("compression_type")
    if compression and not getattr(codec, f"has_{compression}", lambda: False)():
        raise SettingError(
            f"compression_type {compression} is unknown, or needs: pip install 'kafka-python[{compression}]'"
        )
    return settings


class KafkaSink(Sink):
    def __init__(
        self,
        brokers: str,
        topic: str,
        settings: Mapping[str, Any],
        timeout: float | None,
        report: RunReport,
        stopping: Callable[[], bool] = lambda: False,
    ) -> None:
        self._settings = {**producer_settings(settings), "bootstrap_servers": brokers_of(brokers)}
        self._name = f"{checked_topic(topic)} at {brokers}"
        self._topic = topic
        self._timeout = timeout
        self._report = report
        self._stopping = stopping
        self._diagnostics = Diagnostics(settings)
        self._producer: OrderedProducer | None = None
        self._connecting: Iterator[OrderedProducer | None] | None = None
        self._unsent: deque[_Message] = deque()
        self._sent: deque[_Message] = deque()
        self._bytes = 0
        self._compaction_check: Any = None
        self._largest_accepted = float("inf")
        self._progress_at = time.monotonic()
        self._told_to_stop_at: float | None = None
        self._error: Exception | None = None

    @property
    def unacknowledged(self) -> int:  # type: ignore[override]
        return len(self._unsent) + len(self._sent)

    def write(self, events: list[Event]) -> None:
        if not self.unacknowledged:
            self._progress_at = time.monotonic()
        for event in events:
            message = _Message(event, event.to_json())
            self._bytes += len(message.value)
            if len(message.value) > self._largest_accepted:
                self._shorten(message)
            self._unsent.append(message)
            if self._bytes > MAX_UNACKNOWLEDGED_BYTES:
                self._deliver(down_to=MAX_UNACKNOWLEDGED_BYTES // 2)
        self._deliver(down_to=MAX_UNACKNOWLEDGED_BYTES)

    def confirm(self) -> None:
        self._deliver(down_to=0)

    def close(self) -> None:
        self._drop_producer()

    def _deliver(self, down_to: int) -> None:
        """Hand everything to the producer, and wait until no more than `down_to` bytes are unacknowledged."""
        while True:
            try:
                self._send()
                self._collect()
                if self._producer and self._producer.topic_was_replaced:
                    raise errors.StaleMetadata
            except errors.KafkaConfigurationError as error:
                raise SettingError(f"Kafka settings: {self._diagnostics.cause(error)}") from None
            except (errors.KafkaError, OSError) as error:
                self._recover(error)
            if self.unacknowledged:
                self._check_deadline()
            if not self._unsent and self._bytes <= down_to:
                return
            if self._sent:
                with suppress(errors.KafkaError):
                    self._sent[0].future.get(_WAIT_SECONDS)
            else:
                time.sleep(_WAIT_SECONDS)

    def _connect(self) -> Generator[OrderedProducer, None, None]:
        try:
            producer = OrderedProducer(self._settings, self._topic)
        except ValueError as error:
            raise errors.KafkaConfigurationError(error) from None
        yield producer

    def _send(self) -> None:
        if self._unsent and not self._producer:
            self._connecting = self._connecting or in_background(self._connect())
            self._producer = next(self._connecting)
        while self._unsent and self._producer:
            message = self._unsent[0]
            event = message.event
            try:
                record = message.value, key_of(event), headers_of(event)
                if not self._is_topic_checked(self._producer, record):
                    return
                message.future = self._producer.send(*record)
            except errors.RetriableError as error:
                # The topic's metadata or its leader is still to come, and a new producer would only start over.
                self._error = error
                return
            except errors.MessageSizeTooLargeError:
                if not self._shorten(message):
                    self._give_up_on(self._unsent.popleft())
                continue
            self._sent.append(self._unsent.popleft())

    def _is_topic_checked(self, producer: OrderedProducer, record: tuple[bytes, bytes | None, Headers]) -> bool:
        """Whether the topic is known to keep every event. Each producer asks before it sends anything."""
        if self._compaction_check is None:
            self._compaction_check = producer.check_compaction(*record)
        check = self._compaction_check
        if not check.is_done:
            return False
        if check.exception:
            self._compaction_check = None
            raise check.exception
        if check.value:
            why = "it would keep only one event of each app; set cleanup.policy=delete, or choose another --topic"
            raise OutputError(f"the topic {self._name} is compacted, so {why}")
        return True

    def _collect(self) -> None:
        sent, before = self._sent, self._bytes
        try:
            while sent and sent[0].future.is_done:
                if sent[0].future.exception:
                    raise sent[0].future.exception
                self._bytes -= len(sent.popleft().value)
        finally:
            if self._bytes != before:
                self._progress_at, self._error, self.trouble = time.monotonic(), None, None
                self._diagnostics.forget()

    def _recover(self, error: Exception) -> None:
        """Send whatever is not confirmed again, in order, through a new producer."""
        self._error = error = (self._producer and self._producer.failure) or error
        if self._producer and self._producer.topic_was_replaced:
            self._report.warn("made anew", f"the topic {self._name} was made anew; writing on to the new one")
        self._drop_producer()
        # Beside a refused record, the others of its batch fail with an error that names no cause.
        told = [message.future.exception for message in self._sent if message.future.is_done]
        self._error = error = next((each for each in told if isinstance(each, _FINAL)), error)
        self._bytes -= sum(len(message.value) for message in self._sent if message.future.succeeded())
        failed = [message for message in self._sent if not message.future.succeeded()]
        self._sent.clear()
        if isinstance(error, _TOO_LARGE) and failed:
            failed = self._fit(failed)
        self._unsent.extendleft(reversed(failed))
        if isinstance(error, _FINAL):
            raise self._failure(_MISSING_RIGHTS.get(type(error), "the broker refused them"))

    def _fit(self, failed: list[_Message]) -> list[_Message]:
        """The broker's limit is unknown, and the largest message is past it."""
        largest = max(failed, key=lambda message: len(message.value))
        self._largest_accepted = min(self._largest_accepted, len(largest.value) * 0.9)
        self._progress_at = time.monotonic()
        if not self._shorten(largest):
            self._give_up_on(largest)
            failed = [message for message in failed if message is not largest]
        for message in failed:
            if len(message.value) > self._largest_accepted:
                self._shorten(message)
        return failed

    def _shorten(self, message: _Message) -> bool:
        event = message.event
        if not isinstance(event, Rejection) or event.shortened:
            return False
        message.event = replace(event, offer=None, message=event.message and event.message[:1000], shortened=True)
        self._bytes -= len(message.value)
        message.value = message.event.to_json()
        self._bytes += len(message.value)
        self._report.warn("too large", f"event {event.id} is too large for Kafka, and is sent without its offer")
        return True

    def _give_up_on(self, message: _Message) -> None:
        self._bytes -= len(message.value)
        self._report.fail(
            OutputError(f"event {message.event.id} is too large for Kafka even without its offer; not sent")
        )

    def _check_deadline(self) -> None:
        if self._diagnostics.refusal:
            self._error = self._diagnostics.refusal
            raise self._failure("the broker refused the login")
        self._diagnostics.brokers = (self._producer and self._producer.brokers()) or self._diagnostics.brokers
        now = time.monotonic()
        stalled = now - self._progress_at
        if self._timeout is not None and stalled > self._timeout:
            raise self._failure(f"no progress for {self._timeout:g} s")
        if self._stopping():
            self._told_to_stop_at = self._told_to_stop_at or now
            if min(stalled, now - self._told_to_stop_at) > _GRACE_SECONDS:
                raise self._failure("told to stop")
        if stalled > _STALL_SECONDS:
            self.trouble = f"waiting for Kafka ({self._name}): {self._diagnostics.cause(self._error)}"
            self._report.warn("stalled", self.trouble, 1)

    def _failure(self, why: str) -> OutputError:
        count = len(self._unsent) + sum(not message.future.succeeded() for message in self._sent)
        cause = self._diagnostics.cause(self._error)
        return OutputError(f"{count} events were not delivered to {self._name}: {why} ({cause})")

    def _drop_producer(self) -> None:
        producer, self._producer, self._connecting = self._producer, None, None
        self._compaction_check = None
        if producer:
            producer.close()
