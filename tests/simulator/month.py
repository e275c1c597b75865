"""A seeded month of one Marathon, with the truth about each wait."""

import random
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from tests.simulator.cluster import Agent, App
from tests.simulator.marathon import Marathon

START = datetime(2016, 5, 1, tzinfo=UTC)
ROUND_SECONDS = 240
# About so many waits begin, however many days there are.
WAITS = 130
NEEDS_OF_CAUSE = {
    "resources": {"cpus": 16.0},
    "constraint": {"constraints": (("rack", "CLUSTER", "moon"),)},
    "fixed_port": {"fixed_ports": (80,)},
}


@dataclass
class TrueWait:
    app: str
    start: datetime
    cause: str
    end: datetime = None
    outcome: str = "waiting"


class Month:
    """Apps get stuck, and are mended or stopped some hours later. Some wait at the same time."""

    def __init__(self, release, seed=1, days=30):
        self._rng = rng = random.Random(seed)
        agents = [Agent(f"n{number}", attributes={"rack": f"r{number}"}) for number in range(3)]
        self.marathon = marathon = Marathon(release, agents, seed, start=START)
        self.waits, self._open = [], {}
        marathon.start()
        while marathon.now < START + timedelta(days=days, seconds=-2 * ROUND_SECONDS):
            if (
                rng.random() < WAITS / (days * 86_400 / ROUND_SECONDS)
                and (name := f"/team/app{rng.randrange(9)}") not in self._open
            ):
                self._begin(name)
            self._round()

    def _begin(self, name):
        rng, cause = self._rng, self._rng.choice(list(NEEDS_OF_CAUSE))
        app = App(name, **{"cpus": 0.5, "mem": 100.0 + len(self.waits), **NEEDS_OF_CAUSE[cause]})
        self.waits.append(wait := TrueWait(name, self.marathon.now, cause))
        self._open[name] = app, wait, self.marathon.now + timedelta(minutes=rng.choice((10, 30, 90, 400)))
        self.marathon.deploy(app)

    def _round(self):
        marathon = self.marathon
        marathon.wait(ROUND_SECONDS - 5)
        for name, (app, wait, due) in list(self._open.items()):
            if marathon.now > due and self._rng.random() < 0.3:
                marathon.stop(app)
                wait.end, wait.outcome = marathon.now, "stopped"
                del self._open[name]
            elif marathon.now > due:
                app.cpus, app.constraints, app.fixed_ports = 0.5, (), ()
        marathon.run()
        for name, (app, wait, _) in list(self._open.items()):
            if not app.missing:
                wait.end, wait.outcome = marathon.now, "placed"
                del self._open[name]
                app.running_on[0].cpus, app.running_on[0].mem = 8.0, 16384.0
