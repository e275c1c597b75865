"""Which disks Marathon takes for an instance with persistent volumes."""

from collections.abc import Sequence

from msgspec.structs import replace

from logmine.model.hosts import UNMEASURED, DiskRoom, NodeResources, Roles
from logmine.model.needs import Volume
from logmine.schedulers.marathon.java_regex import matches

_MOST_INSTANCES = 1_000


def _suits(volume: Volume, disk: DiskRoom) -> bool:
    """Return whether a volume can go on a disk, by its type, size and path."""
    largest = volume.max_size if volume.type == "mount" and volume.max_size else UNMEASURED
    fits = volume.size <= disk.size <= largest
    paths = (each for each in volume.constraints if each.field == "path")
    on_path = (matches(each.value or "", disk.path) == (each.operator == "LIKE") for each in paths)
    return fits and disk.type == volume.type and all(on_path)


def _less_volumes(disks: Sequence[DiskRoom], volumes: Sequence[Volume]) -> tuple[DiskRoom, ...] | None:
    """Return the disks once these volumes are on them, or None if they do not fit."""
    # The largest goes first. It takes a part of the emptiest PATH disk, or the whole of the first MOUNT disk.
    left = list(disks)
    for volume in sorted(volumes, key=lambda each: -each.size):
        suiting = [at for at, disk in enumerate(left) if disk.role == "*" and _suits(volume, disk)]
        if not suiting:
            return None
        if volume.type == "mount":
            del left[suiting[0]]
        else:
            at = max(suiting, key=lambda at: left[at].size)
            left[at] = left[at]._replace(size=left[at].size - volume.size)
    return tuple(left)


def off_root(room: NodeResources, volumes: Sequence[Volume]) -> list[Volume]:
    """Return the volumes that go on other disks than the root disk, if the input tells the host's disks apart."""
    return [each for each in volumes if each.type != "root" and room.disks is not None]


def with_volumes(room: NodeResources, volumes: Sequence[Volume], count: int) -> NodeResources:
    """Return what is left of a host's other disks once `count` instances have these volumes there."""
    for _ in range(count):
        room = replace(room, disks=_less_volumes(room.disks or (), volumes) or ())
    return room


def usable_disk(room: NodeResources, need: float, volumes: Sequence[Volume], roles: Roles) -> float:
    """Return the disk that an app with volumes can use on a host.

    The kinds of disk do not add up, so this is a multiple of `need`, or else the part of it that the host can give.
    """
    root = room.free("disk", roles)
    others = off_root(room, volumes)
    if not others:
        return root
    on_root = need - sum(each.size for each in others)
    disks = room.disks or ()
    count = 0
    while (count + 1) * on_root <= root and count < _MOST_INSTANCES:
        left = _less_volumes(disks, others)
        if left is None:
            break
        disks = left
        count += 1
    if count * need:
        return count * need
    usable = min(root, on_root)
    for volume in others:
        largest = max((disk.size for disk in disks if disk.type == volume.type), default=0.0)
        usable += min(largest, volume.size)
    return usable if usable < need else 0.0


def shrunk(volumes: Sequence[Volume], by: float) -> tuple[Volume, ...]:
    """Return the volumes with `by` MiB less in all. The largest is cut first, and each keeps at least 1 MiB."""
    cut = []
    for volume in sorted(volumes, key=lambda each: -each.size):
        step = min(by, volume.size - 1)
        cut.append(replace(volume, size=volume.size - step))
        by -= step
    return tuple(cut)
