"""`logmine` with no command: writes events."""

import sys
from typing import Any

import click
from click.core import ParameterSource

from logmine.cli.options import SETTINGS, Grouped, Options, Written, service_option, shared_options
from logmine.cli.run import Run
from logmine.decoding.reading import kind_of
from logmine.errors import OutputError, SettingError
from logmine.outputs.formats import FORMATS, file_opener
from logmine.outputs.json_lines import JsonLines
from logmine.outputs.sink import Sink

_TOPIC = "logmine.events"
_EXAMPLES = """\b
Examples:
  journalctl -u marathon | logmine
  logmine --app '/shop/*' --since 2h /var/log/syslog
  logmine --journal marathon --type all --kafka broker:9092 --state logmine.state
  logmine /archive/logs --output-dir events

\b
Other commands:
  logmine why [INPUT]...        why each app waits, and what would start it
  logmine fit [INPUT]...        how many instances of an app would fit, and where
  logmine capacity [INPUT]...   what is free, and what the waiting apps lack
  logmine report [INPUT]...     who waited over a period, for how long, and why
  logmine schema                the JSON Schema of the events

Exit status: 0 all was read and delivered, 1 an input or a delivery failed, 2 wrong usage.
"""


def _check_no_loop(options: Options) -> None:
    """Refuse to write to a topic that is being read, which would feed each event back in for ever."""
    for name in options.names if options.kafka else ():
        brokers, _, topic = name.partition("://")[2].partition("/")
        if kind_of(name) == "topic" and topic == options.topic:
            from logmine.inputs.kafka_client import share_a_broker

            if share_a_broker(brokers, options.kafka or ""):
                raise SettingError(f"the topic {topic} is an input; write to another one with --topic")


@click.command(cls=Grouped, context_settings=SETTINGS, epilog=_EXAMPLES)
@shared_options()
@service_option(
    "--kafka", metavar="HOST:PORT[,...]", help="Send events to these brokers; stdout stays empty without -o -."
)
@service_option("--topic", metavar="NAME", help=f"Default: {_TOPIC}.")
@service_option("--state", type=Written(), help="Resume from this file, and keep it up to date. -o then appends.")
@click.option(
    "--output-dir", type=Written(directory=True), help="Write parts here or to s3://; a rerun does what is missing."
)
@click.option(
    "--format", "file_format", type=click.Choice(FORMATS), help="Default: by the name given to -o, else jsonl."
)
@click.option("--prune", is_flag=True, help="With --output-dir: drop the events of inputs that are gone.")
def events(file_format: str | None, **flags: Any) -> None:
    """Write one JSON line for each offer that Marathon turned down: which app, which host, why, and by how much.

    An INPUT is a file, a directory, - (the default), an http(s):// or s3:// URL, kafka://HOST:PORT/TOPIC or
    kube://[CONTEXT]. It can hold a log, also in a shipper's JSON or CSV, the JSON of Marathon, Mesos or YuniKorn,
    kubectl's output, or logmine's own events, compressed or not.

    The name given to -o decides: events.csv is CSV, and .gz, .bz2, .xz or .zst compresses.
    """
    options = Options(**flags)
    options.topic = (_TOPIC if options.topic is None else options.topic) if options.kafka else None
    if click.get_current_context().get_parameter_source("topic") is ParameterSource.COMMANDLINE and not options.kafka:
        raise SettingError("--topic needs --kafka; to read a topic, give kafka://HOST:PORT/TOPIC")
    _check_no_loop(options)
    run = Run(options, options.filter())
    output = str(options.output or ("" if options.kafka or options.output_dir else "-"))
    if file_format == "csv" and not output:
        raise SettingError("parts and Kafka messages are JSON; --format csv is for standard output and -o")
    open_file = file_opener(output, file_format, options.state) if output else None

    run.only_writes_json = not options.kafka and getattr(open_file, "func", None) is JsonLines

    def open_sinks() -> list[Sink]:
        sinks: list[Sink] = []
        if options.kafka:
            from logmine.outputs.kafka import KafkaSink

            settings, timeout = run.inputs.kafka_settings, run.inputs.kafka_timeout
            sink = KafkaSink(options.kafka, options.topic or "", settings, timeout, run.report, run.while_blocked)
            sinks.append(sink)
        if open_file:
            sinks.insert(0, open_file())
        return sinks

    try:
        run.execute(open_sinks, shows_bar=not (output == "-" and sys.stdout.isatty()))
    except BrokenPipeError:
        if options.kafka:
            raise OutputError("the output pipe was closed, and Kafka did not get every event") from None
        return
    sys.exit(run.conclude())
