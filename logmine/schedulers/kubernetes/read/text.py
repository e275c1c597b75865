"""Cuts what kubectl and helm print into blocks: a document, the description of an object, or a row of events."""

import re
from typing import Any

import msgspec
import orjson
from msgspec.structs import replace

from logmine.errors import InputError
from logmine.model import reasons as reason
from logmine.model.events import ComponentMessage, Event, Placed, Queued, Rejection, Source, event_id
from logmine.run_report import RunReport
from logmine.schedulers.base import ReaderState
from logmine.schedulers.kubernetes.read.describe import (
    described_kind,
    described_metadata,
    described_node,
    described_pod,
    described_trouble,
    is_interrupted,
    names_an_object,
    sections,
    with_indentation,
)
from logmine.schedulers.kubernetes.read.documents import read_kubernetes
from logmine.schedulers.kubernetes.read.manifests import load_yaml
from logmine.schedulers.kubernetes.read.messages import KUBELET, VOLUMES
from logmine.schedulers.kubernetes.read.objects import Reference
from logmine.schedulers.kubernetes.read.prefixes import (
    COMMAND,
    DESCRIBE_COMMAND,
    STRAY_DUMP,
    STRAY_LINE,
    without_prefix,
)
from logmine.schedulers.kubernetes.read.reader import ObjectReader
from logmine.schedulers.kubernetes.read.rows import ROW_START, Row, begins_another, read_row
from logmine.schedulers.kubernetes.read.wording import COUNTED, LONGEST_MESSAGE

_LARGEST_BLOCK = 64 << 20
_YAML = re.compile(r"(?:- )?(?:apiVersion|kind|metadata|spec|items):(?:\s|$)")
# The first key of what `-o kyaml` prints, whose brace was on the line above.
_KYAML = re.compile(r'\s+(?:apiVersion|kind): "[\w./]+",\s*$')
_DESCRIBED = re.compile(r"Name:\s+\S+\s*$")
# A fence, a prompt, or the head of a table.
_BREAK = re.compile(
    r"\s*(?:```|~~~)|(?:\S*\s?[$#%>] )\s*(?:kubectl|k|oc|helm|kustomize) |(?:NAMESPACE +)?(?:LAST SEEN|NAME) +[A-Z]"
    r"|(?:[\w.-]+@[\w.-]+\S*[$#%]|\$)(?: |$)"
)
# The first key of an object, whose brace was on the line above; or an object on one line.
_JSON = re.compile(r'\s{1,5}"(?:apiVersion|kind|items)":|\s*\{ ?"(?:apiVersion|kind|items)":')
_MOST_ROW_LINES = 100
_STRAY = "Kubernetes' output has a prefix on each line, or lacks its start; give it as kubectl printed it"
_NOT_READ = "the lines below this message were left out, as they are in no known wording; if it goes on, unwrap it"
_NO_COLUMNS = "the columns before this message are not understood, so its pod is unknown; remove any prefix"
_INTERRUPTED = "this description is wrapped or has other text in it, so some of its requests or rules may be left out"
_TRIMMED = "this description has lost its indentation or is wrapped, so its layout was worked out from its words"
_NAMESPACE_FLAG = re.compile(r"(?:^|\s)(?:-n|--namespace)[= ]*([a-z0-9-]+)(?!\S)")
_NO_NAMESPACE = (
    "these events name no namespace, so it is taken to be default unless the input shows their pods elsewhere; "
    "add -A to kubectl get events"
)
_EVENTS = re.compile(r"\s*Events:")


def _with_sure_host(placed: Placed, lines: list[str]) -> Placed:
    """A word that begins a line may be the node's name, or may follow a row that was cut."""
    is_sure = any(f" to {placed.hostname} " in f" {line} " for line in lines)
    return placed if is_sure else replace(placed, hostname=None)


def _described_by(arguments: str) -> Reference:
    """Return the pod that a `kubectl describe` names, if it names just one."""
    namespace = _NAMESPACE_FLAG.search(arguments)
    words = re.sub(r"(?:^|\s)(?:-n|-l|--\w+)(?:=| +|(?<=-n))\S+", "", arguments).replace("/", " ").split()
    match words:
        case ["describe", "po" | "pod" | "pods", name] if re.fullmatch(r"[a-z0-9][a-z0-9.-]*", name):
            return Reference("Pod", name, namespace[1] if namespace else None)
    return Reference("Pod")


