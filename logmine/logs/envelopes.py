"""What syslog, journalctl, container runtimes and pastes put in front of each line."""

import re

from msgspec import Struct

from logmine.cache import BoundedCache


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


def read_envelope(line: str) -> Envelope:
    """Parse the envelope at the start of a line. A bare line has an empty one."""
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
