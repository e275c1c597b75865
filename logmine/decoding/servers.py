"""URL inputs: finds out what a server is, reads it, and with --follow polls it."""

from contextlib import closing

from logmine.errors import InputError
from logmine.inputs.http import Fetch, HttpError
from logmine.inputs.items import InputItems, pause
from logmine.inputs.sessions import Poller, ServerSession
from logmine.schedulers.registry import SCHEDULERS, titles


def read_server(session: ServerSession, interval: float) -> InputItems:
    poll, reached = None, False
    with closing(session.server):
        while True:
            try:
                poll = poll or (yield from _discover(session))
                yield from poll()
                reached = True
            except InputError as error:
                hopeless = isinstance(error, HttpError) and error.status in (200, 401, 403, 404) and not reached
                if hopeless or not session.follow:
                    raise
                session.report.retrying(session.server.name, error)
            if not session.follow:
                return
            yield from pause(interval)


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
