"""What is kept of Marathon's events."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from logmine.events import Backoff, Capacity, Definition, Event, Heartbeat, Placed, Queued, Rejection
from logmine.placement.model import App, Host
from logmine.placement.search import Remedy
from logmine.why.history import Case, Ledger, Moment, Window
from logmine.why.marathon.cluster import Cluster
from logmine.why.marathon.diagnose import cases_of, diagnose_marathon
from logmine.why.marathon.evidence import Evidence
from logmine.why.marathon.fixes import marathon_fix
from logmine.why.marathon.groups import Groups
from logmine.why.marathon.life import Life
from logmine.why.marathon.lifeline import Lifeline
from logmine.why.model import AppDiagnosis, Fix


def _can_recur(event: Event) -> bool:
    """A state that has no time can come back, and it then has the id that it had before."""
    return event.time is None and event.source.line is None and not isinstance(event, Backoff)


class MarathonLedger(Ledger):
    def __init__(self, window: int) -> None:
        super().__init__(window)
        self._lifelines: defaultdict[str, Lifeline] = defaultdict(Lifeline)
        self._lives: dict[str, Life] | None = None
        self.evidence: defaultdict[str, Evidence] = defaultdict(Evidence)
        self.definitions: dict[str, Definition] = {}
        self.groups = Groups()
        self.cluster = Cluster()
        self._attempts = Window(window)

    def add(self, events: list[Event]) -> None:
        is_repeat, rejections = self._ids.shift, []
        self._lives = None
        for event in events:
            if type(event) is not Rejection:
                if _can_recur(event) or not is_repeat(event.id, 1):
                    self._change(event)
            elif not is_repeat(event.id, 1):
                rejections.append(event)
                app, counts = event.app_id, event.offer_id is None or not self._is_second_account(event)
                if counts or app:
                    self.groups.add(event)
                if app:
                    self.evidence[app].add(event, counts)
                    self._lifelines[app].add_rejection(event)
        self.cluster.add(rejections)

    @property
    def lives(self) -> dict[str, Life]:
        """Played through once for all that is asked before the next events."""
        if self._lives is None:
            self._lives = {app: lifeline.life() for app, lifeline in self._lifelines.items()}
        return self._lives

    def diagnose(self, moment: Moment) -> Iterator[AppDiagnosis]:
        return diagnose_marathon(self, moment)

    def cases(self, moment: Moment) -> Mapping[str, Case]:
        return cases_of(self, moment)

    def hosts(self) -> list[Host]:
        return self.cluster.listed_hosts() or self.cluster.offered_hosts()

    def default_roles(self, own: str | None) -> tuple[str, ...]:
        """Mesos offers Marathon no role but its own."""
        offered = (role for host in self.cluster.offered_hosts() for role in host.room.amounts)
        return tuple(dict.fromkeys(("*", *([own] if own else offered))))

    def fix(self, remedy: Remedy, app: App) -> Fix:
        return marathon_fix(remedy, app)

    def forget(self, apps_before: str, hosts_before: str) -> None:
        def is_settled(life: Life) -> bool:
            ended = life.state_at(self.newest) in ("placed", "gone")
            return ended and not life.interrupted_wait(self.cluster.last_offer_at)

        gone = {app for app, life in self.lives.items() if life.last_change < apps_before and is_settled(life)}
        for app in gone:
            for known in (self._lifelines, self.lives, self.evidence, self.definitions):
                known.pop(app, None)
        for evidence in self.evidence.values():
            evidence.forget(hosts_before)
        self.groups.forget(gone, apps_before, hosts_before)
        self.cluster.forget(hosts_before)

    def _note_offer(self, time: str | None) -> None:
        self.cluster.last_offer_at = max(self.cluster.last_offer_at, time or "")
        self.shows_queue = self.shows_queue or time is not None

    def _note_launch(self, host: str | None, time: str | None) -> None:
        self.cluster.launches[host] = max(self.cluster.launches.get(host, ""), time or "")

    def _change(self, event: Event) -> None:
        if isinstance(event, Heartbeat):
            self._note_offer(event.last_offer_at)
        elif isinstance(event, Capacity):
            key = event.agent_id or event.hostname or ""
            if event.offer:
                self.cluster.listed[key] = event
            else:
                self.cluster.listed.pop(key, None)
        elif event.app_id and isinstance(event, Definition):
            self.definitions[event.app_id] = event
        elif event.app_id:
            self._lifelines[event.app_id].add_change(event)
            if isinstance(event, Placed):
                self._note_launch(event.hostname, event.time)
            elif isinstance(event, Queued) and (counters := event.counters):
                for time in (counters.last_unused_offer_at, counters.last_used_offer_at):
                    self.note_time(time)
                    self._note_offer(time)
                self._note_launch(None, counters.last_used_offer_at)

    def _is_second_account(self, event: Rejection) -> bool:
        """A log and a queue snapshot give one attempt different ids. Only the log's has a line."""
        needs, offer = event.needs, event.offer_id
        if event.source.line is not None and event.app_id:
            return self._attempts.shift((offer, event.app_id), 1) < 0
        by_app, by_size = (offer, event.app_id), (offer, needs.cpus, needs.mem, needs.disk, needs.gpus or 0.0)
        if event.source.line is not None:
            return self._attempts.shift(by_size, 1) < 0
        for key in (by_app, by_size):
            if self._attempts.count(key) > 0:
                self._attempts.shift(key, -1)
                return True
        self._attempts.shift(by_app, -1)
        self._attempts.shift(by_size, -1)
        return False
