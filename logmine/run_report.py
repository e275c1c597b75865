"""What a run has to say beside its events: counts, warnings and unreadable records."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import cast

from msgspec import Struct, field

from logmine.model.bundles import Bundle
from logmine.model.events import UNREADABLE, Event, Notice, Rejection, Source, notice
from logmine.model.time import SECOND, clock, format_time
from logmine.model.words import without_logins

# Bad input comes in floods, and the first few of a kind tell the story.
WARNINGS_OF_A_KIND = 10


class Totals(Struct):
    lines: int = 0
    documents: int = 0
    log_records: int = 0
    offer_records: int = 0
    server_polls: int = 0
    cli_tables: int = 0
    found: dict[str, int] = field(default_factory=dict)
    written: dict[str, int] = field(default_factory=dict)
    truncated: int = 0
    unreadable: int = 0
    failed_inputs: int = 0
    # Those that held something of ours, and were read to their end.
    whole_inputs: int = 0
    newest: str | None = None

    def count(self, found: list[Event], written: list[Event]) -> None:
        by_type = _by_type(found)
        _add(self.found, by_type)
        _add(self.written, by_type if len(written) == len(found) else _by_type(written))
        self.truncated += len([event for event in written if type(event) is Rejection and event.truncated])
        if found:
            self.newest = found[-1].time or self.newest

    def add(self, other: "Totals") -> None:
        for name in self.__struct_fields__:
            value = getattr(other, name)
            if isinstance(value, dict):
                _add(getattr(self, name), value.items())
            elif isinstance(value, int):
                setattr(self, name, getattr(self, name) + value)
        self.newest = other.newest or self.newest


def _by_type(events: list[Event]) -> list[tuple[str, int]]:
    classes: list[type[Event]] = list(map(type, events))
    counts = []
    for each in dict.fromkeys(classes):
        is_bundle = issubclass(each, Bundle)
        count = (
            sum([cast("Bundle", one).count for one in events if type(one) is each])
            if is_bundle
            else classes.count(each)
        )
        counts.append((each.type, count))
    return counts


def _add(counts: dict[str, int], more: Iterable[tuple[str, int]]) -> None:
    for key, count in more:
        counts[key] = counts.get(key, 0) + count


class Health(Struct):
    """Of one input, by the wall clock."""

    read_at: float | None = None
    failing_since: float | None = None
    cause: str | None = None


class RunReport:
    """Collects the counts, and hands warnings and unreadable text to whoever wants them."""

    def __init__(
        self,
        on_warning: Callable[[str, str], object] = lambda kind, text: None,
        on_unreadable: Callable[[str], object] = lambda text: None,
    ) -> None:
        self.totals = Totals()
        self.health: defaultdict[str, Health] = defaultdict(Health)
        # The inputs that are a scheduler's own server, and have answered.
        self.servers: set[str] = set()
        self.failures: list[str] = []
        self.on_unreadable = on_unreadable
        # Of the document that is being read.
        self.notices: list[Event] = []
        self.on_warning = on_warning
        self._warned: Counter[str] = Counter()

    def warn(self, kind: str, text: str, most: int = WARNINGS_OF_A_KIND) -> None:
        self._warned[kind] += 1
        if self._warned[kind] <= most:
            last = self._warned[kind] == most > 1
            self.on_warning(kind, f"{text} (more of these are not shown)" if last else text)

    def warn_again(self) -> None:
        """Let a long run speak of kinds that it had fallen silent about."""
        self._warned.clear()

    def unreadable(self, source: Source, why: str, text: str | None = None) -> Notice:
        self.totals.unreadable += 1
        self.warn("unreadable", f"{source.where}: {why}")
        self.on_unreadable(f"# {source.where}: {why}\n" + (f"{text}\n" if text else ""))
        return notice(UNREADABLE, source, text or f"{source.line} {why}", message=why)

    def odd_entry(self, source: Source) -> Callable[[str], None]:
        said = "left out an entry of the JSON that has an unexpected shape"
        return lambda why: self.notices.append(self.unreadable(source, f"{said} ({why})"))

    def with_notices(self, events: list[Event]) -> list[Event]:
        notices, self.notices = self.notices, []
        return events + notices

    def fail(self, error: Exception) -> None:
        """An input failed, and the run goes on with the next."""
        self.totals.failed_inputs += 1
        self.failures = [*self.failures[: WARNINGS_OF_A_KIND - 1], without_logins(str(error))]
        self.on_warning("failure", str(error))

    def reached(self, name: str) -> None:
        self.health[name] = Health(time.time())

    def lost(self, name: str, cause: str) -> None:
        before = self.health[name]
        self.health[name] = Health(before.read_at, before.failing_since or time.time(), cause)

    def failing(self) -> dict[str, float]:
        """Since when, by input."""
        return {name: each.failing_since for name, each in self.health.copy().items() if each.failing_since}

    def failure_of(self, name: str) -> str:
        """Say since when an input fails, and why. One that has stopped is as old as its last read."""
        health = self.health[name]
        since = clock(format_time(int((health.read_at or health.failing_since or 0) * SECOND)))
        return without_logins(f"{name} has been failing since {since} ({health.cause})")

    def retrying(self, name: str, error: Exception) -> None:
        self.lost(name, str(error))
        self.warn(f"retry {name}", f"{error}; trying again", most=3)
