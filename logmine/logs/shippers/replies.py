"""JSON that holds many records: the replies of log stores, OpenTelemetry's batches and plain lists."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from logmine.logs.shippers.table import Fields

# Loki does not say that a reply is cut, so one with as many lines as a usual limit may be.
LOKI_LIMITS = (30, 100, 500, 1000, 2000, 5000, 10_000)
# The statuses of a query of CloudWatch Logs Insights that has not given all of its results.
_UNFINISHED = ("Scheduled", "Running", "Failed", "Cancelled", "Timeout", "Unknown")
_DID_NOT_FINISH = "the search did not finish"
# Those of `aws logs get-log-events`.
_CURSORS = ("nextForwardToken", "nextBackwardToken")


class Page(NamedTuple):
    records: list[Any]
    # How many records all the pages have together, if the store says so.
    total: int = 0
    # What shows that the store has more than it gave.
    sign_of_more: str | None = None
    is_from_store: bool = True
    # Why records are missing that no further page will bring.
    failure: str | None = None
    # The store stopped counting at `total`.
    is_lower_bound: bool = False
    # Tokens that every page has. Only the page after the last gives one back unchanged.
    cursors: frozenset[str] = frozenset()
    # A search engine promises no order among records of the same time.
    is_search: bool = False


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _objects(value: Any) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _count(value: Any) -> int:
    return int(value) if isinstance(value, int | float) and 0 <= value < 2**63 else 0


def _size_sign(count: int) -> str | None:
    """Return a sign if a reply with no total has as many records as a search gives by default, or a round number."""
    is_usual = count == 10 or (count > 0 and count % 100 == 0)
    return f"it has no total, and {count:,} records are a usual limit" if is_usual else None


def _search_failure(reply: dict[str, Any]) -> str | None:
    if reply.get("timed_out") is True or _at(reply, "_shards", "failed"):
        return "the search timed out, or failed on some shards"
    if any(_at(reply, "_clusters", state) for state in ("skipped", "failed", "partial", "running")):
        return "the search left out some clusters"
    if reply.get("terminated_early") is True:
        return "the search was ended early"
    if reply.get("is_partial") is True or reply.get("is_running") is True:
        return _DID_NOT_FINISH
    return None


def _elasticsearch(reply: dict[str, Any]) -> Page | None:
    hits, total = _at(reply, "hits", "hits"), _at(reply, "hits", "total")
    if not isinstance(hits, list):
        return None
    count = _count(total) or _count(_at(total, "value"))
    sign = None if count else _size_sign(len(hits))
    return Page(hits, count, sign, failure=_search_failure(reply), is_lower_bound=_at(total, "relation") == "gte")


def _async_search(reply: dict[str, Any]) -> Page | None:
    page = _elasticsearch(reply["response"]) if isinstance(reply["response"], dict) else None
    return page and page._replace(failure=page.failure or _search_failure(reply))


def _multi_search(reply: dict[str, Any]) -> Page | None:
    """Join the replies of `_msearch`. Each is a search of its own, so each must be whole."""
    pages = [_elasticsearch(each) for each in _objects(reply["responses"])]
    if all(page is None for page in pages):
        return None
    is_whole = all(
        page and not (page.failure or page.sign_of_more or page.is_lower_bound) and page.total <= len(page.records)
        for page in pages
    )
    records = [record for page in pages if page for record in page.records]
    return Page(records, failure=None if is_whole else "one of its searches failed, or has more hits")


def _table(columns_key: str, rows_key: str) -> Callable[[dict[str, Any]], Page | None]:
    """Return a reader of replies that name their columns once, and give each record as a list."""

    def read(reply: dict[str, Any]) -> Page | None:
        names = [str(each.get("field") or each.get("name")) for each in _objects(reply.get(columns_key))]
        rows = reply[rows_key]
        if not (names and isinstance(rows, list) and all(isinstance(row, list) for row in rows)):
            return None
        if len(rows) == len(names) and len(set(map(len, rows))) == 1 and len(rows[0]) != len(names):
            # With `columnar`, each list is a column.
            rows = list(zip(*rows, strict=True))
        records = [dict(zip(names, row, strict=True)) if len(row) == len(names) else None for row in rows]
        sign = "it has a cursor" if reply.get("cursor") else _size_sign(len(records))
        return Page(records, sign_of_more=sign, failure=_search_failure(reply), is_search=True)

    return read


def loki_sign(count: int) -> str | None:
    return f"it has {count:,} lines, which is a usual limit of Loki" if count in LOKI_LIMITS else None


def _loki(reply: dict[str, Any]) -> Page | None:
    is_query = _at(reply, "data", "resultType") == "streams"
    streams = _objects(_at(reply, "data", "result") if is_query else reply.get("streams"))
    if not is_query and not any("values" in each for each in streams):
        return None
    records = []
    for stream in streams:
        for pair in stream["values"] if isinstance(stream.get("values"), list) else [None]:
            time, line = pair[:2] if isinstance(pair, list) and len(pair) > 1 else (None, None)
            records.append({"labels": stream.get("stream"), "timestamp": time, "line": line})
    return Page(records, sign_of_more=loki_sign(len(records)) if is_query else None)


def _any_value(value: Any, depth: int = 0) -> Any:
    """Convert one of OTLP's typed values to plain JSON."""
    if not isinstance(value, dict) or depth > 32:
        return None
    if "kvlistValue" in value:
        return _attributes(_at(value, "kvlistValue", "values"), depth + 1)
    if "arrayValue" in value:
        return [_any_value(each, depth + 1) for each in _objects(_at(value, "arrayValue", "values"))]
    return next(iter(value.values()), None)


