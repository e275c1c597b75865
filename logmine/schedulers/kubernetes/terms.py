"""What Kubernetes' users call things, and how they spell amounts."""

from logmine.model.terms import POD_TERMS
from logmine.schedulers.shared.quantities import POD_NAMES, free_quantity, quantity


def _name(resource: str) -> str:
    return POD_NAMES.get(resource, resource)


def _with_name(resource: str, value: float) -> str:
    return f"{quantity(resource, value)} {_name(resource)}"


TERMS = POD_TERMS._replace(
    scheduler="Kubernetes",
    quota="a quota",
    quantity=_with_name,
    resource=_name,
    amount=quantity,
    free_quantity=free_quantity,
)
