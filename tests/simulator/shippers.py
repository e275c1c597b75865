"""Log entries as shippers and stores hand them over."""

import csv
import io
import json
import random
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from tests.simulator.envelopes import layout

PATH = "/var/log/marathon/marathon.log"


class Line(NamedTuple):
    """What a shipper sends as one message."""

    text: str
    time: datetime
    host: str
    pid: int
    offset: int

    @property
    def iso(self):
        return self.time.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    @property
    def milliseconds(self):
        return round(self.time.timestamp() * 1000)

    @property
    def syslog(self):
        prefix = f"{self.time:%b %d %H:%M:%S} {self.host} marathon[{self.pid}]: "
        return prefix + self.text.replace("\n", f"\n{prefix}")


def lines_of(entries, whole=False, delay=timedelta(), zone=UTC):
    """With `whole`, the shipper has a multi-line rule. It reads each line `delay` after it was written."""
    lines, offsets = [], {}
    for entry in entries:
        text = layout(entry, zone)
        for part in [text] if whole else text.split("\n"):
            offset = offsets.get(entry.host, 0)
            lines.append(Line(part, entry.time + delay, entry.host, entry.pid, offset))
            offsets[entry.host] = offset + len(part.encode()) + 1
    return lines


def beat(line):
    log = {"offset": line.offset, "file": {"path": PATH}}
    return {"@timestamp": line.iso, "log": log, "message": line.text, "host": {"name": line.host}}


def _journal(line):
    return {"SYSLOG_IDENTIFIER": "marathon", "_PID": str(line.pid)}


def json_lines(records):
    return "".join(json.dumps(each) + "\n" for each in records)


def _each(record, newest_first=False):
    return lambda lines: json_lines(map(record, reversed(lines) if newest_first else lines))


def _reply(document):
    return lambda lines: json.dumps(document(lines), indent=1)


def newest_first_with_ties_in_no_order(lines):
    return sorted(random.Random(1).sample(lines, len(lines)), key=lambda line: line.time, reverse=True)


def elasticsearch(lines, total=None, source=beat):
    hits = [{"_index": "logs", "_source": source(each)} for each in newest_first_with_ties_in_no_order(lines)]
    return {"timed_out": False, "hits": {"total": {"value": total or len(hits), "relation": "eq"}, "hits": hits}}


def table(lines, columns="columns", rows="values", name="name"):
    """A reply of ES|QL, or with other keys, of Elasticsearch's SQL or Graylog's search API."""
    names = ("@timestamp", "host.name", "log.offset", "message")
    cells = [[each.iso, each.host, each.offset, each.text] for each in newest_first_with_ties_in_no_order(lines)]
    return {columns: [{name: each} for each in names], rows: cells}


def _source_and_fields(lines):
    def hit(line):
        fields = {"@timestamp": [line.iso], "host.name": [line.host], "log.offset": [line.offset]}
        return {"_index": "logs", "_source": {"message": line.text}, "fields": fields}

    return {"hits": {"total": len(lines), "hits": list(map(hit, newest_first_with_ties_in_no_order(lines)))}}


def _relayed(line):
    """What Filebeat adds to the lines that other hosts have sent it."""
    return {"@timestamp": line.iso, "message": line.text, "host": {"name": "collector"}}


def _graylog_of_filebeat(lines):
    messages = [
        {"message": {"source": e.host, "message": e.text, "timestamp": e.iso, "filebeat_log_offset": e.offset}}
        for e in newest_first_with_ties_in_no_order(lines)
    ]
    return {"messages": messages, "total_results": len(lines)}


def _by_host(lines):
    return {host: [each for each in lines if each.host == host] for host in sorted({each.host for each in lines})}


def loki(lines):
    streams = [
        {"stream": {"host": host}, "values": [[f"{each.milliseconds}000000", each.text] for each in reversed(own)]}
        for host, own in _by_host(lines).items()
    ]
    return {"status": "success", "data": {"resultType": "streams", "result": streams}}


def cloudwatch(lines):
    events = [{"logStreamName": each.host, "timestamp": each.milliseconds, "message": each.text} for each in lines]
    return {"events": events, "searchedLogStreams": []}


def _otlp(lines):
    def resource(host, own):
        records = [
            {"observedTimeUnixNano": f"{each.milliseconds}000000", "body": {"stringValue": each.text}} for each in own
        ]
        attributes = [{"key": "host.name", "value": {"stringValue": host}}]
        return {"resource": {"attributes": attributes}, "scopeLogs": [{"logRecords": records}]}

    batches = (lines[start : start + 50] for start in range(0, len(lines), 50))
    return json_lines({"resourceLogs": [resource(*pair) for pair in _by_host(each).items()]} for each in batches)