def _attributes(pairs: Any, depth: int = 0) -> dict[str, Any]:
    return {str(pair.get("key")): _any_value(pair.get("value"), depth) for pair in _objects(pairs)}


def _otlp_records(batch: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for resource in _objects(batch["resourceLogs"]):
        shared = _attributes(_at(resource, "resource", "attributes"))
        for scope in _objects(resource.get("scopeLogs")):
            for record in _objects(scope.get("logRecords")):
                time = record.get("timeUnixNano")
                if time in (None, 0, "0"):
                    time = record.get("observedTimeUnixNano")
                body = _any_value(record.get("body"))
                own = {"timeUnixNano": time, "body": "" if body is None else body}
                yield shared | _attributes(record.get("attributes")) | own


def _opentelemetry(batch: dict[str, Any]) -> Page:
    return Page(list(_otlp_records(batch)), is_from_store=False)


def _insights_row(row: Any) -> Any:
    """Convert a row of CloudWatch Logs Insights, which is a list of fields."""
    return {str(each.get("field")): each.get("value") for each in _objects(row)} if isinstance(row, list) else row


def _splunk_failure(reply: dict[str, Any]) -> str | None:
    kinds = {str(each.get("type")) for each in _objects(reply.get("messages")) if "text" in each}
    return "Splunk gave a warning or an error with its results" if kinds & {"WARN", "ERROR", "FATAL"} else None


def _splunk_remarks(row: dict[str, Any]) -> Page | None:
    """Return a row of an export that has only Splunk's remarks, as a page with no records."""
    is_remarks = row.keys() <= {"preview", "messages", "lastrow"} and "preview" in row
    return Page([], failure=_splunk_failure(row)) if is_remarks else None


def _failure(reply: dict[str, Any]) -> str | None:
    if reply.get("status") in _UNFINISHED or _at(reply, "meta", "status") == "timeout" or reply.get("preview") is True:
        return _DID_NOT_FINISH
    if _at(reply, "meta", "warnings"):
        return "Datadog gave a warning with its results"
    return _splunk_failure(reply)


def _only_a_token(reply: dict[str, Any]) -> Page | None:
    """Read a page of Cloud Logging whose search ran out of time before it found anything."""
    return Page([], sign_of_more="it has a nextPageToken") if len(reply) == 1 else None


def _list_under(key: str) -> Callable[[dict[str, Any]], Page | None]:
    def read(reply: dict[str, Any]) -> Page | None:
        # A record can have a list of this name beside its own message.
        if not isinstance(reply[key], list) or isinstance(reply.get("message"), str):
            return None
        token = next((name for name in ("nextToken", "NextToken", "nextPageToken") if reply.get(name)), None)
        if _at(reply, "meta", "page", "after"):
            token = "meta.page.after"
        total = _at(reply, "statistics", "recordsMatched") or reply.get("total_results")
        records = list(map(_insights_row, reply[key]))
        cursors = frozenset(f"{name} {reply[name]}" for name in _CURSORS if reply.get(name))
        return Page(records, _count(total), token and f"it has a {token}", failure=_failure(reply), cursors=cursors)

    return read


# The key by which a reply is known, and its reader. One that returns None passes it on to the next.
_REPLIES: tuple[tuple[str, Callable[[dict[str, Any]], Page | None]], ...] = (
    ("hits", _elasticsearch),
    ("response", _async_search),
    ("responses", _multi_search),
    ("values", _table("columns", "values")),  # ES|QL
    ("rows", _table("columns", "rows")),  # Elasticsearch's SQL
    ("datarows", _table("schema", "datarows")),  # Graylog's search API
    ("resourceLogs", _opentelemetry),
    ("data", _loki),
    ("streams", _loki),
    ("events", _list_under("events")),  # CloudWatch
    ("logEvents", _list_under("logEvents")),  # CloudWatch's subscriptions
    ("results", _list_under("results")),  # Splunk's jobs, CloudWatch Logs Insights
    ("entries", _list_under("entries")),  # Cloud Logging
    ("nextPageToken", _only_a_token),
    ("messages", _splunk_remarks),
    ("messages", _list_under("messages")),  # Graylog
    ("data", _list_under("data")),  # Datadog
    ("logs", _list_under("logs")),  # Datadog's older search
)


def error_in(document: Any) -> str | None:
    """Return what went wrong, if the document is a store's error reply."""
    if not isinstance(document, dict):
        return None
    said = None
    if document.keys() <= {"error", "status", "errorType"}:
        error = document.get("error")
        # Elasticsearch's own reason is often only "all shards failed".
        cause = next(iter(_objects(_at(error, "root_cause"))), error)
        said = _at(cause, "reason") or _at(cause, "message") or cause
    elif document.keys() <= {"errors", "status"} and isinstance(document.get("errors"), list):  # Datadog
        first = next(iter(document["errors"]), None)
        said = _at(first, "detail") or first
    elif document.keys() == {"messages"} and _splunk_failure(document):
        said = _objects(document["messages"])[-1].get("text")
    return said if isinstance(said, str) and said else None


def as_page(document: Any, fields: Fields) -> Page | None:
    """Return the records of a document that holds many, or None if it is no such thing."""
    if isinstance(document, list):
        return Page(document)
    if not isinstance(document, dict):
        return None
    for key, read in _REPLIES:
        if key in document and (page := read(document)) is not None:
            return page
    # The path of the message can lead through a list.
    keys = (fields.message or "").split(".")
    for count in range(1, len(keys)):
        if isinstance(records := _at(document, *keys[:count]), list):
            return Page([{".".join(keys[:count]): each} for each in records])
    return None
