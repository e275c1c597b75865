"""Turns the attempts that have collected on an offer into events."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from logmine.model.events import digest_of
from logmine.schedulers.marathon import releases
from logmine.schedulers.marathon.join.attribution import attribute, merge
from logmine.schedulers.marathon.join.findings import ENCODED_FINDINGS, FINDINGS
from logmine.schedulers.marathon.join.state import Attempt, OpenOffer, Process
from logmine.schedulers.marathon.syntax.facts import Fact
from logmine.schedulers.shared.splicing import Splicer


def on_thread(attempt: Attempt, thread: str | None) -> bool:
    return attempt.thread == thread or thread is None or attempt.thread is None


def take_turn(offer: OpenOffer, thread: str | None, app: str | None = None) -> Attempt | None:
    """One app's turn on an offer. From 1.8 it repeats its reason lines for each instance; the last run counts."""
    pending = offer.pending
    if len(pending) == 1 and pending[0].thread == thread and pending[0].app in (None, app):
        return pending.pop()
    turn: list[Attempt] = []
    offer.pending = []
    for attempt in pending:
        mine = on_thread(attempt, thread) and (app is None or attempt.app in (None, app))
        (turn if mine else offer.pending).append(attempt)
    if not turn:
        return None
    first, last = turn[0], turn[-1]
    sent = any([attempt.sent for attempt in turn])
    if len(turn) > 1 and (last.paired or last.facts[0].fragment):
        last = merge(turn[-2], last)
    first.facts, first.app, first.sent, first.paired = last.facts, last.app, sent, False
    return first


class Closing:
    """With a `splicer`, most rejections join the `events` as lists of pieces of JSON."""

    def __init__(self, events: list[Any], splicer: Splicer | None) -> None:
        self.events, self._splicer = events, splicer

    def release_loose(self, process: Process, count: int | None = None) -> None:
        """Write the first `count` attempts that name no offer, or all of them."""
        stand_in = process.lines_without_offer
        if stand_in.pending and count != 0:
            stand_in.pending, rest = (
                stand_in.pending[:count],
                stand_in.pending[count:] if count else [],
            )
            self.close_offer(process, stand_in)
            stand_in.pending = rest

    def close_offer(self, process: Process, offer: OpenOffer, finished: Fact | None = None, keep: bool = False) -> None:
        """Write the offer's rejections. With `keep` the unfinished ones stay, marked as sent."""
        if offer.pending and (offer.in_turns or releases.within(offer.pending[0].releases, releases.PER_INSTANCE)):
            turns = [take_turn(offer, thread) for thread in dict.fromkeys(each.thread for each in offer.pending)]
            offer.pending = [turn for turn in turns if turn]
        attempts = offer.closed + offer.pending
        candidates: tuple[str, ...] = ()
        complete = False
        if any([attempt.app is None or attempt.paired for attempt in attempts]):
            copies = [replace(attempt) for attempt in attempts] if keep else attempts
            attempts, candidates, complete = attribute(process, offer, copies, finished)
        self.send(attempts, offer, candidates, complete)
        for launch in offer.launches:
            self.events.append(replace(launch, hostname=offer.host))
        offer.closed, offer.launches = [], []
        if not keep:
            offer.pending = []
        for attempt in offer.pending:
            attempt.sent = attempt.facts[-1].kind != "stump"

    def send(
        self, attempts: Iterable[Attempt], offer: OpenOffer, candidates: tuple[str, ...] = (), complete: bool = False
    ) -> None:
        events, splicer, named, unnamed = self.events, self._splicer, "", ""
        pieces = events[-1] if events and type(events[-1]) is list else None
        key: tuple[Any, ...]
        for attempt in attempts:
            facts, app, source = attempt.facts, attempt.app, attempt.source
            if attempt.sent or facts[0].kind == "stump" == facts[-1].kind:
                continue
            release = attempt.releases & offer.releases or attempt.releases
            if len(facts) == 1:
                key = release, attempt.doubtful, attempt.app_inferred, offer.described, facts[0]
            else:
                key = release, attempt.doubtful, attempt.app_inferred, offer.described, *facts
            identity, time = digest_of(attempt.identity.encode()), attempt.time
            if splicer and time and (finding := ENCODED_FINDINGS[key]):
                if app:
                    place = named = named or splicer.place((), None, offer.id, offer.agent, offer.host)
                else:
                    place = unnamed = unnamed or splicer.place(candidates, complete, offer.id, offer.agent, offer.host)
                before, after = splicer.speakers[app, source.input, source.host, source.pid]
                if pieces is None:
                    events.append(pieces := [])
                line = repr(source.line)
                pieces += splicer.opening, identity, splicer.before_time, time, before, line, after, place, finding
                continue
            pieces = None
            events.append(
                replace(
                    FINDINGS[key],
                    id=identity,
                    time=time,
                    app_id=app,
                    source=source,
                    app_candidates=() if app else candidates,
                    app_candidates_complete=None if app else complete,
                    offer_id=offer.id,
                    agent_id=offer.agent,
                    hostname=offer.host,
                )
            )
