"""Which array of a file is the cube. Where the file's own evidence does not say, the user must."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from bandwise.arrays import Array
from bandwise.data.grid import Window
from bandwise.data.source import MAX_BANDS, Bands, Order, Source
from bandwise.errors import BandwiseError, unknown_name
from bandwise.io.cubes.named_array import Variable, first_of

# Products keep these beside their cube.
_COMPANION = re.compile(r"uncert|_unc$|_err(or)?s?(_|$)|quality|(^|_)(masks?|flags?)$")
_TRUTH = re.compile(r"(^|_)(gt|ground_?truth|truth|labels?|abund\w*|groundt)(_|$)|gt$")
_SIDES = (
    r"n?_?(rows?|lines?)|height|[hm]|n[lr]",
    r"n?_?(col(umn)?s?|samples?)|width|[wn]|n[cs]",
)
# Abundances and ground truths have a plane for each of a few materials.
_MOST_TRUTH_PLANES = 16
_FEWEST_MATRIX_PIXELS = 16


def choose_cube(
    name: str, variables: Sequence[Variable], wanted: str | None, *, matlab: bool
) -> Variable:
    cubes = [each for each in variables if each.numeric and len(each.shape) == 3]
    matrices = [each for each in variables if each.numeric and len(each.shape) == 2]
    # Only MATLAB settles the order of the pixels in a matrix.
    shaped = [cube for each in matrices if matlab and (cube := _as_cube(each, variables))]
    if wanted is not None:
        wanted, known = wanted.strip("/"), cubes + shaped
        cubes = [each for each in known if each.name == wanted] or [
            each for each in known if each.name.endswith("/" + wanted)
        ]
        if not cubes:
            names = (each.name for each in known)
            raise unknown_name(f"--variable for a cube in {name}:", wanted, names)
    else:
        cubes = _likeliest(cubes, shaped)
        # A small stack beside a far larger matrix is that matrix's ground truth.
        if len(cubes) == 1 and not shaped and (larger := _far_larger(cubes[0], matrices)):
            raise BandwiseError(
                f"{name} holds {_listed(cubes)} beside the larger matrix {_listed(larger)}. If the "
                f"first is the cube, pass --variable {cubes[0].name}. If the matrix is, save it as "
                "rows x columns x bands."
            )
    if len(cubes) > 1:
        raise BandwiseError(f"{name} holds {_listed(cubes)}. Choose the cube with --variable.")
    if not cubes:
        raise BandwiseError(
            f"{name} holds no array of numbers with three axes, only {_listed(variables)}. Check "
            "that this is the image and not its labels. A MATLAB matrix of bands x pixels needs "
            "the numbers nRow and nCol beside it."
        )
    return cubes[0]


def _listed(chosen: Sequence[Variable]) -> str:
    shown = [f"{each.name} ({' x '.join(map(str, each.shape))})" for each in chosen[:30]]
    return ", ".join(shown) or "nothing"


def _likeliest(stored: list[Variable], shaped: list[Variable]) -> list[Variable]:
    cubes = stored
    if shaped:
        most = max(math.prod(each.shape) for each in stored + shaped)
        # A stored cube goes before the same values as a matrix, and few planes are no rival.
        cubes = [each for each in stored if math.prod(each.shape) == most] or [
            each
            for each in stored + shaped
            if math.prod(each.shape) == most or min(each.shape) > _MOST_TRUTH_PLANES
        ]
    return [
        each for each in cubes if not _COMPANION.search(each.key) and not _TRUTH.search(each.key)
    ] or cubes


def _far_larger(cube: Variable, matrices: Sequence[Variable]) -> list[Variable]:
    size = math.prod(cube.shape)
    images = {size // planes for planes in cube.shape if 0 < planes <= _MOST_TRUTH_PLANES}
    return [each for each in matrices if images & {*each.shape} and math.prod(each.shape) > size]


def _image_shape(matrix: Variable, variables: Sequence[Variable]) -> tuple[int, ...] | None:
    """From numbers such as nRow and nCol, or else from a ground truth with as many pixels."""
    rows, columns = (
        [first_of(v.load()) for v in variables if v.length == 1 and re.fullmatch(side, v.key)]
        for side in _SIDES
    )
    stated = [(r, c) for r in rows for c in columns if min(r, c) >= 1 and r % 1 == c % 1 == 0]
    images = [
        image
        for each in variables
        if each.numeric and each is not matrix and len(each.shape) in (2, 3)
        for image in (each.shape[:2], each.shape[-2:])
        if min(image) > 1 and math.prod(image) >= _FEWEST_MATRIX_PIXELS
    ]
    for shapes in (stated, images):
        fitting = {(int(r), int(c)) for r, c in shapes if r * c in matrix.shape}
        if fitting:
            return fitting.pop() if len(fitting) == 1 else None
    return None


def _as_cube(matrix: Variable, variables: Sequence[Variable]) -> Variable | None:
    """A matrix of bands x pixels, or the reverse, whose pixels run down each column in turn."""
    if min(matrix.shape) < 2 or not (image := _image_shape(matrix, variables)):
        return None
    rows, columns = image
    bands_first = matrix.shape[1] == rows * columns
    if (count := matrix.shape[not bands_first]) > MAX_BANDS:
        return None

    def source(name: str, order: Order) -> Source:
        if order != (0, 1, 2):
            raise BandwiseError(f"{matrix.name} in {name} is a matrix. Leave out --axes.")
        flat = matrix.source(name, (1, 2, 0))

        def read(window: Window, bands: Bands) -> Array:
            first, pixels = window.column * rows, window.columns * rows
            if bands_first:
                values = flat.read(Window(0, first, count, pixels), None)[:, :, 0].T
            else:
                values = flat.read(Window(first, 0, pixels, count), None)[:, :, 0]
            values = values.reshape(window.columns, rows, count).transpose(1, 0, 2)
            return values[window.slices[0], :, slice(None) if bands is None else bands]

        return replace(flat, shape=(rows, columns, count), read=read, block_shape=(rows, 1))

    return replace(matrix, shape=(rows, columns, count), source=source)
