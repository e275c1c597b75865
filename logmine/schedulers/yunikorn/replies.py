"""The shapes of YuniKorn's replies, 0.12 to 1.9. An empty value can be absent, null, "" or an empty collection."""

from typing import Any

from msgspec import Struct, field

from logmine.schedulers.shared.lenient import Entry

Resources = dict[str, int] | str | None


class _Json(Struct, rename="camel"):
    pass


class LogEntry(Entry):
    message: str = ""
    last_occurrence: int | None = None
    count: int | None = None


class Pod(Entry):
    """An ask or an allocation."""

    allocation_key: str = ""
    application_id: str | None = None
    allocation_tags: dict[str, str] | None = None
    resource: Resources = None
    request_time: int | None = None
    placeholder: bool = False
    partition: str | None = None
    required_node_id: str | None = None
    allocation_log: list[LogEntry] | None = None
    uuid: str | None = None
    node_id: str | None = None
    queue_name: str | None = None
    allocation_time: int | None = None
    allocation_delay: int | None = None
    placeholder_used: bool = False

    def name(self) -> str | None:
        return (self.allocation_tags or {}).get("kubernetes.io/meta/podName")


class StateChange(_Json):
    time: int | None = None
    application_state: str = ""


class TaskGroup(_Json):
    task_group_name: str = ""
    count: int = 0
    min_resource: Resources = None
    timedout: int = 0


class Application(Entry):
    id: str = field(name="applicationID")
    partition: str | None = None
    queue_name: str | None = None
    application_state: str | None = None
    submission_time: int | None = None
    finished_time: int | None = None
    rejected_message: str | None = None
    rejection_message: str | None = None
    pending_resource: Resources = None
    backoff_deadline: str | None = None
    state_log: list[StateChange] | None = None
    placeholder_data: list[TaskGroup] | None = None
    requests: list[Pod] | None = None
    allocations: list[Pod] | dict[str, Any] | None = None


class Node(Entry):
    id: str = field(name="nodeID")
    capacity: Resources = None
    available: Resources = None
    schedulable: bool = False
    allocations: list[Pod] | None = None


class PartitionNodes(_Json):
    partition_name: str | None = None
    nodes_info: list[Node] | None = None


class Queue(Entry):
    queuename: str
    partition: str | None = None
    max_resource: Resources = None
    allocated_resource: Resources = None
    running_apps: int | None = None
    max_running_apps: int | None = None
    children: "list[Queue] | None" = None


class Quantity(_Json):
    value: int = 0


class RecordResources(_Json):
    resources: dict[str, Quantity] | None = None


class Record(Entry):
    type: int
    object_id: str = field(name="objectID", default="")
    reference_id: str = field(name="referenceID", default="")
    message: str = ""
    timestamp_nano: int | None = None
    event_change_type: int = 0
    event_change_detail: int = 0
    resource: RecordResources | None = None


class Batch(Struct, rename="pascal"):
    event_records: list[Record] | None = None


class Snapshot(_Json):
    """The state dump, and any part of it."""

    timestamp: int | None = None
    applications: list[Application] | None = None
    nodes: list[PartitionNodes] | None = None
    queues: list[Queue] | None = None
