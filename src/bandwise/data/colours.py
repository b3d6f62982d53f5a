"""Colours that suit their classes, and that can still be told apart."""

import colorsys
import re
import unicodedata
from collections.abc import Sequence
from functools import cache

import numpy as np

from bandwise.arrays import Array, Floats

Colour = tuple[int, int, int]

UNKNOWN_COLOUR = (40, 40, 40)
WATER, VEGETATION, WOODS = (52, 120, 200), (140, 198, 90), (30, 110, 55)

MOST_NATURAL = 40
"""More classes than this cannot both look natural and be told apart."""

_APART = 28.0
"""Over the fourth root of their number, the `perceived` distance sought between any two colours.
A difference of 1 just shows."""
_HUE_WEIGHT = 2.5
"""A crowded colour should sooner turn lighter or darker than take another hue."""

_PALETTE = (
    "e6194b 3cb44b ffe119 4363d8 f58231 911eb4 42d4f4 f032e6 bfef45 fabed4 "
    "469990 dcbeff 9a6324 fffac8 800000 aaffc3 808000 ffd8b1 000075 a9a9a9"
)

# Whole words, to which a plural ending may be added. A word for a colour or a state says more than
# one for a thing, so "red metal" is red and "dead trees" are brown.
_QUALITIES = {
    "d23c32": "red",
    "3478c8": "blue",
    "46a046": "green",
    "f0d23c": "yellow",
    "f08c28": "orange",
    "8c50b4": "purple violet",
    "f0a0be": "pink",
    "8c5f37": "brown dead diseased infected rotten bruise bruised senesced",
    "f0f0eb": "white",
    "414146": "black burnt burned",
    "969696": "grey gray",
    "b9be5a": "stressed dry",
}
_THINGS = {
    "3478c8": "water waterbody lake river sea seawater ocean pond canal stream reservoir pool "
    "wasser eau agua",
    "50aaa0": "wetland marsh swamp bog reed mangrove peat seagrass algae rice paddy",
    "1e6e37": "tree forest wood woodland canopy conifer coniferous evergreen pine spruce fir "
    "wald baum foret arbre bosque arbol",
    "46963c": "deciduous broadleaf oak beech birch maple poplar orchard olive healthy leaf leaves",
    "8cc65a": "grass grassland meadow pasture lawn vegetation herbaceous plant weed alfalfa clover "
    "lettuce wiese prairie",
    "8c9646": "shrub shrubland scrub bush heath moss",
    "b4c85a": "soy soybean bean potato beet cotton vegetable",
    "f0c83c": "corn maize crop cropland arable agriculture farmland rapeseed canola sunflower",
    "e6d28c": "wheat barley oat rye cereal hay straw stubble",
    "8c5a96": "vineyard grape vine",
    "aa7d50": "soil bare bareland barren fallow dirt earth mud clay ploughed boden sol suelo",
    "ebdcb4": "sand beach dune desert",
    "a09b91": "rock stone gravel",
    "c85041": "roof building urban built house residential settlement brick tile dach gebaude",
    "a05078": "commercial industrial",
    "787d87": "road street highway asphalt pavement paved bitumen parking railway impervious "
    "sealed strasse",
    "bec3c8": "concrete cement metal steel",
    "e6f0fa": "snow ice glacier cloud",
    "414150": "shadow shade background belt tray",
    "b43c46": "meat muscle lean blood",
    "f5e6c8": "fat bone",
}


def _from_hex(code: str) -> Colour:
    red, green, blue = bytes.fromhex(code)
    return red, green, blue


def default_colour(position: int) -> Colour:
    """Twenty colours that are easy to tell apart, then hues a golden angle apart."""
    palette = _PALETTE.split()
    if position < len(palette):
        return _from_hex(palette[position])
    shade = colorsys.hsv_to_rgb(position * 0.618034 % 1, 0.65, 0.95 - position % 3 * 0.2)
    red, green, blue = (round(255 * part) for part in shade)
    return red, green, blue


def colour_of_name(name: str) -> Colour | None:
    """The colour that a reader expects of a class, by the first telling word of its name."""
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    plain = unicodedata.normalize("NFKD", parted.casefold()).encode("ascii", "ignore").decode()
    words = re.findall("[a-z]+", plain)
    if words[:1] in (["no"], ["non"], ["not"]):
        return None
    for table in (_QUALITIES, _THINGS):
        for word in words:
            for code, known in table.items():
                if {word, word.removesuffix("s"), word.removesuffix("es")} & set(known.split()):
                    return _from_hex(code)
    return None


def perceived(colours: Sequence[Colour] | Array) -> Floats:
    """From sRGB (colours, 3), to a space whose distances follow what the eye sees.

    It is CIELAB with the chroma compressed as in DIN99, since two vivid colours look alike.
    """
    shares = np.reshape(colours, (-1, 3)) / 255
    linear = np.where(shares > 0.04045, ((shares + 0.055) / 1.055) ** 2.4, shares / 12.92)
    to_xyz = np.array(
        [[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]]
    )
    xyz = linear @ to_xyz.T / to_xyz.sum(axis=1)
    x, y, z = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 4 / 29).T
    hues = np.column_stack([500 * (x - y), 200 * (y - z)])
    chroma = 0.045 * np.linalg.norm(hues, axis=1, keepdims=True) + 1e-9
    return np.column_stack([116 * y - 16, hues * np.log1p(chroma) / chroma])


@cache
def _candidates() -> tuple[Array, Floats]:
    """Colours to move to. None is garish, or near the black of "unknown" or the white of paper."""
    colours = np.indices((18, 18, 18)).reshape(3, -1).T * 15
    places = perceived(colours)
    usable = (places[:, 0] > 27) & (places[:, 0] < 91) & (np.hypot(*places[:, 1:].T) < 33)
    return colours[usable], places[usable]


def told_apart(wishes: Sequence[Colour], taken: Sequence[Colour]) -> list[Colour]:
    """Each wish or, where that is too like another colour, the nearest one that is not."""
    colours, places = _candidates()
    wished, used = perceived(wishes), list(perceived([*taken, UNKNOWN_COLOUR]))
    given, crowded = list(wishes), []
    apart = _APART / max(len(wishes) + len(taken), 4) ** 0.25
    for position, wish in enumerate(wished):
        if np.linalg.norm(used - wish, axis=1).min() >= apart:
            used.append(wish)
        else:
            crowded.append(position)
    if not crowded:
        return given
    room = np.linalg.norm(places[:, None] - used, axis=2).min(axis=1)
    for position in crowded:
        steps = places - wished[position]
        chroma = np.hypot(*places[:, 1:].T) - np.hypot(*wished[position, 1:])
        hue_squared = np.square(steps[:, 1:]).sum(axis=1) - chroma**2
        costs = steps[:, 0] ** 2 + chroma**2 + _HUE_WEIGHT**2 * hue_squared
        if wished[position, 2] > 0:  # Blue reads as water.
            costs += np.square(_HUE_WEIGHT * places[:, 2].clip(max=0))
        best = np.where(room >= min(apart, room.max()), costs, np.inf).argmin()
        given[position] = tuple(colours[best].tolist())
        room = np.minimum(room, np.linalg.norm(places - places[best], axis=1))
    return given
