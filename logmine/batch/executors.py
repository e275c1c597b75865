"""The three places where pieces can run, behind the standard library's Executor."""

import logging
import multiprocessing
import os
import shutil
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from logmine.errors import LogmineError, SettingError, cause_of

_CONNECT_SECONDS = 10
_WORKER_SECONDS = 60
_NICENESS = 5


class Workers(NamedTuple):
    executor: Executor
    slots: int


class InProcess(Executor):
    """An executor that runs each call at once, in this process."""

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(function(*args, **kwargs))
        return future


def _init_worker(spool: Path) -> None:
    """Leave it to the parent when to stop, and end this worker with it, even after `kill -9`."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    # All output passes through the parent, so it must not wait for a core.
    os.nice(_NICENESS)

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            shutil.rmtree(spool, ignore_errors=True)
            os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()


@contextmanager
def local_workers(count: int, spool: Path, forks: bool = True) -> Iterator[Workers]:
    """Yield a pool of local processes, or this process for a count of 1.

    The workers remove the temporary directory `spool` if the parent dies without doing so.
    `forks` must be false once a store has been asked: a fork would inherit its client without its thread.
    """
    if count == 1:
        yield Workers(InProcess(), 1)
        return
    context = None if forks else multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(count, context, _init_worker, (spool,))
    try:
        # Fork now, before there are locks or Kafka threads to inherit.
        pool.submit(int).result()
        yield Workers(pool, count)
    except BrokenProcessPool:
        raise LogmineError("a worker process was killed, perhaps for lack of memory; try fewer --jobs") from None
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def dask_workers(address: str) -> Iterator[Workers]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise SettingError("--scheduler needs Dask; in logmine's checkout run: pip install '.[cluster]'") from None
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise LogmineError(f"cannot reach the Dask scheduler at {address}: {cause_of(error)}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
            # Two at least: a piece is then always in flight when the cluster grows or a worker dies.
            yield Workers(client.get_executor(pure=False), max(sum(client.nthreads().values()), 2))
        except TimeoutError:
            raise LogmineError(f"the Dask scheduler at {address} has no workers") from None
        except KilledWorker:
            raise LogmineError("one piece killed several Dask workers; is logmine installed on each?") from None
