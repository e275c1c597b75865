"""A store's replies: whether their pages are all that it has, and what is said of an error."""

import json

import pytest

from tests.helpers import Reading, facts, ids, run
from tests.logs.test_shippers import DUMPS, notices, plain
from tests.simulator import shippers
from tests.simulator.shippers import beat, lines_of

LINES = lines_of(DUMPS)


def pages_of(*pages):
    return Reading("\n".join(map(json.dumps, pages)))


@pytest.mark.parametrize("failure", [{"timed_out": True}, {"_shards": {"failed": 2}}])
def test_a_good_page_does_not_excuse_a_failed_one(failure):
    lines = lines_of(DUMPS)
    first, second = (shippers.elasticsearch(each, total=len(lines)) for each in (lines[:50], lines[50:]))
    assert "timed out" in notices(pages_of(first | failure, second), "incomplete")[0]


@pytest.mark.parametrize(
    "status", [{"status": "Timeout"}, {"status": "Unknown"}, {"meta": {"status": "timeout"}}, {"preview": True}]
)
def test_a_search_that_did_not_finish_is_a_part(status):
    reply = {"results": [beat(each) for each in lines_of(DUMPS)]}
    assert not notices(pages_of(reply | {"status": "Complete"}), "incomplete")
    assert "did not finish" in notices(pages_of(reply | status), "incomplete")[0]


def test_a_store_that_warns_of_its_own_results_has_given_a_part():
    lines, warning = lines_of(DUMPS), {"messages": [{"type": "WARN", "text": "Search results might be incomplete"}]}
    reply = {"results": [beat(each) for each in lines]}
    assert not notices(
        pages_of(reply | {"messages": [{"type": "INFO", "text": "Your timerange was substituted"}]}), "incomplete"
    )
    assert "Splunk" in notices(pages_of(reply | warning), "incomplete")[0]
    assert "Splunk" in notices(pages_of(*reply["results"], warning | {"preview": False}), "incomplete")[0]
    assert (
        "ended early" in notices(pages_of(shippers.elasticsearch(lines) | {"terminated_early": True}), "incomplete")[0]
    )


def test_a_record_can_have_a_list_with_the_name_of_a_reply():
    records = [beat(each) for each in lines_of(DUMPS)]
    with_lists = pages_of(*(each | {"events": [1], "data": []} for each in records))
    assert ids(with_lists.of("rejection")) == ids(pages_of(*records).of("rejection")) != []


def test_a_page_that_is_given_twice_counts_once():
    lines = lines_of(DUMPS)
    page = shippers.elasticsearch(lines[1:], total=len(lines))
    assert f"{len(lines) - 1:,} of {len(lines):,} records" in notices(pages_of(page, page), "incomplete")[0]


def test_hits_that_two_pages_share_count_once():
    hits = [{"_id": str(each.offset), "_source": beat(each)} for each in lines_of(DUMPS)]
    first, short, rest = ({"hits": {"total": len(hits), "hits": each}} for each in (hits[:50], hits[40:-1], hits[40:]))
    assert f"{len(hits) - 1:,} of {len(hits):,} records" in notices(pages_of(first, short), "incomplete")[0]
    assert facts(pages_of(first, rest).events) == plain(DUMPS)


def missing(*pages):
    """What is said to be missing from these pages."""
    return " ".join(each for each in notices(pages_of(*pages), "incomplete") if "only a part" in each)


def hits(lines, total):
    return {"hits": shippers.elasticsearch(lines)["hits"] | {"total": total}}


def test_a_total_that_is_a_lower_bound_ends_with_a_short_or_empty_page():
    size = len(LINES) // 2 + 1
    bound = {"value": size, "relation": "gte"}
    full, short, empty = (hits(each, bound) for each in (LINES[:size], LINES[size:], []))
    assert "lower bound" in missing(full)
    assert missing(full, short) == missing(full, empty) == ""
    assert f"of at least {size}" in missing(short)


def test_a_short_page_that_only_reaches_the_lower_bound_is_not_the_last():
    bound = {"value": 50, "relation": "gte"}
    assert "lower bound" in missing(hits(LINES[:40], bound), hits(LINES[40:50], bound))


@pytest.mark.parametrize("reply", [lambda lines: hits(lines, None), shippers.table], ids=["hits", "table"])
def test_a_round_number_of_records_with_no_total_may_be_a_part(reply):
    assert "usual limit" in missing(reply(LINES[:100]))
    assert missing(reply(LINES[:101])) == missing(reply(LINES[:100]), reply(LINES[100:101])) == ""


def log_events(lines, forward, backward):
    events = [{"timestamp": each.milliseconds, "message": each.text} for each in lines]
    return {"events": events, "nextForwardToken": f"f/{forward}", "nextBackwardToken": f"b/{backward}"}


