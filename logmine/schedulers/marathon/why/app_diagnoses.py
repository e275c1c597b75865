"""Diagnoses all the apps at one moment, with the rejections that name none shared out among them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from logmine.cluster.coverage import AsOf
from logmine.cluster.state import Detail
from logmine.model.diagnosis import AppDiagnosis
from logmine.model.events import Definition
from logmine.model.needs import Needs
from logmine.model.time import NEVER
from logmine.model.words import counted, listed
from logmine.schedulers.marathon.why.agents import KnownAgents
from logmine.schedulers.marathon.why.diagnosis import DiagnosisBuilder
from logmine.schedulers.marathon.why.queue_history import QueueHistory
from logmine.schedulers.marathon.why.refusals import Refusals
from logmine.schedulers.marathon.why.spread import with_assumed_spread
from logmine.schedulers.marathon.why.unnamed import Group, Groups, add_group
from logmine.schedulers.shared.state import PlacementRequest


class _Unassigned:
    """The rejections of one size that are proven to be no one app's."""

    def __init__(self) -> None:
        self.refusals = Refusals()
        self.candidates: set[str] = set()
        self.complete = True


class AppDiagnoses:
    """Builds the diagnosis or the placement request of every app, and of each group of unassigned rejections."""

    def __init__(
        self,
        as_of: AsOf,
        agents: KnownAgents,
        histories: Mapping[str, QueueHistory],
        refusals: Mapping[str, Refusals],
        definitions: Mapping[str, Definition],
        groups: Groups,
        has_heartbeats: bool,
    ) -> None:
        self._as_of, self._agents, self._has_heartbeats = as_of, agents, has_heartbeats
        self._histories, self._refusals, self._definitions = histories, refusals, definitions
        self._assigned: dict[str, list[Group]] = {}
        unassigned: defaultdict[Needs, _Unassigned] = defaultdict(_Unassigned)
        for group, apps, proven in groups.assign():
            if proven:
                self._assigned.setdefault(apps[0], []).append(group)
            else:
                rest = unassigned[group.size]
                rest.refusals.absorb(group.refusals)
                rest.candidates.update(apps)
                rest.complete = rest.complete and bool(group.candidates and apps)
        self._unassigned = list(unassigned.values())

    def _builder(self, app: str) -> DiagnosisBuilder:
        refusals = self._refusals.get(app) or Refusals()
        if app in self._assigned:
            own = refusals
            refusals = Refusals()
            refusals.absorb(own)
            for group in self._assigned[app]:
                add_group(refusals, group, app)
        shared = max(
            (e.refusals.last for e in self._unassigned if app in e.candidates or not e.complete), default=NEVER
        )
        history = self._histories.get(app) or _implied_history(refusals)
        if wait := history.current_wait():
            # Rejections that name no app also show that it waits again after a gap.
            groups = [refusals, *(e.refusals for e in self._unassigned if e.complete and app in e.candidates)]
            wait.resumed = tuple({*wait.resumed, *(at for each in groups for at in each.resumed())})
        return DiagnosisBuilder(
            self._agents, self._as_of, refusals, history, self._definitions.get(app), shared, self._has_heartbeats
        )

    def placement_requests(self) -> dict[str, PlacementRequest]:
        requests = {
            app: self._builder(app).request for app in {**self._histories, **self._assigned, **self._definitions}
        }
        for app, definition in self._definitions.items():
            request = requests[app]
            if not request.is_waiting:
                request.app = replace(request.app, waiting=max(definition.instances - request.app.running, 0))
        for request in requests.values():
            if request.is_waiting and request.running and request.tasks is None:
                hosts = list(map(request.apply_scheduler_results, self._agents.listed_hosts()))
                request.app = with_assumed_spread(request.app, hosts)
        return requests

    def diagnoses(self, detail: Detail) -> Iterator[AppDiagnosis]:
        if len({*self._histories, *self._assigned}) + len(self._unassigned) == 1:
            detail = detail._replace(in_full=True)
        for app in {**self._histories, **self._assigned}:
            entry = self._builder(app).diagnosis(app, detail)
            count = sum(group.refusals.count for group in self._assigned.get(app, ()))
            if count:
                entry.inferred.append("app_id")
                entry.notes.append(f"Inferred: {counted(count, 'rejection')} named no app, and can only be this one's.")
            yield entry
        yield from (self._unnamed(each, detail) for each in self._unassigned)

    def _unnamed(self, rest: _Unassigned, detail: Detail) -> AppDiagnosis:
        """Return the diagnosis of rejections that are proven to be no one app's."""
        history = _implied_history(rest.refusals)
        builder = DiagnosisBuilder(self._agents, self._as_of, rest.refusals, history, None, NEVER, self._has_heartbeats)
        histories = [self._histories[app] for app in rest.candidates if app in self._histories]
        states = {history.state for history in histories}
        if rest.complete and states and states <= {"placed", "gone"}:
            builder.end_with_its_candidates("placed" in states)
        entry = builder.diagnosis(None, detail)
        entry.app_candidates = tuple(sorted(rest.candidates))
        entry.app_candidates_complete = rest.complete
        waits = [history.current_wait() for history in histories]
        if rest.complete and histories and all(wait.start_known for wait in waits if wait):
            # The candidates' own entries have the whole wait.
            entry.waiting_since_known = True
        among = "Read the log from before the wait began to learn whose they are."
        names = listed(entry.app_candidates)
        if names and rest.complete:
            among = f"They are from {names}."
        elif names:
            among = f"They may be from {names}, or from another app. {among}"
        grouped = "Marathon 1.4 to 1.7 names no app for a shortage, so these are grouped by their needs."
        entry.notes.append(f"{grouped} {among}")
        return entry


def _implied_history(refusals: Refusals) -> QueueHistory:
    """Return the history that rejections imply where no event of the queue tells of the app."""
    history = QueueHistory()
    for rejection in refusals.latest():
        history.add(rejection)
    if wait := history.current_wait():
        wait.start = refusals.first
        wait.resumed = refusals.resumed()
    return history
