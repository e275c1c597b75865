"""Cached values for a list of nodes. A search tries many variants of one app, so each is worked out only once."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, Self

from msgspec.structs import replace

from logmine.model.hosts import Host, NodeResources
from logmine.placement.pod_index import PodIndex, TagsOf
from logmine.placement.request import Request, T
from logmine.placement.rules import Outcome, Rule


class NodeColumns:
    """A column is a list with one value for each host. Where hosts differ or change, only their values are redone.

    The `with_` methods return a copy that reads this cache. `take` and `append` change the hosts in place, so they
    are for columns of which no copy is in use.
    """

    def __init__(self, hosts: Iterable[Host]) -> None:
        self.hosts = list(hosts)
        # The columns that these are a copy of.
        self._origin: Self | None = None
        # The hosts that have changed, in order, and those of them that differ from the origin's in more than room.
        self._changes: list[int] = []
        self._replaced: Sequence[int] = ()
        # What stays the same as instances are placed.
        self._static: dict[object, Any] = {}
        # What does not, each with the number of changes that it has seen.
        self._usage: dict[object, tuple[list[Any], int]] = {}
        self._pod_indexes: dict[object, PodIndex] = {}

    def with_rooms(self, rooms: Mapping[int, NodeResources]) -> Self:
        """Return a copy in which some hosts have other free resources."""
        changed = type(self)(self.hosts)
        for index, room in rooms.items():
            changed.hosts[index] = replace(self.hosts[index], room=room)
        changed._static, changed._origin, changed._changes = self._static, self, list(rooms)
        if self._origin and self._origin._static is self._static:
            # A rollout makes a copy for each step, and those must not form a chain.
            changed._origin, changed._changes = self._origin, list({*self._changes, *rooms})
        return changed

    def with_hosts(self, hosts: Mapping[int, Host]) -> Self:
        """Return a copy in which other hosts of the same names take the places of some."""
        changed = type(self)(self.hosts)
        for index, host in hosts.items():
            changed.hosts[index] = host
        changed._origin, changed._changes, changed._replaced = self, list(hosts), list(hosts)
        return changed

    def with_more(self, hosts: Sequence[Host]) -> Self:
        """Return a copy with more hosts at the end."""
        larger = self.with_hosts({})
        larger.hosts += hosts
        return larger

    def take(self, index: int, room: NodeResources) -> None:
        """Give a host the room that is left once more instances run there."""
        host = self.hosts[index]
        self.hosts[index] = replace(host, room=room)
        self._changes.append(index)
        for pods in self._pod_indexes.values():
            pods.add(index, room, before=host.room)

    def append(self, host: Host) -> None:
        for pods in self._pod_indexes.values():
            pods.add(len(self.hosts), host.room)
        self.hosts.append(host)

    def column(self, key: Hashable, of_host: Callable[[Host], T]) -> list[T]:
        """Return a column whose values stay the same as instances are placed."""
        column: list[T] | None = self._static.get(key)
        if column is None:
            column = self._static[key] = list(self._origin.column(key, of_host)) if self._origin else []
            for index in self._replaced:
                column[index] = of_host(self.hosts[index])
        if len(column) < len(self.hosts):
            column += map(of_host, self.hosts[len(column) :])
        return column

    def usage_column(self, key: Hashable, of_host: Callable[[Host], T]) -> list[T]:
        """Return a column whose values depend on what runs on each host."""
        known = self._usage.get(key)
        if known is None:
            known = self._usage[key] = list(self._origin.usage_column(key, of_host)) if self._origin else [], 0
        column, seen = known
        if seen < len(self._changes):
            for index in set(self._changes[seen:]):
                if index < len(column):
                    column[index] = of_host(self.hosts[index])
            self._usage[key] = column, len(self._changes)
        if len(column) < len(self.hosts):
            column += map(of_host, self.hosts[len(column) :])
        return column

    def pod_index(self, key: Hashable, tags_of: TagsOf) -> PodIndex:
        """Return the pods of all hosts by their tags."""
        pods = self._pod_indexes.get(key)
        if pods is None:
            known = self._origin.hosts if self._origin else ()
            parent = self._origin.pod_index(key, tags_of) if self._origin else None
            changed = {at for at in self._changes if at < len(known) and self.hosts[at].room is not known[at].room}
            pods = self._pod_indexes[key] = PodIndex(tags_of, parent, changed)
            for index in (*changed, *range(len(known), len(self.hosts))):
                pods.add(index, self.hosts[index].room)
        return pods

    def index_of(self) -> Mapping[str | None, int]:
        key = "index", len(self.hosts)
        if key not in self._static:
            self._static[key] = {host.name: index for index, host in enumerate(self.hosts)}
        found: dict[str | None, int] = self._static[key]
        return found

    def free(self, app: Request, resource: str) -> list[float]:
        return self.usage_column(("free", resource, app.free_cache_key()), lambda host: app.free(host, resource))

    def outcomes(self, rule: Rule) -> list[Outcome]:
        return rule.outcomes(self)

    def domains(self, app: Request, field: str) -> list[str]:
        """Return each host's key in `app.spread[field]`."""
        key = "domains", field, app.release
        if key not in self._static:
            self._static[key] = list(self._origin.domains(app, field)) if self._origin else []
        column: list[str] = self._static[key]
        for index in range(len(column), len(self.hosts)):
            column.append(app.domain_of(self.hosts[index], index, field))
        return column