def test_get_log_events_ends_with_an_empty_page_that_repeats_a_token():
    page = log_events(LINES, 9, 1)
    for pages in ([page], [page, page], [page, log_events([], 10, 9)], [log_events([], 9, 1)]):
        assert "filter-log-events" in missing(*pages)
    for last in (log_events([], 9, 9), log_events([], 1, 1)):
        assert facts(pages_of(page, last).events) == plain(DUMPS)


def test_a_page_of_cloud_logging_can_have_only_a_token():
    entries = {"entries": [{"textPayload": each.text, "timestamp": each.iso} for each in LINES]}
    assert facts(pages_of({"nextPageToken": "a"}, entries).events) == plain(DUMPS)
    assert "nextPageToken" in missing({"nextPageToken": "a"})


SEARCH, TABLE = shippers.elasticsearch(LINES), shippers.table(LINES)


@pytest.mark.parametrize(
    "reply",
    [
        {"is_partial": False, "is_running": False, "response": SEARCH},
        {"responses": [shippers.elasticsearch(LINES[:51]), shippers.elasticsearch(LINES[51:])]},
        SEARCH | {"_clusters": {"total": 2, "successful": 2, "skipped": 0}},
        TABLE | {"values": list(zip(*TABLE["values"], strict=True))},
        shippers.table(LINES, rows="rows"),
        shippers.table(LINES, "schema", "datarows", "field"),
    ],
    ids=["async", "msearch", "clusters", "columnar", "sql", "graylog"],
)
def test_other_searches_give_the_events_of_the_plain_log(reply):
    assert facts(pages_of(reply).events) == plain(DUMPS)


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        ({"is_partial": True, "response": SEARCH}, "did not finish"),
        ({"responses": [SEARCH, {"error": {}, "status": 404}]}, "one of its searches"),
        ({"responses": [shippers.elasticsearch(LINES, total=9000)]}, "one of its searches"),
        (SEARCH | {"_clusters": {"total": 2, "successful": 1, "skipped": 1}}, "some clusters"),
        (TABLE | {"is_partial": True}, "did not finish"),
        (TABLE | {"cursor": "a"}, "a cursor"),
        ({"data": [beat(each) for each in LINES], "meta": {"warnings": [{"code": "unknown_index"}]}}, "Datadog"),
    ],
)
def test_other_searches_can_be_a_part(reply, said):
    assert said in missing(reply)


ERRORS = [
    {"error": {"root_cause": [{"reason": "too large"}], "reason": "all shards failed"}, "status": 400},
    {"error": "too large"},
    {"error": {"code": 400, "message": "too large", "status": "INVALID_ARGUMENT"}},
    {"errors": ["too large"]},
    {"messages": [{"type": "FATAL", "text": "too large"}]},
]


@pytest.mark.parametrize("error", ERRORS)
def test_an_error_reply_is_quoted(error):
    reading = pages_of(error)
    assert reading.report.failures == ["test:1: the JSON is a server's error reply: too large"]


@pytest.mark.parametrize("error", ERRORS)
def test_an_error_after_some_pages_makes_them_a_part(error):
    assert "failed" in missing(shippers.cloudwatch(LINES), error)


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("between", ["", "\n"])
@pytest.mark.parametrize("end", ["", "\n"])
def test_each_entry_of_a_reply_counts_as_a_line(indent, between, end):
    pages = [json.dumps(shippers.elasticsearch(each), indent=indent) for each in (LINES[:51], LINES[51:])]
    assert Reading(between.join(pages) + end).report.totals.lines == len(LINES)


@pytest.mark.parametrize("end", [b"", b"\n"])
def test_a_document_on_one_line_counts_as_one(end):
    assert "read 1 line (1 JSON document)" in run(stdin=b'{"queue": []}' + end).stderr


def test_a_broken_reply_is_not_taken_for_a_plain_log():
    done = run(stdin=json.dumps({"took": float("nan")} | SEARCH, indent=1).encode())
    assert (done.returncode, done.stdout) == (1, b"")
    assert "-:2: the JSON is broken" in done.stderr


def test_a_reply_that_lost_its_start_is_named():
    text = json.dumps(shippers.cloudwatch(LINES), indent=1)
    reading = Reading(text[text.index('"message"') :])
    assert reading.warnings[0] == "test:1: the JSON is broken: this line is outside any whole object"
    assert facts(reading.of("rejection")) == [each for each in plain(DUMPS) if each["type"] == "rejection"]


def test_the_lines_of_a_reply_that_is_cut_off_are_counted():
    assert Reading('{\n "hits": {\n  "hits": [\n').report.totals.lines == 3
