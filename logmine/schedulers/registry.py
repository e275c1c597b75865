"""The one place that names the schedulers to the shared code."""

from logmine.model.words import listed
from logmine.schedulers.base import LogFormat, Scheduler
from logmine.schedulers.kubernetes import Kubernetes
from logmine.schedulers.marathon import Marathon, MarathonLogFormat
from logmine.schedulers.yunikorn import Yunikorn

SCHEDULERS: dict[str, Scheduler] = {}
LOG_FORMAT: LogFormat = MarathonLogFormat()


def register(scheduler: Scheduler) -> None:
    SCHEDULERS[scheduler.name] = scheduler


def titles() -> str:
    return listed([each.title for each in SCHEDULERS.values()], word="or")


register(Marathon())
register(Yunikorn())
register(Kubernetes())
