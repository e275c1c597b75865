"""Fixes for kafka-python's client and consumer. They use its private parts, which is why its version is pinned."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from kafka import KafkaConsumer, errors
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector
from kafka.protocol.consumer import IsolationLevel
from kafka.record import default_records

_Received = tuple[bytes, Exception | None]


def _use_fast_checksums() -> None:
    """Computes CRC-32C in C. kafka-python does so only with the LGPL package crc32c, and is far slower without."""
    # Where google-crc32c has no C extension, it warns, and kafka-python's own choice stays.
    with suppress(ImportError), warnings.catch_warnings(action="ignore"):
        from google_crc32c.cext import value  # noqa: PLC0415

        default_records.calc_crc32c = lambda view: value(bytes(view))


_use_fast_checksums()


def _data_before_error(receive: Callable[[], _Received]) -> _Received:
    """Holds back an error that came with data. The next read of the closed socket fails again."""
    data, error = receive()
    return data, None if data else error


class _ConnectionManager(KafkaConnectionManager):  # type: ignore[misc]
    async def _build_transport(self, node: Any, timeout_at: float | None = None) -> Any:
        transport = await super()._build_transport(node, timeout_at)
        # A broker refuses a login and hangs up at once. kafka-python drops a reply that arrives with the hang-up.
        transport._sock_recv = partial(_data_before_error, transport._sock_recv)
        return transport


def network_client(**settings: Any) -> Any:
    """Makes the `kafka_client` of a producer or consumer."""
    selector = NetworkSelector(**settings)
    manager = _ConnectionManager(selector, **settings)
    # kafka-python takes this setting, but does not pass it on to its metadata requests.
    manager.cluster.config["allow_auto_create_topics"] = settings["allow_auto_create_topics"]
    return KafkaNetClient(selector, manager)


class Consumer(KafkaConsumer):  # type: ignore[misc]
    """A consumer that commits nothing, never moves its own position, and never creates a topic."""

    def __init__(self, **settings: Any) -> None:
        fixed = {"enable_auto_commit": False, "auto_offset_reset": "none", "allow_auto_create_topics": False}
        super().__init__(**(settings | fixed), kafka_client=network_client)
        self.cluster = self._cluster

    def refresh_metadata(self, topic: str) -> None:
        """Asks the broker about `topic`. What it says, also of a missing or forbidden topic, is then in `cluster`."""
        self.cluster.add_topic(topic)
        self._net.run(self._request_metadata)

    async def _request_metadata(self) -> None:
        # A request that is under way may not name the topic.
        if self.cluster.metadata_refresh_in_progress:
            await self.cluster.refresh_metadata()
        if not self._manager.bootstrapped:
            await self._manager.bootstrap_async(self.config["bootstrap_timeout_ms"])
        await self.cluster.refresh_metadata()

    def next_offset(self, partition: Any) -> int:
        """Like `position`, which can block for as long as the topic is gone."""
        return int(self._subscription.assignment[partition].position.offset)

    def high_watermarks(self, partitions: list[Any]) -> dict[Any, int]:
        """The ends of the partitions, open transactions included."""
        level, self._fetcher._isolation_level = self._fetcher._isolation_level, IsolationLevel.READ_UNCOMMITTED
        try:
            return self.end_offsets(partitions)
        finally:
            self._fetcher._isolation_level = level

    def beginning_offsets(self, partitions: list[Any]) -> dict[Any, int]:
        return _from_leaders(super().beginning_offsets, partitions)

    def end_offsets(self, partitions: list[Any]) -> dict[Any, int]:
        return _from_leaders(super().end_offsets, partitions)


def _from_leaders(list_offsets: Callable[[list[Any]], dict[Any, int]], partitions: list[Any]) -> dict[Any, int]:
    try:
        return list_offsets(partitions)
    except KeyError as error:
        # kafka-python leaves out a partition that is gone or has no leader, and then looks for its answer.
        raise errors.LeaderNotAvailableError(f"partition {error.args[0].partition} has no leader") from None
