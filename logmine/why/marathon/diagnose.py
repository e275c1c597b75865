"""The diagnosis of each Marathon app, and of each group of rejections that no app can be found for."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from logmine import reasons as reason
from logmine.events import Needs, Rejection
from logmine.support.text import counted, listed
from logmine.support.times import format_span
from logmine.why.fixes import find_fixes
from logmine.why.marathon.evidence import NO_REASON, Evidence, charge_of, funnel
from logmine.why.marathon.groups import Group, Size, rejoin
from logmine.why.marathon.life import Life
from logmine.why.marathon.verdict import Verdict, judge, judge_by_counters
from logmine.why.model import Agent, AppDiagnosis, Blocker
from logmine.why.standing import standings, usable
from logmine.why.stats import span_between

if TYPE_CHECKING:
    from logmine.why.marathon.ledger import MarathonLedger

# A declined offer stays away for 120 s by default, so a shorter silence is normal.
SILENCE_SECONDS = 300
_CRASH_LOOP = 3


def diagnose_marathon(history: "MarathonLedger", now: str | None) -> Iterator[AppDiagnosis]:
    assigned: defaultdict[str, list[Group]] = defaultdict(list)
    unassigned: dict[Size, tuple[Evidence, set[str]]] = {}
    for group, apps, proven in history.groups.assign():
        if proven:
            assigned[apps[0]].append(group)
        else:
            evidence, candidates = unassigned.setdefault(group.size, (Evidence(), set()))
            evidence.absorb(group.evidence)
            candidates.update(apps)

    for app in dict.fromkeys((*history.lives, *assigned)):
        evidence = Evidence()
        evidence.absorb(history.evidence[app])
        for group in assigned[app]:
            rejoin(evidence, group, app)
        shared = [each for each, candidates in unassigned.values() if app in candidates or not candidates]
        life = history.lives.get(app) or _implied_life(evidence)
        entry = _Entry(history, now, evidence, life, max((each.last or "" for each in shared), default=None)).build(app)
        if count := sum(group.evidence.count for group in assigned[app]):
            entry.inferred.append("app_id")
            entry.notes.append(f"Inferred: {counted(count, 'rejection')} named no app, and can only be this one's.")
        yield entry

    for evidence, candidates in unassigned.values():
        entry = _Entry(history, now, evidence, _implied_life(evidence), None).build(None)
        entry.app_candidates = tuple(sorted(candidates))
        states = {history.lives[app].state for app in candidates if app in history.lives}
        if states and states <= {"placed", "gone"}:
            entry.state, entry.cause, entry.fixes = "placed" if "placed" in states else "gone", "none", []
            entry.verdict = "Nothing is wrong: none of the apps that these rejections can belong to waits any more."
            entry.waiting_since = entry.waited_seconds = None
        among = (
            f"They are from {listed(entry.app_candidates)}."
            if candidates
            else "Read the log from before the wait began."
        )
        entry.notes.append(
            f"Marathon 1.4 to 1.7 names no app for a shortage, so these are grouped by their needs. {among}"
        )
        yield entry


def _implied_life(evidence: Evidence) -> Life:
    life = Life()
    for rejection in evidence.latest():
        life.on_rejection(rejection)
    if wait := life.current_wait():
        wait.start = evidence.first
    return life


def _agent(rejection: Rejection, needs: Needs) -> Agent:
    offered = {}
    if rejection.offer and not rejection.offer.partial:
        offer, roles = usable(rejection.offer), rejection.needs.roles or needs.roles
        offered = {name: offer.total(name, roles) for name, need in needs.amounts().items() if need}
    offered |= {each.resource: each.offered for each in rejection.shortfalls if each.offered is not None}
    return Agent(
        rejection.hostname,
        rejection.agent_id,
        rejection.time,
        rejection.reasons,
        rejection.shortfalls,
        rejection.constraints,
        rejection.missing_ports,
        rejection.unchecked,
        rejection.inferred,
        offered,
        rejection.source,
    )


class _Entry:
    """`shared_until`: the time of the last unassigned rejection that could be this app's."""

    def __init__(
        self, history: "MarathonLedger", now: str | None, evidence: Evidence, life: Life, shared_until: str | None
    ) -> None:
        self._history = history
        self._now = now
        self._evidence = evidence
        self._life = life
        self._latest = sorted(evidence.latest(), key=lambda each: (each.hostname or "", each.agent_id or ""))
        self._counters = life.queued.counters if life.queued else None
        self._wait = life.current_wait()
        self._since = (
            self._wait.start if self._wait else life.backoff.time if life.backoff and life.state == "backoff" else None
        )
        self._shared_until = shared_until if shared_until and shared_until >= (self._since or "") else None
        counted_offers = (
            (self._counters.last_unused_offer_at, self._counters.last_used_offer_at) if self._counters else ()
        )
        self._last_offer_at = max(filter(None, (evidence.last, *counted_offers)), default=None)
        current = [each for each in self._latest if each.time is None or each.time >= (self._since or "")]
        self._hosts = [
            list(standings(each, evidence.needs, history.offers.get(each.hostname or ""))) for each in current
        ]
        self._notes: list[str] = []

    def build(self, app: str | None) -> AppDiagnosis:
        evidence, life, latest = self._evidence, self._life, self._latest
        cause, sentence = self._verdict()
        stuck = life.state in ("waiting", "backoff")
        waits = life.waits(self._now)
        hosts = Counter(name for each in latest for name in each.reasons or (NO_REASON,))
        times = [time for wait in waits for time in (wait.start, wait.end) if time]
        times += filter(None, (evidence.first, evidence.last, self._since, self._now if stuck else None))
        if life.backoffs >= _CRASH_LOOP and life.state != "backoff":
            self._notes.append(f"It has backed off {life.backoffs} times: its tasks keep failing after they start.")
        return AppDiagnosis(
            app_id=app,
            state=life.state,
            cause=cause,
            verdict=sentence,
            waiting_since=self._since,
            waiting_since_known=self._wait is None or self._wait.start_known,
            waited_seconds=span_between(self._since, self._now),
            last_offer_at=self._last_offer_at,
            seconds_since_last_offer=span_between(self._last_offer_at, self._now),
            first_seen=min(times, default=None),
            last_seen=max(times, default=None),
            rejections=evidence.count,
            needs=evidence.needs,
            fixes=find_fixes(self._hosts, evidence.needs.roles)
            if life.state == "waiting" and cause != "fits_now"
            else [],
            blockers=[
                Blocker(name, hosts[name], evidence.by_reason[name]) for name in reason.in_order(evidence.by_reason)
            ],
            funnel_last_offers=funnel(Counter(map(charge_of, latest)), len(latest)),
            funnel_all_offers=funnel(evidence.charged, evidence.count + life.placed),
            marathon_counters=self._counters,
            agents=[_agent(each, evidence.needs) for each in latest],
            waits=waits,
            wait_stats=life.lengths.stats(),
            timeline=evidence.timeline.buckets(),
            notes=self._notes,
        )

    def _verdict(self) -> Verdict:
        life, count = self._life, self._evidence.count
        if life.state == "placed":
            last = life.waits(self._now)[-1:]
            after = f" after {format_span(last[0].seconds)}" if last and last[0].seconds and last[0].start_known else ""
            ordinary = (
                f", and its {counted(count, 'rejection')} {'was' if count == 1 else 'were'} ordinary" if count else ""
            )
            return Verdict("none", f"Nothing is wrong: it was placed{after}{ordinary}.")
        if life.state == "gone":
            return Verdict("gone", "It waits no more: it left the queue, and the input does not show it placed.")
        if life.state == "backoff":
            delay = life.backoff and life.backoff.delay_seconds
            self._notes.append(
                "Its tasks' own logs say why they fail. DELETE /v2/queue/<id>/delay ends the back-off at once."
            )
            held = f" for {format_span(delay)}" if delay else ""
            return Verdict(
                "backoff", f"Backing off after crashes: its tasks failed, so Marathon shows it no offers{held}."
            )
        return self._silence() or self._refusals()

    def _silence(self) -> Verdict | None:
        last = max(self._last_offer_at or "", self._shared_until or "")
        silent = span_between(max(last, self._since or "") or None, self._now)
        had_offers = bool(self._hosts or self._shared_until or (self._counters and self._counters.processed_offers))
        if had_offers and (silent is None or silent <= SILENCE_SECONDS):
            return None
        # Without queue events, an app that falls silent may as well have been placed.
        if had_offers and self._life.queued is None:
            self._notes.append(
                f"Its last rejection is {format_span(silent or 0)} old; it may have been placed or stopped since."
            )
            return None
        if self._life.queued and self._life.queued.source.line is None and self._counters is None:
            return Verdict("unknown", "It waits for an offer, and the queue of Marathon 1.3 or older does not say why.")
        duration = f" for {format_span(silent)}" if silent else ""
        marathon_silent = span_between(self._history.last_offer_at, self._now)
        if (
            marathon_silent is not None
            and marathon_silent <= SILENCE_SECONDS
            and (self._history.last_offer_at or "") > max(last, self._since or "")
        ):
            why = "Marathon gets offers, so they are for another role, or its shortages are not logged"
        else:
            why = "Mesos sends Marathon none, as when the cluster is full, a quota is reached or others hold them"
        return Verdict("no_offers", f"It has had no offers at all{duration}: {why}.")

    def _refusals(self) -> Verdict:
        if self._shared_until:
            self._notes.append(
                "Some rejections name no app and may be this one's; they are listed apart, by their needs."
            )
        if self._hosts:
            return judge([alternatives[0] for alternatives in self._hosts], self._evidence.needs, self._life)
        if self._counters:
            self._notes.append("For hosts, amounts and fixes, fetch /v2/queue?embed=lastUnusedOffers.")
            return judge_by_counters(self._counters)
        return Verdict(
            "unattributed", "It waits, and the log does not prove which of the unnamed rejections are its own."
        )
