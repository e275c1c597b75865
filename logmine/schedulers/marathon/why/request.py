"""Builds the app and the hosts that the matcher takes from what Marathon said of one app.

Where the two disagree, Marathon is right.
"""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.events import Definition, Policies, Rejection
from logmine.model.hosts import Host
from logmine.model.needs import Constraint, Needs
from logmine.model.time import NEVER, Instant, instant
from logmine.model.words import listed
from logmine.placement.app import App, NodeFailure, Restart
from logmine.placement.matcher import Matcher
from logmine.placement.request import UNNAMED_CONSTRAINT
from logmine.schedulers.marathon import operators
from logmine.schedulers.marathon.app import MarathonApp, app_of
from logmine.schedulers.marathon.hosts import is_open
from logmine.schedulers.marathon.why import spread
from logmine.schedulers.marathon.why.agents import KnownAgents
from logmine.schedulers.marathon.why.latest import merged_needs
from logmine.schedulers.marathon.why.queue_history import QueueHistory
from logmine.schedulers.marathon.why.refusals import Refusals
from logmine.schedulers.marathon.why.seen_hosts import MODELLED, HostsAsSeen
from logmine.schedulers.shared.state import PlacementRequest

# MAX_PER came after it, and needs for GPUs.
_OLD_RELEASE = (1, 1)


