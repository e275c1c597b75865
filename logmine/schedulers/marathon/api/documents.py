"""Tells the replies of Marathon and Mesos apart by their keys."""

from typing import Any

from logmine.model.events import Event, Source
from logmine.run_report import RunReport
from logmine.schedulers.base import ReaderState, load_state
from logmine.schedulers.marathon.api.agents import as_agent_list, read_agents
from logmine.schedulers.marathon.api.apps import is_definition, read_definitions
from logmine.schedulers.marathon.api.queue import is_queue, read_queue
from logmine.schedulers.marathon.api.state import QueueState


def read_marathon(document: Any, source: Source, reader_state: ReaderState, report: RunReport) -> list[Event] | None:
    """Return the events of a reply of Marathon or Mesos, or None if the document is not theirs.

    Raise msgspec.ValidationError if it has the wrong shape as a whole.
    """
    state = load_state(reader_state, "marathon", QueueState)
    if is_queue(document):
        return read_queue(document, source, state, report)
    if agents := as_agent_list(document):
        return read_agents(agents, source, state, report)
    return read_definitions(document, source, report) if is_definition(document) else None