class KubectlText:
    def __init__(self, reader_state: ReaderState, report: RunReport) -> None:
        self._reader_state, self._report = reader_state, report
        self._kind = self._margin = ""
        self._lines: list[str] = []
        self._size = self._strays = 0
        self._source = Source("")
        # The object whose description the rows belong to, and its event while that lacks the length of its wait.
        self._about = Reference("Pod")
        self._queued: Queued | None = None
        # That of the command above a table of events.
        self._namespace: str | None = None

    def feed(self, text: str, name: str, line: int) -> list[Event]:
        events: list[Event] = []
        for number, each in enumerate(text.removesuffix("\n").split("\n"), line + 1):
            each = without_prefix(each.rstrip("\r").removeprefix("\ufeff"))
            if (kind := self._opens(each)) is not None:
                events += self._close()
                self._kind, self._source = kind, Source(name, number)
                is_object = kind in ("yaml", "kyaml", "json", "described")
                # A paste can be indented or quoted as a whole.
                self._margin = each[: len(each) - len(each.lstrip(" \t>"))] if is_object else ""
                if is_object or _BREAK.match(each):
                    events += self._leave_object()
            if not self._kind and (command := DESCRIBE_COMMAND.match(each)):
                self._about = _described_by(command["arguments"])
            if not self._kind and (command := COMMAND.match(each)):
                flag = _NAMESPACE_FLAG.search(command["arguments"])
                self._namespace = flag[1] if flag else None
            if self._kind in ("", "row"):
                self._look_for_strays(each, Source(name, number))
            self._keep(each)
            if self._kind in ("json", "kyaml") and self._ends_json(each):
                events += self._close()
        return events

    def _keep(self, line: str) -> None:
        if self._kind == "row":
            if len(self._lines) < _MOST_ROW_LINES and self._size < LONGEST_MESSAGE:
                self._lines.append(line)
                self._size += len(line)
        elif self._kind and self._size <= _LARGEST_BLOCK:
            self._lines.append(line.removeprefix(self._margin))
            self._size += len(line)

    def _look_for_strays(self, line: str, source: Source) -> None:
        """Fails the input, once, if it has objects that cannot be read. One such line alone can be prose."""
        before = self._strays
        if STRAY_DUMP.match(line):
            self._strays += 2
        elif STRAY_LINE.match(line):
            self._strays += 1
        if before < 2 <= self._strays:
            self._report.fail(InputError(f"{source.where}: {_STRAY}"))

    def _ends_json(self, line: str) -> bool:
        if self._lines[0].startswith("{"):
            return line.rstrip().endswith("}")
        return line.strip() in ("}", "},") and not line.startswith(self._margin)

    def _opens(self, line: str) -> str | None:
        """The kind of block that the line begins, "" if it only ends one, and None if it goes on with it."""
        bare, stripped = line.removeprefix(self._margin), line.lstrip(" \t>")
        is_break = bare[:1] not in " #" and _BREAK.match(bare)
        if self._kind in ("json", "kyaml"):
            return "" if is_break else None
        if self._kind == "yaml":
            if is_break or re.match(r"---(?:\s|$)|```|\.\.\.$", bare):
                return ""
            # kubectl writes nothing between the output of one command and that of the next.
            is_next = bare.startswith("apiVersion:") and self._lines[0].startswith("apiVersion:")
            return "yaml" if is_next else None
        if self._kind == "described":
            if is_break or bare.startswith("Events:") or bare.rstrip() == "{":
                return ""
            if _DESCRIBED.match(bare) and not self._is_inside_trimmed():
                return "described"
            return "yaml" if bare.startswith("apiVersion: ") else None
        if _KYAML.match(line):
            return "kyaml"
        if _YAML.match(stripped):
            return "yaml"
        if _JSON.match(line):
            return "json"
        if _DESCRIBED.match(stripped):
            return "described"
        if ROW_START.match(line) or (begins_another(self._lines, line) if self._kind else "nodes are" in line):
            return "row"
        return "" if not stripped or _BREAK.match(line) or _EVENTS.match(line) else None

    def _is_inside_trimmed(self) -> bool:
        """Return whether a `Name` here is a volume's or a variable's, in a description that lost its indentation."""
        for line in reversed(self._lines):
            if line.startswith((" ", "QoS Class:", "Node-Selectors:", "Tolerations:")) or not line.strip():
                return False
            if line.startswith(("Environment:", "Volumes:")):
                return True
        return False

    def flush(self, ended: bool) -> list[Event]:
        """While the input is only quiet, a row is whole and a document may not be."""
        return self._close() + self._leave_object() if ended or self._kind in ("", "row") else []

    def _leave_object(self) -> list[Event]:
        queued, self._queued, self._about = self._queued, None, Reference("Pod")
        return [queued] if queued else []

    def _close(self) -> list[Event]:
        kind, lines, size, source = self._kind, self._lines, self._size, self._source
        self._kind, self._lines, self._size = "", [], 0
        reader = ObjectReader(self._reader_state, source, self._report)
        try:
            if size > _LARGEST_BLOCK:
                raise InputError("this text is past the limit of 64 MiB; give it as JSON, with -o json")
            documents = {"yaml": self._yaml, "kyaml": self._kyaml, "json": self._json}
            read = (documents | {"described": self._described, "row": self._row}).get(kind)
            return self._report.with_notices(read(lines, reader)) if read else []
        except (InputError, ValueError, msgspec.ValidationError) as error:
            line = (source.line or 0) + getattr(error, "lines_before", 0)
            self._report.fail(InputError(f"{source.input}:{line}: {error}"))
            return []

    def _yaml(self, lines: list[str], reader: ObjectReader) -> list[Event]:
        return self._documents(load_yaml("\n".join(lines)))

    def _kyaml(self, lines: list[str], reader: ObjectReader) -> list[Event]:
        return self._documents(load_yaml("{" + "\n".join(lines).rstrip().removesuffix(",")))

    def _json(self, lines: list[str], reader: ObjectReader) -> list[Event]:
        text = "\n".join(lines).rstrip().removesuffix(",")
        try:
            document = orjson.loads(text if text.startswith("{") else "{" + text)
            if str(document.get("kind")).endswith("List") and "items" not in document:
                raise InputError("the JSON is broken: its start is cut off")
            return self._documents([document])
        except orjson.JSONDecodeError:
            raise InputError("the JSON is broken: it is cut off, wrapped, or has other text inside") from None
        except RecursionError:
            raise InputError("the JSON is nested too deeply") from None

    def _documents(self, documents: list[Any]) -> list[Event]:
        source = Source(self._source.input)
        if any(isinstance(each, dict) and "items" in each and "kind" not in each for each in documents):
            raise InputError("the list is cut off, since it lacks the kind that kubectl prints at its end")
        self._report.totals.documents += len(documents)
        found = (read_kubernetes(each, source, self._reader_state, self._report) for each in documents)
        return [event for events in found for event in events or ()]

    def _described(self, lines: list[str], reader: ObjectReader) -> list[Event]:
        indented = with_indentation(lines)
        fields = sections(indented)
        if not names_an_object(fields, is_indented=bool(self._margin)):
            return []
        if is_interrupted(fields):
            self._report.warn("wrapped", f"{self._source.where}: {_INTERRUPTED}")
        elif indented != lines and "Containers" in fields:
            self._report.warn("wrapped", f"{self._source.where}: {_TRIMMED}")
        meta = described_metadata(fields)
        if "Allocatable" in fields:
            self._about = Reference("Node")
            return reader.node(*described_node(fields))
        kind = described_kind(fields)
        self._about = Reference(kind, meta.name or "", meta.namespace)
        if kind != "Pod" and (trouble := described_trouble(kind, fields)):
            return reader.description(meta, trouble)
        if kind != "Pod" or "Containers" not in fields:
            return []
        # A description leaves out affinities, and tells no sidecar from an init container.
        events = reader.pod(described_pod(fields), unjudged=(reason.CONSTRAINT,))
        self._queued = next((each for each in events if isinstance(each, Queued)), None)
        return [each for each in events if each is not self._queued]

    def _row(self, lines: list[str], reader: ObjectReader) -> list[Event]:
        if not (row := read_row(lines)):
            if "FailedSched" not in "".join(lines):
                return []
            # The lines below the first can be anything.
            own = lines[0] if "FailedSched" in lines[0] and ROW_START.match(lines[0]) else None
            return [self._report.unreadable(self._source, "what may be a rejection is cut off", own)]
        about = replace(row.about, namespace=row.about.namespace or self._namespace) if row.about else self._about
        # Rows that have one message are different events, unless a watch prints the same one with a higher count.
        event_key = "row" if row.times > 1 or row.about else f"row {self._source.line}"
        events = reader.happening(about, row.why, row.said, None, row.times, event_key, row.sender)
        events = [self._with_doubts(each, row, lines[0]) if isinstance(each, Rejection) else each for each in events]
        if row.about and not about.namespace:
            events = [self._without_namespace(each) if isinstance(each, Rejection) else each for each in events]
        if row.last is not None:
            # A complaint about a pod's start is as old as the wait that it tells of.
            is_complaint = any(
                isinstance(each, ComponentMessage) and each.sender in (KUBELET, VOLUMES) for each in events
            )
            age = row.first if is_complaint and row.first else row.last
            events = [replace(each, source=replace(each.source, age=age)) for each in events]
        events = [_with_sure_host(each, lines) if isinstance(each, Placed) else each for each in events]
        for each in [each for each in events if isinstance(each, Rejection)]:
            if self._queued and not row.about:
                ages = [age for age in (row.first, self._queued.waited_seconds) if age is not None]
                self._queued = replace(self._queued, waited_seconds=max(ages, default=None))
            elif row.why in ("FailedScheduling", "FailedCreate"):
                keys = {name: getattr(each, name) for name in ("time", "scheduler", "app_id", "source", "pod", "ask")}
                identity = event_id(f"{each.id} queued")
                events.append(Queued(id=identity, count=1, start_known=False, waited_seconds=row.first, **keys))
        return events

    def _without_namespace(self, rejection: Rejection) -> Rejection:
        self._report.warn("namespace", f"{self._source.where}: {_NO_NAMESPACE}")
        return replace(rejection, inferred=(*rejection.inferred, "namespace"))

    def _with_doubts(self, rejection: Rejection, row: Row, first_line: str) -> Rejection:
        """Says what of the row was not read."""
        if row.is_bare and re.search(r"Warning +FailedScheduling", first_line):
            self._report.warn("columns", f"{self._source.where}: {_NO_COLUMNS}")
        if not row.may_go_on:
            return rejection
        self._report.warn("wrapped", f"{self._source.where}: {_NOT_READ}")
        # A count of nodes ends with a full stop. Any other message may well be whole.
        return replace(rejection, truncated=bool(COUNTED.match(row.said)))
