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
        "Body",  # OpenTelemetry in ClickHouse
        "msg",  # rsyslog
        "rawmsg",  # rsyslog
        "@message",  # CloudWatch Logs Insights
        "Message",  # Datadog's CSV, NXLog
        "Content",  # Datadog's CSV
        "Line",  # Grafana's CSV
        "_msg",  # VictoriaLogs
        "SyslogMessage",  # Azure Monitor's syslog
        "LogMessage",  # Azure Monitor's containers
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
        "EventTime",  # NXLog
        "EventReceivedTime",  # NXLog
        "Timestamp",  # OpenTelemetry in ClickHouse
        "TimeGenerated",  # Azure Monitor
        "Time",  # Grafana's CSV
        "Date",  # Datadog's CSV
    ),
    # A shipper that relays other hosts' lines names itself in `host.name`, so that comes after the writer's own name.
    "host": (
        "_HOSTNAME",  # the journal
        "log.syslog.hostname",  # Filebeat's syslog parser
        "logsource",  # Logstash's syslog input, without ECS
        "host",  # Logstash, Vector, Splunk, GELF, Datadog
        "hostname",  # rsyslog, Datadog, Filebeat's syslog input
        "host.hostname",  # Filebeat's journald input, Logstash's syslog input
        "host.name",  # Filebeat, Logstash, OpenTelemetry
        "HOSTNAME",  # Marathon's logstash layout
        "HOST",  # syslog-ng
        "Host",  # Datadog's CSV
        "Hostname",  # NXLog
        "Computer",  # Azure Monitor
        "ResourceAttributes.host.name",  # OpenTelemetry in ClickHouse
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
        "process.pid",  # Filebeat, Logstash
        "log.syslog.procid",  # Filebeat's syslog parser
        "process_id",  # Graylog
        "ProcessID",  # Azure Monitor, NXLog
        "procid",  # rsyslog, Vector
        "PID",  # syslog-ng
        "pid",  # Fluentd, Fluent Bit, Logstash without ECS
    ),
    "order": (
        "log.offset",  # Filebeat
        "offset",  # Filebeat before 7, Fluent Bit, Vector
        "filebeat_log_offset",  # Filebeat in Graylog
        "filebeat_offset",  # Filebeat before 7 in Graylog
        "__SEQNUM",  # the journal
        "event.sequence",  # ECS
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
        "log.syslog.appname",  # Filebeat's journald input and syslog parser
        "syslog.identifier",  # Filebeat's older journald input
        "process.program",  # Filebeat's syslog input
        "process.name",  # Filebeat, Logstash
        "application_name",  # Graylog
        "ProcessName",  # Azure Monitor
        "filebeat_log_file_path",  # Filebeat in Graylog
        "filebeat_source",  # Filebeat before 7 in Graylog
        "log.file.path",  # Filebeat
        "log.file.name",  # OpenTelemetry
        "path",  # Logstash
        "file",  # Vector
        "labels.filename",  # Loki
        "labels.unit",  # Loki
        "labels.job",  # Loki
        "labels.agent.googleapis.com/log_file_path",  # Cloud Logging's Ops Agent
        "logName",  # Cloud Logging
        "service",  # Datadog
        "Service",  # Datadog's CSV
        "ServiceName",  # OpenTelemetry in ClickHouse
        "source",  # Splunk, Filebeat before 7
        "stream",  # Docker
        "tag",  # Fluentd
    ),
    "namespace": ("labels.namespace",),  # Loki
}

# Each of Loki's labels names a writer, unless it has one of these words, as `detected_level`, `trace_id` and
# `__stream_shard__` do. Those are about a line, and can differ between the lines of one record.
LINE_LABEL_WORDS = frozenset(
    {
        *("level", "lvl", "loglevel", "severity", "priority", "logger", "class", "caller", "scope", "thread"),
        *("trace", "traceid", "span", "spanid", "flags", "offset", "record", "error", "extracted", "shard"),
        *("time", "timestamp", "ts", "date", "message", "msg", "line", "logtag"),
    }
)
# Lines that differ in any of these have different writers. Here every row that a record has counts.
WRITER_PATHS = (
    *("kubernetes.namespace_name", "kubernetes.pod_name", "kubernetes.container_name"),  # Fluent Bit, Fluentd
    *("kubernetes.namespace", "kubernetes.pod.name", "kubernetes.container.name"),  # Filebeat
    "kubernetes.pod_namespace",  # Vector
    *("k8s.namespace.name", "k8s.pod.name", "k8s.container.name", "service.instance.id"),  # OpenTelemetry
    *("resource.labels.namespace_name", "resource.labels.pod_name", "resource.labels.container_name"),  # Cloud Logging
    *("PodNamespace", "PodName", "ContainerName", "LogSource"),  # Azure Monitor
    "_stream",  # VictoriaLogs
    *("pod", "pod_name", "container"),  # Grafana's CSV, Datadog, Graylog
    "container.name",  # Filebeat, OpenTelemetry
    "container_name",  # Docker's log drivers, Vector
    "_container_name",  # Docker's GELF driver
    "CONTAINER_NAME",  # Docker's journald driver
    "stream",  # a container's stdout or stderr
)

# A key, and the value with which it says that the line goes on in the next record.
PARTIAL_FLAGS = {
    "_p": "P",  # CRI in Fluent Bit
    "logtag": "P",  # CRI in Fluent Bit and Fluentd
    "partial_last": "false",  # Docker's Fluentd driver
    "CONTAINER_PARTIAL_MESSAGE": "true",  # Docker's journald driver
}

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
