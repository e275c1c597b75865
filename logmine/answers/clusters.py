"""Takes in events, and keeps one `Cluster` for each cluster and scheduler. Memory grows with apps × hosts."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from logmine.answers.mixed_clusters import MixedClusterDetector
from logmine.answers.outliers import TimestampOutliers
from logmine.cluster.cluster import Cluster
from logmine.cluster.coverage import LONGEST_SILENCE_OF_A_SERVER, AsOf
from logmine.cluster.snapshots import Batch, NodeSet, SnapshotAssembler
from logmine.cluster.state import Retention
from logmine.model.diagnosis import SignOfLife
from logmine.model.events import EMPTY_QUEUE, INCOMPLETE, LEADER_GONE, LISTING, UNREADABLE, Event, Heartbeat, Notice
from logmine.model.filters import Filter
from logmine.model.time import NEVER, SECOND, Instant, ends_of, instant_at
from logmine.model.words import counted, listed
from logmine.run_report import RunReport
from logmine.schedulers.registry import SCHEDULERS
from logmine.schedulers.shared.state import SchedulerState

LIVE = Retention(window=50_000, running=False)
# A live run forgets an app that has waited no more for so long, and a host that has been silent.
GONE_APP_SECONDS = 3_600
SILENT_HOST_SECONDS = 86_400
_MINUTE = 60 * SECOND

AnyCluster = Cluster[SchedulerState]
# The notices that say something of a cluster, and not only of the input.
_OF_A_CLUSTER = (LISTING, EMPTY_QUEUE, LEADER_GONE)
_Key = tuple[str | None, str]


class Present(NamedTuple):
    """The time on this machine's clock, and the inputs that tell of it."""

    time: Instant = NEVER
    # When each scheduler's server last answered, by the name of its input.
    answered: Mapping[str, Instant] = {}
    # All inputs are followed, and have been read to their present ends.
    is_followed: bool = False
    failing: Collection[str] = ()
    # When a followed log last had a line of a scheduler.
    logged_at: Instant = NEVER
    # For each cluster, how far its input had come each time that it failed, in order.
    outages: Mapping[AnyCluster, Sequence[Instant]] = {}

    def servers_of(self, cluster: AnyCluster) -> list[str]:
        return [name for name in self.answered if name in cluster.sources]

    def last_answer(self, cluster: AnyCluster) -> Instant:
        return max((self.answered[name] for name in self.servers_of(cluster)), default=NEVER)

    def has_working_server(self, cluster: AnyCluster) -> bool:
        return any(name not in self.failing for name in self.servers_of(cluster))


def present_of(report: RunReport, is_followed: bool = False) -> Present:
    """Return what a run's inputs show of the present."""
    if not (is_followed or report.totals.server_polls):
        return Present()
    answered = {name: instant_at(int((report.health[name].read_at or 0) * SECOND)) for name in report.servers}
    return Present(instant_at(time.time_ns()), answered, is_followed, report.failing())


def is_overdue(cluster: AnyCluster, present: Present) -> bool:
    """Return whether a followed scheduler has given no sign of life for longer than it does when all is well."""
    if not present.is_followed or present.has_working_server(cluster):
        return False
    if answered_at := present.last_answer(cluster):
        return present.time - answered_at > LONGEST_SILENCE_OF_A_SERVER
    return cluster.is_overdue(present.time)


def _last_line(last_event: Instant, logged_at: Instant) -> Instant:
    """Return the time of a log's last line. Most give no event, but each minute's first gives a heartbeat."""
    is_in_its_minute = last_event < logged_at and logged_at // _MINUTE == last_event // _MINUTE
    return logged_at if is_in_its_minute else last_event


