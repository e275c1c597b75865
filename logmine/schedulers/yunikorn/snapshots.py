"""Events from what YuniKorn holds at one moment: applications, nodes and queues."""

from collections.abc import Iterator

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.events import Backoff, Capacity, Event, Extent, Placed, Queued
from logmine.model.time import SECOND, to_nanoseconds
from logmine.schedulers.shared.listings import as_snapshot, listing
from logmine.schedulers.shared.quantities import as_needs, left_of
from logmine.schedulers.yunikorn.context import SUM_SUFFIX, Context, capacity, identify
from logmine.schedulers.yunikorn.limits import read_limits
from logmine.schedulers.yunikorn.messages import (
    REQUEST_MEANINGS,
    amounts_of,
    meaning_of,
    read_rejected,
)
from logmine.schedulers.yunikorn.replies import Application, Node, Pod, Queue, Snapshot
from logmine.schedulers.yunikorn.state import Ask

_AFTER_GANG_TIMEOUT = ("Failing", "Resuming", "Failed")


def _partition(name: str | None) -> str | None:
    """Return a partition's name. Old releases put the cluster's name in front, in brackets."""
    return name.rpartition("]")[2] if name else None


def _allocations(application: Application) -> list[Pod]:
    return application.allocations if isinstance(application.allocations, list) else []


def _learn_pod(context: Context, app_id: str, pod: Pod) -> Ask:
    ask = context.ask(app_id, pod.allocation_key)
    ask.pod = pod.name()
    ask.amounts = amounts_of(pod.resource)
    ask.placeholder, ask.placeholder_used = pod.placeholder, pod.placeholder_used
    ask.node = pod.node_id or ask.node
    ask.task_group = pod.task_group_name or None
    return ask


def _changed_at(application: Application) -> int:
    return max((change.time or 0 for change in application.state_log or ()), default=0)


def _is_former(context: Context, application: Application) -> bool:
    """Return whether an application has ended, and its id has been submitted again."""
    has_ended = application.application_state in ("Rejected", "Failed", "Completed", "Expired")
    return has_ended and 0 < _changed_at(application) < context.app(application.id).changed_at


def learn_names(context: Context, snapshot: Snapshot) -> None:
    """Remember the queues, users and pods of a snapshot's applications. Event records do not name them."""
    for application in sorted(snapshot.applications or (), key=_changed_at):
        app = context.app(application.id)
        if _is_former(context, application):
            continue
        app.changed_at = max(app.changed_at, _changed_at(application))
        app.partition, app.queue = _partition(application.partition), application.queue_name or None
        app.user, app.groups = application.user or None, tuple(application.groups or ())
        groups = sorted(application.placeholder_data or (), key=lambda group: group.timedout)
        app.gang = amounts_of(groups[-1].min_resource) if groups else None
        for pod in (*(application.requests or ()), *_allocations(application)):
            _learn_pod(context, application.id, pod)


def read_saved(context: Context, snapshot: Snapshot) -> list[Event]:
    """Return all the events of a saved dump or reply, whatever was read before it."""
    if snapshot.timestamp:
        context.forget_what_was_written()
    events = _distinct_events(context, snapshot)
    if not (snapshot.timestamp or snapshot.applications or snapshot.nodes):
        return events
    extent = _extent(context, snapshot, is_whole=snapshot.timestamp is not None and not snapshot.lacks_applications)
    return as_snapshot(events, "yunikorn", context.source, context.time(snapshot.timestamp), extent)


def read_polled(context: Context, snapshot: Snapshot, is_whole: bool) -> list[Event]:
    """Return the events of one poll of a server, with the pods and nodes that have gone since the last."""
    events = _distinct_events(context, snapshot)
    state = context.state
    if context.has_odd_entries:
        return events
    extent = _extent(context, snapshot, is_whole)
    pending = set(extent.members)
    for key, ask in state.asks.items():
        if ask.pending and key not in pending and (extent.scope is None or ask.app in extent.scope):
            events.append(context.dequeued(key, snapshot.timestamp, "left_queue"))
    if snapshot.nodes and not snapshot.timestamp:
        for name in sorted(set(state.listed.get(context.source.input, ())).difference(extent.hosts)):
            events.append(capacity(context, None, hostname=name, total={}, free={}, schedulable=False))
        state.listed = {context.source.input: sorted(extent.hosts)}
    if is_whole:
        events.append(listing("yunikorn", context.source, context.time(snapshot.timestamp), extent))
    return events


