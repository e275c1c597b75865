"""What is kept of one app's rejections: counts, and the latest on each agent. Their order does not matter."""

from collections import Counter

from msgspec.structs import replace

from logmine import reasons as reason
from logmine.events import FunnelStep, Needs, Rejection
from logmine.why.stats import Timeline, seconds_of

NO_REASON = "NoReasonGiven"


def charge_of(rejection: Rejection) -> str:
    """Marathon charges an attempt to its first reason only."""
    return rejection.reasons[0] if rejection.reasons else NO_REASON


def funnel(charged: Counter[str], processed: int) -> list[FunnelStep]:
    steps = []
    for name in reason.FUNNEL:
        steps.append(FunnelStep(name, processed, charged[name]))
        processed -= charged[name]
    return steps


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
        needs=first.needs if first.needs.amounts() else second.needs,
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
    return new if (new.time or "") >= (old.time or "") else old


class Evidence:
    def __init__(self) -> None:
        self.charged: Counter[str] = Counter()
        self.by_reason: Counter[str] = Counter()
        self.timeline = Timeline()
        self.first: str | None = None
        self.last: str | None = None
        self.needs = Needs()
        self._needs_time = ""
        self._latest: dict[object, Rejection] = {}

    @property
    def count(self) -> int:
        return self.charged.total()

    def add(self, rejection: Rejection, counts: bool = True) -> None:
        """`counts` is false for the second account of one attempt."""
        time = rejection.time
        if counts:
            charge = charge_of(rejection)
            self.charged[charge] += 1
            for name in rejection.reasons or (NO_REASON,):
                self.by_reason[name] += 1
            if (seconds := seconds_of(time)) is not None:
                self.timeline.add(seconds, charge)
        self._span(time, time)
        self.note_needs(rejection.needs, time)
        key = rejection.agent_id or rejection.hostname or (rejection.reasons, rejection.constraints)
        self._latest[key] = _later(self._latest.get(key), rejection)

    def note_needs(self, needs: Needs, time: str | None) -> None:
        if needs.cpus is None and needs.mem is None:
            return
        newer, older = (needs, self.needs) if time is None or time >= self._needs_time else (self.needs, needs)
        # Up to 1.6.0 the need for disk is logged only where it is not met.
        if newer.disk is None and older.disk and (newer.cpus, newer.mem) == (older.cpus, older.mem):
            newer = replace(newer, disk=older.disk)
        self.needs, self._needs_time = newer, max(self._needs_time, time or "")

    def _span(self, first: str | None, last: str | None) -> None:
        if first and (self.first is None or first < self.first):
            self.first = first
        if last and (self.last is None or last > self.last):
            self.last = last

    def absorb(self, other: "Evidence") -> None:
        self.charged.update(other.charged)
        self.by_reason.update(other.by_reason)
        self.timeline.absorb(other.timeline)
        self._span(other.first, other.last)
        self.note_needs(other.needs, other._needs_time)
        for key, rejection in other._latest.items():
            self._latest[key] = _later(self._latest.get(key), rejection)

    def latest(self) -> list[Rejection]:
        """One for each agent. Some accounts give only its host, and some only its id."""
        agents = {key: each for key, each in self._latest.items() if each.agent_id or not each.hostname}
        on_host = {each.hostname: key for key, each in sorted(agents.items(), key=lambda item: item[1].time or "")}
        for each in self._latest.values():
            if each.hostname and not each.agent_id:
                key = on_host.get(each.hostname, each.hostname)
                agents[key] = _later(agents.get(key), each)
        return list(agents.values())
