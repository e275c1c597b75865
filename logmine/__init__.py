"""Turn what Marathon, YuniKorn and Kubernetes say into events, and explain why an app is stuck."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from logmine.errors import InputError, LogmineError, SettingError
from logmine.library import LogmineWarning, capacity, explain, fit, parse, report
from logmine.model.events import (
    Backoff,
    Capacity,
    Definition,
    Dequeued,
    Event,
    FunnelStep,
    Heartbeat,
    Placed,
    Queued,
    Rejection,
)
from logmine.model.needs import Constraint, Needs, Shortfall

if TYPE_CHECKING:
    from logmine.model.diagnosis import (
        Agent,
        AppDiagnosis,
        Blocker,
        Bucket,
        Cause,
        Change,
        Diagnosis,
        Fix,
        QueueWaits,
        Step,
        Wait,
        WaitStats,
    )
    from logmine.model.plans import AppFit, ClusterRoom, Fit, Headroom
    from logmine.model.waits import WaitReport

__version__ = "1.3.0"
__all__ = [
    "Agent",
    "AppDiagnosis",
    "AppFit",
    "Backoff",
    "Blocker",
    "Bucket",
    "Capacity",
    "Cause",
    "Change",
    "ClusterRoom",
    "Constraint",
    "Definition",
    "Dequeued",
    "Diagnosis",
    "Event",
    "Fit",
    "Fix",
    "FunnelStep",
    "Headroom",
    "Heartbeat",
    "InputError",
    "LogmineError",
    "LogmineWarning",
    "Needs",
    "Placed",
    "QueueWaits",
    "Queued",
    "Rejection",
    "SettingError",
    "Shortfall",
    "Step",
    "Wait",
    "WaitReport",
    "WaitStats",
    "capacity",
    "explain",
    "fit",
    "parse",
    "report",
]


def __getattr__(name: str) -> Any:
    """Load the answers' classes on first use, since writing events needs none of them."""
    for module in ("logmine.model.diagnosis", "logmine.model.plans", "logmine.model.waits") if name in __all__ else ():
        if found := getattr(import_module(module), name, None):
            return found
    raise AttributeError(f"module 'logmine' has no attribute {name!r}")
