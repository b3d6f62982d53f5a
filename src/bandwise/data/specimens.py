"""Finding specimens on a background: a plain spectrum along the borders, unlike what it frames."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bandwise.arrays import Floats, Mask
from bandwise.data.background import Background, binned, distances
from bandwise.data.band_matching import matched
from bandwise.data.bands import BandSet
from bandwise.data.cube import Cube
from bandwise.data.grid import Window
from bandwise.data.sampling import gather, parts
from bandwise.data.source import Source
from bandwise.errors import BandwiseError
from bandwise.parallel import thread_map

_SURVEYED = 48
"""Cubes that are looked at, each as a picture of at most `_SIDE` pixels a side."""
_SIDE = 256
_APART, _CLEARLY_APART = 4, 6
"""Each pixel of a specimen, and its typical one, in units of the border's own scatter."""
_LEAST_CONTRAST = 0.08
"""Between specimen and background, as a share of the brighter."""
_BOUNDARY = 0.4
"""Background reaches this share of the way to the specimens that are most like it."""
_SHADE_TOLERANCE = 2.5
"""In units of the border's own scatter."""
_SHARP = 0.3
"""Within two pixels of its outline, a specimen reaches this share of its contrast."""
_TELLING = 0.25
"""Borders may differ between the classes by this share of what the specimens do."""
_IN_STEP, _BEYOND_CHANCE = 0.7, 10
"""A larger difference is real if it has this correlation with the specimens', or this F ratio."""
_SOLID = 0.9
"""Specimens are solid if this share of them lies in regions that are three pixels thick."""
_LOST = 0.8
"""A supposed background that covers this share of a class's labels is that class."""


@dataclass(frozen=True)
class _Framed:
    """A cube with specimens on a plain border. Spectra are binned."""

    kind: Hashable
    border: Floats
    specimen: Floats
    contrast: float
    """The distance from the border's spectrum that three quarters of the specimen exceed."""
    scatter: float
    tolerance: float


