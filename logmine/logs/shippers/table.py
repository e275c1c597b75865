"""Where shippers and stores keep each part of a log entry. To support another, add its paths.

Each row is a path and the tools that use it. The first row that a record has wins. A dot goes into an object, or is
part of a key. tests/logs/test_shippers.py makes a sample of every row.
"""

from collections.abc import Iterable
from typing import NamedTuple

from logmine.errors import SettingError

# Objects that hold the real record. What that lacks is taken from the record around it.
WRAPPERS = (
    "_source",  # Elasticsearch, OpenSearch, elasticdump
    "result",  # Splunk's export
    "jsonPayload",  # Cloud Logging
    "message",  # Graylog's search
    "attributes",  # Datadog's search
    "content",  # Datadog's older search
    "event",  # Splunk's event collector, eventrouter
    "body",  # OpenTelemetry
    "object",  # OpenTelemetry's k8sobjects receiver
    "fields",  # Elasticsearch without _source
    "record",  # Fluentd
)
# Those of a store, which need not return its records in any order.
STORE_WRAPPERS = ("_source", "result")

PATHS = {
    "message": (
        "_raw",  # Splunk
        "full_message",  # GELF
        "message",  # Filebeat, Logstash, Vector, Fluentd, CloudWatch, Graylog, Datadog
        "MESSAGE",  # the journal, syslog-ng
        "log",  # Docker, Fluent Bit
        "line",  # Loki
        "short_message",  # GELF
        "textPayload",  # Cloud Logging
        "body",  # OpenTelemetry
        "Body",  # OpenTelemetry in ClickHouse or Elasticsearch
        "msg",  # rsyslog
        "rawmsg",  # rsyslog
        "@message",  # CloudWatch Logs Insights
        "Message",  # Datadog's CSV, NXLog
        "Content",  # Datadog's CSV
        "Line",  # Grafana's CSV
        "_msg",  # VictoriaLogs
        "SyslogMessage",  # Azure Monitor
        "event.original",  # Logstash
        "event",  # Splunk's event collector
        "payload",  # kcat -J
    ),
    "time": (
        "__REALTIME_TIMESTAMP",  # the journal
        "series.lastObservedTime",  # a Kubernetes Event
        "lastTimestamp",  # a Kubernetes Event
        "deprecatedLastTimestamp",  # a Kubernetes Event
        "eventTime",  # a Kubernetes Event
        "@timestamp",  # Filebeat, Logstash, Kibana
        "timestamp",  # Vector, Loki, CloudWatch, GELF, Graylog, Datadog, Cloud Logging
        "_time",  # Splunk, VictoriaLogs
        "time",  # Docker, Fluentd
        "date",  # Fluent Bit
        "timeUnixNano",  # OpenTelemetry
        "observedTimeUnixNano",  # OpenTelemetry
        "timereported",  # rsyslog
        "timegenerated",  # rsyslog
        "ISODATE",  # syslog-ng
        "DATE",  # syslog-ng
        "tsNs",  # Grafana's CSV
        "ts",  # kcat -J, zap
        "Timestamp",  # OpenTelemetry in ClickHouse
        "TimeGenerated",  # Azure Monitor
        "Time",  # Grafana's and older Kibana's CSV
        "Date",  # Datadog's CSV
    ),
    "host": (
        "_HOSTNAME",  # the journal
        "host.name",  # Filebeat, Logstash, OpenTelemetry
        "host.hostname",  # Filebeat
        "host",  # Logstash, Vector, Splunk, GELF, Datadog
        "hostname",  # rsyslog, Datadog
        "HOSTNAME",  # Marathon's logstash layout
        "HOST",  # syslog-ng
        "Host",  # Datadog's CSV
        "Computer",  # Azure Monitor
        "beat.hostname",  # Filebeat before 7
        "agent.hostname",  # Filebeat 7
        "labels.host",  # Loki
        "labels.hostname",  # Loki
        "labels.instance",  # Loki
        "kubernetes.host",  # Fluent Bit
        "resource.labels.instance_id",  # Cloud Logging
        "logStreamName",  # CloudWatch
        "@logStream",  # CloudWatch Logs Insights
        "source",  # Graylog
    ),
    "pid": (
        "_PID",  # the journal
        "SYSLOG_PID",  # the journal
        "process.pid",  # Filebeat
        "procid",  # rsyslog, Vector
        "PID",  # syslog-ng
        "pid",  # Fluentd, Fluent Bit
    ),
    "order": (
        "log.offset",  # Filebeat
        "offset",  # Filebeat before 7, Fluent Bit, Vector
        "__SEQNUM",  # the journal
        "event.sequence",  # Logstash
    ),
    # What keeps the writers of one host apart.
    "stream": (
        "SYSLOG_IDENTIFIER",  # the journal
        "_COMM",  # the journal
        "programname",  # rsyslog
        "syslogtag",  # rsyslog
        "app-name",  # rsyslog
        "appname",  # Vector
        "PROGRAM",  # syslog-ng
        "program",  # Logstash
        "ident",  # Fluentd, Fluent Bit
        "process.name",  # Filebeat
        "application_name",  # Graylog
        "log.file.path",  # Filebeat
        "log.file.name",  # OpenTelemetry
        "path",  # Logstash
        "file",  # Vector
        "labels.filename",  # Loki
        "labels.unit",  # Loki
        "labels.job",  # Loki
        "logName",  # Cloud Logging
        "service",  # Datadog
        "source",  # Splunk, Filebeat before 7
        "stream",  # Docker
        "tag",  # Fluentd
    ),
    "namespace": ("labels.namespace",),  # Loki
}

