"""The events that YuniKorn's replies and its event records both make."""

from collections.abc import Iterator
from typing import Any

from logmine.model import reasons as reason
from logmine.model.events import Capacity, Dequeued, Placed, Queued, Rejection, Source, event_id
from logmine.model.needs import Shortfall
from logmine.model.time import SECOND, format_time
from logmine.run_report import RunReport
from logmine.schedulers.base import ReaderState, load_state
from logmine.schedulers.shared.quantities import as_needs
from logmine.schedulers.yunikorn.messages import Meaning
from logmine.schedulers.yunikorn.state import Amounts, Ask, KnownApp, YunikornReaderState, remember

# YuniKorn's clock is a signed 64-bit count of nanoseconds.
_POSSIBLE_TIMES = range(946_684_800 * SECOND, 2**63)
# Ends the key of the stand-in for all of an application's asks, where a reply gives only their sum.
SUM_SUFFIX = " in all"
_SAME_MOMENT = 5 * SECOND


def identify(*parts: object) -> str:
    """Return an event's id from the parts that identify it."""
    return event_id(" ".join(map(str, ("yunikorn", *parts))))


class Context:
    """Makes the events of one document, and keeps what earlier ones told of applications and asks."""

    def __init__(self, reader_state: ReaderState, source: Source, report: RunReport) -> None:
        self.state = load_state(reader_state, "yunikorn", YunikornReaderState)
        self.source = source
        self.report = report
        # An entry was unreadable, so what is not listed need not be gone.
        self.has_odd_entries = False

    def on_odd(self, why: str) -> None:
        self.has_odd_entries = True
        self.report.odd_entry(self.source)(why)

    def app(self, app_id: str) -> KnownApp:
        return remember(self.state.apps, app_id, KnownApp())

    def ask(self, app_id: str, key: str) -> Ask:
        ask = remember(self.state.asks, key, Ask(app_id))
        ask.app = app_id or ask.app
        return ask

    def time(self, nanoseconds: int | None) -> str | None:
        """Return YuniKorn's nanoseconds as an event's time, or None if they are absent or impossible."""
        if not nanoseconds or nanoseconds < 0:
            return None
        if nanoseconds not in _POSSIBLE_TIMES:
            said = f"{nanoseconds} is no possible time in nanoseconds; wrote null"
            self.report.warn("time", f"{self.source.input}: {said}")
            return None
        return format_time(nanoseconds, digits=9)

    def keys(self, app_id: str | None, key: str | None, nanoseconds: int | None) -> dict[str, Any]:
        """Return the keys that every event about an application has."""
        app = self.state.apps.get(app_id or "", KnownApp())
        ask = self.state.asks.get(key or "")
        return {
            "time": self.time(nanoseconds),
            "scheduler": "yunikorn",
            "app_id": app_id or None,
            "source": self.source,
            "partition": app.partition,
            "queue": app.queue,
            "pod": ask and ask.pod,
            "ask": None if not key or key.endswith(SUM_SUFFIX) else key,
        }

    def is_first_report(self, app_id: str, what: str, route: str, nanoseconds: int | None) -> bool:
        """Note a failure, and return False if the other route has told of it. The two stamp it a moment apart."""
        told = self.app(app_id).told
        first, when = told.get(what, (route, 0))
        if first != route and (not nanoseconds or not when or abs(nanoseconds - when) < _SAME_MOMENT):
            return False
        told[what] = route, nanoseconds or 0
        return True

    def forget_what_was_written(self) -> None:
        """Let a dump repeat the allocations that an earlier dump gave. Those that event records gave stay known."""
        for ask in self.state.asks.values():
            if ask.placed_at is None:
                ask.written = None

    def unless_written(self, placed: Placed) -> Iterator[Placed]:
        """Yield a placement unless it was written before.

        Applications, nodes and records all tell of an allocation. Only its wait is worth telling it again.
        """
        ask = self.ask("", placed.ask or placed.id)
        has_wait = placed.wait_seconds is not None
        if ask.written not in ((placed.id, has_wait), (placed.id, True)):
            ask.written = placed.id, has_wait
            yield placed

    def queued(self, app_id: str, key: str, nanoseconds: int | None, required_host: str | None = None) -> Queued:
        ask = self.ask(app_id, key)
        ask.pending = True
        return Queued(
            id=identify("queued", key),
            count=1,
            placeholder=ask.placeholder,
            required_host=required_host or None,
            user=self.app(app_id).user,
            groups=self.app(app_id).groups,
            task_group=ask.task_group,
            **as_needs(ask.amounts),
            **self.keys(app_id, key, nanoseconds),
        )

    def dequeued(self, key: str, nanoseconds: int | None, cause: str) -> Dequeued:
        ask = self.state.asks[key]
        ask.pending = False
        return Dequeued(id=identify("dequeued", key), cause=cause, **self.keys(ask.app, key, nanoseconds))

    def rejection(
        self,
        identity: str,
        keys: dict[str, Any],
        message: str,
        meaning: Meaning,
        amounts: Amounts | None,
        count: int | None,
    ) -> Rejection:
        amounts = meaning.requested or amounts or {}
        available = meaning.available or {}
        # A resource that a quota does not list is unlimited.
        short = [
            Shortfall(name, need, available[name]) for name, need in amounts.items() if need > available.get(name, need)
        ]
        order = list(reason.SHORT_OF)
        short.sort(key=lambda each: order.index(each.resource) if each.resource in order else len(order))
        return Rejection(
            id=identity,
            hostname=meaning.node,
            reasons=meaning.reasons,
            categories=meaning.categories,
            shortfalls=tuple(short),
            constraints=meaning.constraints,
            message=message or None,
            count=count,
            **as_needs(amounts),
            **{**keys, "queue": meaning.queue or keys["queue"]},
        )


def capacity(context: Context, nanoseconds: int | None, **keys: object) -> Capacity:
    values = (sorted(each.items()) if isinstance(each, dict) else each for each in keys.values())
    identity = identify("capacity", nanoseconds, *values)
    time = context.time(nanoseconds)
    return Capacity(id=identity, time=time, scheduler="yunikorn", app_id=None, source=context.source, **keys)  # type: ignore[arg-type]
