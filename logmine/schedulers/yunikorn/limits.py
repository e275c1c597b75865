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
    """Yield the limits of users and groups. Each user has one for the root queue, so that having none is known."""
    for usage in snapshot.usage or ():
        owner = {"user": usage.user_name} if usage.user_name else {"group": usage.group_name}
        yield from _limits_from_usage(context, usage.queues, owner)
    for partition in (snapshot.config and snapshot.config.partitions) or ():
        apps = [each for each in snapshot.applications or () if (each.partition or "").endswith(partition.name)]
        for root in partition.queues or ():
            yield from _limits_from_settings(context, dict(_limits_by_queue(root, "")), apps, snapshot.timestamp)


def _limit(queue: str, total: Amounts, used: Amounts, running: int, most: int | None) -> dict[str, Any]:
    free = left_of(total, used)
    return {"queue": queue, "total": total, "free": free, "running_apps": running, "max_running_apps": most or None}


def _limits_from_usage(context: Context, usage: QueueUsage, owner: Mapping[str, str | None]) -> Iterator[Capacity]:
    total, used = amounts_of(usage.max_resources), amounts_of(usage.resource_usage)
    running = len(usage.running_applications or ())
    keys = _limit(usage.queue_path, total, used, running, usage.max_applications)
    yield capacity(context, None, **keys, **owner)
    for child in usage.children or ():
        yield from _limits_from_usage(context, child, owner)


def _limits_by_queue(queue: QueueSettings, parent: str) -> Iterator[tuple[str, list[LimitSetting]]]:
    path = f"{parent}.{queue.name.lower()}".lstrip(".")
    yield path, queue.limits or []
    for child in queue.queues or ():
        yield from _limits_by_queue(child, path)


def _group_of(app: Application, limits: Mapping[str, list[LimitSetting]]) -> str | None:
    """Return the group that an application counts under: the first with a limit, from its own queue upwards."""
    for queue in lineage(app.queue_name or ""):
        named = [group for limit in limits.get(queue, ()) for group in limit.groups or ()]
        if group := next((each for each in named if each in (*(app.groups or ()), _EVERYONE)), None):
            return group
    return None


def _limits_from_settings(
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
            limit = limit or LimitSetting()
            used: Counter[str] = Counter()
            for app in own:
                used.update(amounts_of(app.used_resource))
            try:
                total = dict(read_quantity(*each) for each in (limit.max_resources or {}).items())
            except ValueError as error:
                context.on_odd(str(error))
                continue
            running = len([app for app in own if app.application_state in _RUNNING])
            keys = _limit(queue, total, dict(used), running, limit.max_applications)
            yield capacity(context, now, **keys, **{kind: name})
