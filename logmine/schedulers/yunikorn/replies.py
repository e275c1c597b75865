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
    task_group_name: str | None = None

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
    used_resource: Resources = None
    user: str | None = None
    groups: list[str] | None = None
    resource_history: dict[str, Any] | None = None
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
    reservations: list[str] | None = None
    allocations: list[Pod] | None = None


class PartitionNodes(_Json):
    partition_name: str | None = None
    nodes_info: list[Node] | None = None


class Queue(Entry):
    queuename: str
    partition: str | None = None
    max_resource: Resources = None
    allocated_resource: Resources = None
    pending_resource: Resources = None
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
    instance: str | None = field(name="InstanceUUID", default=None)
    event_records: list[Record] | None = None


class QueueUsage(_Json):
    queue_path: str
    resource_usage: Resources = None
    max_resources: Resources = None
    running_applications: list[str] | None = None
    max_applications: int | None = None
    children: "list[QueueUsage] | None" = None


class Usage(Entry):
    """The usage of one user or one group."""

    queues: QueueUsage
    user_name: str | None = None
    group_name: str | None = None


class LimitSetting(Struct, rename="pascal"):
    users: list[str] | None = None
    groups: list[str] | None = None
    max_resources: dict[str, str] | None = None
    max_applications: int | None = None


class QueueSettings(Struct, rename="pascal"):
    """A partition or a queue, as queues.yaml has it."""

    name: str = ""
    queues: "list[QueueSettings] | None" = None
    limits: list[LimitSetting] | None = None


class Config(Struct, rename="pascal"):
    partitions: list[QueueSettings] | None = None


class Snapshot(_Json):
    """The state dump, and any part of it."""

    timestamp: int | None = None
    applications: list[Application] | None = None
    nodes: list[PartitionNodes] | None = None
    queues: list[Queue] | None = None
    usage: list[Usage] | None = None
    config: Config | None = None

    @property
    def lacks_applications(self) -> bool:
        """Return whether it has pods of applications that it does not list. An idle cluster's dump lists none too."""
        if self.applications:
            return False
        nodes = (node for partition in self.nodes or () for node in partition.nodes_info or ())
        amounts = (queue.pending_resource for queue in self.queues or ())
        is_pending = any(any(each.values()) for each in amounts if isinstance(each, dict))
        return is_pending or any(node.allocations for node in nodes)
