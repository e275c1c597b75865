"""The flags that every command shares, and the checks that they make sense together."""

import os
import stat
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import click
from msgspec import Struct

from logmine.decoding.reading import Inputs, kind_of
from logmine.errors import SettingError
from logmine.support.filters import Filter, make_filter
from logmine.support.times import find_zone, parse_span

F = TypeVar("F", bound=Callable[..., Any])

SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 110}
FILE = click.Path(dir_okay=False, path_type=Path)
_KAFKA_TIMEOUT = 120.0


class Written(click.Path):
    """The type of each flag that names something to write. That keeps it from overwriting an input, or being read."""

    def __init__(self, directory: bool = False) -> None:
        super().__init__(file_okay=not directory, dir_okay=directory, readable=False, path_type=Path)


def span(context: click.Context, parameter: click.Parameter, text: str | None) -> float | None:
    try:
        return None if text is None else parse_span(text)
    except SettingError as error:
        raise click.BadParameter(str(error)) from None


_SHARED = (
    click.argument("names", nargs=-1, metavar="[INPUT]..."),
    click.option("--app", "apps", multiple=True, metavar="GLOB", help="Only these apps, such as '/shop/*'. Repeats."),
    click.option(
        "--type",
        "types",
        multiple=True,
        metavar="TYPE",
        help="rejection, queued, backoff, placed, dequeued, heartbeat, capacity or all. Repeats. "
        "Default: rejection; for why, all.",
    ),
    click.option("--reason", "reasons", multiple=True, metavar="NAME", help="Such as InsufficientCpus. Repeats."),
    click.option("--since", metavar="T", help="From this time: '2016-05-02 10:15', 'yesterday' or '2h'."),
    click.option("--until", metavar="T", help="Up to this time."),
    click.option(
        "--timezone", metavar="ZONE", help="Of Marathon's clock, unless the input shows it. Default: this machine's."
    ),
    click.option("-o", "--output", type=Written(), metavar="FILE", help="Write here instead of standard output."),
    click.option("--unparsed", type=Written(), help="Write the records that could not be read here."),
    click.option("--strict", is_flag=True, help="Exit 1 if any record could not be read."),
    click.option("-q", "--quiet", is_flag=True, help="No summary and no progress; warnings stay."),
    click.option("-f", "--follow", is_flag=True, help="Keep reading files, URLs and topics as they grow."),
    click.option("--journal", "units", multiple=True, metavar="UNIT", help="Follow a systemd unit through journalctl."),
    click.option("--interval", metavar="SPAN", callback=span, help="Between polls of a followed URL. Default: 5s."),
    click.option("--ca-file", metavar="FILE", help="The CA certificates for https:// inputs."),
    click.option(
        "--kafka-option", "kafka_options", multiple=True, metavar="KEY=VALUE", help="A kafka-python setting. Repeats."
    ),
    click.option("--kafka-config", type=FILE, help="A file of KEY=VALUE settings."),
    click.option(
        "--kafka-timeout",
        metavar="S",
        callback=span,
        help="Give up after so long without progress. Default: 120; none if live.",
    ),
    click.option(
        "-j", "--jobs", type=click.IntRange(1, 1024), metavar="N", help="Processes. Default: all cores for large files."
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
)


def shared_options(command: F) -> F:
    for option in reversed(_SHARED):
        command = option(command)
    return command


class Options(Struct, kw_only=True):
    names: tuple[str, ...]
    apps: tuple[str, ...]
    types: tuple[str, ...]
    reasons: tuple[str, ...]
    since: str | None
    until: str | None
    timezone: str | None
    output: Path | None
    unparsed: Path | None
    strict: bool
    quiet: bool
    follow: bool
    units: tuple[str, ...]
    interval: float | None
    ca_file: str | None
    kafka_options: tuple[str, ...]
    kafka_config: Path | None
    kafka_timeout: float | None
    jobs: int | None
    scheduler: str | None
    kafka: str | None = None
    state: Path | None = None
    output_dir: Path | None = None

    def __post_init__(self) -> None:
        if not self.names and not self.units:
            if sys.stdin is None or sys.stdin.isatty():
                context = click.get_current_context()
                click.echo(context.get_help())
                context.exit()
            self.names = ("-",)
        if self.timezone is not None:
            find_zone(self.timezone)
        self._check_clashes()
        self._check_overwrites()

    @property
    def kinds(self) -> set[str]:
        return set(map(kind_of, self.names))

    @property
    def on_disk(self) -> bool:
        """The inputs are files that can be read more than once, and no more than they hold now."""
        paths = map(Path, self.names)
        plain = self.kinds == {"path"} and all(path.is_file() or path.is_dir() or not path.exists() for path in paths)
        return plain and not (self.follow or self.units or self.state)

    def filter(self, default_type: str = "rejection") -> Filter:
        return make_filter(self.types or default_type, self.apps, self.reasons, self.since, self.until, self.timezone)

    def inputs(self) -> Inputs:
        settings = {}
        if self.kafka or "topic" in self.kinds:
            from logmine.support.kafka_client import read_settings

            settings = read_settings(self.kafka_options, self.kafka_config)
        default_timeout = None if self.follow or self.units else _KAFKA_TIMEOUT
        return Inputs(
            self.names,
            self.timezone,
            self.follow,
            self.units,
            max(5.0 if self.interval is None else self.interval, 0.05),
            self.ca_file,
            settings,
            default_timeout if self.kafka_timeout is None else self.kafka_timeout,
            frozenset(path.resolve() for path in self._written()),
        )

    def _written(self) -> Iterable[Path]:
        context = click.get_current_context()
        paths = (context.params[each.name or ""] for each in context.command.params if isinstance(each.type, Written))
        return [path for path in paths if path and str(path) != "-"]

    def _check_clashes(self) -> None:
        kafka_flags = self.kafka_options or self.kafka_config or self.kafka_timeout is not None
        parallel = (self.jobs or 1) > 1
        clashes = {
            "--kafka-option, --kafka-config and --kafka-timeout need --kafka or a kafka:// input": (
                kafka_flags and not self.kafka and "topic" not in self.kinds
            ),
            "--ca-file is for https:// inputs; for Kafka use --kafka-option ssl_cafile=FILE": (
                self.ca_file and "url" not in self.kinds
            ),
            "--interval needs --follow and a URL": self.interval is not None
            and not (self.follow and "url" in self.kinds),
            "--state cannot resume standard input; give a file, or --journal UNIT": self.state
            and "stdin" in self.kinds,
            "--output-dir holds the events itself; leave out -o and --kafka": self.output_dir
            and (self.output or self.kafka),
            "--output-dir and --scheduler need files on disk, and no --follow, --journal or --state": (
                (self.output_dir or self.scheduler) and not self.on_disk
            ),
            "--jobs cannot split a run with --follow, --journal or --state": parallel
            and (self.follow or self.units or self.state),
            "--jobs and --scheduler exclude each other: the cluster has its own workers": self.jobs and self.scheduler,
        }
        for message, clash in clashes.items():
            if clash:
                raise SettingError(message)

    def _check_overwrites(self) -> None:
        written = [path for path in self._written() if not path.exists() or path.is_file() or path.is_dir()]
        if len({path.resolve() for path in written}) < len(written):
            raise SettingError("two options name the same file to write")
        read = [_identity(0 if name == "-" else name) for name in self.names]
        for path in written:
            if (identity := _identity(path)) and identity in read:
                raise SettingError(f"{path} is an input, and would be overwritten")


def _identity(file: str | Path | int) -> tuple[int, int] | None:
    try:
        status = os.stat(file)  # noqa: PTH116
    except (OSError, ValueError):
        return None
    return None if stat.S_ISCHR(status.st_mode) else (status.st_dev, status.st_ino)
