"""The row of a host on which the matcher, and not the scheduler, has found what stops an app."""

from logmine.model import reasons as reason
from logmine.model.diagnosis import Agent
from logmine.model.events import Source
from logmine.placement.failures import NodeFailure


def judged_host(
    failure: NodeFailure, time: str | None, unchecked: tuple[str, ...], offered: dict[str, float], source: Source
) -> Agent:
    failed = reason.in_order(failure.reasons)
    findings = failed, failure.short, failure.constraints, failure.missing_ports
    rules = failure.rules_in_words()
    return Agent(
        failure.host, None, time, *findings, unchecked, failed, offered, source, has_room=not failed, rules=rules
    )
