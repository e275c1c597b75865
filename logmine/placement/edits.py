"""An edit: one change that a fix can make to an app."""

from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import Any, Generic, NamedTuple, TypeVar

from logmine.placement.request import Nodes, Request, T
from logmine.placement.rules import Rule

AnyRequest = TypeVar("AnyRequest", bound=Request)


class Severity(IntEnum):
    """How much an edit changes, mildest first."""

    CORRECTION = 0
    # It leaves the app itself as it is.
    PERMISSION = 1
    AMOUNT = 2
    UPGRADE = 3
    # Also accepting a role, and tolerating a taint.
    RELAXATION = 4
    # Also giving up a fixed port, which clients depend on.
    DROP = 5


class Edit(NamedTuple):
    editor: "Editor[Any]"
    # The `what` of the change in JSON.
    what: str
    old: Any
    new: Any
    severity: Severity

    @property
    def is_deep(self) -> bool:
        """Whether it cuts an amount to below half."""
        return self.severity == Severity.AMOUNT and bool(self.new < self.old / 2)


class Editor(Generic[AnyRequest]):
    """Proposes, applies and words one kind of edit. `before` and `after` are the app without and with a whole fix."""

    def candidate_edits(self, app: AnyRequest, nodes: Nodes) -> Iterator[list[Edit]]:
        """Yield a list of alternatives for each thing that can be changed, with the strongest last."""
        yield from ()

    def cuts(self, app: AnyRequest, deep: bool) -> Iterator[Edit]:
        """Yield each amount cut to half, or with `deep` to the least."""
        yield from ()

    def milder(self, app: AnyRequest, edit: Edit) -> list[Edit]:
        """Return the edits of the same kind, from this one to the mildest."""
        return [edit]

    def apply(self, app: AnyRequest, edit: Edit) -> AnyRequest:
        raise NotImplementedError

    def json_values(self, edit: Edit, before: AnyRequest, after: AnyRequest) -> tuple[Any, Any]:
        """Return the `from` and `to` of the change in JSON."""
        old, new = (str(each) if isinstance(each, Rule) else each for each in (edit.old, edit.new))
        return old, new

    def describe_edit(self, edit: Edit, before: AnyRequest, after: AnyRequest) -> str:
        """Say what to change, as a lower-case clause without a full stop."""
        if isinstance(edit.old, Rule) and edit.new is None:
            return f"drop {edit.old.describe()}"
        return f"{edit.what} {edit.old} → {edit.new}"

    def caution(self, edit: Edit, before: AnyRequest, after: AnyRequest) -> str | None:
        """Say what the edit costs, as a sentence."""
        return None

    def patch(self, edit: Edit, before: AnyRequest, after: AnyRequest) -> dict[str, Any] | None:
        """Return the edit's part of a patch, or None if the input shows too little to write a safe one."""
        return None


def edited(app: AnyRequest, edits: Iterable[Edit]) -> AnyRequest:
    for edit in edits:
        app = edit.editor.apply(app, edit)
    return app


def swapped(items: Iterable[T], old: T, new: T | None) -> tuple[T, ...]:
    """Return the items with `old` replaced by `new`, or dropped if `new` is None."""
    return tuple(filter(None, (new if each == old else each for each in items)))
