"""YAML, loaded safely."""

from typing import Any

import yaml

from logmine.errors import InputError

_FEW_VALUES = 100_000
_DEEPEST = 100


class _Loader(yaml.CSafeLoader):
    pass


# A time stays text, as in JSON.
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
_Loader.add_constructor("tag:yaml.org,2002:value", lambda _, node: node.value)


def _check_message(key: Any, value: Any, text_lines: list[str]) -> None:
    """Refuse a message that was cut, since it would take in the lines that follow it."""
    if value.style in ("|", ">"):
        return
    for line in text_lines[value.start_mark.line + 1 : value.end_mark.line + 1]:
        words = line.lstrip()
        if words and (len(line) - len(words) <= key.start_mark.column or words.startswith("- -")):
            raise BrokenYaml("the YAML is broken: a message is cut off or wrapped", value.start_mark.line)


def _check(text: str) -> None:
    """Check the size and the messages from the parser's events, before anything is built."""
    sizes: dict[str | None, int] = {}
    open_ones: list[tuple[str | None, int]] = []
    values, lines = 0, text.splitlines()
    key: yaml.ScalarEvent | None = None
    for event in yaml.parse(text, _Loader):
        scalar = event if isinstance(event, yaml.ScalarEvent) else None
        if key and scalar:
            _check_message(key, scalar, lines)
        key = scalar if scalar and scalar.value in ("message", "note") else None
        if isinstance(event, yaml.CollectionStartEvent):
            open_ones.append((event.anchor, values))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = open_ones.pop()
            sizes[anchor] = values - start
        elif isinstance(event, yaml.AliasEvent) and any(anchor == event.anchor for anchor, _ in open_ones):
            raise InputError("the YAML has an alias inside what it stands for")
        values += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(open_ones) > _DEEPEST:
            raise InputError(f"the YAML is nested past the limit of {_DEEPEST} levels")
        if values > _FEW_VALUES + len(text):
            raise InputError("the YAML's aliases expand past the limit; write them out")


def load_yaml(text: str) -> list[Any]:
    """Return the documents, or raise InputError. Its message quotes nothing, since the text can hold secrets."""
    try:
        _check(text)
        return [each for each in yaml.load_all(text, _Loader) if each is not None]
    except (yaml.YAMLError, ValueError, LookupError) as error:
        mark = getattr(error, "problem_mark", None)
        hint = ""
        if "{{" in text:
            hint = "; render a chart with helm template first"
        elif "\n\t" in text:
            hint = "; it is indented with tabs"
        raise BrokenYaml(f"the YAML is broken{hint}", mark.line if mark else 0) from None


class BrokenYaml(InputError):
    def __init__(self, why: str, lines_before: int) -> None:
        super().__init__(why)
        self.lines_before = lines_before
