"""What is kept of YuniKorn's events."""

from collections import defaultdict
from collections.abc import Iterator

from logmine.events import Capacity, Event, Placed
from logmine.why.history import Ledger
from logmine.why.model import AppDiagnosis
from logmine.why.yunikorn.diagnose import diagnose_yunikorn
from logmine.why.yunikorn.pods import Pods


class YunikornLedger(Ledger):
    def __init__(self) -> None:
        super().__init__()
        self.pods: defaultdict[str, Pods] = defaultdict(Pods)
        self.nodes: dict[str, Capacity] = {}
        self.queues: dict[tuple[str | None, str], Capacity] = {}

    def add(self, event: Event) -> None:
        self._capacity(event) if isinstance(event, Capacity) else self._of_app(event)

    def diagnose(self, now: str | None) -> Iterator[AppDiagnosis]:
        return diagnose_yunikorn(self, now)

    def _capacity(self, event: Capacity) -> None:
        known, key = (
            (self.nodes, event.hostname) if event.hostname else (self.queues, (event.partition, event.queue or ""))
        )
        earlier = known.get(key)  # type: ignore[arg-type]
        if earlier is None or event.time is None or event.time >= (earlier.time or ""):
            known[key] = event  # type: ignore[index]

    def _of_app(self, event: Event) -> None:
        # A reply and an event record can tell of one allocation, and only one of them of its wait.
        key = (event.ask or event.id, event.wait_seconds is None) if isinstance(event, Placed) else event.id
        if event.app_id is None or self._ids.shift(key, 1):
            return
        pods = self.pods[event.app_id]
        pods.add(event)
        if isinstance(event, Placed) and event.wait_seconds is not None and pods.queue:
            self.queue_waits[pods.queue].add(event.wait_seconds)
