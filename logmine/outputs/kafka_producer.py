"""A kafka-python producer that keeps order. Only this file reaches into kafka-python's private parts."""

from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Any

from kafka import KafkaAdminClient, KafkaProducer, errors
from kafka.admin import ConfigResource


class OrderedProducer:
    """Stops at its first failed record. kafka-python would go on to the next batch, which would overtake the resend."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.failure: Exception | None = None
        self._producer = KafkaProducer(**settings)
        self._sender = self._producer._sender
        # One batch of a partition at a time. Left alone, this holds only with idempotence.
        self._sender.config["guarantee_message_order"] = True

    def send(self, topic: str, value: bytes, key: bytes | None, headers: list[tuple[str, bytes]]) -> Any:
        """The record's future. With no timestamp given, it gets the present one, and retention counts from now."""
        return self._producer.send(topic, value, key, headers).add_errback(self._stop)

    def brokers(self) -> list[Any]:
        return list(self._producer._metadata.brokers())

    def close(self) -> None:
        # close() raises while records are pending, and leaves the producer running.
        self._sender.force_close()
        self._sender.join(2)
        with suppress(errors.KafkaError):
            self._producer.close(0)
        self._producer._closed = True

    def _stop(self, error: Exception) -> None:
        # The sender's thread calls this before it takes the next batch. Later errors only say that it has stopped.
        if self.failure is None:
            self.failure = error
            self._sender.force_close()


def is_compacted(settings: Mapping[str, Any], topic: str) -> bool:
    """False also if the broker will not say. It then refuses the first event that has no key."""
    own = {key: value for key, value in settings.items() if key in KafkaAdminClient.DEFAULT_CONFIG}
    with suppress(errors.KafkaError, OSError), closing(KafkaAdminClient(**own)) as admin:
        described = admin.describe_configs([ConfigResource("topic", topic, ["cleanup.policy"])], config_filter="all")
        policy = described.get("topic", {}).get(topic, {}).get("cleanup.policy", {})
        return "compact" in (policy.get("value") or "")
    return False
