"""A log reader can give the parts of its rejections to a bundler, and build no event for each."""

from abc import ABC, abstractmethod
from typing import Any

from msgspec.structs import replace

from logmine.model.bundles import Bundle, Packed
from logmine.model.events import Event, Rejection, Source

BLANK = Rejection(id="", time=None, app_id=None, source=Source(""))
VALUES_OF_A_REJECTION = 9


class Bundler(ABC):
    def __init__(self, cluster: str | None) -> None:
        self._cluster = cluster

    def bundled(self, mixed: list[Any]) -> list[Event]:
        """Return the events, with each list of parts among them made into one bundle."""
        return [self._bundle(each) if type(each) is list else each for each in mixed if each]

    @abstractmethod
    def _bundle(self, parts: list[Any]) -> Bundle: ...


class Packer(Bundler):
    """Bundles rejections for another process, which builds them with `unpacked`.

    Each is a finding, its id, time and app, what it shares with its offer, and the four values of its source. Most
    findings repeat from round to round, so each crosses over only once.
    """

    def _bundle(self, parts: list[Any]) -> Packed:
        count = len(parts) // VALUES_OF_A_REJECTION
        return Packed(
            id="", time=None, app_id=None, cluster=self._cluster, source=BLANK.source, values=parts, count=count
        )


def unpacked(values: list[Any], cluster: str | None) -> list[Event]:
    return [
        replace(
            finding,
            id=identity,
            time=time,
            app_id=app,
            cluster=cluster,
            source=Source(name, line, writer, pid),
            app_candidates=candidates,
            app_candidates_complete=complete,
            offer_id=offer,
            agent_id=agent,
            hostname=host,
        )
        for finding, identity, time, app, (candidates, complete, offer, agent, host), name, line, writer, pid in zip(
            *[iter(values)] * VALUES_OF_A_REJECTION, strict=True
        )
    ]
