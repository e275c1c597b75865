"""Keeps every wait of a long input, with its periods. Few rejections change anything, so most get a quick check."""

from collections import defaultdict
from collections.abc import Iterator

from logmine.cluster.coverage import AsOf
from logmine.cluster.state import Retention
from logmine.cluster.waits import AppHistory
from logmine.model.events import Backoff, Dequeued, Event, Queued, Rejection
from logmine.model.needs import Needs
from logmine.model.time import SECOND, Instant
from logmine.schedulers.marathon.why.agents import STALE_SECONDS
from logmine.schedulers.marathon.why.periods import PeriodFinder
from logmine.schedulers.marathon.why.runs import Run, RunFinder
from logmine.schedulers.marathon.why.state import MarathonState
from logmine.schedulers.marathon.why.unnamed import logged_size

# Whole offers show whose the unnamed rejections are. So many are taken each minute, and after a change of the queue.
_OFFERS_A_MINUTE, _OFFERS_AFTER_A_CHANGE = 2, 12
_SAMPLING_SLACK_SECONDS = 180


class MarathonHistoryState(MarathonState):
    """The state for `report`. It cuts rejections into runs, and passes only a sample of them to its base class."""

    def __init__(self, retention: Retention) -> None:
        super().__init__(retention)
        self._finders: defaultdict[str | Needs, RunFinder] = defaultdict(RunFinder)
        # In order, so that each run of logmine ends them alike.
        self._active: dict[RunFinder, None] = {}
        self._offer: str | None = None
        self._minute = ""
        self._offers_to_take = 0

    def add(self, events: list[Event]) -> None:
        taken: list[Event] = []
        finders, offer, minute = self._finders, self._offer, self._minute
        for event in events:
            if type(event) is not Rejection:
                taken += self._with_last_rejection(event)
                continue
            if event.offer_id != offer or offer is None:
                offer = event.offer_id
                self._offers_to_take -= 1
                offer_minute = (event.time or "")[:16]
                if offer_minute != minute:
                    minute = offer_minute
                    taken += self._next_minute(event.at)
            finder = finders[event.app_id or event.needs]
            old = finder.latest.get(event.hostname)
            if (
                old is None
                or finder.minute != minute
                or old.reasons != event.reasons
                or old.constraints != event.constraints
                or old.missing_ports != event.missing_ports
                or old.needs.cpus != event.needs.cpus
                or old.needs.mem != event.needs.mem
                or finder.candidates != event.app_candidates
            ):
                if event.app_id and (finder.minute != minute or event.in_snapshot):
                    taken.append(event)
                finder.note(event)
                finder.minute = minute
                self._active[finder] = None
            finder.latest[event.hostname] = finder.newest = event
            if self._offers_to_take >= 0:
                taken.append(event)
        self._offer, self._minute = offer, minute
        super().add(taken)

    def _next_minute(self, now: Instant) -> list[Event]:
        """End the runs that are long idle. Return their samples, which may be the last of a wait that goes on."""
        self._offers_to_take = max(self._offers_to_take, _OFFERS_A_MINUTE - 1)
        idle = [each for each in self._active if not each.newest or abs(now - each.newest.at) > STALE_SECONDS * SECOND]
        samples: list[Event] = []
        for finder in idle:
            del self._active[finder]
            had_run = finder.newest is not None
            finder.pause()
            if had_run:
                samples += [sample.refusal for sample in finder.runs[-1].samples]
        return samples

    def _with_last_rejection(self, event: Event) -> list[Event]:
        """Return an event that is no rejection, after its app's last rejection, which the queue's history needs."""
        if not event.app_id:
            return [event]
        self._offers_to_take = _OFFERS_AFTER_A_CHANGE
        finder = self._finders.get(event.app_id)
        last = finder and finder.newest
        if finder and isinstance(event, Queued | Dequeued | Backoff) and not event.in_snapshot:
            finder.pause()
        return [last, event] if last else [event]

    def wait_history(self, as_of: AsOf) -> Iterator[AppHistory]:
        for finder in self._active:
            finder.close()
        # With the latest on each host, the present waits are judged as `why` judges them.
        latest = [event for finder in self._finders.values() for event in finder.latest.values()]
        super().add(sorted(latest, key=lambda event: event.at))
        own = defaultdict(list, {app: [*each.runs] for app, each in self._finders.items() if isinstance(app, str)})
        shared, orphans = self._share_unnamed(own)
        for app in dict.fromkeys([*self._orders, *own]):
            periods = PeriodFinder(
                self.agents, self._orders[app], self.definitions.get(app), as_of, self._listings_of(app)
            )
            sizes = [run.event for run in own[app] if not run.event.app_id]
            yield AppHistory(app, periods.waits(app, own[app], shared.get(app, [])), sizes)
        for runs in orphans.values():
            yield AppHistory(None, PeriodFinder(self.agents, None, None, as_of, []).waits("", runs, []))

    def _share_unnamed(self, own: dict[str, list[Run]]) -> tuple[dict[str, list[Run]], dict[Needs, list[Run]]]:
        """Add the runs that are proven to be one app's. Return those that may be an app's, and those that are left."""
        groups: defaultdict[Needs, list[tuple[Instant, Instant, tuple[str, ...], bool]]] = defaultdict(list)
        for group, apps, proven in self.groups.assign():
            first = group.refusals.first.later(-_SAMPLING_SLACK_SECONDS)
            groups[group.size].append((first, group.refusals.last.later(_SAMPLING_SLACK_SECONDS), apps, proven))
        shared: defaultdict[str, list[Run]] = defaultdict(list)
        orphans: defaultdict[Needs, list[Run]] = defaultdict(list)
        for run in (run for key, each in self._finders.items() if isinstance(key, Needs) for run in each.runs):
            size = logged_size(run.event.needs)
            candidates = list(run.event.app_candidates)
            near = [
                (apps, proven) for first, last, apps, proven in groups[size] if first <= run.last and run.start <= last
            ]
            suspects = [app for app in candidates if any(app in apps for apps, _ in near)] or candidates
            waiting = [app for app in suspects if app in self.histories and self.histories[app].queued]
            if len(suspects) == 1 and ((suspects[0],), True) in near:
                own[suspects[0]].append(run)
            elif not waiting:
                orphans[size].append(run)
            else:
                for app in waiting:
                    shared[app].append(run)
        return shared, orphans
