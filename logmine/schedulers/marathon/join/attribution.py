"""Finds the app behind a rejection. From 1.4 to 1.7 a shortage names no app, and only counting can tell.

An app turns an offer down at most once, and each answer is one of the offer's "passes". So the passes,
and the number of waiting apps, both bound the number of attempts.
"""

from logmine.schedulers.marathon import releases
from logmine.schedulers.marathon.join.state import Attempt, OpenOffer, Process
from logmine.schedulers.marathon.syntax.facts import Fact


def merge(first: Attempt, second: Attempt) -> Attempt:
    """Make two halves one attempt, which keeps the first one's identity."""
    first.facts = first.facts + second.facts
    first.app = second.app or first.app
    first.releases = releases.narrow(first.releases, second.releases)
    first.sent = first.sent or second.sent
    if first.time is None:
        first.time = second.time
    return first


def attribute(
    process: Process, offer: OpenOffer, attempts: list[Attempt], finished: Fact | None
) -> tuple[list[Attempt], tuple[str, ...], bool]:
    """Merge and name the attempts where the log proves it.

    Return the attempts, the apps that were waiting, and whether that list is complete.
    """
    named: set[str] = set()
    pairs = 0
    countable = True
    for attempt in attempts:
        if attempt.app:
            named.add(attempt.app)
        if attempt.paired:
            pairs += 1
        # A resident app can fail twice on one offer: on its reservation, and for a new one.
        if attempt.facts[0].on_reservation:
            countable = False
    candidates = process.candidates
    if offer.apps_changed_during_offer or not named.issubset(candidates):
        candidates = tuple(sorted({*candidates, *offer.apps_changed_during_offer, *named}))
    passes = finished.passes if finished and not offer.overdue else None
    launched = bool(finished and finished.ops)
    known_to_be_asked = process.listeners + len([app for app in named if not _is_listening(process, app)])

    # Lines can be lost, so more answers than known matchers outweigh having seen the start.
    complete = (
        process.seen_from_start
        and offer.id is not None
        and named.issubset((*process.candidates, *offer.apps_changed_during_offer))
    )
    if passes is not None and not launched and not offer.apps_changed_during_offer:
        complete = passes == known_to_be_asked or (complete and passes <= len(candidates) + process.other_matchers)

    if pairs:
        refusals = passes
        if refusals is not None and launched:
            refusals -= 1
        bounds = (refusals, len(candidates) if complete else None)
        attempts = _settle_pairs(attempts, proven=countable and len(attempts) - pairs in bounds)

    if complete and countable:
        _name_by_elimination(attempts, [app for app in candidates if app not in named])
    return attempts, candidates, complete


def _is_listening(process: Process, app: str) -> bool:
    wait = process.waits.get(app)
    return wait is not None and wait.listening


def _settle_pairs(attempts: list[Attempt], proven: bool) -> list[Attempt]:
    """Merge each pair if it is proven to be one attempt. Otherwise mark both halves as doubtful."""
    settled: list[Attempt] = []
    for attempt in attempts:
        if attempt.paired and settled:
            if proven:
                merge(settled[-1], attempt)
                continue
            attempt.doubtful = settled[-1].doubtful = bool(attempt.releases & releases.PORTS_LAST)
        settled.append(attempt)
    return settled


def _name_by_elimination(attempts: list[Attempt], unaccounted: list[str]) -> None:
    """Name the only unnamed attempt after the only waiting app that no attempt names."""
    if len(unaccounted) != 1:
        return
    unnamed = [attempt for attempt in attempts if attempt.app is None and not attempt.doubtful]
    if len(unnamed) == 1:
        unnamed[0].app, unnamed[0].app_inferred = unaccounted[0], True
