"""Which attribute holds the class. Where the file's own evidence does not say, the user must."""

import re

from bandwise.data.matching import listed, name_key
from bandwise.errors import BandwiseError
from bandwise.io.labels.columns import Column
from bandwise.io.labels.features import Features

DESIGN_FIELDS = ("stratum", "n_pixels", "n_drawn", "pixel_row", "pixel_col")
"""The attributes in which a drawn sample records its design."""
NEVER_CLASS = {*DESIGN_FIELDS, "point", "map_class", "cube"}
NO_REGRESSION = "Continuous targets, such as percentages and measurements, are not supported."
LIKELY = re.compile(
    r"class|label|categor|cover|land ?use|lulc|crop|species|taxon|reference"
    r"|truth|observed|actual|klasse|clase|^(m?c (id|name)|cls|type|gt|ref|gridcode)$"
)
CODES = re.compile(r"^(code|value|dn)$")
_CERTAIN = re.compile(r"(class|klasse|clase|classe) ?(id|name|code|value|no|nr)?")
_UNLIKELY = re.compile(
    r"\bf?id\b|(object|global|plot|tree|site|crown|sample)id|uuid"
    r"|^shape |area|length|perimeter|note|comment|remark|descri|date|time|colou?r"
    r"|^column \d+$|observer|surveyor|author|\b(z|elevation|altitude|index|no|nr|num(ber)?|tag"
    r"|plot|site|block|rep(licate)?|year|month|day|fold|split)\b"
)
_MEASUREMENT = re.compile(
    r"%|pct|perc|frac|share|ratio\b|dens|height|yield|mass|weight|moist|depth|width|diam|area|conf"
    r"|prob|score|rich|count\b|\b(pc|ha|c?m|kg|age|lai|ndvi|dbh|mean|avg|sum|min|max|n|sample)\b"
)
_FEW_CLASSES = 12
"""A field with more values, most of which come only once or twice, tells features apart."""


class NoClassFieldError(BandwiseError):
    """No attribute can be taken for the class."""


def _words(name: str) -> str:
    return name_key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))


def _is_numbering(column: Column) -> bool:
    """Names such as plot 1, plot 2, ... or A17, B03, ..., which seldom repeat."""
    numbered = all(re.search(r"\d\W*$|^\d", str(value)) for value in column.values)
    return numbered and column.variety > 0.5


def _can_be_classes(name: str, column: Column, *, vouched: bool) -> bool:
    """A field is vouched for by its name or by the file's style."""
    key = _words(name)
    count, many = len(column.values), len(column.values) > _FEW_CLASSES
    if not count or column.measured:
        return False
    if _CERTAIN.fullmatch(key):
        return True
    if not column.numeric:
        if vouched:
            return not (many and _is_numbering(column))
        return not (_is_numbering(column) and count > 2) and not (many and column.variety > 0.5)
    if _MEASUREMENT.search(key):
        return False
    span = max(map(int, column.values)) - min(map(int, column.values))
    if vouched:
        scattered = span > 2 * count and ("cover" in key.split() or key == "value")
        seldom = column.variety > (1 / 4 if scattered else 1 / 2)
        return not (seldom and (many or (scattered and count > _FEW_CLASSES / 2)))
    # With nothing but the numbers to go by, they must look like codes.
    rounded = all(int(value) % 5 == 0 for value in column.values)
    codes = span <= 2 * count or key == "id" or (column.variety <= 1 / 8 and not rounded)
    return codes and column.variety <= 0.5 and not many


def choose_field(features: Features, group_field: str | None) -> str:
    names = [n for n in features.attributes if n != group_field and n.lower() not in NEVER_CLASS]
    likely = [name for name in names if LIKELY.search(name_key(name))]
    styled = [name for name in names if name == features.styled_field()]
    possible = [name for name in names if not _UNLIKELY.search(_words(name))]
    # QGIS gives a new Shapefile one field, "id", and people type their classes into it.
    tiers = [likely] if likely else [possible, [name for name in names if name.lower() == "id"]]
    # A layer may be coloured by site or by date, and still have a field that is called the class.
    if {*styled} <= {*likely} or not any(re.search("class|label", name_key(n)) for n in likely):
        tiers.insert(0, [name for name in styled if name in possible + likely])
    for tier in tiers:
        columns = {name: Column.of(features.attributes[name]) for name in tier}
        usable = [
            name
            for name, column in columns.items()
            if _can_be_classes(
                name, column, vouched=name in likely + styled or bool(CODES.search(name_key(name)))
            )
        ]
        # A field that is the same everywhere is no rival to one that varies.
        usable = [name for name in usable if len(columns[name].values) > 1] or usable
        if usable and all(columns[name].twin_of(columns[usable[0]]) for name in usable):
            return next((name for name in usable if not columns[name].numeric), usable[0])
        if usable:
            examples = "; ".join(f"{n} ({listed(columns[n].values, 3)})" for n in usable[:12])
            raise BandwiseError(
                f"Several fields of {features.name} could hold the class: {examples}. "
                "Choose one with --label-field."
            )
    if likely and not Column.of(features.attributes[likely[0]]).values:
        raise BandwiseError(
            f"The field {likely[0]!r} of {features.name} is empty. Fill in each feature's "
            "class, or name another field with --label-field."
        )
    raise NoClassFieldError(
        f"No field of {features.name} plainly holds classes. Add a field called 'class', or name "
        f"one with --label-field. Fields: {listed(features.attributes) or 'none'}. {NO_REGRESSION}"
    )
