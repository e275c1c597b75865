"""From what `kubectl describe` prints of a pod or a node to the object, as far as it shows that."""

import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from logmine.model.pods import Taint, Toleration
from logmine.schedulers.kubernetes.read.objects import (
    ContainerJson,
    KubeObject,
    Metadata,
    Port,
    Reference,
    Resources,
    Spec,
    Status,
)

_FIELD = re.compile(r"([A-Za-z][\w ./-]*):(?:\s+(.*))?$")
_TOLERATION = re.compile(
    r"(?P<key>[^=:\s]*)(?:=(?P<value>[^:\s]*))?(?::(?P<effect>\w+))?"
    r"\s*(?P<exists>op=Exists)?(?: for (?P<seconds>\d+)s)?"
)
_AMOUNT = re.compile(r"\s*([\w./-]+):?\s+(\d[\w.]*)")
_PORT = re.compile(r"(\d{1,5})/([A-Z]+)")


def sections(lines: Sequence[str]) -> dict[str, list[str]]:
    """The fields at the left edge. The first line of each is what stands beside its name."""
    found: dict[str, list[str]] = {}
    current: list[str] = []
    for line in textwrap.dedent("\n".join(lines)).split("\n"):
        if named := _FIELD.match(line):
            current = found[named[1]] = [(named[2] or "").strip()]
        else:
            current.append(line)
    return found


def _values(lines: Sequence[str]) -> list[str]:
    return [line.strip() for line in lines if line.strip() not in ("", "<none>")]


def _pairs(lines: Sequence[str]) -> dict[str, str]:
    return dict(each.partition("=")[::2] for each in _values(lines))


def _amounts(lines: Sequence[str]) -> dict[str, Any]:
    return {match[1]: match[2] for match in map(_AMOUNT.match, lines) if match}


def _containers(lines: Sequence[str]) -> list[ContainerJson]:
    containers = []
    for name, own in sections(lines[1:]).items():
        # Arguments and variables can hold lines that look like fields, at any indentation.
        fields = sections([line for line in own[1:] if line.startswith("  ")])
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


def described_metadata(fields: Mapping[str, list[str]]) -> Metadata:
    kind, _, owner = (_first(fields, "Controlled By") or "").partition("/")
    owners = [Reference(kind, owner)] if owner else None
    name, namespace = _first(fields, "Name"), _first(fields, "Namespace")
    return Metadata(name, namespace=namespace, labels=_pairs(fields.get("Labels", ())), owner_references=owners)


def described_pod(fields: Mapping[str, list[str]]) -> KubeObject:
    spec = Spec(
        _containers(fields.get("Containers", ())),
        _containers(fields.get("Init Containers", ())),
        _amounts(fields.get("Overhead", ())),
        node_name=(_first(fields, "Node") or "").partition("/")[0] or None,
        node_selector=_pairs(fields.get("Node-Selectors", ())),
        tolerations=tuple(_tolerations(fields.get("Tolerations", ()))),
        priority=int(priority) if re.fullmatch(r"-?\d{1,10}", priority := _first(fields, "Priority") or "") else 0,
    )
    phase = (_first(fields, "Status") or "Pending").split()[0]
    containers = "\n".join([*fields.get("Init Containers", ()), *fields.get("Containers", ())])
    waiting = re.findall(r"State: +Waiting\n +Reason: +(\w+)", containers)
    keys = {"phase": phase, "containerStatuses": [{"state": {"waiting": {"reason": each}}} for each in waiting]}
    return KubeObject("Pod", described_metadata(fields), spec, msgspec.convert(keys, Status))


def described_node(fields: Mapping[str, list[str]]) -> tuple[KubeObject, dict[str, Any]]:
    """And what its pods ask for in all."""
    taints = []
    for text in _values(fields.get("Taints", ())):
        pair, _, effect = text.rpartition(":")
        taints.append(Taint(pair.partition("=")[0], effect, pair.partition("=")[2] or None))
    spec = Spec(taints=tuple(taints), unschedulable=_first(fields, "Unschedulable") == "true")
    status = Status(allocatable=_amounts(fields.get("Allocatable", ())))
    node = KubeObject("Node", described_metadata(fields), spec, status)
    pods = re.search(r"\d+", _first(fields, "Non-terminated Pods") or "")
    return node, _amounts(fields.get("Allocated resources", ())) | {"pods": pods[0] if pods else 0}
