"""The kubectl contexts through which a cluster was read."""

import shlex
from collections.abc import Collection, Iterable

from logmine.model.events import Capacity, Event

_LIVE = "kube://"


class Contexts:
    """Remembers the context of each workload and node, so that a printed command goes to the same cluster."""

    def __init__(self) -> None:
        self._of_object: dict[str | None, str] = {}
        self._all: set[str] = set()

    def add(self, event: Event) -> None:
        if event.source.input.startswith(_LIVE):
            context = event.source.input.removeprefix(_LIVE)
            name = event.hostname if isinstance(event, Capacity) else event.app_id
            # The choice between two must not depend on the order of the inputs.
            self._of_object[name] = min(context, self._of_object.get(name, context))
            self._all.add(context)

    def keep_only(self, names: Collection[str | None]) -> None:
        self._of_object = {name: context for name, context in self._of_object.items() if name in names}

    def flag(self, names: Iterable[str | None]) -> str | None:
        """Return the option to append for these objects.

        It is empty for a dump or in a pod, and None if no one context has all.
        """
        contexts = {self._of_object.get(name, "") for name in names} or self._all
        if len(contexts) > 1:
            return None
        context = next(iter(contexts), "")
        return f" --context {shlex.quote(context)}" if context else ""
