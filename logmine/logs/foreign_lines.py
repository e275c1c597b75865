"""Lines among Marathon's that are none of its own: noise to pass over, and notices that lines were lost."""

from logmine.logs.patterns import lazy_pattern

# Other writers to Marathon's own stdout and stderr: libmesos, ZooKeeper's client, the JVM, journalctl, supervisord.
NOISE = lazy_pattern(
    r"\s*+(?:[IWEF]\d{4} \d\d:|\d{4}-\d\d-\d\d[ T]\d\d:|\d+\.\d{3}: \[|\[(?:Full )?GC|-- .* --\s*$|-- cursor|```)"
    r"|DEBG '[^']*+' std(?:out|err) output:"
)
# By a clue that the line holds: the whole notice, and what to do about it.
LOSSES = {
    "blob data]": (
        lazy_pattern(r"\[(?:null|[\d.]+[BKM]) blob data\]\s*$"),
        "journalctl left this message out; run it with --all",
    ),
    "Suppressed ": (
        lazy_pattern(r"Suppressed \d+ messages from"),
        "journald dropped messages here; raise LogRateLimitBurst= for the unit, or RateLimitBurst= in journald.conf",
    ),
    "last message repeated": (
        lazy_pattern(r".*last message repeated \d+ times"),
        "syslog dropped repeats of a line here; turn its repeated message reduction off",
    ),
}
