"""Joins the records of each failed attempt into one rejection.

Reason lines collect on their offer, or on the process's `loose` stand-in if they name none.
Up to 1.3 a closer has all that is needed, so the rejection leaves at once. From 1.4 the host, and the count of
answers that can name the app, come only when the offer is finished.
"""

from collections.abc import Callable

from msgspec.structs import replace

from logmine.events import Event, Rejection, Source, event_id
from logmine.logs.records import Record
from logmine.marathon import releases
from logmine.marathon.attribution import attribute, merge
from logmine.marathon.facts import Fact
from logmine.marathon.findings import FINDINGS
from logmine.marathon.releases import narrow, within
from logmine.marathon.state import Attempt, OpenOffer, Process
from logmine.report import Report

MAX_OPEN_OFFERS = 10_000
MAX_ATTEMPTS_PER_OFFER = 5_000
# Seconds of log time. Marathon gives up on an offer after 1 to 3 s unless configured otherwise.
OFFER_LIFE = 30
# Seconds for the lines of one attempt, which one thread writes without a break.
_ATTEMPT_LIFE = 5

_PADDED_LEVELS = ("INFO ", "WARN ")
_CLOSERS = ("insufficient", "nomatch", "failed")
# The kinds of line that can directly follow each other in one attempt.
_ALWAYS_JOINS = {
    "maintenance": ("scalar", "constraints"),
    "noports": ("ports", "stump"),
}
_MAY_JOIN = {
    "constraints": ("scalar",),
    "ports": ("constraints",),
    "stump": ("constraints",),
    "noports": ("constraints",),
}


def _releases_of(record: Record, fact: Fact) -> int:
    """What a record's wording, level and logger say of the release."""
    known = fact.releases
    if record.level in _PADDED_LEVELS:
        return known & releases.PORTS_LAST or known
    if fact.kind == "insufficient" and record.level:
        late = record.level == "DEBUG" or record.logger == "mesosphere.mesos.RunSpecOfferMatcher"
        return known & (releases.PORTS_LAST if late else ~releases.PORTS_LAST) or known
    if fact.kind == "nomatch" and record.level:
        return known & (releases.NO_CLOSER if record.level == "DEBUG" else ~releases.NO_CLOSER)
    if known & releases.ANONYMOUS_OFFERS and record.logger and fact.kind in ("constraints", "noports"):
        early = releases.BEFORE_RESOURCE_MATCHER
        return known & (early if record.logger.endswith("TaskBuilder") else ~early) or known
    return known


def _on_thread(attempt: Attempt, thread: str | None) -> bool:
    return attempt.thread == thread or thread is None or attempt.thread is None


def _fits_closer(attempt: Attempt, closer: Fact) -> bool:
    last = attempt.facts[-1]
    if last.kind in _CLOSERS or (attempt.app and closer.app and attempt.app != closer.app):
        return False
    for result in attempt.facts[0].results:
        asked = closer.cpus if result.resource == "cpus" else closer.mem if result.resource == "mem" else None
        if asked is not None and result.needed is not None and asked != result.needed:
            return False
    return True


