"""The files of one rotated series, read from their checkpoints."""

from pathlib import Path

from logmine.errors import InputError
from logmine.inputs.follow import EarlierCheckpoints, Follower
from logmine.inputs.items import FileCheckpoint, InputItems
from logmine.inputs.paths import File, read_file
from logmine.run_report import RunReport


def read_series(
    report: RunReport,
    files: list[File],
    checkpoints: dict[str, FileCheckpoint],
    earlier: EarlierCheckpoints | None,
    follow: bool,
    from_oldest: bool,
) -> InputItems:
    """Yield `files`, which are oldest first. `earlier` has the checkpoints of every input at start-up."""
    last_written = next((file for file in reversed(files) if file.size()), files[-1])
    alone = len(files) == 1
    for file in files:
        path, newest = Path(file.path), file is files[-1]
        if path.exists() and not path.is_file():
            yield from read_file(report, file)
            continue
        if newest and file is not last_written and last_written.key in checkpoints:
            # The writer has not moved on yet, so the newest file goes on from where the renamed one was left.
            checkpoints[file.key], earlier, alone = checkpoints[last_written.key], None, True
        try:
            follower = Follower(report, file, checkpoints, earlier, alone)
            yield from follower.read(follow and newest, newest or file is last_written, from_oldest)
        except InputError as error:
            report.lost(files[-1].name, str(error))
            report.fail(error)
