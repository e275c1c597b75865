"""The diagnosis of one Marathon app."""

from collections import Counter

from msgspec.structs import replace

from logmine.cluster.classify import LONGEST_WITHOUT_OFFERS, classify
from logmine.cluster.coverage import AsOf
from logmine.cluster.evidence import Ending, Evidence
from logmine.cluster.state import Detail, verdict_on
from logmine.cluster.waits import UNKNOWN, WAITING, Wait, show_waits, split_at_gaps
from logmine.model import reasons as reason
from logmine.model.causes import WaitCause
from logmine.model.diagnosis import Agent, AppDiagnosis, Blocker, Fix
from logmine.model.events import Definition
from logmine.model.reasons import NO_REASON, charge_of
from logmine.model.time import FOREVER, NEVER, Instant, format_span, span_between
from logmine.model.words import listed
from logmine.placement.failures import NodeFailure
from logmine.placement.matcher import Matcher
from logmine.schedulers.marathon.why.agents import STALE_SECONDS, KnownAgents
from logmine.schedulers.marathon.why.host_rows import HostRows
from logmine.schedulers.marathon.why.obstacles import TERMS, Obstacles, backoff_evidence
from logmine.schedulers.marathon.why.queue_history import STRAGGLER_SECONDS, QueueHistory
from logmine.schedulers.marathon.why.refusals import Refusals, funnel
from logmine.schedulers.shared.fixes import lack_of_room


