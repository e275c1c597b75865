"""Sends alerts to one Alertmanager from a thread of its own, so that one that is down holds nothing up."""

import re
import ssl
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime

import httpx
import msgspec
from msgspec import Struct

from logmine.errors import SettingError, cause_of
from logmine.inputs.credentials import proxy_for
from logmine.model.time import SECOND, format_time, instant_at
from logmine.run_report import RunReport
from logmine.service.alerts import SOURCE, Alert

_ROUTE = "/api/v2/alerts"
# Alertmanager resolves an alert at its `endsAt`. That must lie beyond any time for which logmine is down.
_LEASE_SECONDS = 7 * 86_400
# Alertmanager keeps alerts in memory only, so all are sent again and again, and resolved ones for a while too.
RESEND_SECONDS = 15.0
_RESOLVED_SECONDS = 300
_RETRY_SECONDS = 2.0
_TIMEOUT = 10.0
_BATCH = 200


class _Listed(Struct, rename="camel"):
    labels: dict[str, str]
    annotations: dict[str, str]
    starts_at: datetime


def _checked(url: str) -> httpx.URL:
    """Return the URL, parsed. No message repeats it, since it can hold a password."""
    with suppress(httpx.InvalidURL, UnicodeError):
        base = httpx.URL(url)
        if url.count("@") > re.split("[/?#]", url.partition("://")[2])[0].count("@"):
            raise SettingError("--alertmanager: write a /, ? or # in the password as %2F, %3F or %23")
        if base.scheme in ("http", "https") and base.raw_host.decode().encode("idna"):
            return base
    raise SettingError("--alertmanager takes a URL, such as http://alertmanager.example:9093")


class Alertmanager:
    def __init__(self, url: str, ca_file: str | None, report: RunReport) -> None:
        base = _checked(url)
        try:
            tls = ssl.create_default_context(cafile=ca_file)
            self._client = httpx.Client(verify=tls, timeout=_TIMEOUT, proxy=proxy_for(base), trust_env=False)
        except (OSError, ValueError, httpx.InvalidURL) as error:
            raise SettingError(
                f"--alertmanager: the CA file or the proxy cannot be used ({type(error).__name__})"
            ) from None
        prefix = base.path.rstrip("/").removesuffix(_ROUTE)
        self._url = base.copy_with(path=prefix + _ROUTE, fragment=None)
        self.name = str(base.copy_with(userinfo=b"", path=prefix, query=None, fragment=None))
        self._report = report
        self._lock = threading.Lock()
        self._alerts: dict[frozenset[tuple[str, str]], Alert] = {}
        self._earlier: list[Alert] | None = None
        self._has_news, self._is_sent = threading.Event(), threading.Event()
        # Why the last try has failed.
        self.trouble: str | None = None
        self._thread = threading.Thread(target=self._run, daemon=True)

    def send(self, alerts: Iterable[Alert]) -> None:
        """Replace the alerts that have these labels. What is news is sent at once, and the rest in a while."""
        with self._lock:
            for alert in alerts:
                if _gist(self._alerts.get(alert.identity)) != _gist(alert):
                    self._is_sent.clear()
                    self._has_news.set()
                self._alerts[alert.identity] = alert
        if not self._thread.ident:
            self._thread.start()

    def earlier_alerts(self) -> list[Alert]:
        """Return the alerts of any logmine that were firing when this one started, and that it has not sent since."""
        with self._lock:
            self._earlier = self._earlier and [each for each in self._earlier if each.identity not in self._alerts]
            return self._earlier or []

    def wait_until_sent(self, deadline: float) -> None:
        if self._thread.ident and not self.trouble:
            self._is_sent.wait(max(deadline - time.monotonic(), 0))

    def _run(self) -> None:
        while True:
            with self._lock:
                self._has_news.clear()
                alerts = list(self._alerts.values())
            try:
                self._post(alerts)
            except Exception as error:
                # Whatever ends a try must be told, or no alert would go out and all would seem well.
                self.trouble = f"{self.name}: {_explain(error)}"
                self._report.warn(f"alertmanager {self.name}", f"alerts are not delivered to {self.trouble}", most=1)
                self._forget_resolved(_LEASE_SECONDS)
                time.sleep(_RETRY_SECONDS)
                continue
            self.trouble = None
            self._forget_resolved(_RESOLVED_SECONDS, among=alerts)
            with self._lock:
                if not self._has_news.is_set():
                    self._is_sent.set()
            if self._earlier is None:
                self._fetch_earlier()
            self._has_news.wait(RESEND_SECONDS)

    def _post(self, alerts: list[Alert]) -> None:
        """Post the alerts. An empty list is posted too, so that a wrong URL shows before the first alert does."""
        for start in range(0, len(alerts) or 1, _BATCH):
            body = list(map(_as_posted, alerts[start : start + _BATCH]))
            self._client.post(self._url, json=body).raise_for_status()

    def _fetch_earlier(self) -> None:
        query = {"filter": [f'{name}="{value}"' for name, value in SOURCE.items()]}
        try:
            reply = self._client.get(self._url.copy_merge_params(query)).raise_for_status()
            listed = msgspec.json.decode(reply.content, type=list[_Listed])
        except Exception as error:
            said = f"cannot list the alerts of {self.name} ({_explain(error)}), so an earlier run's are not resolved"
            self._report.warn(f"earlier alerts {self.name}", said, most=1)
            return
        with self._lock:
            self._earlier = [
                Alert(each.labels, instant_at(int(each.starts_at.timestamp() * SECOND)), each.annotations)
                for each in listed
                if SOURCE.items() <= each.labels.items()
            ]

    def _forget_resolved(self, seconds: float, among: Iterable[Alert] | None = None) -> None:
        before = time.time_ns() - seconds * SECOND
        with self._lock:
            for alert in list(self._alerts.values()) if among is None else among:
                if alert.resolved_at and alert.resolved_at < before and self._alerts.get(alert.identity) is alert:
                    del self._alerts[alert.identity]


def _gist(alert: Alert | None) -> object:
    """Return what a reader must hear of at once. A verdict can hold a time that ticks."""
    return alert and (alert.resolved_at, *map(alert.annotations.get, ("summary", "cause", "fix")))


def _as_posted(alert: Alert) -> dict[str, object]:
    posted: dict[str, object] = {
        "labels": alert.labels,
        "annotations": alert.annotations,
        "startsAt": format_time(alert.since),
        "endsAt": format_time(alert.resolved_at or time.time_ns() + _LEASE_SECONDS * SECOND),
    }
    if link := alert.annotations.get("link"):
        posted["generatorURL"] = link
    return posted


def _explain(error: Exception) -> str:
    """Word a failure. httpx's own words for a status hold the URL, and with it any password."""
    if isinstance(error, httpx.HTTPStatusError):
        status = error.response.status_code
        return f"{status} {httpx.codes.get_reason_phrase(status)}"
    if isinstance(error, httpx.TimeoutException):
        return f"no answer for {_TIMEOUT:g} s"
    return "the reply is no list of alerts" if isinstance(error, msgspec.MsgspecError) else cause_of(error)
