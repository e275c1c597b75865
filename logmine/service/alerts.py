"""The alerts that logmine sends, with their labels and annotations. docs/alerts.md describes them."""

from collections.abc import Mapping, Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from logmine.model.diagnosis import AppDiagnosis
from logmine.model.time import Instant, clock, instant
from logmine.model.words import visible, without_logins
from logmine.schedulers.registry import SCHEDULERS
from logmine.views import phrases
from logmine.views.page import anchor_of

STUCK, BLIND = "AppStuck", "LogmineBlind"
# It tells these alerts from those of the same names that Prometheus' rules send.
SOURCE = {"source": "logmine"}
_MOST_GROUPS = 3

# The alert's name, cluster, scheduler and app.
Key = tuple[str, str, str, str]


class Alert(Struct, frozen=True):
    labels: dict[str, str]
    since: Instant
    annotations: dict[str, str] = field(default_factory=dict)
    resolved_at: Instant | None = None

    @property
    def identity(self) -> frozenset[tuple[str, str]]:
        """What Alertmanager knows it by."""
        return frozenset(self.labels.items())

    @property
    def key(self) -> Key:
        name, cluster, scheduler, app = (
            self.labels.get(each, "") for each in ("alertname", "cluster", "scheduler", "app")
        )
        return name, cluster, scheduler, app


def _as_text(values: Mapping[str, str | None]) -> dict[str, str]:
    return {name: visible(value) for name, value in values.items() if value}


def stuck_alert(
    app: AppDiagnosis, cluster: str, page: str | None, since: Instant, unnamed: Sequence[AppDiagnosis] = ()
) -> Alert:
    """Return the alert of an app that has waited `since` then.

    `page` is the URL of the live page. `unnamed` are the groups of rejections that may be this app's.
    """
    scheduler = SCHEDULERS[app.scheduler]
    labels = {
        "alertname": STUCK,
        "severity": "critical",
        "cluster": cluster,
        "scheduler": app.scheduler,
        "app": app.stable_name,
        scheduler.group_word: scheduler.group_of(app.app_id) if app.app_id else None,
        "queue": app.queue,
        **SOURCE,
    }
    is_start_known = app.waiting_since_known or since < instant(app.waiting_since)
    state = f"has waited since {clock(since.text)}{'' if is_start_known else ' or before'}"
    maybe = [f"They may be those of {each.stable_name}: {each.verdict}" for each in unnamed[:_MOST_GROUPS]]
    annotations = {
        "summary": f"{app.name} {state if app.is_stuck else 'has room, and does not run'}"
        + (f", {phrases.unconfirmed(app)}" if app.confirmed_until else ""),
        "cause": app.cause,
        "verdict": app.verdict,
        **_of_best_fix(app),
        "link": page and f"{page}#{anchor_of(app)}",
    }
    texts = _as_text(annotations)
    # Most templates of receivers show only the summary and this.
    parts = [texts["verdict"], *map(visible, maybe), *map(texts.get, ("fix", "caution", "command", "link"))]
    texts["description"] = "\n".join(filter(None, parts))
    return Alert(_as_text(labels), since, texts)


def as_unconfirmed(alert: Alert, now: Instant) -> Alert:
    """Return an alert of an earlier run, saying that this run has yet to see its app."""
    summary = alert.annotations.get("summary", "")
    if alert.key[0] != STUCK or "not confirmed" in summary:
        return alert
    summary += f", not confirmed since logmine restarted at {clock(now.text)}"
    return replace(alert, annotations=alert.annotations | {"summary": summary})


def _of_best_fix(app: AppDiagnosis) -> dict[str, str | None]:
    if not app.fixes:
        return {}
    fix = app.fixes[0]
    return {
        "fix": f"{fix.how} ({phrases.outcome(fix)})",
        "caution": " ".join(phrases.cautions(fix)),
        "command": fix.command,
    }


def blind_alert(cluster: str, causes: Sequence[str], page: str | None, now: Instant) -> Alert:
    labels = {"alertname": BLIND, "severity": "warning", "cluster": cluster, **SOURCE}
    annotations = {
        "summary": f"logmine cannot see what waits in {cluster}",
        "description": without_logins("; ".join(causes)),
        "link": page,
    }
    return Alert(_as_text(labels), now, _as_text(annotations))
