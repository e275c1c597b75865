"""What is remembered of each Marathon process between records. All of it can be saved as JSON."""

from msgspec import Struct, field

from logmine.logs.records import Record
from logmine.model.events import Placed, Source
from logmine.schedulers.marathon import releases
from logmine.schedulers.marathon.syntax.facts import Fact


class Attempt(Struct, gc=False):
    """The records seen so far of one failed attempt."""

    identity: str
    time: str | None
    second: int | None
    source: Source
    thread: str | None
    app: str | None
    releases: int
    facts: list[Fact]
    # A constraints or ports line that may belong with the attempt before it.
    paired: bool = False
    # Half of a pair that the log does not prove to be one attempt or two.
    doubtful: bool = False
    app_inferred: bool = False
    # Already written because the input went quiet. It stays to absorb its late records.
    sent: bool = False


class Ordinals(Struct, gc=False):
    """Tells equal records of one millisecond apart."""

    stamp: str = ""
    seen: dict[str, int] = field(default_factory=dict)

    def identify(self, stamp: str, what: str) -> str:
        """Return a text that identifies a record: its stamp, its content, and how many equal ones came before it."""
        if stamp != self.stamp or len(self.seen) > 10_000:
            self.stamp = stamp
            self.seen = {what: 0}
            return f"{stamp} {what} 0"
        ordinal = self.seen[what] = self.seen.get(what, -1) + 1
        return f"{stamp} {what} {ordinal}"


class OpenOffer(Struct, gc=False):
    """An offer that is being shown to the waiting apps."""

    id: str | None = None
    opened: int | None = None
    releases: int = releases.ANY
    agent: str | None = None
    host: str | None = None
    # The fact that has the offer's amounts.
    described: Fact | None = None
    pending: list[Attempt] = field(default_factory=list)
    closed: list[Attempt] = field(default_factory=list)
    # The app that last matched it, and the launches that wait to learn its host.
    matched: str | None = None
    launches: list[Placed] = field(default_factory=list)
    # The apps that began or ceased to wait during its life.
    apps_changed_during_offer: list[str] = field(default_factory=list, name="passers_by")
    in_turns: bool = False
    overdue: bool = False
    ordinals: Ordinals = field(default_factory=Ordinals)


class QueueEntry(Struct):
    """One app's state in the launch queue."""

    state: str = "idle"
    # Only if the log shows the start.
    since: str | None = None
    count: int | None = None
    # Between "activating matcher" and "removing matcher": the app is shown offers.
    listening: bool = False
    # The back-off that was last written.
    delay: float | None = None
    # The second at which the wait ended, for as long as `since` is kept for a launch that is logged late.
    ended: int | None = None


class Process(Struct, gc=False):
    """One running Marathon, with its open offers and its launch queue."""

    program: str
    releases: int = releases.ANY
    second: int | None = None
    heartbeat_minute: int | None = None
    last_offer_at: str | None = None
    wanted_offers_at: str | None = None

    offers: dict[str, OpenOffer] = field(default_factory=dict)
    # Holds the reason lines that name no offer.
    lines_without_offer: OpenOffer = field(default_factory=OpenOffer, name="loose")
    just_finished: OpenOffer | None = None
    # A closer or a finished offer has been seen, so what is open can expect one too.
    expects_closers: bool = field(default=False, name="closes")

    waits: dict[str, QueueEntry] = field(default_factory=dict)
    # The apps that only their rejections show to wait, since the log begins too late. It is used as a set.
    rejected_apps: dict[str, None] = field(default_factory=dict)
    # The apps whose wait has ended in this second. An offer that was already being matched can still be rejected.
    just_dequeued: tuple[str, ...] = ()
    # The log goes back to when the queue was empty.
    seen_from_start: bool = False
    # Derived from `waits`: who can be behind an unnamed rejection, and how many of them are known to get offers.
    candidates: tuple[str, ...] = ()
    listeners: int = 0
    other_matchers: int = 0
    # Recent instances, and whether each awaits the "Processing Launch" that follows its request.
    instances: dict[str, bool] = field(default_factory=dict)
    ordinals: Ordinals = field(default_factory=Ordinals)


def source_of(record: Record) -> Source:
    return Source(record.input, record.line, record.origin.host, record.origin.pid)


def note_want(process: Process, record: Record) -> None:
    """Note that Marathon wants offers. That matters only in a log that begins too late to say for which app."""
    unknown = not (process.candidates or process.seen_from_start)
    process.wanted_offers_at = record.time if unknown else None
