"""What a scheduler keeps of one cluster's events, and gives to the answers about waits."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from logmine.cluster.classify import classify
from logmine.cluster.coverage import AsOf
from logmine.cluster.evidence import Evidence
from logmine.cluster.recent_keys import RecentKeys
from logmine.cluster.sentences import sentence
from logmine.cluster.stats import Lengths
from logmine.cluster.waits import AppHistory, Wait
from logmine.model.diagnosis import KEPT_WAITS, AppDiagnosis
from logmine.model.events import Event
from logmine.model.filters import Filter
from logmine.model.terms import Terms
from logmine.model.time import Instant, instant


class Retention(NamedTuple):
    """How much of the input is kept."""

    # A repeat is noticed if it comes within this many events of the first.
    window: int = 200_000
    # Of each app. None keeps them all, with their periods, for a report.
    waits: int | None = KEPT_WAITS
    # What runs where, for a drain.
    running: bool = True
    # The user has said that a saved dump holds every object of each kind that logmine asks for.
    is_complete: bool = False


class Detail(NamedTuple):
    """How much a diagnosis holds."""

    # They take most of the time.
    with_fixes: bool = True
    # With the hosts, the timeline and the lesser fixes, which take much memory. A lone app has them in any case.
    in_full: bool = True


class Verdict(NamedTuple):
    cause: str
    sentence: str


def verdict_on(evidence: Evidence, terms: Terms) -> Verdict:
    finding = classify(evidence)
    return Verdict(finding.cause.key, sentence(finding, evidence, terms))


class ClusterState(ABC):
    # Its saved lists are states of the whole cluster, which must be taken in the order of their times.
    has_snapshots = False
    # They are dated to the nanosecond.
    has_exact_dump_times = False

    def __init__(self, retention: Retention) -> None:
        self.retention = retention
        self.queue_waits: defaultdict[str, Lengths] = defaultdict(Lengths)
        self._ids = RecentKeys(retention.window)

    @abstractmethod
    def add(self, events: list[Event]) -> None:
        """Take in events. The notices among them are those of lists and of empty queues."""

    @abstractmethod
    def diagnose(self, as_of: AsOf, detail: Detail) -> Iterator[AppDiagnosis]: ...

    def wait_history(self, as_of: AsOf) -> Iterator[AppHistory]:
        """Yield each app's waits for a report. By default only the present ones are known."""
        for entry in self.diagnose(as_of, Detail(with_fixes=False, in_full=False)):
            if entry.is_stuck:
                yield AppHistory(entry.app_id, [Wait(instant(entry.waiting_since), entry.waiting_since_known)])

    def why_nothing_is_listed(self, as_of: AsOf) -> str | None:
        """Return None only if the input would show any app that waits. Otherwise say why not, or return ""."""
        return ""

    def doubts(self, apps: Sequence[AppDiagnosis], as_of: AsOf, wanted: Filter) -> Iterable[str]:
        """Return the reasons why more may wait than these apps, which are those that `wanted` lets through."""
        return ()

    def is_shown_not_to_wait(self, wanted: Filter, as_of: AsOf) -> bool:
        """Return whether the input shows that an app which has no diagnosis is fine, and not merely misspelt."""
        return False

    def forget(self, apps_before: Instant, hosts_before: Instant) -> None:  # noqa: B027
        """Drop what has long been gone."""
