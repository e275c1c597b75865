"""A toy scheduler, whole: `{"toy": {"hosts": {NAME: CPUS}, "waiting": {NAME: CPUS}}}`."""

from logmine.model.diagnosis import AppDiagnosis
from logmine.model.events import Capacity, Queued
from logmine.model.hosts import Host, NodeResources
from logmine.model.needs import Needs
from logmine.model.time import span_between
from logmine.placement.app import App
from logmine.placement.matcher import Matcher
from logmine.placement.search import find_fixes
from logmine.schedulers.base import Scheduler
from logmine.schedulers.shared.tracker import Tracker
from logmine.schedulers.shared.verdicts import shortage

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

    def tracker(self, keeping):
        return ToyTracker(keeping)


class ToyTracker(Tracker):
    def __init__(self, keeping):
        super().__init__(keeping)
        self._free, self._waiting = {}, {}

    def add(self, events):
        self._free |= {each.hostname: each.free for each in events if isinstance(each, Capacity)}
        self._waiting |= {each.app_id: each for each in events if isinstance(each, Queued)}

    def hosts(self):
        return [Host(name, NodeResources({"*": free})) for name, free in self._free.items()]

    def diagnose(self, moment):
        for name, queued in self._waiting.items():
            app, matcher = App(amounts=queued.needs.amounts()), Matcher(self.hosts())
            yield AppDiagnosis(
                app_id=name,
                scheduler="toy",
                state="waiting",
                cause="resources",
                verdict=f"Too little {shortage(matcher.failures(app))}.",
                waited_seconds=span_between(queued.at, moment.now),
                fixes=[self.fix(remedy, app) for remedy in find_fixes(app, matcher)],
            )
