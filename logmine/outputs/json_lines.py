"""Events as JSON lines, in a file or on standard output."""

import orjson

from logmine.model.bundles import as_json_lines
from logmine.model.events import Event
from logmine.outputs.event_file import EventFile
from logmine.outputs.forms import begins_an_event


class JsonLines(EventFile):
    def write(self, events: list[Event]) -> None:
        self._file.write_soon(as_json_lines(events))

    @staticmethod
    def is_torn(line: bytes) -> bool:
        try:
            orjson.loads(line)
        except orjson.JSONDecodeError:
            return begins_an_event(line)
        return False
