"""The classes of a label file, which its QGIS style keeps even while they have no feature."""

from dataclasses import dataclass, replace
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from bandwise.arrays import Floats, Integers
from bandwise.data.colours import Colour, colour_of_name, default_colour, told_apart
from bandwise.data.legend import LabelClass, Legend
from bandwise.data.matching import name_key
from bandwise.errors import BandwiseError
from bandwise.io.labels.class_field import read_classes
from bandwise.io.labels.features import Features
from bandwise.mapping.geotiff import printable

_LONGEST_NAME = 100


@dataclass(frozen=True)
class Category:
    name: str
    colour: Colour
    number: int | None = None
    """Its id, if the file stores ids."""


@dataclass(frozen=True)
class Categories:
    entries: tuple[Category, ...] = ()
    name_field: str | None = "class"
    number_field: str | None = None
    """A file has either field, or both."""

    @classmethod
    def read(cls, features: Features, field: str) -> tuple["Categories", Integers]:
        """With each feature's position among them, or -1 if it has no class."""
        cells = features.attributes.get(field, np.empty(0, object))
        numeric, twin, used = cells.dtype.kind in "iuf", None, Legend(())
        ids, labelled = np.zeros((2, len(features.numbers)), int)
        if any(cell is not None and cell == cell and str(cell).strip() for cell in cells):
            found = read_classes(features, field, None, [])
            ids, labelled, used, twin = found.ids, found.labelled, found.legend, found.twin
            numeric = numeric or (twin is not None and found.numeric)
        names, numbers = (twin, field) if numeric else (field, twin)
        # A column of text may hold typed numbers, which are then the names.
        by_id = {
            own.id: Category(
                own.name if own.named or numeric else str(own.id),
                own.colour,
                own.id if numbers else None,
            )
            for own in used
        }
        table = cls(tuple(by_id.values()), names, numbers)
        return table._in_order_of_style(features, by_id, np.where(labelled, ids, np.nan))

    def _in_order_of_style(
        self, features: Features, by_id: dict[int, Category], ids: Floats
    ) -> tuple["Categories", Integers]:
        used = {name_key(self.value(own)): own for own in self.entries}
        entries: dict[str, Category] = {}
        for value, (label, colour) in features.style(self.styled_field).items():
            if name_key(value) in used:
                entries[name_key(value)] = used[name_key(value)]
            elif value and colour and self.name_field:
                entries[name_key(value)] = Category(value, colour)
            elif value.lstrip("-").isdecimal() and colour:
                entries[value] = Category(label or f"class {value}", colour, int(value))
        ordered = tuple((entries | used).values())
        positions = {number: ordered.index(own) for number, own in by_id.items()}
        owners = np.array([positions.get(own, -1) for own in ids.tolist()], int)
        return replace(self, entries=ordered), owners

    @property
    def styled_field(self) -> str:
        return self.name_field or self.number_field or ""

    def value(self, entry: Category) -> str:
        return entry.name if self.name_field else str(entry.number)

    @property
    def legend(self) -> Legend:
        """Numbered from 1 by position, whatever the file's ids."""
        return Legend(tuple(LabelClass(n, e.name, e.colour) for n, e in enumerate(self.entries, 1)))

    def position(self, name: str | None) -> int:
        for position, entry in enumerate(self.entries):
            if entry.name == name:
                return position
        raise BandwiseError("Choose a class first." if name is None else f"{name!r} is gone.")

    def cells(self, entry: Category) -> dict[str, str | int]:
        """What a feature of this class has in the file."""
        cells: dict[str | None, str | int] = {
            self.name_field: entry.name,
            self.number_field: self._number(entry),
        }
        return {field: cell for field, cell in cells.items() if field}

    def _number(self, entry: Category) -> int:
        taken = [own.number or 0 for own in self.entries]
        return max([0, *taken]) + 1 if entry.number is None else entry.number

    def checked_name(self, typed: str, own: Category | None = None) -> str:
        name = " ".join(printable(typed).split())
        if not name_key(name) or len(name) > _LONGEST_NAME:
            raise BandwiseError(f"Give the class a name of 1 to {_LONGEST_NAME} characters.")
        if any(name_key(other.name) == name_key(name) for other in self.entries if other != own):
            raise BandwiseError(f"There is already a class called {name!r}.")
        return name

    def plus(self, typed: str) -> "Categories":
        name = self.checked_name(typed)
        wish = colour_of_name(name) or default_colour(len(self.entries))
        entry = Category(name, told_apart([wish], [own.colour for own in self.entries])[0])
        entry = replace(entry, number=self._number(entry)) if self.number_field else entry
        return replace(self, entries=(*self.entries, entry))

    def replacing(self, position: int, *entries: Category) -> "Categories":
        kept = self.entries
        return replace(self, entries=(*kept[:position], *entries, *kept[position + 1 :]))

    def style(self, *, points: bool) -> str:
        """QGIS's categorised renderer."""
        root = Element("qgis", version="3.28.0", styleCategories="Symbology")
        renderer = SubElement(root, "renderer-v2", type="categorizedSymbol", attr=self.styled_field)
        categories, symbols = SubElement(renderer, "categories"), SubElement(renderer, "symbols")
        kind, painter = ("marker", "SimpleMarker") if points else ("fill", "SimpleFill")
        for number, entry in enumerate(self.entries):
            shown = {"value": self.value(entry), "label": entry.name, "render": "true"}
            SubElement(categories, "category", shown, symbol=str(number))
            symbol = SubElement(symbols, "symbol", name=str(number), type=kind, alpha="1")
            layer = SubElement(symbol, "layer", {"class": painter, "enabled": "1"})
            options, colour = SubElement(layer, "Option", type="Map"), (*entry.colour, 255)
            for name in ("color", "outline_color"):
                value = ",".join(map(str, colour))
                SubElement(options, "Option", name=name, type="QString", value=value)
        return tostring(root, encoding="unicode")
