"""The limits of users and groups, from the usage replies or from the configuration in a state dump."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from logmine.model.events import Capacity
from logmine.schedulers.shared.quantities import left_of, read_quantity
from logmine.schedulers.yunikorn.context import Context, capacity
from logmine.schedulers.yunikorn.messages import amounts_of, lineage
from logmine.schedulers.yunikorn.replies import Application, LimitSetting, QueueSettings, QueueUsage, Snapshot
from logmine.schedulers.yunikorn.state import Amounts

_EVERYONE = "*"
_RUNNING = ("Running", "Starting", "Completing")


def read_limits(context: Context, snapshot: Snapshot) -> Iterator[Capacity]:
    """Each user has an event for the root queue, so that having no limit is known too."""
    for usage in snapshot.usage or ():
        owner = {"user": usage.user_name} if usage.user_name else {"group": usage.group_name}
        yield from _of_usage(context, usage.queues, owner)
    for partition in (snapshot.config and snapshot.config.partitions) or ():
        apps = [each for each in snapshot.applications or () if (each.partition or "").endswith(partition.name)]
        for root in partition.queues or ():
            yield from _of_settings(context, dict(_limits_by_queue(root, "")), apps, snapshot.timestamp)


def _limit(queue: str, total: Amounts, used: Amounts, running: int, most: int | None) -> dict[str, Any]:
    free = left_of(total, used)
    return {"queue": queue, "total": total, "free": free, "running_apps": running, "max_running_apps": most or None}


def _of_usage(context: Context, usage: QueueUsage, owner: Mapping[str, str | None]) -> Iterator[Capacity]:
    total, used, running = amounts_of(usage.max_resources), amounts_of(usage.resource_usage), usage.running_applications
    keys = _limit(usage.queue_path, total, used, len(running or ()), usage.max_applications)
    yield capacity(context, None, **keys, **owner)
    for child in usage.children or ():
        yield from _of_usage(context, child, owner)


def _limits_by_queue(queue: QueueSettings, parent: str) -> Iterator[tuple[str, list[LimitSetting]]]:
    yield (path := f"{parent}.{queue.name.lower()}".lstrip(".")), queue.limits or []
    for child in queue.queues or ():
        yield from _limits_by_queue(child, path)


def _group_of(app: Application, limits: Mapping[str, list[LimitSetting]]) -> str | None:
    """An application is counted under one group: the first that has a limit, from its own queue upwards."""
    for queue in lineage(app.queue_name or ""):
        named = [group for limit in limits.get(queue, ()) for group in limit.groups or ()]
        if group := next((each for each in named if each in (*(app.groups or ()), _EVERYONE)), None):
            return group
    return None


def _of_settings(
    context: Context, limits: Mapping[str, list[LimitSetting]], apps: list[Application], now: int | None
) -> Iterator[Capacity]:
    members: defaultdict[tuple[str, str, str], list[Application]] = defaultdict(list)
    for app in apps:
        for kind, name in (("user", app.user), ("group", _group_of(app, limits))):
            for queue in lineage(app.queue_name or "") if name else ():
                members[kind, name or "", queue].append(app)
    for (kind, name, queue), own in members.items():
        named = {each: limit for limit in limits.get(queue, ()) for each in getattr(limit, f"{kind}s") or ()}
        limit = named.get(name) or (named.get(_EVERYONE) if kind == "user" else None)
        if any(app.requests for app in own) and (limit or (kind, queue) == ("user", "root")):
            limit, used = limit or LimitSetting(), Counter[str]()
            for app in own:
                used.update(amounts_of(app.used_resource))
            try:
                total = dict(read_quantity(*each) for each in (limit.max_resources or {}).items())
            except ValueError as error:
                context.on_odd(str(error))
                continue
            running = sum(app.application_state in _RUNNING for app in own)
            keys = _limit(queue, total, dict(used), running, limit.max_applications)
            yield capacity(context, now, **keys, **{kind: name})
