"""The flags that every command shares, and the checks that they make sense together."""

import os
import stat
import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click
from click.core import ParameterSource
from msgspec import Struct

from logmine.decoding.reading import Inputs, has_one_host, kind_of
from logmine.errors import SettingError
from logmine.logs.shippers.table import read_fields
from logmine.model.events import EVENT_TYPES
from logmine.model.filters import Filter, make_filter
from logmine.model.reasons import CATEGORY
from logmine.model.time import find_zone, parse_span
from logmine.outputs.own_files import belongs_to_archive, check_ours, holds_data, is_stream
from logmine.storage.files import AnyPath, is_special
from logmine.storage.objects import is_object, object_at

F = TypeVar("F", bound=Callable[..., Any])

SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 110}
FILE = click.Path(dir_okay=False, path_type=Path)
_KAFKA_TIMEOUT = 120.0


class Written(click.Path):
    """The type of each flag that names something to write. That keeps it from overwriting an input, or being read."""

    def __init__(self, directory: bool = False) -> None:
        super().__init__(file_okay=not directory, dir_okay=directory, readable=False, path_type=Path)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not (isinstance(value, str) and is_object(value)):
            return super().convert(value, param, ctx)
        return object_at(value) if self.dir_okay else self.fail("only --output-dir writes to s3://", param, ctx)


def span(context: click.Context, parameter: click.Parameter, text: str | None) -> float | None:
    try:
        return None if text is None else parse_span(text)
    except SettingError as error:
        raise click.BadParameter(str(error)) from None


def _only_one(context: click.Context, parameter: click.Parameter, names: tuple[str, ...]) -> str | None:
    if context.get_parameter_source("cluster") is ParameterSource.ENVIRONMENT:
        return os.environ["LOGMINE_CLUSTER"]
    if len(set(names)) > 1:
        raise click.BadParameter(
            "it names the cluster of all inputs; write each cluster's events with its own, then read those together"
        )
    return next(iter(names), None)


def _completing(*names: str) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    return lambda context, parameter, typed: [name for name in names if name.lower().startswith(typed.lower())]


def any_file(context: click.Context, parameter: click.Parameter, typed: str) -> list[Any]:
    return click.Path().shell_complete(context, parameter, typed)


def service_option(*names: str, **keys: Any) -> Callable[[F], F]:
    """A flag that a service sets is also read from a variable: --ca-file from LOGMINE_CA_FILE."""
    flag = next(name for name in names if name.startswith("--"))
    return click.option(*names, envvar=f"LOGMINE_{flag[2:].upper().replace('-', '_')}", **keys)


def _option(*names: str, **keys: Any) -> tuple[str, tuple[str, ...], dict[str, Any]]:
    return next(name for name in names if name.startswith("--")), names, keys


_TYPES = f"{', '.join(EVENT_TYPES)} or all. Repeats. Default: rejection."
_SHARED = (
    _option("--app", "apps", multiple=True, metavar="GLOB", help="Only these apps, such as '/shop/*'. Repeats."),
    _option(
        "--type", "types", multiple=True, metavar="TYPE", help=_TYPES, shell_complete=_completing(*EVENT_TYPES, "all")
    ),
    _option(
        "--reason",
        "reasons",
        multiple=True,
        metavar="NAME",
        help="Such as InsufficientCpus. Repeats.",
        shell_complete=_completing(*CATEGORY),
    ),
    _option("--since", metavar="T", help="From this time: '2016-05-02 10:15', 'yesterday' or '2h'."),
    _option("--until", metavar="T", help="Up to this time."),
    _option(
        "--timezone", metavar="ZONE", help="Of Marathon's clock, unless the input shows it. Default: this machine's."
    ),
    _option(
        "--field",
        "fields",
        multiple=True,
        metavar="NAME=PATH",
        help="Where a shipper's JSON or CSV has the message, time, host, pid or order. Repeats.",
    ),
    _option(
        "--cluster", metavar="NAME", multiple=True, callback=_only_one, help="The cluster that these inputs are from."
    ),
    _option("-o", "--output", type=Written(), metavar="FILE", help="Write here instead of standard output."),
    _option("--unparsed", type=Written(), help="Write the records that could not be read here."),
    _option("--strict", is_flag=True, help="Exit 1 if any record could not be read."),
    _option("-q", "--quiet", is_flag=True, help="No summary and no progress; warnings stay."),
    _option("-f", "--follow", is_flag=True, help="Keep reading files, URLs and topics as they grow."),
    _option("--journal", "units", multiple=True, metavar="UNIT", help="Follow a systemd unit through journalctl."),
    _option("--interval", metavar="SPAN", callback=span, help="Between polls of a followed URL. Default: 5s."),
    _option("--listen", metavar="[HOST:]PORT", help="Serve /metrics and /healthz; for why, also the page."),
    _option("--ca-file", metavar="FILE", help="The CA certificates for https:// URLs."),
    _option("--header-file", type=FILE, help="Request headers for URL inputs, such as DC/OS's token."),
    _option(
        "--kafka-option", "kafka_options", multiple=True, metavar="KEY=VALUE", help="A kafka-python setting. Repeats."
    ),
    _option("--kafka-config", type=FILE, help="A file of KEY=VALUE settings."),
    _option(
        "--kafka-timeout",
        metavar="S",
        callback=span,
        help="Give up after so long without progress. Default: 120; none if live.",
    ),
    _option(
        "-j", "--jobs", type=click.IntRange(1, 1024), metavar="N", help="Processes. Default: all cores for large files."
    ),
    _option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
)
LIVE_FLAGS = ("--follow", "--journal", "--interval", "--listen")
_OF_A_SERVICE = {
    *(*LIVE_FLAGS, "--type", "--timezone", "--field", "--cluster"),
    *("--ca-file", "--header-file", "--kafka-config", "--kafka-timeout"),
}


