"""What a scheduler's users call things."""

from typing import NamedTuple


class Terms(NamedTuple):
    host: str
    instance: str
    # Whether it works from offers of resources, which have roles.
    has_offers: bool


OFFER_TERMS = Terms("host", "instance", has_offers=True)
POD_TERMS = Terms("node", "pod", has_offers=False)