def find_background(
    cubes: Sequence[Cube],
    bands: BandSet,
    classes: Sequence[Hashable] | None = None,
    labelled: Sequence[Floats] = (),
) -> Background | None:
    """None if the frames are filled, as by a leaf or a powder.

    `classes` gives each cube's class; a background is then one that several classes share.
    `labelled` holds spectra of each class, which a background cannot be.
    """
    by_kind: dict[Hashable, list[Cube]] = {}
    for cube, kind in zip(cubes, classes or [None] * len(cubes), strict=True):
        by_kind.setdefault(kind, []).append(cube)
    framed: list[_Framed] = []
    for kind, alike in by_kind.items():
        count = min(max(_SURVEYED // len(by_kind), 2), len(alike))
        some = [alike[turn * len(alike) // count] for turn in range(count)]
        framed += filter(None, (_survey(matched(cube, bands), kind) for cube in some))
    if not framed:
        return None
    radius = _BOUNDARY * float(np.quantile([own.contrast for own in framed], 0.1))
    radius = max(radius, 2 * float(np.median([own.scatter for own in framed])))
    framed = [own for own in framed if _is_background(own, framed, radius, len(by_kind) > 1)]
    if not framed or _border_tells_classes(framed):
        return None
    spectra: list[Floats] = []
    for own in framed:
        if all(np.linalg.norm(own.border - known) > radius / 3 for known in spectra):
            spectra.append(own.border)
    tolerance = float(np.median([own.tolerance for own in framed]))
    found = Background(bands, tuple(tuple(own.tolist()) for own in spectra), radius, tolerance)
    if any(len(own) and found.covers(own).mean() > _LOST for own in labelled):
        return None
    # A class of bare frames, such as healthy leaves beside spotted ones, is what was found.
    for kind in by_kind.keys() - {own.kind for own in framed}:
        if found.covers(_picture(matched(by_kind[kind][0], bands))[0]).mean() > _LOST:
            return None
    return found


def _picture(cube: Cube) -> tuple[Floats, Mask]:
    """Spectra of evenly spaced rows and columns, from edge to edge, and which are valid."""
    rows, columns = (np.unique(np.linspace(0, n - 1, _SIDE).astype(int)) for n in cube.grid.shape)
    spectra = np.zeros((len(rows), len(columns), len(cube.bands.used)), np.float32)
    valid = np.zeros(spectra.shape[:2], bool)
    for down, across, stored, inside in gather(cube.source, rows, columns):
        place = np.ix_(np.searchsorted(rows, down), np.searchsorted(columns, across))
        spectra[place] = cube.conversion(stored, inside, down[:, None], across)
        valid[place] = inside
    return spectra, valid


def _survey(cube: Cube, kind: Hashable) -> _Framed | None:
    from scipy import ndimage

    spectra, valid = _picture(cube)
    rim, (down, across) = valid.copy(), (max(side // 24, 1) for side in valid.shape)
    rim[down:-down, across:-across] = False
    if rim.sum() < min(valid.shape) or _is_leaf(np.median(spectra[rim], axis=0), cube.bands):
        return None
    bins = binned(spectra)
    border = np.median(bins[rim], axis=0)
    plain, shaded = distances(bins, border)
    # A simulated belt has no noise at all.
    least = 1e-3 * float(np.linalg.norm(border))
    scatter = max(float(np.median(plain[rim])), least)
    tolerance = _SHADE_TOLERANCE * max(float(np.median(shaded[rim])), least)
    apart = valid & (plain > _APART * scatter) & (shaded > tolerance)
    solid = ndimage.binary_opening(apart, np.ones((2, 2)))
    if not solid.any():
        return None
    specimen, typical = np.median(bins[solid], axis=0), np.median(plain[solid])
    brighter = max(np.linalg.norm(border), np.linalg.norm(specimen))
    if typical < max(_CLEARLY_APART * scatter, _LEAST_CONTRAST * float(brighter)):
        return None
    outline = solid & ~ndimage.binary_erosion(solid, border_value=1)
    steps = ndimage.morphological_gradient(np.where(valid, plain, 0), 5)[outline]
    if not len(steps) or np.median(steps) < _SHARP * typical:
        return None
    contrast = float(np.quantile(plain[solid], 0.25))
    return _Framed(kind, border, specimen, contrast, scatter, tolerance)


def _is_leaf(spectrum: Floats, bands: BandSet) -> bool:
    """Chlorophyll takes up blue and red light, and neither green nor near infrared."""
    away = np.abs(np.array(bands.used_wavelengths_nm or [0])[:, None] - [480, 550, 675, 770])
    if away.min(axis=0).max() > 30:
        return False
    blue, green, red, infrared = spectrum[away.argmin(axis=0)]
    return bool(green > 1.25 * max(blue, red) and infrared > max(3 * red, 1.5 * green))


def _is_background(own: _Framed, framed: Sequence[_Framed], radius: float, shared: bool) -> bool:
    """A large specimen may line its own frame. Its spectrum then lies inside the other frames."""
    alike = [other for other in framed if np.linalg.norm(other.border - own.border) <= radius]
    inside = sum(np.linalg.norm(other.specimen - own.border) <= radius for other in framed)
    return bool(inside < len(alike)) and (not shared or any(o.kind != own.kind for o in alike))


def _border_tells_classes(framed: Sequence[_Framed]) -> bool:
    """Then the border is the specimen, and what it frames is only veins, glints or hollows."""
    numbers: dict[Hashable, int] = {}
    kinds = np.array([numbers.setdefault(own.kind, len(numbers)) for own in framed])
    pairs = np.array([(own.border, own.specimen) for own in framed], float)
    # Each cube's difference from the usual shape. A lamp that drifts makes none.
    usual = pairs.mean(axis=0)
    brightness = (pairs * usual).sum(axis=2) / (usual**2).sum(axis=1).clip(np.finfo(float).tiny)
    shapes = pairs - brightness[..., None] * usual
    means = np.array([shapes[kinds == kind].mean(axis=0) for kind in numbers.values()])[kinds]
    border, specimen = np.linalg.norm(means, axis=(0, 2))
    if len(numbers) < 2 or border <= _TELLING * specimen:
        return False
    between = border**2 / (len(numbers) - 1)
    within = np.square(shapes - means)[:, 0].sum() / max(len(framed) - len(numbers), 1)
    in_step = means.prod(axis=1).sum() > _IN_STEP * border * specimen
    return bool(in_step or between > _BEYOND_CHANCE * within > 0)


def without_background(cube: Cube, background: Background) -> Source:
    """The cube's source, with data only on its specimens."""
    ready, kept = matched(cube, background.bands), np.empty(cube.grid.shape, bool)

    def look(part: Window) -> int:
        spectra, valid = ready.spectra(part)
        covered = background.covers(spectra)
        kept[part.slices] = valid & ~covered
        return int((valid & covered).sum())

    covered = sum(thread_map(look, parts(cube.source, cube.grid.window, 1 << 21)))
    if covered:
        kept = _without_specks(kept)
    if not kept.any():
        raise BandwiseError(
            f"{cube.name} shows only background, and no specimen. To map it all the same, set "
            "the mask to none."
        )
    bits, width = np.packbits(kept, axis=1), cube.grid.columns
    note = f"Masked the background of {cube.name}: {covered / kept.size:.0%} of its pixels."

    def inside(window: Window) -> Mask:
        rows, columns = window.slices
        return np.unpackbits(bits[rows], axis=1, count=width).view(bool)[:, columns]

    source = cube.source
    return replace(source, areas=(*source.areas, inside), notes=(*source.notes, note))


def _without_specks(kept: Mask) -> Mask:
    """Lone pixels go. So do threads, such as a tray's rim, unless the specimens are threads too."""
    from scipy import ndimage

    square = np.ones((3, 3), np.uint8)
    solid: Mask = ndimage.binary_propagation(ndimage.binary_erosion(kept, square), square, kept)
    if solid.sum() >= _SOLID * kept.sum():
        return solid
    crowded: Mask = ndimage.correlate(kept.view(np.uint8), square, mode="mirror") > 2
    return kept & crowded
