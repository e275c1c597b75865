"""URL inputs: finds out what a server is, reads it, and with --follow polls it."""

import math
import time
from contextlib import closing

from logmine.errors import InputError
from logmine.inputs.http import Fetch, HttpError
from logmine.inputs.items import InputItems, pause
from logmine.inputs.sessions import Poller, ServerSession
from logmine.schedulers.registry import SCHEDULERS, titles

_LEAST_PATIENCE_SECONDS = 5.0


def read_server(session: ServerSession, interval: float) -> InputItems:
    poll, reached, patience = None, False, math.inf
    with closing(session.server):
        while True:
            try:
                poll = poll or (yield from _discover(session))
                started = time.monotonic()
                yield from _watched(poll(), session, patience)
                reached, patience = True, max(_LEAST_PATIENCE_SECONDS, 3 * min(time.monotonic() - started, patience))
            except InputError as error:
                hopeless = isinstance(error, HttpError) and error.status in (200, 401, 403, 404) and not reached
                if hopeless or not session.follow:
                    raise
                session.report.retrying(session.server.name, error)
            if not session.follow:
                return
            yield from pause(interval)


def _watched(items: InputItems, session: ServerSession, patience: float) -> InputItems:
    """Yield a poll's items. A server that takes far longer than it did is noted as failing, and still waited for."""
    late_at, name = time.monotonic() + patience, session.server.name
    with closing(items):
        for item in items:
            if item is None and time.monotonic() > late_at and not session.report.health[name].failing_since:
                session.report.lost(name, "it does not answer")
            yield item


def _discover(session: ServerSession) -> Fetch[Poller]:
    for scheduler in SCHEDULERS.values():
        if poll := scheduler.poller_for_url(session):
            session.alive = scheduler.name
            return poll
    for scheduler in SCHEDULERS.values():
        if poll := (yield from scheduler.probe_server(session)):
            session.alive = scheduler.name
            return poll
    if not session.path:
        tried = ", ".join(session.tried)
        raise HttpError(f"{session.server.name}: this is no server of {titles()}; none of {tried} is there", 404)
    return session.download
