"""What syslog, journalctl, container runtimes and pastes put in front of each line."""

import re

from msgspec import Struct

from logmine.cache import BoundedCache
from logmine.logs.patterns import lazy_pattern


class Origin(Struct, frozen=True, gc=False):
    """The stream that a line belongs to. `program` is the same for each process of one service on one host."""

    key: str = ""
    program: str = ""
    host: str | None = None
    pid: int | None = None


class Envelope(Struct, frozen=True, gc=False):
    origin: Origin
    end: int
    stamp: str | None
    # What the line is if its "host tag:" is really the start of the text, as in `<stamp> hostname: "a"`.
    untagged: tuple[str, int]
    indent: str
    continued: bool
    repeats: int
    # A part of its text that is the same on each line of the stream.
    tag: str


# Starts the prefix that an entry gets once it is out of its shipper's JSON or CSV.
SHIPPED = "\x02"
# Starts a stamp that may only say when a shipper read the line.
READ_AT = "~"
SHIPPED_PREFIX = lazy_pattern(rf"{SHIPPED}(-|{READ_AT}?[0-9.]{{1,20}}) ((\S+) (\S+) (-|[0-9]{{1,10}})) ([FP])\x03")
_NO_NAME = lazy_pattern(r"[\s\x00-\x1f:\[\]{#]")

_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?"
_DATE = r"\d{4}-\d\d-\d\d"
_STAMPS = (
    rf"{_DATE}T{_CLOCK}(?:Z|[+-]\d\d:?\d\d)?",  # RFC 3339, short-iso, CRI, docker logs -t
    rf"[^\W\d]{{3,5}}\.? {{1,2}}\d\d? {_CLOCK}",  # traditional syslog, short; the month is in the locale's language
    rf"[^\W\d]{{2,4}}\.? {_DATE} {_CLOCK} [A-Z\d+-]{{1,5}}",  # short-full, with-unit
    rf"{_DATE} {_CLOCK}(?: [+-]\d{{4}}(?: [A-Z\d+-]{{1,5}})?|:)?",  # DC/OS bundles
    r"\[ *\d+\.\d{6}(?: +(?:< *\d+\.\d{6}.?>)?)?\]",  # short-monotonic, short-delta
    r"\d{9,11}\.\d{6}",  # short-unix
)
_ENVELOPE = re.compile(
    rf"""
    (?P<indent>[ \t>\ufeff]{{0,200}}+)
    (?:(?P<service>[\w.-]{{1,100}}+)\ ++\|\ ?)?                         # docker compose
    (?:(?:<\d{{1,3}}>(?:1\ )?)?(?P<stamp>(?-x:{"|".join(_STAMPS)}))(?:\ |$))?
    (?P<tagged>
        (?(stamp)(?:
            (?P<pipe>std(?:out|err))\ (?P<flag>[FP])(?:\ |$)            # CRI
          | (?:(?P<host>\S{{0,253}}[^\s:])\ )?(?P<tag>[^\s:\[\]]{{1,100}}+)(?:\[(?P<pid>\d{{1,10}})\])?:(?:\ |$)
          | (?P<host5424>\S{{1,255}}+)\ (?P<tag5424>\S{{1,48}}+)\ (?P<pid5424>\d{{1,10}}|-)\ \S{{1,32}}+
            \ (?:-|(?:\[[^\]]{{1,500}}+\])++)(?:\ {{1,2}}|$)
        )|
            (?P<lone_tag>[^\s:\[\]]{{1,100}}+)\[(?P<lone_pid>\d{{1,10}})\]:(?:\ |$)
        )
    )?
    (?:[\w.-]{{1,100}}+\ std(?:out|err)\ \|\ ?)?                        # supervisord
    (?:message\ repeated\ (?P<repeats>\d{{1,9}})\ times:\ \[\ ?)?
    """,
    re.VERBOSE,
)


def _origin(parts: tuple[str | None, str | None, str | None, str | None]) -> Origin:
    service, host, tag, pid = (None if part == "-" else part for part in parts)
    program = " ".join(filter(None, (service, host, tag)))
    return Origin(f"{program}[{pid}]" if pid else program, program, host, int(pid) if pid else None)


_ORIGINS = BoundedCache(_origin)


def shipped_origin(host: str | None, tag: str | None, pid: str | None) -> str:
    """Return the part of a shipper's prefix that names the stream."""
    if not (pid and pid.isascii() and pid.isdecimal() and len(pid) <= 10):
        pid = None
    return " ".join(_NO_NAME.sub("_", part[-253:]) if part else "-" for part in (host, tag, pid))


def shipped_prefix(stamp: str, origin: str, is_partial: bool) -> str:
    return f"{SHIPPED}{stamp} {origin} {'P' if is_partial else 'F'}\x03"


def _read_shipped(line: str, match: re.Match[str]) -> Envelope:
    """Combine a shipper's prefix with the envelope that the shipped line has of its own."""
    stamp, name, host, tag, pid, flag = match.groups()
    outer, start = _ORIGINS[None, host, tag, pid], match.end()
    inner = _read_plain(line[start:])
    origin = inner.origin
    if not origin.key:
        origin = outer
    elif not origin.host:
        program = f"{outer.program} {origin.program}"
        origin = Origin(f"{outer.key} {origin.key}", program, outer.host, origin.pid or outer.pid)
    if stamp == "-":
        stamp = inner.stamp
    elif stamp.startswith(READ_AT):
        stamp = inner.stamp or stamp
    service, untagged_end = inner.untagged
    untagged = f"{outer.key} {service}" if service else outer.key, start + untagged_end
    is_partial = flag == "P" or inner.continued
    tag = inner.tag if inner.origin.host else name
    return Envelope(origin, start + inner.end, stamp, untagged, "", is_partial, inner.repeats, tag)


def read_envelope(line: str) -> Envelope:
    """Parse the envelope at the start of a line. A bare line has an empty one."""
    shipped = SHIPPED_PREFIX.match(line) if line[:1] == SHIPPED else None
    return _read_shipped(line, shipped) if shipped else _read_plain(line)


def _read_plain(line: str) -> Envelope:
    match = _ENVELOPE.match(line)
    assert match, "every part is optional"
    indent, service, stamp, tagged, pipe, flag, host, tag, pid, host2, tag2, pid2, tag3, pid3, repeats = match.groups()
    end = match.end()
    return Envelope(
        _ORIGINS[service, host or host2, tag or tag2 or tag3 or pipe, pid or pid2 or pid3],
        end if service or stamp or end > len(indent) else 0,
        stamp,
        (service or "", match.start("tagged") if tagged else end),
        indent,
        flag == "P",
        int(repeats or 0),
        f"{tag}[{pid}]" if pid else tag or tag2 or tag3 or pipe or service or "",
    )


PREFIXES = BoundedCache(read_envelope)
