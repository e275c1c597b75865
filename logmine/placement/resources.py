"""The filter for amounts of cpu, memory and the like. The matcher compares `Request.amounts` with `Request.free`."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.hosts import Host
from logmine.model.words import amount, with_unit
from logmine.placement.edits import AnyRequest, Edit, Severity
from logmine.placement.failures import NodeFailure, shortage
from logmine.placement.filters import Filter

# Up to each bound, the step between the amounts that a person would type.
_CPU_STEPS = ((0.1, 0.01), (1, 0.05), (4, 0.1), (16, 0.5), (1e3, 1))
_MIB_STEPS = (
    (128, 16),
    (512, 32),
    (1024, 64),
    (4096, 128),
    (8192, 256),
    (16384, 512),
    (2**17, 1024),
    (2**24, 2**13),
)
_ON_EVERY_HOST = ("cpus", "mem", "disk", "pods")
_STEPS = {"cpus": _CPU_STEPS, "mem": _MIB_STEPS, "disk": _MIB_STEPS, "gpus": ((64, 1),)}


def devices_of(amounts: Mapping[str, float]) -> list[str]:
    """Return the resources among these that only some hosts have, such as GPUs."""
    return [name for name, need in amounts.items() if need > 0 and name not in _ON_EVERY_HOST]


def has_devices(host: Host, amounts: Mapping[str, float]) -> bool:
    """Return whether a host has some of each device among these amounts, in use or not."""
    return all(host.total and host.total.summed().get(name) for name in devices_of(amounts))


@lru_cache(maxsize=128)
def round_amounts(resource: str, need: float) -> list[float]:
    """Return the amounts that `need` may be cut to, smallest first. Zero is never among them."""
    amounts, start = set[float](), 0.0
    for bound, step in _STEPS[resource]:
        count = round((min(bound, need) - start) / step)
        amounts.update(round(start + step * n, 2) for n in range(1, count + 1))
        start = bound
    if resource != "gpus" and round(need / 2, 3) == need / 2:
        amounts.add(need / 2)
    return sorted(float(each) for each in amounts if 0 < each < need)


class ResourceFilter(Filter[AnyRequest]):
    cause = "resources"
    reasons = frozenset((*reason.SHORT_OF.values(), reason.OTHER_RESOURCES))

    def describe(self, app: AnyRequest, failures: Sequence[NodeFailure]) -> str:
        # What a host without free GPUs has of the rest is of no use to the app.
        with_gpus = [each for each in failures if reason.GPUS not in each.reasons]
        groups = filter(None, (with_gpus, [each for each in failures if reason.GPUS in each.reasons]))
        return "; ".join(f"{self.nodes_have(each)} too little {shortage(each)}" for each in groups)

    def cuts(self, app: AnyRequest, deep: bool) -> Iterator[Edit]:
        for name in reason.SHORT_OF:
            need = app.amounts.get(name, 0.0)
            allowed = [each for each in round_amounts(name, need) if deep or each >= need / 2]
            if allowed:
                yield Edit(self, name, need, allowed[0], Severity.AMOUNT)

    def milder(self, app: AnyRequest, edit: Edit) -> list[Edit]:
        return [edit._replace(new=each) for each in round_amounts(edit.what, edit.old) if each >= edit.new]

    def apply(self, app: AnyRequest, edit: Edit) -> AnyRequest:
        return replace(app, amounts={**app.amounts, edit.what: edit.new})

    def describe_edit(self, edit: Edit, before: AnyRequest, after: AnyRequest) -> str:
        return f"{edit.what} {amount(edit.old)} → {with_unit(edit.what, edit.new)}"

    def caution(self, edit: Edit, before: AnyRequest, after: AnyRequest) -> str | None:
        return "It can be killed if it uses more memory than that." if edit.what == "mem" else None
