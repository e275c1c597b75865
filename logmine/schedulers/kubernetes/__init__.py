"""Kubernetes: its objects, kubectl's text, the scheduler's log, its rules and its patches."""

import re
from datetime import tzinfo
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from logmine.errors import InputError
from logmine.inputs.items import InputItems
from logmine.model.events import ClusterObject, Definition, Event, Source
from logmine.run_report import RunReport
from logmine.schedulers.base import BlockReader, LargeReader, ReaderState, Scheduler, TextOutput
from logmine.schedulers.kubernetes.read.prefixes import (
    DESCRIBE_COMMAND,
    EVENTS_COMMAND,
    STORED_EVENT,
    STRAY_DUMP,
    STRAY_LINE,
    without_prefix,
)
from logmine.schedulers.kubernetes.terms import TERMS

if TYPE_CHECKING:
    from logmine.cluster.state import Retention
    from logmine.schedulers.shared.state import SchedulerState

_OPENS_TEXT = re.compile(
    r"[\s>\ufeff]*(?:(?:- )?(?:apiVersion|kind|metadata):\s|Name:\s+\S+\s*$|(?:NAMESPACE +)?LAST SEEN +TYPE)"
    r"|(?!.*\.go:\d+\] |.*\"ts\":)"
    r".*?(?:(?:Warning|Normal) +(?:FailedScheduling|FailedCreate|Scheduled)\b|\d+/\d+ nodes are)"
)
_OPENS_JSON = re.compile(r'\s*(?:\{ ?)?"(?:apiVersion":|kind": ?"(?:\w*List|Pod|Node|Event|Deployment)")')
_ENDS_LIST = re.compile(r' {1,4}"kind": "List"')
_LIST = re.compile(
    rb'\{\s*"(?:apiVersion": ?"[\w./]+",\s*"(?:items|kind)|kind": ?"\w*List",'
    rb'|items": ?\[\s*\{\s*"(?:apiVersion|kind))'
)
_TABLE = re.compile(rb"\s*(?:NAMESPACE +)?NAME +(?:READY|STATUS|DESIRED) ")
_ADD_JSON = "this is a table of kubectl, which leaves out the causes and the amounts; add -o json to `kubectl get`"


def _opens_text(line: str) -> bool:
    bare = without_prefix(line)
    if STORED_EVENT.search(line) and '"items"' not in line and not line.rstrip().endswith("{"):
        return False
    if _OPENS_TEXT.match(bare) or DESCRIBE_COMMAND.match(bare) or EVENTS_COMMAND.match(bare):
        return True
    if line.lstrip().startswith(('"', "{")):
        # JSON that has no prefix is read as a document, unless it lacks its start.
        return bool(_ENDS_LIST.match(line))
    return bool(_OPENS_JSON.match(bare) or STRAY_LINE.match(bare) or STRAY_DUMP.match(bare))


class Kubernetes(Scheduler):
    name, title = "kubernetes", "Kubernetes"
    reads = "Kubernetes' objects"
    shows_hosts, shows_waits = "kubectl get nodes,pods -A -o json", "Kubernetes' pods"
    terms = TERMS
    scheme = "kube"
    group_word = "namespace"
    log_markers = ("nable to schedule ", "bound ", "reason")
    lists_healthy_apps = True
    long_command = r"kubectl get \S{40,} -A -o json(?:.* \| logmine why)?"
    reply_start = r'"apiVersion" ?:|"kind" ?: ?"\w*List"'
    # A line of a dump, of a description or of a table of events, behind whatever a CI log has put before it.
    text_output = TextOutput(
        ("apiVersion", "FailedScheduling", "Allocatable:"),
        r'apiVersion"?: ?"?(?:apps/|batch/)?v1(?:"?,?\r?\n|", ?"items")|Warning +FailedScheduling |\sAllocatable:\r?\n',
        "kubectl's output inside a log is not read; give it as an input of its own, with no prefix",
    )

    def unsupported_format_hint(self, line: bytes) -> str | None:
        return _ADD_JSON if _TABLE.match(line) else None

    def read_document(
        self, document: Any, source: Source, reader_state: ReaderState, report: RunReport
    ) -> list[Event] | None:
        from logmine.schedulers.kubernetes.read.documents import read_kubernetes

        return read_kubernetes(document, source, reader_state, report)

    def large_reader(self, head: bytes) -> LargeReader | None:
        if not _LIST.match(head):
            return None
        from logmine.schedulers.kubernetes.read.pages import LargeList

        return LargeList(head)

    def text_reader(self, first_line: bytes | None, reader_state: ReaderState, report: RunReport) -> BlockReader | None:
        if first_line is not None and not _opens_text(first_line[:1000].decode(errors="replace")):
            return None
        from logmine.schedulers.kubernetes.read.text import KubectlText

        return KubectlText(reader_state, report)

    def read_log(
        self, text: str, source: Source, zone: str | tzinfo | None, reader_state: ReaderState, report: RunReport
    ) -> list[Event]:
        from logmine.schedulers.kubernetes.read.log import read_log

        return read_log(text, source.input, source.line or 0, zone, reader_state, report)

    def read_cluster(self, name: str, report: RunReport, follow: bool) -> InputItems:
        from logmine.schedulers.kubernetes.read.cluster import read_cluster

        return read_cluster(name, report, follow)

    def live_name(self, typed: str) -> str:
        from logmine.schedulers.kubernetes.read.cluster import target_of

        return f"{self.scheme}://{target_of(typed).context}"

    def own_namespace(self, name: str) -> str | None:
        from logmine.schedulers.kubernetes.read.cluster import target_of

        return target_of(name).namespace

    def group_of(self, app_id: str) -> str:
        return app_id.partition("/")[0]

    def new_state(self, retention: "Retention") -> "SchedulerState":
        from logmine.schedulers.kubernetes.why.state import KubernetesState

        return KubernetesState(retention)

    def in_namespace(self, event: Definition | ClusterObject, namespace: str | None) -> Definition | ClusterObject:
        if isinstance(event, ClusterObject):
            return replace(event, namespace=event.namespace or namespace)
        workload = event.manifest.workload if event.manifest else None
        if namespace and event.app_id and workload and workload.lacks_namespace:
            return replace(event, app_id=f"{namespace}/{event.app_id.partition('/')[2]}")
        return event

    def check(self, definition: Definition) -> None:
        containers = definition.manifest.spec.containers if definition.manifest else ()
        amounts = [
            amount for each in containers for part in (each.requests, each.limits) for amount in (part or {}).values()
        ]
        if definition.instances < 0 or min(amounts, default=0) < 0:
            raise InputError(f"{definition.source.input}: {definition.app_id}: an amount cannot be negative")
