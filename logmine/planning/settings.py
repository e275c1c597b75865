"""What `--set` changes."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from msgspec import Struct, field

from logmine import reasons as reason
from logmine.errors import SettingError
from logmine.placement import rules
from logmine.placement.model import Release, Rule

MOST_INSTANCES = 100_000
_EXPECTED = {
    "cpus": "a number of cores, such as 0.5",
    "mem": "a number of MiB, such as 512, or of GiB, such as 8G",
    "disk": "a number of MiB, such as 512, or of GiB, such as 8G",
    "gpus": "a whole number",
    "instances": f"a whole number up to {MOST_INSTANCES:,}",
    "ports": "ports from 0 to 65535 between commas, such as 80,443,0, where 0 is any free one",
    "roles": "roles between commas, such as '*,edge'",
    "constraint": f"FIELD:OPERATOR[:VALUE], such as hostname:UNIQUE; the operators are {', '.join(rules.OPERATORS)}",
    "queue": "a YuniKorn queue, such as root.batch",
    "release": "a Marathon release from 0.7 to 1.11, such as 1.10.26",
}
_AMOUNT = re.compile(r"(\d{1,12}(?:\.\d*)?|\.\d+) ?(?:([MGT])i?B?)?", re.IGNORECASE)
_RULE = re.compile(rf"(\S+?)[:\s]+({'|'.join(rules.OPERATORS)})(?:(?::|\s+)(.*))?", re.IGNORECASE | re.DOTALL)


class Settings(Struct):
    amounts: dict[str, float] = field(default_factory=dict)
    instances: int | None = None
    ports: tuple[int, ...] | None = None
    roles: tuple[str, ...] | None = None
    rules: list[Rule] = field(default_factory=list)
    clears_rules: bool = False
    queue: str | None = None
    release: Release | None = None


def read_settings(pairs: Iterable[tuple[str, str]]) -> Settings:
    settings = Settings()
    for key, text in pairs:
        if key not in _EXPECTED:
            close = "".join(f"did you mean {each}? " for each in get_close_matches(key, _EXPECTED, n=1))
            raise SettingError(f"--set has no key {key!r}; {close}The keys are {', '.join(_EXPECTED)}")
        try:
            _set(settings, key, text.strip())
        except ValueError:
            raise SettingError(f"--set {key}={text}: {key} must be {_EXPECTED[key]}") from None
    return settings


def _whole(text: str, most: int) -> int:
    if not 0 <= (number := int(text)) <= most:
        raise ValueError(text)
    return number


def _matched(pattern: re.Pattern[str], text: str) -> tuple[Any, ...]:
    if not (match := pattern.fullmatch(text)):
        raise ValueError(text)
    return match.groups()


def _set(settings: Settings, key: str, text: str) -> None:
    members = [each for each in re.split(r"""[\s,\[\]"']+""", text) if each]
    if key in reason.SHORT_OF:
        number, unit = _matched(_AMOUNT, text)
        if (unit and key not in ("mem", "disk")) or (key == "gpus" and not float(number).is_integer()):
            raise ValueError(text)
        settings.amounts[key] = float(number) * 1024 ** "MGT".index((unit or "M").upper())
    elif key == "instances":
        settings.instances = _whole(text, MOST_INSTANCES)
    elif key == "ports":
        settings.ports = tuple(_whole(each, 65535) for each in members)
    elif key == "constraint" and not text:
        settings.rules, settings.clears_rules = [], True
    elif key == "constraint":
        settings.rules.append(_rule(text))
    elif not members:
        raise ValueError(text)
    elif key == "roles":
        settings.roles = tuple(members)
    elif key == "queue":
        settings.queue = text if text.partition(".")[0] == "root" else f"root.{text}"
    else:
        settings.release = tuple(map(int, text.removeprefix("v").split(".")))
        if not (0, 7) <= settings.release < (1, 12):
            raise ValueError(text)


def _rule(text: str) -> Rule:
    name, operator, value = _matched(_RULE, text)
    rule = Rule(name, operator.upper(), value or None)
    needs_value = rule.operator in ("LIKE", "UNLIKE", "IS", "MAX_PER")
    needs_number = rule.value and rule.operator in ("MAX_PER", "GROUP_BY")
    if (needs_value and not rule.value) or (needs_number and not rules.number_of(rule)):
        raise ValueError(text)
    return rule
