"""Sets of Marathon releases, as bit masks over the periods in which logging or matching stayed the same."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence

_PERIODS = (
    *((0, 7, 0), (0, 7, 1), (0, 8, 2), (0, 9, 0), (0, 9, 2), (0, 11, 0), (0, 13, 0), (0, 16, 0)),
    *((1, 2, 0), (1, 3, 0), (1, 4, 0), (1, 5, 0), (1, 6, 0), (1, 8, 0), (1, 9, 0)),
)


def _period(version: str) -> int:
    numbers = (*map(int, version.split(".")), 0)[:3]
    return max(bisect_right(_PERIODS, numbers) - 1, 0)


def between(first: str, last: str = "") -> int:
    """Return the set of releases from `first` to `last`, or to the newest."""
    end = _period(last) + 1 if last else len(_PERIODS)
    if end <= _period(first):
        raise ValueError(f"{first} is later than {last}")
    return (1 << end) - (1 << _period(first))


def to_names(known: int, periods: Sequence[tuple[int, ...]] = _PERIODS) -> list[list[str]]:
    """Return a set as pairs of a first release and the one after the last, which stay valid as periods are added."""
    starts = [*(".".join(map(str, period)) for period in periods), ""]
    edges = [start for index, start in enumerate(starts) if (known ^ known << 1) >> index & 1]
    return [edges[index : index + 2] for index in range(0, len(edges), 2)]


def from_names(spans: Iterable[Sequence[str]]) -> int:
    """Return the set of releases that `to_names` wrote."""
    return sum(between(first) & ~(between(after) if after else 0) for first, after in spans)


def narrow(known: int, evidence: int) -> int:
    """Return the releases that both sets allow. Untagged builds mix wordings, so on a conflict the evidence wins."""
    return known & evidence or evidence


def within(known: int, releases: int) -> bool:
    """Return whether every release in `known` is among `releases`."""
    return not known & ~releases


ANY = between("0.7.0")
# Reason lines carry no offer id, and any one entry of any role can meet a need.
ANONYMOUS_OFFERS = between("0.7.0", "0.9.1")
# Every check runs, whatever the others say.
ALL_CHECKS = between("0.8.2", "0.8.2")
BEFORE_RESOURCE_MATCHER = between("0.7.0", "0.8.1")
COUNTS_DYNAMIC_PORTS = between("0.9.2", "1.1")
NO_CLOSER = between("0.9.0", "0.9.1")
SERIAL = between("0.7.0", "0.10")
LARGEST_ENTRY = between("0.7.0", "0.15")
PORTS_BEFORE_CONSTRAINTS = between("0.7.0", "1.2") & ~ALL_CHECKS
CONSTRAINTS_BEFORE_PORTS = between("1.3", "1.3")
WITH_GPUS = between("1.3")
# Everything but ports is checked together, and the host is logged only when the offer is done.
PORTS_LAST = between("1.4")
SCARCE_GPUS = between("1.5")
PER_INSTANCE = between("1.8")
SILENT_LAUNCH = SERIAL | between("1.4", "1.7")