class RequestBuilder:
    """Builds one app's placement request.

    `summary` covers all its rejections. `refusals` are the latest on each host that is not stale, in the present wait.
    """

    def __init__(
        self,
        agents: KnownAgents,
        summary: Refusals,
        history: QueueHistory,
        definition: Definition | None,
        refusals: list[Rejection],
    ) -> None:
        self._agents, self._history, self.refusals = agents, history, refusals
        wait, queued = history.current_wait(), history.queued
        self._since = wait.start if wait else NEVER
        logged = summary.needs(self._since)
        # A resident app's line names only the request for disk that failed.
        self._is_resident = any(reason.VOLUME in each.unchecked for each in refusals)
        logged = replace(logged, disk=None) if self._is_resident else logged
        if changed_at := self._shrunk_at(logged, summary):
            logged = replace(logged, cpus=None, mem=None, disk=None, gpus=None)
            self.refusals = [each for each in refusals if each.at >= changed_at]
        defined = queued if queued and queued.needs.amounts() else definition
        # A log can go on past a snapshot, and the app can have changed.
        if (
            defined
            and summary.last > history.seen_at
            and not logged.amounts().items() <= defined.needs.amounts().items()
        ):
            defined = None
        if defined and self._shrunk_at(defined.needs, None) > history.seen_at and not refusals[0].in_snapshot:
            defined = None
        # Of two readings, the newer wins.
        if definition and instant(definition.changed_at) > max(summary.sized_at, history.seen_at):
            defined = definition
        self._defined = defined
        self._tasks = definition.tasks if definition else None
        self._instances = definition.instances if definition else None
        self._policies = (defined and defined.policies) or Policies()
        self.needs = merged_needs(defined.needs, logged) if defined else logged
        constraints = defined.constraints if defined else summary.constraints(self._since)
        self._app = app_of(self.needs, constraints, self._policies)
        self._running = queued.running if queued else None
        self._disagreeing: list[str] = []
        self._notes = (
            ["Its needs have changed, and no line shows the new ones yet."] if changed_at and not defined else []
        )
        self._revision = definition.revision if definition else None

    def _shrunk_at(self, needs: Needs, summary: Refusals | None) -> Instant:
        """Return when the app's needs were first seen to be lower than these: it passed on an offer that had less."""
        times = []
        amounts = {name: need for name, need in (("cpus", needs.cpus), ("mem", needs.mem)) if need}
        for each in self.refusals if amounts else ():
            offer = each.offer
            if each.needs.cpus is None and offer and not offer.partial:
                passed = (name for name in amounts if reason.short_of(name) not in (*each.reasons, *each.unchecked))
                if any(offer.total(name) < amounts[name] for name in passed):
                    times.append(each.at)
        return min((at for at in times if summary is None or at > summary.sized_at), default=NEVER)

    def build(self) -> tuple[PlacementRequest, Matcher, list[NodeFailure]]:
        """Return the request, a matcher of the hosts that refused the app, and how it fails on each of them."""
        self._app = app = self._completed(self._app)
        knows_ports = bool(self._defined) or self.needs.dynamic_ports is not None
        seen = HostsAsSeen(self._agents, app, bool(self._defined), knows_ports, self._is_resident)
        hosts = self._with_verdicts(list(map(seen.host, self.refusals)))
        current = None if self._tasks is None else tuple(task.hostname for task in self._tasks if task.current)
        if current is None:
            app = spread.from_verdicts(self._app, self._running, hosts)
        else:
            known = [*self._agents.offered_hosts(), *self._agents.listed_hosts(), *hosts]
            app = spread.from_tasks(app, current, known)
        app, hosts = spread.settle_groups(app, hosts)
        matcher = Matcher(hosts)
        failures = matcher.failures(app)
        amended = [self._amended(*each) for each in zip(hosts, failures, self.refusals, strict=True)]
        if any(new is not old for new, old in zip(amended, hosts, strict=True)):
            matcher = Matcher(amended)
            failures = matcher.failures(app)
        if self._disagreeing:
            self._notes.append(
                f"On {listed(list(dict.fromkeys(self._disagreeing)))}, Marathon's answer is not what its offer would "
                "suggest (a reservation, a volume or a plugin can do that). Marathon's answer is used."
            )
        app = replace(app, restart=self._restart(app, failures))
        running = self._running if current is None else len(current)
        health, revision = self._policies.min_health, self._revision
        return PlacementRequest(app, amended, self._notes, False, running, current, health, revision), matcher, failures

    def _completed(self, app: MarathonApp) -> MarathonApp:
        """Return the app with what its rejections imply, and with the checks that they leave unknown."""
        needs, waiting = self.needs, self._history.instances_waiting or 1
        app = replace(app, waiting=waiting, gpu_restricted=self._gpu_policy(), roles=app.roles or self._roles())
        if app.own_roles is None and (offered := set(self._agents.offered_roles()) - {"*"}):
            app = replace(app, own_roles=tuple(sorted(offered)))
        if self._defined:
            return app
        unknown = {reason.short_of(name) for name in ("cpus", "mem", "disk") if name not in app.amounts}
        unchecked = unknown if app.amounts and waiting > 1 else set()
        if needs.dynamic_ports is None:
            unchecked.add(reason.PORTS)
        if self._is_resident:
            unchecked.add(reason.VOLUME)
        unnamed = any(
            reason.CONSTRAINT in r.reasons and not r.constraints and reason.MAINTENANCE not in r.reasons
            for r in self.refusals
        )
        is_old = (needs.cpus is not None and needs.gpus is None) or any(r.offer_id is None for r in self.refusals)
        return replace(
            app,
            constraints=(*app.constraints, UNNAMED_CONSTRAINT) if unnamed else app.constraints,
            knows_all_constraints=False,
            unchecked=frozenset(unchecked),
            editable=None,
            release=_OLD_RELEASE if is_old else None,
        )

    def _gpu_policy(self) -> bool | None:
        """Return whether agents with GPUs are kept from the app, or None if the input does not show it."""
        if any([reason.SCARCE in each.reasons for each in self.refusals]):
            return True
        if self.needs.gpus:
            return self._app.gpu_restricted
        tried = (each.offer for each in self.refusals if reason.SCARCE not in each.unchecked and each.offer)
        if any(is_open(entry) and entry.scalar for offer in tried for entry in offer.entries("gpus")):
            return False
        return None if self._policies.gpu_policy is None else self._app.gpu_restricted

    def _roles(self) -> tuple[str, ...] | None:
        """Infer the accepted roles, which old releases do not log. A shortage beside a full reservation means `*`."""
        for each in self.refusals:
            room = self._agents.host_of_offer(each.offer).room if each.offer and each.shortfalls else None
            for short in each.shortfalls if room and room.amounts.keys() != {"*"} else ():
                name, offered = short.resource, short.offered or 0
                if room and offered <= room.free(name, ("*",)) < room.largest.get(name, 0):
                    return ("*",)
        if not self._defined:
            return None
        return tuple(dict.fromkeys((self._policies.role or "*", "*")))

    def _with_verdicts(self, hosts: list[Host]) -> list[Host]:
        """Return the hosts with what Marathon found of each constraint on them."""
        known = self._app.constraints
        if not known:
            return hosts
        all_hold = dict.fromkeys(known, True)
        passed = [
            reason.CONSTRAINT not in each.reasons and reason.CONSTRAINT not in each.unchecked for each in self.refusals
        ]
        open_values = {
            rule: {operators.value_of(host, rule.field) for host, holds in zip(hosts, passed, strict=True) if holds}
            - {None}
            for rule in known
        }
        judged = []
        for host, refusal, holds in zip(hosts, self.refusals, passed, strict=True):
            verdicts = all_hold if holds else self._verdicts(host, refusal, open_values)
            comparable = [(rule, said) for rule, said in verdicts.items() if said or not rule.counts_instances]
            if any([operators.holds(rule, host, self._app.release) is (not said) for rule, said in comparable]):
                self._disagreeing.append(host.name or "an agent")
            judged.append(replace(host, verdicts=verdicts))
        return judged

    def _verdicts(
        self, host: Host, refusal: Rejection, open_values: Mapping[Constraint, set[str | None]]
    ) -> dict[Constraint, bool]:
        """Return what Marathon found of each constraint on a host that failed one."""
        # A log names every constraint that failed. The queue names none, so each that could have counts as failed.
        known, failed = self._app.constraints, set(refusal.constraints)
        if reason.CONSTRAINT not in refusal.reasons or (reason.MAINTENANCE in refusal.reasons and not failed):
            return {}
        if failed and not refusal.in_snapshot and not refusal.truncated:
            return {rule: rule not in failed for rule in known}
        if failed or UNNAMED_CONSTRAINT in known:
            return dict.fromkeys(failed or [UNNAMED_CONSTRAINT], False)
        suspects = [
            rule
            for rule in known
            if operators.value_of(host, rule.field) not in open_values[rule]
            and (self._running != 0 if rule.counts_instances else not operators.holds(rule, host))
        ]
        if len(suspects) > 1:
            self._app = replace(self._app, estimated=self._app.estimated.union(rule.field for rule in suspects))
        return dict.fromkeys(suspects or known, False)

    def _amended(self, host: Host, failure: NodeFailure, refusal: Rejection) -> Host:
        """Return the host changed to agree with Marathon's answer, if that was about this offer and these needs."""
        app, said = self._app, frozenset(refusal.reasons)
        differing = (said ^ failure.reasons).difference(refusal.unchecked) & MODELLED
        if reason.MAINTENANCE in said:
            return host
        if reason.CONSTRAINT in differing and not app.constraints:
            self._disagreeing.append(host.name or "an agent")
            host = replace(host, hard_failures=host.hard_failures | {reason.CONSTRAINT})
        if not differing - {reason.CONSTRAINT}:
            return host
        latest = self._agents.offers.get(host.name or "")
        needs_then = refusal.needs.amounts()
        same_offer = not latest or latest.at < refusal.at or latest.offer == refusal.offer
        if not same_offer and app.amounts:
            return host
        room = host.room
        hard_failures = set()
        offered = {each.resource: each.offered for each in refusal.shortfalls}
        for name in (name for name, failure in reason.SHORT_OF.items() if failure in differing):
            need, has = app.amounts.get(name), offered.get(name)
            if (name in needs_then and needs_then[name] != need) or (
                reason.ROLE in said and reason.ROLE in failure.reasons
            ):
                continue
            if reason.short_of(name) not in said:
                room = room.changed({name: (need or 0) - room.free(name, app.roles)}, app.roles)
            elif need and has is not None and room.is_complete and not (name == "disk" and app.volumes):
                room = room.changed({name: has - room.free(name, app.roles)}, app.roles)
            else:
                hard_failures.add(reason.short_of(name))
        if reason.PORTS in differing & said:
            ports = set(refusal.missing_ports or app.ports).intersection(app.ports)
            room = replace(room, lacking=room.lacking | ports)
            if not (ports or refusal.missing_ports):
                hard_failures.add(reason.PORTS)
        if reason.ROLE in differing & said:
            hard_failures.add(reason.ROLE)
        if room is host.room and not hard_failures:
            return host
        if host.room.is_complete and app.roles and (self._defined or hard_failures != {reason.PORTS}):
            self._disagreeing.append(host.name or "an agent")
        return replace(host, room=room, hard_failures=host.hard_failures | hard_failures)

    def _restart(self, app: App, failures: Sequence[NodeFailure]) -> Restart | None:
        """Return the restart whose old tasks are in the way, if there is one. They are taken to be of the new size."""
        history, queued = self._history, self._history.queued
        unchecked = {reason.short_of(name) for name, need in app.amounts.items() if need}
        hosts: list[str | None] = [task.hostname for task in self._tasks or () if not task.current]
        if self._tasks is None and queued and queued.restart:
            new = {host for host, time in history.placed_on.items() if time >= self._since}
            hosts = [*sorted(history.placed_on.keys() - new)]
            own = (
                failure
                for failure in failures
                if failure.missing_ports or any(each.is_limit for each in failure.constraints)
            )
            in_the_way = [failure.host for failure in own if failure.host not in new]
            short = [failure.host for failure in failures if failure.is_short and failure.host not in new]
            hosts = hosts or in_the_way or short[: app.waiting]
            if app.ports:
                unchecked.add(reason.PORTS)
        known = min(len(hosts), app.waiting) if self._running is None else app.waiting + self._running
        instances, health = self._instances or known, self._policies.min_health
        blocks = app.release == _OLD_RELEASE and all(time < self._since for time in history.placed_on.values())
        restart = Restart(tuple(hosts), instances, app.amounts, app.ports, health, blocks, frozenset(unchecked))
        return restart if hosts and not restart.may_kill_first else None
