"""Marathon's constraint operators, by release."""

import re
from collections import Counter
from collections.abc import Mapping

from logmine.placement.model import App, Host, Release, Rule
from logmine.support.java_regex import matches
from logmine.support.text import amount

OPERATORS = ("UNIQUE", "CLUSTER", "GROUP_BY", "LIKE", "UNLIKE", "MAX_PER", "IS")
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
    return host.attributes.get(field) if host.attributes else None


def key_of(host: Host, index: int, field: str, release: Release | None = None) -> str:
    """What instances are counted by. A host whose value is unknown is a group of its own."""
    value = value_of(host, field, release)
    return f"\0{host.name or index}" if value is None else value


def is_limit(rule: Rule) -> bool:
    """Once it refuses a value, no further instance makes it relent."""
    return rule.operator in ("UNIQUE", "MAX_PER")


def is_balance(rule: Rule) -> bool:
    return rule.operator == "GROUP_BY" or (rule.operator == "CLUSTER" and not rule.value)


def counts_instances(rule: Rule) -> bool:
    return is_limit(rule) or is_balance(rule)


def number_of(rule: Rule) -> int:
    text = (rule.value or "").strip().lower()
    if rule.operator == "UNIQUE":
        return 1
    return 2**31 - 1 if text == "inf" else int(text) if text.isdecimal() and len(text) < 11 else 0


def holds(rule: Rule, host: Host, release: Release | None = None) -> bool | None:
    """What can be said without knowing where other instances run. None if the input cannot show it."""
    if rule.operator not in OPERATORS or not knows(host, rule.field):
        return None
    value, wanted = value_of(host, rule.field, release), rule.value or ""
    if value is None:
        return rule.operator == "UNLIKE"
    if counts_instances(rule):
        return True
    if rule.operator == "IS" and _NUMBER.fullmatch(wanted):
        wanted = amount(float(wanted))
    if rule.operator in ("IS", "CLUSTER"):
        return value == wanted
    if not wanted:
        return False
    found = matches(wanted, value)
    return None if found is None else found == (rule.operator == "LIKE")


class Tally:
    """The instances on each value of one rule's field. `even`: GROUP_BY follows the rule of 1.11."""

    def __init__(self, rule: Rule, app: App, even: bool) -> None:
        running: Mapping[str, int] = app.spread.get(rule.field, {})
        self.rule = rule
        self._number = number_of(rule)
        self._counts = {value: count for value, count in running.items() if count}
        # How many values have each count.
        self._levels = Counter(self._counts.values())
        self._share = divmod(app.running + app.waiting, self._number) if even and self._number else None

    def allows(self, value: str) -> bool:
        count, operator = self._counts.get(value, 0), self.rule.operator
        if operator == "CLUSTER":
            return bool(count) or not self._counts
        if operator != "GROUP_BY":
            return count < self._number
        if self._share is None:
            return not count or (len(self._counts) >= self._number and count == min(self._levels))
        if not count:
            return len(self._counts) < self._number
        share, spare = self._share
        above = sum((level - share) * values for level, values in self._levels.items() if level > share)
        return count < share or (count == share and above < spare)

    def add(self, value: str) -> None:
        levels, count = self._levels, self._counts.get(value, 0)
        self._counts[value] = count + 1
        levels[count + 1] += 1
        if count:
            levels[count] -= 1
            if not levels[count]:
                del levels[count]
