"""Every wait of a long input, with its causes. Few rejections change anything, so most are only glanced at."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from logmine.model.events import Backoff, Dequeued, Event, Heartbeat, Queued, Rejection
from logmine.model.needs import Needs
from logmine.model.time import FOREVER, SECOND, Instant, Stretch
from logmine.schedulers.marathon.why.agents import STALE_SECONDS
from logmine.schedulers.marathon.why.phases import PhaseFinder, merged, unbroken
from logmine.schedulers.marathon.why.queue_history import QueueHistory
from logmine.schedulers.marathon.why.tracker import MarathonTracker
from logmine.schedulers.marathon.why.unnamed import logged_size
from logmine.schedulers.shared.tracker import Keeping, Moment
from logmine.schedulers.shared.waits import Phase, Spell, share_out, with_present

# Whole offers show whose the unnamed rejections are. So many are taken each minute, and after a change of the queue.
_OFFERS_A_MINUTE, _OFFERS_AFTER_A_CHANGE = 2, 12
_SAMPLING_SLACK_SECONDS = 180


class HistoryTracker(MarathonTracker):
    def __init__(self, keeping: Keeping) -> None:
        super().__init__(keeping)
        self._refused: defaultdict[str | Needs, PhaseFinder] = defaultdict(PhaseFinder)
        self._busy: set[PhaseFinder] = set()
        self._backoffs: defaultdict[str, list[Phase]] = defaultdict(list)
        self._offer: str | None = None
        self._minute, self._offers_to_take, self._has_snapshots = "", 0, False

    def add(self, events: list[Event]) -> None:
        taken: list[Event] = []
        every, offer, minute = self._refused, self._offer, self._minute
        for event in events:
            if type(event) is not Rejection:
                taken += self._interruption(event)
                continue
            if event.offer_id != offer or offer is None:
                offer, self._offers_to_take = event.offer_id, self._offers_to_take - 1
                if minute != (minute := (event.time or "")[:16]):
                    self._next_minute(event.at)
            refused = every[event.app_id or event.needs]
            old, refused.latest[event.hostname] = refused.latest.get(event.hostname), event
            if (
                old is None
                or refused.minute != minute
                or old.reasons != event.reasons
                or old.constraints != event.constraints
                or old.needs.cpus != event.needs.cpus
                or old.needs.mem != event.needs.mem
                or refused.candidates != event.app_candidates
            ):
                if event.app_id and (refused.minute != minute or event.in_snapshot):
                    taken.append(event)
                refused.note(old, event)
                refused.minute = minute
                self._busy.add(refused)
            refused.newest = event
            if self._offers_to_take >= 0:
                taken.append(event)
        self._offer, self._minute = offer, minute
        super().add(taken)

    def _next_minute(self, now: Instant) -> None:
        self._offers_to_take = max(self._offers_to_take, _OFFERS_A_MINUTE - 1)
        idle = [each for each in self._busy if not each.newest or abs(now - each.newest.at) > STALE_SECONDS * SECOND]
        for each in idle:
            each.pause()
        self._busy.difference_update(idle)

    def _interruption(self, event: Event) -> list[Event]:
        """With the app's last rejection, which the queue's history must see before it."""
        self._has_snapshots = self._has_snapshots or (event.in_snapshot and not isinstance(event, Heartbeat))
        if not event.app_id:
            return [event]
        if isinstance(event, Backoff):
            self._backoffs[event.app_id].append(Phase(start=event.at, last=event.at, cause="backoff", event=event))
        self._offers_to_take, refused = _OFFERS_AFTER_A_CHANGE, self._refused.get(event.app_id)
        last = refused and refused.newest
        if refused and isinstance(event, Queued | Dequeued | Backoff) and not event.in_snapshot:
            refused.pause()
        return [last, event] if last else [event]

    def pasts(self, moment: Moment, gaps: Sequence[Stretch]) -> Iterator[tuple[str | None, list[Spell]]]:
        for refused in self._busy:
            refused.settle()
        named = {key: each for key, each in self._refused.items() if isinstance(key, str)}
        last = [each.latest.values() if self._has_snapshots else [each.newest] for each in named.values()]
        super().add([event for events in last for event in events if event])
        present = {each.app_id: each for each in self.diagnose(moment) if each.is_stuck} if self._has_snapshots else {}
        own: defaultdict[str, list[Phase]] = defaultdict(list, {app: [*each.phases] for app, each in named.items()})
        shared, orphans = self._share_unnamed(own)
        for app in dict.fromkeys([*self.histories, *own]):
            history, phases = self.histories.get(app) or QueueHistory(), own[app] + self._backoffs.get(app, [])
            spells, queued = [replace(each, phases=[]) for each in history.spells()], history.queued
            if not queued and phases:
                spells = spells or [Spell(FOREVER, False)]
                spells[0].start = min(spells[0].start, *(each.start for each in phases))
            share_out([*phases, *shared.get(app, ())], spells)
            certain, found = set(map(id, phases)), list[Spell]()
            for spell in spells:
                spell.sizes = [each.event for each in spell.phases if each.event and id(each) in certain]
                spell.phases = merged(spell.phases, lambda phase: id(phase) in certain)  # noqa: B023
                is_listed = queued and queued.in_snapshot and spell is spells[-1]
                found += [spell] if is_listed else unbroken(spell, moment.heard_until, gaps if queued else None)
            if found and found[-1].outcome == "waiting" and app in present:
                with_present(found[-1], present[app])
            yield app, found
        for phases in orphans.values():
            whole = merged(phases, lambda phase: True)
            yield None, list(unbroken(Spell(whole[0].start, False, phases=whole), moment.heard_until, None))

    def _share_unnamed(self, own: dict[str, list[Phase]]) -> tuple[dict[str, list[Phase]], dict[Needs, list[Phase]]]:
        """Adds those that are proven to be one app's. Gives those that may be an app's, and those that are left."""
        groups: defaultdict[Needs, list[tuple[Instant, Instant, tuple[str, ...], bool]]] = defaultdict(list)
        for group, apps, proven in self.groups.assign():
            first = group.evidence.first.later(-_SAMPLING_SLACK_SECONDS)
            groups[group.size].append((first, group.evidence.last.later(_SAMPLING_SLACK_SECONDS), apps, proven))
        shared: defaultdict[str, list[Phase]] = defaultdict(list)
        orphans: defaultdict[Needs, list[Phase]] = defaultdict(list)
        for phase in (phase for key, each in self._refused.items() if isinstance(key, Needs) for phase in each.phases):
            size, candidates = logged_size(phase.refusals[0].needs), list(getattr(phase.event, "app_candidates", ()))
            near = [(apps, proven) for a, b, apps, proven in groups[size] if a <= phase.last and phase.start <= b]
            suspects = [app for app in candidates if any(app in apps for apps, _ in near)] or candidates
            waiting = [app for app in suspects if app in self.histories and self.histories[app].queued]
            if len(suspects) == 1 and ((suspects[0],), True) in near:
                own[suspects[0]].append(phase)
            elif not waiting:
                orphans[size].append(phase)
            else:
                for app in waiting:
                    shared[app].append(phase)
        return shared, orphans