def _distinct_events(context: Context, snapshot: Snapshot) -> list[Event]:
    learn_names(context, snapshot)
    events: dict[str, Event] = {}
    for event in _events(context, snapshot):
        events.setdefault(event.id, event)
    return list(events.values())


def _extent(context: Context, snapshot: Snapshot, is_whole: bool) -> Extent:
    """Return what a reply holds. Unless it `is_whole`, it says nothing of an application that it lacks."""
    applications = snapshot.applications or ()
    nodes = tuple(node.id for partition in snapshot.nodes or () for node in partition.nodes_info or ())
    parts = {"applications": applications, "nodes": nodes, "queues": snapshot.queues}
    scope = None if is_whole else tuple(each.id for each in applications if not _is_former(context, each))
    return Extent(
        kinds=tuple(kind for kind, members in parts.items() if members or is_whole),
        members=tuple(sorted(key for each in applications for key in pending_keys(each))),
        hosts=nodes,
        scope=() if context.has_odd_entries else scope,
        is_dated=snapshot.timestamp is not None,
    )


def pending_keys(application: Application) -> set[str]:
    """Return the keys of an application's pending asks, or one key for their sum if it lists none."""
    if application.requests or not any(amounts_of(application.pending_resource).values()):
        return {pod.allocation_key for pod in application.requests or ()}
    return {f"{application.id} {application.submission_time} {application.pending_resource}{SUM_SUFFIX}"}


def _pending_in_all(context: Context, application: Application, key: str) -> Queued:
    ask = context.ask(application.id, key)
    ask.amounts = amounts_of(application.pending_resource)
    # Once a pod has run, the rest may have been asked for at any time since.
    since = application.submission_time if application.application_state in ("New", "Accepted") else None
    queued = context.queued(application.id, key, since)
    return replace(queued, count=int(ask.amounts.get("pods", 0)) or None, start_known=since is not None)


def _events(context: Context, snapshot: Snapshot) -> Iterator[Event]:
    for application in snapshot.applications or ():
        for allocation in _allocations(application):
            yield from context.unless_written(_placed(context, application.id, allocation))
        for ask in application.requests or ():
            yield from _pending(context, application.id, ask)
        for key in () if application.requests else pending_keys(application):
            yield _pending_in_all(context, application, key)
        yield from _application_failures(context, application, snapshot.timestamp)
    for partition in snapshot.nodes or ():
        for node in partition.nodes_info or ():
            yield _node(context, node, _partition(partition.partition_name), snapshot.timestamp)
            for allocation in node.allocations or ():
                allocation.node_id = allocation.node_id or node.id
                yield from context.unless_written(_placed(context, allocation.application_id or "", allocation))
    for queue in snapshot.queues or ():
        yield from _queues(context, queue, _partition(queue.partition), snapshot.timestamp)
    yield from read_limits(context, snapshot)


def _placed(context: Context, app_id: str, pod: Pod) -> Placed:
    ask = _learn_pod(context, app_id, pod)
    ask.pending = False
    requested_at, placed_at = pod.request_time, pod.allocation_time
    # A delay of zero is never a wait: from 1.6, and after a restart, both times are the pod's creation.
    delay = pod.allocation_delay if pod.allocation_delay and pod.allocation_delay > 0 else None
    # From 1.6, which has no `uuid`, the delay after a placeholder is the gap between two creations.
    held = delay if pod.placeholder_used and pod.uuid else None
    wait = None if pod.placeholder_used else delay
    if pod.placeholder_used:
        requested_at = None
    if wait is None and ask.asked_at and ask.placed_at:
        requested_at, placed_at, wait = ask.asked_at, ask.placed_at, ask.placed_at - ask.asked_at
    keys = context.keys(app_id, pod.allocation_key, placed_at)
    keys["partition"] = keys["partition"] or _partition(pod.partition)
    keys["queue"] = keys["queue"] or pod.queue_name or None
    return Placed(
        id=identify("placed", pod.uuid or pod.allocation_key),
        instance_id=pod.uuid or pod.allocation_key,
        hostname=pod.node_id or None,
        requested_at=context.time(requested_at),
        wait_seconds=_seconds(wait),
        placeholder=pod.placeholder,
        placeholder_used=pod.placeholder_used,
        placeholder_held_seconds=_seconds(held),
        **as_needs(ask.amounts),
        **keys,
    )


