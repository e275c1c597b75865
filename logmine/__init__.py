"""Turn Marathon's logs and YuniKorn's replies into events, and explain why an app is stuck."""

from logmine.errors import InputError, LogmineError, SettingError
from logmine.events import Backoff, Capacity, Dequeued, Event, Heartbeat, Placed, Queued, Rejection
from logmine.library import LogmineWarning, explain, parse

__version__ = "1.1.0"
__all__ = [
    "Backoff",
    "Capacity",
    "Dequeued",
    "Event",
    "Heartbeat",
    "InputError",
    "LogmineError",
    "LogmineWarning",
    "Placed",
    "Queued",
    "Rejection",
    "SettingError",
    "explain",
    "parse",
]
