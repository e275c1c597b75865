"""Notices a reply or saved events below the start of a log, where they are not read."""

import re

from stringzilla import contains

from logmine.model.events import INCOMPLETE, Event, Source, notice
from logmine.run_report import Report
from logmine.schedulers.registry import SCHEDULERS

_EVENT_START = r'"type":"\w+","schema":'
_ADVICE = "JSON that follows a log is not read; give it as an input of its own"


class BuriedJson:
    """Of one input. It speaks once."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._has_spoken = False
        # The last line, if that was a lone brace.
        self._brace = ""

    def look(self, text: str, name: str, lines_before: int) -> list[Event]:
        brace, self._brace = self._brace, "{\n" * (text[-3:] in ("{\n", "\n{\n"))
        if self._has_spoken or not (brace or text.startswith("{") or contains(text, "\n{")):
            return []
        starts = "|".join([_EVENT_START, *(each.reply_start for each in SCHEDULERS.values())])
        if not (found := re.search(rf"\n\{{\n? *(?:{starts})", text := f"\n{brace}{text}")):
            return []
        source = Source(name, lines_before + text.count("\n", 0, found.start()) + (not brace))
        self._has_spoken = True
        self._report.warn("buried", f"{name}:{source.line}: {_ADVICE}")
        return [notice(INCOMPLETE, source, found[0], message=_ADVICE)]
