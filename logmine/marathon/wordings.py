"""The wordings that grammars/messages.lark lists, and the patterns that route a record to them."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from logmine.grammar import grammar_text
from logmine.logs.records import Vocabulary
from logmine.marathon import releases

GRAMMAR = grammar_text("messages")

_LITERAL = r'"((?:[^"\\]|\\.)+)"'
_WORDING = re.compile(rf"^(\w+): {_LITERAL}(.*)// ([\d.]+)-([\d.]*)$", re.MULTILINE)
_TAILS = re.findall(r"^(\w+): TAIL$", GRAMMAR, re.MULTILINE)
_OFFER_ID = re.findall(r"^OFFER: /(.*)/$", GRAMMAR, re.MULTILINE)[0]

REJECTION_KINDS = frozenset(
    ("scalar", "constraints", "maintenance", "reservation", "ports", "noports", "nomatch", "insufficient", "failed")
)
_OFFER_KINDS = REJECTION_KINDS | {"stump", "begin", "matched", "offered", "overdue", "finished", "aside"}


class Wording(NamedTuple):
    name: str
    kind: str
    lead: str
    # The rule after its lead.
    rest: str
    releases: int

    @property
    def is_fragment(self) -> bool:
        return "rest" in self.name.split("_")

    @property
    def before_offer_id(self) -> str | None:
        """A pattern for the text in front of the offer's id."""
        if self.rest.startswith(" OFFER"):
            return re.escape(self.lead)
        if "DUMP" in self.rest:
            return re.escape(self.lead) + ("" if self.lead.endswith("{") else r"[^{]*+\{") + r'\s*+value: "'
        return re.escape(self.lead) + '"id":"' if "JSON" in self.rest else None


WORDINGS = {
    name: Wording(name, name.partition("_")[0], lead.replace('\\"', '"'), rest, releases.between(first, last))
    for name, lead, rest, first, last in _WORDING.findall(GRAMMAR)
}


def _any_of(patterns: Iterable[str | None]) -> str:
    return "|".join(sorted(filter(None, set(patterns)), key=lambda pattern: (-len(pattern), pattern)))


def _leads(wordings: Iterable[Wording]) -> str:
    return _any_of(re.escape(wording.lead) for wording in wordings)


_ALL = WORDINGS.values()
_REJECTIONS = [wording for wording in _ALL if wording.kind in REJECTION_KINDS and not wording.is_fragment]

BEFORE_OFFER_ID = _any_of(wording.before_offer_id for wording in _ALL)
# Messages that change what is remembered about a process for longer than one offer's life.
LASTING = _leads(wording for wording in _ALL if wording.kind not in _OFFER_KINDS)
# Groups, where the message names an offer: the text before its id, and the id.
ROUTE = re.compile(
    f"({BEFORE_OFFER_ID})({_OFFER_ID})|{_leads(each for each in _ALL if not each.rest.startswith(' OFFER'))}"
)
BEFORE_TAIL = re.compile(
    _any_of(map(re.escape, re.findall(rf"{_LITERAL} (?:{'|'.join(_TAILS)}) //", GRAMMAR))),
)
REJECTING = re.compile(_leads(_REJECTIONS))
TELLTALE = re.compile(
    "Not all basic resources satisfied|Insufficient resources for|No matching offer for|Did not match offer"
    r"|constraints are: \[|mesosphere\.mesos\.ResourceMatcher|mesosphere\.marathon\.tasks\.PortsMatcher"
)
VOCABULARY = Vocabulary(
    wanted=re.compile(_leads(_ALL)),
    opening=re.compile(
        _leads(
            wording
            for wording in _ALL
            if wording in _REJECTIONS or (wording.kind != "aside" and wording.rest.startswith(" OFFER"))
        )
    ),
    fragment=re.compile(_leads(wording for wording in _ALL if wording.is_fragment and wording.lead != "]")),
    telltale=TELLTALE,
    quoting=re.compile("Deploy plan|Computed new deployment plan"),
    clues=("(mesosphere.", "onflicting constraints are"),
    paste_clues=(
        "Offer ",
        "tching offer ",
        "match offer ",
        "Matched offer",
        "Finished processing",
        "] on host [",
        "Assigned: [",
    ),
)
