"""Lines among Marathon's that are none of its own: noise to pass over, and notices that lines were lost."""

import re

# Other writers to Marathon's own stdout and stderr: libmesos, ZooKeeper's client, the JVM, journalctl, supervisord.
NOISE = re.compile(
    r"\s*+(?:[IWEF]\d{4} \d\d:|\d{4}-\d\d-\d\d[ T]\d\d:|\d+\.\d{3}: \[|\[(?:Full )?GC|-- .* --\s*$|-- cursor|```)"
    r"|DEBG '[^']*+' std(?:out|err) output:"
)
# By a clue that the line holds: the whole notice, and what to do about it.
LOSSES = {
    "blob data]": (
        re.compile(r"\[(?:null|[\d.]+[BKM]) blob data\]\s*$"),
        "journalctl left this message out; run it with --all",
    ),
    "Suppressed ": (
        re.compile(r"Suppressed \d+ messages from"),
        "journald dropped messages here; raise LogRateLimitBurst= for the unit, or RateLimitBurst= in journald.conf",
    ),
    "last message repeated": (
        re.compile(r".*last message repeated \d+ times"),
        "syslog dropped repeats of a line here; turn its repeated message reduction off",
    ),
}
