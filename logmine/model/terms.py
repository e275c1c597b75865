"""What a scheduler's users call things."""

from collections.abc import Callable
from typing import NamedTuple

from logmine.model.words import amount, with_unit


class Terms(NamedTuple):
    host: str
    instance: str
    constraint: str
    # Whether it works from offers of resources, which have roles.
    has_offers: bool
    scheduler: str = "the scheduler"
    quota: str = "queue quota"
    # Words an amount of a resource.
    quantity: Callable[[str, float], str] = lambda name, value: f"{with_unit(name, value)} {name}"
    # Its name for a resource.
    resource: Callable[[str], str] = lambda name: name
    # Words the amount alone.
    amount: Callable[[str, float], str] = lambda name, value: amount(value)
    # Words what is left of a resource, rounded down.
    free_quantity: Callable[[str, float], str] = lambda name, value: with_unit(name, value)


OFFER_TERMS = Terms("host", "instance", "constraint", has_offers=True)
POD_TERMS = Terms("node", "pod", "placement rule", has_offers=False)
