"""Marathon on Mesos: its log, its replies, its rules and its verdicts."""

import re
from collections.abc import Hashable, Iterator, Mapping
from datetime import tzinfo
from typing import TYPE_CHECKING, Any

from logmine.inputs.arrivals import Manners
from logmine.model.events import Definition, Event, Rejection, Source
from logmine.model.terms import OFFER_TERMS
from logmine.model.time import Instant, instant
from logmine.run_report import Report, Totals
from logmine.schedulers.base import LogFormat, LogReader, Memory, Scheduler, Setting
from logmine.schedulers.marathon import stored
from logmine.schedulers.shared.splicing import Splicer

if TYPE_CHECKING:
    from logmine.cluster.state import Retention
    from logmine.inputs.http import Fetch
    from logmine.inputs.visits import Poller, Visit
    from logmine.schedulers.shared.tracker import Tracker


_CLI_TABLE = re.compile(
    rb"[\s\xef\xbb\xbf]*+(?:HOSTNAME\s+ROLE\s+CONSTRAINTS|RESOURCE\s+REQUESTED\s+MATCHED|ID\s+SINCE\s+INSTANCES TO)"
)
_ADD_JSON = "this is the table of the dcos CLI, which leaves out the amounts; add --json to `dcos marathon debug`"


class Marathon(Scheduler):
    name, title = "marathon", "Marathon"
    terms = OFFER_TERMS
    reads = "Marathon's queue and definitions, Mesos's agent list"
    shows_hosts, shows_waits = "the Mesos master, Marathon's queue or log", "Marathon's log or queue"
    hosts_heading = "Hosts, as last seen"
    reply_start = r'"(?:queue|apps?|slaves)" ?: ?[\[{]'
    manners = Manners(
        r"/(?:master/)?(?:slaves|state|state\.json|state-summary|maintenance/schedule)$",
        {b"current leader": "Marathon has no leader at the moment; try again once one is elected"},
    )

    def objection(self, line: bytes) -> str | None:
        return _ADD_JSON if _CLI_TABLE.match(line) else None

    def read_document(self, document: Any, source: Source, memory: Memory, report: Report) -> list[Event] | None:
        from logmine.schedulers.marathon.api.documents import read_marathon

        return read_marathon(document, source, memory, report)

    def tracker(self, retention: "Retention") -> "Tracker":
        if retention.waits is None:
            from logmine.schedulers.marathon.why.history import HistoryTracker

            return HistoryTracker(retention)
        from logmine.schedulers.marathon.why.tracker import MarathonTracker

        return MarathonTracker(retention)

    def settings(self) -> Mapping[str, Setting]:
        from logmine.schedulers.marathon.settings import SETTINGS

        return SETTINGS

    def check(self, definition: Definition) -> None:
        from logmine.schedulers.marathon.api.apps import check_definition

        check_definition(definition)

    def by_address(self, visit: "Visit") -> "Poller | None":
        from logmine.schedulers.marathon.api.server import by_address

        return by_address(visit)

    def by_asking(self, visit: "Visit") -> "Fetch[Poller | None]":
        from logmine.schedulers.marathon.api.server import by_asking

        return by_asking(visit)

    def leaders(self, events: list[Event]) -> Iterator[tuple[Instant, str, str]]:
        # One rejection of each offer is enough.
        offers = {event.offer_id or event.time: event for event in events if type(event) is Rejection}
        for host, master, second in {
            (event.source.host, (event.offer_id or "").rpartition("-O")[0], event.time[:19])
            for event in offers.values()
            if event.cluster is None and event.time and event.scheduler == self.name
        }:
            names = {"Marathon hosts": host, "Mesos masters": master}
            yield from ((instant(f"{second}Z"), kind, name) for kind, name in names.items() if name)


class MarathonLogFormat(LogFormat):
    to_stored, from_stored = staticmethod(stored.to_stored), staticmethod(stored.from_stored)

    def reader(
        self, zone: str | tzinfo | None, report: Report, state: Any, splicer: Splicer | None = None
    ) -> LogReader:
        from logmine.schedulers.marathon.join.log import MarathonLog

        return MarathonLog(zone, report, state, splicer)

    def lasting_lines(self, text: str) -> str:
        from logmine.schedulers.marathon.join.skimming import lasting_lines

        return lasting_lines(text)

    def only_speaker(self, text: str) -> Hashable:
        from logmine.schedulers.marathon.join.skimming import only_speaker

        return only_speaker(text)

    def why_no_events(self, totals: Totals) -> str:
        if not totals.log_records:
            return "no Marathon lines were seen; is this the right log, or the right unit for journalctl -u?"
        if totals.offer_records:
            return "Marathon handled offers and logged no rejection (0.9.0 and 0.9.1 log none for a shortage)"
        guess = "a standby master, or an idle one? Try the leader's log"
        return f"Marathon's lines are here, but none about offers: {guess}"
