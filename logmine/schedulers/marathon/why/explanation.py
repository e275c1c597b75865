"""The diagnosis of one Marathon app."""

from collections import Counter

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.diagnosis import KEPT_WAITS, Agent, AppDiagnosis, Blocker, Fix
from logmine.model.events import Definition, Rejection
from logmine.model.reasons import INACTIVE, NO_REASON, charge_of
from logmine.model.time import FOREVER, NEVER, Instant, format_span, span_between
from logmine.model.words import counted, listed, natural
from logmine.placement.app import NodeFailure
from logmine.placement.matcher import Matcher
from logmine.placement.search import find_fixes
from logmine.schedulers.marathon.why.agents import STALE_SECONDS, KnownAgents
from logmine.schedulers.marathon.why.counters import counted_refusals
from logmine.schedulers.marathon.why.demand import DemandBuilder
from logmine.schedulers.marathon.why.fixes import BY_RELEASE, marathon_fix
from logmine.schedulers.marathon.why.host_rows import HostRows
from logmine.schedulers.marathon.why.queue_history import QueueHistory
from logmine.schedulers.marathon.why.refusals import Refusals, funnel
from logmine.schedulers.marathon.why.spread import assumed
from logmine.schedulers.marathon.why.verdict import judge, judge_by_counters, lack_of_disks, ports_in_other_roles
from logmine.schedulers.shared.fixes import lack_of_room, with_cluster_fixes
from logmine.schedulers.shared.tracker import Moment
from logmine.schedulers.shared.verdicts import LEADER_GONE, LONG_WAIT_SECONDS, Verdict, shortage, too_big_for
from logmine.schedulers.shared.waits import Spell

# A declined offer stays away for 120 s by default, so a shorter silence is normal.
SILENCE_SECONDS = 300


