"""What a CI log or a quotation puts before each line of kubectl's output."""

import re

_TIME = r"(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?"
# GitHub's client puts the job and the step before the time. GitLab and container runtimes put the stream after it.
_STAMP = rf"(?:[^\t]*\t[^\t]*\t)?\ufeff?(?:{_TIME}|\[{_TIME}\])(?: \d\d[OE]| std(?:out|err) F)?(?: |$)"
_PREFIX = re.compile(rf"(?:{_STAMP}|> ?)*")
_KEY = r'(?:apiVersion"?: "?(?:apps/|batch/)?v1|kind"?: "?(?:\w*List|Pod|Node|Deployment|Event))"?,?\s*$'
_FIELD = r"(?:Namespace|Labels|Annotations|Controlled By|Node-Selectors|Taints): +\S+\s*$"
# A line of a dump or a description that stands behind some other prefix, or whose JSON has lost its start.
STRAY_LINE = re.compile(rf'[^#\s].{{0,200}}?[\s|:]"?{_KEY}|[^#\s].{{0,200}}?\s{_FIELD}|\s+"{_KEY}')
STRAY_DUMP = re.compile(r'[^#\s{].{0,200}?\{ ?"apiVersion": ?"v1", ?"items"')
# An Event on one line, as an exporter writes it.
STORED_EVENT = re.compile(r'"(?:involvedObject|regarding)": ?\{|"k8s\.event\.reason"|\bname=\S+ kind=|"objectRV"')
# The command above a paste, which may be all that names the pod.
_KUBECTL = r"\s*(?:\S*\s?[$#%>] )\s*(?:kubectl|k|oc) "
DESCRIBE_COMMAND = re.compile(rf"{_KUBECTL}(?P<arguments>[^|;&>]*\bdescribe [^|;&>]*)")
EVENTS_COMMAND = re.compile(rf"{_KUBECTL}(?P<arguments>[^|;&>]*\b(?:events?|ev)\b[^|;&>]*)")
COMMAND = re.compile(rf"{_KUBECTL}(?P<arguments>[^|;&>]*)")


def without_prefix(line: str) -> str:
    return _PREFIX.sub("", line, count=1)
