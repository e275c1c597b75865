"""Cached values for a list of nodes. A search tries many variants of one app, so each is worked out only once."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Self

from msgspec.structs import replace

from logmine.model.hosts import Host, NodeResources
from logmine.placement.request import Request, T
from logmine.placement.rules import Outcome, Rule


class NodeColumns:
    """A column is a list with one value for each host."""

    def __init__(self, hosts: Sequence[Host]) -> None:
        self.hosts = hosts
        # What stays the same as instances are placed, and what does not.
        self._static: dict[object, Any] = {}
        self._usage: dict[object, Any] = {}
        # The columns that these were made from by `with_rooms`, and the hosts that differ from there.
        self._origin: tuple[NodeColumns, set[int]] | None = None
        # The columns that these were made from by `with_more`.
        self._prefix: NodeColumns | None = None

    def with_rooms(self, rooms: Mapping[int, NodeResources]) -> Self:
        """Return a copy in which some hosts have other free resources. It reuses this cache."""
        hosts = list(self.hosts)
        for index, room in rooms.items():
            hosts[index] = replace(hosts[index], room=room)
        origin, indices = self._origin or (self, set())
        changed = type(self)(hosts)
        changed._static, changed._origin = self._static, (origin, indices | rooms.keys())
        return changed

    def with_more(self, hosts: Sequence[Host]) -> Self:
        """Return a copy with more hosts at the end. It reuses this cache."""
        larger = type(self)([*self.hosts, *hosts])
        larger._prefix = self
        return larger

    def succeeded_by(self, hosts: Sequence[Host]) -> Self:
        """Return the columns for the same hosts, some with other free resources, and any more after them."""
        # Otherwise each would keep all those before it in memory.
        self._prefix = self._origin = None
        pairs = enumerate(zip(self.hosts, hosts, strict=False))
        rooms = {index: new.room for index, (old, new) in pairs if old.room is not new.room}
        return self.with_rooms(rooms).with_more(hosts[len(self.hosts) :])

    def column(self, key: Hashable, of_host: Callable[[Host], T]) -> list[T]:
        """Return a column whose values stay the same as instances are placed."""
        column: list[T] | None = self._static.get(key)
        if column is None:
            first = self._prefix.column(key, of_host) if self._prefix else []
            column = self._static[key] = [*first, *map(of_host, self.hosts[len(first) :])]
        return column

    def usage_column(self, key: Hashable, of_host: Callable[[Host], T]) -> list[T]:
        """Return a column whose values depend on what runs on each host."""
        column: list[T] | None = self._usage.get(key)
        if column is not None:
            return column
        if self._origin:
            origin, changed = self._origin
            column = list(origin.usage_column(key, of_host))
            for index in changed:
                column[index] = of_host(self.hosts[index])
        else:
            first = self._prefix.usage_column(key, of_host) if self._prefix else []
            column = [*first, *map(of_host, self.hosts[len(first) :])]
        self._usage[key] = column
        return column

    def index_of(self) -> Mapping[str | None, int]:
        if "index" not in self._static:
            self._static["index"] = {host.name: index for index, host in enumerate(self.hosts)}
        found: dict[str | None, int] = self._static["index"]
        return found

    def free(self, app: Request, resource: str) -> list[float]:
        return self.usage_column(("free", resource, app.free_cache_key()), lambda host: app.free(host, resource))

    def outcomes(self, rule: Rule) -> list[Outcome]:
        return self.column(rule, rule.check)

    def capacities(self, rule: Rule) -> list[float]:
        return self.usage_column(rule, rule.capacity)

    def domains(self, app: Request, field: str) -> list[str]:
        """Return each host's key in `app.spread[field]`."""
        key = "domains", field, app.release
        if key not in self._static:
            first = self._prefix.domains(app, field) if self._prefix else []
            rest = enumerate(self.hosts[len(first) :], len(first))
            self._static[key] = [*first, *(app.domain_of(host, index, field) for index, host in rest)]
        column: list[str] = self._static[key]
        return column
