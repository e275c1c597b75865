"""URL inputs: finds out what a server is, reads it, and with --follow polls it."""

from contextlib import closing

from logmine.errors import InputError
from logmine.inputs.arrivals import Arrivals, pause
from logmine.inputs.http import Fetch, HttpError
from logmine.inputs.visits import Poller, Visit
from logmine.schedulers.registry import SCHEDULERS, titles


def read_server(visit: Visit, interval: float) -> Arrivals:
    poll, reached = None, False
    with closing(visit.server):
        while True:
            try:
                poll = poll or (yield from _discover(visit))
                yield from poll()
                reached = True
            except InputError as error:
                hopeless = isinstance(error, HttpError) and error.status in (200, 401, 403, 404) and not reached
                if hopeless or not visit.follow:
                    raise
                visit.report.retrying(visit.server.name, error)
            if not visit.follow:
                return
            yield from pause(interval)


def _discover(visit: Visit) -> Fetch[Poller]:
    for scheduler in SCHEDULERS.values():
        if poll := scheduler.by_address(visit):
            visit.alive = scheduler.name
            return poll
    for scheduler in SCHEDULERS.values():
        if poll := (yield from scheduler.by_asking(visit)):
            visit.alive = scheduler.name
            return poll
    if not visit.path:
        tried = ", ".join(visit.tried)
        raise HttpError(f"{visit.server.name}: this is no server of {titles()}; none of {tried} is there", 404)
    return visit.download