class Clusters:
    def __init__(self, asked_for: Instant = NEVER, retention: Retention | None = None) -> None:
        """`asked_for`: what happened after this time is left out."""
        self.asked_for, self._retention = asked_for, retention or Retention()
        # By name and scheduler. There are several if their dumps have no node in common.
        self._clusters: dict[_Key, list[AnyCluster]] = {}
        self._assemblers: defaultdict[_Key, SnapshotAssembler] = defaultdict(SnapshotAssembler)
        self._latest: dict[_Key, AnyCluster] = {}
        self._of_live_input: dict[str, AnyCluster] = {}
        self.mixed = MixedClusterDetector()
        self.outliers = TimestampOutliers()
        self.notices: Counter[tuple[str, str | None]] = Counter()
        self._unknown_schedulers: set[str] = set()
        self._cut_lists: set[str] = set()

    def add(self, batch: Iterable[Event]) -> None:
        if events := list(batch):
            self._add(self.outliers.filter(events, ends_of({event.time for event in events})))

    def _add(self, events: list[Event]) -> None:
        if Notice in set(map(type, events)):
            notices = (event for event in events if type(event) is Notice)
            self.notices.update((each.what, None if each.what == UNREADABLE else each.message) for each in notices)
            events = [each for each in events if type(each) is not Notice or each.what in _OF_A_CLUSTER]
        is_one = len({event.cluster for event in events}) == len({event.scheduler for event in events}) == 1
        keys = dict.fromkeys([(event.cluster, event.scheduler) for event in (events[:1] if is_one else events)])
        for key in keys:
            own = events if is_one else [event for event in events if (event.cluster, event.scheduler) == key]
            if key[1] not in SCHEDULERS:
                self._unknown_schedulers.add(key[1])
            elif (self._latest.get(key) or self._begin(key)).has_snapshots:
                for batch in self._assemblers[key].add(own):
                    self._cluster_of(key, batch).add(batch)
            else:
                self._latest[key].add(Batch(own))
        self.mixed.add(events)

    def _begin(self, key: _Key) -> AnyCluster:
        state = SCHEDULERS[key[1]].new_state(self._retention)
        for (name, scheduler), peer in self._latest.items():
            if name == key[0] and scheduler != key[1]:
                peer.state.peers.append(state)
                state.peers.append(peer.state)
        cluster = self._latest[key] = Cluster(*key, state, self.asked_for)
        self._clusters.setdefault(key, []).append(cluster)
        return cluster

    def _cluster_of(self, key: _Key, batch: Batch) -> AnyCluster:
        """Return the cluster that a batch is of. A dump or a live input that shares no node with any is of another."""
        first = (batch.listing or batch.events[0]).source
        is_live = first.input.startswith(f"{SCHEDULERS[key[1]].scheme}://") and not first.snapshot
        if is_live and (known := self._of_live_input.get(first.input)):
            return known
        extent = batch.listing.extent if batch.listing and first.snapshot else None
        nodes = NodeSet.of(batch) if extent or is_live else NodeSet()
        is_whole = is_live or bool(extent and extent.hosts and extent.scope != ())
        cluster = self._latest[key] = self._choose(key, batch, nodes, is_whole) if nodes.names else self._latest[key]
        cluster.nodes.update(nodes, is_whole)
        if is_live:
            self._of_live_input[first.input] = cluster
        elif batch.listing and is_whole and cluster.state.has_exact_dump_times:
            cluster.exact_dumps[batch.listing.time] = batch.listing.id
        return cluster

    def _choose(self, key: _Key, batch: Batch, nodes: NodeSet, is_whole: bool) -> AnyCluster:
        listing, latest = batch.listing, self._latest[key]
        alike = [
            each
            for each in self._clusters[key]
            if not listing or each.exact_dumps.get(listing.time, listing.id) == listing.id
        ]
        if known := next((each for each in alike if each.nodes.overlaps(nodes)), None):
            return known
        # Two partial lists can be of different nodes of one cluster.
        is_another = latest.nodes.names and (is_whole or latest.nodes.is_whole)
        return self._begin(key) if is_another else latest

    def all(self, is_final: bool = True) -> list[AnyCluster]:
        """Return every cluster, once it has all that was read. Unless `is_final`, a list may still be on its way."""
        self._add(self.outliers.release())
        for key, assembler in self._assemblers.items() if is_final else ():
            for name, batch in assembler.unfinished():
                self._cut_lists.add(name)
                self._latest[key].add(batch)
        clusters = [each for alike in self._clusters.values() for each in alike]
        for each in clusters:
            each.take_in_held()
        for key, alike in self._clusters.items():
            for each in alike if key[0] is None and len(alike) > 1 else ():
                # Otherwise nothing would tell a reader which cluster an app or a command is of.
                each.name = min(each.sources, default=None)
        return clusters

    def resolved(self, wanted: Filter) -> Filter:
        """Return the filter with the ids of the apps that it names as their scheduler's users do."""
        globs: list[str] = []
        for glob in wanted.apps:
            named = {app for cluster in self.all(is_final=False) for app in cluster.state.apps_named(glob)}
            # The name can also be the id of another scheduler's app.
            globs += sorted(named) if named and len(self._clusters) == 1 else [glob, *sorted(named)]
        return replace(wanted, apps=tuple(globs))

    @staticmethod
    def as_of(cluster: AnyCluster, present: Present) -> AsOf:
        """Return a cluster's own time. The present counts only if this run reads that cluster as it is now."""
        if present.has_working_server(cluster):
            return cluster.as_of(present.time, is_polled=True)
        if answered_at := present.last_answer(cluster):
            return cluster.as_of(answered_at, is_polled=True)
        outages = present.outages.get(cluster)
        is_cut_off = outages and outages[-1] >= cluster.coverage.last_seen
        return cluster.as_of(present.time if present.is_followed and not is_cut_off else NEVER)

    def latest_time(self, present: Present) -> Instant:
        """Return the time that a whole answer is as of."""
        return self.asked_for or max((self.as_of(each, present).now for each in self.all(False)), default=present.time)

    def signs_of_life(self, present: Present) -> list[SignOfLife]:
        clusters = self.all(is_final=False) if present.is_followed else []
        # With several logs, it is not known whose the last line was.
        logged_at = present.logged_at if sum(not present.servers_of(each) for each in clusters) == 1 else NEVER
        signs = []
        for cluster in clusters:
            at = present.last_answer(cluster) or _last_line(cluster.coverage.last_seen, logged_at)
            name = SCHEDULERS[cluster.scheduler].title + (f" in {cluster.name}" if cluster.name else "")
            if at:
                signs.append(SignOfLife(cluster.name, cluster.scheduler, name, at.text, is_overdue(cluster, present)))
        return sorted(signs, key=lambda each: each.name)

    def notes(self) -> Iterator[str]:
        if self.mixed.warning:
            yield self.mixed.warning
        for (name, scheduler), alike in self._clusters.items():
            if len(alike) > 1:
                dumps = f"The dumps of {name or SCHEDULERS[scheduler].title} are of {len(alike)} different clusters"
                yield f"{dumps}, which are kept apart."

    def unreadable_warnings(self) -> Iterator[str]:
        """Yield a warning if some records could not be read, since any can be that of a wait."""
        if count := self.notices[UNREADABLE, None]:
            yield f"{counted(count, 'record')} could not be read; --unparsed FILE keeps them"

    def incomplete_input_warnings(self) -> Iterator[str]:
        """Yield what keeps any answer from being whole."""
        yield from (said for what, said in self.notices if what == INCOMPLETE and said)
        if self._cut_lists:
            yield f"some events of the list in {listed(sorted(self._cut_lists))} are missing; save them with --type all"
        if self._unknown_schedulers:
            yield f"the events of {listed(sorted(self._unknown_schedulers))} were left out; upgrade logmine"
        for event in [event for event in self.outliers.undecided() if type(event) is not Heartbeat][:1]:
            yield f"{event.source.where} was left out: its date is far from those before it"

    def forget_the_long_gone(self) -> None:
        for cluster in self.all(is_final=False):
            newest = cluster.coverage.last_seen
            cluster.state.forget(newest.later(-GONE_APP_SECONDS), newest.later(-SILENT_HOST_SECONDS))
