"""Tells whether a definition as written differs from the one that a scheduler has stored."""

from collections.abc import Collection, Mapping
from typing import Any

import orjson
from xxhash import xxh3_64_hexdigest


def revision(settings: object, defaults: Mapping[str, Collection[object]], ignored: Collection[str]) -> str:
    """Return a hash of the settings that are not defaults. It has four digits, so no password can be found from it."""

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            kept = {
                key: each for key, each in value.items() if key not in ignored and each not in defaults.get(key, ())
            }
            # Where the default is another number, 0 is a setting.
            return {key: left for key, each in kept.items() if (left := plain(each)) or (each == 0 and key in defaults)}
        if isinstance(value, list):
            return [left for each in value if (left := plain(each)) != {}]
        return float(value) if type(value) is int else value

    text = orjson.dumps(plain(settings), default=str, option=orjson.OPT_SORT_KEYS | orjson.OPT_NON_STR_KEYS)
    return xxh3_64_hexdigest(text)[:4]
