"""What the readers of Kubernetes' objects remember between inputs, and the keys that their events share."""

from functools import lru_cache
from typing import Any

from msgspec import Struct, field

from logmine.model.events import Source, event_id
from logmine.model.time import format_time, to_nanoseconds

NAME = "kubernetes"
_MOST_REMEMBERED = 400_000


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
    nanoseconds = to_nanoseconds(text)
    return format_time(nanoseconds) if nanoseconds and nanoseconds > 0 else None


def event_keys(source: Source, app: str | None, time: str | None, *identity: object) -> dict[str, Any]:
    identity_text = " ".join(map(str, (NAME, *identity)))
    return {"id": event_id(identity_text), "time": time, "scheduler": NAME, "app_id": app, "source": source}


def trim(reader_state: KubernetesReaderState) -> None:
    for known in (reader_state.pods, reader_state.tries, reader_state.owners):
        for key in list(known)[: _MOST_REMEMBERED // 10] if len(known) > _MOST_REMEMBERED else ():
            del known[key]
