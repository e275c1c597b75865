"""Amounts as the manifests of pods spell them."""

import math
import re
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Any

from logmine.model import reasons as reason
from logmine.model.needs import Needs

MIB = 1 << 20
POD_NAMES = {"cpus": "cpu", "mem": "memory", "disk": "ephemeral-storage", "gpus": "nvidia.com/gpu"}


_OUR_NAMES = {name: ours for ours, name in POD_NAMES.items()} | {"vcore": "cpus"}
# A scheduler of pods counts whole thousandths of a cpu, and whole units of all else.
_STEPS_IN_OUR_UNIT = {"cpus": 1000, "mem": MIB, "disk": MIB}
_QUANTITY = re.compile(r"([+-]?(?:\d{1,30}\.?\d{0,30}|\.\d{1,30})(?:[eE][+-]?\d\d?)?)([numkMGTPE]|[KMGTPE]i)?")
_FACTORS: dict[str | None, Decimal] = {None: Decimal(1)}
_FACTORS |= {unit: Decimal(1000) ** power for power, unit in enumerate("num kMGTPE", -3)}
_FACTORS |= {f"{unit}i": Decimal(1024) ** power for power, unit in enumerate("KMGTPE", 1)}


@lru_cache(maxsize=4096)
def read_quantity(name: str, text: str | float) -> tuple[str, float]:
    """Return the resource and the amount, in logmine's name and unit. Raises ValueError."""
    if not (match := _QUANTITY.fullmatch(str(text).strip())):
        raise ValueError(f"{str(text)[:40]!r} is no quantity of {name[:80]}")
    is_cpu = _OUR_NAMES.get(name) == "cpus"
    return from_steps(name, math.ceil(Decimal(match[1]) * _FACTORS[match[2]] * (1000 if is_cpu else 1)))


def from_steps(name: str, steps: int) -> tuple[str, float]:
    return (ours, steps / _STEPS_IN_OUR_UNIT.get(ours, 1)) if (ours := _OUR_NAMES.get(name)) else (name, float(steps))


def _is_size(resource: str) -> bool:
    """Return whether a resource, or a key of a quota, is kept in MiB."""
    return resource in ("mem", "disk") or resource.endswith(("memory", "storage"))


def read_quota_amount(key: str, text: str | float) -> float:
    """Return an amount under a quota's key, such as `limits.memory`, in logmine's unit. Raises ValueError."""
    if _is_size(key):
        return read_quantity("memory", text)[1]
    return read_quantity("cpu" if key.rpartition(".")[2] == "cpu" else key, text)[1]


def left_of(total: Mapping[str, float], used: Mapping[str, float]) -> dict[str, float]:
    return {name: round(most - used.get(name, 0.0), 9) for name, most in total.items()}


def as_needs(amounts: Mapping[str, float] | None) -> dict[str, Any]:
    """Return the `needs` and `other_needs` of an event."""
    if not amounts:
        return {}
    others = {name: amount for name, amount in amounts.items() if name not in reason.SHORT_OF}
    cpus, mem, disk, gpus = (amounts.get(name, 0.0) for name in reason.SHORT_OF)
    return {"needs": Needs(cpus, mem, disk, gpus), "other_needs": others}


def quantity(resource: str, value: float) -> str:
    """Spell an amount exactly, as a manifest would: `500m`, `2Gi`."""
    if _is_size(resource) or "hugepages-" in resource:
        size = round(value * MIB if _is_size(resource) else value)
        if not size:
            return "0"
        units = (("Gi", 1 << 30), ("Mi", MIB), ("G", 10**9), ("M", 10**6), ("Ki", 1 << 10), ("", 1))
        return next(f"{size // unit}{suffix}" for suffix, unit in units if not size % unit)
    return f"{value:.0f}" if value == round(value) else f"{value * 1000:.0f}m"


def free_quantity(resource: str, value: float) -> str:
    """Spell an amount that is free. Memory and disk are rounded down to whole Mi, as their bytes are not exact."""
    if _is_size(resource) and value >= 1:
        value = math.floor(value)
    return quantity(resource, value)
