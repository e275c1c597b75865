"""The one table of schedulers. Code is named, not imported, so that a run loads only what its input needs."""

from typing import NamedTuple


class Scheduler(NamedTuple):
    title: str
    # (document, source, state, report) to events, or to None if the document is not this scheduler's.
    # `state` is the field of DocumentState that is named after the scheduler, if there is one.
    read_document: str
    # A why.history.Ledger, which keeps its events and makes its diagnoses.
    ledger: str
    # It is shown offers, so it has funnels, and its hosts are as last refused and not inferred.
    has_offers: bool


SCHEDULERS = {
    "marathon": Scheduler(
        "Marathon", "logmine.marathon.api.documents:read_marathon", "logmine.why.marathon.ledger:MarathonLedger", True
    ),
    "yunikorn": Scheduler(
        "YuniKorn", "logmine.yunikorn.documents:read_yunikorn", "logmine.why.yunikorn.ledger:YunikornLedger", False
    ),
}
