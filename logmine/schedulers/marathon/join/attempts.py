"""Joins the records of each failed attempt.

Reason lines collect on their offer, or on the process's `lines_without_offer` stand-in if they name none.
A closer is the record that ends an attempt, such as "Insufficient resources for". Up to 1.3 it has all that is needed,
so the rejection leaves at once. From 1.4 the host, and the count of answers that can name the app, come only when the
offer is finished.
"""

from msgspec.structs import replace

from logmine.cache import BoundedCache
from logmine.logs.records import Record
from logmine.model.events import Source
from logmine.run_report import RunReport
from logmine.schedulers.marathon import releases
from logmine.schedulers.marathon.join.attribution import merge
from logmine.schedulers.marathon.join.closing import Closing, on_thread, take_turn
from logmine.schedulers.marathon.join.state import Attempt, OpenOffer, Process, note_want, source_of
from logmine.schedulers.marathon.releases import narrow, within
from logmine.schedulers.marathon.syntax.facts import Fact

# Over all processes. They are counted only when one process's offers, or one offer's attempts, grow by a step.
MAX_OPEN_OFFERS = 10_000
MAX_OPEN_ATTEMPTS = 100_000
_COUNT_EVERY = 16
MAX_ATTEMPTS_PER_OFFER = 5_000
# Seconds of log time. Marathon gives up on an offer after 1 to 3 s unless configured otherwise.
OFFER_LIFE = 30
# Seconds for the lines of one attempt, which one thread writes without a break.
_ATTEMPT_LIFE = 5

# For an offer that is over with one record. A copy is cheaper than a new one.
_BLANK_OFFER = OpenOffer()
_PADDED_LEVELS = ("INFO ", "WARN ")
_CLOSERS = ("insufficient", "nomatch", "failed")
# For a kind of line, the kinds that it always continues, and those that it continues in some releases.
_ALWAYS_JOINS = {"maintenance": ("scalar", "constraints"), "noports": ("ports", "stump")}
_MAY_JOIN = {
    "constraints": ("scalar",),
    "ports": ("constraints",),
    "stump": ("constraints",),
    "noports": ("constraints",),
}


def _releases_of(evidence: tuple[str, int, str, str | None]) -> int:
    """Return the releases that a record's kind, wording, level and logger allow."""
    kind, known, level, logger = evidence
    if level in _PADDED_LEVELS:
        return known & releases.PORTS_LAST or known
    if kind == "insufficient" and level:
        late = level == "DEBUG" or logger == "mesosphere.mesos.RunSpecOfferMatcher"
        return known & (releases.PORTS_LAST if late else ~releases.PORTS_LAST) or known
    if kind == "nomatch" and level:
        return known & (releases.NO_CLOSER if level == "DEBUG" else ~releases.NO_CLOSER)
    if known & releases.ANONYMOUS_OFFERS and logger and kind in ("constraints", "noports"):
        early = releases.BEFORE_RESOURCE_MATCHER
        return known & (early if logger.endswith("TaskBuilder") else ~early) or known
    return known


_RELEASES = BoundedCache(_releases_of, weigh=lambda evidence: len(evidence[3] or ""))


def _fits_closer(attempt: Attempt, closer: Fact) -> bool:
    """Return whether a closer can end this attempt.

    A resident app has no closer, and lines get lost, so the last reason line can be another app's.
    """
    if attempt.facts[-1].kind in _CLOSERS or (attempt.app and closer.app and attempt.app != closer.app):
        return False
    for result in attempt.facts[0].results:
        asked = closer.cpus if result.resource == "cpus" else closer.mem if result.resource == "mem" else None
        if asked is not None and result.needed is not None and asked != result.needed:
            return False
    return True


def _close_with(attempt: Attempt, record: Record, fact: Fact, release: int) -> None:
    attempt.facts.append(fact)
    attempt.app = fact.app or attempt.app
    attempt.releases = attempt.releases & release or release
    attempt.time = attempt.time or record.time


def _merge_pair(pending: list[Attempt], index: int) -> int:
    """Merge the attempt at `index` with the half before it, if it has one, and return its new index."""
    if index and pending[index].paired:
        merge(pending[index - 1], pending.pop(index))
        return index - 1
    return index