def shared_options(without: Collection[str] = ()) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for flag, names, keys in reversed([each for each in _SHARED if each[0] not in without]):
            command = (service_option if flag in _OF_A_SERVICE else click.option)(*names, **keys)(command)
        return click.argument("names", nargs=-1, metavar="[INPUT]...", shell_complete=any_file)(command)

    return decorate


# Each heading of the help begins at one flag. The command's own flags come first.
_HEADINGS = {
    "--alertmanager": "Alerts",
    "--namespace": "As in kubectl",
    "--since": "Filters",
    "--timezone": "About the input",
    "--output": "Output",
    "--follow": "Live input",
    "--ca-file": "Servers and Kafka",
    "--jobs": "Large inputs",
    "--kafka": "Delivery",
    "--help": "Other",
    "--version": "Other",
}


class Grouped(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        heading, groups = "Options", dict[str, list[tuple[str, str]]]()
        for each in self.get_params(ctx):
            if record := each.get_help_record(ctx):
                heading = "Filters" if each.name == "apps" else _HEADINGS.get(max(each.opts, key=len), heading)
                groups.setdefault(heading, []).append(record)
        for heading, records in groups.items():
            with formatter.section(heading):
                formatter.write_dl(records)


class Options(Struct, kw_only=True):
    names: tuple[str, ...]
    apps: tuple[str, ...] = ()
    types: tuple[str, ...] = ()
    reasons: tuple[str, ...] = ()
    since: str | None = None
    until: str | None = None
    timezone: str | None
    fields: tuple[str, ...] = ()
    cluster: str | None
    output: Path | None
    unparsed: Path | None
    strict: bool
    quiet: bool
    follow: bool = False
    units: tuple[str, ...] = ()
    interval: float | None = None
    listen: str | None = None
    header_file: Path | None
    ca_file: str | None
    kafka_options: tuple[str, ...]
    kafka_config: Path | None
    kafka_timeout: float | None
    jobs: int | None
    scheduler: str | None
    kafka: str | None = None
    state: Path | None = None
    output_dir: AnyPath | None = None
    prune: bool = False
    topic: str | None = None
    also_read: tuple[str, ...] = ()
    has_alerts: bool = False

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
    def objects(self) -> list[AnyPath]:
        return [object_at(name) for name in self.names if is_object(name)]

    @property
    def in_files(self) -> bool:
        """The inputs are files that can be read more than once, and no more than they hold now."""
        plain = self.kinds == {"path"} and not any(map(is_special, self.names))
        return plain and not (self.follow or self.units or self.state or self.listen)

    def filter(self) -> Filter:
        return make_filter(self.types, self.apps, self.reasons, self.since, self.until, self.timezone)

    def check_answer_files(self, html: Path | None = None) -> None:
        """Before the reading, which can take long."""
        check_ours(str(self.output or "-"), "answer")
        check_ours(str(html or "-"), "page")

    def would_replace(self, html: Path | None = None) -> bool:
        return any(holds_data(path) for path in (self.output, html) if path and not is_stream(str(path)))

    def typed_filters(self) -> dict[str, list[str]]:
        """Those that were given, in a form that is the same whenever the command is."""
        wanted = self.filter()
        typed: dict[str, Sequence[str | None]] = {
            "--app": wanted.apps,
            "--reason": wanted.reasons,
            "--since": [self.since],
            "--until": [self.until],
        }
        typed["--type"] = ["all"] if set(wanted.types) >= set(EVENT_TYPES) else wanted.types
        return {flag: given for flag, values in typed.items() if (given := sorted(set(filter(None, values))))}

    def inputs(self, tasks_of: Sequence[str] | None = None) -> Inputs:
        settings = {}
        if self.kafka or "topic" in self.kinds:
            from logmine.inputs.kafka_client import read_settings

            settings = read_settings(self.kafka_options, self.kafka_config)
        default_timeout = None if self.follow or self.units else _KAFKA_TIMEOUT
        # The definitions of `fit` can be URLs too.
        definitions = click.get_current_context().params.get("files", ())
        return Inputs(
            self.names,
            self.timezone,
            self.follow,
            self.units,
            max(5.0 if self.interval is None else self.interval, 0.05),
            self.ca_file,
            settings,
            default_timeout if self.kafka_timeout is None else self.kafka_timeout,
            frozenset(path.resolve() for path in (*self._written(), Path("/dev/stdout"))),
            self.header_file,
            tasks_of,
            has_one_host([*self.names, *definitions]),
            read_fields(pair.partition("=")[::2] for pair in self.fields),
        )

    def _written(self) -> Iterable[AnyPath]:
        context = click.get_current_context()
        paths = (context.params[each.name or ""] for each in context.command.params if isinstance(each.type, Written))
        return [path for path in paths if path and str(path) != "-"]

    def _check_clashes(self) -> None:
        def typed(*names: str) -> bool:
            """A variable is set for every command, and one that does not apply is no mistake."""
            return ParameterSource.COMMANDLINE in map(click.get_current_context().get_parameter_source, names)

        kafka_flags, has_url = typed("kafka_options", "kafka_config", "kafka_timeout"), "url" in self.kinds
        goes_on = self.follow or self.units or self.state
        is_nameless = self.cluster is not None and not (self.cluster.strip() and self.cluster.isprintable())
        clashes = {
            "--kafka-option, --kafka-config and --kafka-timeout need --kafka or a kafka:// input": (
                kafka_flags and not self.kafka and "topic" not in self.kinds
            ),
            "--ca-file is for https:// inputs; for Kafka use --kafka-option ssl_cafile=FILE": (
                typed("ca_file") and not (has_url or self.has_alerts)
            ),
            "--header-file is for http(s):// inputs": typed("header_file") and not has_url,
            "--cluster needs a name": is_nameless,
            "--interval needs --follow and a URL": typed("interval") and not (self.follow and has_url),
            "--state cannot resume standard input; give a file, or --journal UNIT": self.state and "-" in self.names,
            "s3:// inputs cannot be followed or resumed; with --output-dir, a rerun does what is missing": (
                self.objects and goes_on
            ),
            "--prune needs --output-dir": self.prune and not self.output_dir,
            "--output-dir holds the events itself; leave out -o and --kafka": (
                self.output_dir and (self.output or self.kafka)
            ),
            "--output-dir and --scheduler need stored files, and no --follow, --journal, --listen or --state": (
                (self.output_dir or self.scheduler) and not self.in_files
            ),
            "--jobs cannot split a run with --follow, --journal, --listen or --state": (
                (self.jobs or 1) > 1 and (goes_on or self.listen)
            ),
            "--jobs and --scheduler exclude each other: the cluster has its own workers": self.jobs and self.scheduler,
        }
        for message, clash in clashes.items():
            if clash:
                raise SettingError(message)

    def _check_overwrites(self) -> None:
        written = [path for path in self._written() if not is_special(str(path))]
        if len({path.resolve() for path in written}) < len(written):
            raise SettingError("two options name the same file to write")
        if isinstance(self.output_dir, Path) and self.unparsed and belongs_to_archive(self.unparsed, self.output_dir):
            raise SettingError(f"the archive in {self.output_dir} uses the name {self.unparsed}; choose another")
        names = (*self.names, self.header_file, self.kafka_config, self.ca_file, *self.also_read)
        read = [_identity(0 if name == "-" else name) for name in names if name]
        for path in written:
            if path in self.objects or ((identity := _identity(str(path))) and identity in read):
                raise SettingError(f"{path} is an input, and would be overwritten")
        if (identity := _identity(1)) and identity in read and stat.S_ISREG(os.fstat(1).st_mode):
            raise SettingError("standard output goes to one of the inputs; redirect it to another file")
        if self.unparsed:
            check_ours(str(self.unparsed), "unparsed", self.state)


def _identity(file: str | Path | int) -> tuple[int, int] | None:
    try:
        status = os.stat(file)  # noqa: PTH116
    except (OSError, ValueError):
        return None
    return None if stat.S_ISCHR(status.st_mode) else (status.st_dev, status.st_ino)
