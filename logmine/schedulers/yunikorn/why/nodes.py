"""YuniKorn's nodes and queues, and how the matcher takes them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.events import Capacity, Extent, Notice
from logmine.model.hosts import Host, NodeResources
from logmine.model.time import Instant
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


class KnownNodes:
    """The latest of each node, queue and limit."""

    def __init__(self) -> None:
        self._entries: dict[_Key, Capacity] = {}

    def add(self, event: Capacity) -> None:
        key = _key(event)
        known = self._entries.get(key)
        if not (known and event.time and event.at < known.at):
            self._entries[key] = event

    def take_listing(self, listing: Notice, extent: Extent) -> None:
        """Drop what a dump lacks, or the nodes that a new list of them from the same input lacks."""

        def is_gone(entry: Capacity) -> bool:
            if entry.source.snapshot == listing.source.snapshot:
                return False
            if extent.is_dated:
                return extent.scope is None and entry.at <= listing.at
            return bool(entry.hostname and extent.hosts) and entry.source.input == listing.source.input

        self._entries = {key: entry for key, entry in self._entries.items() if not is_gone(entry)}

    def forget(self, before: Instant) -> None:
        """Drop the nodes that were removed before this time."""
        entries = self._entries.items()
        self._entries = {key: each for key, each in entries if each.total or not each.hostname or each.at >= before}

    def of_partition(self, partition: str | None = None) -> list[Capacity]:
        """Return those of one partition, or all."""
        entries = self._entries.values()
        chosen = (each for each in entries if None in (each.partition, partition) or each.partition == partition)
        return sorted(chosen, key=lambda each: (natural(each.hostname), each.queue or ""))


def host_of(node: Capacity) -> Host:
    hard_failures = frozenset({reason.MAINTENANCE} if node.schedulable is False else ())
    room = NodeResources({"*": {name: max(free, 0.0) for name, free in (node.free or {}).items()}})
    total = NodeResources({"*": node.total or {}})
    return Host(node.hostname, room, node.at, hard_failures=hard_failures, unchecked=ANY_NODE.unchecked, total=total)


def is_queue(entry: Capacity) -> bool:
    return bool(entry.queue) and not (entry.user or entry.group)


def _quotas_of(entry: Capacity, is_new: bool) -> Iterator[Quota]:
    """Yield the quotas of a queue, a user or a group: on resources, and on running applications."""
    queue = f"queue {entry.queue}"
    owner = f"user {entry.user}" if entry.user else entry.group and f"group {entry.group}"
    name = f"the limit of {owner} in {queue}" if owner else f"the maximum of {queue}"
    if entry.total:
        why = reason.QUEUE_QUOTA
        if entry.user:
            why = reason.USER_QUOTA
        elif entry.group:
            why = reason.GROUP_QUOTA
        key = "limits.maxresources.{}" if owner else "resources.max.{}"
        yield Quota(name, why, entry.free or {}, entry.total, key=key, file="queues.yaml")
    most = entry.max_running_apps
    if is_new and most and (entry.running_apps or 0) >= most:
        name = f"the limit on running applications of {f'{owner} in {queue}' if owner else queue}"
        key = "limits.maxapplications" if owner else "maxapplications"
        yield Quota(name, reason.APPLICATION_LIMIT, None, {"applications": most}, key=key, file="queues.yaml")


class Partition:
    """The nodes, queues and limits of one partition, which are all that an application in it can use."""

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
        """Return whether it is known to have no nodes. The root queue's maximum is their sum."""
        return not self.nodes and "root" in self.queues and not self.queues["root"].total

    def quotas(self, queue: str, user: str | None, groups: Sequence[str], is_new: bool) -> list[Quota]:
        """Return the quotas that apply in a queue, leaf first. An app that `is_new` is not yet counted as running."""
        owners: list[tuple[str | None, str | None]] = [(None, None)]
        if user:
            owners.append((user, None))
        owners += [(None, group) for group in (*groups, "*")]
        entries = [each for owner in owners for name in lineage(queue) for each in self._limits.get((name, *owner), ())]
        entries = [replace(each, total=None) if each.queue == "root" and is_queue(each) else each for each in entries]
        return [quota for entry in entries for quota in _quotas_of(entry, is_new)]
