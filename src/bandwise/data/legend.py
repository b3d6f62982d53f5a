"""The user's classes: ids, names and colours."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from bandwise.arrays import Integers
from bandwise.data.colours import (
    MOST_NATURAL,
    UNKNOWN_COLOUR,
    colour_of_name,
    told_apart,
)
from bandwise.data.colours import Colour as Colour
from bandwise.data.colours import default_colour as default_colour
from bandwise.data.regions import distinct

MAX_CLASSES = 2_000
MAX_ID = 2**31 - 1
MAX_LABELLED_PIXELS = 200_000_000


@dataclass(frozen=True)
class LabelClass:
    id: int
    name: str
    colour: Colour
    own_id: bool = True
    """False where the id was made up for a name, and so means nothing in any other file."""
    own_colour: bool = field(default=True, compare=False)
    """False while Bandwise may still choose the colour. One that was ever stored is kept."""

    @property
    def named(self) -> bool:
        """Whether the user gave a name, as opposed to a number alone."""
        return self.name != f"class {self.id}"


@dataclass(frozen=True)
class Legend:
    """Classes in order of id. A model numbers its outputs by position in its legend."""

    classes: tuple[LabelClass, ...]

    @classmethod
    def of(
        cls,
        ids: Iterable[int],
        names: Mapping[int, str] | None = None,
        colours: Mapping[int, Colour] | None = None,
        *,
        own_ids: bool = True,
    ) -> "Legend":
        names, colours = names or {}, colours or {}
        classes = (
            LabelClass(
                i, names.get(i, f"class {i}"), colours.get(i, UNKNOWN_COLOUR), own_ids, i in colours
            )
            for i in sorted({int(i) for i in ids})
        )
        return cls(tuple(classes)).coloured({})

    def coloured(self, looks: Mapping[int, Colour]) -> "Legend":
        """Colour each class that has none of its own, by its name or else by its entry in `looks`.

        Names are served first, so that they get the same colours with any cube or none.
        """
        free = {entry.id: entry for entry in self if not entry.own_colour}
        given = {entry.id: entry.colour for entry in self if entry.own_colour}
        plain = {entry.id: default_colour(position) for position, entry in enumerate(self)}
        if len(self) <= MOST_NATURAL:
            named = {i: wish for i, entry in free.items() if (wish := colour_of_name(entry.name))}
            # The palette's own colours are already apart from one another.
            for wishes in (named, looks, plain) if named or looks or given else ():
                ids = [i for i in wishes if i in free and i not in given]
                found = told_apart([wishes[i] for i in ids], list(given.values()))
                given |= zip(ids, found, strict=True)
        colours = plain | given
        return Legend(tuple(replace(entry, colour=colours[entry.id]) for entry in self))

    def __len__(self) -> int:
        return len(self.classes)

    def __iter__(self) -> Iterator[LabelClass]:
        return iter(self.classes)

    @cached_property
    def ids(self) -> Integers:
        return np.array([entry.id for entry in self], dtype=np.int64)

    @property
    def names(self) -> list[str]:
        return [entry.name for entry in self]

    def only(self, ids: Integers) -> "Legend":
        kept = set(distinct(np.ravel(ids)).tolist())
        return Legend(tuple(entry for entry in self if entry.id in kept))

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """The smallest map type that holds the ids, `nodata` and `unknown`."""
        for candidate in (np.uint8, np.uint16, np.int32):
            limits = np.iinfo(candidate)
            if limits.min <= self.ids[0] and self.ids[-1] <= limits.max and len(self) < limits.max:
                return np.dtype(candidate)
        return np.dtype(np.int64)

    def _spare_values(self) -> Iterator[int]:
        top = min(np.iinfo(self.dtype).max, 2**31 - 1)
        return (
            value for value in (0, *range(top, top - len(self) - 2, -1)) if value not in self.ids
        )

    @cached_property
    def nodata(self) -> int:
        """A map's value where the cube has no data: 0, unless that is a class."""
        return next(self._spare_values())

    @cached_property
    def unknown(self) -> int:
        """A map's value for ground that a model rejects as unlike any class."""
        return next(value for value in self._spare_values() if value != self.nodata)

    @cached_property
    def with_unknown(self) -> "Legend":
        """Every value that a map shows. Take `dtype` and `nodata` from this legend, not that."""
        rejected = LabelClass(self.unknown, "unknown", UNKNOWN_COLOUR, own_id=False)
        return Legend(tuple(sorted([*self, rejected], key=lambda entry: entry.id)))

    def to_ids(self, positions: Integers) -> Integers:
        """Turn a model's outputs into the user's ids; -1 becomes `unknown`."""
        return np.append(self.ids, self.unknown).astype(self.dtype)[positions]

    def to_json(self) -> list[dict[str, Any]]:
        return [
            {"id": entry.id, "name": entry.name, "colour": entry.colour}
            | ({} if entry.own_id else {"own_id": False})
            for entry in self
        ]

    @classmethod
    def from_json(cls, stored: list[dict[str, Any]]) -> "Legend":
        return cls(
            tuple(
                LabelClass(e["id"], e["name"], tuple(e["colour"]), e.get("own_id", True))
                for e in stored
            )
        )
