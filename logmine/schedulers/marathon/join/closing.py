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
from logmine.schedulers.shared.bundling import Bundler, Packer
from logmine.schedulers.shared.splicing import Splicer


def on_thread(attempt: Attempt, thread: str | None) -> bool:
    """Return whether an attempt can be this thread's. An unknown thread matches any."""
    return attempt.thread == thread or thread is None or attempt.thread is None


def take_turn(offer: OpenOffer, thread: str | None, app: str | None = None) -> Attempt | None:
    """Remove the attempts of one app's turn from an offer, and return them as one.

    From 1.8 an app repeats its reason lines for each instance, and the last run of them counts.
    """
    pending = offer.pending
    if len(pending) == 1 and pending[0].thread == thread and pending[0].app in (None, app):
        return pending.pop()
    turn: list[Attempt] = []
    offer.pending = []
    for attempt in pending:
        if on_thread(attempt, thread) and (app is None or attempt.app in (None, app)):
            turn.append(attempt)
        else:
            offer.pending.append(attempt)
    if not turn:
        return None
    first, last = turn[0], turn[-1]
    sent = any([attempt.sent for attempt in turn])
    if len(turn) > 1 and (last.paired or last.facts[0].fragment):
        last = merge(turn[-2], last)
    first.facts, first.app = last.facts, last.app
    first.sent = sent
    first.paired = False
    return first


class Closing:
    """Appends rejections to `events`. With a `bundler`, most are appended as lists of their parts."""

    def __init__(self, events: list[Any], bundler: Bundler | None) -> None:
        self.events = events
        self._splicer = bundler if isinstance(bundler, Splicer) else None
        self._packs = isinstance(bundler, Packer)

    def send_lines_without_offer(self, process: Process, count: int | None = None) -> None:
        """Write the first `count` attempts that name no offer, or all of them."""
        stand_in = process.lines_without_offer
        if stand_in.pending and count != 0:
            rest = stand_in.pending[count:] if count else []
            stand_in.pending = stand_in.pending[:count]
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
        """Write a rejection for each attempt that has not been sent yet."""
        events = self.events
        splicer = self._splicer
        # The JSON about the offer, for attempts with and without an app. Each is made when it is first needed.
        named = unnamed = ""
        # The same for a packer.
        shared: tuple[Any, ...] = ()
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
            identity = digest_of(attempt.identity.encode())
            time = attempt.time
            if splicer and time and (finding := ENCODED_FINDINGS[key]):
                if app:
                    place = named = named or splicer.offer_json((), None, offer.id, offer.agent, offer.host)
                else:
                    unnamed = unnamed or splicer.offer_json(candidates, complete, offer.id, offer.agent, offer.host)
                    place = unnamed
                before, after = splicer.sources[app, source.input, source.host, source.pid]
                if pieces is None:
                    pieces = []
                    events.append(pieces)
                line = repr(source.line)
                pieces += splicer.opening, identity, splicer.before_time, time, before, line, after, place, finding
                continue
            judged = FINDINGS[key]
            if self._packs and not judged.truncated:
                if pieces is None:
                    pieces = []
                    events.append(pieces)
                shared = shared or (
                    ((), None, offer.id, offer.agent, offer.host),
                    (candidates, complete, offer.id, offer.agent, offer.host),
                )
                pieces += (
                    judged,
                    identity,
                    time,
                    app,
                    shared[not app],
                    source.input,
                    source.line,
                    source.host,
                    source.pid,
                )
                continue
            pieces = None
            events.append(
                replace(
                    judged,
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
