"""Calls that block, moved to a thread so that signals and deadlines are heeded meanwhile."""

import queue
import threading
from collections.abc import Generator
from contextlib import closing, suppress
from typing import Any, TypeVar

T = TypeVar("T")

TICK_SECONDS = 0.1
_END = object()


def in_background(items: Generator[T, None, None]) -> Generator[T | None, None, None]:
    """Yield the items from a thread, with None for each tick in which none came. A call that hangs is left behind."""
    ready: queue.Queue[Any] = queue.Queue(4)
    abandoned = threading.Event()

    def hand_over(item: object) -> bool:
        while not abandoned.is_set():
            with suppress(queue.Full):
                ready.put(item, timeout=TICK_SECONDS)
                return True
        return False

    def work() -> None:
        try:
            with closing(items):
                all(map(hand_over, items))
            hand_over(_END)
        except Exception as error:
            hand_over(error)

    threading.Thread(target=work, daemon=True).start()
    try:
        while True:
            try:
                item = ready.get(timeout=TICK_SECONDS)
            except queue.Empty:
                item = None
            if item is _END:
                return
            if isinstance(item, Exception):
                raise item
            yield item
    finally:
        abandoned.set()
