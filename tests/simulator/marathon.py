"""One Marathon process: shows offers to its waiting apps, logs as its release does, and keeps the truth."""

import random
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from tests.simulator import wording
from tests.simulator.cluster import check, launch, version

MANAGER = "mesosphere.marathon.core.matcher.manager.impl.OfferMatcherManagerActor"
PROCESSOR = "mesosphere.marathon.core.launcher.impl.OfferProcessorImpl"
SCHEDULER = "mesosphere.marathon.MarathonScheduler"
SERVICE = "mesosphere.marathon.MarathonSchedulerService"
BATCH = "mesosphere.marathon.tasks.IterativeOfferMatcher$"
APP_VERSION = "2016-05-02T08:00:00.000Z"
SECRET = "hunter2-do-not-leak"


@dataclass
class Entry:
    time: datetime
    level: str
    message: str
    logger: str
    thread: str
    release: str
    host: str
    pid: int
    from_actor: bool = False


@dataclass
class Truth:
    """A failed attempt that left a trace in the log."""

    app: str
    offer: str
    agent: str
    host: str
    outcome: object
    time: datetime


class Marathon:
    def __init__(
        self,
        release,
        agents,
        seed=1,
        debug=False,
        start=datetime(2016, 5, 2, 10, 15, tzinfo=UTC),
        host="master1",
        pid=933,
        threads=16,
        parallel_offers=4,
    ):
        self.release, self.v, self.agents, self.debug = release, version(release), agents, debug
        self.now, self.host, self.pid = start, host, pid
        self.entries, self.truth, self.launches, self.waiting = [], [], [], []
        self._rng = random.Random(seed)
        self._idle_threads = [f"marathon-akka.actor.default-dispatcher-{number}" for number in range(2, threads + 2)]
        self._parallel = 1 if self.v < (0, 11) else parallel_offers
        self._master = self._uuid()
        self._offers = 0
        self._serials = {}
        self._launcher = f"mesosphere.marathon.core.launchqueue.impl.{'App' * (self.v < (1, 2))}TaskLauncherActor"

    def _uuid(self):
        return str(uuid.UUID(int=self._rng.getrandbits(128)))

    def log(self, level, message, logger, thread=None):
        if level == "DEBUG" and not self.debug:
            return
        self.now += timedelta(milliseconds=self._rng.random() < 0.3)
        thread = thread or self._rng.choice(self._idle_threads)
        from_actor = logger in (MANAGER, self._launcher)
        self.entries.append(
            Entry(self.now, level, message, logger, thread, self.release, self.host, self.pid, from_actor)
        )

    def wait(self, seconds):
        self.now += timedelta(seconds=seconds)

    def idle(self, seconds):
        """Lets time pass with no offer. A real Marathon logs all the while."""
        for step in [300] * (seconds // 300) + [seconds % 300]:
            self.wait(step)
            self.request()

    def request(self):
        line = f"10.0.0.{self._rng.randrange(2, 99)} -  -  [{self.now:%d/%b/%Y:%H:%M:%S} +0000] "
        line += f'"GET /v2/apps HTTP/1.1" 200 {self._rng.randrange(99999)} "-" "curl/7.43.0"'
        self.log("INFO", line, "mesosphere.chaos.http.ChaosRequestLog", "qtp1204296383-41")

    def start(self):
        build = "" if self.v < (1, 3) else "/c427ce965"
        flags = f" with --http_credentials admin:{SECRET}" if (0, 11) <= self.v < (1, 10) else ""
        self.log("INFO", f"Starting Marathon {self.release}{build}{flags}", "mesosphere.marathon.Main$", "main")
        self.log(
            "INFO", "Elected (Leader Interface)" if self.v < (1, 2) else "As new leader running the driver", SERVICE
        )

    def lose_leadership(self):
        self.log("INFO", "Defeated (Leader Interface)" if self.v < (1, 2) else "Lost leadership", SERVICE)
        self.waiting = []

    def _matcher(self, app):
        serial = self._serials.setdefault(app.id, len(self._serials))
        return f"ActorOfferMatcher(Actor[akka://marathon/user/launchQueue/1/{serial}-{app.safe_id}#-20959{serial}])"

    def deploy(self, app, restart=False):
        v, actions, count = self.v, "mesosphere.marathon.SchedulerActions", app.missing
        if (0, 11) <= v < (1, 8):
            step = f'Scale(App({app.id}, cmd="run --key {SECRET}")), instances={count})'
            plan = f"DeploymentPlan {APP_VERSION}\nstep 1:\n  * {step}"
            self.log("INFO", f"Deploy plan with force=false:\n{plan}\n ", SERVICE)
        if restart:
            said = f"Reconciling tasks during app {app.id} restart: queuing {count} new tasks"
            said = said.replace("tasks", "instances") if v >= (1, 4) else said
            said = (
                f"Deployment {self._uuid()}: Restarting app {app.id}: queuing {count} new instances"
                if v >= (1, 8)
                else said
            )
            self.log("INFO", said, "mesosphere.marathon.upgrade.TaskReplaceActor")
        else:
            self.log(
                "INFO", f"Need to scale {app.id} from {len(app.running_on)} up to {app.instances} instances", actions
            )
        if v < (1, 4) and not restart:
            self.log(
                "INFO", f"Queueing {count} new tasks for {app.id} (0 queued{' or running' * (v >= (0, 11))})", actions
            )
        self.resume(app)

    def resume(self, app):
        if self.v >= (0, 11):
            self.log("INFO", f"activating matcher {self._matcher(app)}.", MANAGER)
        self.waiting.append(app)

    def _stop_offers(self, app, why):
        if app in self.waiting:
            self.waiting.remove(app)
        if self.v >= (0, 11):
            self.log(
                "INFO",
                f"{why}. Stop receiving offers for {app.id}" + f", {APP_VERSION}" * (self.v < (1, 8)),
                self._launcher,
            )
            self.log("INFO", f"removing matcher {self._matcher(app)}", MANAGER)

    def stop(self, app):
        said = "Stopping app {}" if self.v < (1, 4) else "Stopping runSpec {}"
        if self.v >= (1, 6):
            said = f"{'Killing' if self.v < (1, 8) else 'Decommissioning'} all instances of {{}}: List()"
        self.log("INFO", said.format(app.id), "mesosphere.marathon.SchedulerActions")
        self.waiting.remove(app)
        if self.v >= (0, 11):
            self.log("INFO", f"removing matcher {self._matcher(app)}", MANAGER)

    def crash(self, app):
        app.running_on.pop()
        said = f"Increasing delay. Task launch delay for [{app.id} - {APP_VERSION}] is set to 1 minutes 30 seconds"
        self.log("INFO", said, "mesosphere.marathon.core.launchqueue.impl.RateLimiter")
        self._stop_offers(app, "Backing off due to task failures")

    def run(self, rounds=1, churn=0.0, pause=5.0):
        for _ in range(rounds):
            self.wait(pause)
            for agent in self._rng.sample(self.agents, round(len(self.agents) * churn)):
                agent.cpus = self._rng.randrange(0, 40) / 10
                agent.mem = float(self._rng.randrange(256, 9000))
            self._round()

    def _round(self):
        in_batches = (0, 8, 2) <= self.v < (0, 11)
        if in_batches:
            self.log(
                "INFO",
                f"started processing {len(self.agents)} offers, "
                "launching at most 1 tasks per offer and 1000 tasks in total",
                BATCH,
            )
        launched = len(self.launches)
        upcoming, in_progress = list(enumerate(self.agents))[::-1], []
        while upcoming or in_progress:
            if upcoming and len(in_progress) < self._parallel:
                in_progress.append(self._offer(*upcoming.pop()))
            offer = self._rng.choice(in_progress)
            if next(offer, "done") == "done":
                in_progress.remove(offer)
                self.request()
        if in_batches:
            count = len(self.launches) - launched
            self.log("INFO", f"Launched {count} tasks on {count} offers, declining {len(self.agents) - count}", BATCH)

    def _offer(self, number, agent):
        """Yields wherever other offers' records can come between."""
        v = self.v
        self._offers += 1
        offer, agent_id = f"{self._master}-O{self._offers}", f"{self._master}-S{number}"
        if v < (0, 8, 2) and self.debug:
            self.log("DEBUG", f"Received offer {wording.dump(offer, agent_id, agent, False)}", SCHEDULER)
        if (1, 6, 535) <= v < (1, 7):
            self.log(
                "INFO", f"Processing offer: {wording.compact(wording.offer_json(offer, agent_id, agent))}", PROCESSOR
            )
        elif v >= (1, 5, 12):
            self.log("INFO", f"Processing offer: offerId {offer}, agentId {agent_id}", PROCESSOR)
        if self.debug and (v >= (1, 7, 216) or (1, 4) <= v < (1, 5)):
            self.log(
                "DEBUG", "Received offer\n" * (v < (1, 5)) + wording.dump(offer, agent_id, agent, False), PROCESSOR
            )
        if v >= (1, 5):
            self.log(
                "INFO",
                f"Start processing offer {offer}{' with role prod' * (v >= (1, 9, 64))}. "
                "Current offer matcher count: 2",
                MANAGER,
            )
        elif v >= (0, 11):
            self.log("DEBUG", f"Start processing offer {offer}", MANAGER)
        queue = self._rng.sample(self.waiting, len(self.waiting))
        if v < (0, 8, 0):
            queue = [app for app in queue for _ in range(app.missing)]
        passes = ops = 0
        while queue:
            app = queue.pop(0)
            passes += 1
            if app.missing <= 0:
                continue
            thread = self._idle_threads.pop(self._rng.randrange(len(self._idle_threads)))
            outcome = check(self.release, app, agent)
            if not outcome.reasons:
                app.running_on.append(agent)
            for level, message, logger in self._attempt(offer, agent_id, agent, app, outcome):
                self.log(level, message, logger, thread)
                if outcome.reasons:
                    yield
            if not outcome.reasons:
                ops += 1
                self._launch(app, agent, agent_id, thread)
                queue = [] if v < (0, 11) else queue + [app] * (app.missing > 0)
            self._idle_threads.append(thread)
            yield
        if v >= (0, 11):
            self.log("INFO", wording.finished(v, offer, agent, ops, passes), MANAGER)
        elif v >= (0, 9, 2) and not ops:
            self.log(
                "INFO",
                f"Offer [{offer}]. Decline with default filter refuseSeconds "
                "(use --decline_offer_duration to configure)",
                BATCH,
            )

    def _attempt(self, offer, agent_id, agent, app, outcome):
        v, launcher, failed = self.v, self._launcher, bool(outcome.reasons)
        run = list(self._check_lines(offer, agent_id, agent, app, outcome)) if failed else []
        said = f"offer {offer} for run spec {app.id}."
        if v >= (1, 8):
            scheduled = f"instance [{app.safe_id}.instance-{self._master}]"
            lines = [
                ("INFO", f"Found scheduled instances: {scheduled} and current back-off map: Map()", launcher),
                ("INFO", f"Matching offer {offer} and need to launch {max(app.missing, 1)} tasks.", launcher),
                *run * min(app.missing, 3),
            ]
            listed = f" Reasons: {'Vector' if v < (1, 10) else 'List'}({', '.join(outcome.reasons)})" * (v >= (1, 9))
            lines.append(("INFO", f"Did not match {said}{listed}" if failed else f"Matched {said}", launcher))
        elif v >= (1, 6, 352):
            quoted = f'offer value: "{offer}"\n'
            ending = f"{'Did not match' if failed else 'Matched'} {quoted} for run spec {app.id}, {APP_VERSION}."
            lines = [
                ("DEBUG", f"Matching {quoted} and need to launch 1 tasks.", launcher),
                *run,
                ("DEBUG", ending, launcher),
            ]
        else:
            lines = run
        if failed and any(level != "DEBUG" or self.debug for level, _, _ in lines):
            self.truth.append(Truth(app.id, offer, agent_id, agent.host, outcome, self.now))
        return lines

    def _check_lines(self, offer, agent_id, agent, app, outcome):
        v = self.v
        builder = "mesosphere.mesos." + ("RunSpecOfferMatcher$" if v >= (1, 4) else "TaskBuilder")
        matcher = builder if v < (0, 8, 2) else "mesosphere.mesos.ResourceMatcher$"
        if outcome.short and v >= (0, 9, 2):
            yield "INFO", wording.scalar_line(v, offer, app, outcome), matcher
        if outcome.constraints:
            yield "WARN" if v < (0, 12) else "INFO", wording.constraints_line(v, offer, app, outcome), matcher
        if outcome.maintenance:
            yield (
                "INFO",
                f'Offer [{offer}]. Agent [value: "{agent_id}"\n] on host [{agent.host}] unavailable.\n',
                matcher,
            )
        if outcome.missing_port and v > (0, 7, 0):
            yield "INFO", wording.ports_line(v, offer, app, outcome), "mesosphere.marathon.tasks.PortsMatcher"
        if outcome.missing_port and v < (0, 9, 2):
            yield "WARN", "App ports are not available in the offer.", matcher
        level = "DEBUG" if v >= (1, 4) or (0, 9) <= v < (0, 9, 2) else "INFO"
        if level == "INFO" or self.debug:
            yield level, wording.closer(v, offer, app, wording.dump(offer, agent_id, agent, v >= (0, 13))), builder

    def _launch(self, app, agent, agent_id, thread):
        v, unique = self.v, self._uuid()
        launch(app, agent)
        self.launches.append((app.id, agent.host))
        task, status = (
            f"{app.safe_id}.{unique}",
            f"{app.missing} tasksToLaunch, 1 in flight, 0 confirmed.  not backing off",
        )
        if v >= (1, 8):
            instance = f"{app.safe_id}.instance-{unique}"
            task = f"{instance}._app.1"
            self.log("INFO", f"Request LaunchTask for instance '{instance}'. {status}", self._launcher, thread)
        elif v >= (1, 4):
            instance = f"{app.safe_id}.marathon-{unique}"
            self.log(
                "DEBUG",
                f"Request LaunchTask for instance '{instance}', version '{APP_VERSION}'. {status}",
                self._launcher,
            )
        elif v >= (0, 11):
            request = "to launch task with id" if v < (0, 16) else "Launch for task"
            self.log("INFO", f"Request {request} '{task}', version '{APP_VERSION}'. {status}", self._launcher)
        if app.missing == 0:
            self._stop_offers(app, "No tasks left to launch")
        if (1, 4) <= v < (1, 8):
            state = f"Instance(instance [{instance}],AgentInfo({agent.host},Some({agent_id}),Vector()),{APP_VERSION})"
            self.log("INFO", f"Processing LaunchEphemeral({state}) for instance [{instance}]", PROCESSOR)
        self.log(
            "INFO",
            f"Received status update for task {task}: TASK_RUNNING ({', healthy: true' * (v >= (1, 8))})",
            SCHEDULER,
        )
