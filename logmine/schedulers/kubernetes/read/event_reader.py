"""Turns Kubernetes' own Event objects, and the conditions that say the same, into logmine's events."""

import re
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from msgspec.structs import replace

from logmine.model.events import ComponentMessage, Dequeued, Event, Placed, Rejection, Source, event_id
from logmine.run_report import RunReport
from logmine.schedulers.base import ReaderState, load_state
from logmine.schedulers.kubernetes.kinds import WORKLOADS
from logmine.schedulers.kubernetes.read.messages import sender_of, without_refused_value, without_secrets
from logmine.schedulers.kubernetes.read.objects import Condition, KubeObject, Reference, Series
from logmine.schedulers.kubernetes.read.reader_state import NAME, KubernetesReaderState, event_keys, in_utc
from logmine.schedulers.kubernetes.read.specs import app_named, guessed_app, id_of
from logmine.schedulers.shared.filters import REFUSALS

_ASSIGNED = re.compile(r"Successfully assigned \S+ to (\S+)")
# The scheduler also reports a failure for a pod that was deleted, made anew or bound while it worked on it.
_IS_DELETED = re.compile(
    r"skip schedule deleting pod|is being deleted, cannot be assigned"
    r'|(?:Binder"|inding rejected): pods "[^"]*" not found'
)
_WAITS_NO_MORE = re.compile(rf"{_IS_DELETED.pattern}|is already assigned to node|Precondition failed: UID")
# YuniKorn's events on a pod are of the type Normal, whatever they say.
_YUNIKORN_REFUSES = re.compile(
    r"Request '[^']*' (?:does not fit in queue|exceeds the available user quota)|Unschedulable request '"
)


class EventReader:
    def __init__(self, reader_state: ReaderState, source: Source, report: RunReport) -> None:
        self._reader_state = load_state(reader_state, NAME, KubernetesReaderState)
        self._source, self._report, self._keys = source, report, partial(event_keys, source)
        self._conditions: list[tuple[str, str | None, str | None, Condition]] = []
        # While a saved list is read: the pods of earlier inputs, which only give its events their owners.
        self._earlier_pods: Mapping[str, tuple[str, str | None, str]] | None = None

    def _event(self, event: KubeObject) -> list[Event]:
        about, series = event.involved_object or event.regarding or Reference(), event.series or Series()
        count = series.count or event.count or event.deprecated_count or 1
        said, event_key = event.message or event.note or "", event.metadata.uid or event.metadata.name
        why, events = event.reason or "", []
        if why == "FailedCreate" and count > 1 and (first := event.first_timestamp or event.event_time):
            # No pod shows when this wait began.
            events = self.happening(about, why, said, first, 1, event_key)
        return events + self.happening(about, why, said, event.last_happened(), count, event_key, event.sender())

    def happening(
        self,
        about: Reference,
        why: str,
        said: str,
        time: str | None,
        count: int = 1,
        event_key: str | None = None,
        component: str = "",
    ) -> list[Event]:
        """Return the events for one of Kubernetes' own. `event_key` tells apart those that have the same message."""
        if why == "FailedCreate" and about.kind in WORKLOADS:
            owner = self._reader_state.owners.get(id_of(about.namespace, about.kind, about.name))
            owner = owner or app_named(about.namespace, about.kind, about.name)
            return list(self.refusal(owner, None, None, said, time, count, event_key))
        sender = sender_of(about.kind, why, said, component)
        if about.kind != "Pod":
            return self._message(sender, why, said, about, None, time) if sender else []
        key = f"{about.namespace or 'default'}/{about.name}"
        known = self._reader_state.pods.get(key) or (self._earlier_pods or {}).get(key)
        app = known[0] if known else guessed_app(about.namespace, about.name) if about.name else None
        uid = about.uid or (known and known[1])
        if sender:
            return self._message(sender, why, said, replace(about, uid=uid), app, time)
        if why == "FailedScheduling" and about.name and _IS_DELETED.search(said):
            keys = self._keys(app, in_utc(time), "deleting", uid or f"{key} {time}")
            return self._once(Dequeued(pod=about.name, ask=uid, cause="deleted", **keys))
        if (why == "FailedScheduling" and not _WAITS_NO_MORE.search(said)) or _YUNIKORN_REFUSES.match(said):
            said = self._uncut(uid, said)
            found = self.refusal(app, about.name or None, uid, said, time, count, event_key or "?")
            return [each if known or not app else replace(each, inferred=("app_id",)) for each in found]
        if why == "Scheduled" and (assigned := _ASSIGNED.match(said)):
            keys = self._keys(app, in_utc(time), "placed", uid or f"{key} {time}")
            if key not in self._reader_state.pods:
                return self._once(Placed(pod=about.name or None, ask=uid, hostname=assigned[1], **keys))
        return []

    def _uncut(self, uid: str | None, said: str) -> str:
        """Return the whole of a message that the event has cut at 1 KiB, if the pod's condition has it."""
        if not (uid and said.endswith(" ...")):
            return said
        whole = (each.message or "" for _, _, own, each in self._conditions if own == uid)
        return next((each for each in whole if each.startswith(said.removesuffix(" ..."))), said)

    def _message(
        self, sender: str, why: str, said: str, about: Reference, app: str | None, time: str | None
    ) -> list[Event]:
        message, namespace = without_secrets(said), about.namespace or "default"
        which: dict[str, Any] = (
            {"pod": about.name or None, "ask": about.uid} if about.kind == "Pod" else {"claim": about.name}
        )
        keys = self._keys(app, in_utc(time), "message", namespace, about.name, why, message, in_utc(time))
        return self._once(
            ComponentMessage(sender=sender, reason=why, message=message, namespace=namespace, **which, **keys)
        )

    def _once(self, event: Event) -> list[Event]:
        """Return an event unless it was given before. An event object outlives its pod, and each new list has it."""
        if event.id in self._reader_state.tries:
            return []
        self._reader_state.tries[event.id] = {}
        return [event]

    def refusal(
        self,
        app: str | None,
        pod: str | None,
        uid: str | None,
        said: str,
        time: str | None,
        count: int = 1,
        event_key: str | None = None,
    ) -> Iterator[Rejection]:
        """Yield a rejection for the tries that are new. `count` is all that this event_key has seen."""
        said = said if pod else without_refused_value(said)
        # A replica set names the pod that it could not make, anew for each try.
        who, said_alike = uid or f"{app} {pod}", said if pod else said.partition("forbidden")[2] or said
        counts = self._reader_state.tries.setdefault(event_id(f"{who} {said_alike}"), {})
        before = max(sum(counts.values()), bool(counts))
        counts[event_key or ""] = max(count if event_key else 0, counts.get(event_key or "", 0))
        if (total := max(sum(counts.values()), 1)) > before:
            keys = self._keys(app, in_utc(time), "refused", who, said_alike, total)
            yield Rejection(pod=pod, ask=uid, count=total - before, **REFUSALS[said], **keys)
