"""Apache YuniKorn: its replies, its event records and its verdicts."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from logmine.model.events import Event, Source
from logmine.run_report import Report
from logmine.schedulers.base import Memory, Scheduler, Setting

if TYPE_CHECKING:
    from logmine.cluster.state import Retention
    from logmine.inputs.http import Fetch
    from logmine.inputs.visits import Poller, Visit
    from logmine.schedulers.shared.tracker import Tracker


def _queue(text: str) -> str:
    if not text:
        raise ValueError(text)
    return text if text.partition(".")[0] == "root" else f"root.{text}"


class Yunikorn(Scheduler):
    name, title = "yunikorn", "YuniKorn"
    reads = "YuniKorn's replies"
    shows_hosts, shows_waits = "YuniKorn's nodes", "YuniKorn's applications"
    reply_start = r'"[tT]imestamp" ?: ?\d+,(?:\n| ?"[pP]artitions")|"(?:InstanceUUID|applicationID|nodeID)"'

    def read_document(self, document: Any, source: Source, memory: Memory, report: Report) -> list[Event] | None:
        from logmine.schedulers.yunikorn.documents import read_yunikorn

        return read_yunikorn(document, source, memory, report)

    def tracker(self, retention: "Retention") -> "Tracker":
        from logmine.schedulers.yunikorn.why.tracker import YunikornTracker

        return YunikornTracker(retention)

    def settings(self) -> Mapping[str, Setting]:
        return {"queue": Setting("a YuniKorn queue, such as root.batch", _queue)}

    def by_address(self, visit: "Visit") -> "Poller | None":
        from logmine.schedulers.yunikorn.server import by_address

        return by_address(visit)

    def by_asking(self, visit: "Visit") -> "Fetch[Poller | None]":
        from logmine.schedulers.yunikorn.server import by_asking

        return by_asking(visit)