def as_csv(header, rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([header, *rows])
    return text.getvalue()


def _kibana(lines):
    rows = ((f"{each.time:%b %-d, %Y @ %H:%M:%S.%f}"[:-3], each.host, each.text) for each in reversed(lines))
    return as_csv(("@timestamp", "host.name", "message"), rows, quoting=csv.QUOTE_ALL)


def _splunk(line):
    return {"_raw": line.text, "_time": f"{line.iso[:-1].replace('T', ' ')} UTC", "host": line.host, "source": PATH}


def _journalctl_reverse(lines):
    """It turns the entries round, and indents the further lines of each."""
    prefixed = ((each.syslog[: each.syslog.index("]: ") + 3], each.text) for each in reversed(lines))
    return "".join(prefix + text.replace("\n", "\n" + " " * len(prefix)) + "\n" for prefix, text in prefixed)


FORMS = {
    "filebeat": _each(beat),
    "filebeat-of-syslog": _each(lambda e: beat(e) | {"message": e.syslog, "host": {"name": "collector"}}),
    "filebeat-of-docker": _each(
        lambda e: beat(e) | {"message": json.dumps({"log": e.text + "\n", "stream": "stdout", "time": e.iso})}
    ),
    "filebeat-of-journal": _each(
        lambda e: _relayed(e) | {"host": {"name": "collector", "hostname": e.host}, "process": {"pid": e.pid}}
    ),
    "filebeat-syslog-input": _each(
        lambda e: _relayed(e) | {"hostname": e.host, "process": {"program": "marathon", "pid": e.pid}}
    ),
    "filebeat-syslog-parser": _each(
        lambda e: _relayed(e) | {"log": {"syslog": {"hostname": e.host, "appname": "marathon", "procid": str(e.pid)}}}
    ),
    "syslog-ng": _each(
        lambda e: {"PROGRAM": "marathon", "PID": str(e.pid), "MESSAGE": e.text, "HOST": e.host, "DATE": e.syslog[:15]}
    ),
    "logstash": _each(lambda e: {"@timestamp": e.iso, "@version": "1", "host": e.host, "message": e.text}),
    "fluent-bit": _each(lambda e: {"date": e.milliseconds / 1000, "log": e.text}),
    "fluent-bit-of-journal": _each(
        lambda e: {"date": e.milliseconds / 1000, "_HOSTNAME": e.host, "MESSAGE": e.text, **_journal(e)}
    ),
    "fluentd": lambda lines: "".join(
        f"{e.time.isoformat(timespec='seconds')}\tmarathon\t{json.dumps({'message': e.text})}\n" for e in lines
    ),
    "vector": _each(lambda e: {"file": PATH, "host": e.host, "message": e.text, "timestamp": e.iso}),
    "vector-of-journal": _each(
        lambda e: {"__REALTIME_TIMESTAMP": f"{e.milliseconds}000", "host": e.host, "message": e.text, **_journal(e)}
    ),
    "opentelemetry": _otlp,
    "gelf": _each(
        lambda e: {"version": "1.1", "host": e.host, "short_message": e.text, "timestamp": e.time.timestamp()}
    ),
    "rsyslog": _each(
        lambda e: {"timereported": e.iso, "hostname": e.host, "syslogtag": f"marathon[{e.pid}]:", "msg": f" {e.text}"}
    ),
    "elasticdump": _each(lambda e: {"_index": "logs", "_source": beat(e)}),
    "elasticsearch-reply": _reply(elasticsearch),
    "elasticsearch-fields": _reply(_source_and_fields),
    "esql": _reply(table),
    "graylog-of-filebeat": _reply(_graylog_of_filebeat),
    "kibana-csv": _kibana,
    "splunk": _each(lambda e: {"preview": False, "offset": -e.offset, "result": _splunk(e)}, newest_first=True),
    "splunk-csv": lambda lines: as_csv(("_raw", "_time", "host", "source"), (_splunk(e).values() for e in lines[::-1])),
    "logcli": _each(lambda e: {"labels": {"host": e.host}, "line": e.text, "timestamp": e.iso}, newest_first=True),
    "loki-reply": lambda lines: json.dumps(loki(lines)),
    "cloudwatch": _reply(cloudwatch),
    "graylog": _reply(
        lambda lines: {
            "messages": [{"message": {"source": e.host, "message": e.text, "timestamp": e.iso}} for e in lines[::-1]]
        }
    ),
    "datadog": _reply(
        lambda lines: {
            "data": [{"id": "a", "attributes": {"host": e.host, "message": e.text, "timestamp": e.iso}} for e in lines]
        }
    ),
    "cloud-logging": _reply(
        lambda lines: [
            {"textPayload": e.text, "timestamp": e.iso, "resource": {"labels": {"instance_id": e.host}}}
            for e in reversed(lines)
        ]
    ),
    "journalctl-reverse": _journalctl_reverse,
    "tac": lambda lines: "".join(f"{line}\n" for e in reversed(lines) for line in reversed(e.text.split("\n"))),
}


def ship(entries, form, **options):
    return FORMS[form](lines_of(entries, **options)).encode()
