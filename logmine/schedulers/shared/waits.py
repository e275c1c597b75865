"""The waits of one app, under any scheduler."""

from collections import deque

from msgspec import Struct

from logmine.model.diagnosis import Wait
from logmine.model.time import FOREVER, NEVER, Instant, span_between
from logmine.schedulers.shared.stats import Lengths


class Spell(Struct):
    """A wait, while it is being followed."""

    start: Instant
    # False if the input begins after the wait did.
    start_known: bool = True
    end: Instant = NEVER
    outcome: str = "waiting"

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
