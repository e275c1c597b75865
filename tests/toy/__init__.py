"""A toy scheduler, whole: `{"toy": {"hosts": {NAME: CPUS}, "waiting": {NAME: CPUS}}}`."""

from logmine.cluster.evidence import Evidence
from logmine.cluster.state import verdict_on
from logmine.cluster.waits import Wait, show_waits
from logmine.model.diagnosis import AppDiagnosis
from logmine.model.events import Capacity, Queued
from logmine.model.hosts import Host, NodeResources
from logmine.model.needs import Needs
from logmine.model.terms import POD_TERMS
from logmine.placement.app import App
from logmine.placement.matcher import Matcher
from logmine.placement.search import find_fixes
from logmine.schedulers.base import Scheduler
from logmine.schedulers.shared.state import SchedulerState

SINCE, NOW = "2024-01-01T10:00:00.000Z", "2024-01-01T10:20:00.000Z"


class Toy(Scheduler):
    name, title, reads = "toy", "Toy", "the toy's state"

    def read_document(self, document, source, memory, report):
        if not (isinstance(document, dict) and "toy" in document):
            return None
        keys = {"scheduler": self.name, "source": source}
        return [
            Capacity(id=name, time=NOW, app_id=None, hostname=name, free={"cpus": cpus}, **keys)
            for name, cpus in document["toy"]["hosts"].items()
        ] + [
            Queued(id=name, time=SINCE, app_id=name, needs=Needs(cpus=float(cpus)), **keys)
            for name, cpus in document["toy"]["waiting"].items()
        ]

    def new_state(self, retention):
        return ToyTracker(retention)


class ToyTracker(SchedulerState):
    def __init__(self, retention):
        super().__init__(retention)
        self._free, self._waiting = {}, {}

    def add(self, events):
        self._free |= {each.hostname: each.free for each in events if isinstance(each, Capacity)}
        self._waiting |= {each.app_id: each for each in events if isinstance(each, Queued)}

    def hosts(self):
        return [Host(name, NodeResources({"*": free})) for name, free in self._free.items()]

    def diagnose(self, as_of, detail):
        for name, queued in self._waiting.items():
            app, matcher = App(amounts=queued.needs.amounts()), Matcher(self.hosts())
            verdict = verdict_on(Evidence(state="waiting", app=app, failures=matcher.failures(app)), POD_TERMS)
            entry = AppDiagnosis(
                app_id=name, scheduler="toy", state="waiting", cause=verdict.cause, verdict=verdict.sentence
            )
            entry.fixes = [self.fix(candidate, app) for candidate in find_fixes(app, matcher)]
            show_waits(entry, [Wait(queued.at)], as_of)
            yield entry
