"""Joins the records of each failed attempt.

Reason lines collect on their offer, or on the process's `lines_without_offer` stand-in if they name none.
Up to 1.3 a closer has all that is needed, so the rejection leaves at once. From 1.4 the host, and the count of
answers that can name the app, come only when the offer is finished.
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
_STEP = 16
MAX_ATTEMPTS_PER_OFFER = 5_000
# Seconds of log time. Marathon gives up on an offer after 1 to 3 s unless configured otherwise.
OFFER_LIFE = 30
# Seconds for the lines of one attempt, which one thread writes without a break.
_ATTEMPT_LIFE = 5

# For an offer that is over with one record. A copy is cheaper than a new one.
_UNKEPT = OpenOffer()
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


def _releases_of(said: tuple[str, int, str, str | None]) -> int:
    """What a record's wording, level and logger say of the release."""
    kind, known, level, logger = said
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


_RELEASES = BoundedCache(_releases_of, weigh=lambda said: len(said[3] or ""))


def _fits_closer(attempt: Attempt, closer: Fact) -> bool:
    """A resident app has no closer, and lines get lost, so the last reason line can be another app's."""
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


def _rejoined(pending: list[Attempt], index: int) -> int:
    """Make the attempt at `index` one with the half before it, if it has one, and say where it now is."""
    if index and pending[index].paired:
        merge(pending[index - 1], pending.pop(index))
        return index - 1
    return index


def _adopt_loose(process: Process, offer: OpenOffer, record: Record, fact: Fact) -> None:
    """Reason lines that name no offer belong to the next closer on their thread."""
    has_room = fact.kind != "insufficient" or not any(on_thread(each, record.thread) for each in offer.pending)
    lines_without_offer, process.lines_without_offer.pending = process.lines_without_offer.pending, []
    for attempt in lines_without_offer:
        first = attempt.facts[0]
        adoptable = (first.fragment or first.kind == "reservation") and attempt.app in (None, fact.app)
        holder = offer if has_room and adoptable and on_thread(attempt, record.thread) else process.lines_without_offer
        holder.pending.append(attempt)


