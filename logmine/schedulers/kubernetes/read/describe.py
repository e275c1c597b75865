"""From what `kubectl describe` prints of a pod or a node to the object, as far as it shows that."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any

import msgspec

from logmine.model.objects import Description
from logmine.model.pods import Taint, Toleration
from logmine.schedulers.kubernetes.read.objects import (
    ClaimName,
    ContainerJson,
    KubeObject,
    Metadata,
    Port,
    Reference,
    Resources,
    Spec,
    Status,
    Volume,
)

_FIELD = re.compile(r"([A-Za-z][\w ./-]*):(?:\s+(.*))?$")
_TOLERATION = re.compile(
    r"(?P<key>[^=:\s]*)(?:=(?P<value>[^:\s]*))?(?::(?P<effect>\w+))?"
    r"\s*(?P<exists>op=Exists)?(?: for (?P<seconds>\d+)s)?"
)
_RESOURCE = r"cpu|memory|pods|(?:ephemeral-)?storage|(?:hugepages|attachable-volumes)-[\w-]+|[a-z0-9.-]+/[\w.-]+"
_AMOUNT = re.compile(rf"\s+({_RESOURCE}):?\s+(\d[\w.]*)")
_PAIR = re.compile(r"(\w[\w./-]*)=([\w.-]*)")
_TAINT = re.compile(r"(\w[\w./-]*)(?:=([\w.-]*))?:(\w+)")
_CONTAINER = re.compile(r"[a-z0-9][a-z0-9-]*")
_OF_A_CONTAINER = {"Image", "Container ID", "Port", "Ports", "Host Port", "Host Ports", "Requests", "Limits", "State"}
# The fields that have one value on each line.
_LISTS = ("Labels", "Node-Selectors", "Tolerations", "Taints")
_AFTER_NAME = (
    *("Namespace", "Roles", "Role", "Labels", "Annotations", "Priority", "Service Account", "Node", "Status"),
    *("Controlled By", "Init Containers", "Containers", "Selector", "Taints", "Capacity", "Allocatable"),
)
_AFTER_CONTAINERS = (
    *("Containers", "Ephemeral Containers", "Readiness Gates", "Conditions", "Volumes", "QoS Class", "Resources"),
    *("Overhead", "Node-Selectors", "Tolerations", "Topology Spread Constraints"),
    *("Scheduling Gates", "SchedulingGates"),
)
_TOP_LEVEL = {
    *("Start Time", "IP", "IPs", "Priority Class Name", "Runtime Class Name", "NominatedNodeName", "Unschedulable"),
    *("Addresses", "CreationTimestamp", "Lease", "System Info", "Non-terminated Pods", "Allocated resources"),
    *("StorageClass", "Volume", "Finalizers", "Access Modes", "VolumeMode", "Used By"),
    *_AFTER_NAME,
    *_AFTER_CONTAINERS,
}
_KIND_BY_FIELD = {
    "Access Modes": "PersistentVolumeClaim",
    "Update Strategy": "StatefulSet",
    "Desired Number of Nodes Scheduled": "DaemonSet",
    "Concurrency Policy": "CronJob",
    "Parallelism": "Job",
    "Pods Status": "ReplicaSet",
    "Pod Template": "Deployment",
}
_CLAIM = re.compile(r"^ +ClaimName: +([a-z0-9][a-z0-9.-]*)$", re.MULTILINE)
_COUNT = re.compile(r"(\d{1,9}) (desired|updated|total|current|available|unavailable|Running|Waiting)\b")
_NAME = re.compile(r"[a-z0-9][a-z0-9.-]{0,252}")
_GATE = re.compile(r"[a-z0-9][\w./-]*")
_PORT = re.compile(r"(\d{1,5})/([A-Z]+)")


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def with_indentation(lines: list[str]) -> list[str]:
    """Indent a description again, if a chat or a web page has trimmed each of its lines."""
    if any(_indent(line) for line in lines if line.strip()):
        return lines
    indented: list[str] = []
    section = ""
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        field = _FIELD.match(line)
        name = field[1] if field else ""
        in_containers = section.endswith("Containers")
        if not indented or name in (_AFTER_CONTAINERS if in_containers else _TOP_LEVEL):
            section, depth = name, 0
        elif not in_containers:
            depth = len(section) + 2
        elif _CONTAINER.fullmatch(name) and following.startswith(("Image:", "Container ID:")):
            depth = 2
        else:
            depth = 4 if name[:1].isupper() else 6
        indented.append(" " * depth + line)
    return indented


def sections(lines: Sequence[str]) -> dict[str, list[str]]:
    """The fields that begin where the first does. The first line of each is what stands beside its name.

    What a wrapped line or a terminal has put further left opens no field, and none replaces an earlier one.
    """
    found: dict[str, list[str]] = {}
    lines = [line.expandtabs() for line in lines]
    edge = next((_indent(line) for line in lines if line.strip()), 0)
    name, current = "", list[str]()
    for line in lines:
        named = _FIELD.match(line, edge) if _indent(line) == edge else None
        if named and (not name.endswith("Containers") or named[1] in _AFTER_CONTAINERS):
            name, current = named[1], [(named[2] or "").strip()]
            found.setdefault(name, current)
        else:
            current.append(line)
    return found


def _column(fields: Mapping[str, list[str]], name: str) -> list[str]:
    """The lines of a list, as far as they stand to the right of its name."""
    lines = fields.get(name, [""])
    return [lines[0], *takewhile(lambda line: _indent(line) > len(name), lines[1:])]


def names_an_object(fields: Mapping[str, list[str]], is_indented: bool) -> bool:
    """Whether its `Name` is an object's. In a description that is cut or wrapped, it can be a variable's."""
    names = list(fields)
    if len(names) > 1:
        return names[1] in _AFTER_NAME
    return not is_indented


def is_interrupted(fields: Mapping[str, list[str]]) -> bool:
    """Whether its containers cannot be made out, or a list is followed by what is neither a value nor a field."""
    if "Containers" in fields and not _containers(fields["Containers"]):
        return True
    rests = (fields[name][len(_column(fields, name)) :] for name in _LISTS if name in fields)
    return any(rest and rest[0].strip() for rest in rests)


def _values(lines: Sequence[str]) -> list[str]:
    return [line.strip() for line in lines if line.strip() not in ("", "<none>")]


def _pairs(lines: Sequence[str]) -> dict[str, str]:
    return {match[1]: match[2] for match in map(_PAIR.fullmatch, _values(lines)) if match}


def _amounts(lines: Sequence[str]) -> dict[str, Any]:
    amounts: dict[str, Any] = {}
    for match in filter(None, map(_AMOUNT.match, lines)):
        amounts.setdefault(match[1], match[2])
    return amounts


def _containers(lines: Sequence[str]) -> list[ContainerJson]:
    containers = []
    for name, own in sections(lines[1:]).items():
        # Arguments and variables can hold lines that look like fields, at any indentation.
        fields = sections([line for line in own[1:] if line.startswith("  ")])
        if own[0] or not _CONTAINER.fullmatch(name) or _OF_A_CONTAINER.isdisjoint(fields):
            continue
        held = _PORT.findall(" ".join(fields.get("Host Port") or fields.get("Host Ports") or ()))
        ports = [Port(host_port=int(number), protocol=protocol) for number, protocol in held]
        amounts = Resources(_amounts(fields.get("Requests", ())), _amounts(fields.get("Limits", ())))
        containers.append(ContainerJson(name, amounts, ports))
    return containers


def _tolerations(lines: Sequence[str]) -> Iterator[Toleration]:
    for match in filter(None, map(_TOLERATION.fullmatch, _values(lines))):
        if match[0].startswith("op=Exists"):
            yield Toleration(operator="Exists")
        else:
            seconds = int(match["seconds"][:9]) if match["seconds"] else None
            operator = match["exists"] and "Exists"
            yield Toleration(match["key"] or None, operator, match["value"], match["effect"], seconds)


def _first(fields: Mapping[str, list[str]], name: str) -> str | None:
    return next(iter(_values(fields.get(name, ())[:1])), None)


def described_kind(fields: Mapping[str, list[str]]) -> str:
    """Return the kind of a namespaced object, by the first field that tells it."""
    return next((kind for field, kind in _KIND_BY_FIELD.items() if field in fields), "Pod")


def described_metadata(fields: Mapping[str, list[str]]) -> Metadata:
    kind, _, owner = (_first(fields, "Controlled By") or "").partition("/")
    owners = [Reference(kind, owner)] if owner else None
    name, namespace = _first(fields, "Name"), _first(fields, "Namespace")
    return Metadata(name, namespace=namespace, labels=_pairs(_column(fields, "Labels")), owner_references=owners)


def described_trouble(kind: str, fields: Mapping[str, list[str]]) -> Description | None:
    """Return what the description of a claim or a workload shows to be wrong."""
    if kind == "PersistentVolumeClaim":
        phase = _first(fields, "Status")
        return Description(kind, phase) if phase in ("Pending", "Lost") else None
    lines = [_first(fields, name) or "" for name in ("Replicas", "Pods Status", "Pods Statuses")]
    counts = {word.lower(): int(number) for number, word in _COUNT.findall(" ".join(lines))}
    conditions = "\n".join(fields.get("Conditions", ()))
    newest = _NAME.match(_first(fields, "NewReplicaSet") or "")
    failing = newest[0] if newest and re.search(r"ReplicaFailure +True", conditions) else None
    made = min((counts[word] for word in ("updated", "total", "current") if word in counts), default=0)
    if not (failing or counts.get("unavailable") or counts.get("waiting") or made < counts.get("desired", 0)):
        return None
    return Description(kind, ", ".join(f"{number} {word}" for word, number in counts.items()), failing)


def described_pod(fields: Mapping[str, list[str]]) -> KubeObject:
    of_pod = sections(fields.get("Resources", [""])[1:])
    gates = _values(_column(fields, "Scheduling Gates") + _column(fields, "SchedulingGates"))
    spec = Spec(
        _containers(fields.get("Containers", ())),
        _containers(fields.get("Init Containers", ())),
        _amounts(fields.get("Overhead", ())),
        node_name=(_first(fields, "Node") or "").partition("/")[0] or None,
        node_selector=_pairs(_column(fields, "Node-Selectors")),
        tolerations=tuple(_tolerations(_column(fields, "Tolerations"))),
        resources=Resources(*(_amounts(of_pod.get(part, ())) for part in ("Requests", "Limits"))) if of_pod else None,
        volumes=[
            Volume(persistent_volume_claim=ClaimName(name))
            for name in _CLAIM.findall("\n".join(fields.get("Volumes", ())))
        ],
        scheduling_gates=[Reference(name=each) for each in _GATE.findall(" ".join(gates))],
        runtime_class_name=_first(fields, "Runtime Class Name"),
        priority=int(priority) if re.fullmatch(r"-?\d{1,10}", priority := _first(fields, "Priority") or "") else 0,
    )
    phase = (_first(fields, "Status") or "Pending").split()[0]
    containers = "\n".join([*fields.get("Init Containers", ()), *fields.get("Containers", ())])
    waiting = re.findall(r"State: +Waiting\n +Reason: +(\w+)", containers)
    keys = {"phase": phase, "containerStatuses": [{"state": {"waiting": {"reason": each}}} for each in waiting]}
    return KubeObject("Pod", described_metadata(fields), spec, msgspec.convert(keys, Status))


def described_node(fields: Mapping[str, list[str]]) -> tuple[KubeObject, dict[str, Any] | None]:
    """Return a node, and what its pods ask for in all. That is None if the description is cut off before it."""
    found = filter(None, map(_TAINT.fullmatch, _values(_column(fields, "Taints"))))
    taints = [Taint(key=match[1], value=match[2] or None, effect=match[3]) for match in found]
    spec = Spec(taints=tuple(taints), unschedulable=_first(fields, "Unschedulable") == "true")
    status = Status(allocatable=_amounts(fields.get("Allocatable", ())))
    node = KubeObject("Node", described_metadata(fields), spec, status)
    pods = re.search(r"\d+", _first(fields, "Non-terminated Pods") or "")
    used = _amounts(fields.get("Allocated resources", ()))
    # kubectl has a row for each of these that the node has.
    rows = {name for name in status.allocatable or () if name in ("cpu", "memory") or "/" in name}
    return node, used | {"pods": pods[0] if pods else 0} if used and rows <= used.keys() else None
