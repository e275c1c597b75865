"""Keeps count of a store's pages, to tell whether they are all that it has."""

from typing import Any

from logmine.logs.shippers.replies import Page

# Pages overlap with their neighbours, so the ids of older records can be forgotten.
_MOST_IDS = 100_000


def _id_of(record: Any) -> int | None:
    """Return a hash of the id that Elasticsearch or CloudWatch Logs Insights gave the record."""
    if not isinstance(record, dict):
        return None
    own = record.get("_id") or record.get("@ptr")
    return hash((str(record.get("_index")), own)) if isinstance(own, str) else None


class PageTally:
    def __init__(self) -> None:
        self._count = self._total = 0
        self._sign_of_more: str | None = None
        self._failure: str | None = None
        self._pages: set[int] = set()
        self._ids: set[int] = set()
        self._older_ids: set[int] = set()

    def add(self, page: Page) -> list[tuple[int, Any]]:
        """Count a page. Return the records that no earlier page had, each with its number in this one."""
        self._total = max(self._total, page.total)
        self._sign_of_more = page.sign_of_more
        self._failure = self._failure or page.failure
        records = self._new_records(page) if self._total else list(enumerate(page.records, 1))
        self._count += len(records)
        return records

    def _new_records(self, page: Page) -> list[tuple[int, Any]]:
        ids = [_id_of(record) for record in page.records]
        # Two lines of a log can be alike, so without ids only a whole page counts as a repeat.
        fingerprint = hash(repr(page.records) if None in ids else tuple(ids))
        if fingerprint in self._pages:
            return []
        self._pages.add(fingerprint)
        records = [
            (number, record)
            for number, (record, own) in enumerate(zip(page.records, ids, strict=True), 1)
            if own not in self._ids and own not in self._older_ids
        ]
        if len(self._ids) > _MOST_IDS:
            self._older_ids, self._ids = self._ids, set()
        self._ids.update(own for own in ids if own is not None)
        return records

    def sign_of_missing(self) -> str | None:
        """Return what shows that the store has more than these pages."""
        if self._total > self._count:
            return f"it has {self._count:,} of {self._total:,} records"
        return self._failure or self._sign_of_more
