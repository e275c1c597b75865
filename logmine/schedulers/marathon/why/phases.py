"""How the cause of a wait changes, as the refusals go by."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.events import Rejection
from logmine.model.needs import Constraint, Needs
from logmine.model.reasons import NO_REASON
from logmine.model.time import NEVER, SECOND, Instant, Stretch, instant_at, span_between
from logmine.model.words import amount, listed
from logmine.placement.app import NodeFailure
from logmine.schedulers.marathon.why.agents import STALE_SECONDS
from logmine.schedulers.marathon.why.queue_history import QueueHistory
from logmine.schedulers.marathon.why.verdict import judge
from logmine.schedulers.shared.verdicts import LONG_WAIT_SECONDS
from logmine.schedulers.shared.waits import Phase, Spell, add_phase

# Offers are matched side by side, and their rejections come when each is finished.
_DISORDER_SECONDS = 120
_Kind = tuple[tuple[str, ...], tuple[Constraint, ...], tuple[int, ...]]


def _kind(refusal: Rejection) -> _Kind:
    return refusal.reasons, refusal.constraints, refusal.missing_ports


@lru_cache(maxsize=4096)
def _cause(kinds: frozenset[_Kind]) -> str:
    stops = [NodeFailure(None, frozenset(names or [NO_REASON]), (), ports, rules) for names, rules, ports in kinds]
    return judge(stops, Needs(), QueueHistory()).cause


def common_cause(refusals: Iterable[Rejection]) -> str:
    return _cause(frozenset(map(_kind, refusals)))


class PhaseFinder:
    """One app, or the rejections of one size that name none. The latest refusal on each host counts, as in `why`."""

    def __init__(self) -> None:
        self.phases: list[Phase] = []
        self.latest: dict[str | None, Rejection] = {}
        self.newest: Rejection | None = None
        # What the last rejection that was looked at closely had. Another that has the same changes nothing.
        self.minute: str | None = None
        self.candidates: tuple[str, ...] = ()
        self._kinds: dict[_Kind, list[Any]] = {}
        self._needs, self._swept, self._stretch = Needs(), NEVER, 0

    def note(self, old: Rejection | None, new: Rejection) -> None:
        """`new` has just taken the place of `old` in `latest`."""
        before = self.newest.at if self.newest else new.at
        if not -_DISORDER_SECONDS * SECOND <= new.at - before <= STALE_SECONDS * SECOND:
            self.pause()
            old, self.latest[new.hostname] = None, new
        else:
            self.settle()
        if old and (entry := self._kinds.get(_kind(old))):
            entry[0] -= 1
        self._kinds.setdefault(_kind(new), [0, new])[0] += 1
        self._kinds[_kind(new)][1] = new
        if new.at > self._swept.later(STALE_SECONDS):
            self._sweep(new.at)
        if new.needs.cpus is not None:
            self._needs = Needs(new.needs.cpus, new.needs.mem)
        refusals = tuple([each for count, each in self._kinds.values() if count])
        phase = Phase(start=new.at, last=new.at, cause=common_cause(refusals), event=new, refusals=refusals)
        phase.key, self.candidates = (self._stretch, self._needs, new.app_candidates), new.app_candidates
        add_phase(self.phases, phase, STALE_SECONDS)

    def _sweep(self, now: Instant) -> None:
        self._swept, self._kinds, before = now, {}, now.later(-STALE_SECONDS)
        for host in [host for host, each in self.latest.items() if each.at < before]:
            del self.latest[host]
        for each in self.latest.values():
            self._kinds.setdefault(_kind(each), [0, each])[0] += 1

    def settle(self) -> None:
        if self.newest and self.phases:
            self.phases[-1].last = max(self.phases[-1].last, self.newest.at)

    def pause(self) -> None:
        """What it was refused so far says nothing of what comes."""
        self.settle()
        self.latest.clear()
        self.newest, self.minute, self._kinds, self._stretch = None, None, {}, self._stretch + 1


def merged(phases: Sequence[Phase], is_own: Callable[[Phase], bool]) -> list[Phase]:
    """One series from several at once. Those that may be another app's count only if none is known to be its own."""
    result: list[Phase] = []
    upcoming, alive = sorted(phases, key=attrgetter("start"), reverse=True), list[Phase]()
    edges = sorted({each.start for each in phases} | {instant_at(each.last + 1) for each in phases})
    for start, end in pairwise(edges):
        last = instant_at(end - 1)
        alive = [each for each in alive if each.last >= start]
        while upcoming and upcoming[-1].start <= start:
            alive.append(upcoming.pop())
        if own := [each for each in alive if is_own(each)]:
            refusals = tuple(refusal for each in own for refusal in each.refusals)
            cause = common_cause(refusals) if len(own) > 1 and refusals else own[-1].cause
            phase = Phase(start=start, last=last, cause=cause, said=_said(refusals), event=own[-1].event)
        elif alive:
            cause = alive[0].cause if len({each.cause for each in alive}) == 1 else "unattributed"
            said = "from rejections that name no app"
            phase = Phase(start=start, last=last, cause=cause, said=said, event=alive[-1].event)
        else:
            continue
        add_phase(result, phase, STALE_SECONDS)
    return result


def _said(refusals: Sequence[Rejection]) -> str:
    short = {s.resource: s.needed for each in refusals for s in each.shortfalls}
    parts = [f"too little {name} (needs {amount(need)})" for name, need in short.items()]
    parts += dict.fromkeys(f"the constraint {rule}" for each in refusals for rule in each.constraints)
    parts += dict.fromkeys(f"the port {port}" for each in refusals for port in each.missing_ports)
    return listed(parts or reason.in_order(name for each in refusals for name in each.reasons))


def unbroken(spell: Spell, now: Instant, gaps: Sequence[Stretch] | None) -> Iterator[Spell]:
    """With its silences as phases, and cut where it may have ended unseen: in a gap, or with no `gaps` in a silence."""
    piece, heard = replace(spell, phases=[]), spell.start
    for phase in (*spell.phases, None):
        resumes = phase.start if phase else spell.end or now
        if heard and resumes - heard > STALE_SECONDS * SECOND:
            unseen = [(heard, heard)] if gaps is None else [gap for gap in gaps if heard < gap[1] and gap[0] < resumes]
            if gaps is not None and not (piece.phases and piece.phases[-1].cause == "backoff"):
                piece.phases.append(Phase(start=heard, last=heard, cause="no_offers", said="it was shown no offer"))
            if unseen and resumes - unseen[-1][1] > STALE_SECONDS * SECOND:
                yield replace(piece, end=max(unseen[0][0], heard), outcome="unknown")
                if not phase:
                    return
                piece = replace(spell, start=resumes, start_known=False, phases=[])
        if phase:
            piece.phases.append(phase)
            heard = max(heard, phase.last)
    if not piece.phases and (span_between(piece.start, piece.end or now) or 0) > LONG_WAIT_SECONDS:
        piece.phases.append(Phase(start=piece.start, last=piece.start, cause="no_offers", said="it was shown no offer"))
    yield piece