class Explanation:
    """`shared_until`: the time of the last unassigned rejection that could be this app's."""

    def __init__(
        self,
        cluster: KnownAgents,
        moment: Moment,
        evidence: Refusals,
        history: QueueHistory,
        definition: Definition | None,
        shared_until: Instant,
        has_heartbeats: bool,
    ) -> None:
        self._cluster, self._moment, self._evidence, self._history = cluster, moment, evidence, history
        self._state = history.state_at(moment.now)
        # With no queue event, only a rejection shows the wait. Offers that pass it by, or a long silence, end it.
        since_then = cluster.last_offer_at if has_heartbeats else moment.heard_until
        unrefused = span_between(max(evidence.last, shared_until), since_then) or 0
        self._has_lapsed = self._state == "waiting" and history.queued is None and unrefused > STALE_SECONDS
        self._state = "gone" if self._has_lapsed else self._state
        self._is_stuck = self._state in ("waiting", "backoff")
        self._latest = sorted(evidence.latest(), key=lambda each: (natural(each.hostname), each.agent_id or ""))
        self._counters = counters = history.queued.counters if history.queued else None
        self._wait = None if self._has_lapsed else history.current_wait()
        backing_off_since = history.backing_off_since if self._state == "backoff" else NEVER
        self._since = self._wait.start if self._wait else backing_off_since
        self._shared_until = shared_until if shared_until >= self._since else NEVER
        self._last_offer_at = max(evidence.last, counters.last_offer if counters else NEVER)
        self._stale = self._stale_agents()
        since = self._since
        refusals = [each for each in self._latest if id(each) not in self._stale] if self._is_stuck else []
        if evidence.first < since:
            refusals = [each for each in refusals if (each.at or since) >= since]
        if self._is_stuck and counters and history.queued and not self._latest:
            refusals = counted_refusals(counters, history.queued.needs)
        builder = DemandBuilder(cluster, evidence, history, definition, refusals)
        self.demand, self._matcher, self._stops = builder.build()
        self._refused = builder.refusals
        self.demand.is_waiting, self._needs, self._notes = self._is_stuck, builder.needs, self.demand.notes

    def _stale_agents(self) -> set[int]:
        """By the identity of their rejections. An agent that came back under a new id has left a stale one behind."""
        before, refusals = self._cluster.stale_before(), self._cluster.refusals
        inactive = {agent.hostname for agent in self._cluster.listed.values() if not agent.schedulable}
        inactive -= {agent.hostname for agent in self._cluster.listed.values() if agent.schedulable}
        stale = set()
        for each in self._latest:
            last = refusals.get(each.hostname or "", each)
            is_former = None not in (last.agent_id, each.agent_id) and last.agent_id != each.agent_id
            if is_former and each.agent_id in self._cluster.listed:
                is_former, last = False, each
            if is_former or (last.at or before) < before or each.hostname in inactive:
                stale.add(id(each))
        return stale

    def _other_hosts(self, rows: HostRows) -> list[Agent]:
        app, cluster = self.demand.app, self._cluster
        if self._state != "waiting" or not (app.amounts and self._moment.in_full):
            return []
        changed = []
        for host, stop, refusal in zip(self._matcher.hosts, self._stops, self._refused, strict=True):
            is_resized = any([s.needed != app.amounts.get(s.resource) for s in refusal.shortfalls if not s.volume])
            if host.name and (is_resized or not stop.reasons):
                changed.append(rows.as_judged(host, stop, refusal.source))
        refusing = {each.hostname for each in self._refused}
        rest = Matcher([host for host in cluster.hosts() if host.name not in refusing])
        judged = zip(rest.hosts, rest.failures(app), strict=True)
        return changed + [rows.as_judged(host, stop, cluster.source_of(host.name)) for host, stop in judged]

    def diagnosis(self, app: str | None) -> AppDiagnosis:
        evidence, history, latest, now = self._evidence, self._history, self._latest, self._moment.now
        self.demand.app = replace(self.demand.app, name=app)
        (cause, sentence), fixes = self._waiting() if self._state == "waiting" else (self._not_waiting(), [])
        counts, counters, waits = evidence.counts(), self._counters, history.spells()[-KEPT_WAITS:]
        alike = Counter([each.reasons for each in latest])
        times = [time for wait in waits for time in (wait.start, wait.end) if time]
        times += filter(None, (evidence.first, evidence.last, self._since, history.backing_off_since))
        times += filter(None, [now if self._is_stuck else NEVER])
        if history.keeps_crashing(now) and self._state == "waiting":
            self._notes.append(f"It has backed off {history.backoffs} times: its tasks keep failing after they start.")
        if self._has_lapsed:
            waits[-1] = Spell(waits[-1].start, waits[-1].start_known, evidence.last, "unknown")
        if self._stale and self._is_stuck:
            names = listed([each.hostname or "an agent" for each in latest if id(each) in self._stale])
            self._notes.append(
                f"Stale, and in no fix: {names} (inactive, replaced, or no offer for {format_span(STALE_SECONDS)})."
            )
        waited = span_between(self._since, now)
        # A snapshot has no time of its own.
        if not waited and history.queued and history.queued.in_snapshot and not self._last_offer_at:
            waited = None
        last_offers, blocked, rows = Counter[str](), Counter[str](), HostRows(self._cluster, self._needs)
        for reasons, hosts in alike.items():
            last_offers[charge_of(reasons)] += hosts
            blocked.update(dict.fromkeys(reasons or (NO_REASON,), hosts))
        return AppDiagnosis(
            app_id=app,
            state=self._state,
            cause=cause,
            verdict=sentence,
            instances_waiting=history.instances_waiting if self._is_stuck else 0,
            waiting_since=self._since.text,
            waiting_since_known=self._wait is None or self._wait.start_known,
            waited_seconds=waited,
            last_offer_at=self._last_offer_at.text,
            seconds_since_last_offer=span_between(self._last_offer_at, now),
            first_seen=min(times, default=NEVER).text,
            last_seen=max(times, default=NEVER).text,
            rejections=evidence.count,
            needs=self._needs,
            fixes=fixes if self._moment.in_full else fixes[:1],
            blockers=[
                Blocker(name, blocked[name], counts.by_reason[name]) for name in reason.in_order(counts.by_reason)
            ],
            funnel_last_offers=list((counters and counters.funnel_last_offers) or funnel(last_offers, len(latest))),
            funnel_all_offers=list(
                (counters and counters.funnel_all_offers) or funnel(counts.charged, evidence.count + history.placed)
            ),
            marathon_counters=counters,
            agents=[rows.as_logged(each, id(each) in self._stale) for each in latest] if self._moment.in_full else [],
            other_hosts=self._other_hosts(rows),
            waits=[wait.shown(NEVER if waited is None else now) for wait in waits],
            wait_stats=history.waits.lengths.stats(),
            timeline=counts.timeline.buckets() if self._moment.in_full else [],
            notes=self._notes,
        )

    def _not_waiting(self) -> Verdict:
        history = self._history
        if self._has_lapsed:
            ago = format_span(span_between(self._evidence.last, self._moment.now) or 0)
            return Verdict("gone", f"Its last rejection is {ago} old, so it has been placed or stopped since.")
        if self._state == "placed" and history.keeps_crashing(self._moment.now):
            failed = f"Marathon has backed off {history.backoffs} times, and has just placed it again"
            return Verdict("crash_loop", f"Its tasks keep failing after they start: {failed}; their own logs say why.")
        if self._state == "placed":
            return self._placed()
        delay = history.backoff and history.backoff.delay_seconds
        held = f" for {format_span(delay)}" if delay else ""
        if self._state == "backoff":
            self._notes.append(
                "Its tasks' own logs say why they fail. DELETE /v2/queue/<id>/delay ends the back-off at once."
            )
            return Verdict(
                "backoff", f"Backing off after crashes: its tasks failed, so Marathon shows it no offers{held}."
            )
        if history.state == "backoff":
            return Verdict(
                "gone", f"It was held back{held} after a crash, which is long over, and no sign shows that it waits."
            )
        if wait := history.interrupted_wait(self._cluster.last_offer_at):
            what = "restarted" if wait.outcome == "restart" else "lost its leadership"
            waited = f"It had waited {_length(wait)} when Marathon {what}"
            return Verdict(LEADER_GONE, f"{waited}, and may still wait under the next leader.")
        return Verdict("gone", "It waits no more: it left the queue, and the input does not show it placed.")

    def _placed(self) -> Verdict:
        wait, count = next(reversed(self._history.spells()), None), self._evidence.count
        if wait and (wait.seconds or 0) > LONG_WAIT_SECONDS:
            refusals = [each for each in self._latest if (each.at or FOREVER) >= wait.start]
            return Verdict("none", f"It was placed after waiting {_length(wait)}{_refused_for(refusals)}.")
        after = f" after {format_span(wait.seconds)}" if wait and wait.seconds and wait.start_known else ""
        ordinary = f", and its {counted(count, 'rejection')} {'was' if count == 1 else 'were'} ordinary" * bool(count)
        return Verdict("none", f"Nothing is wrong: it was placed{after}{ordinary}.")

    def _fixes(self, matcher: Matcher) -> list[Fix]:
        app = self.demand.app
        remedies = find_fixes(app, matcher) if self._moment.with_fixes else []
        if any(remedy.by_release for remedy in remedies):
            self._notes.append(BY_RELEASE)
        return [marathon_fix(remedy, app) for remedy in remedies]

    def _waiting(self) -> tuple[Verdict, list[Fix]]:
        app, matcher, stops = self.demand.app, self._matcher, self._stops
        silence, listed_hosts = self._silence(), self._cluster.listed_hosts() if app.amounts else []
        offered = {host.name for host in matcher.hosts if not silence}
        if self._shared_until:
            offered.update(self._cluster.refusals)
        unoffered = Matcher(
            [host for host in listed_hosts if host.name not in offered and INACTIVE not in host.hard_failures]
        )
        roomy = [unoffered.hosts[index].name or "" for index in unoffered.open_hosts(app)]
        if unoffered.hosts and not roomy and (silence or not stops):
            matcher, stops, silence = unoffered, unoffered.failures(app), None
        fixes, verdict = self._fixes(matcher), self._refusals(stops)
        if verdict.cause == "resources" and listed_hosts and not roomy:
            sentence = verdict.sentence.replace("Short of resources", "The cluster is full")
            verdict = Verdict("cluster_full" if matcher is unoffered else "resources", sentence)
        if verdict.cause in ("resources", "cluster_full"):
            verdict = too_big_for(app, listed_hosts) or lack_of_disks(app, self._refused, stops) or verdict
        elif verdict.cause == "fixed_port":
            verdict = ports_in_other_roles(app, matcher.hosts) or verdict
        restarts = any(change.what == "upgrade_strategy" for fix in fixes for change in fix.changes)
        remarks = [*app.unmatched([*matcher.hosts, *unoffered.hosts]), lack_of_room(fixes, stops)]
        remarks.append("it is a restart, and its old tasks keep their room until new ones run" * restarts)
        verdict = verdict.adding(remarks)
        if listed_hosts and not roomy and not app.restart and self._moment.with_fixes:
            view, every = self.demand.viewer(), self._cluster.listed_hosts()
            kinds, hosts = [view(every[index]) for index in self._cluster.kinds()], list(map(view, every))
            located = app if self.demand.tasks else assumed(app, hosts)
            fixes = with_cluster_fixes(fixes, located, Matcher(hosts), kinds, cordons=False)
        if roomy and verdict.cause != "fits_now":
            self._notes += [f"Of the offers that it had: {verdict.sentence}"] * bool(stops)
            which = f"{counted(len(roomy), 'agent')} with room for it ({listed(roomy, 3)})"
            why = "another framework, a quota or a role keeps them from Marathon"
            return Verdict("offers_held", f"Others hold the offers: Mesos lists {which}, but {why}."), fixes
        if silence and stops:
            silence = silence.adding([f"before that: {verdict.sentence[0].lower()}{verdict.sentence[1:-1]}"])
        return silence or verdict, fixes

    def _silence(self) -> Verdict | None:
        until, queued = self._moment.heard_until, self._history.queued
        last = max(self._last_offer_at, self._shared_until)
        silent = span_between(max(last, self._since), until)
        had_offers = last >= self._since > NEVER or self._stops or (self._counters and self._counters.processed_offers)
        if had_offers and (silent is None or silent <= SILENCE_SECONDS):
            return None
        # Without queue events, an app that falls silent may as well have been placed.
        if had_offers and queued is None:
            self._notes.append(
                f"Its last rejection is {format_span(silent or 0)} old; it may have been placed or stopped since."
            )
            return None
        if queued and queued.in_snapshot and queued.time is None and self._counters is None:
            return Verdict("unknown", "It waits for an offer, and the queue of Marathon 1.3 or older does not say why.")
        if queued and queued.in_snapshot and self._counters is None and not had_offers:
            return Verdict("unknown", "It waits for an offer, and the input does not show one.")
        duration = f" for {format_span(silent)}" if silent else ""
        others = self._cluster.last_offer_at
        if others > max(last, self._since) and (span_between(others, until) or 0) <= SILENCE_SECONDS:
            why = "Marathon gets offers, so they are for another role, or its shortages are not logged"
        elif queued and not queued.in_snapshot and (silent or 0) <= SILENCE_SECONDS:
            return Verdict(
                "no_offers", f"The log shows no offer for it{duration}, which is too short to be a sign of trouble."
            )
        else:
            why = "Mesos sends Marathon none, as when the cluster is full, a quota is reached or others hold them"
            self._notes += ["Add the Mesos master's agent list to tell which."] * (not self._cluster.listed)
        return Verdict("no_offers", f"It has had no offers at all{duration}: {why}.")

    def _refusals(self, stops: list[NodeFailure]) -> Verdict:
        if self._shared_until:
            self._notes.append(
                "Some rejections name no app and may be this one's; they are listed apart, by their needs."
            )
        if self._counters and self._counters.unused_offers and not self._latest:
            self._notes.append("For hosts and amounts, fetch /v2/queue?embed=lastUnusedOffers.")
        if stops:
            return judge(stops, self._needs, self._history)
        if self._counters:
            return judge_by_counters(self._counters)
        if self._stale and not self._shared_until:
            return Verdict("unknown", "It waits, and every agent that refused it has gone silent since.")
        return Verdict(
            "unattributed", "It waits, and the log does not prove which of the unnamed rejections are its own."
        )


def _length(wait: Spell) -> str:
    return "at least " * (not wait.start_known) + format_span(wait.seconds or 0)


def _refused_for(refusals: list[Rejection]) -> str:
    """The commonest failures, as Marathon last told them."""
    stops = [NodeFailure(r.hostname, frozenset(r.reasons), r.shortfalls) for r in refusals]
    constraints = Counter(str(each) for refusal in refusals for each in refusal.constraints)
    named = {*reason.SHORT_OF.values(), *[reason.CONSTRAINT] * bool(constraints)}
    short = [stop for stop in stops if stop.is_short]
    causes = [f"too little {shortage(short)}"] if short else []
    causes += [f"the constraint {name}" for name, _ in constraints.most_common(2)]
    causes += reason.in_order(name for refusal in refusals for name in refusal.reasons if name not in named)
    return f", refused for {listed(causes)}" if causes else ", in which the input shows no offer refused"
