"""Holds an archive to the filters that it was made with, since what one filter left out another would never get."""

from msgspec import UNSET

from logmine.batch.parts import Parts
from logmine.errors import SettingError
from logmine.model.events import EVENT_TYPES, Rejection
from logmine.model.filters import Typed, check_same_filters

_REMEDY = "choose another directory"


def bind_filters(parts: Parts, filters: Typed, directory: str, prunes: bool) -> None:
    """Note a new archive's filters in its manifest, or raise SettingError if they are not an old one's."""
    manifest = parts.manifest
    if manifest.filters == filters:
        return
    if manifest.types is UNSET:
        stored = parts.types()
        # Release 1.2 let a slip bind an archive of version 1 to types that its events disprove.
        if manifest.filters and stored <= _types_of(manifest.filters):
            check_same_filters(manifest.filters, filters, directory, _REMEDY)
        if not stored:
            manifest.filters = filters
            return
        manifest.filters, manifest.types = None, sorted(stored)
    _check_against_events(set(manifest.types), filters, directory, prunes)


def _types_of(filters: Typed) -> set[str]:
    typed = filters.get("--type", [Rejection.type])
    return set(EVENT_TYPES if "all" in typed else typed)


def _check_against_events(stored: set[str], filters: Typed, directory: str, prunes: bool) -> None:
    """Refuse what cannot have been the filters of an archive that did not note its own."""
    wanted = _types_of(filters)
    is_default = stored == {Rejection.type}
    if not stored <= wanted or (is_default and wanted != stored):
        advice = "leave --type out" if is_default else "give the --type that it was made with, such as all"
        raise SettingError(f"{directory} holds events of the types {', '.join(sorted(stored))}; {advice}, or {_REMEDY}")
    if prunes and filters.keys() - {"--type", "--cluster"}:
        raise SettingError(
            f"{directory} did not note its filters, so --prune with these could drop too much; {_REMEDY}"
        )
