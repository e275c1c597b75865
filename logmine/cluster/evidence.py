"""What is known of one app at one time. Each scheduler gathers it, `classify` judges it, and `sentence` words it."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from msgspec import Struct, field

from logmine.cluster.waits import Wait
from logmine.model.causes import WaitCause
from logmine.model.diagnosis import State
from logmine.model.events import Counters, NodeCount, Rejection
from logmine.model.hosts import Host
from logmine.placement.app import App, NodeFailure, Quota
from logmine.placement.filters import Filter


class Offers(Struct, frozen=True):
    """What the input shows of the offers made to an app in its present wait."""

    had_any: bool
    # The observed time since its last offer, or since the wait began.
    quiet_seconds: float | None
    # Other apps have had offers meanwhile.
    others_had: bool = False
    # They would show in a log, and not in a reply.
    is_logged: bool = False


class Ending(Enum):
    """How the input shows that an app waits no more, unless all its instances are known to be placed."""

    LEFT = auto()
    # The scheduler went on working for a long time, and did not refuse it again.
    NOT_REFUSED_SINCE = auto()
    BACKOFF_OVER = auto()
    LEADER_GONE = auto()
    # It is a group of rejections that name no app, and none of their possible apps waits.
    CANDIDATES_ENDED = auto()
    # An instance was launched, and nothing shows whether that was the last.
    LAUNCH_ALONE = auto()


class Evidence(Struct, kw_only=True):
    state: State
    # What it asks for, and what stops it on each known host.
    app: App | None = None
    failures: Sequence[NodeFailure] = ()
    # Every host of the cluster with its totals, if the input lists them.
    all_hosts: Sequence[Host] = ()
    has_no_hosts: bool = False
    # The resources that the whole cluster lacks, where the input shows only their sums.
    lacking_in_all: Sequence[str] = ()
    # The scheduler's latest words, and the counts of nodes in them, the furthest filter's first.
    said: Rejection | None = None
    counts: Sequence[tuple[WaitCause, NodeCount]] = ()
    # Why its controller could not create its pods.
    not_created: Rejection | None = None
    gates: Sequence[str] = ()
    # Each is a clause: why its controller makes no pods, what its pods on nodes wait on, and which scheduler is silent.
    suspended: str = ""
    stalled: str = ""
    unheard: str = ""
    # Its own instances hold the port or the room that it needs.
    holds_own_port: bool = False
    is_own_rollout: bool = False
    # The volumes for which no host has the disks, in words.
    unmet_volumes: str = ""
    # None if the input would not show offers.
    offers: Offers | None = None
    # The hosts that have room for it, and were not offered.
    unoffered: Sequence[str] = ()
    counters: Counters | None = None
    # Rejections that name no app may be its own.
    shares_rejections: bool = False
    is_backing_off: bool = False
    backoff_seconds: float | None = None
    # The back-offs of its present crash loop.
    crashes: int = 0
    # The state of pods that have a node and do not run, and their number.
    trouble: tuple[str, int] | None = None
    # How many of its pods were preempted and not replaced. 0 stands for all.
    preempted: int | None = None
    # Of an app that waits no more. If it was placed, `failures` and `said` are what held it up.
    ending: Ending = Ending.LEFT
    last_wait: Wait | None = None
    longest_wait: float | None = None
    placed: int = 0
    rejections: int = 0
    # What else the scheduler has to say, as clauses. `if_unknown` is said when no cause is found.
    remarks: list[str] = field(default_factory=list)
    if_unknown: str = ""


class Basis(Enum):
    """The part of the evidence that a finding rests on."""

    HOSTS = auto()
    MESSAGE = auto()
    CREATION = auto()
    QUOTA = auto()
    COUNTERS = auto()
    # The field of the evidence that is named after the cause.
    FACT = auto()


class HostGroup(NamedTuple):
    """The hosts that one filter refused first. With no filter they have room, or fail for a reason that none knows."""

    filter: Filter[Any] | None
    failures: list[NodeFailure]


class Finding(Struct, frozen=True):
    cause: WaitCause
    basis: Basis = Basis.FACT
    # The furthest filter's first.
    groups: Sequence[HostGroup] = ()
    quota: Quota | None = None
    # What else holds it back.
    also: tuple["Finding", ...] = ()
