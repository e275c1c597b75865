"""What the readers of Kubernetes' objects remember between inputs, and the keys that their events share."""

import re
from datetime import datetime
from functools import lru_cache
from typing import Any

from msgspec import Struct, field

from logmine.model.events import Source, event_id
from logmine.model.time import format_time, to_nanoseconds

NAME = "kubernetes"
_MOST_REMEMBERED = 400_000
# The newest time in a list is taken for its present, so one stray date would make every wait last for centuries.
TOO_LATE = "2100"
_WHOLE_SECOND = re.compile(r"2\d{3}-\d\d-\d\dT(?:[01]\d|2[0-3]):\d\d:\d\dZ", re.ASCII)


class KubernetesReaderState(Struct):
    # By `namespace/name`: each pod's app, its uid, and what was last told of it.
    pods: dict[str, tuple[str, str | None, str]] = field(default_factory=dict)
    # By pod and message, the count of each event object. The pod's own condition is under "".
    tries: dict[str, dict[str, int]] = field(default_factory=dict)
    # By app or node, the id of its last event.
    last_ids: dict[str, str] = field(default_factory=dict, name="told")
    # By replica set or job, its app.
    owners: dict[str, str] = field(default_factory=dict)


@lru_cache(maxsize=4096)
def in_utc(text: str | None) -> str | None:
    """Return a time as events spell it, or None if the text is no time between 1970 and 2100."""
    if text and text >= TOO_LATE:
        return None
    if text and _WHOLE_SECOND.fullmatch(text):
        # The API server's own form needs no arithmetic, and a large dump has too many times to cache.
        try:
            datetime.fromisoformat(text)
        except ValueError:
            return None
        return f"{text[:-1]}.000Z"
    nanoseconds = to_nanoseconds(text)
    return format_time(nanoseconds) if nanoseconds and nanoseconds > 0 else None


def id_of_event(*identity: object) -> str:
    return event_id(" ".join(map(str, (NAME, *identity))))


def event_keys(source: Source, app: str | None, time: str | None, *identity: object) -> dict[str, Any]:
    return {"id": id_of_event(*identity), "time": time, "scheduler": NAME, "app_id": app, "source": source}


def trim(reader_state: KubernetesReaderState) -> None:
    for known in (reader_state.pods, reader_state.tries, reader_state.owners):
        for key in list(known)[: _MOST_REMEMBERED // 10] if len(known) > _MOST_REMEMBERED else ():
            del known[key]