class DiagnosisBuilder:
    """Builds one app's diagnosis.

    `shared_until` is the time of the last unassigned rejection that could be this app's.
    """

    def __init__(
        self,
        agents: KnownAgents,
        as_of: AsOf,
        refusals: Refusals,
        history: QueueHistory,
        definition: Definition | None,
        shared_until: Instant,
        has_heartbeats: bool,
    ) -> None:
        self._agents, self._as_of, self._refusals, self._history = agents, as_of, refusals, history
        self.state = history.state_at(as_of.now)
        if history.backoff and (history.state, self.state) == ("backoff", "gone"):
            # Only a stretch that the input covers can show that it no longer asks for room.
            observed = as_of.coverage.observed_seconds(history.backoff.at, as_of.now)
            self.state = "gone" if history.state_at(history.backoff.at.later(observed)) == "gone" else "backoff"
        self._waits = split_at_gaps(history.all_waits(as_of), as_of)
        # Where no event of the queue follows a wait, only rejections show it. Offers that pass it by
        # first put it in doubt, and then end it.
        is_followed = history.queued is not None and not (self._waits and self._waits[-1].outcome == UNKNOWN)
        offers_until = agents.last_offer_at if has_heartbeats else as_of.observed_until
        last_sign = max(refusals.last, shared_until, history.last_change)
        passed_by = as_of.coverage.observed_seconds(last_sign, offers_until)
        self._ending = None
        if self.state == "waiting" and not is_followed and passed_by > LONGEST_WITHOUT_OFFERS:
            if self._waits and self._waits[-1].outcome == WAITING:
                self._waits[-1] = replace(self._waits[-1], end=refusals.last, outcome=UNKNOWN)
            if passed_by > STALE_SECONDS:
                self.state = "gone"
                self._ending = Ending.NOT_REFUSED_SINCE
        if history.may_lack_instances and passed_by <= STRAGGLER_SECONDS:
            self._ending = Ending.LAUNCH_ALONE
        is_stuck = self.state in ("waiting", "backoff")
        if is_stuck and not (history.current_wait() or history.keeps_crashing(as_of.now)):
            self._waits += split_at_gaps([Wait(history.backing_off_since)], as_of)
        current = self._waits[-1] if is_stuck else None
        since = max(current.start, (history.current_wait() or current).start) if current else None
        until = as_of.observed_until
        if current:
            until = current.end or max(until, min(current.confirmed_until, as_of.now))
        self._obstacles = Obstacles(agents, refusals, history, definition, since, until, shared_until)
        self.request = self._obstacles.request
        self._notes = self._obstacles.notes

    def end_with_its_candidates(self, were_placed: bool) -> None:
        """Note that it is a group of unnamed rejections, and that none of the apps behind it waits."""
        self.state = "placed" if were_placed else "gone"
        self._ending = Ending.CANDIDATES_ENDED

    def diagnosis(self, app: str | None, detail: Detail) -> AppDiagnosis:
        refusals, history, obstacles, now = self._refusals, self._history, self._obstacles, self._as_of.now
        self.request.app = replace(self.request.app, name=app)
        evidence, fixes = self._waiting(detail) if self.state == "waiting" else (self._not_waiting(), [])
        verdict = verdict_on(evidence, TERMS)
        counts = refusals.counts()
        counters = obstacles.counters
        last_offers, blocked = Counter[str](), Counter[str]()
        for reasons, hosts in Counter([each.reasons for each in obstacles.latest]).items():
            last_offers[charge_of(reasons)] += hosts
            blocked.update(dict.fromkeys(reasons or (NO_REASON,), hosts))
        funnel_last = (counters and counters.funnel_last_offers) or funnel(last_offers, len(obstacles.latest))
        funnel_all = (counters and counters.funnel_all_offers) or funnel(
            counts.charged, refusals.count + history.placed
        )
        entry = AppDiagnosis(
            app_id=app,
            state=self.state,
            cause=verdict.cause,
            verdict=verdict.sentence,
            last_offer_at=obstacles.last_offer_at.text,
            seconds_since_last_offer=span_between(obstacles.last_offer_at, now),
            rejections=refusals.count,
            needs=obstacles.needs,
            volumes=getattr(self.request.app, "volumes", ()),
            fixes=fixes if detail.in_full else fixes[:1],
            blockers=[
                Blocker(each, blocked[each], counts.by_reason[each]) for each in reason.in_order(counts.by_reason)
            ],
            funnel_last_offers=list(funnel_last),
            funnel_all_offers=list(funnel_all),
            marathon_counters=counters,
            wait_stats=history.waits.lengths.stats(),
            notes=self._notes,
        )
        show_waits(entry, self._waits, self._as_of)
        entry.instances_waiting = history.instances_waiting if entry.is_stuck else 0
        times = [time for wait in self._waits[-len(entry.waits) :] for time in (wait.start, wait.end) if time]
        times += filter(None, (refusals.first, refusals.last, history.backing_off_since))
        if entry.is_stuck and entry.is_confirmed and now:
            times.append(now)
        entry.first_seen, entry.last_seen = min(times, default=NEVER).text, max(times, default=NEVER).text
        if detail.in_full:
            rows = HostRows(self._agents, obstacles.needs)
            entry.agents = [rows.as_logged(each, id(each) in obstacles.stale) for each in obstacles.latest]
            entry.other_hosts = self._other_hosts(rows)
            entry.timeline = counts.timeline.buckets()
        if entry.is_stuck:
            self._note_stale(fixes)
        if self._ending is Ending.LAUNCH_ALONE:
            entry.inferred.append("state")
        return entry

    def _note_stale(self, fixes: list[Fix]) -> None:
        in_fixes = {host for fix in fixes for host in fix.hosts}
        stale = (each for each in self._obstacles.latest if id(each) in self._obstacles.stale)
        names = [each.hostname or "an agent" for each in stale if each.hostname not in in_fixes]
        if names:
            why = f"is inactive, has been replaced, or has made no offer for {format_span(STALE_SECONDS)}"
            self._notes.append(f"No fix counts on the last offer from {listed(names)}. Each such agent {why}.")

    def _other_hosts(self, rows: HostRows) -> list[Agent]:
        """Return rows for the hosts that have not refused the app, or whose refusal no longer holds."""
        app, agents, obstacles = self.request.app, self._agents, self._obstacles
        if self.state != "waiting" or not app.amounts:
            return []
        changed = []
        for host, failure, refusal in zip(obstacles.matcher.hosts, obstacles.failures, obstacles.refused, strict=True):
            is_resized = any([s.needed != app.amounts.get(s.resource) for s in refusal.shortfalls if not s.volume])
            if host.name and (is_resized or not failure.reasons):
                changed.append(rows.as_judged(host, failure, refusal.source))
        refusing = {each.hostname for each in obstacles.refused}
        rest = Matcher([host for host in agents.hosts() if host.name not in refusing])
        judged = zip(rest.hosts, rest.failures(app), strict=True)
        return changed + [rows.as_judged(host, failure, agents.source_of(host.name)) for host, failure in judged]

    def _waiting(self, detail: Detail) -> tuple[Evidence, list[Fix]]:
        """Return the evidence and the fixes for an app that waits."""
        obstacles, history, now = self._obstacles, self._history, self._as_of.now
        evidence = obstacles.evidence()
        offers = evidence.offers
        if self._waits[-1].outcome == UNKNOWN and offers and (offers.quiet_seconds or 0) <= LONGEST_WITHOUT_OFFERS:
            # Its first offer may have come in the gap.
            evidence.offers = offers = None
        if history.keeps_crashing(now) and not obstacles.refused:
            return replace(backoff_evidence(history, now), state="waiting"), []
        if history.keeps_crashing(now):
            self._notes.append(f"It has backed off {history.crashes} times: its tasks keep failing after they start.")
        of_app, fixes = obstacles.fixes() if detail.with_fixes else ([], [])
        evidence.remarks.append(lack_of_room(of_app, evidence.failures) or "")
        if any(change.what == "upgrade_strategy" for fix in of_app for change in fix.changes):
            evidence.remarks.append("it is a restart, and its old tasks keep their room until new ones run")
        if obstacles.shared_until:
            self._notes.append("Some rejections name no app and may be this one's. They are listed by their needs.")
        if obstacles.counters and obstacles.counters.unused_offers and not obstacles.latest:
            self._notes.append("For hosts and amounts, fetch /v2/queue?embed=lastUnusedOffers.")
        if (
            offers
            and not (self._agents.listed or offers.others_had)
            and classify(evidence).cause is WaitCause.NO_OFFERS
        ):
            self._notes.append("Add the Mesos master's agent list to see whether any host has room.")
        return evidence, fixes

    def _not_waiting(self) -> Evidence:
        """Return the evidence for an app that backs off, was placed or is gone."""
        history, now = self._history, self._as_of.now
        if self.state == "backoff":
            ends = "DELETE /v2/queue/<id>/delay ends the back-off at once"
            self._notes.append(f"Its tasks' own logs say why they fail. {ends}.")
            return backoff_evidence(history, now)
        evidence = Evidence(state=self.state, last_wait=next(reversed(self._waits), None))
        if self._ending:
            evidence.ending = self._ending
        elif self.state == "placed":
            evidence.crashes = history.crashes if history.keeps_crashing(now) else 0
            evidence.app, evidence.rejections = self.request.app, self._refusals.count
            since = evidence.last_wait.start if evidence.last_wait else NEVER
            evidence.failures = [
                NodeFailure(
                    each.hostname, frozenset(each.reasons), each.shortfalls, each.missing_ports, each.constraints
                )
                for each in self._obstacles.latest
                if (each.at or FOREVER) >= since
            ]
        elif history.state == "backoff":
            evidence.ending = Ending.BACKOFF_OVER
        elif history.interrupted_wait(self._agents.last_offer_at):
            evidence.ending = Ending.LEADER_GONE
        return evidence
