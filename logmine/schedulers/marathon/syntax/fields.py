"""Reads each terminal of grammars/messages.lark into the fields of a fact."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import msgspec

from logmine.cache import BoundedCache
from logmine.model.needs import Constraint
from logmine.model.offers import Disk, Offer, Range, Reservation, Resource
from logmine.schedulers.marathon import releases
from logmine.schedulers.marathon.syntax.facts import Result
from logmine.schedulers.marathon.syntax.offers import Dump, OfferJson, read_dump, read_resource
from logmine.schedulers.marathon.syntax.protobuf import TooDeep, parse_constraint_list, parse_fields
from logmine.schedulers.shared.grammar import Grammar, Reader, Unreadable, grammar_text

Fields = dict[str, Any]

_SECONDS_IN = {"day": 86400, "hour": 3600, "minute": 60, "second": 1, "millisecond": 1e-3, "microsecond": 1e-6}
_TASK_ID = re.compile(
    r"(?P<app>.+?)\.(?:instance-|marathon-)?(?P<uuid>[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})(?:\..*)?"
    r"|(?P<short_app>.+)\.(?:(?:instance|marathon)-(?P<name>[^.]+)(?:\.[^.]+){0,2}|(?P<last>[^.]+))"
)
_LONGEST_CUT_LIST = 16
_LAUNCHER = re.compile(r"/launchQueue/(?:[^/]+/)*\d+-([^/#\]]+)(?:#-?\d+)?\]")


def _resource_name(name: str) -> str:
    return "cpus" if name == "cpu" else str(name)


def _too_little_disk(children: list[Any]) -> Result:
    _, (wanted_type, needed), of_volume, disks = children
    sizes = [size for disk_type, size in disks if disk_type == wanted_type]
    # Only root disks add up; a volume must fit on one path or mount.
    offered = sum(sizes, 0.0) if wanted_type == "root" else max(sizes, default=0.0)
    return Result("disk", False, needed, offered, wanted_type if of_volume else None)


def _reservation_fields(children: list[Any]) -> Fields:
    role, principal, disk_id = children
    return {
        "role": str(role),
        "reservation": Reservation(principal.strip()) if principal else None,
        "disk": Disk(persistence_id=disk_id.strip()) if disk_id else None,
    }


def _selector(children: list[Any]) -> Fields:
    reserving, roles, labels = (*children, None)[:3]
    task = (labels or {}).get("marathon_task_id")
    fields = {"roles": roles, "on_reservation": labels is not None, "reserving": bool(reserving)}
    return fields | ({"app": _task(task)["app"]} if task else {})


_PARTS = Reader(
    Grammar(
        grammar_text("resources.lark"),
        ["selector", "results", "leftovers", "port_need", "port_list", "port_mappings", "reasons", "duration"],
    ),
    {
        "selector": _selector,
        "roles": lambda roles: tuple(map(str, roles)),
        "labels": dict,
        "label": lambda pair: tuple(map(str, pair)),
        "results": tuple,
        "leftovers": tuple,
        "enough": lambda c: Result(_resource_name(c[0]), True, float(c[1]), float(c[2])),
        "too_little": lambda c: Result(_resource_name(c[0]), False, float(c[1]), float(c[2])),
        "absent": lambda c: Result(_resource_name(c[0]), False, None, 0.0),
        "enough_disk": lambda c: Result("disk", True, c[2] and float(c[2]), None),
        "too_little_disk": _too_little_disk,
        "disk": lambda c: (str(c[0]), float(c[1])),
        "disks": list,
        "scalar_left": lambda c: Resource(str(c[0]), scalar=float(c[2]), **c[1] or {}),
        "ranges_left": lambda c: Resource(str(c[0]), ranges=c[2], omitted_ranges=int(c[3] or 0), **c[1] or {}),
        "holder": _reservation_fields,
        "ranges": tuple,
        "range": lambda c: Range(int(c[0]), int(c[1])),
        "port_need": lambda c: {"ports": c[0] or (), "dynamic_ports": int(c[1] or 0)},
        "required": lambda c: c[0],
        "port_list": lambda ports: tuple(port for port in map(int, ports) if port),
        "port_mappings": list,
        "port_mapping": lambda c: int(c[1]),
        "reasons": lambda names: tuple(map(str, names)),
        "duration": lambda c: sum(
            int(amount) * _SECONDS_IN.get(unit.rstrip("s"), 1e-9) for amount, unit in zip(c[::2], c[1::2], strict=True)
        ),
    },
    literals=r"(?<=[ (>,:])[0-9]{1,19}(?:\.[0-9]+)?(?![\w.])",
)


def _or_none(read: Callable[[str], tuple[Any, ...]], text: str) -> tuple[Any, ...] | None:
    try:
        return read(text)
    except Unreadable:
        return None


def _read_leftovers(text: str) -> tuple[Any, ...]:
    return (read_resource(parse_fields(text)),) if text.startswith("name:") else _PARTS.parse("leftovers", text)


_RESULTS = BoundedCache(partial(_or_none, partial(_PARTS.parse, "results")), 6_000_000)
_LEFTOVERS = BoundedCache(partial(_or_none, _read_leftovers), 6_000_000)
_SELECTORS: BoundedCache[str, Fields] = BoundedCache(lambda text: _PARTS.parse("selector", text))
_DUMPS: BoundedCache[str, Dump] = BoundedCache(lambda text: read_dump(text, cut=False), 4_000_000)


def _app_of(safe_id: str) -> str:
    return "/" + safe_id.replace("_", "/")


def _task(task_id: str) -> Fields:
    """Return the app of a task, and its instance in a form that the task id and the instance id share."""
    match = _TASK_ID.fullmatch(task_id)
    if not match:
        return {"app": None}
    safe_id = match["app"] or match["short_app"]
    return {"app": _app_of(safe_id), "task": f"{safe_id}.{match['uuid'] or match['name'] or match['last']}"}


def _matcher(text: str) -> Fields:
    """Return the app that an offer matcher works for, if its name shows one."""
    launcher = _LAUNCHER.search(text)
    if launcher:
        return {"app": _app_of(launcher[1])}
    if "ActorOfferMatcher(" in text and not text.endswith(")"):
        raise Unreadable
    return {}


def _parse_list(read: Mapping[str, tuple[Any, ...] | None], text: str, separator: str, cut: bool) -> tuple[Any, ...]:
    """Parse a list, with a cache for each item.

    A piece that is no item had the separator inside it, and is read together with those after it.
    """
    items: list[Any] = []
    pieces = text.split(separator)
    for index, piece in enumerate(pieces):
        more = read[piece]
        if more is None:
            ends = range(min(len(pieces), index + _LONGEST_CUT_LIST), index + 1, -1) if cut else [len(pieces)]
            more = next(filter(None, (read[separator.join(pieces[index:end])] for end in ends)), None)
            if more is None and not cut:
                raise Unreadable
            return (*items, *(more or ()))
        items += more
    return tuple(items)


def _results(text: str, cut: bool) -> Fields:
    # A list of disks has no mark at its end.
    if cut and not text.endswith((")", "not in offer")):
        text = text.rpartition(", ")[0]
    return {"results": _parse_list(_RESULTS, text, ", ", cut)}


def _leftovers(text: str, cut: bool) -> Fields:
    cut = cut and not text.endswith("left.")
    text = text.rpartition("; ")[0] if cut else text.removesuffix("left.").rstrip()
    try:
        return {"offer": Offer(_parse_list(_LEFTOVERS, text, "; ", cut) if text else (), (), partial=cut)}
    except Unreadable:
        # The host and the passes in front are what attempts wait for.
        return {}


def _constraints(text: str, cut: bool) -> Fields:
    try:
        messages = parse_constraint_list(text)
    except Unreadable as error:
        if not cut or isinstance(error, TooDeep):
            raise
        whole, _, _ = text.rpartition(", field:")
        messages = parse_constraint_list(whole + "]")
    listed = ((each.get("field", str), each.get("operator", str), each.get("value", str)) for each in messages)
    return {"constraints": tuple(Constraint(name, op, value) for name, op, value in listed if name is not None and op)}


def _dump(text: str, cut: bool) -> Fields:
    dump = read_dump(text, cut) if cut else _DUMPS[text]
    return {"agent": dump.agent, "host": dump.host, "offer": dump.offer, "cut": dump.offer.partial}


def _offer_json(text: str, cut: bool) -> Fields:
    try:
        read = msgspec.json.decode("{" + text, type=OfferJson)
    except (msgspec.DecodeError, RecursionError):
        raise Unreadable from None
    return {"offer_id": read.id, "agent": read.agent_id, "host": read.hostname, "offer": read.offer()}


def _mappings(text: str, cut: bool) -> Fields:
    if cut and not text.endswith("]"):
        return {}
    host_ports = _PARTS.parse("port_mappings", text)
    return {"ports": tuple(filter(None, host_ports))}


def _reasons(text: str, cut: bool) -> Fields:
    return {} if cut and not text.endswith(")") else {"reasons": _PARTS.parse("reasons", text)}


def _into(name: str, convert: Callable[[str], Any] = str) -> Callable[[str], Fields]:
    """Return a reader that converts a terminal's text and stores it in the field `name`."""
    return lambda text: {name: convert(text)}


