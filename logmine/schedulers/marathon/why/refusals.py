"""What is kept of one app's rejections: counts, and the latest on each agent. Their order does not matter."""

from collections import Counter

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.events import FunnelStep, Rejection
from logmine.model.needs import Constraint, Needs
from logmine.model.reasons import NO_REASON, charge_of
from logmine.model.time import NEVER, SECOND, Instant
from logmine.schedulers.shared.stats import Timeline

_PENDING_COUNTS = 1_000


def funnel(charged: Counter[str], processed: int) -> list[FunnelStep]:
    steps = []
    for name in reason.FUNNEL:
        steps.append(FunnelStep(name, processed, charged[name]))
        processed -= charged[name]
    return steps


def merged_needs(newer: Needs, older: Needs) -> Needs:
    """Each message of a log gives only a part."""
    if newer.cpus is None and newer.mem is None:
        newer = replace(newer, cpus=older.cpus, mem=older.mem, disk=older.disk, gpus=older.gpus)
    # Up to 1.6.0 the need for disk is logged only where it is not met.
    if newer.disk is None and (newer.cpus, newer.mem) == (older.cpus, older.mem):
        newer = replace(newer, disk=older.disk)
    if not newer.ports and newer.dynamic_ports is None:
        newer = replace(newer, ports=older.ports, dynamic_ports=older.dynamic_ports)
    return replace(newer, roles=newer.roles or older.roles)


def _combined(first: Rejection, second: Rejection) -> Rejection:
    """One attempt, of which each tells a part."""
    reasons = reason.in_order((*first.reasons, *second.reasons))
    return replace(
        first,
        agent_id=first.agent_id or second.agent_id,
        hostname=first.hostname or second.hostname,
        reasons=reasons,
        unchecked=tuple(name for name in first.unchecked if name in second.unchecked),
        inferred=tuple(dict.fromkeys((*first.inferred, *second.inferred))),
        needs=merged_needs(first.needs, second.needs),
        shortfalls=first.shortfalls or second.shortfalls,
        missing_ports=first.missing_ports or second.missing_ports,
        constraints=first.constraints or second.constraints,
        offer=first.offer or second.offer,
    )


def _later(old: Rejection | None, new: Rejection) -> Rejection:
    if old is None:
        return new
    if new.offer_id == old.offer_id is not None:
        return _combined(old, new)
    return new if new.at >= old.at else old


class Counts:
    def __init__(self) -> None:
        self.charged: Counter[str] = Counter()
        self.by_reason: Counter[str] = Counter()
        self.timeline = Timeline()


class Refusals:
    def __init__(self) -> None:
        self.first = NEVER
        self.last = NEVER
        self._counts = Counts()
        # Rejections by second and reasons, which is quicker to keep than `_counts`.
        self._pending: dict[tuple[int, tuple[str, ...]], int] = {}
        self._latest: dict[object, Rejection] = {}
        # When each need, and each list of failed constraints, was last told.
        self._needs: dict[Needs, Instant] = {}
        self._constraints: dict[tuple[Constraint, ...], Instant] = {}

    def add(self, rejection: Rejection, counts: bool = True) -> None:
        """`counts` is false for the second account of one attempt."""
        time, pending = rejection.at, self._pending
        if counts:
            tick = time // SECOND, rejection.reasons
            pending[tick] = pending.get(tick, 0) + 1
            if len(pending) > _PENDING_COUNTS:
                self.counts()
        if time >= self.last:
            self.last = self._needs[rejection.needs] = time
        elif time > self._needs.setdefault(rejection.needs, time):
            self._needs[rejection.needs] = time
        if time and not NEVER < self.first <= time:
            self.first = time
        if failed := rejection.constraints:
            self._constraints[failed] = max(time, self._constraints.get(failed, NEVER))
        key = rejection.agent_id or rejection.hostname or (rejection.reasons, failed)
        old = self._latest.get(key)
        is_next = old is None or (time > old.at and old.offer_id != rejection.offer_id)
        self._latest[key] = rejection if is_next else _later(old, rejection)

    def counts(self) -> Counts:
        for (second, reasons), count in self._pending.items():
            self._counts.charged[charge_of(reasons)] += count
            for name in reasons or (NO_REASON,):
                self._counts.by_reason[name] += count
            if second:
                self._counts.timeline.add(second, charge_of(reasons), count)
        self._pending.clear()
        return self._counts

    @property
    def count(self) -> int:
        return self.counts().charged.total()

    @property
    def sized_at(self) -> Instant:
        """When a rejection last told its amounts."""
        return max((at for needs, at in self._needs.items() if needs.cpus is not None), default=NEVER)

    def needs(self, since: Instant) -> Needs:
        """The latest of each part. From before `since` only the amounts count, and only if nothing is later."""
        found = Needs()
        for needs, time in sorted(self._needs.items(), key=lambda told: told[1], reverse=True):
            if time and time < since:
                needs = Needs() if found.amounts() else replace(needs, ports=(), dynamic_ports=None)
            found = merged_needs(found, needs)
        return found

    def constraints(self, since: Instant) -> list[Constraint]:
        return [each for failed, time in self._constraints.items() if not time or time >= since for each in failed]

    def absorb(self, other: "Refusals") -> None:
        self._counts.charged.update(other.counts().charged)
        self._counts.by_reason.update(other.counts().by_reason)
        self._counts.timeline.absorb(other.counts().timeline)
        self.first, self.last = min(self.first or other.first, other.first or self.first), max(self.last, other.last)
        self._needs |= {key: max(time, self._needs.get(key, NEVER)) for key, time in other._needs.items()}
        self._constraints |= {
            key: max(time, self._constraints.get(key, NEVER)) for key, time in other._constraints.items()
        }
        shared = self._latest.keys() & other._latest.keys()
        self._latest |= other._latest | {key: _later(self._latest[key], other._latest[key]) for key in shared}

    def forget(self, before: Instant) -> None:
        self._latest = {key: each for key, each in self._latest.items() if (each.at or before) >= before}
        self._needs = {key: time for key, time in self._needs.items() if time >= min(before, self.last)}

    def latest(self) -> list[Rejection]:
        """One for each agent. Some accounts give only its host, and some only its id."""
        if all([each.agent_id for each in self._latest.values()]):
            return list(self._latest.values())
        agents = {key: each for key, each in self._latest.items() if each.agent_id or not each.hostname}
        on_host = {each.hostname: key for key, each in sorted(agents.items(), key=lambda item: item[1].at)}
        for each in self._latest.values():
            if each.hostname and not each.agent_id:
                key = on_host.get(each.hostname, each.hostname)
                agents[key] = _later(agents.get(key), each)
        return list(agents.values())