class Attempts:
    def __init__(self, emit: Callable[[Event], object], report: Report) -> None:
        self._emit = emit
        self._report = report
        self.handlers = {
            **dict.fromkeys(("scalar", "reservation", *_ALWAYS_JOINS, *_MAY_JOIN), self._reason),
            "nomatch": self._closer,
            "insufficient": self._closer,
            "begin": self._begin,
            "failed": self._failed,
            "matched": self._matched,
            "offered": self._offered,
            "overdue": self._overdue,
            "finished": self._finished,
        }

    def expire(self, process: Process, second: int) -> None:
        """Close what has outlived its time, as of a record from `second`."""
        process.just_finished = None
        loose = process.loose
        if loose.pending:
            for attempt in loose.pending:
                attempt.second = second if attempt.second is None else attempt.second
            old = [each for each in loose.pending if abs(second - (each.second or 0)) > _ATTEMPT_LIFE and not each.paired]
            self._release_loose(process, len(old) + sum(each.paired for each in loose.pending[: len(old) + 1]) if old else 0)
        while process.offers:
            oldest = next(iter(process.offers.values()))
            if oldest.opened is None:
                oldest.opened = second
            if abs(second - oldest.opened) <= OFFER_LIFE:
                break
            self._close(process, process.offers.pop(oldest.id or ""))

    def close_all(self, process: Process) -> None:
        self._release_loose(process, len(process.loose.pending))
        for offer in process.offers.values():
            self._close(process, offer)
        process.offers.clear()

    def send_early(self, process: Process) -> None:
        """The input has gone quiet: write what there is, and keep it so that late records make no second event."""
        for offer in (process.loose, *process.offers.values()):
            self._close(process, offer, keep=True)

    def _offer(self, process: Process, record: Record, offer_id: str | None) -> OpenOffer:
        if offer_id is None:
            return process.loose
        offer = process.offers.get(offer_id)
        if offer is None:
            offer = process.just_finished
            if offer is None or offer.id != offer_id:
                offer = OpenOffer(offer_id, record.second)
            else:
                process.just_finished = None
            process.offers[offer_id] = offer
            if len(process.offers) > MAX_OPEN_OFFERS:
                self._warn_of_limit(record, f"{MAX_OPEN_OFFERS:,} offers are open")
                for oldest in list(process.offers)[: MAX_OPEN_OFFERS // 10]:
                    self._close(process, process.offers.pop(oldest))
        return offer

    def _warn_of_limit(self, record: Record, what: str) -> None:
        where = f"{record.input}:{record.line}"
        self._report.warn("open attempts", f"{where}: over {what}; the oldest leave without waiting for their host", 1)

    def _new_attempt(self, process: Process, offer: OpenOffer, record: Record, fact: Fact, named: str | None) -> Attempt:
        if len(offer.pending) + len(offer.closed) >= MAX_ATTEMPTS_PER_OFFER:
            self._warn_of_limit(record, f"{MAX_ATTEMPTS_PER_OFFER:,} attempts are open on one offer")
            self._close(process, offer)
        origin = record.origin
        return Attempt(
            offer.ordinals.identify(record.stamp, f"{named} {fact.digest}"),
            record.time,
            record.second,
            Source(record.input, record.line, origin.host, origin.pid),
            record.thread,
            fact.app,
            narrow(process.releases, _releases_of(record, fact)),
            [fact],
        )

    def _reason(self, process: Process, record: Record, fact: Fact, offer_id: str | None) -> None:
        offer = self._offer(process, record, offer_id)
        attempt = self._new_attempt(process, offer, record, fact, offer_id)
        pending, kind = offer.pending, fact.kind
        if kind == "scalar":
            pending.append(attempt)
            return
        if kind == "maintenance" and offer_id:
            offer.agent, offer.host = fact.agent or offer.agent, fact.host or offer.host
        before = pending[-1] if pending else None
        if before and _on_thread(before, record.thread) and (not before.app or not fact.app or before.app == fact.app):
            last = before.facts[-1].kind
            # On an agent in maintenance every attempt ends with that line, so it also settles a pair.
            if last in _ALWAYS_JOINS.get(kind, ()):
                merge(self._rejoined(pending, len(pending) - 1) if kind == "maintenance" else before, attempt)
                return
            if last in _MAY_JOIN.get(kind, ()):
                both = before.releases & attempt.releases
                together = releases.PORTS_LAST if kind == "constraints" else releases.ALL_CHECKS
                if both and within(both, releases.ALL_CHECKS):
                    merge(before, attempt)
                    return
                attempt.paired = bool(both & together)
        if offer_id is None and not attempt.paired and attempt.releases & releases.ANONYMOUS_OFFERS:
            self._release_loose(process, len(pending))
        offer.pending.append(attempt)

    @staticmethod
    def _rejoined(pending: list[Attempt], index: int) -> Attempt:
        """The attempt at `index`, made one with the half before it if it has one."""
        if index and pending[index].paired:
            return merge(pending[index - 1], pending.pop(index))
        return pending[index]

    def _adopt_loose(self, process: Process, offer: OpenOffer, record: Record, fact: Fact) -> None:
        """Reason lines that name no offer belong to the next closer on their thread."""
        loose = process.loose.pending
        for attempt in list(loose):
            first = attempt.facts[0]
            if (first.fragment or first.kind == "reservation") and _on_thread(attempt, record.thread):
                own = [each for each in offer.pending if _on_thread(each, record.thread)]
                if (not own or fact.kind == "failed") and attempt.app in (None, fact.app):
                    loose[:] = [each for each in loose if each is not attempt]
                    offer.pending.append(attempt)

    def _closer(self, process: Process, record: Record, fact: Fact, offer_id: str | None) -> None:
        """ "No matching offer" or "Insufficient resources", which has the app's needs and the whole offer."""
        offer = process.loose if fact.kind == "nomatch" else self._offer(process, record, offer_id)
        if process.loose.pending and offer is not process.loose:
            self._adopt_loose(process, offer, record, fact)
        pending, release = offer.pending, _releases_of(record, fact)
        index = len(pending) - 1
        while index >= 0 and not _on_thread(pending[index], record.thread):
            index -= 1
        if index >= 0 and _fits_closer(pending[index], fact):
            attempt = pending[index]
            if attempt.paired and release & (releases.PORTS_LAST | releases.ALL_CHECKS):
                attempt = self._rejoined(pending, index)
                index -= 1
            attempt.facts.append(fact)
            attempt.app = fact.app or attempt.app
            attempt.releases = narrow(attempt.releases, release)
            attempt.paired = False
            if attempt.time is None:
                attempt.time = record.time
        else:
            attempt = self._new_attempt(process, offer, record, fact, offer_id)
            index = len(offer.pending)
            offer.pending.append(attempt)
        if offer is process.loose:
            offer.pending.pop(index)
            self._release_loose(process, len(offer.pending))
            self._send(attempt, offer_id, fact.agent, fact.host, None, attempt.releases)
            return
        if fact.host:
            offer.agent, offer.host = fact.agent, fact.host
        if not attempt.releases & releases.PORTS_LAST:
            offer.pending.pop(index)
            self._send(attempt, offer_id, offer.agent, offer.host, None, attempt.releases)

    def _begin(self, process: Process, record: Record, fact: Fact, offer_id: str | None) -> None:
        if offer_id:
            offer = self._offer(process, record, offer_id)
            offer.releases = narrow(offer.releases, fact.releases)
            if offer.pending and (attempt := self._take_turn(offer, record.thread)):
                offer.closed.append(attempt)
            offer.in_turns = True

    @staticmethod
    def _take_turn(offer: OpenOffer, thread: str | None, app: str | None = None) -> Attempt | None:
        """One app's turn on an offer. From 1.8 it repeats its reason lines for each instance; the last run counts."""
        pending = offer.pending
        if len(pending) == 1 and pending[0].thread == thread and pending[0].app in (None, app):
            return pending.pop()
        turn, offer.pending = [], []
        for attempt in pending:
            mine = _on_thread(attempt, thread) and (app is None or attempt.app in (None, app))
            (turn if mine else offer.pending).append(attempt)
        if not turn:
            return None
        first, last = turn[0], turn[-1]
        sent = any([attempt.sent for attempt in turn])
        if len(turn) > 1 and (last.paired or last.facts[0].fragment):
            last = merge(turn[-2], last)
        first.facts, first.app, first.sent, first.paired = last.facts, last.app, sent, False
        return first

    def _failed(self, process: Process, record: Record, fact: Fact, offer_id: str | None) -> None:
        if offer_id is None:
            self._report.unreadable(f"{record.input}:{record.line}", "a rejection is cut off", record.message)
            return
        offer = self._offer(process, record, offer_id)
        if process.loose.pending:
            self._adopt_loose(process, offer, record, fact)
        attempt = self._take_turn(offer, record.thread, fact.app) if offer.pending else None
        # An attempt keeps its id with and without DEBUG lines.
        if attempt is None or (attempt.facts[0].kind == "insufficient" and within(fact.releases, releases.PER_INSTANCE)):
            detail, attempt = attempt, self._new_attempt(process, offer, record, fact, offer_id)
            if detail:
                attempt.facts, attempt.sent = [*detail.facts, fact], detail.sent
        else:
            attempt.facts.append(fact)
            attempt.app = fact.app or attempt.app
            attempt.releases = narrow(attempt.releases, fact.releases)
            if attempt.time is None:
                attempt.time = record.time
        offer.closed.append(attempt)

    def _matched(self, process: Process, record: Record, fact: Fact, offer_id: str | None) -> None:
        if offer_id:
            offer = self._offer(process, record, offer_id)
            self._adopt_loose(process, offer, record, replace(fact, kind="failed"))
            self._take_turn(offer, record.thread, fact.app)
            offer.matched = fact.app

    def _offered(self, process: Process, record: Record, fact: Fact, offer_id: str | None) -> None:
        offer_id = offer_id or fact.offer_id
        if offer_id:
            offer = self._offer(process, record, offer_id)
            offer.releases = narrow(offer.releases, fact.releases)
            offer.agent, offer.host = fact.agent or offer.agent, fact.host or offer.host
            if fact.offer:
                offer.described = fact

    def _overdue(self, process: Process, record: Record, fact: Fact, offer_id: str | None) -> None:
        if offer_id:
            self._offer(process, record, offer_id).overdue = True

    def _finished(self, process: Process, record: Record, fact: Fact, offer_id: str | None) -> None:
        if offer_id is None:
            return
        offer = self._offer(process, record, offer_id)
        offer.releases = narrow(offer.releases, fact.releases)
        offer.host = fact.host or offer.host
        # After a launch neither the first amounts nor the leftovers need be what an attempt saw.
        if fact.ops != 0:
            offer.described = None
        elif offer.described is None or offer.described.cut:
            offer.described = fact
        if offer.overdue:
            # A late app is still at work on it.
            late, offer.pending = (offer.pending, []) if offer.in_turns else ([], offer.pending)
            self._close(process, offer, fact)
            offer.pending = late
        else:
            self._close(process, offer, fact)
            process.just_finished = process.offers.pop(offer_id, None)

    def _release_loose(self, process: Process, count: int) -> None:
        loose = process.loose
        if count:
            loose.pending, rest = loose.pending[:count], loose.pending[count:]
            self._close(process, loose)
            loose.pending = rest

    def _close(self, process: Process, offer: OpenOffer, finished: Fact | None = None, keep: bool = False) -> None:
        """Write the offer's rejections. With `keep` the unfinished ones stay, marked as sent."""
        if offer.pending and (offer.in_turns or within(offer.pending[0].releases, releases.PER_INSTANCE)):
            turns = [self._take_turn(offer, thread) for thread in dict.fromkeys(each.thread for each in offer.pending)]
            offer.pending = [turn for turn in turns if turn]
        attempts = offer.closed + offer.pending
        candidates: tuple[str, ...] = ()
        complete = False
        if any([attempt.app is None or attempt.paired for attempt in attempts]):
            copies = [replace(attempt) for attempt in attempts] if keep else attempts
            attempts, candidates, complete = attribute(process, offer, copies, finished)
        for attempt in attempts:
            release = attempt.releases & offer.releases or attempt.releases
            self._send(attempt, offer.id, offer.agent, offer.host, offer.described, release, candidates, complete)
        for launch in offer.launches:
            self._emit(replace(launch, hostname=offer.host))
        offer.closed, offer.launches = [], []
        if not keep:
            offer.pending = []
        for attempt in offer.pending:
            attempt.sent = attempt.facts[-1].kind != "stump"

    def _send(
        self,
        attempt: Attempt,
        offer_id: str | None,
        agent: str | None,
        host: str | None,
        described: Fact | None,
        release: int,
        candidates: tuple[str, ...] = (),
        complete: bool = False,
    ) -> None:
        facts, app = attempt.facts, attempt.app
        if attempt.sent or (facts[0].kind == "stump" and len(facts) == 1):
            return
        reasons, categories, unchecked, inferred, needs, shortfalls, ports, constraints, offer, truncated = FINDINGS[
            (release, attempt.doubtful, described, *facts)
        ]
        self._emit(
            Rejection(
                id=event_id(attempt.identity),
                time=attempt.time,
                app_id=app,
                source=attempt.source,
                app_candidates=() if app else candidates,
                app_candidates_complete=None if app else complete,
                offer_id=offer_id,
                agent_id=agent,
                hostname=host,
                reasons=reasons,
                categories=categories,
                unchecked=unchecked,
                inferred=("app_id", *inferred) if attempt.app_inferred else inferred,
                needs=needs,
                shortfalls=shortfalls,
                missing_ports=ports,
                constraints=constraints,
                offer=offer,
                truncated=truncated,
            )
        )
