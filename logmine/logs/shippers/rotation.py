"""Orders the lines that share a time when their file was rotated among them, so that its offsets began anew."""

import re
from itertools import pairwise

from logmine.logs.records import STAMP

# A shipper's offsets count line ends and empty lines, which it does not send.
UNSENT_BYTES = 3

# A line's offset in its file, and the line with its shipper's prefix.
Placed = tuple[int, str]


def _end(placed: Placed) -> int:
    offset, line = placed
    return offset + len(line.partition("\x03")[2].replace("#012", "\n").encode(errors="replace"))


def _runs(lines: list[Placed]) -> list[list[Placed]]:
    """Group the lines into runs, in which each begins where the one before it ends."""
    runs: list[list[Placed]] = []
    by_end: dict[int, list[Placed]] = {}
    for placed in lines:
        ends = [end for end in range(placed[0] - UNSENT_BYTES, placed[0] + 1) if end in by_end]
        if ends:
            # Most often one newline lies between them.
            run = by_end.pop(placed[0] - 1 if placed[0] - 1 in ends else ends[0])
        else:
            run = []
            runs.append(run)
        run.append(placed)
        by_end[_end(placed)] = run
    return runs


def _stamps(lines: list[Placed]) -> list[str]:
    return [stamp[1] for _, line in lines if (stamp := re.search(rf"\[{STAMP}\] ", line))]


def old_file_first(lines: list[Placed], last_offset: int | None) -> list[Placed] | None:
    """Move the end of a rotated file before the start of the new one. Return None if they cannot be told apart.

    `lines` are sorted by offset, and `last_offset` is that of the same writer's line before them.
    """
    # Threads write slightly out of order, so only a steep fall is a new file.
    if len(lines) < 2 or 2 * lines[0][0] > (lines[-1][0] if last_offset is None else last_offset):
        return lines
    if any(one[0] == other[0] > lines[0][0] for one, other in pairwise(lines)):
        # Each file has a line at this offset, and either can go on from it.
        return None
    runs = _runs(lines)
    if len(runs) < 2:
        return lines
    if len(runs) == 2 and runs[0][0][0] == runs[1][0][0]:
        # Both files are here from their start.
        return [placed for run in sorted(runs, key=_stamps) for placed in run]
    boundary = last_offset
    if boundary is None:
        boundary = max(pairwise(run[0][0] for run in runs), key=lambda pair: pair[1] - pair[0])[0]
    old = [placed for run in runs if run[0][0] > boundary for placed in run]
    new = [placed for run in runs if run[0][0] <= boundary for placed in run]
    old_stamps, new_stamps = _stamps(old), _stamps(new)
    if old_stamps and new_stamps and old_stamps[0] != new_stamps[-1]:
        # Marathon's own stamps decide, where they differ.
        is_rotated = old_stamps[0] < new_stamps[-1] and old_stamps[-1] <= new_stamps[0]
    else:
        is_rotated = last_offset is not None
    return old + new if is_rotated else lines
