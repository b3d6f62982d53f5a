"""The user's classes: ids, names and colours."""

import colorsys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bandwise.arrays import Integers
from bandwise.data.regions import distinct

Colour = tuple[int, int, int]

UNKNOWN_COLOUR = (40, 40, 40)
MAX_CLASSES = 2_000
MAX_ID = 2**31 - 1
MAX_LABELLED_PIXELS = 200_000_000

_PALETTE = (
    "e6194b 3cb44b ffe119 4363d8 f58231 911eb4 42d4f4 f032e6 bfef45 fabed4 "
    "469990 dcbeff 9a6324 fffac8 800000 aaffc3 808000 ffd8b1 000075 a9a9a9"
)


def default_colour(position: int) -> Colour:
    """Twenty colours that are easy to tell apart, then hues a golden angle apart."""
    palette = _PALETTE.split()
    if position < len(palette):
        red, green, blue = bytes.fromhex(palette[position])
    else:
        shade = colorsys.hsv_to_rgb(position * 0.618034 % 1, 0.65, 0.95 - position % 3 * 0.2)
        red, green, blue = (round(255 * part) for part in shade)
    return red, green, blue


@dataclass(frozen=True)
class LabelClass:
    id: int
    name: str
    colour: Colour
    own_id: bool = True
    """False where the id was made up for a name, and so means nothing in any other file."""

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
        return cls(
            tuple(
                LabelClass(
                    i, names.get(i, f"class {i}"), colours.get(i, default_colour(position)), own_ids
                )
                for position, i in enumerate(sorted({int(i) for i in ids}))
            )
        )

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
