"""What `report --json` prints. docs/report.md describes every key."""

from typing import Literal

from msgspec import Struct

from logmine.model.diagnosis import Answer, Gap
from logmine.model.events import Source


class PastWait(Struct):
    cluster: str | None
    app_id: str | None
    start: str | None
    end: str | None
    # Inside the period. None if the input does not show how long.
    seconds: float | None
    outcome: str
    cause: str
    start_known: bool
    scheduler: str

    @property
    def is_instant(self) -> bool:
        """Whether it is shown to have ended as soon as it began."""
        return self.seconds is not None and self.seconds < 1 and self.start_known and self.outcome != "waiting"


class AppTotal(Struct):
    cluster: str | None
    app_id: str | None
    waits: int
    seconds: float
    longest: float
    cause: str


class GroupTotal(Struct):
    """Of the apps in one namespace or group."""

    cluster: str | None
    group: str
    apps: int
    waits: int
    seconds: float
    cause: str


class CauseTotal(Struct):
    cause: str
    waits: int
    seconds: float


class HostTotal(Struct):
    cluster: str | None
    hostname: str
    rejections: int
    by_reason: dict[str, int]


class Day(Struct):
    date: str
    waits: int
    seconds: float
    by_cause: dict[str, float]
    # What the input does not cover of it.
    gap_seconds: float


class Happening(Struct):
    time: str | None
    cluster: str | None
    app_id: str | None
    what: str
    detail: str
    source: Source | None
    scheduler: str


class WaitReport(Answer, kw_only=True):
    schema: Literal[1] = 1
    since: str | None
    until: str | None
    # That of the days.
    timezone: str = "UTC"
    waits: list[PastWait]
    apps: list[AppTotal]
    groups: list[GroupTotal]
    causes: list[CauseTotal]
    hosts: list[HostTotal]
    days: list[Day]
    gaps: list[Gap]
    timeline: list[Happening]
    notes: list[str]
    cannot_tell: list[str]

    @property
    def has_clusters(self) -> bool:
        return len({each.cluster for each in self.apps} | {each.cluster for each in self.gaps}) > 1
