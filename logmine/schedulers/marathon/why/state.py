"""What is kept of Marathon's events."""

from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from functools import partial
from operator import attrgetter

from msgspec.structs import replace

from logmine.cluster.coverage import AsOf
from logmine.cluster.state import Detail, Retention
from logmine.model import reasons as reason
from logmine.model.diagnosis import AppDiagnosis, Fix
from logmine.model.events import (
    LEADER_GONE,
    Backoff,
    Capacity,
    Definition,
    Dequeued,
    Event,
    Heartbeat,
    Notice,
    Placed,
    Queued,
    Rejection,
)
from logmine.model.filters import Filter
from logmine.model.hosts import Host
from logmine.model.time import FOREVER, NEVER, Instant, clock, instant
from logmine.model.words import listed
from logmine.placement.app import App, NodeFailure
from logmine.placement.moves import RunningWorkload
from logmine.placement.search import FixCandidate
from logmine.schedulers.marathon.why.agents import STALE_SECONDS, KnownAgents
from logmine.schedulers.marathon.why.app_diagnoses import AppDiagnoses
from logmine.schedulers.marathon.why.duplicates import DuplicateAttempts
from logmine.schedulers.marathon.why.fixes import BY_RELEASE, marathon_fix
from logmine.schedulers.marathon.why.proposals import propose
from logmine.schedulers.marathon.why.queue_history import QueueHistory
from logmine.schedulers.marathon.why.refusals import Refusals
from logmine.schedulers.marathon.why.spread import from_tasks
from logmine.schedulers.marathon.why.time_order import TimeOrder
from logmine.schedulers.marathon.why.unnamed import Groups
from logmine.schedulers.shared.state import PlacementRequest, SchedulerState, Settings

_GPU_DEFAULT = (
    "From Marathon 1.8, agents with GPUs are kept for apps that need them. The release is unknown, "
    "so the count is the smaller."
)


_FROM_OFFERS = "Only agents that were offered to Marathon are known. Add the Mesos master for all of them."

# Marathon asks for offers a few more times after a launch.
_STRAGGLING_SECONDS = 60
_BACKOFF_SECONDS = 3_600
# A leader that has been defeated still logs the end of its launchers.
_SHUTDOWN_SECONDS = 5
_KEPT_LISTINGS = 200
# Two ids that are so much alike may be one, misspelt.
_ALIKE = 0.85
_WIPE = "save its data, and kill its instance with wipe=true, which deletes the volume"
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
    """Return whether an event counts again with the same id. A state that has no time can come back."""
    return (event.time is None or isinstance(event, Notice)) and event.in_snapshot and not isinstance(event, Backoff)


def _may_be_of(listing: Notice, app: str, hosts: Collection[str | None]) -> bool:
    """Return whether a reply of the queue can be from the cluster of an app that these hosts refused."""
    extent = listing.extent
    return (
        not (extent and extent.hosts and hosts) or app in extent.members or any(each in hosts for each in extent.hosts)
    )


