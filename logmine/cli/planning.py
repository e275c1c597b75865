"""`logmine fit` and `logmine capacity`."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from logmine.cli.kubectl import kubectl_options, take_scope
from logmine.cli.options import LIVE_FLAGS, SETTINGS, Grouped, Options, Written, shared_options
from logmine.cli.stderr import say
from logmine.errors import SettingError
from logmine.library import read_definitions
from logmine.model.filters import make_filter

_NO_FILTERS = ("--app", "--type", "--reason", "--since", "--until", *LIVE_FLAGS)
_WITHOUT = click.option(
    "--without",
    multiple=True,
    metavar="HOST",
    help="As if this host, or those with ATTRIBUTE=VALUE, were drained. Repeats.",
)
_FIT_EXAMPLES = """\b
Examples:
  logmine fit --definition app.json http://mesos.example:5050
  helm template shop | kubectl logmine fit --definition - -n shop
  logmine fit --without rack=r2 http://mesos.example:5050 http://marathon.example:8080
  logmine fit --app /shop/api --set cpus=2 --set instances=10 /var/log/syslog
  logmine fit --set cpus=4 --set mem=8192 --set queue=root.batch http://yunikorn.example:9080

--set takes cpus, mem, disk, gpus, instances, ports, roles, constraint (repeats; empty clears),
queue, role, region and release.

Exit status: 0 all fit, 1 an input failed, 2 wrong usage, 3 not all fit, 4 the input cannot tell.
"""
_CAPACITY_EXAMPLES = """\b
Example:
  logmine capacity --by rack http://mesos.example:5050 http://marathon.example:8080

Exit status: 0 done, 1 an input failed, 2 wrong usage, 4 the input shows no agent.
"""


@click.command(cls=Grouped, context_settings=SETTINGS, epilog=_FIT_EXAMPLES)
@click.option(
    "--definition",
    "files",
    multiple=True,
    type=click.Path(allow_dash=True),
    help="A Marathon app, pod or group, or Kubernetes manifests.",
)
@click.option("--app", "ids", multiple=True, metavar="ID", help="An app of the input, or of the definition. Repeats.")
@click.option("--set", "pairs", multiple=True, metavar="KEY=VALUE", help="Change the app, such as cpus=2. Repeats.")
@_WITHOUT
@click.option("-v", "--verbose", is_flag=True, help="In a drain, every app and where it would go.")
@click.option("--json", "as_json", is_flag=True, help="Print the answer as JSON.")
@kubectl_options
@shared_options(without=_NO_FILTERS)
def fit(
    files: tuple[str, ...],
    ids: tuple[str, ...],
    pairs: tuple[str, ...],
    without: tuple[str, ...],
    verbose: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Say how many instances of an app would fit, where, and what stops the next.

    An INPUT shows the hosts: the Mesos master, Marathon's queue or log, YuniKorn or Kubernetes, live or saved.
    With --without and no app, the apps are those that would have to move.
    """
    from logmine.answers.clusters import Clusters, present_of
    from logmine.answers.fit import fit_apps
    from logmine.answers.settings import read_settings
    from logmine.cli.answering import collect, print_answer, working
    from logmine.cluster.state import Retention

    scope = take_scope(flags)
    ids = scope.apps(ids) if scope.objects or (ids and not files) else ids
    options, settings = Options(**flags, also_read=files), read_settings(pair.partition("=")[::2] for pair in pairs)
    if not (files or ids or pairs or without):
        raise SettingError("say which app: give --definition FILE, --app ID, --set KEY=VALUE, or --without HOST")
    if "-" in files and "-" in options.names:
        raise SettingError("standard input cannot be both the definition and the input")
    definitions = [each for name in files for each in read_definitions(Path(name) if "://" not in name else name)]
    asked = ["*"] if without else [*(each.app_id for each in definitions if each.app_id), *ids]
    run, collector = collect(options, asked, None, Clusters(retention=Retention(is_complete=scope.is_complete)))
    if run.report.totals.failed_inputs:
        sys.exit(run.conclude(advises=False))
    with working(options):
        answer = fit_apps(
            collector.clusters,
            present_of(run.report),
            definitions,
            make_filter(apps=ids),
            settings,
            without,
            scope.namespace,
        )

    def render() -> Any:
        from logmine.views.planning import render_fit

        return render_fit(answer, verbose)

    with suppress(BrokenPipeError):
        print_answer(run, answer, str(options.output or "-"), None if as_json else render)
    for doubt in answer.cannot_tell if as_json else ():
        say(f"cannot tell: {doubt}")
    if status := run.conclude(advises=False):
        sys.exit(status)
    if any(app.places < app.instances for app in answer.apps):
        sys.exit(3)
    sys.exit(4 if answer.cannot_tell else 0)


@click.command(cls=Grouped, context_settings=SETTINGS, epilog=_CAPACITY_EXAMPLES)
@click.option("--by", metavar="ATTRIBUTE", help="Also add up by this attribute, such as rack or zone.")
@_WITHOUT
@click.option("--json", "as_json", is_flag=True, help="Print the answer as JSON.")
@click.option("--html", type=Written(), help="Also write the page, which pictures each host's room.")
@kubectl_options
@shared_options(without=_NO_FILTERS)
def capacity(by: str | None, without: tuple[str, ...], as_json: bool, html: Path | None, **flags: Any) -> None:
    """Say what is free, what is stranded, and how many more hosts the waiting apps need.

    Give the Mesos master for the totals, and Marathon's queue or log for the waiting apps.
    YuniKorn and Kubernetes show both. Where the input shows what runs, each host whose loss would hurt is named.
    """
    from logmine.answers.capacity import headroom
    from logmine.answers.clusters import Clusters, present_of
    from logmine.answers.fit import NO_AGENT
    from logmine.answers.why import diagnose
    from logmine.cli.answering import collect, print_answer, working, write_page
    from logmine.cluster.state import Retention
    from logmine.views.planning import render_capacity

    scope = take_scope(flags)
    if scope.objects:
        raise SettingError(f"capacity is about the whole cluster, and {scope.objects[0]} is no file")
    options = Options(**flags)
    run, collector = collect(options, ["*"], html, Clusters(retention=Retention(is_complete=scope.is_complete)))
    with working(options):
        present = present_of(run.report)
        diagnosis = diagnose(collector.clusters, present) if html else None
        answer = headroom(collector.clusters, present, by, without)
    answer.cannot_tell[:0] = collector.failures()
    if html and diagnosis and answer.clusters:
        write_page(run, html, diagnosis, answer, opens_on="capacity")
    with suppress(BrokenPipeError):
        if (answer.clusters or as_json) and (options.output or str(html) != "-"):
            print_answer(run, answer, str(options.output or "-"), None if as_json else lambda: render_capacity(answer))
    status = run.conclude(advises=False)
    if not (status or answer.clusters):
        say(f"cannot tell: {NO_AGENT}")
        status = 4
    sys.exit(status)
