"""The flags by which `logmine why` sends alerts."""

import re
import socket
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import click
from click.core import ParameterSource

from logmine.cli.options import Options, service_option, span
from logmine.cli.run import Run
from logmine.decoding.reading import kind_of
from logmine.errors import SettingError
from logmine.model.words import visible
from logmine.schedulers.registry import SCHEDULERS

if TYPE_CHECKING:
    from logmine.service.alerting import Alerter

F = TypeVar("F", bound=Callable[..., Any])

_DEFAULT_AFTER_SECONDS = 600.0
_PAGE = re.compile(r"https?://[\w.:\[\]-]+(?:/[\w./~-]*)?", re.ASCII)
_LOGIN_OR_QUERY = re.compile(r"(?<=://)[^?#]*@|[?#].*")
_OPTIONS = (
    service_option(
        "--alertmanager", multiple=True, metavar="URL", help="With --follow, send alerts here. Repeats, for a pair."
    ),
    service_option(
        "--alert-after", metavar="SPAN", callback=span, help="Alert when an app has waited longer. Default: 10m."
    ),
    service_option(
        "--external-url", metavar="URL", help="Where people reach the page of --listen, for an alert's link."
    ),
)


def alert_options(command: F) -> F:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


class AlertFlags(NamedTuple):
    urls: tuple[str, ...]
    after_seconds: float
    external_url: str | None


def take_alert_flags(flags: dict[str, Any]) -> AlertFlags | None:
    """Take the flags for alerts out of a command's. Return None if no alerts are to be sent."""
    names = ("alertmanager", "alert_after", "external_url")
    urls, after, page = map(flags.pop, names)
    source = click.get_current_context().get_parameter_source
    typed = [name for name in names if source(name) is ParameterSource.COMMANDLINE]
    is_followed = flags["follow"] or flags["units"]
    if typed and not urls:
        raise SettingError(f"--{typed[0].replace('_', '-')} needs --alertmanager")
    if typed and not is_followed:
        raise SettingError(
            "--alertmanager needs --follow or --journal, since only a run that goes on can resolve an alert"
        )
    if not (urls and is_followed):
        return None
    if page and not _PAGE.fullmatch(page):
        raise SettingError("--external-url takes a URL with no login or query, such as https://logmine.example")
    return AlertFlags(urls, _DEFAULT_AFTER_SECONDS if after is None else after, page)


def open_alerter(flags: AlertFlags, options: Options, run: Run) -> "Alerter":
    from logmine.service.alerting import Alerter, AlertSettings
    from logmine.service.alertmanager import Alertmanager

    alertmanagers = [Alertmanager(url, options.ca_file, run.report) for url in dict.fromkeys(flags.urls)]
    if run.service:
        run.service.metrics.alertmanagers = alertmanagers
    settings = AlertSettings(
        flags.after_seconds, visible(options.cluster or _name_of_inputs(options)), options.filter()
    )
    return Alerter(settings, run.report, alertmanagers)


def _name_of_inputs(options: Options) -> str:
    """Return a name for a cluster that has none. It must differ from that of any other logmine's cluster."""
    for name in options.names:
        for scheduler in SCHEDULERS.values():
            if name.lower().startswith(f"{scheduler.scheme}://"):
                return scheduler.live_name(name)
        if kind_of(name) in ("url", "topic"):
            return _LOGIN_OR_QUERY.sub("", name)
    if options.units:
        return f"{socket.gethostname()}:{options.units[0]}"
    first = options.names[0]
    return f"{socket.gethostname()}:{first if first == '-' else Path(first).absolute()}"


def page_url(flags: AlertFlags, run: Run) -> str | None:
    """Return where people reach the live page, if it is served."""
    if flags.external_url:
        return flags.external_url
    if not run.service:
        return None
    return re.sub(r"//(?:0\.0\.0\.0|\[::\]):", f"//{socket.gethostname()}:", run.service.url) + "/"
