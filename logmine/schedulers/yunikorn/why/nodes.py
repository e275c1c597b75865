"""YuniKorn's nodes and queues, and how the matcher takes them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.events import Capacity
from logmine.model.hosts import Host, NodeResources
from logmine.model.time import NEVER, Instant
from logmine.model.words import natural
from logmine.placement.app import Quota
from logmine.placement.growth import commonest
from logmine.placement.matcher import Matcher
from logmine.schedulers.yunikorn.messages import lineage

# Where the input has no nodes: all of them, of which nothing is known.
ANY_NODE = Host(
    None, NodeResources({"*": {}}, is_complete=False), unchecked=frozenset({reason.CONSTRAINT}), is_all_hosts=True
)


_Key = tuple[str | None, ...]


def _key(event: Capacity) -> _Key:
    return event.hostname, None if event.hostname else event.partition, event.queue, event.user, event.group


class _Dump(NamedTuple):
    at: Instant
    # With those of the earlier dumps of its cluster.
    inputs: frozenset[str]
    entries: dict[_Key, Capacity]

    def shares(self, nodes: set[_Key]) -> bool:
        return not (nodes and any(key[0] for key in self.entries) and nodes.isdisjoint(self.entries))


class KnownNodes:
    """A dump is all of its cluster. Dumps of one instant, or that share no node, are of different clusters."""

    def __init__(self) -> None:
        self._dumps: list[_Dump] = []
        # From event records, and from replies that have no time.
        self._loose: dict[_Key, Capacity] = {}
        # The events of one instant and input.
        self._run: list[Capacity] = []

    def add(self, event: Capacity) -> None:
        if not event.time:
            self._loose[_key(event)] = event
            return
        if self._run and (self._run[0].time, self._run[0].source.input) != (event.time, event.source.input):
            self._settle()
            self._run = []
        self._run.append(event)

    def _settle(self) -> None:
        entries = {_key(each): each for each in self._run}
        if not any(each.queue == "root" for each in self._run):
            self._loose |= {key: each for key, each in entries.items() if each.at >= self._loose.get(key, each).at}
            return
        dump = _Dump(self._run[0].at, frozenset([self._run[0].source.input]), entries)
        nodes = {key for key in entries if key[0]}
        same = [
            each for each in self._dumps if each.inputs & dump.inputs or (each.at != dump.at and each.shares(nodes))
        ]
        latest = max([dump, *same], key=attrgetter("at"))
        self._dumps = [each for each in self._dumps if each not in same]
        self._dumps.append(latest._replace(inputs=dump.inputs.union(*(each.inputs for each in same))))

    def forget(self, before: Instant) -> None:
        """Nodes that were removed."""
        self._loose = {key: each for key, each in self._loose.items() if each.total or not key[0] or each.at >= before}

    def seen_from(self, name: str | None = None, partition: str | None = None) -> list[Capacity]:
        """The cluster that an input is of, or all."""
        self._settle()
        dumps = [each for each in self._dumps if name in each.inputs] or self._dumps
        at = max((each.at for each in dumps), default=NEVER)
        known = {key: entry for each in dumps for key, entry in each.entries.items()}
        known |= {key: each for key, each in self._loose.items() if not each.at or each.at > at}
        chosen = (each for each in known.values() if None in (each.partition, partition) or each.partition == partition)
        return sorted(chosen, key=lambda each: (natural(each.hostname), each.queue or ""))


def host_of(node: Capacity) -> Host:
    hard_failures = frozenset({reason.MAINTENANCE} if node.schedulable is False else ())
    room = NodeResources({"*": {name: max(free, 0.0) for name, free in (node.free or {}).items()}})
    total = NodeResources({"*": node.total or {}})
    return Host(node.hostname, room, node.at, hard_failures=hard_failures, unchecked=ANY_NODE.unchecked, total=total)


def is_queue(entry: Capacity) -> bool:
    return bool(entry.queue) and not (entry.user or entry.group)


def _quotas_of(entry: Capacity, is_new: bool) -> Iterator[Quota]:
    queue = f"queue {entry.queue}"
    owner = f"user {entry.user}" if entry.user else entry.group and f"group {entry.group}"
    name = f"the limit of {owner} in {queue}" if owner else f"the maximum of {queue}"
    if entry.total:
        why = reason.USER_QUOTA if entry.user else reason.GROUP_QUOTA if entry.group else reason.QUEUE_QUOTA
        key = "limits.maxresources.{}" if owner else "resources.max.{}"
        yield Quota(name, why, entry.free or {}, entry.total, key=key, file="queues.yaml")
    if is_new and (most := entry.max_running_apps) and (entry.running_apps or 0) >= most:
        name = f"the limit on running applications of {f'{owner} in ' * bool(owner)}{queue}"
        key = f"{'limits.' * bool(owner)}maxapplications"
        yield Quota(name, reason.APPLICATION_LIMIT, None, {"applications": most}, key=key, file="queues.yaml")


class Partition:
    """What one application can use."""

    def __init__(self, entries: list[Capacity]) -> None:
        self.nodes = [each for each in entries if each.hostname and each.total]
        self.hosts = list(map(host_of, self.nodes))
        self.kinds = commonest(self.hosts)[1]
        self.matcher = Matcher(self.hosts)
        self.queues = {each.queue: each for each in entries if is_queue(each)}
        self.users = {each.user for each in entries if each.user}
        self._limits: defaultdict[object, list[Capacity]] = defaultdict(list)
        for each in entries:
            self._limits[each.queue, each.user, each.group].append(each)

    @property
    def is_empty(self) -> bool:
        """The root's maximum is the sum of the nodes."""
        return not self.nodes and "root" in self.queues and not self.queues["root"].total

    def quotas(self, queue: str, user: str | None, groups: Sequence[str], is_new: bool) -> list[Quota]:
        """Leaf first. `is_new`: it is not yet among the running applications."""
        owners = [(None, None), *[(user, None)] * bool(user), *((None, group) for group in (*groups, "*"))]
        entries = [each for owner in owners for name in lineage(queue) for each in self._limits.get((name, *owner), ())]
        entries = [replace(each, total=None) if each.queue == "root" and is_queue(each) else each for each in entries]
        return [quota for entry in entries for quota in _quotas_of(entry, is_new)]
