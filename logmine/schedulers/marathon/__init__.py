"""Marathon on Mesos: its log, its replies, its rules and its verdicts."""

import re
from collections.abc import Iterator, Mapping
from datetime import tzinfo
from typing import TYPE_CHECKING, Any

from logmine.inputs.items import HttpQuirks
from logmine.model.events import Definition, Event, Rejection, Source
from logmine.model.terms import OFFER_TERMS
from logmine.model.time import Instant, instant
from logmine.run_report import RunReport, Totals
from logmine.schedulers.base import LogFormat, LogReader, ReaderState, Scheduler, Setting, Thinned
from logmine.schedulers.marathon import stored
from logmine.schedulers.shared.bundling import Bundler

if TYPE_CHECKING:
    from logmine.cluster.state import Retention
    from logmine.inputs.http import Fetch
    from logmine.inputs.sessions import Poller, ServerSession
    from logmine.schedulers.shared.state import SchedulerState


_CLI_TABLE = re.compile(
    rb"[\s\xef\xbb\xbf]*+(?:HOSTNAME\s+ROLE\s+CONSTRAINTS|RESOURCE\s+REQUESTED\s+MATCHED|ID\s+SINCE\s+INSTANCES TO)"
)
_ADD_JSON = "this is the table of the dcos CLI, which leaves out the amounts; add --json to `dcos marathon debug`"


class Marathon(Scheduler):
    name = "marathon"
    title = "Marathon"
    terms = OFFER_TERMS
    reads = "Marathon's queue and definitions, Mesos's agent list"
    shows_hosts = "the Mesos master, Marathon's queue or log"
    shows_waits = "Marathon's log or queue"
    hosts_heading = "Hosts, as last seen"
    reply_start = r'"(?:queue|apps?|slaves)" ?: ?[\[{]'
    http_quirks = HttpQuirks(
        r"/(?:master/)?(?:slaves|state|state\.json|state-summary|maintenance/schedule)$",
        {b"current leader": "Marathon has no leader at the moment; try again once one is elected"},
    )

    def unsupported_format_hint(self, line: bytes) -> str | None:
        return _ADD_JSON if _CLI_TABLE.match(line) else None

    def read_document(
        self, document: Any, source: Source, reader_state: ReaderState, report: RunReport
    ) -> list[Event] | None:
        from logmine.schedulers.marathon.api.documents import read_marathon

        return read_marathon(document, source, reader_state, report)

    def group_of(self, app_id: str) -> str:
        return app_id.rpartition("/")[0] or "/"

    def new_state(self, retention: "Retention") -> "SchedulerState":
        if retention.waits is None:
            from logmine.schedulers.marathon.why.history import MarathonHistoryState

            return MarathonHistoryState(retention)
        from logmine.schedulers.marathon.why.state import MarathonState

        return MarathonState(retention)

    def settings(self) -> Mapping[str, Setting]:
        from logmine.schedulers.marathon.settings import SETTINGS

        return SETTINGS

    def check(self, definition: Definition) -> None:
        from logmine.schedulers.marathon.api.apps import check_definition

        check_definition(definition)

    def poller_for_url(self, session: "ServerSession") -> "Poller | None":
        from logmine.schedulers.marathon.api.server import poller_for_url

        return poller_for_url(session)

    def probe_server(self, session: "ServerSession") -> "Fetch[Poller | None]":
        from logmine.schedulers.marathon.api.server import probe_server

        return probe_server(session)

    def leaders(self, events: list[Event]) -> Iterator[tuple[Instant, str, str]]:
        offers = dict.fromkeys(
            [
                (event.source.host, event.offer_id, event.time)
                for event in events
                if type(event) is Rejection and event.cluster is None and event.scheduler == self.name
            ]
        )
        for host, master, second in dict.fromkeys(
            [(host, (offer or "").rpartition("-O")[0], time[:19]) for host, offer, time in offers if time]
        ):
            names = {"Marathon hosts": host, "Mesos masters": master}
            yield from ((instant(f"{second}Z"), kind, name) for kind, name in names.items() if name)


class MarathonLogFormat(LogFormat):
    to_stored = staticmethod(stored.to_stored)
    from_stored = staticmethod(stored.from_stored)

    def reader(
        self, zone: str | tzinfo | None, report: RunReport, state: Any, bundler: Bundler | None = None
    ) -> LogReader:
        from logmine.schedulers.marathon.join.log import MarathonLog

        return MarathonLog(zone, report, state, bundler)

    def stateful_lines(self, text: str) -> str:
        from logmine.schedulers.marathon.join.skimming import stateful_lines

        return stateful_lines(text)

    def thinned(self, lines: bytes) -> Thinned:
        from logmine.schedulers.marathon.join.skimming import thinned

        return thinned(lines)

    def why_no_events(self, totals: Totals) -> str:
        if not totals.log_records:
            return "no Marathon lines were seen; is this the right log, or the right unit for journalctl -u?"
        if totals.offer_records:
            return "Marathon handled offers and logged no rejection (0.9.0 and 0.9.1 log none for a shortage)"
        guess = "a standby master, or an idle one? Try the leader's log"
        return f"Marathon's lines are here, but none about offers: {guess}"
