"""Why a followed run cannot see what waits."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from logmine.answers.clusters import AnyCluster, Clusters, Present, is_overdue
from logmine.answers.why import Diagnosed
from logmine.cluster.coverage import LONGEST_SILENCE
from logmine.decoding.reading import SERVER_KINDS, kind_of
from logmine.model.causes import WaitCause
from logmine.model.time import SECOND, clock
from logmine.run_report import RunReport
from logmine.schedulers.registry import SCHEDULERS, titles

# The clusters that have each value of the label `cluster`.
ByLabel = Mapping[str, Sequence[Diagnosed]]


class Cause(NamedTuple):
    text: str
    # It has lasted long enough for an alert. One that has not still keeps an alert from resolving.
    is_due: bool


class Blindness:
    def __init__(self, report: RunReport, own_label: str, grace_seconds: float) -> None:
        """`own_label` is for what concerns no one cluster."""
        self._report, self._own_label, self._grace = report, own_label, grace_seconds
        self._started = time.time()

    def causes(self, by_label: ByLabel, clusters: Clusters, present: Present) -> dict[str, list[Cause]]:
        """Return the causes, by the label of each cluster that has some."""
        found: defaultdict[str, list[Cause]] = defaultdict(list)
        labels = {name: label for label, own in by_label.items() for each in own for name in each.cluster.sources}
        for name, cause in self._of_inputs():
            found[labels.get(name, self._own_label)].append(cause)
        # A quiet log may need long to show anything.
        patience = self._grace if self._report.totals.server_polls else LONGEST_SILENCE / SECOND
        has_had_time = time.time() - self._started > patience
        if not by_label:
            found[self._own_label].append(Cause(f"nothing in the input is from {titles()}", has_had_time))
        for label, own in by_label.items():
            found[label] += [Cause(said, True) for each in own for said in _silence(each.cluster, present)]
            if any(app.cause == WaitCause.LEADER_GONE.key for each in own for app in each.apps):
                found[label].append(Cause("the leader has changed, and the input does not show the next one", True))
            found[label] += [Cause(said, has_had_time) for said in _lack_of_a_list(own, clusters)]
        return {label: causes for label, causes in found.items() if causes}

    def _of_inputs(self) -> Iterator[tuple[str, Cause]]:
        for name, health in self._report.health.copy().items():
            if health.failing_since:
                yield name, Cause(self._report.failure_of(name), time.time() - health.failing_since > self._grace)
            elif health.read_at is None and kind_of(name) in SERVER_KINDS:
                yield name, Cause(f"{name} has yet to answer", False)


def _silence(cluster: AnyCluster, present: Present) -> Iterator[str]:
    if is_overdue(cluster, present):
        last = present.last_answer(cluster) or cluster.coverage.last_seen
        yield f"{SCHEDULERS[cluster.scheduler].title} has shown no sign of life since {clock(last.text)}"


def _lack_of_a_list(own: Sequence[Diagnosed], clusters: Clusters) -> Iterator[str]:
    """Yield why no wait could ever show. The log of a scheduler that is merely idle would show the next one."""
    reasons = [each.cluster.state.why_nothing_is_listed(each.as_of) for each in own]
    if None in reasons or any(each.apps for each in own):
        return
    yield from clusters.incomplete_input_warnings()
    if not any(reasons):
        yield "nothing in the input lists what waits"
