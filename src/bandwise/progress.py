"""Progress and notes, both on standard error."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

log = logging.getLogger("bandwise")


@contextmanager
def progress(
    description: str, total: float, unit: str = "", *, shown: bool = True
) -> Iterator[Callable[[float], object]]:
    """Yield a function that advances a bar. Work that ends within two seconds shows nothing."""
    from tqdm import tqdm

    with tqdm(
        desc=description,
        total=total,
        unit=f" {unit}",
        unit_scale=total >= 10_000,
        delay=2,
        leave=False,
        # A log file keeps every redraw.
        mininterval=0.2 if sys.stderr.isatty() else 15,
        disable=not shown or log.level > logging.INFO,
    ) as bar:
        yield bar.update


@contextmanager
def timed(timings: dict[str, float], step: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    timings[step] = timings.get(step, 0) + time.perf_counter() - start


@contextmanager
def quietly(asked: bool) -> Iterator[None]:
    """If asked, drop this thread's notes, and keep its warnings."""
    thread = threading.get_ident()

    def passes(record: logging.LogRecord) -> bool:
        return not asked or record.thread != thread or record.levelno > logging.INFO

    log.addFilter(passes)
    try:
        yield
    finally:
        log.removeFilter(passes)
