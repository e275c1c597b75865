"""Which disks Marathon takes for an instance with persistent volumes."""

from collections.abc import Sequence

from msgspec.structs import replace

from logmine.model.hosts import UNMEASURED, DiskRoom
from logmine.model.needs import Volume
from logmine.schedulers.marathon.java_regex import matches


def _suits(volume: Volume, disk: DiskRoom) -> bool:
    fits = volume.size <= disk.size <= (volume.max_size or UNMEASURED if volume.type == "mount" else UNMEASURED)
    paths = (each for each in volume.constraints if each.field == "path")
    on_path = (matches(each.value or "", disk.path) == (each.operator == "LIKE") for each in paths)
    return fits and disk.type == volume.type and all(on_path)


def less_volumes(disks: Sequence[DiskRoom], volumes: Sequence[Volume]) -> tuple[DiskRoom, ...] | None:
    """None if they do not fit. The largest goes first, on the emptiest PATH disk or the first MOUNT disk, whole."""
    left = list(disks)
    for volume in sorted(volumes, key=lambda each: -each.size):
        if not (suiting := [at for at, disk in enumerate(left) if disk.role == "*" and _suits(volume, disk)]):
            return None
        if volume.type == "mount":
            del left[suiting[0]]
        else:
            at = max(suiting, key=lambda at: left[at].size)
            left[at] = left[at]._replace(size=left[at].size - volume.size)
    return tuple(left)


def shrunk(volumes: Sequence[Volume], by: float) -> tuple[Volume, ...]:
    """A cut comes off the largest first, and leaves each at least 1 MiB."""
    cut = []
    for volume in sorted(volumes, key=lambda each: -each.size):
        step = min(by, volume.size - 1)
        cut.append(replace(volume, size=volume.size - step))
        by -= step
    return tuple(cut)
