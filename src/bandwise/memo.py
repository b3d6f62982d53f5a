"""Remembering what a function found for an object, for as long as the object lives."""

import threading
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

Subject = TypeVar("Subject")
Result = TypeVar("Result")

_RECENT = 4


def once_each(function: Callable[[Subject], Result]) -> Callable[[Subject], Result]:
    """The result must not refer to its subject, or neither would ever be freed."""
    results: WeakKeyDictionary[Subject, Result] = WeakKeyDictionary()

    @wraps(function)
    def remembered(subject: Subject) -> Result:
        if subject not in results:
            results[subject] = function(subject)
        return results[subject]

    return remembered


def once_each_within(
    budget: int, size: Callable[[Any], int]
) -> Callable[[Callable[[Subject], Result]], Callable[[Subject], Result]]:
    """As `once_each`, for large results. Past `budget` bytes, the newest ones make way.

    A campaign's cubes are visited in turn, again and again, so the oldest result is the next one
    wanted. The last few that were used always stay.
    """

    def decorate(function: Callable[[Subject], Result]) -> Callable[[Subject], Result]:
        settled: WeakKeyDictionary[Subject, Result] = WeakKeyDictionary()
        sizes: WeakKeyDictionary[Subject, int] = WeakKeyDictionary()
        recent: WeakKeyDictionary[Subject, Result] = WeakKeyDictionary()
        lock = threading.Lock()

        @wraps(function)
        def remembered(subject: Subject) -> Result:
            if (result := settled.get(subject)) is not None:
                return result
            if (result := recent.get(subject)) is not None:
                return result
            result = function(subject)
            with lock:
                if sum(sizes.values()) + size(result) <= budget:
                    settled[subject], sizes[subject] = result, size(result)
                else:
                    recent[subject] = result
                    for oldest in list(recent)[:-_RECENT]:
                        del recent[oldest]
            return result

        return remembered

    return decorate
