"""Refusals that only the queue's counters tell of."""

from logmine.model.events import Counters, Rejection, Source
from logmine.model.needs import Needs
from logmine.schedulers.marathon.why.seen_hosts import MODELLED

_MOST_COUNTED_HOSTS = 10_000


def counted_refusals(counters: Counters, needs: Needs) -> list[Rejection]:
    """Return a rejection for each host that the queue counts. Without its offers it still has their first reasons."""
    refusals = []
    for index, step in enumerate(counters.funnel_last_offers):
        later = tuple(each.reason for each in counters.funnel_last_offers[index + 1 :] if each.reason in MODELLED)
        keys = {"hostname": "", "reasons": (step.reason,), "unchecked": later, "needs": needs}
        refusal = Rejection(id="", time=counters.last_unused_offer_at, app_id=None, source=Source(""), **keys)  # type: ignore[arg-type]
        refusals += [refusal] * min(step.declined, _MOST_COUNTED_HOSTS)
    return refusals
