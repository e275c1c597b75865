"""Gathers what holds one waiting Marathon app back, on every known host, and finds its fixes."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from logmine.cluster.classify import LONGEST_WITHOUT_OFFERS
from logmine.cluster.evidence import Evidence, Offers
from logmine.model import reasons as reason
from logmine.model.diagnosis import Fix
from logmine.model.events import Definition, Rejection
from logmine.model.reasons import INACTIVE
from logmine.model.terms import OFFER_TERMS
from logmine.model.time import NEVER, Instant, format_span, span_between
from logmine.model.words import amount, listed, natural
from logmine.placement.failures import NodeFailure
from logmine.placement.matcher import Matcher
from logmine.placement.search import find_fixes
from logmine.schedulers.marathon.why.agents import KnownAgents
from logmine.schedulers.marathon.why.counters import counted_refusals
from logmine.schedulers.marathon.why.fixes import BY_RELEASE, marathon_fix
from logmine.schedulers.marathon.why.queue_history import QueueHistory
from logmine.schedulers.marathon.why.refusals import Refusals
from logmine.schedulers.marathon.why.request import RequestBuilder
from logmine.schedulers.marathon.why.spread import with_assumed_spread
from logmine.schedulers.shared.fixes import with_cluster_fixes

TERMS = OFFER_TERMS._replace(scheduler="Marathon")
_NO_REJECTIONS = (
    "offers arrive and the log has no rejection, so this release or log level shows none, or they are for another role"
)


def backoff_evidence(history: QueueHistory, now: Instant) -> Evidence:
    """Return what is known of an app that is held back, or keeps crashing."""
    delay = history.backoff.delay_seconds if history.backoff else None
    crashes = history.launched_crashes(now)
    return Evidence(state="backoff", is_backing_off=True, backoff_seconds=delay, crashes=crashes)


class Obstacles:
    """Gathers the evidence about one wait from Marathon's rejections and the matcher, and finds its fixes."""

    def __init__(
        self,
        agents: KnownAgents,
        refusals: Refusals,
        history: QueueHistory,
        definition: Definition | None,
        since: Instant | None,
        until: Instant,
        shared_until: Instant = NEVER,
        alike: Mapping[str | None, Sequence[str | None]] | None = None,
    ) -> None:
        """Judge the wait that began at `since`, as far as it was observed. With None, the app does not wait.

        `shared_until` is the time of the last unnamed rejection that could be this app's. `alike` has, for the host of
        a rejection that stands for several, the names of them all.
        """
        self._agents, self._refusals, self._history, self._alike = agents, refusals, history, alike
        self._since, self._until = since or NEVER, until
        self.latest = sorted(refusals.latest(), key=lambda each: (natural(each.hostname), each.agent_id or ""))
        self.counters = counters = history.queued.counters if history.queued else None
        self.shared_until = shared_until if shared_until >= self._since else NEVER
        self.last_offer_at = max(refusals.last, counters.last_offer if counters else NEVER)
        self.stale = self._stale_refusals()
        current = [] if since is None else [each for each in self.latest if id(each) not in self.stale]
        if refusals.first < self._since:
            current = [each for each in current if (each.at or self._since) >= self._since]
        if since is not None and counters and history.queued and not self.latest:
            current = counted_refusals(counters, history.queued.needs)
        builder = RequestBuilder(agents, refusals, history, definition, current)
        self.request, self.matcher, self.failures = builder.build()
        self.refused = builder.refusals
        self.needs = builder.needs
        self.notes = self.request.notes
        self.request.is_waiting = since is not None
        # The hosts that the fixes are tried on, and whether the master lists room that was not offered.
        self._matcher_for_fixes = self.matcher
        self._has_unoffered_room = False

    def _stale_refusals(self) -> set[int]:
        """Return the identities of the rejections from agents that are inactive, silent, or back under a new id."""
        before = self._agents.stale_before()
        refusals, listed_agents = self._agents.refusals, self._agents.listed
        inactive = {agent.hostname for agent in listed_agents.values() if not agent.schedulable}
        inactive -= {agent.hostname for agent in listed_agents.values() if agent.schedulable}
        stale = set()
        for each in self.latest:
            last = refusals.get(each.hostname or "", each)
            is_former = None not in (last.agent_id, each.agent_id) and last.agent_id != each.agent_id
            if is_former and each.agent_id in listed_agents:
                is_former = False
                last = each
            if is_former or (last.at or before) < before or each.hostname in inactive:
                stale.add(id(each))
        return stale

    def evidence(self) -> Evidence:
        app = self.request.app
        refused = self._on_all_alike(self.failures)
        evidence = Evidence(state="waiting", app=app, failures=refused, counters=self.counters, offers=self._offers())
        evidence.shares_rejections = bool(self.shared_until)
        evidence.all_hosts = self._agents.listed_hosts() if app.amounts else ()
        self._add_unoffered(evidence)
        evidence.holds_own_port = self._holds_own_port([each for each in refused if each.reasons == {reason.PORTS}])
        evidence.unmet_volumes = self._unmet_volumes(evidence.failures)
        evidence.remarks = [*app.unmatched([*self.matcher.hosts, *evidence.all_hosts]), *self._ports_in_other_roles()]
        queued = self._history.queued
        if queued and queued.in_snapshot and not self.counters:
            evidence.if_unknown = "it waits for an offer, and the queue of Marathon 1.3 or older shows none"
        elif self._agents.hides_rejections(self._since):
            evidence.if_unknown = _NO_REJECTIONS
        elif self.stale:
            evidence.if_unknown = "every agent that refused it has gone silent since"
        return evidence

    def _on_all_alike(self, failures: list[NodeFailure]) -> list[NodeFailure]:
        """Return the failures, with a copy for each other host that a sampled one stands for."""
        if not self._alike:
            return failures
        others = (replace(f, host=host) for f in failures for host in self._alike.get(f.host, ()) if host != f.host)
        return [*failures, *others]

    def _add_unoffered(self, evidence: Evidence) -> None:
        """Judge the listed hosts that were not offered to it, or all of them if its offers have stopped."""
        app, offers = self.request.app, evidence.offers
        is_silent = offers is not None and (not offers.had_any or (offers.quiet_seconds or 0) > LONGEST_WITHOUT_OFFERS)
        offered = set() if is_silent else {each.host for each in evidence.failures}
        if self.shared_until:
            offered.update(self._agents.refusals)
        if "" in offered or None in offered:
            # The hosts that refused it have no names, so any listed one may be among them.
            offered.update(host.name for host in evidence.all_hosts if not Matcher([host]).open_hosts(app))
        unoffered = Matcher(
            [h for h in evidence.all_hosts if h.name not in offered and INACTIVE not in h.hard_failures]
        )
        evidence.unoffered = [unoffered.hosts[index].name or "" for index in unoffered.open_hosts(app)]
        self._has_unoffered_room = bool(evidence.unoffered)
        if evidence.unoffered or not unoffered.hosts:
            return
        if is_silent or not evidence.failures:
            # No host has room, which is why none is offered.
            self._matcher_for_fixes = unoffered
            evidence.failures = unoffered.failures(app)
            evidence.offers = None
        else:
            evidence.failures = [*evidence.failures, *unoffered.failures(app)]

    def _offers(self) -> Offers | None:
        """Return what is known of the offers in this wait, or None if their absence would prove nothing."""
        queued, counters = self._history.queued, self.counters
        last = max(self.last_offer_at, self.shared_until)
        quiet_from = max(last, self._since)
        quiet = span_between(quiet_from, self._until)
        had_any = bool(last >= self._since > NEVER or self.failures or (counters and counters.processed_offers))
        if queued is None:
            # With no event of the queue, an app that falls silent may as well have been placed.
            if (quiet or 0) > LONGEST_WITHOUT_OFFERS:
                age = format_span(quiet or 0)
                self.notes.append(f"Its last rejection is {age} old; it may have been placed or stopped since.")
            return None
        if queued.in_snapshot and counters is None and not had_any:
            return None
        if not queued.in_snapshot and self._agents.hides_rejections(self._since):
            return None
        others = self._agents.last_offer_at
        others_had = others > quiet_from and (span_between(others, self._until) or 0) <= LONGEST_WITHOUT_OFFERS
        return Offers(had_any, quiet, others_had, is_logged=not queued.in_snapshot)

    def _holds_own_port(self, portless: Sequence[NodeFailure]) -> bool:
        """Return whether the app's own tasks may hold its port on all the hosts that lack only that."""
        if not portless:
            return False
        queued, launches = self._history.queued, self._history.recent_launches
        if queued and queued.restart:
            return True
        if any(launches):
            return {each.host for each in portless} <= set(launches)
        return max(len(launches), (queued and queued.running) or 0) >= len(portless)

    def _unmet_volumes(self, failures: Sequence[NodeFailure]) -> str:
        """Return, in words, the volumes of a resident app that only the disks hold back."""
        if not any(each.reasons == {reason.DISK} for each in failures):
            return ""
        app = self.request.app
        wanted = {(each.type, each.size) for each in getattr(app, "volumes", ()) if each.type != "root"}
        wanted = wanted or set(_short_volumes(self.refused))
        volumes = listed([f"a {kind.upper()} volume of {amount(size)} MiB" for kind, size in sorted(wanted)])
        more = "" if app.amounts.get("disk") else ", and a log does not show what else it needs of the disks"
        return volumes and volumes + more

    def _ports_in_other_roles(self) -> Iterator[str]:
        app, hosts = self.request.app, self._matcher_for_fixes.hosts
        if any(not host.room.missing(app.ports, app.roles) for host in hosts):
            return
        for host in hosts:
            for role in (role for role in host.room.ports or () if not host.room.missing(app.ports, (role,))):
                ports = listed(list(map(str, app.ports)))
                yield f"{host.name} offers the port {ports} in the role {role}, which it does not accept"
                return

    def fixes(self) -> tuple[list[Fix], list[Fix]]:
        """Return the fixes that change the app, and those together with the ones that change the cluster.

        It is called after `evidence`, which settles the hosts to try them on.
        """
        app, agents = self.request.app, self._agents
        candidates = find_fixes(app, self._matcher_for_fixes)
        if any(each.by_release for each in candidates):
            self.notes.append(BY_RELEASE)
        fixes = [marathon_fix(each, app) for each in candidates]
        if not (app.amounts and agents.listed) or self._has_unoffered_room or app.restart:
            return fixes, fixes
        with_results = self.request.apply_scheduler_results
        listed_hosts = agents.listed_hosts()
        kinds = [with_results(listed_hosts[index]) for index in agents.kinds()]
        hosts = list(map(with_results, listed_hosts))
        located = app if self.request.tasks else with_assumed_spread(app, hosts)
        return fixes, with_cluster_fixes(fixes, located, Matcher(hosts), kinds, cordons=False)


def _short_volumes(refusals: Sequence[Rejection]) -> Iterator[tuple[str, float]]:
    for short in (each for refusal in refusals for each in refusal.shortfalls):
        if short.volume:
            yield short.volume, short.needed or 0.0
