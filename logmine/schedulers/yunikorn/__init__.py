"""Apache YuniKorn: its replies, its event records and its verdicts."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from logmine.model.events import Event, Source
from logmine.run_report import RunReport
from logmine.schedulers.base import ReaderState, Scheduler, Setting

if TYPE_CHECKING:
    from logmine.cluster.state import Retention
    from logmine.inputs.http import Fetch
    from logmine.inputs.sessions import Poller, ServerSession
    from logmine.schedulers.shared.state import SchedulerState


def _queue(text: str) -> str:
    if not text:
        raise ValueError(text)
    return text if text.partition(".")[0] == "root" else f"root.{text}"


class Yunikorn(Scheduler):
    name = "yunikorn"
    title = "YuniKorn"
    reads = "YuniKorn's replies"
    shows_hosts = "YuniKorn's nodes"
    shows_waits = "YuniKorn's applications"
    reply_start = r'"[tT]imestamp" ?: ?\d+,(?:\n| ?"[pP]artitions")|"(?:InstanceUUID|applicationID|nodeID)"'

    def read_document(
        self, document: Any, source: Source, reader_state: ReaderState, report: RunReport
    ) -> list[Event] | None:
        from logmine.schedulers.yunikorn.documents import read_yunikorn

        return read_yunikorn(document, source, reader_state, report)

    def new_state(self, retention: "Retention") -> "SchedulerState":
        from logmine.schedulers.yunikorn.why.state import YunikornState

        return YunikornState(retention)

    def settings(self) -> Mapping[str, Setting]:
        return {"queue": Setting("a YuniKorn queue, such as root.batch", _queue)}

    def poller_for_url(self, session: "ServerSession") -> "Poller | None":
        from logmine.schedulers.yunikorn.server import poller_for_url

        return poller_for_url(session)

    def probe_server(self, session: "ServerSession") -> "Fetch[Poller | None]":
        from logmine.schedulers.yunikorn.server import probe_server

        return probe_server(session)
