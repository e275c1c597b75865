"""YuniKorn's nodes and queues, and how the matcher takes them."""

from logmine.model import reasons as reason
from logmine.model.events import Capacity
from logmine.model.hosts import Host, Room
from logmine.model.time import NEVER, Instant
from logmine.model.words import natural
from logmine.placement.app import Quota

# Where the input has no nodes: all of them, of which nothing is known.
ANY_NODE = Host(None, Room({"*": {}}, whole=False), unchecked=frozenset({reason.CONSTRAINT}), is_all_hosts=True)


class KnownNodes:
    def __init__(self) -> None:
        # The latest of each node and queue. Dumps of one instant may be of different clusters, so each is kept.
        self._latest: dict[tuple[str | None, str | None, str | None], dict[str, Capacity]] = {}

    def add(self, event: Capacity) -> None:
        tied = self._latest.setdefault((event.hostname, None if event.hostname else event.partition, event.queue), {})
        newest = max((each.at for each in tied.values()), default=NEVER)
        if event.time is None or event.at > newest:
            tied.clear()
        if event.time is None or event.at >= newest:
            tied[event.source.input] = event

    def forget(self, before: Instant) -> None:
        """Nodes that were removed."""
        self._latest = {
            key: tied
            for key, tied in self._latest.items()
            if any(c.total or not key[0] or (c.at or before) >= before for c in tied.values())
        }

    def seen_from(self, name: str | None = None, partition: str | None = None) -> list[Capacity]:
        """What an input holds itself, and what others add that is later."""
        own = max((tied[name].at for tied in self._latest.values() if name in tied and name), default=NEVER)
        chosen = (tied.get(name or "") or next(reversed(tied.values())) for tied in self._latest.values())
        return sorted(
            (
                each
                for each in chosen
                if (each.source.input == name or not each.time or each.at != own)
                and (None in (each.partition, partition) or each.partition == partition)
            ),
            key=lambda each: (natural(each.hostname), each.queue or ""),
        )


def host_of(node: Capacity) -> Host:
    barred = frozenset({reason.MAINTENANCE} if node.schedulable is False else ())
    room = Room({"*": {name: max(free, 0.0) for name, free in (node.free or {}).items()}})
    return Host(
        node.hostname,
        room,
        node.at,
        barred=barred,
        unchecked=frozenset({reason.CONSTRAINT}),
        total=Room({"*": node.total or {}}),
    )


def chain_of(leaf: str | None, capacities: list[Capacity]) -> list[Capacity]:
    """A queue and its ancestors, leaf first."""
    chain = [each for each in capacities if each.queue and f"{leaf}.".startswith(f"{each.queue}.")]
    return sorted(chain, key=lambda queue: -len(queue.queue or ""))


def quota_of(queue: Capacity) -> Quota:
    """The root's limit is the size of the cluster, which no setting raises."""
    name = f"the maximum of queue {queue.queue}"
    return Quota(name, reason.QUEUE_QUOTA, queue.free or {}, queue.total, raisable="." in (queue.queue or ""))


def is_at_its_limit(queue: Capacity) -> bool:
    return bool(queue.max_running_apps) and (queue.running_apps or 0) >= (queue.max_running_apps or 0)


def limit_of(queue: Capacity) -> Quota:
    return Quota(f"the limit on running applications of queue {queue.queue}", reason.APPLICATION_LIMIT, None)
