"""The wordings of the compiled grammar with their meanings, and the patterns that route a record to them."""

import re
from collections.abc import Iterable
from typing import Literal, get_args

import msgspec
from msgspec import Struct

from logmine.errors import LogmineError
from logmine.logs.records import Vocabulary
from logmine.schedulers.marathon import releases
from logmine.schedulers.marathon.syntax.fields import READ_FIELD, READ_TAIL
from logmine.schedulers.shared.grammar import Grammar, grammar_text

_RejectionKind = Literal[
    "scalar", "constraints", "maintenance", "reservation", "ports", "noports", "nomatch", "insufficient", "failed"
]
_OfferKind = Literal["stump", "begin", "matched", "offered", "overdue", "finished", "aside"]
_QueueKind = Literal[
    "queue", "lacking", "listening", "deaf", "idle", "stopped", "running", "delay", "undelay", "launch", "stored",
    "status",
]  # fmt: skip
_ProcessKind = Literal["batch", "revive", "banner", "elected", "defeated"]
REJECTION_KINDS = frozenset(get_args(_RejectionKind))


class _Meaning(Struct, forbid_unknown_fields=True):
    kind: _RejectionKind | _OfferKind | _QueueKind | _ProcessKind
    first: str
    last: str = ""
    fragment: bool = False
    restart: bool = False


class Wording(_Meaning, kw_only=True):
    """One way in which Marathon words a message: its rule in the grammar, and its entry in wordings.toml."""

    releases: int
    lead: str
    # The names of its terminals, in each way that its optional parts allow.
    expansions: list[list[str]]

    @property
    def names_offer(self) -> bool:
        return self.expansions[0][1:2] == ["OFFER"]

    @property
    def before_offer_id(self) -> str | None:
        """Return a pattern for the text in front of the offer's id, if the wording has one."""
        inside = "" if self.names_offer else _ID_IN_TAIL.get(self.expansions[0][-1])
        return None if inside is None else re.escape(self.lead) + inside


_ID_IN_TAIL = {"DUMP": r'[^{]*+\{\s*+value: "', "OPENED_DUMP": r'\s*+value: "', "OPENED_JSON": '"id":"'}


def load_wordings(grammar: Grammar, meanings: str) -> dict[str, Wording]:
    """Pair each rule of the grammar with its entry in the TOML text `meanings`, and check that they agree."""
    entries = msgspec.toml.decode(meanings)
    literals = grammar.literals()
    wordings = {}
    rules: dict[str, list[list[str]]] = {}
    for rule in grammar.lark.rules:
        rules.setdefault(str(rule.alias or rule.origin.name), []).append([each.name for each in rule.expansion])
    for name in (*rules, *entries):
        try:
            if name not in rules or name not in entries:
                raise ValueError(f"it is missing from {'this file' if name in rules else 'messages.lark'}")
            meaning = msgspec.convert(entries[name], _Meaning)
            terminals = rules[name][0]
            if terminals[0] not in literals:
                raise ValueError("its rule must start with a literal")
            if unread := {each for each in terminals if each[0] != "_"} - {*literals, *READ_FIELD, *READ_TAIL}:
                raise ValueError(f"nothing reads its field {min(unread)}")
            written_by = releases.between(meaning.first, meaning.last)
        except (msgspec.MsgspecError, ValueError) as error:
            raise LogmineError(f"grammars/wordings.toml: {name}: {error}") from None
        keys = msgspec.structs.asdict(meaning)
        wordings[name] = Wording(**keys, releases=written_by, lead=literals[terminals[0]], expansions=rules[name])
    return wordings


def _any_of(patterns: Iterable[str | None]) -> str:
    """Return one pattern for all these, with the longest first."""
    return "|".join(sorted(filter(None, set(patterns)), key=lambda pattern: (-len(pattern), pattern)))


def _leads(wordings: Iterable[Wording]) -> tuple[str, ...]:
    """Return the literals that the wordings start with, in the grammar's order, which has the commonest first."""
    return tuple(dict.fromkeys(wording.lead for wording in wordings))


MESSAGES = Grammar(grammar_text("messages.lark"), ["message"])
WORDINGS = load_wordings(MESSAGES, grammar_text("wordings.toml"))
_ALL = WORDINGS.values()
_LITERALS = MESSAGES.literals()
_REJECTIONS = [wording for wording in _ALL if wording.kind in REJECTION_KINDS and not wording.fragment]
_OFFER_ID = MESSAGES.lark.get_terminal("OFFER").pattern.value

BEFORE_OFFER_ID = _any_of(wording.before_offer_id for wording in _ALL)
# Messages that change what is remembered about a process for longer than one offer's life.
LASTING = _any_of(re.escape(each.lead) for each in _ALL if each.kind in get_args(_QueueKind) + get_args(_ProcessKind))
# Messages about one offer.
OF_OFFERS = _any_of(re.escape(each.lead) if each in _REJECTIONS else each.before_offer_id for each in _ALL)
# Groups: the text before an offer's id, and the id.
ABOUT_AN_OFFER = re.compile(f"({BEFORE_OFFER_ID})({_OFFER_ID})")
OTHER_LEADS = _leads(each for each in _ALL if not each.names_offer)
BEFORE_TAIL = re.compile(
    _any_of(re.escape(_LITERALS[each[-2]]) for wording in _ALL for each in wording.expansions if each[-1] in READ_TAIL)
)
REJECTING = _leads(_REJECTIONS)
TELLTALE = re.compile(
    "Not all basic resources satisfied|Insufficient resources for|No matching offer for|Did not match offer"
    r"|constraints are: \[|mesosphere\.mesos\.ResourceMatcher|mesosphere\.marathon\.tasks\.PortsMatcher"
)
# A dump can run over several lines, so only an id that follows a literal is cut out with the first line.
_BEFORE_KEY = _any_of(
    each.before_offer_id for each in _ALL if each.names_offer or each.expansions[0][-1] == "OPENED_JSON"
)
VOCABULARY = Vocabulary(
    keyed=f"({_BEFORE_KEY})({_OFFER_ID})",
    wanted=_leads(_ALL),
    opening=_leads(each for each in _ALL if each in _REJECTIONS or (each.kind != "aside" and each.names_offer)),
    fragment=_leads(each for each in _ALL if each.fragment and each.lead != "]"),
    telltale=TELLTALE,
    quoting=("Deploy plan", "Computed new deployment plan"),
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
