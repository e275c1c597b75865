"""Marathon's constraint operators, by release."""

import re
from collections import Counter
from collections.abc import Mapping

from logmine.model.hosts import Host
from logmine.model.needs import OPERATORS, Constraint
from logmine.model.words import amount
from logmine.placement.app import Release
from logmine.placement.tallies import Tally
from logmine.schedulers.marathon.java_regex import matches

FIRST_RELEASE = {"MAX_PER": (1, 2), "IS": (1, 6)}
EVEN_GROUPS_FROM = (1, 10, 27)
_NUMBER = re.compile(r"-?\d{1,20}(?:\.\d+)?")


def is_hostname(field: str, release: Release | None = None) -> bool:
    return field == "hostname" or (field == "@hostname" and (release is None or release >= (1, 6)))


def knows(host: Host, field: str) -> bool:
    if is_hostname(field):
        return bool(host.name)
    return host.attributes is not None and (host.listed or field in host.attributes or not field.startswith("@"))


def value_of(host: Host, field: str, release: Release | None = None) -> str | None:
    """None if the host lacks the field, or if that is not known."""
    if is_hostname(field, release):
        return host.name or None
    if release and release < (1, 6) and field.startswith("@"):
        return None
    if release and release < (1, 2) and field in host.numeric:
        return ""
    return host.value_of(field)


def holds(rule: Constraint, host: Host, release: Release | None = None) -> bool | None:
    """What can be said without knowing where other instances run. None if the input cannot show it."""
    if rule.operator not in OPERATORS or not knows(host, rule.field):
        return None
    value, wanted = value_of(host, rule.field, release), rule.value or ""
    if value is None:
        return rule.operator == "UNLIKE"
    if rule.counts_instances:
        return True
    if rule.operator == "IS" and _NUMBER.fullmatch(wanted):
        wanted = amount(float(wanted))
    if rule.operator in ("IS", "CLUSTER"):
        return value == wanted
    if not wanted:
        return False
    found = matches(wanted, value)
    return None if found is None else found == (rule.operator == "LIKE")


class GroupTally(Tally):
    """GROUP_BY. `wanted` is the number of instances if it follows the rule of 1.11, and else None."""

    def __init__(self, constraint: Constraint, running: Mapping[str, int], wanted: int | None) -> None:
        super().__init__(constraint, running)
        self._groups = constraint.number
        # How many values have each count.
        self._levels = Counter(self.counts.values())
        # With no number the later rule divides by zero, and so places nothing.
        self._share = None if wanted is None else divmod(wanted, self._groups or 1)

    def allows(self, value: str) -> bool:
        count = self.counts.get(value, 0)
        if self._share is None:
            return not count or (len(self.counts) >= self._groups and count == min(self._levels))
        if not count:
            return len(self.counts) < self._groups
        share, spare = self._share
        above = sum((level - share) * values for level, values in self._levels.items() if level > share)
        return count < share or (count == share and above < spare)

    def add(self, value: str) -> None:
        super().add(value)
        levels, count = self._levels, self.counts[value]
        levels[count] += 1
        levels[count - 1] -= 1
        if levels[count - 1] <= 0:
            del levels[count - 1]
