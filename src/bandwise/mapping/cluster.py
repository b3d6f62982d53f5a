"""A connection to Dask, and a bounded stream of tasks through it."""

import logging
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, TypeVar

from bandwise.errors import RunError, import_extra
from bandwise.parallel import thread_count
from bandwise.progress import log

if TYPE_CHECKING:
    from distributed import Client, Future

Item = TypeVar("Item")
Result = TypeVar("Result")

_CONNECT_SECONDS = 10
_POLL_SECONDS = 2


@contextmanager
def connect(address: str) -> Iterator["Client"]:
    """A client of the scheduler at `address`; "local" starts one worker per core."""
    distributed = import_extra("distributed", "cluster", "--scheduler")
    with ExitStack() as stack:
        target = address
        if address == "local":
            target = stack.enter_context(
                distributed.LocalCluster(
                    n_workers=thread_count(),
                    threads_per_worker=1,
                    host="127.0.0.1",
                    dashboard_address=None,
                    # Its health routes are served even without a dashboard.
                    scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                    memory_limit=0,
                    silence_logs=logging.CRITICAL,
                )
            )
        try:
            client = distributed.Client(target, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise RunError(
                f"Cannot reach a Dask scheduler at {address} ({error}). Start one with "
                "`dask scheduler` and give its address, or pass --scheduler local."
            ) from error
        stack.callback(client.close)
        yield client


def bounded(
    client: "Client", submit: Callable[[Item], "Future[Result]"], items: Iterable[Item]
) -> Generator[tuple[Item, Result], None, None]:
    """Yield each item with its result as it finishes, with two tasks in flight per worker thread.

    Dask repeats the tasks of a worker that dies. A task's own error is raised here.
    """
    from distributed import KilledWorker
    from distributed.client import FutureCancelledError

    waiting = iter(items)
    flying: dict[Future[Result], Item] = {}
    done: SimpleQueue[Future[Result]] = SimpleQueue()
    idle = False
    try:
        while True:
            threads = sum(client.nthreads().values())
            if not threads and not idle:
                log.info("The cluster has no workers. Waiting for one to join.")
            idle = not threads
            # The range comes first, so that no item is drawn and then dropped.
            for _, item in zip(range(2 * max(threads, 1) - len(flying)), waiting, strict=False):
                future = submit(item)
                flying[future] = item
                future.add_done_callback(done.put)
            if not flying:
                return
            try:
                first = done.get(timeout=_POLL_SECONDS)
            except Empty:
                continue
            for future in [first, *(done.get() for _ in range(done.qsize()))]:
                result = future.result()
                future.release()
                yield flying.pop(future), result
    except KilledWorker as error:
        raise RunError(
            "One task ended several Dask workers in turn, most likely for want of memory. Lower "
            "--memory or give the workers more, then run the same command to continue."
        ) from error
    except FutureCancelledError as error:
        raise RunError(
            "The connection to the Dask scheduler was lost. Run the same command to continue."
        ) from error
    finally:
        for future in flying:
            future.release()
