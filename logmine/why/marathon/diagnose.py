"""The diagnosis of each Marathon app, and of each group of rejections that no app can be found for."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec.structs import replace

from logmine.support.text import counted, listed
from logmine.why.history import Case, Moment
from logmine.why.marathon.entry import Entry
from logmine.why.marathon.evidence import Evidence
from logmine.why.marathon.groups import Group, Size, rejoin
from logmine.why.marathon.life import Life
from logmine.why.model import AppDiagnosis

if TYPE_CHECKING:
    from logmine.why.marathon.ledger import MarathonLedger


class _Unassigned:
    """The rejections of one size that are proven to be no one app's."""

    def __init__(self) -> None:
        self.evidence = Evidence()
        self.candidates: set[str] = set()
        self.complete = True


def _sorted_out(ledger: "MarathonLedger") -> tuple[defaultdict[str, list[Group]], list[_Unassigned]]:
    assigned: defaultdict[str, list[Group]] = defaultdict(list)
    unassigned: defaultdict[Size, _Unassigned] = defaultdict(_Unassigned)
    for group, apps, proven in ledger.groups.assign():
        if proven:
            assigned[apps[0]].append(group)
        else:
            rest = unassigned[group.size]
            rest.evidence.absorb(group.evidence)
            rest.candidates.update(apps)
            rest.complete = rest.complete and bool(group.candidates and apps)
    return assigned, list(unassigned.values())


def _entry(ledger: "MarathonLedger", moment: Moment, app: str, groups: list[Group], rest: list[_Unassigned]) -> Entry:
    evidence = ledger.evidence.get(app) or Evidence()
    if groups:
        own, evidence = evidence, Evidence()
        evidence.absorb(own)
        for group in groups:
            rejoin(evidence, group, app)
    shared = max((each.evidence.last for each in rest if app in each.candidates or not each.complete), default=None)
    life = ledger.lives.get(app) or _implied_life(evidence)
    return Entry(ledger.cluster, moment, evidence, life, ledger.definitions.get(app), shared)


def cases_of(ledger: "MarathonLedger", moment: Moment) -> dict[str, Case]:
    assigned, rest = _sorted_out(ledger)
    apps = dict.fromkeys((*ledger.lives, *assigned, *ledger.definitions))
    cases = {app: _entry(ledger, moment, app, assigned[app], rest).case for app in apps}
    for app, definition in ledger.definitions.items():
        case = cases[app]
        if not case.is_waiting:
            case.app = replace(case.app, waiting=max(definition.instances - case.app.running, 0))
    return cases


def diagnose_marathon(ledger: "MarathonLedger", moment: Moment) -> Iterator[AppDiagnosis]:
    assigned, rest = _sorted_out(ledger)
    for app in dict.fromkeys((*ledger.lives, *assigned)):
        entry = _entry(ledger, moment, app, assigned[app], rest).diagnosis(app)
        if count := sum(group.evidence.count for group in assigned[app]):
            entry.inferred.append("app_id")
            entry.notes.append(f"Inferred: {counted(count, 'rejection')} named no app, and can only be this one's.")
        yield entry
    for each in rest:
        entry = Entry(ledger.cluster, moment, each.evidence, _implied_life(each.evidence), None, None).diagnosis(None)
        entry.app_candidates, entry.app_candidates_complete = tuple(sorted(each.candidates)), each.complete
        lives = [ledger.lives[app] for app in each.candidates if app in ledger.lives]
        states = {life.state for life in lives}
        if each.complete and states and states <= {"placed", "gone"}:
            entry.state, entry.cause, entry.fixes = "placed" if "placed" in states else "gone", "none", []
            entry.verdict = "None of the apps that these rejections can belong to waits any more."
            entry.waiting_since = entry.waited_seconds = None
        elif each.complete and lives and all(wait.start_known for life in lives if (wait := life.current_wait())):
            # The candidates' own entries have the whole wait.
            entry.waiting_since_known = True
        among = "Read the log from before the wait began to learn whose they are."
        if each.candidates:
            names = listed(entry.app_candidates)
            among = (
                f"They are from {names}."
                if each.complete
                else f"They may be from {names}, or from another app. {among}"
            )
        entry.notes.append(
            f"Marathon 1.4 to 1.7 names no app for a shortage, so these are grouped by their needs. {among}"
        )
        yield entry


def _implied_life(evidence: Evidence) -> Life:
    life = Life()
    for rejection in evidence.latest():
        life.add(rejection)
    if wait := life.current_wait():
        wait.start = evidence.first.strip("~") or None
    return life
