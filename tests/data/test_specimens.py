"""Telling a belt or tray from what lies on it, and from what fills the frame."""

import numpy as np
import pytest

from bandwise import open_cube
from bandwise.data.specimens import find_background
from tests.campaigns import material, on_a_belt
from tests.cube_files import write_envi

KINDS = [0, 0, 0, 1, 1, 1]


def background_of(images, classes=KINDS, **options):
    cubes = [open_cube(image) for image in images]
    return find_background(cubes, cubes[0].bands, classes, **options)


def kept(image, background):
    cube = open_cube(image, mask=background)
    return cube.spectra(cube.grid.window)[1]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("belt", "noise"), [(0.03, 0.004), (0.03, 0.02), (0.9, 0.004)])
def test_specimens_are_found_on_a_dark_belt_and_a_white_tray(seed, belt, noise):
    rng = np.random.default_rng(seed)
    scenes = [on_a_belt(material(k, 40, rng), rng, belt=belt, noise=noise) for k in [*KINDS, 2]]
    background = background_of([image for image, _ in scenes[:-1]])
    for image, inside in scenes:
        assert (kept(image, background) != inside).mean() < 0.01


def test_a_specimen_that_lines_its_own_frame_is_not_taken_for_the_belt():
    rng = np.random.default_rng(0)
    images = [on_a_belt(material(kind, 40, rng), rng)[0] for kind in KINDS]
    for kind in (0, 1):
        images.append(on_a_belt(material(kind, 40, rng), rng, belt=None)[0])
        images[-1][8:12, 8:12] = images[0][:4, :4]
    background = background_of(images, [*KINDS, 0, 1])
    assert kept(images[-1], background).sum() == 20 * 24 - 16


@pytest.mark.parametrize("marks", ["none", "veins", "glints", "spots on one class"])
def test_what_fills_the_frame_is_never_masked(marks):
    rng = np.random.default_rng(0)
    images = [on_a_belt(material(kind, 40, rng), rng, belt=None)[0] for kind in KINDS]
    for image, kind in zip(images, KINDS, strict=True):
        if marks == "veins":
            image[:, 10:13] *= np.linspace(1.3, 1.8, 40)
        elif marks == "glints":
            image[6:9, 6:9] = rng.normal(1, 0.001, (3, 3, 40))
        elif marks != "none" and kind:
            image[6:12, 6:12] *= np.linspace(2, 0.3, 40)
    assert background_of(images) is None


def test_a_labelled_class_or_a_green_leaf_is_no_background(tmp_path):
    rng, centres = np.random.default_rng(0), np.linspace(420, 900, 40)
    leaf = np.interp(centres, [480, 550, 675, 750], [0.04, 0.14, 0.04, 0.5])
    image, inside = on_a_belt(np.linspace(0.2, 0.3, 40), rng)
    image[~inside] += leaf - 0.04
    assert background_of([image], None) is not None
    assert background_of([image], None, labelled=[image[inside], image[~inside]]) is None
    stated = write_envi(tmp_path / "leaf.img", image, wavelength=centres.tolist())
    assert background_of([stated], None) is None
