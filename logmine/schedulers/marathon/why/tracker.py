"""What is kept of Marathon's events."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.diagnosis import AppDiagnosis, Fix
from logmine.model.events import Backoff, Capacity, Definition, Event, Heartbeat, Placed, Queued, Rejection
from logmine.model.hosts import Host
from logmine.model.time import NEVER, Instant, instant
from logmine.model.words import listed
from logmine.placement.app import App, NodeFailure
from logmine.placement.moves import RunningWorkload
from logmine.placement.search import FixCandidate
from logmine.schedulers.marathon.why.accounts import Accounts
from logmine.schedulers.marathon.why.agents import STALE_SECONDS, KnownAgents
from logmine.schedulers.marathon.why.fixes import BY_RELEASE, marathon_fix
from logmine.schedulers.marathon.why.proposals import propose
from logmine.schedulers.marathon.why.queue_history import QueueHistory
from logmine.schedulers.marathon.why.refusals import Refusals
from logmine.schedulers.marathon.why.roster import Roster
from logmine.schedulers.marathon.why.spread import from_tasks
from logmine.schedulers.marathon.why.time_order import TimeOrder
from logmine.schedulers.marathon.why.unnamed import Groups
from logmine.schedulers.shared.tracker import Demand, Keeping, Moment, Settings, Tracker

_GPU_DEFAULT = (
    "From Marathon 1.8, agents with GPUs are kept for apps that need them. The release is unknown, "
    "so the count is the smaller."
)


_FROM_OFFERS = "Only agents that were offered to Marathon are known. Add the Mesos master for all of them."

# Marathon asks for offers a few more times after a launch.
_STRAGGLING_SECONDS = 60
_MESOS = "add the Mesos master's /master/slaves"
_ADVICE = {
    reason.CONSTRAINT: f"{_MESOS}, /v2/apps?embed=apps.tasks, and for GROUP_BY --set release=",
    reason.ROLE: "give the role in which Marathon gets offers with --set role=, or add its queue or log",
    reason.REMOTE_REGION: "give the master's region with --set region=, or add its /master/state",
    reason.IN_USE: f"{_MESOS}, which says what is in use in each role",
    reason.VOLUME: f"{_MESOS}, which tells the disks apart, and give the app's definition",
    reason.UPGRADE: "add /v2/apps?embed=apps.tasks, to see whether the change restarts it",
    reason.SCARCE: "add the app's definition, and --set release=",
}


def _can_recur(event: Event) -> bool:
    """A state that has no time can come back, and it then has the id that it had before."""
    return event.time is None and event.in_snapshot and not isinstance(event, Backoff)


class MarathonTracker(Tracker):
    tenants_advice = "give Marathon's URL or its /v2/apps?embed=apps.tasks, and look for other frameworks' tasks"
    totals_advice = "this is what was last offered to Marathon. Add the Mesos master for every agent"

    def __init__(self, keeping: Keeping) -> None:
        super().__init__(keeping)
        self._orders: defaultdict[str, TimeOrder] = defaultdict(partial(TimeOrder, keeping.waits))
        self._histories: dict[str, QueueHistory] | None = None
        self.evidence: defaultdict[str, Refusals] = defaultdict(Refusals)
        self.definitions: dict[str, Definition] = {}
        self.groups = Groups(keeps_all=keeping.waits is None)
        self.cluster = KnownAgents()
        self._accounts = Accounts(keeping.window)
        self._heard, self._wanted_at = False, NEVER

    def add(self, events: list[Event]) -> None:
        is_repeat, is_second_account, rejections = self._ids.shift, self._accounts.is_second, []
        self._histories = None
        for event in events:
            if type(event) is not Rejection:
                if _can_recur(event) or not is_repeat(event.id, 1):
                    self._change(event)
            elif not is_repeat(event.id, 1):
                app, counts = event.app_id, event.offer_id is None or not is_second_account(event)
                rejections.append((at := instant(event.time), event))
                if counts or app:
                    self.groups.add(event, at)
                if app:
                    self.evidence[app].add(event, at, counts)
                    self._orders[app].add_rejection(event, at)
        self.cluster.add(rejections)

    @property
    def histories(self) -> dict[str, QueueHistory]:
        """Played through once for all that is asked before the next events."""
        if self._histories is None:
            self._histories = {app: order.history() for app, order in self._orders.items()}
        return self._histories

    def diagnose(self, moment: Moment) -> Iterator[AppDiagnosis]:
        return self._roster(moment).diagnoses()

    def demands(self, moment: Moment) -> Mapping[str, Demand]:
        return self._roster(moment).demands()

    def _roster(self, moment: Moment) -> Roster:
        return Roster(moment, self.cluster, self.histories, self.evidence, self.definitions, self.groups, self._heard)

    def blind_spot(self) -> str | None:
        if self.cluster.last_offer_at:
            return None
        standby = "Marathon's lines are here, but none about offers or apps; this may be a standby master's log"
        return standby if self._heard else super().blind_spot()

    def proposal(self, definition: Definition | None, live: Demand | None, settings: Settings) -> Demand:
        return propose(definition, live, settings, self.cluster, self.drained)

    def remarks(self, demand: Demand, stops: Sequence[NodeFailure], by_release: bool) -> Iterable[str]:
        is_guess = demand.app.release is None and not demand.hosts
        scarce = is_guess and any(stop.reasons == {reason.SCARCE} for stop in stops)
        more = [BY_RELEASE] * by_release + [_GPU_DEFAULT] * scarce + [_FROM_OFFERS] * (not self.cluster.listed)
        away = [each.hostname or "" for each in self.cluster.listed.values() if each.schedulable is None]
        return [*more, *[f"Not known yet, since a failover: {listed(away)}."] * bool(away)] if stops else ()

    def advice(self, unchecked: str) -> str | None:
        usual = None if unchecked == reason.OFFER_ORDER else f"{_MESOS}, and the app's definition"
        return _ADVICE.get(unchecked, usual)

    def doubts(self, apps: Sequence[AppDiagnosis], moment: Moment) -> Iterator[str]:
        last_change = max((each.last_change for each in self.histories.values()), default=NEVER)
        explained = max(last_change.later(_STRAGGLING_SECONDS), self.newest.later(-STALE_SECONDS))
        if self._wanted_at > explained and not any(app.is_stuck for app in apps):
            yield "Marathon asks for offers, and the log does not show for which app; add its /v2/queue"

    def hosts(self) -> list[Host]:
        return self.cluster.hosts()

    def tenants(self) -> Iterator[RunningWorkload]:
        hosts = {host.name: host for host in self.hosts()}

        def placed(definition: Definition, on: Counter[str]) -> App:
            app = propose(replace(definition, instances=1), None, Settings(), self.cluster).app
            return from_tasks(app, list(on.elements()), [hosts[name] for name in on if name in hosts])

        for name, definition in self.definitions.items():
            if on := Counter(task.hostname for task in definition.tasks or ()):
                fixed = "its persistent volume is there" if definition.policies.volumes else None
                yield RunningWorkload(name, partial(placed, definition, on), definition.needs.amounts(), on, fixed)

    def fix(self, remedy: FixCandidate, app: App) -> Fix:
        return marathon_fix(remedy, app)

    def forget(self, apps_before: Instant, hosts_before: Instant) -> None:
        def is_settled(history: QueueHistory) -> bool:
            ended = history.state_at(self.newest) in ("placed", "gone")
            return ended and not history.interrupted_wait(self.cluster.last_offer_at)

        gone = {
            app for app, history in self.histories.items() if history.last_change < apps_before and is_settled(history)
        }
        for app in gone:
            for known in (self._orders, self.histories, self.evidence, self.definitions):
                known.pop(app, None)
        for evidence in self.evidence.values():
            evidence.forget(hosts_before)
        self.groups.forget(gone, apps_before, hosts_before)
        self.cluster.forget(hosts_before)

    def _note_offer(self, at: Instant) -> None:
        self.cluster.last_offer_at = max(self.cluster.last_offer_at, at)

    def _note_launch(self, host: str | None, at: Instant) -> None:
        self.cluster.launches[host] = max(self.cluster.launches.get(host, NEVER), at)

    def _change(self, event: Event) -> None:
        if isinstance(event, Heartbeat):
            self._heard = self._heard or not event.in_snapshot
            self._wanted_at = max(self._wanted_at, instant(event.wanted_offers_at))
            self._note_offer(instant(event.last_offer_at))
        elif isinstance(event, Capacity):
            self.cluster.note(event)
        elif event.app_id and isinstance(event, Definition):
            self.definitions[event.app_id] = event
        elif event.app_id:
            self._orders[event.app_id].add_change(event)
            if isinstance(event, Placed):
                self._note_launch(event.hostname, event.at)
            elif isinstance(event, Queued) and (counters := event.counters):
                self.newest = max(self.newest, counters.last_offer)
                self._note_offer(counters.last_offer)
                self._note_launch(None, instant(counters.last_used_offer_at))
