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
        # Of the page before.
        self._size, self._cursors = 0, frozenset[str]()
        self._is_lower_bound = False
        self._pages: set[int] = set()
        self._ids: set[int] = set()
        self._older_ids: set[int] = set()

    def add(self, page: Page) -> list[tuple[int, Any]]:
        """Count a page. Return the records that no earlier page had, each with its number in this one."""
        self._total = max(self._total, page.total)
        self._failure = self._failure or page.failure
        records = self._new_records(page) if self._total else list(enumerate(page.records, 1))
        self._count += len(records)
        self._sign_of_more = page.sign_of_more or self._sign_of_no_end(page)
        self._size, self._cursors, self._is_lower_bound = len(page.records), page.cursors, page.is_lower_bound
        return records

    def _sign_of_no_end(self, page: Page) -> str | None:
        """Return a sign if only the page before it can show a page to be the last, and does not."""
        if page.cursors and (page.records or page.cursors.isdisjoint(self._cursors)):
            return (
                "get-log-events shows its end only by an empty page that repeats a token; filter-log-events gives all"
            )
        is_short = len(page.records) < self._size and self._count > self._total
        if page.is_lower_bound and page.records and not is_short:
            return "hits.total is only a lower bound"
        return None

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
            total = f"at least {self._total:,}" if self._is_lower_bound else f"{self._total:,}"
            return f"it has {self._count:,} of {total} records"
        return self._failure or self._sign_of_more
