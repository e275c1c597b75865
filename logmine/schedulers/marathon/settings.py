"""The keys of `fit --set` that are Marathon's."""

from logmine.model.words import members
from logmine.placement.request import Release
from logmine.schedulers.base import Setting


def _roles(text: str) -> tuple[str, ...]:
    roles = members(text)
    if not roles:
        raise ValueError(text)
    return tuple(roles)


def _release(text: str) -> Release:
    release = tuple(map(int, text.removeprefix("v").split(".")))
    if not (0, 7) <= release < (1, 12):
        raise ValueError(text)
    return release


SETTINGS = {
    "roles": Setting("roles between commas, such as '*,edge'", _roles),
    "role": Setting("the role in which Marathon gets offers, or *", lambda text: _roles(text)[0]),
    "region": Setting("the region of the Mesos master", lambda text: _roles(text)[0]),
    "release": Setting("a Marathon release from 0.7 to 1.11, such as 1.10.26", _release),
}
