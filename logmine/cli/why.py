"""`logmine why`."""

import sys
import time
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from logmine.cache import BoundedCache
from logmine.cli.alerts import alert_options, open_alerter, page_url, take_alert_flags
from logmine.cli.kubectl import kubectl_options, take_scope
from logmine.cli.options import SETTINGS, Grouped, Options, Written, shared_options, span
from logmine.cli.run import Run
from logmine.cli.stderr import say
from logmine.errors import SettingError
from logmine.model.events import EVENT_TYPES
from logmine.model.filters import Filter
from logmine.model.time import NEVER, SECOND, find_zone, format_span, instant, parse_moment
from logmine.model.words import listed

_LIVE_CACHE_DIVISOR = 6
_EXAMPLES = """\b
Examples:
  journalctl -u marathon | logmine why
  kubectl describe pod web-5f6d7c8b9-x2x2x | logmine why
  kubectl logmine why deploy/web -n shop
  logmine why --app /shop/api --html incident.html /var/log/syslog
  logmine why http://marathon.example:8080 --fail-after 10m
  logmine why --follow --listen 9464 http://yunikorn.example:9080
  logmine why --follow --alertmanager http://alertmanager.example:9093 --cluster prod kube://

The filters limit which apps are shown; the diagnosis learns from every event.

Exit status: 0 done, 1 an input failed, 2 wrong usage. With --fail-after: 3 an app has waited longer,
4 the input cannot tell.
"""


@click.command(cls=Grouped, context_settings=SETTINGS, epilog=_EXAMPLES)
@click.option("-v", "--verbose", is_flag=True, help="Every fix, and all the evidence.")
@click.option("--json", "as_json", is_flag=True, help="Print the diagnosis as JSON.")
@click.option("--html", type=Written(), help="Also write a self-contained page.")
@click.option("--fail-after", metavar="SPAN", callback=span, help="Exit 3 if an app has waited longer, such as 10m.")
@click.option("--at", metavar="T", help="Answer as of this time, for a post-mortem.")
@alert_options
@kubectl_options
@shared_options(without=["--type"])
def why(
    verbose: bool, as_json: bool, html: Path | None, fail_after: float | None, at: str | None, **flags: Any
) -> None:
    """Say why each app waits, and the smallest change that would start it.

    An INPUT is a file, a directory, - (the default), an http(s):// or s3:// URL, kafka://HOST:PORT/TOPIC or
    kube://[CONTEXT].
    """
    from logmine.answers.why import overdue
    from logmine.cli.answering import working
    from logmine.cli.why_view import STILL_READING, Views, WhyView

    scope = take_scope(flags)
    in_detail = bool(flags["apps"] or scope.objects)
    flags["apps"] = scope.apps(flags["apps"])
    alerting = take_alert_flags(flags)
    options = Options(**flags, has_alerts=bool(alerting))
    options.check_answer_files(html)
    run = Run(options, Filter(EVENT_TYPES), tasks_of=options.filter().apps)
    live = run.inputs.live or bool(run.service)
    if at and live:
        raise SettingError("--at answers for the past; leave out --follow, --journal and --listen")
    BoundedCache.budget_divisor = _LIVE_CACHE_DIVISOR if live else 1
    views = Views(str(options.output or "-"), as_json, html, options.filter(), verbose, in_detail, fail_after)
    at = at or (None if live else options.until)
    moment = NEVER if at is None else parse_moment(at, find_zone(options.timezone))
    view = WhyView(views, run, moment, live, scope.is_complete)
    run.logs_status = not view.redraws
    alerter = open_alerter(alerting, options, run) if alerting else None

    def on_update(caught_up: bool) -> None:
        """Show the answer, and end a live check as soon as it has something to say."""
        if run.service:
            run.service.publish(view.diagnosis, view.headroom(), is_reading=not caught_up)
        if alerter and alerting:
            alerter.page = page_url(alerting, run)
            alerter.update(view.diagnosed, view.clusters, view.present)
        if fail_after is not None and run.inputs.live:
            is_blind = any(time.time() - since > fail_after for since in run.report.failing().values())
            silent = (instant(each.time) / SECOND for each in view.diagnosis.signs_of_life if each.is_overdue)
            is_blind = is_blind or any(time.time() - since > fail_after for since in silent)
            if is_blind or (caught_up and overdue(view.diagnosis, fail_after)):
                run.stop()

    view.on_update = on_update
    if run.service:
        view.diagnosis.cannot_tell.append(STILL_READING)
        run.service.publish(view.diagnosis, None, is_reading=True)
    why_stopped = None
    try:
        run.execute(lambda: [view], shows_bar=True)
        why_stopped = None if run.stopping() else "its input has ended"
        if run.was_cut_short or (not run.has_result and options.would_replace(html)):
            sys.exit(run.conclude(advises=False) or 1)
        with nullcontext() if run.is_live else working(options):
            view.conclude(run.inputs.live or (run.stopping() and run.has_waited))
        view.finish(read_all=not run.report.totals.failed_inputs)
    except Exception as error:
        # Whoever starts a run sees an error at its start. Later, nobody may be looking.
        if view.present.is_followed:
            why_stopped = "it has met an error"
        if not isinstance(error, BrokenPipeError):
            raise
        return
    finally:
        if alerter:
            alerter.close(why_stopped)
    status = run.conclude(advises=False)
    if fail_after is not None and (names := overdue(view.diagnosis, fail_after)):
        say(f"waiting for longer than {format_span(fail_after)}: {listed(names)}")
        status = status or 3
    elif fail_after is not None and not status:
        doubts = view.diagnosis.cannot_tell
        for doubt in doubts:
            say(f"cannot tell: {doubt}")
        status = 4 if doubts else 0
    sys.exit(status)
