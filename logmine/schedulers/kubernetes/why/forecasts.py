"""Whether a wait will end by itself: through a new node, a preemption, or a pod that is being deleted."""

import re
from collections.abc import Sequence

from logmine.model.diagnosis import Forecast
from logmine.model.events import ComponentMessage
from logmine.model.hosts import Host, NodeResources
from logmine.model.pods import RunningPod
from logmine.model.time import Instant, clock, span_between
from logmine.model.words import listed
from logmine.placement.matcher import Matcher
from logmine.schedulers.kubernetes.app import PodApp
from logmine.schedulers.kubernetes.read.messages import CLUSTER_AUTOSCALER, KARPENTER

_PROMISES = ("TriggeredScaleUp", "Nominated")
# cluster-autoscaler gives a new node this long by default.
_LONGEST_FOR_A_NODE = 900
_OPENING = re.compile(
    r"^(?:pod (?:didn't trigger|triggered) scale-up:? *|Failed to schedule pod, |Pod should schedule on: )"
)


def _of_autoscaler(said: ComponentMessage, now: Instant) -> Forecast:
    words = _OPENING.sub("", said.message).strip(" .")
    # Brackets around all of it are dropped, and those of its last part stay.
    words = (words.strip("[]() ") if words[:1] + words[-1:] in ("[]", "()") else words) or "no reason given"
    if said.reason not in _PROMISES:
        return Forecast("no_node_coming", f"{said.sender} adds no node for it: {words}")
    if (span_between(said.at, now) or said.source.age or 0) > _LONGEST_FOR_A_NODE:
        when = f" at {clock(said.time)}" if said.time else ""
        return Forecast("no_node_coming", f"{said.sender} asked for a node{when} ({words}), and none has come for it")
    return Forecast("node_coming", f"{said.sender} is adding a node for it: {words}")


def _terminating_pods(host: Host) -> list[RunningPod]:
    return [pod for each in host.room.pods.values() for pod in each if pod.manifest.terminating]


def _of_terminating(app: PodApp, matcher: Matcher) -> Forecast | None:
    rooms: dict[int, NodeResources] = {}
    names: dict[int, list[str]] = {}
    for at, terminating in enumerate(matcher.usage_column("terminating", _terminating_pods)):
        for pod in terminating:
            rooms[at] = rooms.get(at, matcher.hosts[at].room).without_pod(pod)
            names.setdefault(at, []).append(f"{pod.namespace}/{pod.name}" if pod.name else f"a pod of {pod.app}")
    opened = matcher.with_rooms(rooms).open_hosts(app) if rooms else []
    if not opened:
        return None
    at = next((each for each in opened if each in names), next(iter(names)))
    are = "is" if len(names[at]) == 1 else "are"
    return Forecast(
        "room_coming",
        f"{listed(names[at], 3)} on {matcher.hosts[at].name} {are} being deleted, which will make room for it",
    )


def forecast(
    app: PodApp | None, matcher: Matcher, messages: Sequence[ComponentMessage], now: Instant
) -> Forecast | None:
    """Return what is to be expected for pods that fit nowhere. `messages` are about them, the latest first."""
    if app and app.manifest.nominated:
        return Forecast("preempting", f"pods on {app.manifest.nominated} are being preempted for it")
    if app and (found := _of_terminating(app, matcher)):
        return found
    said = next((each for each in messages if each.sender in (CLUSTER_AUTOSCALER, KARPENTER)), None)
    return _of_autoscaler(said, now) if said else None