class MarathonState(SchedulerState):
    totals_advice = "this is what was last offered to Marathon. Add the Mesos master for every agent"

    def __init__(self, retention: Retention) -> None:
        super().__init__(retention)
        self._orders: defaultdict[str, TimeOrder] = defaultdict(partial(TimeOrder, retention.waits))
        self._histories: dict[str, QueueHistory] | None = None
        self.refusals: defaultdict[str, Refusals] = defaultdict(Refusals)
        self.definitions: dict[str, Definition] = {}
        self.groups = Groups(keeps_all=retention.waits is None)
        self.agents = KnownAgents()
        self._duplicates = DuplicateAttempts(retention.window)
        self._has_heartbeats = False
        self._wanted_at = NEVER
        # The dated replies of the queue in order, and by file the apps of its last reply.
        self._listings: list[Notice] = []
        self._listed_in: dict[str, set[str]] = {}
        # When the whole queue was last shown, by a reply or an election. FOREVER if that had no time.
        self._queue_shown_at = NEVER
        self._has_whole_reply = False
        # The latest of each that the logs have.
        self._election: Notice | None = None
        self._leader_gone: Notice | None = None

    def add(self, events: list[Event]) -> None:
        is_repeat = self._ids.shift
        is_duplicate = self._duplicates.is_duplicate
        rejections = []
        self._histories = None
        for event in events:
            if type(event) is not Rejection:
                if _can_recur(event) or not is_repeat(event.id, 1):
                    self._add_change(event)
            elif not is_repeat(event.id, 1):
                app = event.app_id
                at = instant(event.time)
                counts = event.offer_id is None or not is_duplicate(event)
                rejections.append((at, event))
                if counts or app:
                    self.groups.add(event, at)
                if app:
                    self.refusals[app].add(event, at, counts)
                    self._orders[app].add_rejection(event, at)
        self.agents.add(rejections)

    @property
    def histories(self) -> dict[str, QueueHistory]:
        """Return each app's history. They are replayed once, and cached until the next events."""
        if self._histories is None:
            self._histories = {app: order.history(app, self._listings_of(app)) for app, order in self._orders.items()}
        return self._histories

    def _listings_of(self, app: str) -> list[Notice]:
        """Return the replies that can be of this app's cluster. One whose offers are all from other hosts is not."""
        hosts = (
            {each.hostname for each in self.refusals[app].latest()} if self._listings and app in self.refusals else ()
        )
        return [each for each in self._listings if _may_be_of(each, app, hosts)]

    def diagnose(self, as_of: AsOf, detail: Detail) -> Iterator[AppDiagnosis]:
        return self._app_diagnoses(as_of).diagnoses(detail)

    def placement_requests(self, as_of: AsOf) -> Mapping[str, PlacementRequest]:
        return self._app_diagnoses(as_of).placement_requests()

    def _app_diagnoses(self, as_of: AsOf) -> AppDiagnoses:
        return AppDiagnoses(
            as_of, self.agents, self.histories, self.refusals, self.definitions, self.groups, self._has_heartbeats
        )

    def why_nothing_is_listed(self, as_of: AsOf) -> str | None:
        """Return why the input cannot show what waits, or None if it can.

        A leader's log shows what waits while it shows offers or changes of the queue. So does a whole reply.
        """
        logged = (each.last_change for each in self.histories.values() if not (each.queued and each.queued.in_snapshot))
        offer = self.agents.last_offer_at if self._has_heartbeats else NEVER
        shown_at = max(self._queue_shown_at, offer, *logged)
        if gone_at := self._leaderless_since(shown_at):
            return f"Marathon's leader was gone at {clock(gone_at.text)}, and the input shows no other; add its log"
        if shown_at and (as_of.is_current or not as_of.coverage.gaps(shown_at, as_of.now)):
            return None
        if shown_at:
            resumed = clock(as_of.coverage.gaps(shown_at, as_of.now)[-1][1].text)
            return f"the input has a gap up to {resumed}, and nothing after it shows what waits; add Marathon's queue"
        if self.histories and not self._has_heartbeats:
            return "the input is about some apps only; add all of Marathon's /v2/queue"
        standby = "Marathon's lines are here, but none about offers or apps; this may be a standby master's log"
        return standby if self._has_heartbeats else ""

    def _leaderless_since(self, shown_at: Instant) -> Instant:
        """Return when the leader went, unless another has taken over. `shown_at` is the last sign of a leader."""
        gone, election = self._leader_gone, self._election
        if not gone or self._queue_shown_at >= gone.at or shown_at > gone.at.later(_SHUTDOWN_SECONDS):
            return NEVER
        # An old leader can learn of its defeat after the next one's election.
        return NEVER if election and election.source.host != gone.source.host else gone.at

    def is_shown_not_to_wait(self, wanted: Filter, as_of: AsOf) -> bool:
        """Return whether the input shows that these apps do not wait.

        A queue leaves out the apps that are fine. A server is also asked for their definitions.
        """
        if any(map(wanted.has_app, self.definitions)):
            return True
        is_alike = any(get_close_matches(glob, list(self._orders), 1, _ALIKE) for glob in wanted.apps)
        return self._has_whole_reply and not (is_alike or as_of.was_asked)

    def proposal(
        self, definition: Definition | None, live: PlacementRequest | None, settings: Settings
    ) -> PlacementRequest:
        return propose(definition, live, settings, self.agents, self.drained)

    def remarks(self, request: PlacementRequest, failures: Sequence[NodeFailure], by_release: bool) -> Iterable[str]:
        if not failures:
            return ()
        remarks = []
        if by_release:
            remarks.append(BY_RELEASE)
        is_guess = request.app.release is None and not request.hosts
        if is_guess and any(failure.reasons == {reason.SCARCE} for failure in failures):
            remarks.append(_GPU_DEFAULT)
        if not self.agents.listed:
            remarks.append(_FROM_OFFERS)
        away = [each.hostname or "" for each in self.agents.listed.values() if each.schedulable is None]
        if away:
            remarks.append(f"Not known yet, since a failover: {listed(away)}.")
        return remarks

    def advice(self, unchecked: str) -> str | None:
        usual = None if unchecked == reason.OFFER_ORDER else f"{_MESOS}, and the app's definition"
        return _ADVICE.get(unchecked, usual)

    def doubts(self, apps: Sequence[AppDiagnosis], as_of: AsOf, wanted: Filter) -> Iterator[str]:
        last_change = max((each.last_change for each in self.histories.values()), default=NEVER)
        explained = max(last_change.later(_STRAGGLING_SECONDS), as_of.observed_until.later(-STALE_SECONDS))
        is_explained = any(each.state in ("waiting", "backoff") for each in self.histories.values())
        if self._wanted_at > explained and not (is_explained or any(app.is_stuck for app in apps)):
            yield "Marathon asks for offers, and the log does not show for which app; add its /v2/queue"
        launched = [app.app_id for app in apps if app.app_id and "state" in app.inferred]
        if names := [name for name in launched if self.histories[name].last_change > self._queue_shown_at]:
            yield f"the input does not show whether every instance of {listed(names)} was placed; add /v2/queue"

    def running_advice(self) -> str:
        return "give Marathon's URL or its /v2/apps?embed=apps.tasks, and look for other frameworks' tasks"

    def hosts(self) -> list[Host]:
        return self.agents.hosts()

    def running_workloads(self) -> Iterator[RunningWorkload]:
        hosts = {host.name: host for host in self.hosts()}

        def placed(definition: Definition, on: Counter[str]) -> App:
            app = propose(replace(definition, instances=1), None, Settings(), self.agents).app
            return from_tasks(app, list(on.elements()), [hosts[name] for name in on if name in hosts])

        for name, definition in self.definitions.items():
            if on := Counter(task.hostname for task in definition.tasks or ()):
                fixed = "its persistent volume is there" if definition.policies.volumes else None
                yield RunningWorkload(
                    name, partial(placed, definition, on), definition.needs.amounts(), on, fixed, remedy=_WIPE
                )

    def fix(self, candidate: FixCandidate, app: App) -> Fix:
        return marathon_fix(candidate, app)

    def forget(self, apps_before: Instant, hosts_before: Instant) -> None:
        def is_settled(history: QueueHistory) -> bool:
            ended = history.state_at(apps_before.later(_BACKOFF_SECONDS)) in ("placed", "gone")
            return ended and not history.interrupted_wait(self.agents.last_offer_at)

        gone = {
            app for app, history in self.histories.items() if history.last_change < apps_before and is_settled(history)
        }
        for app in gone:
            for known in (self._orders, self.histories, self.refusals, self.definitions):
                known.pop(app, None)
        for refusals in self.refusals.values():
            refusals.forget(hosts_before)
        self.groups.forget(gone, apps_before, hosts_before)
        self.agents.forget(hosts_before)

    def _note_offer(self, at: Instant) -> None:
        self.agents.last_offer_at = max(self.agents.last_offer_at, at)

    def _note_launch(self, host: str | None, at: Instant) -> None:
        self.agents.launches[host] = max(self.agents.launches.get(host, NEVER), at)

    def _add_notice(self, notice: Notice) -> None:
        if notice.what == LEADER_GONE:
            self._leader_gone = max(self._leader_gone or notice, notice, key=attrgetter("at"))
            return
        if not notice.in_snapshot:
            self._election = max(self._election or notice, notice, key=attrgetter("at"))
        extent = notice.extent
        if extent and "agents" in extent.kinds:
            self.agents.take_listing(notice, extent)
            return
        if extent and notice.time:
            insort(self._listings, notice, key=attrgetter("at"))
            if self.retention.waits:
                del self._listings[:-_KEPT_LISTINGS]
        # What is left of a reply from after the time that is asked about only confirms waits.
        if extent and extent.scope is not None:
            return
        is_dated = notice.time and (not extent or extent.is_dated)
        self._queue_shown_at = max(self._queue_shown_at, notice.at if is_dated else FOREVER)
        self._has_whole_reply = self._has_whole_reply or notice.in_snapshot
        # A file can be overwritten by a later reply that has no time. A server tells of each removal by itself.
        if notice.in_snapshot and not notice.source.input.startswith(("http://", "https://")):
            members = set(extent.members if extent else ())
            for app in self._listed_in.get(notice.source.input, set()) - members if not is_dated else ():
                removal = Dequeued(id="", time=None, app_id=app, source=notice.source, cause="left_queue")
                self._orders[app].add_change(removal)
            self._listed_in[notice.source.input] = members

    def _add_change(self, event: Event) -> None:
        if isinstance(event, Heartbeat):
            self._has_heartbeats = self._has_heartbeats or not event.in_snapshot
            self._wanted_at = max(self._wanted_at, instant(event.wanted_offers_at))
            self._note_offer(instant(event.last_offer_at))
        elif isinstance(event, Capacity):
            self.agents.add_listed(event)
        elif isinstance(event, Notice):
            self._add_notice(event)
        elif event.app_id and isinstance(event, Definition):
            known = self.definitions.get(event.app_id, event)
            if not (event.changed_at and instant(event.changed_at) < instant(known.changed_at)):
                self.definitions[event.app_id] = event
        elif event.app_id:
            self._orders[event.app_id].add_change(event)
            if isinstance(event, Placed):
                self._note_launch(event.hostname, event.at)
            elif isinstance(event, Queued) and (counters := event.counters):
                self._note_offer(counters.last_offer)
                self._note_launch(None, instant(counters.last_used_offer_at))
