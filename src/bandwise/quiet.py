"""Silencing a library's warnings for a while, from any thread."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, cast


@contextmanager
def ignoring_warnings(category: type[Warning] = Warning) -> Iterator[None]:
    """Add one filter, and take that one away again.

    `warnings.catch_warnings` puts back the whole list that it found, so when two threads overlap,
    the last to leave gives the host the other's filter for good.
    """
    filters = cast("list[Any]", warnings.filters)
    entry = ("ignore", None, category, None, 0)
    filters.insert(0, entry)
    try:
        yield
    finally:
        with suppress(ValueError):  # The host may have reset its filters meanwhile.
            filters.remove(entry)
