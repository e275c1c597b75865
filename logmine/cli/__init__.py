"""The command line: flags and wiring."""

import atexit
import gc
import os
import sys
from functools import cache
from pathlib import Path
from typing import Any

import click
import orjson

from logmine import __version__
from logmine.cli.events import events as write_events
from logmine.cli.options import any_file
from logmine.cli.stderr import say
from logmine.errors import LogmineError, SettingError, cause_of
from logmine.model.events import json_schema
from logmine.outputs.text_file import write_result


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
def schema() -> None:
    """Print the JSON Schema of the events."""
    write_result("-", "answer", [orjson.dumps(json_schema(), option=orjson.OPT_INDENT_2), b"\n"])


_COMMAND_NAMES = ("why", "fit", "capacity", "report", "schema")
_add_version = click.version_option(__version__, prog_name="logmine")
_add_version(write_events)


@cache
def _commands() -> dict[str | None, click.Command]:
    """Import the commands that have a name. Writing events needs none of them."""
    from logmine.cli.planning import capacity, fit
    from logmine.cli.report import report
    from logmine.cli.why import why

    return {command.name: _add_version(command) for command in (why, fit, capacity, report, schema)}


class _Completion(click.Group):
    """To a shell, logmine is a group of commands one of which has no name."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, args if not args or args[0] in _COMMAND_NAMES else ["", *args])

    def get_command(self, ctx: click.Context, name: str) -> click.Command:
        return _commands().get(name, write_events)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[Any]:
        if incomplete.startswith("-"):
            own = write_events.make_context("logmine", [], resilient_parsing=True)
            return write_events.shell_complete(own, incomplete)
        return super().shell_complete(ctx, incomplete) or any_file(ctx, write_events.params[0], incomplete)


def _command_first(args: list[str]) -> list[str]:
    """Return the arguments with the command at the front, if only flags and their values come before it."""
    if not any(each in _COMMAND_NAMES for each in args[1:]):
        return args
    commands = (write_events, *_commands().values())
    options = (each for command in commands for each in command.params if isinstance(each, click.Option))
    with_a_value = {name for option in options if not option.is_flag for name in option.opts}
    at = 0
    while at < len(args) and args[at].startswith("-") and args[at] not in ("-", "--"):
        at += 2 if args[at] in with_a_value else 1
    # A file can have the name of a command.
    if 0 < at < len(args) and args[at] in _COMMAND_NAMES and not Path(args[at]).exists():
        return [args[at], *args[:at], *args[at + 1 :]]
    return args


def plugin() -> None:
    """Run as `kubectl logmine`, whose input is the current cluster and whose default command is `why`."""
    args = _command_first(sys.argv[1:])
    sys.argv[1:] = args if args and args[0] in _COMMAND_NAMES else ["why", *args]
    main(is_plugin=True)


def main(is_plugin: bool = False) -> None:
    # Events are short-lived and hold no cycles, so frequent collections find nothing; nor does the one at exit.
    atexit.register(gc.freeze)
    gc.freeze()
    gc.set_threshold(100_000, 20, 100)
    # glibc keeps freed memory up to twice its largest freed block. Else it hands each read's buffers back and forth.
    bytes(8 << 20)
    first, *rest = _command_first(sys.argv[1:]) or [""]
    try:
        if "_LOGMINE_COMPLETE" in os.environ:
            _Completion(commands=list(_commands().values())).main([], "logmine")
        elif is_plugin:
            from logmine.cli.kubectl import AS_PLUGIN

            _commands()[first].main(rest, f"kubectl logmine {first}", obj=AS_PLUGIN)
        elif first in _COMMAND_NAMES:
            _commands()[first].main(rest, f"logmine {first}")
        else:
            write_events.main(sys.argv[1:], "logmine")
    except LogmineError as error:
        say(f"error: {error}")
        sys.exit(2 if isinstance(error, SettingError) else 1)
    except OSError as error:
        # Help and version, which click writes itself.
        say(f"error: {cause_of(error)}")
        os._exit(1)
