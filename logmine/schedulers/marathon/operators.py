"""Marathon's constraint operators, by release."""

import re

from logmine.model.hosts import Host
from logmine.model.needs import OPERATORS, Constraint
from logmine.model.words import amount
from logmine.placement.request import Release
from logmine.schedulers.marathon.java_regex import matches

FIRST_RELEASE = {"MAX_PER": (1, 2), "IS": (1, 6)}
EVEN_GROUPS_FROM = (1, 10, 27)
_NUMBER = re.compile(r"-?\d{1,20}(?:\.\d+)?")


def is_hostname(field: str, release: Release | None = None) -> bool:
    return field == "hostname" or (field == "@hostname" and (release is None or release >= (1, 6)))


def knows(host: Host, field: str) -> bool:
    """Return whether the input shows if the host has this field, and its value."""
    if is_hostname(field):
        return bool(host.name)
    return host.attributes is not None and (host.listed or field in host.attributes or not field.startswith("@"))


def value_of(host: Host, field: str, release: Release | None = None) -> str | None:
    """Return the field's value, or None if the host lacks it or that is not known."""
    if is_hostname(field, release):
        return host.name or None
    if release and release < (1, 6) and field.startswith("@"):
        return None
    if release and release < (1, 2) and field in host.numeric:
        return ""
    return host.value_of(field)


def holds(rule: Constraint, host: Host, release: Release | None = None) -> bool | None:
    """Check a constraint on a host, leaving aside where other instances run. None if the input cannot show it."""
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
