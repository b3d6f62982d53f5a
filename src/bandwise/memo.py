"""Remembering what a function found for an object, for as long as the object lives."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

Subject = TypeVar("Subject")
Result = TypeVar("Result")


def once_each(function: Callable[[Subject], Result]) -> Callable[[Subject], Result]:
    """The result must not refer to its subject, or neither would ever be freed."""
    results: WeakKeyDictionary[Subject, Result] = WeakKeyDictionary()

    @wraps(function)
    def remembered(subject: Subject) -> Result:
        if subject not in results:
            results[subject] = function(subject)
        return results[subject]

    return remembered
