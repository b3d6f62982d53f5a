import numpy as np
import pytest
from threadpoolctl import ThreadpoolController

from bandwise import BandwiseError
from bandwise.io.open_cube import open_cube
from bandwise.mapping.engine import map_tiles, map_to_arrays
from bandwise.mapping.tiling import Tiling
from tests.mapping.stubs import box_model, whole_numbers

PADDINGS = ["constant", "reflect", "symmetric", "edge"]


def in_one_piece(cube, fitted):
    classifier, halo = fitted.classifier, fitted.classifier.halo
    spectra, valid = cube.spectra(cube.grid.window)
    features = classifier.projection(spectra.reshape(valid.size, -1)).reshape(*valid.shape, -1)
    features[~valid] = 0
    padded = np.pad(features, [(halo, halo), (halo, halo), (0, 0)], mode=classifier.padding)
    scores = classifier.score(padded, np.pad(valid, halo), valid)
    ids = np.zeros(valid.shape, np.uint8)
    ids[valid] = fitted.legend.to_ids(scores.classes)
    probabilities = np.full((*valid.shape, len(fitted.legend)), np.nan, np.float32)
    probabilities[valid] = scores.probabilities
    return ids, probabilities


@pytest.mark.parametrize("seed", range(60))
def test_any_plan_gives_the_map_of_one_piece(seed):
    rng = np.random.default_rng(seed)
    rows, columns = rng.integers(3, 30, 2).tolist()
    cube = open_cube(whole_numbers(rows, columns, seed=seed))
    fitted = box_model(cube, halo=int(rng.choice([0, 1, 3, 8, 45])), padding=PADDINGS[seed % 4])
    expected, _ = in_one_piece(cube, fitted)
    tiling = Tiling(*(tuple(rng.integers(low, 32, 2).tolist()) for low in (5, 1, 2)), readers=2)
    finished = rng.integers(rows) if seed % 3 == 0 else 0
    ids, visits = expected.copy(), np.zeros(expected.shape, int)
    for tile, mapped in map_tiles(
        cube, fitted, tiling, finished=lambda tile: tile.row + tile.rows <= finished
    ):
        assert tile.row + tile.rows > finished
        ids[tile.slices] = mapped.ids
        visits[tile.slices] += 1
    assert (visits[finished:] == 1).all()
    np.testing.assert_array_equal(ids, expected)


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize(("tile_size", "memory"), [(None, None), (7, None), (48, None), (None, 1)])
def test_arrays_do_not_depend_on_tile_size_or_budget(padding, tile_size, memory):
    cube = open_cube(whole_numbers(70, 90))
    fitted = box_model(cube, halo=5, padding=padding, rejects=True)
    ids, probabilities = in_one_piece(cube, fitted)
    mapped = map_to_arrays(cube, fitted, tile_size=tile_size, memory=memory, probabilities=True)
    assert set(np.unique(ids)) == {0, 1, 2, 7, fitted.legend.unknown}
    np.testing.assert_array_equal(mapped.ids, ids)
    np.testing.assert_array_equal(mapped.probabilities, probabilities)
    np.testing.assert_array_equal(mapped.confidence, probabilities.max(axis=2))


def test_each_pixel_is_projected_once():
    cube = open_cube(whole_numbers(150, 200))
    fitted = box_model(cube, halo=9)
    map_to_arrays(cube, fitted, tile_size=16)
    assert len(fitted.classifier.scored) > 100
    assert sum(fitted.classifier.projected) == 150 * 200


def test_empty_tiles_are_neither_projected_nor_scored():
    values = whole_numbers(64, 64, holes=0)
    values[16:] = np.nan
    cube = open_cube(values)
    fitted = box_model(cube)
    tiles = list(map_tiles(cube, fitted, Tiling((64, 64), (16, 16), (16, 16))))
    assert len(tiles) == 16
    assert fitted.classifier.scored == fitted.classifier.projected == [256] * 4


def test_reading_ahead_holds_the_blas_to_one_thread_and_gives_it_back(tmp_path):
    np.save(tmp_path / "cube.npy", whole_numbers(64, 64))
    cube = open_cube(tmp_path / "cube.npy")
    blas = ThreadpoolController().select(user_api="blas")
    with blas.limit(limits=2):
        before = blas.info()
        for _ in map_tiles(cube, box_model(cube), Tiling((64, 64), (16, 64), (16, 64), readers=2)):
            assert all(pool["num_threads"] == 1 for pool in blas.info())
        assert blas.info() == before


def test_a_tile_size_of_zero_is_refused():
    cube = open_cube(whole_numbers(8, 8))
    with pytest.raises(BandwiseError, match="tile size"):
        map_to_arrays(cube, box_model(cube), tile_size=0)
