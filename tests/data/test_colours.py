import numpy as np
import pytest
from scipy.spatial.distance import pdist

import bandwise
from bandwise import open_cube, read_labels
from bandwise.data.colours import colour_of_name, default_colour, perceived
from bandwise.data.legend import Legend
from bandwise.data.looks import with_natural_colours
from bandwise.data.training_set import TrainingSet

RED, GREEN, BLUE = range(3)


def strongest(legend):
    return [int(np.argmax(entry.colour)) for entry in legend]


def test_names_give_natural_colours():
    names = ["Water", "TREES", "lowVegetation", "Forêt", "red_roofs", "blue tarpaulin"]
    legend = Legend.of(range(6), dict(enumerate(names)))
    assert strongest(legend) == [BLUE, GREEN, GREEN, GREEN, RED, BLUE]
    assert colour_of_name("street") != colour_of_name("tree")
    assert colour_of_name("non-forest") is None


@pytest.mark.parametrize("count", [2, 16, 40])
def test_classes_of_one_kind_can_be_told_apart(count):
    legend = Legend.of(range(count), {i: f"tree {i}" for i in range(count)})
    assert pdist(perceived([entry.colour for entry in legend])).min() > 11


def test_own_and_stored_colours_are_kept():
    legend = Legend.of([1, 2], {1: "water", 2: "lake"}, {1: (200, 0, 0)})
    assert strongest(legend) == [RED, BLUE]
    stored = Legend.from_json(Legend.of([1, 2]).to_json())
    assert [e.colour for e in stored.coloured({1: (0, 0, 200)})] == [*map(default_colour, (0, 1))]


@pytest.mark.parametrize("bands", [60, 200])
def test_numbered_classes_are_coloured_by_their_look(bands):
    nm = np.linspace(400, 1000 if bands == 60 else 2400, bands)
    leaf = np.interp(nm, [400, 550, 680, 750, 1300, 2400], [0.03, 0.08, 0.03, 0.5, 0.4, 0.1])
    water, soil = np.interp(nm, [400, 750], [0.06, 0.01]), np.interp(nm, [400, 1600], [0.1, 0.4])
    ids = np.arange(36).reshape(6, 6) // 12
    noise = np.random.default_rng(0).normal(0, 0.002, (6, 6, bands))
    cube = bandwise.open_cube(np.array([leaf, water, soil])[ids] + noise)
    data = with_natural_colours(TrainingSet.of([open_cube(cube)], [read_labels(ids + 1, cube)]))
    assert strongest(data.labels.legend) == [GREEN, BLUE, RED]
