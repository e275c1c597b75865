"""What a single line shows of the input that it is from."""

import csv
import re

from logmine.errors import InputError
from logmine.logs.patterns import lazy_pattern
from logmine.logs.shippers.csv_rows import read_header
from logmine.logs.shippers.entries import field_advice

ENOUGH_TO_TELL = 4_096
LOG_LINE = re.compile(rb"\[\d{4}-\d\d-\d\d \d\d:\d\d:\d\d[,.]\d{3}\] ")
# klog's header, before a value that goes on in the next lines.
KLOG_BLOCK = lazy_pattern(rb"[IWEF]\d{4} \d\d:\d\d:\d\d\.\d{6} +\d+ \S+:\d+\] .*(?:=<|config:)\s*$")
_REFUSED = {
    rb"\xff\xfe|\xfe\xff|(?:[ -~]\x00){8}|(?:\x00[ -~]){8}": "it is UTF-16; save it as UTF-8 (iconv -f UTF-16)",
    rb"(?:\xef\xbb\xbf)?type,id,time,scheduler,": "logmine's CSV omits keys, and is not read back; save JSON lines",
    rb"LPKSHHRH": "it is a binary journal file; pipe `journalctl --file FILE -o json --all` into logmine",
    rb"PK\x03\x04|(?s:.{257})ustar": "it is an archive inside a pipe or another archive; give its path, or unpack it",
}
_VERBOSE_JOURNAL = lazy_pattern(rb"\w+ \d{4}-\d\d-\d\d [\d:.]+ \S+ \[s=\w+;i=")
_JSON_MEMBER = lazy_pattern(rb'\s*"[^"]{1,100}" ?: ?".*",?\s*')


class Unsupported(InputError):
    """An input is in a form that logmine recognises and does not read."""


def check_supported(line: bytes, name: str, is_first: bool) -> None:
    for pattern, why in _REFUSED.items() if is_first else ():
        if re.match(pattern, line):
            raise Unsupported(f"{name}: {why}")
    if _VERBOSE_JOURNAL.match(line):
        raise Unsupported(f"{name}: journalctl's verbose mode is not read; use -o json, or no -o at all")


def is_end_of_record(line: bytes) -> bool:
    """Say whether a line is a shipper's JSON that has lost its start, as `tail -c` leaves it."""
    is_json = line.rstrip().endswith(b"}") and b'":' in line and line.count(b"}") > line.count(b"{")
    return bool(is_json and LOG_LINE.search(line))


def is_member_of_reply(line: bytes) -> bool:
    """Say whether a line is a key of indented JSON, with a log line as its value."""
    return bool(LOG_LINE.search(line, 0, ENOUGH_TO_TELL) and _JSON_MEMBER.fullmatch(line))


def check_not_csv(first_line: str, log_line: str, name: str) -> None:
    """Refuse a CSV file whose columns are unknown. Read as a plain log, it would lose its quoted text."""
    header = read_header(first_line)
    if not header or len(header[1]) < 2:
        return
    delimiter, columns = header
    try:
        cells = next(csv.reader([log_line], delimiter=delimiter), [])
    except csv.Error:
        return
    is_quoted = re.search(rf'(?:^|[{delimiter}])"', log_line)
    if is_quoted and len(cells) <= len(columns) and (advice := field_advice(dict(zip(columns, cells, strict=False)))):
        raise Unsupported(f"{name}: the CSV has no column that logmine knows to hold a log line; {advice}")
