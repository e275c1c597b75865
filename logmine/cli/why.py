"""`logmine why`."""

import sys
from pathlib import Path
from typing import Any

import click

from logmine.cli.options import SETTINGS, Options, Written, shared_options, span
from logmine.cli.run import Run
from logmine.cli.stderr import say
from logmine.events import EVENT_TYPES
from logmine.support.filters import Filter
from logmine.support.text import listed
from logmine.support.times import format_span

_EXAMPLES = """\b
Examples:
  journalctl -u marathon | logmine why
  logmine why --app /shop/api --html incident.html /var/log/syslog
  logmine why http://marathon.example:8080 --fail-after 10m
  logmine why --follow http://yunikorn.example:9080

The filters limit which apps are shown; the diagnosis learns from every event.
Exit status: 0 done, 1 an input failed, 2 wrong usage, 3 an app has waited longer than --fail-after.
"""


@click.command(context_settings=SETTINGS, epilog=_EXAMPLES)
@shared_options
@click.option("--json", "as_json", is_flag=True, help="Print the diagnosis as JSON.")
@click.option("--html", type=Written(), help="Also write a self-contained page.")
@click.option("--fail-after", metavar="SPAN", callback=span, help="Exit 3 if an app has waited longer, such as 10m.")
def why(as_json: bool, html: Path | None, fail_after: float | None, **flags: Any) -> None:
    """Say why each app waits, and the smallest change that would start it.

    An INPUT is a file, a directory, - (the default), an http(s):// URL or kafka://HOST:PORT/TOPIC.
    """
    from logmine.views.report_view import ReportView, Views

    options = Options(**flags)
    run = Run(options, Filter(EVENT_TYPES))
    views = Views(str(options.output or "-"), as_json, html, options.filter(default_type="all"))
    view = ReportView(views, live=run.inputs.live, is_caught_up=lambda: run.caught_up)
    run.logs_status = not view.redraws

    def overdue() -> list[str]:
        apps = view.diagnosis.apps if fail_after is not None else []
        return [app.name for app in apps if app.is_stuck and (app.waited_seconds or 0) > (fail_after or 0)]

    def stop_if_overdue() -> None:
        """An alert check on a live input ends as soon as it has something to say."""
        if run.inputs.live and overdue():
            run.stop()

    view.on_update = stop_if_overdue
    try:
        run.execute(lambda: [view], shows_bar=True)
        view.finish(still_live=run.stopping() and run.has_waited, read_all=not run.report.tally.failed_inputs)
    except BrokenPipeError:
        return
    status = run.conclude()
    if names := overdue():
        say(f"waiting for longer than {format_span(fail_after or 0)}: {listed(names)}")
    sys.exit(status or 3 * bool(names))
