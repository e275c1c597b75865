"""`logmine report`."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from logmine.cli.kubectl import kubectl_options, take_scope
from logmine.cli.options import LIVE_FLAGS, SETTINGS, Grouped, Options, Written, shared_options
from logmine.cli.stderr import say
from logmine.errors import SettingError
from logmine.model.time import find_zone
from logmine.model.words import counted
from logmine.outputs.formats import FORMATS
from logmine.outputs.text_file import split_compression

_EXAMPLES = """\b
Examples:
  logmine report --since 30d /var/log/syslog*
  logmine report --html november.html --since 2026-11-01 --until 2026-12-01 events/
  logmine report --app /shop/api kafka://broker:9092/logmine.events
  logmine report -o waits.csv events/

Exit status: 0 done, 1 an input failed, 2 wrong usage.
"""


@click.command(cls=Grouped, context_settings=SETTINGS, epilog=_EXAMPLES)
@click.option("-v", "--verbose", is_flag=True, help="Every row, and the hosts that refused most.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.option(
    "--format", "rows", type=click.Choice(FORMATS), help="Only the waits, as rows. Default: by the name given to -o."
)
@click.option("--html", type=Written(), help="Also write a self-contained page.")
@kubectl_options
@shared_options(without=("--type", "--reason", *LIVE_FLAGS))
def report(verbose: bool, as_json: bool, rows: str | None, html: Path | None, **flags: Any) -> None:
    """Say who waited over a period, for how long, and why. With --app, also what happened to it, in order.

    An INPUT is a file, a directory, - (the default), an http(s):// or s3:// URL, kafka://HOST:PORT/TOPIC or
    kube://[CONTEXT].
    """
    from logmine.answers.clusters import present_of
    from logmine.answers.history import History
    from logmine.answers.report import report_on
    from logmine.cli.answering import collect, print_answer, working

    if as_json and rows:
        raise SettingError("--json gives the whole report, and --format only its waits; choose one")
    scope = take_scope(flags)
    flags["apps"] = scope.apps(flags["apps"])
    options = Options(**flags)
    output, history = str(options.output or "-"), History(options.filter(), every_timeline=bool(html))
    stem = split_compression(output)[0].lower()
    rows = rows or next((each for each in FORMATS if stem.endswith(f".{each}") and not as_json), None)
    run, collector = collect(options, None, html, history)
    with working(options):
        answer = report_on(history, present_of(run.report), options.timezone)
    answer.cannot_tell[:0] = collector.failures()

    def render() -> Any:
        from logmine.views.report import render_report

        return render_report(answer, verbose)

    with suppress(BrokenPipeError):
        if html:
            from logmine.views.report_page import render_report_page

            page = render_report_page(answer, find_zone(options.timezone), verbose)
            run.write_result(str(html), "page", [page.encode()])
        if not options.apps:
            answer.timeline = []
        if rows:
            from logmine.outputs.csv_table import as_rows

            run.write_result(output, "answer", [as_rows(answer.waits, rows)])
        elif not str(html) == output == "-":
            print_answer(run, answer, output, None if as_json else render)
    if rows and answer.gaps:
        say(f"warning: the input has {counted(len(answer.gaps), 'gap')}, whose waits are in no row")
    for doubt in answer.cannot_tell if rows or as_json else ():
        say(f"cannot tell: {doubt}")
    sys.exit(run.conclude(advises=False))
