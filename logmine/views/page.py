"""The diagnosis as one self-contained HTML page."""

import base64
import hashlib
from importlib.resources import files
from typing import NamedTuple

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from logmine import reasons as reason
from logmine.support.text import amount, visible
from logmine.views import phrases
from logmine.why.model import Agent, AppDiagnosis, Diagnosis
from logmine.why.stats import seconds_of

_ALWAYS_SHOWN = (reason.CONSTRAINT, reason.CPUS, reason.MEMORY, reason.PORTS)
_RESOURCE_OF = {name: resource for resource, name in reason.SHORT_OF.items()}


class Cell(NamedTuple):
    outcome: str
    text: str
    # What a click on the column sorts by.
    order: float


class Bar(NamedTuple):
    """In percent of the width, and of the tallest bar."""

    x: float
    width: float
    height: float
    title: str


def _checks(app: AppDiagnosis) -> tuple[str, ...]:
    needed = [reason.short_of(name) for name, need in app.needs.amounts().items() if need]
    shown = _ALWAYS_SHOWN if app.traits.has_offers else _ALWAYS_SHOWN[:-1]
    return reason.in_order((*shown, *needed, *(name for agent in app.agents for name in agent.reasons)))


def _cell(agent: Agent, check: str) -> Cell:
    offered = agent.offered.get(_RESOURCE_OF.get(check, ""))
    if check in agent.reasons:
        return Cell("fail", phrases.failure(agent, check) or "fails", offered or 0)
    if check in agent.unchecked:
        return Cell("open", "unchecked", 1 if offered is None else offered)
    return Cell("pass", "ok", 1e15) if offered is None else Cell("pass", f"has {amount(offered)}", offered)


def _timeline(app: AppDiagnosis) -> list[tuple[str, int, list[Bar]]]:
    """A labelled row for each reason, so that no colour has to tell them apart."""
    starts = [seconds_of(bucket.time) or 0.0 for bucket in app.timeline]
    width = app.timeline[0].seconds
    span = starts[-1] - starts[0] + width
    tallest = max(count for bucket in app.timeline for count in bucket.rejections.values())
    rows = []
    for name in reason.in_order(name for bucket in app.timeline for name in bucket.rejections):
        counts = [
            (start, b.rejections[name], b.time)
            for start, b in zip(starts, app.timeline, strict=True)
            if name in b.rejections
        ]
        bars = [
            Bar(
                100 * (start - starts[0]) / span,
                85 * width / span,
                max(100 * count / tallest, 4),
                f"{phrases.clock(time)}: {count:,}",
            )
            for start, count, time in counts
        ]
        rows.append((name, sum(count for _, count, _ in counts), bars))
    return rows


def _asset(name: str) -> str:
    return files("logmine.views").joinpath(name).read_text(encoding="utf-8")


def render_page(diagnosis: Diagnosis) -> str:
    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: visible(value) if type(value) is str else value,
    )
    script = _asset("page.js")
    return environment.from_string(_asset("page.html")).render(
        diagnosis=diagnosis,
        say=phrases,
        checks=_checks,
        cell=_cell,
        timeline=_timeline,
        style=Markup(_asset("page.css")),
        script=Markup(script),
        script_hash=Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
    )