def _adopt_lines_without_offer(process: Process, offer: OpenOffer, record: Record, fact: Fact) -> None:
    """Move the reason lines that name no offer to the offer of the next closer on their thread."""
    has_room = fact.kind != "insufficient" or not any(on_thread(each, record.thread) for each in offer.pending)
    without_offer = process.lines_without_offer.pending
    process.lines_without_offer.pending = []
    for attempt in without_offer:
        first = attempt.facts[0]
        adoptable = (first.fragment or first.kind == "reservation") and attempt.app in (None, fact.app)
        holder = offer if has_room and adoptable and on_thread(attempt, record.thread) else process.lines_without_offer
        holder.pending.append(attempt)


class Attempts:
    """Collects the records of failed attempts on their offers. `handlers` has a method for each kind of fact."""

    def __init__(self, closing: Closing, report: RunReport, processes: dict[str, Process]) -> None:
        self._processes = processes
        self._closing = closing
        self._report = report
        self.handlers = {
            **dict.fromkeys(("reservation", *_ALWAYS_JOINS, *_MAY_JOIN), self._on_reason),
            "scalar": self._on_shortage,
            "nomatch": self._on_closer,
            "insufficient": self._on_closer,
            "begin": self._on_begin,
            "failed": self._on_failed,
            "matched": self._on_matched,
            "offered": self._on_offered,
            "overdue": self._on_overdue,
            "finished": self._on_finished,
        }

    def expire(self, process: Process, second: int) -> None:
        """Close what has outlived its time, as of a record from `second`."""
        process.just_finished = None
        expired = 0
        for attempt in process.lines_without_offer.pending:
            attempt.second = second if attempt.second is None else attempt.second
            if not (abs(second - attempt.second) > _ATTEMPT_LIFE or (expired and attempt.paired)):
                break
            expired += 1
        self._closing.send_lines_without_offer(process, expired)
        while process.offers:
            offer_id, oldest = next(iter(process.offers.items()))
            oldest.opened = second if oldest.opened is None else oldest.opened
            if abs(second - oldest.opened) <= OFFER_LIFE:
                break
            self._closing.close_offer(process, process.offers.pop(offer_id))

    def close_all(self, process: Process, keep: bool = False) -> None:
        """Write every open attempt of a process.

        With `keep` the input has only gone quiet. The attempts stay, so that their late records make no second event.
        """
        for offer in (process.lines_without_offer, *process.offers.values()):
            self._closing.close_offer(process, offer, keep=keep)
        if not keep:
            process.offers.clear()

    def _offer(self, process: Process, record: Record, offer_id: str | None) -> OpenOffer:
        """Return the open offer with this id, and open it if it is new."""
        if offer_id is None:
            return process.lines_without_offer
        offer = process.offers.get(offer_id)
        if offer is None:
            offer = process.just_finished
            if offer is None or offer.id != offer_id:
                offer = OpenOffer(offer_id, record.second)
            else:
                process.just_finished = None
            if len(process.offers) % _COUNT_EVERY == _COUNT_EVERY - 1:
                self._limit_offers(record)
            process.offers[offer_id] = offer
        return offer

    def _limit_offers(self, record: Record) -> None:
        """Close the older half of the open offers, if there are too many."""
        processes = self._processes.values()
        if sum([len(process.offers) for process in processes]) > MAX_OPEN_OFFERS:
            self._warn_of_limit(record, f"{MAX_OPEN_OFFERS:,} offers are open")
            for process in processes:
                for oldest in list(process.offers)[: len(process.offers) // 2]:
                    self._closing.close_offer(process, process.offers.pop(oldest))

    def _limit_attempts(self, record: Record, on_this_offer: int) -> None:
        """Write all open attempts, if there are too many."""
        offers = [
            (each, offer)
            for each in self._processes.values()
            for offer in (each.lines_without_offer, *each.offers.values())
        ]
        if on_this_offer > MAX_ATTEMPTS_PER_OFFER:
            self._warn_of_limit(record, f"{MAX_ATTEMPTS_PER_OFFER:,} attempts are open on one offer")
        elif sum([len(offer.pending) + len(offer.closed) for _, offer in offers]) > MAX_OPEN_ATTEMPTS:
            self._warn_of_limit(record, f"{MAX_OPEN_ATTEMPTS:,} attempts are open")
        else:
            return
        for process, offer in offers:
            self._closing.close_offer(process, offer)

    def _warn_of_limit(self, record: Record, what: str) -> None:
        where = f"{record.input}:{record.line}"
        self._report.warn("open attempts", f"{where}: over {what}; they leave without waiting for their host", 1)

    def _new_attempt(
        self, process: Process, offer: OpenOffer, record: Record, fact: Fact, offer_id: str | None
    ) -> Attempt:
        count = len(offer.pending) + len(offer.closed)
        if count % _COUNT_EVERY == _COUNT_EVERY - 1:
            self._limit_attempts(record, count)
        origin = record.origin
        evidence = _RELEASES[fact.kind, fact.releases, record.level, record.logger]
        return Attempt(
            offer.ordinals.identify(record.stamp, f"{offer_id} {fact.digest}"),
            record.time,
            record.second,
            Source(record.input, record.line, origin.host, origin.pid),
            record.thread,
            fact.app,
            process.releases & evidence or evidence,
            [fact],
        )

    def _on_shortage(self, process: Process, record: Record, fact: Fact, offer_id: str | None) -> None:
        offer = process.offers.get(offer_id or "") or self._offer(process, record, offer_id)
        # Past a limit, this gives the offer a new list.
        attempt = self._new_attempt(process, offer, record, fact, offer_id)
        offer.pending.append(attempt)

    def _on_reason(self, process: Process, record: Record, fact: Fact, offer_id: str | None) -> None:
        """Add a reason line to the attempt that it continues, or start an attempt with it."""
        offer = process.offers.get(offer_id or "") or self._offer(process, record, offer_id)
        attempt = self._new_attempt(process, offer, record, fact, offer_id)
        pending = offer.pending
        kind = fact.kind
        if kind == "maintenance" and offer_id:
            offer.agent, offer.host = fact.agent or offer.agent, fact.host or offer.host
        before = pending[-1] if pending else None
        if before and on_thread(before, record.thread) and (not before.app or not fact.app or before.app == fact.app):
            last = before.facts[-1].kind
            common_releases = before.releases & attempt.releases
            may_join = last in _MAY_JOIN.get(kind, ())
            if last in _ALWAYS_JOINS.get(kind, ()) or (may_join and common_releases == releases.ALL_CHECKS):
                # On an agent in maintenance every attempt ends with that line, so it also settles a pair.
                merge(pending[_merge_pair(pending, len(pending) - 1)] if kind == "maintenance" else before, attempt)
                return
            together = releases.PORTS_LAST if kind == "constraints" else releases.ALL_CHECKS
            attempt.paired = may_join and bool(common_releases & together)
        if offer_id is None and not attempt.paired and attempt.releases & releases.ANONYMOUS_OFFERS:
            self._closing.send_lines_without_offer(process)
        offer.pending.append(attempt)

    def _on_closer(self, process: Process, record: Record, fact: Fact, offer_id: str | None) -> None:
        """End an attempt with a closer that has the app's needs and the whole offer."""
        process.expects_closers = True
        offer = process.lines_without_offer if fact.kind == "nomatch" else self._offer(process, record, offer_id)
        if process.lines_without_offer.pending and offer is not process.lines_without_offer:
            _adopt_lines_without_offer(process, offer, record, fact)
        pending = offer.pending
        release = _RELEASES[fact.kind, fact.releases, record.level, record.logger]
        index = len(pending) - 1
        while index >= 0 and pending[index].thread != record.thread and not on_thread(pending[index], record.thread):
            index -= 1
        if index >= 0 and _fits_closer(pending[index], fact):
            if release & (releases.PORTS_LAST | releases.ALL_CHECKS):
                index = _merge_pair(pending, index)
            attempt = pending[index]
            attempt.paired = False
            _close_with(attempt, record, fact, release)
        else:
            attempt = self._new_attempt(process, offer, record, fact, offer_id)
            index = len(offer.pending)
            offer.pending.append(attempt)
        if offer is process.lines_without_offer:
            del offer.pending[index]
            if offer.pending:
                self._closing.send_lines_without_offer(process)
            self._closing.send((attempt,), replace(_BLANK_OFFER, id=offer_id, agent=fact.agent, host=fact.host))
            return
        offer.agent, offer.host = fact.agent or offer.agent, fact.host or offer.host
        if not attempt.releases & releases.PORTS_LAST:
            del offer.pending[index]
            self._closing.send((attempt,), offer)

    def _on_begin(self, process: Process, record: Record, fact: Fact, offer_id: str | None) -> None:
        if offer_id:
            offer = process.offers.get(offer_id or "") or self._offer(process, record, offer_id)
            if offer.pending and (attempt := take_turn(offer, record.thread)):
                offer.closed.append(attempt)
            if not offer.in_turns:
                offer.releases = narrow(offer.releases, fact.releases)
                offer.in_turns = True

    def _on_failed(self, process: Process, record: Record, fact: Fact, offer_id: str | None) -> None:
        if offer_id is None:
            damage = self._report.unreadable(source_of(record), "a rejection is cut off", record.message)
            self._closing.events.append(damage)
            return
        offer = process.offers.get(offer_id or "") or self._offer(process, record, offer_id)
        if process.lines_without_offer.pending:
            _adopt_lines_without_offer(process, offer, record, fact)
        attempt = take_turn(offer, record.thread, fact.app) if offer.pending else None
        # An attempt keeps its id with and without DEBUG lines.
        if attempt is None or (
            attempt.facts[0].kind == "insufficient" and within(fact.releases, releases.PER_INSTANCE)
        ):
            detail = attempt
            attempt = self._new_attempt(process, offer, record, fact, offer_id)
            if detail:
                attempt.facts = [*detail.facts, fact]
                attempt.sent = detail.sent
        else:
            _close_with(attempt, record, fact, fact.releases)
        offer.closed.append(attempt)

    def _on_matched(self, process: Process, record: Record, fact: Fact, offer_id: str | None) -> None:
        if offer_id:
            offer = process.offers.get(offer_id or "") or self._offer(process, record, offer_id)
            _adopt_lines_without_offer(process, offer, record, fact)
            take_turn(offer, record.thread, fact.app)
            offer.matched = fact.app

    def _on_offered(self, process: Process, record: Record, fact: Fact, offer_id: str | None) -> None:
        offer_id = offer_id or fact.offer_id
        if offer_id:
            offer = process.offers.get(offer_id or "") or self._offer(process, record, offer_id)
            offer.releases = narrow(offer.releases, fact.releases)
            offer.agent, offer.host = fact.agent or offer.agent, fact.host or offer.host
            if fact.offer:
                offer.described = fact

    def _on_overdue(self, process: Process, record: Record, fact: Fact, offer_id: str | None) -> None:
        if offer_id:
            self._offer(process, record, offer_id).overdue = True

    def _on_finished(self, process: Process, record: Record, fact: Fact, offer_id: str | None) -> None:
        if offer_id is None:
            return
        offer = process.offers.get(offer_id or "") or self._offer(process, record, offer_id)
        offer.releases = narrow(offer.releases, fact.releases)
        offer.host = fact.host or offer.host
        process.expects_closers = True
        if fact.passes and not process.seen_from_start:
            note_want(process, record)
        # After a launch neither the first amounts nor the leftovers need be what an attempt saw.
        if fact.ops != 0:
            offer.described = None
        elif offer.described is None or offer.described.cut:
            offer.described = fact
        # Past the deadline, an app can still be at work on it.
        late: list[Attempt] = []
        if offer.overdue and offer.in_turns:
            late = offer.pending
            offer.pending = []
        self._closing.close_offer(process, offer, fact)
        offer.pending = late
        if not offer.overdue:
            process.just_finished = process.offers.pop(offer_id, None)
