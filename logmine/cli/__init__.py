"""The command line: flags and wiring."""

import atexit
import gc
import sys

import click
import orjson

from logmine import __version__
from logmine.cli.parse import parse
from logmine.cli.stderr import say
from logmine.cli.why import why
from logmine.errors import LogmineError, SettingError
from logmine.events import json_schema


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
def schema() -> None:
    """Print the JSON Schema of the events."""
    click.echo(orjson.dumps(json_schema(), option=orjson.OPT_INDENT_2))


_COMMANDS = {
    command.name: click.version_option(__version__, prog_name="logmine")(command) for command in (parse, why, schema)
}


def main() -> None:
    # Events are short-lived and hold no cycles, so frequent collections find nothing; nor does the one at exit.
    atexit.register(gc.freeze)
    gc.freeze()
    gc.set_threshold(100_000, 20, 100)
    first, *rest = sys.argv[1:] or [""]
    try:
        if first in _COMMANDS:
            _COMMANDS[first].main(rest, f"logmine {first}")
        else:
            parse.main(sys.argv[1:], "logmine")
    except LogmineError as error:
        say(f"error: {error}")
        sys.exit(2 if isinstance(error, SettingError) else 1)
