"""Notices two schedulers that lead at once in inputs that name no cluster."""

from collections import deque

from logmine.model.events import Event
from logmine.model.time import SECOND
from logmine.schedulers.registry import SCHEDULERS

# A leader that gets offers says something at least this often.
_GAP_SECONDS = 150
_KEPT_SPANS = 50
_KEPT_LEADERS = 100


class MixedClusterDetector:
    def __init__(self) -> None:
        # When each was in charge.
        self._spans: dict[tuple[str, str], deque[list[float]]] = {}
        self.warning: str | None = None

    def add(self, events: list[Event]) -> None:
        for at, kind, name in (each for scheduler in SCHEDULERS.values() for each in scheduler.leaders(events)):
            if self.warning:
                return
            self._note(kind, name, at / SECOND)

    def _note(self, kind: str, name: str, second: float) -> None:
        spans = self._spans.setdefault((kind, name), deque(maxlen=_KEPT_SPANS))
        if not (spans and spans[-1][0] - _GAP_SECONDS <= second <= spans[-1][1] + _GAP_SECONDS):
            spans.append([second, second])
        first, last = spans[-1][:] = min(spans[-1][0], second), max(spans[-1][1], second)
        for (other_kind, other), others in self._spans.items():
            if other_kind == kind and other != name and any(first < end and start < last for start, end in others):
                self.warning = (
                    f"The {kind} {other} and {name} lead at the same time, so these may be two clusters whose apps "
                    "get mixed up. Read each with its own --cluster NAME."
                )
        if len(self._spans) > _KEPT_LEADERS:
            del self._spans[next(iter(self._spans))]
