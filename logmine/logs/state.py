"""What the framer remembers between blocks. All of it can be saved as JSON."""

from msgspec import Struct, field

from logmine.logs.records import Record


class OpenRecord(Struct):
    record: Record
    # Text before the header that is no known envelope, and may start the next lines too.
    lead: str
    last_line: int
    stamped: bool
    # What each of its lines holds, and few others do.
    tag: str
    parts: list[str] = field(default_factory=list)
    size: int = 0
    continued: bool = False


class Skipped(Struct):
    """A record of no interest whose further lines must not be taken for anything else."""

    line: int
    quoting: bool


class FramerState(Struct):
    open: dict[str, OpenRecord] = field(default_factory=dict)
    skipped: dict[str, Skipped] = field(default_factory=dict)
    last_second: int | None = None
    saw_headless: bool = False
    # Of the lines whose last piece has not come yet.
    own_prefixes: dict[str, str] = field(default_factory=dict)