# Loki's labels that name a writer. Others, such as `level` or `trace_id`, can differ between the lines of one record.
_WRITER_LABELS = (
    *("cluster", "env", "environment", "region", "datacenter", "node", "node_name", "nodename", "instance", "ip"),
    *("pod", "pod_name", "container", "container_name", "container_id", "compose_service", "stream"),
    *("job", "unit", "app", "service", "service_name", "syslog_identifier", "pid"),
    *("host_name", "service_instance_id", "k8s_cluster_name", "k8s_namespace_name", "k8s_node_name"),
    *("k8s_pod_name", "k8s_container_name", "kubernetes_pod_name", "kubernetes_container_name"),
)
# Lines that differ in any of these have different writers. Here every row that a record has counts.
WRITER_PATHS = (
    *(f"labels.{name}" for name in _WRITER_LABELS),
    *("kubernetes.namespace_name", "kubernetes.pod_name", "kubernetes.container_name"),  # Fluent Bit, Fluentd
    *("kubernetes.namespace", "kubernetes.pod.name", "kubernetes.container.name"),  # Filebeat
    "kubernetes.pod_namespace",  # Vector
    *("k8s.namespace.name", "k8s.pod.name", "k8s.container.name", "service.instance.id"),  # OpenTelemetry
    *("resource.labels.namespace_name", "resource.labels.pod_name", "resource.labels.container_name"),  # Cloud Logging
    *("PodNamespace", "PodName", "ContainerName"),  # Azure Monitor
    *("pod", "pod_name", "container"),  # Grafana's CSV, Datadog, Graylog
    "container.name",  # Filebeat, OpenTelemetry
    "container_name",  # Docker's log drivers, Vector
    "_container_name",  # Docker's GELF driver
    "CONTAINER_NAME",  # Docker's journald driver
    "stream",  # a container's stdout or stderr
)

# A record with one of these sets of keys is itself what a scheduler wrote, and is passed on whole, as JSON.
STRUCTURED = (
    frozenset({"involvedObject", "reason"}),  # a Kubernetes Event
    frozenset({"regarding", "reason"}),  # a Kubernetes Event of events.k8s.io
    frozenset({"k8s.event.reason"}),  # OpenTelemetry's k8s_events receiver
    frozenset({"kind", "name", "reason", "msg"}),  # Grafana Alloy's Kubernetes Events
)
# Those of kube-scheduler's JSON log. A shipper can use the same, so there the message decides.
SCHEDULER_KEYS = frozenset({"ts", "msg", "pod"})


class Fields(NamedTuple):
    """The paths that the user gave with --field. Each takes the place of the table's."""

    message: str | None = None
    time: str | None = None
    host: str | None = None
    pid: str | None = None
    order: str | None = None

    def as_flags(self) -> list[str]:
        return [f"{name}={path}" for name, path in self._asdict().items() if path]


NO_FIELDS = Fields()


def read_fields(pairs: Iterable[tuple[str, str]]) -> Fields:
    paths: dict[str, str] = {}
    for name, path in pairs:
        if name not in Fields._fields or not (path and isinstance(path, str)):
            names = ", ".join(Fields._fields)
            raise SettingError(f"a field is given as NAME=PATH, such as message=event.original; NAME is one of {names}")
        if paths.setdefault(name, path) != path:
            raise SettingError(f"the field {name} is given twice")
    return Fields(**paths)
