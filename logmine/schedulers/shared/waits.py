"""The waits of one app, under any scheduler."""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import accumulate
from operator import attrgetter

from msgspec import Struct, field
from msgspec.structs import replace

from logmine.model.diagnosis import AppDiagnosis, Wait
from logmine.model.events import Event, Rejection
from logmine.model.time import FOREVER, NEVER, SECOND, Instant, span_between
from logmine.schedulers.shared.stats import Lengths

_MOMENT_SECONDS = 30


class Phase(Struct, kw_only=True):
    """A stretch of a wait with one cause."""

    start: Instant
    last: Instant
    cause: str
    # In words, and the event that first showed it. A silence has none.
    said: str = ""
    event: Event | None = None
    # Only phases with the same are joined.
    key: object = None
    # One of each kind.
    refusals: tuple[Rejection, ...] = ()


def add_phase(phases: list[Phase], new: Phase, longest_pause: float) -> None:
    """A cause that held only for a moment gives way to the next, so that a flicker does not fill the memory."""
    while phases and (old := phases[-1]).key == new.key and old.start <= new.start:
        if new.start - old.last > longest_pause * SECOND:
            break
        if old.cause == new.cause:
            old.last = max(old.last, new.last)
            return
        if new.start - old.start >= _MOMENT_SECONDS * SECOND:
            break
        new.start = phases.pop().start
    phases.append(new)


class Spell(Struct):
    """A wait, while it is being followed."""

    start: Instant
    # False if the input begins after the wait did.
    start_known: bool = True
    end: Instant = NEVER
    outcome: str = "waiting"
    # For a report. Each holds until the next begins.
    phases: list[Phase] = field(default_factory=list)
    # Where the input gives an age and no time.
    age: float | None = None
    # Rejections that name no app, and were found to show this one's size.
    sizes: list[Event] = field(default_factory=list)

    @property
    def seconds(self) -> float | None:
        return span_between(self.start, self.end)

    def shown(self, now: Instant) -> Wait:
        seconds = span_between(self.start, self.end or (now if self.outcome == "waiting" else NEVER))
        return Wait(self.start.text, self.end.text, seconds, self.outcome, self.start_known)


class Waits:
    """What is open is kept by the instance that waits, or under one key for the app as a whole."""

    def __init__(self, kept: int | None) -> None:
        self.open: dict[str, Spell] = {}
        self.ended: deque[Spell] = deque(maxlen=kept)
        # Of each instance that was placed.
        self.lengths = Lengths()

    def begin(self, key: str, at: Instant, known: bool) -> None:
        self.open[key] = Spell(at, known)

    def end(self, key: str, at: Instant, outcome: str) -> None:
        if spell := self.open.pop(key, None):
            self.ended.append(Spell(spell.start, spell.start_known, at, outcome))

    def oldest(self) -> Spell | None:
        return min(self.open.values(), key=lambda spell: spell.start or FOREVER, default=None)


def united(spells: Iterable[Spell]) -> list[Spell]:
    """An app waits for as long as any of its instances does. The one that waited last gives the outcome."""
    whole: list[Spell] = []
    for spell in sorted(spells, key=attrgetter("start")):
        if not whole or spell.start > _until(whole[-1]):
            whole.append(replace(spell, phases=[]))
        elif _until(spell) >= _until(whole[-1]):
            whole[-1].end, whole[-1].outcome = spell.end, spell.outcome
    return whole


def _until(spell: Spell) -> Instant:
    return FOREVER if spell.outcome == "waiting" else spell.end or spell.start


def share_out(phases: Iterable[Phase], spells: Sequence[Spell]) -> None:
    """Give each wait the phases that fall into it. The waits are in order."""
    ends = list(accumulate(map(_until, spells), max))
    for phase in sorted(phases, key=attrgetter("start")):
        at = bisect_left(ends, phase.start)
        while at < len(spells) and spells[at].start <= (phase.last or FOREVER):
            spells[at].phases.append(phase)
            at += 1


def with_present(spell: Spell, entry: AppDiagnosis) -> None:
    """The diagnosis of a wait that goes on knows more than the refusals do."""
    spell.age = entry.waited_seconds
    if not spell.phases:
        spell.phases.append(Phase(start=spell.start, last=spell.start, cause=entry.cause, said=entry.verdict))
    elif entry.cause not in ("no_offers", "backoff", "fits_now", "unknown", "unattributed"):
        spell.phases[-1] = replace(spell.phases[-1], cause=entry.cause, said=entry.verdict)
