"""Which nodes and which pods a selector or a term means."""

from collections.abc import Iterator, Mapping
from typing import Generic, NamedTuple, TypeVar

from msgspec.structs import replace

from logmine.model.hosts import Host
from logmine.model.objects import Namespace
from logmine.model.pods import Expression, NodeTerm, PodSpec, PodTerm, Selector

NODE_NAME = "node name"
Namespaces = Mapping[str, Namespace]
T = TypeVar("T")
# Some keys of labels, and a value for each.
LabelSet = tuple[tuple[str, ...], tuple[str | None, ...]]


def meets(expression: Expression, value: str | None) -> bool:
    operator, values = expression.operator, expression.values or ()
    if operator in ("In", "NotIn"):
        return (value in values) == (operator == "In")
    if operator in ("Exists", "DoesNotExist"):
        return (value is not None) == (operator == "Exists")
    try:
        [bound], number = map(int, values), int(value or "")
    except ValueError:
        return False
    return number > bound if operator == "Gt" else operator == "Lt" and number < bound


def expressions_of(term: NodeTerm) -> list[Expression]:
    """Return all of a term's expressions. The node's name goes under a key that no label can have."""
    return [*(term.match_expressions or ()), *(replace(each, key=NODE_NAME) for each in term.match_fields or ())]


def is_pinned(spec: PodSpec) -> bool:
    """Return whether its node affinity only names nodes, as that of a daemon's pod does."""
    expressions = [each for term in spec.node_terms for each in expressions_of(term)]
    return bool(expressions) and all((each.key, each.operator) == (NODE_NAME, "In") for each in expressions)


def pinned_nodes(spec: PodSpec) -> list[str]:
    """Return the nodes that its affinity names."""
    return [node for term in spec.node_terms for each in term.match_fields or () for node in each.values or ()]


def label_of(host: Host, key: str) -> str | None:
    return host.name if key == NODE_NAME else (host.attributes or {}).get(key)


class Pods(NamedTuple):
    """The pods that a term counts."""

    # None: every one.
    namespaces: tuple[str, ...] | None
    # None: no pod at all.
    expressions: tuple[Expression, ...] | None

    def __str__(self) -> str:
        which = "no pods" if self.expressions is None else " and ".join(map(_spelt, self.expressions)) or "any pod"
        return f"{which} in {','.join(self.namespaces or ['any namespace'])}"

    def include(self, namespace: str, labels: Mapping[str, str] | None) -> bool:
        if self.expressions is None or (self.namespaces is not None and namespace not in self.namespaces):
            return False
        labels = labels or {}
        for each in self.expressions:  # noqa: SIM110
            if not meets(each, labels.get(each.key)):
                return False
        return True


def _spelt(each: Expression) -> str:
    values = each.values or ()
    return f"{each.key}={values[0]}" if each.operator == "In" and len(values) == 1 else str(each)


def _expressions(selector: Selector) -> tuple[Expression, ...]:
    labels = [Expression(key, "In", (value,)) for key, value in sorted((selector.match_labels or {}).items())]
    return (*labels, *(selector.match_expressions or ()))


def selects(selector: Selector, labels: Mapping[str, str] | None) -> bool:
    return all(meets(each, (labels or {}).get(each.key)) for each in _expressions(selector))


def required_labels(selector: Selector) -> list[LabelSet]:
    """Return sets of labels, of which a pod must have one to be selected."""
    labels = selector.match_labels or {}
    if selector.match_expressions:
        choices = [each for each in selector.match_expressions if each.operator == "In" and each.values]
        labels = labels | {each.key: each.values[0] for each in choices if each.values and len(each.values) == 1}
        if choices and not labels:
            return [((choices[0].key,), (value,)) for value in dict.fromkeys(choices[0].values or ())]
    return [(tuple(labels), tuple(labels.values()))]


class SelectorIndex(Generic[T]):
    """Things that each have a selector, such as disruption budgets."""

    def __init__(self) -> None:
        self._items: dict[tuple[str, ...], dict[tuple[str | None, ...], list[T]]] = {}

    def add(self, selector: Selector, item: T) -> None:
        for keys, values in required_labels(selector):
            self._items.setdefault(keys, {}).setdefault(values, []).append(item)

    def candidates(self, labels: Mapping[str, str] | None) -> Iterator[T]:
        """Yield each thing that selects these labels, and perhaps a few others."""
        for keys, by_values in self._items.items():
            yield from by_values.get(tuple(map((labels or {}).get, keys)), ())


def unmerged(term: PodTerm) -> PodTerm:
    """Return the term as its template has it, without what the API server has added for `matchLabelKeys`."""
    if not (term.match_label_keys or term.mismatch_label_keys):
        return term
    keys, selector = {*(term.match_label_keys or ()), *(term.mismatch_label_keys or ())}, term.label_selector
    if not (selector and selector.match_expressions):
        return term
    kept = tuple(each for each in selector.match_expressions if each.key not in keys)
    return replace(term, label_selector=replace(selector, match_expressions=kept or None))


def picks_namespaces(term: PodTerm) -> bool:
    return term.namespace_selector not in (None, Selector())


def pods_of(term: PodTerm, namespace: str, labels: Mapping[str, str] | None, spaces: Namespaces | None = None) -> Pods:
    """Return the pods that a term counts. `namespace` and `labels` are those of the pod that has it.

    Without the labels of all namespaces in `spaces`, a selector of them is taken to mean all.
    """
    namespaces = None if term.namespace_selector is not None else term.namespaces or (namespace,)
    if spaces is not None and term.namespace_selector and picks_namespaces(term):
        picked = [name for name, own in spaces.items() if selects(term.namespace_selector, own.labels)]
        namespaces = (*(term.namespaces or ()), *picked)
    selector = unmerged(term).label_selector
    if selector is None:
        return Pods(namespaces, None)
    own = [
        Expression(key, operator, (labels[key],))
        for operator, keys in (("In", term.match_label_keys), ("NotIn", term.mismatch_label_keys))
        for key in keys or ()
        if labels and key in labels
    ]
    return Pods(namespaces, (*_expressions(selector), *own))


def widest(term: PodTerm, namespace: str) -> Pods:
    """Return all the pods that a term can count, whatever the labels of the pod that has it."""
    return pods_of(unmerged(term), namespace, None)
