"""Tells when a log and a queue snapshot give one attempt, each under an id of its own."""

from array import array

from logmine.cluster.recent_keys import RecentKeys
from logmine.model.events import Rejection


class DuplicateAttempts:
    """Pairs the log's and the snapshots' rejections of one attempt, within a `window` of recent ones."""

    def __init__(self, window: int) -> None:
        self._window = window
        # By offer, and by app or size: how many more rejections the log has given than the snapshots.
        self._balance = RecentKeys(window)
        # Most inputs have no snapshot. Until one comes, the log's keys are only listed, which is far quicker.
        self._logged: array[int] | None = array("q")

    def is_duplicate(self, event: Rejection) -> bool:
        """Return whether another kind of input has already given this attempt."""
        if event.in_snapshot:
            return self._is_in_the_log(event)
        key = hash((event.offer_id, event.app_id)) if event.app_id else _by_size(event)
        logged = self._logged
        if logged is None:
            return self._balance.shift(key, 1) < 0
        logged.append(key)
        if len(logged) > 2 * self._window:
            del logged[: self._window]
        return False

    def _is_in_the_log(self, event: Rejection) -> bool:
        balance = self._balance
        keys = (hash((event.offer_id, event.app_id)), _by_size(event))
        for key in self._logged or ():
            balance.shift(key, 1)
        self._logged = None
        found = next((key for key in keys if balance.shift(key, 0) > 0), None)
        for key in keys if found is None else [found]:
            balance.shift(key, -1)
        return found is not None


def _by_size(event: Rejection) -> int:
    needs = event.needs
    return hash((event.offer_id, needs.cpus, needs.mem, needs.disk, needs.gpus or 0.0))
