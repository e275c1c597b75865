"""Turns the attempts that have collected on an offer into events."""

from collections.abc import Iterable

from msgspec.structs import replace

from logmine.model.events import Event, event_id
from logmine.schedulers.marathon import releases
from logmine.schedulers.marathon.join.attribution import attribute, merge
from logmine.schedulers.marathon.join.findings import FINDINGS
from logmine.schedulers.marathon.join.state import Attempt, OpenOffer, Process
from logmine.schedulers.marathon.syntax.facts import Fact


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
    def __init__(self, events: list[Event]) -> None:
        self.events = events

    def release_loose(self, process: Process, count: int | None = None) -> None:
        """Write the first `count` attempts that name no offer, or all of them."""
        loose = process.loose
        if loose.pending and count != 0:
            loose.pending, rest = loose.pending[:count], loose.pending[count:] if count else []
            self.close_offer(process, loose)
            loose.pending = rest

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
        for attempt in attempts:
            facts, app = attempt.facts, attempt.app
            if attempt.sent or facts[-1].kind == "stump" == facts[0].kind:
                continue
            release = attempt.releases & offer.releases or attempt.releases
            finding = FINDINGS[release, attempt.doubtful, offer.described, *facts]
            rejection = replace(
                finding,
                id=event_id(attempt.identity),
                time=attempt.time,
                app_id=app,
                source=attempt.source,
                app_candidates=() if app else candidates,
                app_candidates_complete=None if app else complete,
                offer_id=offer.id,
                agent_id=offer.agent,
                hostname=offer.host,
            )
            if attempt.app_inferred:
                rejection = replace(rejection, inferred=("app_id", *finding.inferred))
            self.events.append(rejection)