class Attempts:
    def __init__(self, closing: Closing, report: RunReport, processes: dict[str, Process]) -> None:
        self._processes = processes
        self._closing = closing
        self._report = report
        self.handlers = {
            **dict.fromkeys(("reservation", *_ALWAYS_JOINS, *_MAY_JOIN), self._reason),
            "scalar": self._shortage,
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
        old = 0
        for attempt in process.lines_without_offer.pending:
            attempt.second = second if attempt.second is None else attempt.second
            if not (abs(second - attempt.second) > _ATTEMPT_LIFE or (old and attempt.paired)):
                break
            old += 1
        self._closing.release_loose(process, old)
        while process.offers:
            offer_id, oldest = next(iter(process.offers.items()))
            oldest.opened = second if oldest.opened is None else oldest.opened
            if abs(second - oldest.opened) <= OFFER_LIFE:
                break
            self._closing.close_offer(process, process.offers.pop(offer_id))

    def close_all(self, process: Process, keep: bool = False) -> None:
        """`keep`: the input has only gone quiet, so late records must find their attempts and make no second event."""
        for offer in (process.lines_without_offer, *process.offers.values()):
            self._closing.close_offer(process, offer, keep=keep)
        if not keep:
            process.offers.clear()

    def _offer(self, process: Process, record: Record, offer_id: str | None) -> OpenOffer:
        if offer_id is None:
            return process.lines_without_offer
        offer = process.offers.get(offer_id)
        if offer is None:
            offer = process.just_finished
            if offer is None or offer.id != offer_id:
                offer = OpenOffer(offer_id, record.second)
            else:
                process.just_finished = None
            if len(process.offers) % _STEP == _STEP - 1:
                self._limit_offers(record)
            process.offers[offer_id] = offer
        return offer

    def _limit_offers(self, record: Record) -> None:
        processes = self._processes.values()
        if sum([len(process.offers) for process in processes]) > MAX_OPEN_OFFERS:
            self._warn_of_limit(record, f"{MAX_OPEN_OFFERS:,} offers are open")
            for process in processes:
                for oldest in list(process.offers)[: len(process.offers) // 2]:
                    self._closing.close_offer(process, process.offers.pop(oldest))

    def _limit_attempts(self, record: Record, on_this_offer: int) -> None:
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
        self, process: Process, offer: OpenOffer, record: Record, fact: Fact, named: str | None
    ) -> Attempt:
        if (count := len(offer.pending) + len(offer.closed)) % _STEP == _STEP - 1:
            self._limit_attempts(record, count)
        origin, evidence = record.origin, _RELEASES[fact.kind, fact.releases, record.level, record.logger]
        return Attempt(
            offer.ordinals.identify(record.stamp, f"{named} {fact.digest}"),
            record.time,
            record.second,
            Source(record.input, record.line, origin.host, origin.pid),
            record.thread,
            fact.app,
            process.releases & evidence or evidence,
            [fact],
        )

    def _shortage(self, process: Process, record: Record, fact: Fact, offer_id: str | None) -> None:
        offer = process.offers.get(offer_id or "") or self._offer(process, record, offer_id)
        # Past a limit, this gives the offer a new list.
        attempt = self._new_attempt(process, offer, record, fact, offer_id)
        offer.pending.append(attempt)

    def _reason(self, process: Process, record: Record, fact: Fact, offer_id: str | None) -> None:
        offer = process.offers.get(offer_id or "") or self._offer(process, record, offer_id)
        attempt = self._new_attempt(process, offer, record, fact, offer_id)
        pending, kind = offer.pending, fact.kind
        if kind == "maintenance" and offer_id:
            offer.agent, offer.host = fact.agent or offer.agent, fact.host or offer.host
        before = pending[-1] if pending else None
        if before and on_thread(before, record.thread) and (not before.app or not fact.app or before.app == fact.app):
            last, both = before.facts[-1].kind, before.releases & attempt.releases
            may_join = last in _MAY_JOIN.get(kind, ())
            if last in _ALWAYS_JOINS.get(kind, ()) or (may_join and both == releases.ALL_CHECKS):
                # On an agent in maintenance every attempt ends with that line, so it also settles a pair.
                merge(pending[_rejoined(pending, len(pending) - 1)] if kind == "maintenance" else before, attempt)
                return
            together = releases.PORTS_LAST if kind == "constraints" else releases.ALL_CHECKS
            attempt.paired = may_join and bool(both & together)
        if offer_id is None and not attempt.paired and attempt.releases & releases.ANONYMOUS_OFFERS:
            self._closing.release_loose(process)
        offer.pending.append(attempt)

    def _closer(self, process: Process, record: Record, fact: Fact, offer_id: str | None) -> None:
        """The closers that have the app's needs and the whole offer."""
        process.closes = True
        offer = process.lines_without_offer if fact.kind == "nomatch" else self._offer(process, record, offer_id)
        if process.lines_without_offer.pending and offer is not process.lines_without_offer:
            _adopt_loose(process, offer, record, fact)
        pending, release = offer.pending, _RELEASES[fact.kind, fact.releases, record.level, record.logger]
        index = len(pending) - 1
        while index >= 0 and pending[index].thread != record.thread and not on_thread(pending[index], record.thread):
            index -= 1
        if index >= 0 and _fits_closer(pending[index], fact):
            if release & (releases.PORTS_LAST | releases.ALL_CHECKS):
                index = _rejoined(pending, index)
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
                self._closing.release_loose(process)
            self._closing.send((attempt,), replace(_UNKEPT, id=offer_id, agent=fact.agent, host=fact.host))
            return
        offer.agent, offer.host = fact.agent or offer.agent, fact.host or offer.host
        if not attempt.releases & releases.PORTS_LAST:
            del offer.pending[index]
            self._closing.send((attempt,), offer)

    def _begin(self, process: Process, record: Record, fact: Fact, offer_id: str | None) -> None:
        if offer_id:
            offer = process.offers.get(offer_id or "") or self._offer(process, record, offer_id)
            if offer.pending and (attempt := take_turn(offer, record.thread)):
                offer.closed.append(attempt)
            if not offer.in_turns:
                offer.releases, offer.in_turns = narrow(offer.releases, fact.releases), True

    def _failed(self, process: Process, record: Record, fact: Fact, offer_id: str | None) -> None:
        if offer_id is None:
            damage = self._report.unreadable(source_of(record), "a rejection is cut off", record.message)
            self._closing.events.append(damage)
            return
        offer = process.offers.get(offer_id or "") or self._offer(process, record, offer_id)
        if process.lines_without_offer.pending:
            _adopt_loose(process, offer, record, fact)
        attempt = take_turn(offer, record.thread, fact.app) if offer.pending else None
        # An attempt keeps its id with and without DEBUG lines.
        if attempt is None or (
            attempt.facts[0].kind == "insufficient" and within(fact.releases, releases.PER_INSTANCE)
        ):
            detail, attempt = attempt, self._new_attempt(process, offer, record, fact, offer_id)
            if detail:
                attempt.facts, attempt.sent = [*detail.facts, fact], detail.sent
        else:
            _close_with(attempt, record, fact, fact.releases)
        offer.closed.append(attempt)

    def _matched(self, process: Process, record: Record, fact: Fact, offer_id: str | None) -> None:
        if offer_id:
            offer = process.offers.get(offer_id or "") or self._offer(process, record, offer_id)
            _adopt_loose(process, offer, record, fact)
            take_turn(offer, record.thread, fact.app)
            offer.matched = fact.app

    def _offered(self, process: Process, record: Record, fact: Fact, offer_id: str | None) -> None:
        if offer_id := offer_id or fact.offer_id:
            offer = process.offers.get(offer_id or "") or self._offer(process, record, offer_id)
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
        offer = process.offers.get(offer_id or "") or self._offer(process, record, offer_id)
        offer.releases = narrow(offer.releases, fact.releases)
        offer.host = fact.host or offer.host
        process.closes = True
        if fact.passes and not process.seen_from_start:
            note_want(process, record)
        # After a launch neither the first amounts nor the leftovers need be what an attempt saw.
        if fact.ops != 0:
            offer.described = None
        elif offer.described is None or offer.described.cut:
            offer.described = fact
        # Past the deadline, an app can still be at work on it.
        late, offer.pending = (offer.pending, []) if offer.overdue and offer.in_turns else ([], offer.pending)
        self._closing.close_offer(process, offer, fact)
        offer.pending = late
        if not offer.overdue:
            process.just_finished = process.offers.pop(offer_id, None)
