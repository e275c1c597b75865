"""An app as the matcher takes it: what it asks for, and the filters that judge it."""

from typing import Any, ClassVar

from logmine.placement.default_filters import DEFAULT_FILTERS
from logmine.placement.failures import NodeFailure
from logmine.placement.filters import Filter
from logmine.placement.request import (
    UNNAMED_CONSTRAINT,
    Columns,
    Counts,
    Edit,
    Placement,
    Quota,
    Release,
    Request,
    Restart,
    Rollout,
    Severity,
    T,
    swapped,
)

__all__ = [
    "UNNAMED_CONSTRAINT",
    "App",
    "Columns",
    "Counts",
    "Edit",
    "NodeFailure",
    "Placement",
    "Quota",
    "Release",
    "Restart",
    "Rollout",
    "Severity",
    "T",
    "swapped",
]


class App(Request, frozen=True, kw_only=True):
    # In the order in which the scheduler runs them. A scheduler's own subclass has its own list.
    filters: ClassVar[tuple[Filter[Any], ...]] = DEFAULT_FILTERS
