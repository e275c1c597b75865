"""What `--set` changes."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from functools import partial

from logmine.errors import SettingError
from logmine.model import reasons as reason
from logmine.model.needs import OPERATORS, Constraint
from logmine.model.words import members
from logmine.schedulers.base import Setting
from logmine.schedulers.registry import SCHEDULERS
from logmine.schedulers.shared.state import Settings

MOST_INSTANCES = 100_000
_AMOUNT = re.compile(r"(\d{1,12}(?:\.\d*)?|\.\d+) ?(?:([MGT])i?B?)?", re.IGNORECASE)


def _integer(text: str, most: int) -> int:
    if not 0 <= (number := int(text)) <= most:
        raise ValueError(text)
    return number


def _amount(text: str, units: bool = False) -> float:
    if not (match := _AMOUNT.fullmatch(text)) or (match[2] and not units):
        raise ValueError(text)
    return float(match[1]) * float(1024 ** "MGT".index((match[2] or "M").upper()))


def _gpus(text: str) -> float:
    if not (count := _amount(text)).is_integer():
        raise ValueError(text)
    return count


_RULE = re.compile(rf"(\S+?)[:\s]+({'|'.join(OPERATORS)})(?:(?::|\s+)(.*))?", re.IGNORECASE | re.DOTALL)


def _constraint(text: str) -> Constraint | None:
    """Read a constraint. An empty text gives None, which clears those before it."""
    if not text:
        return None
    if not (match := _RULE.fullmatch(text)):
        raise ValueError(text)
    rule = Constraint(match[1], match[2].upper(), match[3] or None)
    needs_value = rule.operator in ("LIKE", "UNLIKE", "IS", "MAX_PER")
    needs_number = rule.value and rule.operator in ("MAX_PER", "GROUP_BY")
    if (needs_value and not rule.value) or (needs_number and not rule.number):
        raise ValueError(text)
    return rule


_MIB = Setting("a number of MiB, such as 512, or of GiB, such as 8G", partial(_amount, units=True))
_SHARED = {
    "cpus": Setting("a number of cores, such as 0.5", _amount),
    "mem": _MIB,
    "disk": _MIB,
    "gpus": Setting("a whole number", _gpus),
    "instances": Setting(f"a whole number up to {MOST_INSTANCES:,}", partial(_integer, most=MOST_INSTANCES)),
    "constraint": Setting(
        f"FIELD:OPERATOR[:VALUE], such as hostname:UNIQUE; the operators are {', '.join(OPERATORS)}", _constraint
    ),
    "ports": Setting(
        "ports from 0 to 65535 between commas, such as 80,443,0, where 0 is any free one",
        lambda text: tuple(_integer(each, 65535) for each in members(text)),
    ),
}


def read_settings(pairs: Iterable[tuple[str, str]]) -> Settings:
    known = _SHARED | {key: each for scheduler in SCHEDULERS.values() for key, each in scheduler.settings().items()}
    settings = Settings()
    for key, text in pairs:
        if key not in known:
            close = "".join(f"did you mean {each}? " for each in get_close_matches(key, known, n=1))
            raise SettingError(f"--set has no key {key!r}; {close}The keys are {', '.join(known)}")
        try:
            value = known[key].read(text.strip())
        except ValueError:
            raise SettingError(f"--set {key}={text}: {key} must be {known[key].expected}") from None
        if key in reason.SHORT_OF:
            settings.amounts[key] = value
        elif key == "constraint":
            settings.constraints.append(value)
        elif key in _SHARED:
            setattr(settings, key, value)
        else:
            settings.own.setdefault(key, []).append(value)
    return settings
