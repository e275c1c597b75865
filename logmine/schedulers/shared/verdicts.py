"""The parts of a verdict that every scheduler shares."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from logmine.model import reasons as reason
from logmine.model.needs import Shortfall
from logmine.model.words import amount, listed
from logmine.placement.app import Stop

# A shorter wait for an offer is ordinary.
LONG_WAIT_SECONDS = 60
LEADER_GONE = "leader_gone"


class Verdict(NamedTuple):
    cause: str
    sentence: str

    def adding(self, remarks: Iterable[str | None]) -> "Verdict":
        return Verdict(self.cause, "; ".join([self.sentence.removesuffix("."), *filter(None, remarks)]) + ".")


def failing(hosts: Sequence[Stop], name: str) -> list[Stop]:
    return [host for host in hosts if name in host.reasons]


def shortage(hosts: Sequence[Stop]) -> str:
    """`cpus (needs 4, the best offer is 2 on b1)`, for each resource that some host lacks."""
    best: dict[str, tuple[Shortfall, str | None]] = {}
    for host in hosts:
        for each in host.short:
            if each.resource not in best or (each.offered or 0) > (best[each.resource][0].offered or 0):
                best[each.resource] = each, host.host
    lacking = Counter(each.resource for host in hosts for each in host.short)
    parts = []
    for name, count in lacking.most_common():
        each, host_name = best[name]
        need = "" if each.needed is None else f"needs {amount(each.needed)}, "
        most = f"at most {amount(each.offered)} free" + (
            f" on {host_name}" if host_name and count == len(hosts) else ""
        )
        share = "" if count == len(hosts) else f" on {count} of them"
        parts.append(f"{name} ({need}{most if each.offered else 'none free'}{share})")
    unmeasured = [name for name, failed in reason.SHORT_OF.items() if name not in best and failing(hosts, failed)]
    return listed([*parts, *unmeasured]) or "resources"