READ_FIELD: dict[str, Callable[[str], Fields]] = {
    "OFFER": lambda _: {},
    "APP": _into("app"),
    "AGENT": _into("agent"),
    "HOST": _into("host"),
    "TASK": _task,
    "MATCHER": _matcher,
    "SELECTOR": lambda text: _SELECTORS[text],
    "JOINED_ROLES": lambda text: {"joined_roles": text[1:-1], "roles": ("*",) if text == "[*]" else None},
    "PORT_NEED": lambda text: _PARTS.parse("port_need", text),
    "PORTS": _into("ports", lambda text: _PARTS.parse("port_list", text)),
    "PORT": _into("missing_port", int),
    "DYNAMIC_PORTS": _into("dynamic_ports", int),
    "CPUS": _into("cpus", float),
    "MEM": _into("mem", float),
    "DISK": _into("disk", float),
    "GPUS": _into("gpus", float),
    "OPS": _into("ops", int),
    "PASSES": _into("passes", int),
    # The parts of a count add up.
    "COUNT": _into("count", int),
    "MORE": _into("count", int),
    "RUNNING": _into("count", lambda text: -int(text)),
    "SECONDS": _into("seconds", float),
    "DURATION": _into("seconds", lambda text: round(float(_PARTS.parse("duration", text)), 9)),
    "RELEASE": _into("releases", lambda text: releases.between(text, text)),
    "TASK_STATE": _into("task_state"),
    "STATUS_TEXT": _into("reconciled", lambda text: text.startswith("Reconciliation")),
}
READ_TAIL: dict[str, Callable[[str, bool], Fields]] = {
    "RESULTS": _results,
    "CONSTRAINTS": _constraints,
    "MAPPINGS": _mappings,
    "REASONS": _reasons,
    "LEFT": _leftovers,
    "DUMP": _dump,
    "BRACKETED_DUMP": lambda text, cut: _dump(text.removesuffix("]"), cut or not text.endswith("]")),
    "OPENED_DUMP": lambda text, cut: _dump("id {" + text, cut),
    "OPENED_JSON": _offer_json,
}