def _seconds(nanoseconds: int | None) -> float | None:
    return nanoseconds / SECOND if nanoseconds is not None and 0 <= nanoseconds < 2**63 else None


def _pending(context: Context, app_id: str, pod: Pod) -> Iterator[Event]:
    key = pod.allocation_key
    yield context.queued(app_id, key, pod.request_time, pod.required_node_id)
    for entry in sorted(pod.allocation_log or (), key=lambda entry: entry.last_occurrence or 0):
        identity = identify("log", key, entry.message, entry.last_occurrence, entry.count)
        meaning = REQUEST_MEANINGS[entry.message]._replace(node=pod.required_node_id or None)
        keys = context.keys(app_id, key, entry.last_occurrence)
        yield context.rejection(identity, keys, entry.message, meaning, amounts_of(pod.resource), entry.count)


def _application_failures(context: Context, application: Application, now: int | None) -> Iterator[Event]:
    """Yield what befell an application as a whole: a rejection, a gang's timeout, preemption or a back-off."""
    app_id, state = application.id, application.application_state
    entered = {change.application_state: change.time for change in application.state_log or ()}
    message = application.rejected_message or application.rejection_message or ""
    if state == "Rejected" or message:
        when = entered.get("Rejected") or application.finished_time or application.submission_time
        keys = context.keys(app_id, None, when)
        if context.is_first_report(app_id, reason.APPLICATION_REJECTED, "snapshot", when):
            yield context.rejection(identify("rejected", app_id, when), keys, message, read_rejected(message), None, 1)
    # The spare placeholders of a running application time out too, and that is harmless.
    state_after_timeout = next((each for each in _AFTER_GANG_TIMEOUT if each == state or each in entered), None)
    when = entered.get(state_after_timeout or "")
    for group in (each for each in application.placeholder_data or () if each.timedout and state_after_timeout):
        if context.is_first_report(app_id, reason.PLACEHOLDER_TIMEOUT, "snapshot", when):
            identity = identify("timeout", app_id, group.task_group_name, group.timedout)
            keys = context.keys(app_id, None, when)
            meaning = meaning_of(reason.PLACEHOLDER_TIMEOUT)
            amounts = amounts_of(group.min_resource)
            yield context.rejection(identity, keys, "ResourceReservationTimeout", meaning, amounts, group.timedout)
    lost_all = (application.resource_history or {}).get("preemptedResource") and not application.allocations
    if lost_all and not application.requests and state not in ("Completed", "Failed"):
        keys = context.keys(app_id, None, now)
        yield context.rejection(identify("preempted", app_id), keys, "", meaning_of(reason.PREEMPTED), None, None)
    deadline = to_nanoseconds(application.backoff_deadline)
    # A list of applications has no time, but the last try that it tells of is close to it.
    tries = (entry.last_occurrence or 0 for pod in application.requests or () for entry in pod.allocation_log or ())
    now = now or max(tries, default=0)
    if deadline and now and deadline > now:
        keys = context.keys(app_id, None, now)
        yield Backoff(id=identify("backoff", app_id, deadline), delay_seconds=_seconds(deadline - now), **keys)


def _node(context: Context, node: Node, partition: str | None, now: int | None) -> Capacity:
    total, available = amounts_of(node.capacity), amounts_of(node.available)
    free = {**dict.fromkeys(total, 0.0), **available}
    keys = {"total": total, "free": free, "schedulable": node.schedulable}
    reserved = {"reserved_for": tuple(sorted(node.reservations))} if node.reservations else {}
    return capacity(context, now, hostname=node.id, partition=partition, **keys, **reserved)


def _queues(context: Context, queue: Queue, partition: str | None, now: int | None) -> Iterator[Capacity]:
    total, allocated = amounts_of(queue.max_resource), amounts_of(queue.allocated_resource)
    yield capacity(
        context,
        now,
        queue=queue.queuename,
        partition=partition,
        total=total,
        free=left_of(total, allocated),
        running_apps=queue.running_apps,
        max_running_apps=queue.max_running_apps or None,
    )
    for child in queue.children or ():
        # Early releases give a child's name without its parents.
        if not child.queuename.startswith(f"{queue.queuename}."):
            child.queuename = f"{queue.queuename}.{child.queuename}"
        yield from _queues(context, child, partition, now)
