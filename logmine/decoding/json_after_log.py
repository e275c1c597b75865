"""Notices a reply, a dump or saved events below the start of a log, where they are not read."""

import re

from stringzilla import contains

from logmine.model.events import INCOMPLETE, Event, Source, notice
from logmine.run_report import RunReport
from logmine.schedulers.registry import SCHEDULERS

_EVENT_START = r'"type":"\w+","schema":'
_OVERLAP = 16
_ADVICE = "JSON that follows a log is not read; give it as an input of its own"


def _opens_json(text: str) -> bool:
    """Say whether a line starts with a bracket. In most logs none does, which spares the slower search."""
    opens_list = contains(text, "\n[") and (contains(text, "\n[{") or contains(text, "\n[\n"))
    return bool(opens_list or contains(text, "\n{"))


class JsonAfterLog:
    """Watches one input, and warns once."""

    def __init__(self, report: RunReport) -> None:
        self._report = report
        self._has_warned = False
        # The end of the last text, since a read can end between a reply's brackets and its first key.
        self._above = "\n"

    def look(self, text: str, name: str, lines_before: int, has_key: bool) -> list[Event]:
        """Search a text. Unless it `has_key`, it is known to hold no key of a JSON object."""
        above, self._above = self._above, (self._above + text[-_OVERLAP:])[-_OVERLAP:]
        if self._has_warned:
            return []
        found, advice = None, _ADVICE
        if has_key and (_opens_json(above + text[:_OVERLAP]) or _opens_json(text)):
            starts = "|".join([_EVENT_START, *(each.reply_start for each in SCHEDULERS.values())])
            found = re.search(rf"\n(?:\[\n? *)?\{{\n? *(?:{starts})", above + text)
        for output in (each.text_output for each in SCHEDULERS.values()):
            if output and not found and any(contains(text, marker) for marker in output.markers):
                found, advice = re.search(output.pattern, above + text), output.advice
        if not found:
            return []
        source = Source(name, lines_before - above.count("\n") + found.string.count("\n", 0, found.start() + 1) + 1)
        self._has_warned = True
        self._report.warn("buried", f"{source.where}: {advice}")
        return [notice(INCOMPLETE, source, found[0], message=advice)]
