"""Cuts what kubectl and helm print into blocks: a YAML document, the description of an object, or a row of events."""

import re

import msgspec
from msgspec.structs import replace

from logmine.errors import InputError
from logmine.model import reasons as reason
from logmine.model.events import Event, Queued, Rejection, Source, event_id
from logmine.run_report import Report
from logmine.schedulers.base import Memory
from logmine.schedulers.kubernetes.read.describe import described_metadata, described_node, described_pod, sections
from logmine.schedulers.kubernetes.read.documents import read_kubernetes
from logmine.schedulers.kubernetes.read.manifests import load_yaml
from logmine.schedulers.kubernetes.read.objects import Reference
from logmine.schedulers.kubernetes.read.reader import ObjectReader
from logmine.schedulers.kubernetes.read.rows import ROW_START, read_row

_LARGEST_BLOCK = 64 << 20
_YAML = re.compile(r"(?:- )?(?:apiVersion|kind|metadata|spec|items):(?:\s|$)")
_DESCRIBED = re.compile(r"Name:\s+\S+\s*$")
# A fence, a prompt, or the head of a table.
_BREAK = re.compile(
    r"\s*(?:```|~~~)|(?:\S*\s?[$#%>] )\s*(?:kubectl|k|oc|helm|kustomize) |(?:NAMESPACE +)?(?:LAST SEEN|NAME) +[A-Z]"
)
_EVENTS = re.compile(r"\s*Events:")


class KubectlText:
    def __init__(self, memory: Memory, report: Report) -> None:
        self._memory, self._report = memory, report
        self._kind = self._margin = ""
        self._lines: list[str] = []
        self._size = 0
        self._source = Source("")
        # The object whose description the rows belong to, and its event while that lacks the length of its wait.
        self._about = Reference("Pod")
        self._queued: Queued | None = None

    def feed(self, text: str, name: str, line: int) -> list[Event]:
        events: list[Event] = []
        for number, each in enumerate(text.removesuffix("\n").split("\n"), line + 1):
            each = each.rstrip("\r").removeprefix("\ufeff")
            if (kind := self._opens(each)) is not None:
                events += self._close()
                self._kind, self._source = kind, Source(name, number)
                # A paste can be indented or quoted as a whole.
                self._margin = each[: len(each) - len(each.lstrip(" \t>"))] if kind in ("yaml", "described") else ""
                if kind in ("yaml", "described") or _BREAK.match(each):
                    events += self._leave_object()
            if self._kind and self._size <= _LARGEST_BLOCK:
                self._lines.append(each.removeprefix(self._margin or "> " * (self._kind == "row")))
                self._size += len(each)
        return events

    def _opens(self, line: str) -> str | None:
        """The kind of block that the line begins, "" if it only ends one, and None if it goes on with it."""
        bare = line.removeprefix(self._margin)
        if self._kind == "yaml":
            is_end = re.match(r"---(?:\s|$)|```|\.\.\.$", bare) or (bare[:1] not in " #" and _BREAK.match(bare))
            return "" if is_end else None
        if self._kind == "described":
            return "described" if _DESCRIBED.match(bare) else "" if bare.startswith(("Events:", "```")) else None
        stripped = line.lstrip(" \t>")
        if _YAML.match(stripped):
            return "yaml"
        if _DESCRIBED.match(stripped):
            return "described"
        if ROW_START.match(line) or (not self._kind and "nodes are" in line):
            return "row"
        return "" if not stripped or _BREAK.match(line) or _EVENTS.match(line) else None

    def flush(self, ended: bool) -> list[Event]:
        """While the input is only quiet, a row is whole and a document may not be."""
        return self._close() + self._leave_object() if ended or self._kind in ("", "row") else []

    def _leave_object(self) -> list[Event]:
        queued, self._queued, self._about = self._queued, None, Reference("Pod")
        return [queued] if queued else []

    def _close(self) -> list[Event]:
        kind, lines, size, source = self._kind, self._lines, self._size, self._source
        self._kind, self._lines, self._size = "", [], 0
        reader = ObjectReader(self._memory, source, self._report)
        try:
            if size > _LARGEST_BLOCK:
                raise InputError("this text is past the limit of 64 MiB; give it as JSON, with -o json")
            read = {"yaml": self._yaml, "described": self._described, "row": self._row}.get(kind)
            return self._report.with_notices(read(lines, reader)) if read else []
        except (InputError, ValueError, msgspec.ValidationError) as error:
            line = (source.line or 0) + getattr(error, "lines_before", 0)
            self._report.fail(InputError(f"{source.input}:{line}: {error}"))
            return []

    def _yaml(self, lines: list[str], reader: ObjectReader) -> list[Event]:
        documents, source = load_yaml("\n".join(lines)), Source(self._source.input)
        self._report.totals.documents += len(documents)
        found = (read_kubernetes(each, source, self._memory, self._report) for each in documents)
        return [event for events in found for event in events or ()]

    def _described(self, lines: list[str], reader: ObjectReader) -> list[Event]:
        fields = sections(lines)
        meta = described_metadata(fields)
        if "Allocatable" in fields:
            self._about = Reference("Node")
            return reader.node(*described_node(fields))
        kind = "ReplicaSet" if "Pods Status" in fields else "Deployment" if "Pod Template" in fields else "Pod"
        self._about = Reference(kind, meta.name or "", meta.namespace)
        if kind != "Pod" or "Containers" not in fields:
            return []
        # A description leaves out affinities, and tells no sidecar from an init container.
        events = reader.pod(described_pod(fields), unjudged=(reason.CONSTRAINT,))
        self._queued = next((each for each in events if isinstance(each, Queued)), None)
        return [each for each in events if each is not self._queued]

    def _row(self, lines: list[str], reader: ObjectReader) -> list[Event]:
        if not (row := read_row(lines)):
            said, is_ours = "what may be a rejection is cut off", "FailedSched" in "".join(lines)
            return [self._report.unreadable(self._source, said, " ".join(lines))] if is_ours else []
        about = row.about or self._about
        # Rows that have one message are different events, unless a watch prints the same one with a higher count.
        teller = "row" if row.times > 1 or row.about else f"row {self._source.line}"
        events = reader.happening(about, row.why, row.said, None, row.times, teller)
        for each in [each for each in events if isinstance(each, Rejection) and row.first is not None]:
            if self._queued and not row.about:
                waited = max(row.first or 0, self._queued.waited_seconds or 0)
                self._queued = replace(self._queued, waited_seconds=waited)
            elif row.why == "FailedScheduling":
                keys = {name: getattr(each, name) for name in ("time", "scheduler", "app_id", "source", "pod", "ask")}
                identity = event_id(f"{each.id} queued")
                events.append(Queued(id=identity, count=1, start_known=False, waited_seconds=row.first, **keys))
        return events
