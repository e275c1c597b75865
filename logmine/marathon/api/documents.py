"""Tells the replies of Marathon and Mesos apart by their keys."""

from typing import Any

from logmine.events import Event, Source
from logmine.marathon.api.agents import is_agent_list, read_agents
from logmine.marathon.api.apps import is_definition, read_definitions
from logmine.marathon.api.queue import is_queue, read_queue
from logmine.marathon.api.state import QueueState
from logmine.support.report import Report


def read_marathon(document: Any, source: Source, state: QueueState, report: Report) -> list[Event] | None:
    """None if the document is not theirs. Raises msgspec.ValidationError if it has the wrong shape as a whole."""
    if is_queue(document):
        return read_queue(document, source, state, report)
    if is_agent_list(document):
        return read_agents(document, source, state, report)
    return read_definitions(document, source, report) if is_definition(document) else None
